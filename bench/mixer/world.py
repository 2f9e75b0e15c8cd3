"""The servers and clients of one workload, and what it draws at random."""
import contextlib
import math
import random
import ssl
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from .. import MIB
from ..certificate import tls_flags
from ..contenders import EBB
from ..server import Server, free_port, wait_until
from .link import Command, Link

KINDS = ("hash", "set", "zset", "list", "stream")
POLICIES = ("allkeys-lru", "allkeys-lru", "allkeys-lfu", "allkeys-adaptive", "allkeys-random",
            "volatile-lru", "noeviction")
ELEMENT_MAX_BYTES = 8 * MIB
WORDS = [b'{"id":', b'"name":"', b"customer", b'","tags":[', b"true", b"null", b"2026-01-", b"https://example.org/"]


@dataclass
class Collection:
    kind: str
    key: str
    count: int
    element_bytes: int


def batches(of: Collection, numbers: Sequence[int]) -> Iterator[Sequence[int]]:
    """As many elements as an ordinary command names."""
    size = 1 if of.kind == "stream" else max(min(200, 65536 // of.element_bytes), 1)
    return (numbers[first:first + size] for first in range(0, len(numbers), size))


class World:
    def __init__(self, seed: int, limit_bytes: int, cleanup: contextlib.ExitStack) -> None:
        self.chance = chance = random.Random(seed)
        self.limit_bytes = limit_bytes
        self._cleanup = cleanup
        self._noise = chance.randbytes(2 * ELEMENT_MAX_BYTES)
        self._prose = b"".join(chance.choices(WORDS + [b"%d" % number for number in range(40)], k=100_000))
        self.policy = chance.choice(POLICIES)
        self.flags = ["--maxmemory-policy", self.policy, "--repl-diskless-sync-delay", "0",
                      "--appendonly", chance.choice(("yes", "no")),
                      "--io-threads", chance.choice("113"), "--io-threads-always-active", "yes",
                      "--repl-diskless-load", chance.choice(("disabled", "flush-before-load")),
                      "--value-compression", chance.choice(("yes", "no", "no")),
                      "--notify-keyspace-events", chance.choice(("", "", "AKE"))]
        self._tls_port = free_port()
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if chance.random() < 0.25 else None
        if self._tls:
            self._tls.check_hostname, self._tls.verify_mode = False, ssl.CERT_NONE
        self.primary = self.start(*(tls_flags(self._folder(), self._tls_port) if self._tls else ()))
        self.replica: Server | None = None
        self.link = self.connect()
        self.slow_links: list[Link] = []
        self.collections: list[Collection] = []
        self.names = 0
        cleanup.callback(self.close_links)

    def __str__(self) -> str:
        return " ".join([*self.flags, "with TLS" if self._tls else "without TLS"])

    def _folder(self) -> Path:
        return Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="ebb-mixer-")))

    def connect(self) -> Link:
        return Link(self._tls_port if self._tls else self.primary.port, self._tls)

    def start(self, *flags: object) -> Server:
        server = Server(EBB, self._folder(), self.limit_bytes, [*self.flags, *flags])
        self._cleanup.callback(server.kill)
        server.launch()
        return server

    def close_links(self) -> None:
        for link in (self.link, *self.slow_links):
            link.close()
        self.slow_links.clear()

    def await_replica(self) -> None:
        if self.replica:
            replica = self.replica
            offset = self.primary.info("replication", "master_repl_offset")
            wait_until(lambda: replica.info("replication", "master_link_status") == "up"
                       and replica.info("replication", "slave_repl_offset") >= offset)

    def between(self, least: int, most: int) -> int:
        """Every order of magnitude is as likely."""
        return int(math.exp(self.chance.uniform(math.log(least), math.log(max(most, least) + 1))))

    def element_bytes(self) -> int:
        """Half of all draws are short, as in most caches."""
        return self.between(1, 200 if self.chance.random() < 0.5 else min(ELEMENT_MAX_BYTES, self.limit_bytes // 16))

    def text(self, size: int, compressible: bool = False) -> bytes:
        source = self._prose if compressible and size < len(self._prose) // 2 else self._noise
        start = self.chance.randrange(len(source) - size)
        return source[start:start + size]

    def collection(self, *kinds: str) -> Collection:
        """One that was made before, unless there is none of these kinds. It may have been evicted since."""
        fitting = [each for each in self.collections[-8:] if each.kind in (kinds or KINDS)]
        return self.chance.choice(fitting) if fitting else self.make_collection(self.chance.choice(kinds or KINDS))

    def make_collection(self, kind: str) -> Collection:
        size = self.element_bytes()
        count = min(self.between(self.limit_bytes // 64, self.limit_bytes // 3) // (size + 40) + 1, 500_000)
        self.names += 1
        made = Collection(kind, f"{kind}:{self.names}", count, size)
        self.collections.append(made)
        self.link.run(self.additions(made, range(count)))
        if self.policy.startswith("volatile"):
            self.link.run([("EXPIRE", made.key, 3600)])
        return made

    def names_in(self, of: Collection, numbers: Sequence[int]) -> list[bytes]:
        """Its fields, members or elements of these numbers."""
        tail = b"" if of.kind == "hash" else self._noise[:of.element_bytes]
        return [b"%d%b" % (number, tail) for number in numbers]

    def additions(self, to: Collection, numbers: Sequence[int]) -> Iterator[Command]:
        for some in batches(to, numbers):
            names, text = self.names_in(to, some), self.text(to.element_bytes, to.count % 2 == 0)
            if to.kind == "hash":
                yield "HSET", to.key, *(word for name in names for word in (name, text))
            elif to.kind == "zset":
                yield "ZADD", to.key, *(word for name in names for word in (self.chance.randrange(100_000), name))
            elif to.kind == "stream":
                yield "XADD", to.key, "*", "field", text
            else:
                yield "SADD" if to.kind == "set" else "RPUSH", to.key, *names

    def strings(self, total_bytes: int, *options: object, prefix: str = "key") -> Iterator[Command]:
        size, compressible = self.element_bytes(), self.chance.random() < 0.5
        if not options and self.policy.startswith("volatile"):
            options = ("EX", 3600)
        for _ in range(min(total_bytes // (size + 30) + 1, 100_000)):
            self.names += 1
            yield "SET", f"{prefix}:{self.names}", self.text(size, compressible), *options

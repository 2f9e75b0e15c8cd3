"""What users and TLS cost."""
import contextlib
import resource
import selectors
import socket
import ssl
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from ..certificate import tls_flags
from ..contenders import EBB, VALKEY
from ..load import extra_cost, per_cpu_second, percentile, probe
from ..scenario import Run, Scenario
from ..server import Server, free_port
from .fill import fill_strings


def users(run: Run) -> None:
    """GET and SET on 100,000 keys, in pipelines of 32. One server takes 60 pairs of turns of 100,000 requests: with no
    user that has limits, and as a user with `~k:* +@all -@dangerous`. The median ratio counts."""
    keys = run.scaled(100_000)
    with run.start() as server:
        fill_strings(server, keys)
        for command in "GET k:{any}", "SET k:{any} {bytes:32}":
            def rate(rules: str, seed: int) -> float:
                server.call("ACL SETUSER", "default", "resetkeys", *rules.split())
                return per_cpu_second(server, command, range=keys, count=run.scaled(100_000), seed=seed)

            cost = extra_cost(lambda turn: rate("~* +@all", 2 * turn - 1),
                              lambda turn: rate("~k:* +@all -@dangerous +acl|setuser", 2 * turn), run.scaled(60))
            run.record(f"Extra CPU for {command[:3]}", cost, "%")


@contextlib.contextmanager
def start_with_tls(run: Run) -> Iterator[tuple[Server, int]]:
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        with run.start(*tls_flags(Path(folder), port), "--tcp-backlog", 2048) as server:
            yield server, port


def tls(run: Run) -> None:
    """GET of a million keys at random, with 32-byte values, on 50 connections with TLS 1.3. The CPU time of all the
    server's threads counts. redis-benchmark is slower than either server, which then sleeps and wakes for every
    pipeline. Ebb uses the system's OpenSSL, and Valkey the newer one of conda-forge."""
    keys = run.scaled(1_000_000)
    with start_with_tls(run) as (server, port):
        fill_strings(server, keys)
        for label, depth, count in ("pipelines of 32", 32, 2 * keys), ("no pipeline", 1, keys // 20):
            run.record_rate(f"GET, {label}", per_cpu_second(server, "GET k:{any}", port=port, tls=True, range=keys,
                                                            depth=depth, count=count))
        server.call("FLUSHALL", "SYNC")
        options = ["redis-benchmark", "-q", "-r", str(keys)]
        subprocess.run([*options, "-p", str(server.port), "-P", "200", "-n", str(2 * keys), "SET", "k:__rand_int__",
                        "x" * 32], check=True, capture_output=True)
        before_s = server.cpu_s()
        subprocess.run([*options, "-p", str(port), "--tls", "--insecure", "-P", "32", "-n", str(keys), "GET",
                        "k:__rand_int__"], check=True, capture_output=True)
        run.record_rate("GET, pipelines of 32 from redis-benchmark", keys / (server.cpu_s() - before_s) / 1000)


class Newcomer:
    """A client whose first message is ready before it connects, so that many can begin at once."""

    def __init__(self, context: ssl.SSLContext) -> None:
        self.socket = socket.socket()
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._incoming, self.outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._session = context.wrap_bio(self._incoming, self.outgoing)
        self._has_asked = False
        self.advance(b"")

    def advance(self, received: bytes) -> bool:
        """Whether its PING has been answered."""
        self._incoming.write(received)
        with contextlib.suppress(ssl.SSLWantReadError):
            if not self._has_asked:
                self._session.do_handshake()
                self._has_asked = bool(self._session.write(b"PING\r\n"))
            return self._session.read() == b"+PONG\r\n"
        return False


def shake_hands(newcomers: list[Newcomer], port: int) -> None:
    with selectors.DefaultSelector() as waiting:
        for newcomer in newcomers:
            newcomer.socket.connect(("127.0.0.1", port))
            newcomer.socket.sendall(newcomer.outgoing.read())
            waiting.register(newcomer.socket, selectors.EVENT_READ, newcomer)
        while waiting.get_map():
            for key, _ in waiting.select():
                if key.data.advance(key.data.socket.recv(65536)):
                    waiting.unregister(key.fileobj)
                elif key.data.outgoing.pending:
                    key.data.socket.sendall(key.data.outgoing.read())


def handshakes(run: Run) -> None:
    """1,000 clients connect at once, shake hands with a 2048-bit RSA key, and send PING. A reader that is connected
    already, to the plain port, sends 5,000 requests a second meanwhile. The time until all are served is mostly
    OpenSSL's, of which Valkey has a newer version."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    newcomers = [Newcomer(context) for _ in range(run.scaled(1000))]
    with start_with_tls(run) as (server, port), contextlib.ExitStack() as sockets:
        for newcomer in newcomers:
            sockets.enter_context(newcomer.socket)
        before_bytes = server.resident_bytes()
        with probe(server) as waits:
            start_s = time.time()
            shake_hands(newcomers, port)
            end_s = time.time()
        time.sleep(0.3)
        run.record("Reader's p99", percentile(waits.between(start_s, end_s), 99), "ms")
        run.record("Until all are served", end_s - start_s, "s")
        run.record("RSS for each idle connection", (server.resident_bytes() - before_bytes) / len(newcomers), "bytes")


SCENARIOS = [
    Scenario("users", "A user's checks", users, {EBB: 2}),
    Scenario("tls", "GET over TLS", tls, {EBB: 3, VALKEY: 3}),
    Scenario("handshakes", "1,000 handshakes at once", handshakes, {EBB: 3, VALKEY: 3}),
]

"""What value-compression holds, and what it costs."""
import contextlib
import functools
import json
import random
import socket
import subprocess
import sysconfig
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from .. import MIB, BenchError
from ..contenders import EBB, VALKEY
from ..load import flood, per_cpu_second
from ..scenario import Run, Scenario
from ..server import Server, peak, wait_until
from .adaptive import cost_between
from .hits import recorded_traces

LIMIT_BYTES = 32 * MIB
ON = ("--value-compression", "yes")
LRU = ("--maxmemory-policy", "allkeys-lru")
CONTENDERS = {EBB.variant("compressed", *ON, *LRU): 1, EBB.variant("plain", *LRU): 1, VALKEY.variant("LRU", *LRU): 1}


@functools.cache
def package_records() -> list[bytes]:
    index = subprocess.run(["apt-cache", "dumpavail"], check=True, capture_output=True, text=True).stdout
    records = [dict(line.split(": ", 1) for line in record.splitlines() if ": " in line and line[0] != " ")
               for record in index.split("\n\n") if record.strip()]
    if not records:
        raise BenchError("apt has no list of packages; run apt-get update")
    random.Random(0).shuffle(records)
    return [json.dumps(record).encode() for record in records]


def pieces(paths: Iterable[Path], piece_bytes: int) -> list[bytes]:
    text = b"".join(path.read_bytes() for path in sorted(paths) if path.is_file())
    cut = [text[at:at + piece_bytes] for at in range(0, len(text), piece_bytes)]
    random.Random(0).shuffle(cut)
    return cut


@functools.cache
def kinds_of_text() -> dict[str, list[bytes]]:
    return {"JSON": package_records(),
            "Python source": pieces(Path(sysconfig.get_path("stdlib")).glob("*.py"), 4000),
            "Licences": pieces(Path("/usr/share/doc").glob("*/copyright"), 2000)}


def request(*words: bytes) -> bytes:
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(word), word) for word in words)


@contextlib.contextmanager
def pipeline(server: Server) -> Iterator[Callable[[Sequence[bytes]], list[bytes]]]:
    """For requests whose replies are one line each. ebb-load cannot send given values."""
    with socket.create_connection(("127.0.0.1", server.port)) as link, link.makefile("rb") as replies:
        def send(requests: Sequence[bytes]) -> list[bytes]:
            link.sendall(b"".join(requests))
            return [replies.readline() for _ in requests]

        yield send


def name(number: int) -> bytes:
    return b"doc:%d" % (100_000 + number)


def store(server: Server, values: Sequence[bytes], count: int) -> None:
    with pipeline(server) as send:
        for first in range(0, count, 50):
            numbers = range(first, min(first + 50, count))
            if set(send([request(b"SET", name(n), values[n % len(values)]) for n in numbers])) != {b"+OK\r\n"}:
                raise BenchError("a write was refused")


def held_bytes(server: Server, values: Sequence[bytes], count: int) -> int:
    total = 0
    with pipeline(server) as send:
        for first in range(0, count, 1000):
            replies = send([request(b"EXISTS", name(n)) for n in range(first, first + 1000)])
            total += sum(len(values[n % len(values)]) for n, reply in enumerate(replies, first) if reply == b":1\r\n")
    return total


def holding(run: Run) -> None:
    """Real text goes into a limit of 32 MB, under LRU, until five times as much is written: Debian's package records as
    JSON of about 860 bytes, Python's library in pieces of 4 KB, and the installed packages' licence files in pieces of
    2 KB. Values repeat to reach that size, but each is compressed alone. The figures are the bytes of the values that
    are still there, and the most by which RSS grew."""
    growth = 0.0
    for label, values in kinds_of_text().items():
        count = run.scaled(5 * LIMIT_BYTES * len(values) // sum(map(len, values)))
        with run.start(limit_bytes=LIMIT_BYTES) as server:
            empty_bytes = server.resident_bytes()
            with server.watch_memory() as readings:
                store(server, values, count)
            growth = max(growth, peak(readings) - empty_bytes)
            run.record(f"{label}, held ÷ limit", held_bytes(server, values, count) / LIMIT_BYTES, "ratio", "higher")
    run.record("Growth of RSS ÷ limit", growth / LIMIT_BYTES, "ratio")


def small_records() -> list[bytes]:
    return [record for record in package_records() if len(record) < 32_000]


def store_compressed(server: Server, count: int) -> None:
    server.call("CONFIG", "SET", "value-compression-idle-time", 0)
    store(server, small_records(), count)
    wait_until(lambda: server.info("memory", "compressed_values") >= count * 0.99, 0.1)


def compression_cost(run: Run) -> None:
    """100,000 JSON records under 32 KB are stored with and without compression, and no limit. Cold GETs read all at
    random while they stay compressed. Hot GETs read 10,000 that were compressed, once they have been read for a while.
    The SETs write 1,000 random letters. 50 clients have 32 requests in flight each, the two servers take 30 turns,
    and the median ratio counts. The longest step is `longest_step_usec`, over the GETs and a value of 20 MB that is
    compressed and read."""
    keys, turns, count = 100_000, run.scaled(30), run.scaled(100_000)
    every, hot = "GET doc:{100000-199999}", "GET doc:{100000-109999}"
    with run.start() as plain, run.start(*ON) as compressing:
        store(plain, small_records(), keys)
        before_s = compressing.cpu_s() - plain.cpu_s()
        store_compressed(compressing, keys)
        run.record("CPU to compress a value", (compressing.cpu_s() - plain.cpu_s() - before_s) / keys * 1e6, "µs")
        for label, server in (("plain", plain), ("cold", compressing)):
            run.record(f"CPU for a {label} GET", 1000 / per_cpu_second(server, every, count=count), "µs")
        compressing.call("CONFIG", "SET", "value-compression-idle-time", 5)
        flood(compressing, hot, count=200_000)
        run.record("Extra CPU: hot GET", cost_between(plain, compressing, hot, turns, count=count), "%")
        large = b"".join(package_records())[:run.scaled(20 * MIB)]
        compressing.call("SET", "large", large)
        wait_until(lambda: compressing.call("MEMORY", "USAGE", "large") < len(large) / 2)
        compressing.call("GET", "large")
        cost = cost_between(plain, compressing, hot, turns // 2 + 1, count=count)
        run.record("Extra CPU: hot GET, while a large string is compressed", cost, "%")
        run.record("Longest step", compressing.info("stats", "longest_step_usec") / 1000, "ms")
    with run.start() as plain, run.start(*ON) as compressing:
        cost = cost_between(plain, compressing, "SET k:{any} {bytes:1000}", turns, range=50_000, count=count)
        run.record("Extra CPU: SET of random letters", cost, "%")


def replay_with_records(server: Server, accesses: bytes) -> float:
    records, words = package_records(), accesses.split()
    keys, records_per_value = words[1::2], max(round(int(words[0]) * len(records) / sum(map(len, records))), 1)
    misses = 0
    with pipeline(server) as send:
        for first in range(0, len(keys), 32):
            batch = keys[first:first + 32]
            replies = send([request(b"STRLEN", key) for key in batch])
            missed = dict.fromkeys(key for key, reply in zip(batch, replies) if reply == b":0\r\n")
            send([request(b"SET", key, b"".join(random.choices(records, k=records_per_value))) for key in missed])
            misses += len(missed)
    return 100 * misses / len(keys)


def compressed_traces(run: Run) -> None:
    """The first 200,000 reads of each recorded trace, under a limit of 16 MB. A value is as many of the JSON records as
    make it the size that it has there."""
    for label, accesses in recorded_traces(run).items():
        with run.start(limit_bytes=LIMIT_BYTES // 2) as server:
            first_reads = b"\n".join(accesses.split(b"\n", 200_000)[:200_000])
            run.record(f"{label}, misses", replay_with_records(server, first_reads), "%")


SCENARIOS = [
    Scenario("holding", "What compression holds", holding, CONTENDERS),
    Scenario("compression-cost", "Cost of compression", compression_cost, {EBB: 1}),
    Scenario("compressed-traces", "Hit ratio with compression", compressed_traces, CONTENDERS, needs="traces"),
]

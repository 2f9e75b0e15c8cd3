"""I/O threads, and messages for many subscribers."""
import contextlib
import os
import resource
import socket
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from .. import MIB, BenchError
from ..contenders import EBB, REDIS, VALKEY
from ..load import flood, get_command, probe
from ..scenario import Bars, Run, Scenario
from ..server import Server
from .fill import fill_strings

CONNECTIONS = 200
PROJECTED_CORES = (4, 8, 16)


def unpipelined_gets(server: Server, keys: int, duration_ms: int, generators: int) -> tuple[float, float, float]:
    """Thousands a second: of the clock, of the main thread's CPU time, and of all threads'."""
    def generate(seed: int) -> int:
        return flood(server, get_command(server, "{any}"), range=keys, duration=duration_ms, depth=1, seed=seed,
                     connections=CONNECTIONS // generators).replies

    def clocks() -> tuple[float, float, float]:
        return time.monotonic(), server.main_thread_cpu_s(), server.cpu_s()

    before = clocks()
    with ThreadPoolExecutor(generators) as pool:
        thousands = sum(pool.map(generate, range(generators))) / 1000
    wall, main, total = (thousands / (end - start) for start, end in zip(before, clocks()))
    return wall, main, total


def round_trip_us(server: Server, count: int) -> float:
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        def once() -> float:
            start = time.perf_counter()
            connection.sendall(b"*1\r\n$4\r\nPING\r\n")
            connection.recv(100)
            return (time.perf_counter() - start) * 1e6

        return statistics.median(once() for _ in range(count))


def idle_percent(server: Server, duration_s: float) -> float:
    before_s = server.cpu_s()
    time.sleep(duration_s)
    return 100 * (server.cpu_s() - before_s) / duration_s


def record_projection(run: Run, main_rate: float, total_rate: float) -> None:
    other_cost = 1 / total_rate - 1 / main_rate
    for cores in PROJECTED_CORES:
        bound = main_rate / max(1, other_cost * main_rate / (cores - 1))
        run.record(f"Projection, not measured: bound on {cores} cores", bound, "k/s", "higher")


def threads(run: Run) -> None:
    """200 connections send one GET at a time, on 500,000 keys, for 1.5 s. `io-threads` goes from 1 and 2 up to half of
    the machine's cores; load generators run on the other half. The rate by the clock means something only where there
    are cores for both. The projection is arithmetic on Ebb's figures for 2 threads: the lesser of what the main thread
    can do on one core, and what the I/O threads can do on all the others. It assumes clients on other machines, and
    leaves out the network card and contention in the kernel, so a real rate is lower."""
    keys, half = run.scaled(500_000), len(os.sched_getaffinity(0)) // 2
    for count in sorted({1, 2, *(count for count in (3, 4, 6, 8, 12, 16) if count <= half)}):
        with run.start("--io-threads", count) as server:
            fill_strings(server, keys)
            run.record(f"io-threads {count}: a lone client's round trip", round_trip_us(server, run.scaled(3000)), "µs")
            wall, main, total = unpipelined_gets(server, keys, run.scaled(1500), min(max(half, 1), 16))
            run.record(f"io-threads {count}: by the clock", wall, "k/s", "higher")
            run.record_rate(f"io-threads {count}: main thread", main)
            run.record_rate(f"io-threads {count}: all threads", total)
            if count == 2:
                run.record("io-threads 2: CPU when idle again", idle_percent(server, run.scaled(1000) / 1000), "%")
        if count == 2 and run.contender == EBB:
            record_projection(run, main, total)


def receive(connection: socket.socket, size: int) -> None:
    while size:
        got = len(connection.recv(min(size, MIB)))
        if not got:
            raise BenchError("a subscriber was closed")
        size -= got


def fan_out(run: Run) -> None:
    """A full cache of 64 MB has 2,000 subscribers, who read only after the publisher's pipeline has been answered: 5
    messages of 20 KB, and then 1,000 of 100 bytes. Another client reads meanwhile."""
    count, limit_bytes = run.scaled(2000), 64 * MIB
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with run.start("--maxmemory-policy", "allkeys-lru", limit_bytes=limit_bytes) as server, \
            contextlib.ExitStack() as stack:
        fill_strings(server, 70_000, 1000)
        audience = [stack.enter_context(socket.create_connection(("127.0.0.1", server.port), timeout=60))
                    for _ in range(count)]
        for subscriber in audience:
            subscriber.sendall(b"SUBSCRIBE news\r\n")
            receive(subscriber, len(b"*3\r\n$9\r\nsubscribe\r\n$4\r\nnews\r\n:1\r\n"))
        for label, messages, size in ("Large", 5, 20_000), ("Small", 1000, 100):
            message_bytes = len(f"*3\r\n$7\r\nmessage\r\n$4\r\nnews\r\n${size}\r\n\r\n") + size
            full_bytes, before_s = server.resident_bytes(), server.cpu_s()
            with server.watch_memory() as readings, probe(server) as waits:
                flood(server, f"PUBLISH news {{bytes:{size}}}", count=messages, depth=messages, connections=1)
                for subscriber in audience:
                    receive(subscriber, messages * message_bytes)
            run.record(f"{label} messages: reader's longest wait", max(waits.waits_ms), "ms")
            run.record(f"{label} messages: growth of RSS", max(max(rss for _, rss in readings) - full_bytes, 0) / MIB,
                       "MB")
            run.record(f"{label} messages: CPU time", server.cpu_s() - before_s, "s")


SCENARIOS = [
    Scenario("threads", "I/O threads", threads, {EBB: 3, VALKEY: 1, REDIS: 2},
             Bars("k/s", "thousands of requests per second")),
    Scenario("fan-out", "Messages for many subscribers", fan_out, {EBB: 3, VALKEY: 3}),
]

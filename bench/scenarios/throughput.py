"""What a request, a key count and an idle connection cost."""
import contextlib
import resource
import socket
import time

from .. import MIB, BenchError
from ..contenders import EBB, MEMCACHED, REDIS, VALKEY
from ..load import KEY_BYTES, flood, get_command, per_cpu_second, set_command
from ..scenario import RATE, Bars, Run, Scenario
from .fill import fill_strings

SCRIPT = "local n = redis.call('INCR', KEYS[1]) if n == 1 then redis.call('EXPIRE', KEYS[1], ARGV[1]) end return n"
JSON_SCRIPT = ("local job = cjson.decode(redis.call('GET', KEYS[1]) or '{}') "
               "job.id, job.tries, job.tags = KEYS[1], (job.tries or 0) + 1, {'mail', ARGV[1]} "
               "redis.call('SET', KEYS[1], cjson.encode(job)) return string.format('%s:%d', job.id, job.tries)")


def strings(run: Run) -> None:
    """50 connections use a million keys at random, with 32-byte values, for 1 s. Evicting writes go to ever new keys
    in a full 64 MB under `allkeys-lru`."""
    keys, duration = run.scaled(1_000_000), run.scaled(1000)
    with run.start() as server:
        write, read = set_command(server, "{any}", 32, "3600"), get_command(server, "{any}")
        fill_strings(server, keys, ttl_s="3600")
        run.record_rate("SET EX, pipelines of 32", per_cpu_second(server, write, range=keys, duration=duration))
        run.record_rate("GET, pipelines of 32", per_cpu_second(server, read, range=keys, duration=duration))
        run.record_rate("GET, no pipeline", per_cpu_second(server, read, range=keys, duration=duration, depth=1))
    with run.start("--maxmemory-policy", "allkeys-lru", limit_bytes=64 * MIB) as server:
        fill_strings(server, keys, ttl_s="3600")
        run.record_rate("Evicting SET EX, pipelines of 32", per_cpu_second(server, write, duration=duration))


def commands(run: Run) -> None:
    """50 connections in pipelines of 32, for 0.4 s a command. The hash, the set and the sorted set grow to 100,000
    members. Strings are picked from 200,000; from 10,000 of 4 KB; and from 50 of 1 MB, by 4 connections with no
    pipeline. One script is a rate limiter: INCR, and EXPIRE the first time. The other reads, changes and writes a small
    JSON document."""
    members, keys, pops = run.scaled(100_000), run.scaled(200_000), run.scaled(500_000)
    with run.start() as server:
        def measure(label: str, command: str, **options: int) -> None:
            length = {} if "count" in options else {"duration": run.scaled(400)}
            run.record_rate(label, per_cpu_second(server, command, **length, **options))

        measure("HSET", "HSET hash m:{any} {bytes:16}", range=members)
        measure("HGET", "HGET hash m:{any}", range=members, seed=1)
        measure("LPUSH", "LPUSH list m:{any}", count=pops)
        measure("LPOP", "LPOP list", count=pops)
        measure("SADD", "SADD set m:{any}", range=members)
        measure("ZADD", "ZADD zset {100000-999999} m:{any}", range=members)
        measure("ZRANGE of 10", "ZRANGE zset 1000 1009")
        fill_strings(server, keys, ttl_s="3600")
        measure("MGET of 100", "MGET" + " k:{any}" * 100, range=keys, depth=1)
        measure("EXPIRE, refreshing a TTL", "EXPIRE k:{any} 3600", range=keys)
        digest = server.call("SCRIPT LOAD", SCRIPT)
        measure("EVALSHA", f"EVALSHA {digest} 1 r:{{any}} 60", range=keys)
        digest = server.call("SCRIPT LOAD", JSON_SCRIPT)
        measure("EVALSHA with JSON", f"EVALSHA {digest} 1 j:{{any}} urgent", range=keys)
        for label, size, count, connections, depth in (("4 KB", 4096, 10_000, 50, 32), ("1 MB", MIB, 50, 4, 1)):
            shape = {"range": run.scaled(count), "connections": connections, "depth": depth}
            fill_strings(server, run.scaled(count), size)
            measure(f"SET of {label}", set_command(server, "{any}", size), **shape)
            measure(f"GET of {label}", get_command(server, "{any}"), **shape)


def grow(run: Run, millions: tuple[int, ...]) -> None:
    with run.start() as server:
        empty_bytes, keys = server.resident_bytes(), 0
        for step in millions:
            target = run.scaled(step * 1_000_000)
            filling = flood(server, set_command(server, "{next}", 32), first=keys, count=target - keys, connections=2)
            keys = target
            run.record(f"{step}M keys: longest wait while filling", filling.longest_us / 1000, "ms")
            run.record(f"{step}M keys: beyond key and value",
                       (server.resident_bytes() - empty_bytes) / keys - KEY_BYTES - 32, "bytes")
            rate = per_cpu_second(server, get_command(server, "{any}"), range=keys, duration=run.scaled(1000))
            run.record_rate(f"{step}M keys: GET", rate)


def scaling(run: Run) -> None:
    """One server grows to a million keys and to ten million. The wait is that of a pipeline of 100 SETs; GETs are
    random, in pipelines of 32."""
    grow(run, (1, 10))


def scaling_further(run: Run) -> None:
    """As above, to fifty million keys."""
    grow(run, (50,))


def idle(run: Run) -> None:
    """10,000 connections each send one PING and fall silent, beside 100,000 keys with TTLs. Memory is the growth of
    RSS, which leaves out the kernel's sockets."""
    count = run.scaled(10_000)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with run.start("--maxclients", count + 100) as server, contextlib.ExitStack() as connections:
        fill_strings(server, run.scaled(100_000), ttl_s="3600")
        empty_bytes = server.resident_bytes()
        for _ in range(count):
            connection = connections.enter_context(socket.create_connection(("127.0.0.1", server.port), timeout=30))
            connection.sendall(b"PING\r\n")
            if connection.recv(100) != b"+PONG\r\n":
                raise BenchError("a connection was refused; is the limit on open files above 10,000?")
        rest_s, before_s = run.scaled(2500) / 1000, server.cpu_s()
        time.sleep(rest_s)
        run.record("CPU", 100 * (server.cpu_s() - before_s) / rest_s, "% of a core")
        run.record("Memory per connection", (server.resident_bytes() - empty_bytes) / count, "bytes")


AXIS = "thousands of requests per second of server CPU"
SCENARIOS = [
    Scenario("strings", "Throughput of GET and SET", strings, {EBB: 5, VALKEY: 5, REDIS: 1, MEMCACHED: 1},
             Bars(RATE, AXIS)),
    Scenario("commands", "Throughput of other commands", commands, {EBB: 5, VALKEY: 5},
             Bars(RATE, AXIS, logarithmic=True)),
    Scenario("scaling", "Growth to ten million keys", scaling, {EBB: 1, VALKEY: 1}),
    Scenario("scaling-further", "Growth to fifty million keys", scaling_further, {EBB: 1, VALKEY: 1}, needs="large"),
    Scenario("idle", "Idle connections", idle, {EBB: 1, VALKEY: 1, REDIS: 1}),
]

"""What data costs, whether the limit holds, and whether memory goes back to the kernel."""
import time

from .. import MIB
from ..contenders import EBB, MEMCACHED, REDIS, REDIS_TUNED, VALKEY, VALKEY_TUNED
from ..load import KEY_BYTES, SCATTER, flood, get_command, set_command
from ..scenario import Bars, Curves, Run, Scenario
from ..server import peak
from .fill import (ANY_LONG_TTL_S, BATCH, COLLECTIONS, fill_collection, fill_for_one_deadline, fill_strings,
                   limit_bytes, sleep_until)

REMOVALS = {"hash": "HDEL", "set": "SREM", "sorted set": "ZREM"}


def density(run: Run) -> None:
    """Growth of RSS for each key, beyond its 16 bytes of name and 32 of value. Tables grow in steps, so this is the
    mean of readings at 0.7, 1.0 and 1.3 million keys."""
    for label, ttl_s in (("Without a TTL", ""), ("With a TTL", ANY_LONG_TTL_S)):
        with run.start() as server:
            empty_bytes, keys, readings = server.resident_bytes(), 0, []
            for more in map(run.scaled, (700_000, 300_000, 300_000)):
                fill_strings(server, more, 32, ttl_s, first=keys)
                keys += more
                time.sleep(0.1)
                readings.append((server.resident_bytes() - empty_bytes) / keys)
        run.record(label, sum(readings) / len(readings) - KEY_BYTES - 32, "bytes")


def elements(run: Run) -> None:
    """Growth of RSS for each element, its own bytes included, in a collection of a million 16-byte members. A hash's
    fields also have 16-byte values. Then nine in ten members are removed, scattered, and RSS is read 1.5 s later."""
    count = run.scaled(1_000_000)
    for kind in COLLECTIONS:
        with run.start() as server:
            empty_bytes = server.resident_bytes()
            fill_collection(server, kind, "big", count)
            time.sleep(0.1)
            full_bytes = server.resident_bytes()
            run.record(kind.capitalize(), (full_bytes - empty_bytes) / count, "bytes")
            if kind in REMOVALS:
                flood(server, f"{REMOVALS[kind]} big" + " m:{next}" * BATCH, count=count * 9 // 10 // BATCH, depth=10,
                      range=count, stride=SCATTER)
                time.sleep(run.scaled(1500) / 1000)
                returned = (full_bytes - server.resident_bytes()) / (full_bytes - empty_bytes)
                run.record(f"{kind.capitalize()}, memory returned", 100 * returned, "%", "higher")
    with run.start() as server:
        empty_bytes = server.resident_bytes()
        fields = "".join(f" field:{index:010} {{bytes:16}}" for index in range(10))
        flood(server, "HSET k:{next}" + fields, count=count // 10)
        run.record("100,000 hashes of 10 fields", (server.resident_bytes() - empty_bytes) / count, "bytes")


def ceiling(run: Run) -> None:
    """A limit of 256 MB, under `allkeys-lfu`. Values of 200, then 1,000, then 5,000 bytes each fill it, while a
    scattered tenth of the older keys is still read. Payload is the bytes of the keys and values held at the end."""
    limit = limit_bytes(run)
    with run.start("--maxmemory-policy", "allkeys-lfu", limit_bytes=limit) as server:
        phases: list[tuple[int, int, int]] = []
        refused = 0
        with server.watch_memory() as readings:
            for number, size in enumerate((200, 1000, 5000)):
                phases.append((size, number * 10**9, limit // (size + 100)))
                _, first, count = phases[-1]
                refused += flood(server, set_command(server, "{next}", size), True, first=first, count=count).errors
                for _, first, count in phases * 3:
                    flood(server, get_command(server, "{next}"), first=first, count=count // 10, stride=10)
        payload = sum(flood(server, get_command(server, "{next}"), first=first, count=count).values * (size + KEY_BYTES)
                      for size, first, count in phases)
    run.record("Peak RSS over the limit", peak(readings) / limit, "ratio")
    run.record("Payload over peak RSS", payload / peak(readings), "ratio", "higher")
    run.record("Writes refused", refused, "count")
    run.record_curve([(at, size / limit) for at, size in readings])


def churn(run: Run) -> None:
    """A limit of 256 MB, under `allkeys-lru`. Hashes, lists, sets and sorted sets are written, trimmed and deleted at
    random. Three phases, each of more than the limit, move from many small collections to fewer and larger ones."""
    limit, refused = limit_bytes(run), 0
    with run.start("--maxmemory-policy", "allkeys-lru", limit_bytes=limit) as server:
        with server.watch_memory() as readings:
            for phase, (member_bytes, writes_per_key) in enumerate(((40, 1), (200, 8), (1000, 30))):
                member = f"{{100000-999999}}{{bytes:{member_bytes}}}"
                commands = [f"HSET h{phase}:{{any}}" + f" {{100000-999999}} {member}" * 8,
                            f"RPUSH l{phase}:{{any}}" + f" {member}" * 8,
                            f"SADD s{phase}:{{any}}" + f" {member}" * 8,
                            f"ZADD z{phase}:{{any}}" + f" {{1000-9999}} {member}" * 8,
                            f"LPOP l{phase}:{{any}} 3", f"SPOP s{phase}:{{any}} 3", f"ZPOPMIN z{phase}:{{any}} 3",
                            f"DEL h{phase}:{{any}}"]
                rounds = int(1.5 * limit) // (32 * (member_bytes + 30))
                refused += flood(server, " ; ".join(commands), True, count=rounds, depth=4, connections=2,
                                 range=max(rounds // writes_per_key, 1)).errors
    run.record("Peak RSS over the limit", peak(readings) / limit, "ratio")
    run.record("Writes refused", refused, "count")


def shrink(run: Run) -> None:
    """Nine in ten of a million keys with 200-byte values expire at once, scattered among the rest."""
    with run.start() as server:
        deadline_s = fill_for_one_deadline(server, run.scaled(1_000_000), 200, tenths_due=9)
        full_bytes = server.resident_bytes()
        sleep_until(deadline_s)
        with server.watch_memory() as readings:
            time.sleep(run.scaled(4000) / 1000)
    run.record("RSS left after 4 s", 100 * readings[-1][1] / full_bytes, "%")
    run.record_curve([(at, size / MIB) for at, size in readings])


SCENARIOS = [
    Scenario("density", "Bytes per key", density, {EBB: 1, VALKEY: 1, REDIS: 1, MEMCACHED: 1},
             Bars("bytes", "bytes per key, beyond key and value")),
    Scenario("elements", "Bytes per element", elements, {EBB: 1, VALKEY: 1, VALKEY_TUNED: 1}),
    Scenario("ceiling", "RSS against the limit", ceiling,
             {EBB: 2, VALKEY: 1, VALKEY_TUNED: 1, REDIS: 1, REDIS_TUNED: 1, MEMCACHED: 1},
             Curves("seconds", "RSS over the limit")),
    Scenario("churn", "Collections against the limit", churn, {EBB: 1, VALKEY: 1, VALKEY_TUNED: 1}),
    Scenario("shrink", "Giving memory back", shrink, {EBB: 1, VALKEY: 1, VALKEY_TUNED: 1},
             Curves("seconds after the deadline", "RSS, MB")),
]

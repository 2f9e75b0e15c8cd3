"""What quotas protect, how well a small prefix evicts, and what they cost."""
import time

from .. import MIB
from ..contenders import EBB, VALKEY
from ..load import flood, per_cpu_second, replay
from ..scenario import Run, Scenario
from ..server import Server, wait_until
from .adaptive import cost_between
from .hits import skewed

LRU = ("--maxmemory-policy", "allkeys-lru")


def neighbours(run: Run) -> None:
    """Under a limit of 64 MB and LRU, the prefix `calm:` stores 16 MB and rests, while `noisy:` writes and reads 300
    MB. The rules are `noisy: quota 32mb` and `calm: reserve 20mb`."""
    with run.start(limit_bytes=64 * MIB) as server:
        flood(server, "SET calm:{next} {bytes:1000}", count=16_000)
        flood(server, "SET noisy:{next} {bytes:1000} ; STRLEN noisy:{same}", count=run.scaled(300_000))
        kept = len(server.call("KEYS", "calm:*"))
        run.record("Keys of `calm:` that are kept", 100 * kept / 16_000, "%", "higher")
        run.record("Held by `noisy:`", (server.call("DBSIZE") - kept) * 1000 / MIB, "MB", "higher")


def set_quota(server: Server, prefix: str, quota_bytes: int) -> None:
    server.call("EBB", "RULE", "SET", prefix, "quota", quota_bytes, "policy", "lru")


def small_prefix(run: Run) -> None:
    """A prefix has a quota for about 2,000 keys, beside two million other keys. It is compared with one that has a
    quota for two million, in the CPU for a SET that evicts. Its misses, on a skewed workload of ten times the keys that
    fit, are compared with those of the same quota in an otherwise empty server."""
    keys, key_bytes = run.scaled(2_000_000), 64
    accesses = b"".join(b"32 small:%014d\n" % key for key in skewed(run.scaled(200_000), 20_000, seed=1))
    with run.start() as server:
        set_quota(server, "small:", 2000 * key_bytes)
        set_quota(server, "large:", keys * key_bytes)
        run.record("Misses, alone", replay(server, accesses), "%")
        server.call("FLUSHALL")
        flood(server, "SET large:{any} {bytes:32}", count=keys * 5 // 4, connections=4)
        run.record("Misses, among the others", replay(server, accesses), "%")
        for prefix in ("small", "large"):
            rate = per_cpu_second(server, f"SET {prefix}:{{any}} {{bytes:32}}", count=keys // 2, seed=1)
            run.record_rate(f"Evicting SET, {prefix} prefix", rate)


def quota_cost(run: Run) -> None:
    """SET on a million keys under 100 prefixes, as in the test of throughput. Of two servers, one has a quota on each
    prefix, which is not reached. They take 30 turns of 150,000 requests, and the median ratio counts. Then the same for
    keys that are new. Last, `EBB DROP` removes all keys."""
    names, turns, count = run.scaled(10_000), run.scaled(30), run.scaled(150_000)
    command = "SET app{100-199}:{any} {bytes:32}"
    with run.start(*LRU) as plain, run.start(*LRU) as ruled:
        for number in range(100, 200):
            ruled.call("EBB", "RULE", "SET", f"app{number}:", "quota", "1gb")
        for server in (plain, ruled):
            flood(server, command, range=names, count=500 * names, connections=4)
        cost = cost_between(plain, ruled, command, turns, range=names, count=count)
        run.record("Extra CPU with 100 quotas: SET of a stored key", cost, "%")
        run.record("Extra CPU with 100 quotas: SET of a new key",
                   cost_between(plain, ruled, command, turns, count=count // 3), "%")
        keys = plain.call("DBSIZE")
        extra_bytes = ruled.info("memory", "used_memory") - plain.info("memory", "used_memory")
        run.record("Extra memory for each key under a quota", extra_bytes / keys, "bytes")
        start_s = time.monotonic()
        plain.call("EBB", "DROP", "app")
        run.record("`EBB DROP` answers in", 1000 * (time.monotonic() - start_s), "ms")
        wait_until(lambda: not plain.info("everything", "pending_drops"))
        run.record("Reclaiming a million dropped keys takes", (time.monotonic() - start_s) * 1e6 / keys, "s")


SCENARIOS = [
    Scenario("neighbours", "A noisy neighbour", neighbours,
             {EBB.variant("quota", *LRU, "--rule", "noisy:", "quota", "32mb"): 1,
              EBB.variant("reserve", *LRU, "--rule", "calm:", "reserve", "20mb"): 1,
              EBB.variant("LRU", *LRU): 1, VALKEY.variant("LRU", *LRU): 1}),
    Scenario("small-prefix", "A quota on a small prefix", small_prefix, {EBB: 1}),
    Scenario("quota-cost", "Cost of quotas", quota_cost, {EBB: 1}),
]

"""The adaptive policy under a scan and a change of workload, the capacity curve, and what both cost."""
import random
from collections.abc import Sequence

from .. import MIB
from ..contenders import EBB
from ..load import extra_cost, flood, get_command, per_cpu_second, replay, set_command
from ..scenario import Run, Scenario
from ..server import Server
from .hits import CAPACITY, LIMIT_BYTES, POLICIES, VALUE_BYTES, lines, recorded_traces, skewed, workloads

ADAPTIVE, LRU = list(POLICIES)[:2]


def uniform(keys: range, count: int) -> bytes:
    return lines(random.Random(count).choices(keys, k=count))


def upsets(run: Run) -> None:
    """The cache of the scenario above, and a hot set that takes half of it and is read at random. Then either ten
    cache-fulls of other keys are read once each, with no other reads among them, or the hot set is replaced by
    another. The last figure is for a quarter of a cache-full of reads, after three cache-fulls of the new set."""
    hot, next_hot = range(CAPACITY // 2), range(CAPACITY, CAPACITY * 3 // 2)
    with run.start(limit_bytes=LIMIT_BYTES) as server:
        replay(server, uniform(hot, 4 * CAPACITY))
        replay(server, lines(list(range(CAPACITY, CAPACITY + run.scaled(10 * CAPACITY)))))
        run.record("Hot keys lost to a scan", 100 - 100 * server.call("EXISTS", *hot) / len(hot), "%")
    with run.start(limit_bytes=LIMIT_BYTES) as server:
        replay(server, uniform(range(2 * CAPACITY, 4 * CAPACITY), 4 * CAPACITY))
        replay(server, uniform(hot, run.scaled(20 * CAPACITY)))
        replay(server, uniform(next_hot, 3 * CAPACITY))
        run.record("Misses after a change of hot set", replay(server, uniform(next_hot, CAPACITY // 4)), "%")


def tokens(run: Run) -> None:
    """The same cache is filled five times over with keys that are never read. Then, among more of those, every tenth
    write is a token with `EX 2`, which is read 1,000 writes later."""
    rounds, lost = run.scaled(400), 0
    with run.start(limit_bytes=LIMIT_BYTES) as server:
        flood(server, f"SET k:{{any}} {{bytes:{VALUE_BYTES}}}", count=5 * CAPACITY)
        for turn in range(rounds + 10):
            names = [f"token:{turn}:{number}" for number in range(10)]
            for name in names:
                server.call("SET", name, "x" * VALUE_BYTES, "EX", 2)
            server.call("MSET", *(word for number in range(90) for word in (f"k:{turn}:{number}", "x" * VALUE_BYTES)))
            if turn >= 10:
                lost += server.call("MGET", *(f"token:{turn - 10}:{number}" for number in range(10))).count(None)
    run.record("Tokens that were lost", 100 * lost / (10 * rounds), "%")


def prefixes(run: Run) -> None:
    """Two kinds of keys share the same cache. One is read by Zipf's law, and the other only once; the figure is for all
    reads. They are named like `a:17` and `b:17`, and then like `17:a` and `17:b`, which have no prefix to tell them
    apart."""
    popular = skewed(run.scaled(200_000), 10 * CAPACITY, seed=1)
    for label, form in (("With", "{kind}:{key}"), ("Without", "{key}:{kind}")):
        text = "".join(f"{VALUE_BYTES} {form.format(kind=kind, key=key)}\n"
                       for once, often in enumerate(popular) for kind, key in (("a", often), ("b", once)))
        with run.start(limit_bytes=LIMIT_BYTES) as server:
            run.record(f"{label} prefixes, misses", replay(server, text.encode()), "%")


def predicted_misses(server: Server) -> dict[int, float]:
    points = server.call("EBB", "CAPACITY")[-1]
    return {limit_bytes: 100 - 100 * float(hit_ratio) for _, limit_bytes, _, hit_ratio in points}


def counted_misses(server: Server) -> float:
    hits, misses = (server.info("stats", f"keyspace_{outcome}") for outcome in ("hits", "misses"))
    return float(100 * misses / (hits + misses))


def capacity(run: Run) -> None:
    """Each workload above, or with `--traces` each recorded trace, is replayed under 32 MB. The hit ratios that `EBB
    CAPACITY` then gives for 16 and 64 MB are compared with replays under those limits, as `keyspace_hits` and
    `keyspace_misses` count them: the figure is the larger of the two errors."""
    for label, text in (recorded_traces(run) if run.traces else workloads(run.scaled(300_000))).items():
        with run.start(limit_bytes=LIMIT_BYTES) as server:
            replay(server, text)
            predicted = predicted_misses(server)
        errors = []
        for limit_bytes in (LIMIT_BYTES // 2, LIMIT_BYTES * 2):
            with run.start(limit_bytes=limit_bytes) as server:
                replay(server, text)
                errors.append(abs(counted_misses(server) - predicted[limit_bytes]))
        run.record(f"{label}, error", max(errors), "points")


def cost_between(plain: Server, other: Server, command: str, turns: int, **options: int) -> float:
    return extra_cost(lambda turn: per_cpu_second(plain, command, seed=turn, **options),
                      lambda turn: per_cpu_second(other, command, seed=turn, **options), turns)


def compare_settings(run: Run, name: str, plain_flags: Sequence[str], other_flags: Sequence[str]) -> None:
    keys, turns, count = run.scaled(200_000), run.scaled(60), run.scaled(150_000)
    with run.start(*plain_flags, limit_bytes=64 * MIB) as plain, run.start(*other_flags, limit_bytes=64 * MIB) as other:
        for server in (plain, other):
            flood(server, set_command(server, "{next}", 100), count=keys, range=keys)
        cost = cost_between(plain, other, get_command(plain, "{any}"), turns, range=keys, count=count)
        run.record(f"Extra CPU {name}: GET", cost, "%")
        write = set_command(plain, "{any}", 100, "3600")
        for server in (plain, other):
            flood(server, write, count=run.scaled(1_000_000))
        run.record(f"Extra CPU {name}: evicting SET", cost_between(plain, other, write, turns, count=count), "%")


def policy_cost(run: Run) -> None:
    """Under a limit of 64 MB, 50 clients with 32 requests in flight each read 200,000 stored keys at random. Then they
    write new keys with 100-byte values and a TTL, so that every write evicts. Two servers that differ in one setting
    take 60 turns of 150,000 requests each, and the median ratio counts."""
    compare_settings(run, "of adaptive over LRU", LRU.flags, ADAPTIVE.flags)
    compare_settings(run, "with the curve", [*LRU.flags, "--capacity-curve", "no"], LRU.flags)


SCENARIOS = [
    Scenario("upsets", "A scan, and a change of workload", upsets, POLICIES),
    Scenario("tokens", "Short-lived tokens", tokens, {ADAPTIVE: 1, LRU: 1}),
    Scenario("prefixes", "The prefix as evidence", prefixes, {ADAPTIVE: 1, LRU: 1}),
    Scenario("capacity", "Error of the capacity curve", capacity, {ADAPTIVE: 1, LRU: 1}),
    Scenario("policy-cost", "Cost of the adaptive policy and the capacity curve", policy_cost, {EBB: 3}),
]

"""What the audit, TTL rules and hot keys cost. These are Ebb's own."""
from .. import MIB
from ..contenders import EBB
from ..load import extra_cost, flood, per_cpu_second
from ..scenario import Run, Scenario
from ..server import peak
from .fill import set_rules
from .persistence import read_beside


def audit(run: Run) -> None:
    """`EBB AUDIT` of ten million keys, each with a TTL and a prefix of its own, beside a reader."""
    keys = run.scaled(10_000_000)
    with run.start() as server:
        flood(server, "SET {next}:k {bytes:32} EX {1000-9999}", count=keys, connections=4)
        before_bytes = server.resident_bytes()
        with server.watch_memory() as readings:
            read_beside(run, server, "GET {any}:k", keys, "the audit", lambda: server.call("EBB", "AUDIT"))
        run.record("Growth of RSS", (peak(readings) - before_bytes) / MIB, "MB")


def rules(run: Run) -> None:
    """SET EX on a million keys under 100 prefixes, as in the test of throughput. One server takes 60 pairs of turns of
    150,000 requests: without rules, and with `jitter` and `max-ttl` on each prefix. The median ratio counts."""
    names, prefixes = run.scaled(10_000), [f"app{number}:" for number in range(100, 200)]
    command = "SET app{100-199}:{any} {bytes:32} EX 3600"
    with run.start() as server:
        def rate(seed: int) -> float:
            return per_cpu_second(server, command, range=names, count=run.scaled(150_000), seed=seed)

        def rate_with_rules(seed: int) -> float:
            set_rules(server, prefixes, "jitter", "10%", "max-ttl", "2h")
            measured = rate(seed)
            for prefix in prefixes:
                server.call("EBB", "RULE", "DEL", prefix)
            return measured

        flood(server, command, range=names, count=500 * names, connections=4)
        cost = extra_cost(lambda turn: rate(2 * turn - 1), lambda turn: rate_with_rules(2 * turn), run.scaled(60))
    run.record("Extra CPU with 100 rules", cost, "%")


def hot_keys(run: Run) -> None:
    """GET in pipelines of 32, on a million keys. One server takes 60 pairs of turns of 200,000 requests, with
    `hot-keys` off and on. The median ratio counts."""
    keys = run.scaled(1_000_000)
    with run.start() as server:
        def rate(setting: str, seed: int) -> float:
            server.call("CONFIG", "SET", "hot-keys", setting)
            return per_cpu_second(server, "GET k:{any}", range=keys, count=run.scaled(200_000), seed=seed)

        flood(server, "SET k:{next} {bytes:32}", count=keys, connections=4)
        cost = extra_cost(lambda turn: rate("no", 2 * turn - 1), lambda turn: rate("yes", 2 * turn), run.scaled(60))
    run.record("Extra CPU for sampling", cost, "%")


SCENARIOS = [
    Scenario("audit", "The audit", audit, {EBB: 3}),
    Scenario("rules", "TTL rules", rules, {EBB: 3}),
    Scenario("hot-keys", "Hot keys", hot_keys, {EBB: 2}),
]

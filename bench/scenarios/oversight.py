"""What the audit and TTL rules cost. Peers have neither."""
import statistics

from .. import MIB
from ..contenders import EBB
from ..load import flood, per_cpu_second
from ..scenario import Run, Scenario
from ..server import peak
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
    """SET EX on a million keys under 100 prefixes, as in the test of throughput. Each prefix has a rule with `jitter`
    and `max-ttl`, or none has. Two servers take five turns of 0.4 s each, and the median counts."""
    names = run.scaled(10_000)
    command = "SET app{100-199}:{any} {bytes:32} EX 3600"
    with run.start() as plain, run.start() as ruled:
        for number in range(100, 200):
            ruled.call("EBB", "RULE", "SET", f"app{number}:", "jitter", "10%", "max-ttl", "2h")
        for server in (plain, ruled):
            flood(server, command, range=names, count=200 * names, connections=4)
        turns = [[per_cpu_second(server, command, range=names, duration=run.scaled(400), seed=turn)
                  for server in (plain, ruled)] for turn in range(5)]
    without, with_rules = (statistics.median(turn[side] for turn in turns) for side in (0, 1))
    run.record_rate("No rules", without)
    run.record_rate("100 rules", with_rules)
    run.record("Cost of the rules", 100 * (without / with_rules - 1), "%")


SCENARIOS = [
    Scenario("audit", "The audit", audit, {EBB: 1}),
    Scenario("rules", "TTL rules", rules, {EBB: 2}),
]

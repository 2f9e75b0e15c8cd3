"""What the audit and TTL rules cost. Peers have neither."""
from .. import MIB
from ..contenders import EBB
from ..load import extra_cost, flood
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
    and `max-ttl`, or none has. Two servers take 60 turns of 150,000 requests each, and the median ratio counts."""
    names = run.scaled(10_000)
    command = "SET app{100-199}:{any} {bytes:32} EX 3600"
    with run.start() as plain, run.start() as ruled:
        for number in range(100, 200):
            ruled.call("EBB", "RULE", "SET", f"app{number}:", "jitter", "10%", "max-ttl", "2h")
        for server in (plain, ruled):
            flood(server, command, range=names, count=200 * names, connections=4)
        cost = extra_cost(plain, ruled, command, run.scaled(60), range=names, count=run.scaled(150_000))
    run.record("Extra CPU with 100 rules", cost, "%")


SCENARIOS = [
    Scenario("audit", "The audit", audit, {EBB: 3}),
    Scenario("rules", "TTL rules", rules, {EBB: 3}),
]

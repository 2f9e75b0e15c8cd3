"""Whether reading or copying a huge key holds up other clients, and what mixed workloads do at the limit."""
from .. import MIB, BenchError
from ..contenders import EBB, VALKEY
from ..load import probe
from ..mixer.link import Link
from ..mixer.run import run_for
from ..scenario import Bars, Run, Scenario
from ..server import Server
from .fill import fill_collection, fill_strings, limit_bytes

READS = {
    "hash": ["HGETALL big", "DUMP big", "COPY big twin"],
    "list": ["LRANGE big 0 -1", "SORT big ALPHA"],
    "set": ["SMEMBERS big", "SUNIONSTORE twin big"],
    "sorted set": ["ZRANGE big 0 -1 WITHSCORES", "ZUNIONSTORE twin 1 big"],
}
STREAMED = ("HGETALL", "DUMP", "LRANGE", "SMEMBERS", "ZRANGE", "KEYS")


def watch(run: Run, server: Server, command: str) -> None:
    name, link = command.split()[0], Link(server.port)
    server.take_peak_bytes()
    before_bytes = server.take_peak_bytes()
    with probe(server) as waits:
        link.run([command.split()])
    link.close()
    run.record(name, max(waits.waits_ms), "ms")
    if name in STREAMED:
        run.record(f"{name}, growth", max(server.take_peak_bytes() - before_bytes, 0) / MIB, "MB")


def big_reads(run: Run) -> None:
    """One client reads, sorts or copies a million elements, or lists a million keys, with a fresh server per type. The
    figures are another reader's longest wait, and how far the process's peak RSS grows."""
    count = run.scaled(1_000_000)
    for kind, commands in READS.items():
        with run.start() as server:
            fill_collection(server, kind, "big", count)
            for command in commands:
                watch(run, server, command)
    with run.start() as server:
        fill_strings(server, count)
        watch(run, server, "KEYS *")


def mixed(run: Run) -> None:
    """A minute of the workloads of `./dev bench mix`, from seed 1: every type, elements from 1 byte to 8 MB,
    saves, syncs, restarts, subscribers and slow clients, at and near the limit. The figures are the worst seen."""
    findings = run_for(run.scaled(60), 1, limit_bytes(run))
    if findings.failures:
        raise BenchError(findings.failures[0])
    for role in sorted({reading.role for reading in findings.readings}):
        run.record(f"Peak over maxmemory, {role}", findings.peak(role), "times")
        run.record(f"Longest step of CPU time, {role}", findings.step_ms(role), "ms")


SCENARIOS = [
    Scenario("big-reads", "Big reads", big_reads, {EBB: 3, VALKEY: 1},
             Bars("ms", "reader's longest wait, ms", logarithmic=True)),
    Scenario("mixed", "Mixed workloads", mixed, {EBB: 1}),
]

"""What streams cost, and whether a huge one holds up other clients."""
import time

from .. import BenchError
from ..contenders import EBB, VALKEY
from ..load import flood, per_cpu_second, probe
from ..scenario import Run, Scenario
from ..server import Server
from .big_keys import longest_wait_ms

SHAPES = {
    "one field of 16 bytes": "data {bytes:16}",
    "a reading of three numbers": "sensor {100-999} celsius {10-39} serial {1000000-9999999}",
    "a job of 200 bytes": "name send-mail payload {bytes:200}",
}
# The command of each way to lose entries, and how many keys are left after it.
LOSSES = {"XTRIM": ("XTRIM twin MAXLEN 10", 2), "DEL": ("DEL twin", 1), "Expiry": ("PEXPIRE twin 10", 1)}


def read_by_group(server: Server, group: str, entries: int, batch: int) -> float:
    server.call("XGROUP", "CREATE", "events", group, 0)
    rate = per_cpu_second(server, f"XREADGROUP GROUP {group} worker COUNT {batch} STREAMS events >",
                          count=entries // batch)
    if server.call("XPENDING", "events", group)["pending"] != entries:
        raise BenchError("not every entry was delivered")
    return rate


def streams(run: Run) -> None:
    """Memory is the growth of RSS for each of 300,000 entries, their own bytes included. Then 50 connections in
    pipelines of 32 add 500,000 entries of one field, and two groups read them all."""
    count = run.scaled(300_000)
    for shape, fields in SHAPES.items():
        with run.start() as server:
            empty_bytes = server.resident_bytes()
            flood(server, f"XADD events * {fields}", count=count)
            time.sleep(0.1)
            run.record(f"Entry with {shape}", (server.resident_bytes() - empty_bytes) / count, "bytes")
    count = run.scaled(500_000)
    with run.start() as server:
        run.record_rate("XADD", per_cpu_second(server, "XADD events * data {bytes:16}", count=count))
        run.record_rate("XADD, capped", per_cpu_second(server, "XADD log MAXLEN ~ 1000 * data {bytes:16}", count=count))
        for batch in (1, 10):
            run.record_rate(f"XREADGROUP of {batch}", read_by_group(server, f"by{batch}", count, batch))


def huge_stream(run: Run) -> None:
    """One client reads all of a stream of ten million entries, and copies of it are trimmed to ten, deleted and left to
    expire. The figure is another reader's longest wait, until 150 ms after the memory is freed."""
    with run.start() as server:
        flood(server, "XADD events * n {100-999}", count=run.scaled(10_000_000), connections=2, depth=1000)
        run.record("Nothing happens (the machine's noise)", longest_wait_ms(server, [], 1), "ms", better="")
        with probe(server) as waits:
            flood(server, "XRANGE events - +", count=1)
        run.record("XRANGE", max(waits.waits_ms), "ms")
        for label, (command, keys_left) in LOSSES.items():
            server.call("COPY", "events", "twin", "REPLACE")
            run.record(label, longest_wait_ms(server, [command], keys_left), "ms")


SCENARIOS = [
    Scenario("streams", "Streams", streams, {EBB: 3, VALKEY: 3}),
    Scenario("huge-stream", "A huge stream", huge_stream, {EBB: 1, VALKEY: 1}),
]

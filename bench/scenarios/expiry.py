"""How punctually keys expire, and what that costs other clients."""
import math
import random
import time

from .. import BenchError
from ..contenders import EBB, REDIS, REDIS_TUNED, VALKEY, VALKEY_TUNED
from ..load import percentile, probe
from ..scenario import Curves, Run, Scenario
from ..server import Server, wait_until
from .fill import ANY_LONG_TTL_S, fill_for_one_deadline, fill_strings, sleep_until


def lateness(run: Run) -> None:
    """2,000 keys fall due over 2 s among 500,000 that live for hours. Lateness runs from a key's deadline until a
    subscriber has its `expired` event. A key with no event 2 s after the last deadline counts as still held."""
    count, spread_ms = run.scaled(2000), run.scaled(2000)
    with run.start("--notify-keyspace-events", "Ex") as server:
        fill_strings(server, run.scaled(500_000), ttl_s=ANY_LONG_TTL_S)
        events = server.subscribe("__keyevent@0__:expired")
        first_ms, generator = int(time.time() * 1000) + 700, random.Random(1)
        deadlines_ms = {b"due:%d" % index: first_ms + generator.randrange(spread_ms) for index in range(count)}
        for key, deadline_ms in deadlines_ms.items():
            server.call("SET", key, "v", "PXAT", deadline_ms)
        if time.time() * 1000 > first_ms:
            raise BenchError("keys fell due before all were written; is the machine busy?")
        late_ms: list[float] = []
        end_s = (first_ms + 2 * spread_ms) / 1000
        while len(late_ms) < count and (event := events.get_message(timeout=max(end_s - time.time(), 0))):
            late_ms.append(time.time() * 1000 - deadlines_ms[event["data"]])
    held = [math.inf] * (count - len(late_ms))
    run.record("Lateness, median", percentile(late_ms + held, 50), "ms")
    run.record("Lateness, p99", percentile(late_ms + held, 99), "ms")
    run.record("Still held", 100 * len(held) / count, "%")
    gone = [(late, 100 * (index + 1) / count) for index, late in enumerate(sorted(late_ms))]
    run.record_curve([(0, 0), *gone, (2 * spread_ms, 100 * len(late_ms) / count)])


def weather_storm(run: Run, server: Server, deadline_s: float) -> float:
    """Reads until every key is gone, records the waits from the deadline on, and returns when it ended."""
    sleep_until(deadline_s - 0.1)
    with probe(server) as waits:
        wait_until(lambda: server.call("DBSIZE") == 0, patience_s=60)
        drained_s = time.time()
    during = waits.between(deadline_s, drained_s)
    run.record("Reader's wait, p99", percentile(during, 99), "ms")
    run.record("Reader's wait, longest", max(during), "ms")
    run.record("Until all are gone", (drained_s - deadline_s) * 1000, "ms")
    run.record_curve([(at - deadline_s, wait) for at, wait in zip(waits.times_s, waits.waits_ms)])
    return drained_s


def storm(run: Run) -> None:
    """500,000 keys share one deadline. A reader's waits are taken from the deadline until the last key is gone."""
    with run.start() as server:
        weather_storm(run, server, fill_for_one_deadline(server, run.scaled(500_000), 32))


SCENARIOS = [
    Scenario("lateness", "Expiry lateness", lateness, {EBB: 3, VALKEY: 1, VALKEY_TUNED: 1, REDIS: 1, REDIS_TUNED: 1},
             Curves("ms after the key's deadline", "% of due keys gone")),
    Scenario("storm", "An expiry storm", storm, {EBB: 3, VALKEY: 3, VALKEY_TUNED: 1, REDIS: 1, REDIS_TUNED: 1},
             Curves("seconds after the deadline", "reader's wait, ms", logarithmic=True)),
]

"""Expiry streams, sliding TTLs, protection from stampedes and TTLs on members. Peers have none of these."""
import random
import time
from concurrent.futures import ThreadPoolExecutor

from .. import BenchError
from ..contenders import EBB, VALKEY
from ..load import extra_cost, flood, per_cpu_second, percentile, probe
from ..scenario import Run, Scenario
from ..server import Server, wait_until
from .fill import (ANY_LONG_TTL_S, BATCH, COLLECTIONS, fill_collection, fill_for_one_deadline, fill_strings, set_rules,
                   sleep_until)

VISITORS = 40
REBUILD_S = 0.1
TIMED_KINDS = {"set": "S", "sorted set": "Z"}


def expiry_stream(run: Run) -> None:
    """2,000 keys under `on-expire` fall due over 2 s among 500,000 that live for hours. Lateness runs from a key's
    deadline until a worker that blocks in `XREADGROUP` has its entry."""
    count, spread_ms = run.scaled(2000), run.scaled(2000)
    with run.start("--rule", "due:", "on-expire", "gone") as server:
        fill_strings(server, run.scaled(500_000), ttl_s=ANY_LONG_TTL_S)
        server.call("XGROUP", "CREATE", "gone", "workers", 0, "MKSTREAM")
        first_ms, generator = int(time.time() * 1000) + 700, random.Random(1)
        for index in range(count):
            server.call("SET", f"due:{index}", "v", "PXAT", first_ms + generator.randrange(spread_ms))
        if time.time() * 1000 > first_ms:
            raise BenchError("keys fell due before all were written; is the machine busy?")
        late_ms: list[float] = []
        while len(late_ms) < count:
            [(_, entries)] = server.call("XREADGROUP", "GROUP", "workers", "w", "BLOCK", 0, "STREAMS", "gone", ">")
            late_ms += [time.time() * 1000 - int(fields[b"deadline"]) for _, fields in entries]
    run.record("Lateness, median", percentile(late_ms, 50), "ms")
    run.record("Lateness, p99", percentile(late_ms, 99), "ms")


def record_waits(run: Run, label: str, waits_ms: list[float]) -> None:
    run.record(f"{label}, p99", percentile(waits_ms, 99), "ms")
    run.record(f"{label}, longest", max(waits_ms), "ms")


def reported_storm(run: Run) -> None:
    """As in the expiry storm, but Ebb also adds each of the 500,000 keys, with its value, to a stream. Valkey only
    removes them."""
    count, reports = run.scaled(500_000), run.contender == EBB
    with run.start(*["--rule", "k:", "on-expire", "gone"] * reports) as server:
        deadline_s = fill_for_one_deadline(server, count, 32)
        sleep_until(deadline_s - 0.1)
        with probe(server) as waits:
            wait_until(lambda: server.call("DBSIZE") == reports, patience_s=60)
            drained_s = time.time()
        if reports and server.call("XLEN", "gone") != count:
            raise BenchError("not every key was reported")
    record_waits(run, "Reader's wait", waits.between(deadline_s, drained_s))
    run.record("Until all are gone", (drained_s - deadline_s) * 1000, "ms")


def sliding(run: Run) -> None:
    """GET on a million keys, as in the test of throughput. One server takes 40 pairs of turns of 150,000 requests:
    without rules, and with `sliding 30m` on the keys' prefix. The median ratio counts. A key is renewed at most
    once in 106 s, so none is during the run."""
    keys = run.scaled(1_000_000)
    with run.start("--rule", "k:", "sliding", "30m") as server:
        def rate(seed: int) -> float:
            return per_cpu_second(server, "GET k:{any}", range=keys, count=run.scaled(150_000), seed=seed)

        def rate_when_sliding(seed: int) -> float:
            set_rules(server, ["k:"], "sliding", "30m")
            measured = rate(seed)
            server.call("EBB", "RULE", "DEL", "k:")
            return measured

        fill_strings(server, keys)
        server.call("EBB", "RULE", "DEL", "k:")
        cost = extra_cost(lambda turn: rate(2 * turn - 1), lambda turn: rate_when_sliding(2 * turn), run.scaled(40))
    run.record("Extra CPU for a GET", cost, "%")


def visit_page(server: Server, end_s: float, rebuilds_s: list[float]) -> list[float]:
    """Returns how long each read took."""
    waits_s = []
    with server.connect() as client:
        while (start_s := time.time()) < end_s:
            page = client.get("page:home")
            waits_s.append(time.time() - start_s)
            if page is None:
                rebuilds_s.append(start_s)
                time.sleep(REBUILD_S)
                client.set("page:home", "html", px=1000)
            time.sleep(0.02)
    return waits_s


def stampede(run: Run) -> None:
    """40 clients read one key for 5 s. On a miss, a client takes 100 ms to rebuild it, with a TTL of 1 s. A read that
    takes over 50 ms counts as held up."""
    rebuilds_s: list[float] = []
    with run.start() as server, ThreadPoolExecutor(VISITORS) as pool:
        server.call("SET", "page:home", "html", "PX", 1000)
        end_s = time.time() + max(run.scaled(5), 1.5)
        visits = [pool.submit(visit_page, server, end_s, rebuilds_s) for _ in range(VISITORS)]
        waits_s = [wait_s for visit in visits for wait_s in visit.result()]
    rebuilds_s.sort()
    rounds = 1 + sum(later - earlier > 3 * REBUILD_S for earlier, later in zip(rebuilds_s, rebuilds_s[1:]))
    run.record("Rebuilds for each expiry", len(rebuilds_s) / rounds, "count")
    run.record("Reads held up", 100 * sum(wait_s > REBUILD_S / 2 for wait_s in waits_s) / len(waits_s), "%")


def time_members(server: Server, kind: str, count: int, deadline_ms: int) -> None:
    flood(server, f"{TIMED_KINDS[kind]}PEXPIREAT big {deadline_ms} MEMBERS {BATCH}" + " m:{next}" * BATCH,
          count=count // BATCH, depth=10)


def weigh_small_collections(run: Run, kind: str) -> None:
    count, members = run.scaled(100_000), [f"member:{index:09}" for index in range(10)]
    verb, element = COLLECTIONS[kind]
    sizes_bytes = []
    for timing in ("", f" ; {TIMED_KINDS[kind]}EXPIRE k:{{same}} 3600 MEMBERS 10 {' '.join(members)}"):
        with run.start() as server:
            elements = " ".join(element.replace("m:{next}", member) for member in members)
            flood(server, f"{verb} k:{{next}} {elements}{timing}", count=count)
            sizes_bytes.append(server.resident_bytes())
    run.record(f"{kind.capitalize()}s of ten: a TTL", (sizes_bytes[1] - sizes_bytes[0]) / count / len(members), "bytes")


def member_ttls(run: Run) -> None:
    """A TTL's cost is the growth of RSS for each member: in one collection of a million, and in 100,000 of ten. Then
    the million fall due together, beside a hundred that stay, while a client reads another key."""
    count = run.scaled(1_000_000)
    for kind, letter in TIMED_KINDS.items():
        weigh_small_collections(run, kind)
        with run.start() as server:
            fill_collection(server, kind, "big", count + BATCH)
            time.sleep(0.2)
            plain_bytes, start_s = server.resident_bytes(), time.time()
            time_members(server, kind, count, int(start_s + 3600) * 1000)
            deadline_s = time.time() + 1.5 * (time.time() - start_s) + 1
            time.sleep(0.5)
            label = f"{kind.capitalize()} of a million"
            run.record(f"{label}: a TTL", (server.resident_bytes() - plain_bytes) / count, "bytes")
            time_members(server, kind, count, int(deadline_s * 1000))
            if time.time() + 0.1 > deadline_s:
                raise BenchError("the deadline came before it was set on every member; is the machine busy?")
            sleep_until(deadline_s - 0.1)
            with probe(server) as waits:
                wait_until(lambda: server.info("stats", "expired_subkeys") == count, pause_s=0.02)
                drained_s = time.time()
            if server.call(f"{letter}CARD", "big") != BATCH:
                raise BenchError("the wrong members expired")
        record_waits(run, f"{label}: reader's wait", waits.between(deadline_s, drained_s))
        run.record(f"{label}: until all are gone", (drained_s - deadline_s) * 1000, "ms")


SCENARIOS = [
    Scenario("expiry-stream", "Lateness of expiry streams", expiry_stream, {EBB: 3}),
    Scenario("reported-storm", "An expiry storm into a stream", reported_storm, {EBB: 3, VALKEY: 3}),
    Scenario("sliding", "Sliding TTLs", sliding, {EBB: 3}),
    Scenario("stampede", "A stampede", stampede,
             {EBB.variant("single-flight", "--rule", "page:", "single-flight", "2s"): 1,
              EBB.variant("refresh-ahead", "--rule", "page:", "refresh-ahead", "300ms"): 1, VALKEY: 1}),
    Scenario("member-ttls", "TTLs on members", member_ttls, {EBB: 2}),
]

"""What a snapshot costs in memory, in other clients' time and in its own."""
import itertools
import time
from collections.abc import Callable

from .. import BenchError
from ..contenders import EBB, REDIS, VALKEY
from ..load import Flood, flood, percentile, probe, set_command
from ..results import stolen_s
from ..scenario import Run, Scenario
from ..server import Server, peak, wait_until
from .fill import COLLECTIONS, fill_collection, fill_strings, limit_bytes

VALUE_BYTES = 256


def is_saved(server: Server) -> bool:
    if server.info("persistence", "rdb_bgsave_in_progress"):
        return False
    if server.info("persistence", "rdb_last_bgsave_status") != "ok":
        raise BenchError("the snapshot failed")
    return True


def fill_to_limit(server: Server, limit: int) -> int:
    """Returns the number of keys written."""
    keys = limit // (VALUE_BYTES + 30)
    fill_strings(server, keys, VALUE_BYTES)
    return keys


def write_until(run: Run, server: Server, label: str, command: str, names: int, done: Callable[[], bool]) -> None:
    """Writes as fast as one client can, and records how the limit held."""
    floods: list[Flood] = []

    def write_more() -> bool:
        floods.append(flood(server, command, True, range=names, duration=100, seed=len(floods)))
        return done()

    with server.watch_memory() as readings:
        wait_until(write_more, pause_s=0, patience_s=60)
    run.record(f"{label}: peak RSS over the limit", peak(readings) / limit_bytes(run), "ratio")
    run.record(f"{label}: writes refused", sum(each.errors for each in floods), "count")
    run.record(f"{label}: writer's longest wait", max(each.longest_us for each in floods) / 1000, "ms")


def snapshot(run: Run) -> None:
    """BGSAVE of a full 256 MB under `allkeys-lru`, while one client writes as fast as it can: first over strings of 256
    bytes, then over the fields of a million-field hash among them. RSS includes a forked child's own pages."""
    limit, fields = limit_bytes(run), run.scaled(1_000_000)
    with run.start("--maxmemory-policy", "allkeys-lru", limit_bytes=limit) as server:
        keys = fill_to_limit(server, limit)
        server.call("BGSAVE")
        write_until(run, server, "Strings", set_command(server, "{any}", VALUE_BYTES), keys, lambda: is_saved(server))
    with run.start("--maxmemory-policy", "allkeys-lru", limit_bytes=limit) as server:
        fill_to_limit(server, limit)
        fill_collection(server, "hash", "big", fields)
        server.call("BGSAVE")
        write_until(run, server, "Hash", "HSET big m:{any} {bytes:16}", fields, lambda: is_saved(server))


def read_beside(run: Run, server: Server, read: str, keys: int, name: str, work: Callable[[], object]) -> None:
    """Records a reader's waits on the idle server and then during the work, and how long the work takes."""
    with probe(server, read, range=keys) as waits:
        time.sleep(run.scaled(1000) / 1000)
        start_s, stolen_before_s = time.time(), stolen_s()
        work()
        end_s, stolen_after_s = time.time(), stolen_s()
    during = waits.between(start_s, end_s)
    idle_ms = percentile(waits.between(0, start_s), 99)
    run.record("Reader's wait when idle, p99", idle_ms, "ms", better="")
    run.record(f"Reader's wait during {name}, median", percentile(during, 50), "ms")
    run.record(f"Reader's wait during {name}, p99", percentile(during, 99), "ms")
    run.record(f"Reader's p99 during {name} over its idle one", percentile(during, 99) / idle_ms, "ratio")
    run.record(f"Reader's wait during {name}, longest", max(during), "ms")
    run.record(f"Time for {name}", end_s - start_s, "s")
    run.record(f"CPU time that the host took away during {name}", stolen_after_s - stolen_before_s, "s", better="")


def save(server: Server) -> None:
    server.call("BGSAVE")
    wait_until(lambda: is_saved(server), pause_s=0.02)


def load_again(server: Server) -> float:
    """Kills the server and starts it. Returns the seconds until it answers PING."""
    keys = server.call("DBSIZE")
    server.kill()
    start_s = time.monotonic()
    server.launch()
    elapsed_s = time.monotonic() - start_s
    if server.call("DBSIZE") != keys:
        raise BenchError("keys were lost")
    return elapsed_s


def save_and_load(run: Run) -> None:
    """BGSAVE of ten million keys with 32-byte values, beside a reader. Then the server is killed and started again,
    with the file in whatever cache it left it; loading lasts until PING is answered. CPU time includes a child's. A
    host that pauses the whole machine while the disk is busy sets the reader's p99, whichever server runs."""
    keys = run.scaled(10_000_000)
    with run.start() as server:
        fill_strings(server, keys)
        before_s = server.cpu_s()
        read_beside(run, server, "GET k:{any}", keys, "the save", lambda: save(server))
        run.record("CPU time to save and serve the reader", server.cpu_s() + server.children_cpu_s() - before_s, "s")
        run.record("Time to load", load_again(server), "s")
        run.record("CPU time to load", server.cpu_s(), "s")


def fill_evenly(server: Server, kind: str, keys: int, size: int) -> None:
    verb, element = COLLECTIONS[kind]
    words = f"{verb} k:{{next}}" + f" {element}".replace("{next}", "{any}") * size
    flood(server, words, count=keys, range=10**9, depth=10, connections=2)


def save_and_load_collections(run: Run) -> None:
    """Two million elements of each type, saved by BGSAVE on an idle server and loaded as above: in collections of ten,
    in those of a hundred, and in one."""
    elements = run.scaled(2_000_000)
    for kind, size in itertools.product(COLLECTIONS, (10, 100, elements)):
        with run.start() as server:
            if size == elements:
                fill_collection(server, kind, "big", elements)
            else:
                fill_evenly(server, kind, elements // size, size)
            label = f"One {kind}" if size == elements else f"Each {kind} of {size}"
            before_s, start_s = server.cpu_s(), time.monotonic()
            save(server)
            run.record(f"{label}: time to save", time.monotonic() - start_s, "s")
            run.record(f"{label}: CPU time to save", server.cpu_s() + server.children_cpu_s() - before_s, "s")
            run.record(f"{label}: time to load", load_again(server), "s")
            run.record(f"{label}: CPU time to load", server.cpu_s(), "s")


SCENARIOS = [
    Scenario("snapshot", "A snapshot under writes", snapshot, {EBB: 1, VALKEY: 1, REDIS: 1}),
    Scenario("save-and-load", "Saving and loading", save_and_load, {EBB: 3, VALKEY: 3}),
    Scenario("save-collections", "Saving and loading collections", save_and_load_collections, {EBB: 1, VALKEY: 1}),
]

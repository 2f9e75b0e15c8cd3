"""Ordinary workloads that strain a full cache: whether the limit holds, and how long another client waits."""
import contextlib
import os
from collections.abc import Iterator

from redis import ResponseError

from .. import MIB
from ..contenders import EBB, VALKEY
from ..load import flood, probe
from ..mixer.link import Link
from ..scenario import Run, Scenario
from ..server import Server, peak, wait_until
from .fill import fill_collection, fill_strings
from .persistence import is_saved

LIMIT_BYTES = 128 * MIB


def start_cache(run: Run, *flags: object) -> contextlib.AbstractContextManager[Server]:
    return run.start("--maxmemory-policy", "allkeys-lru", "--repl-diskless-sync-delay", 0, *flags,
                     limit_bytes=LIMIT_BYTES)


def fill(server: Server, share: float, value_bytes: int = 1000) -> None:
    fill_strings(server, int(LIMIT_BYTES * share) // (value_bytes + 35), value_bytes)


@contextlib.contextmanager
def watch(run: Run, label: str, server: Server, command: str = "GET absent") -> Iterator[None]:
    server.take_peak_bytes()
    mapped_bytes = server.resident_bytes() - server.take_peak_bytes()
    with server.watch_memory() as readings, probe(server, command) as waits:
        yield
    run.record(f"{label}: longest wait", max(waits.waits_ms), "ms")
    run.record(f"{label}: peak RSS over the limit", (peak(readings) - mapped_bytes) / LIMIT_BYTES, "ratio")


def write_large_values(run: Run) -> None:
    value = os.urandom(run.scaled(16 * MIB))
    with start_cache(run) as server, contextlib.closing(Link(server.port)) as link:
        fill(server, 1.05, 100)
        with watch(run, "Large writes", server):
            link.run([("SET", "string", value), ("HSET", "hash", "field", value), ("RPUSH", "list", value)])


def save_large_elements(run: Run) -> None:
    with start_cache(run) as server, contextlib.closing(Link(server.port)) as link:
        link.run(("RPUSH", "queue", os.urandom(MIB)) for _ in range(run.scaled(50)))
        fill(server, 0.5)
        with watch(run, "Saving large elements", server):
            server.call("BGSAVE")
            wait_until(lambda: is_saved(server))


def save_busy_collection(run: Run) -> None:
    members = run.scaled(500_000)
    with start_cache(run) as server:
        fill(server, 1)
        fill_collection(server, "sorted set", "board", members)
        with watch(run, "Saving a busy key", server, "SET other 1"):
            server.call("BGSAVE")
            while not is_saved(server):
                flood(server, "ZINCRBY board 7 m:{any}", True, range=members, duration=100, connections=1)


def read_late(run: Run) -> None:
    with start_cache(run) as server, contextlib.closing(Link(server.port)) as link:
        fill(server, 1.05)
        with watch(run, "A pipeline that is read late", server):
            link.post(*[("SET", "piped", b"x" * 1000), ("GET", "piped")] * run.scaled(20_000))
            link.run()


def follow_rebuilds(run: Run) -> None:
    with start_cache(run) as primary, start_cache(run, "--replicaof", "127.0.0.1", primary.port) as replica:
        fill_collection(primary, "sorted set", "scores", run.scaled(200_000))
        wait_until(lambda: replica.info("replication", "master_link_status") == "up")
        with watch(run, "A replica of rebuilds", replica):
            for _ in range(10):
                primary.call("ZRANGESTORE", "board", "scores", 0, -1)
            offset = primary.info("replication", "master_repl_offset")
            wait_until(lambda: replica.info("replication", "slave_repl_offset") >= offset)


def grow_string(run: Run) -> None:
    with start_cache(run) as server:
        length = 0
        with contextlib.suppress(ResponseError):
            while (longer := server.call("APPEND", "log", b"x" * MIB)) > length:
                length = longer
        run.record("Longest string, of the limit", 100 * length / LIMIT_BYTES, "%", "higher")


def pressure(run: Run) -> None:
    """A cache of 128 MB under `allkeys-lru`, on a fresh server each time. Full of short strings, it gets a string, a
    field and a list element of 16 MB. It saves a list of 50 elements of 1 MB. Full, it saves while a sorted set of
    500,000 members changes. Full, it gets 20,000 pairs of SET and GET before any reply is read. As a replica it
    follows ten ZRANGESTOREs of 200,000 members. Last, one string grows until it is refused or evicted. The waits are
    those of another client, which writes beside the busy key and otherwise reads. RSS leaves out mapped code,
    and includes a forked child's own pages."""
    for case in write_large_values, save_large_elements, save_busy_collection, read_late, follow_rebuilds, grow_string:
        case(run)


SCENARIOS = [Scenario("pressure", "A full cache under pressure", pressure, {EBB: 3, VALKEY: 3})]

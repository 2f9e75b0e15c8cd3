"""Expiry and the memory limit, with a replica attached."""
import time

from ..contenders import EBB, VALKEY
from ..load import set_command
from ..scenario import Run, Scenario
from ..server import Server, wait_until
from .expiry import weather_storm
from .fill import fill_for_one_deadline, limit_bytes, sleep_until
from .persistence import VALUE_BYTES, fill_to_limit, write_until

NO_DELAY = ("--repl-diskless-sync-delay", 0)
NO_BUFFER_LIMIT = ("--client-output-buffer-limit", "replica", 0, 0, 0)


def is_linked(replica: Server) -> bool:
    return bool(replica.info("replication", "master_link_status") == "up")


def replica_storm(run: Run) -> None:
    """The expiry storm, on a primary with one replica of its own kind on the same machine."""
    with run.start(*NO_DELAY) as primary, run.start("--replicaof", "127.0.0.1", primary.port) as replica:
        wait_until(lambda: is_linked(replica))
        empty_bytes = replica.resident_bytes()
        deadline_s = fill_for_one_deadline(primary, run.scaled(500_000), 32)
        wait_until(lambda: replica.call("DBSIZE") == primary.call("DBSIZE"))
        full_bytes = replica.resident_bytes()
        drained_s = weather_storm(run, primary, deadline_s)
        wait_until(lambda: replica.call("DBSIZE") == 0)
        run.record("Until the replica's are gone too", (time.time() - deadline_s) * 1000, "ms")
        sleep_until(drained_s + 1)
        run.record("Replica's memory returned, 1 s after the primary's last key",
                   100 * (full_bytes - replica.resident_bytes()) / (full_bytes - empty_bytes), "%", "higher")


def full_sync(run: Run) -> None:
    """A new replica syncs with a full primary of 256 MB under `allkeys-lru`, while one client overwrites the primary's
    keys as fast as it can. The figures are the primary's. No limit is set on what waits for the replica, since
    passing one would make the sync start over."""
    limit = limit_bytes(run)
    with run.start(*NO_DELAY, *NO_BUFFER_LIMIT, "--maxmemory-policy", "allkeys-lru", limit_bytes=limit) as primary, \
            run.start() as replica:
        keys = fill_to_limit(primary, limit)
        start_s = time.monotonic()
        replica.call("REPLICAOF", "127.0.0.1", primary.port)
        write_until(run, primary, "Full sync", set_command(primary, "{any}", VALUE_BYTES), keys,
                    lambda: is_linked(replica))
        run.record("Until the link is up", time.monotonic() - start_s, "s")


SCENARIOS = [
    Scenario("replica-storm", "An expiry storm with a replica", replica_storm, {EBB: 5, VALKEY: 3}),
    Scenario("full-sync", "A full sync under writes", full_sync, {EBB: 1, VALKEY: 1}),
]

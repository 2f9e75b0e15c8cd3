"""Whether losing a huge key holds up other clients."""
import time

from ..contenders import EBB, REDIS, VALKEY
from ..load import probe
from ..scenario import Bars, Run, Scenario
from ..server import Server, wait_until
from .fill import COLLECTIONS, fill_collection

WATCH_S = 0.15
# The commands of each way to lose the key `big`, and how many keys are left after them.
WAYS = {
    "DEL": (["DEL big"], 0),
    "UNLINK": (["UNLINK big"], 0),
    "overwrite": (["SET big x"], 1),
    "RENAME onto": (["SET small x", "RENAME small big"], 1),
    "expiry": (["PEXPIRE big 10"], 0),
    "eviction": (["CONFIG SET maxmemory {limit}"], 0),
    "FLUSHALL": (["FLUSHALL"], 0),
}


def longest_wait_ms(server: Server, commands: list[str], keys_left: int) -> float:
    with probe(server) as waits:
        for command in commands:
            server.call(*command.split())
        wait_until(lambda: server.call("DBSIZE") == keys_left, pause_s=0.02)
        wait_until(lambda: server.info("memory", "lazyfree_pending_objects") == 0, pause_s=0.02)
        time.sleep(WATCH_S)
    return max(waits.waits_ms)


def lose_big_keys(run: Run, members: int) -> None:
    with run.start("--maxmemory-policy", "allkeys-lru") as server:
        run.record("No key goes (the machine's noise)", longest_wait_ms(server, [], 0), "ms", better="")
        empty_bytes = server.info("memory", "used_memory")
        for kind in COLLECTIONS:
            for way in WAYS if run.contender == EBB or kind == "hash" else ["DEL"]:
                fill_collection(server, kind, "big", run.scaled(members))
                limit = empty_bytes + server.call("MEMORY USAGE", "big") // 2
                commands, keys_left = WAYS[way]
                wait_ms = longest_wait_ms(server, [command.format(limit=limit) for command in commands], keys_left)
                run.record(f"{kind.capitalize()}, {way}", wait_ms, "ms")
                server.call("CONFIG", "SET", "maxmemory", 0)
                server.call("DEL", "big")


def big_keys(run: Run) -> None:
    """A collection of a million members goes, by each way that a key can. The figure is a reader's longest wait, from
    the command until 150 ms after the memory is freed. To save time, peers lose only the hash by every way."""
    lose_big_keys(run, 1_000_000)


def huge_keys(run: Run) -> None:
    """As for big keys, with ten million members."""
    lose_big_keys(run, 10_000_000)


SCENARIOS = [
    Scenario("big-keys", "Big keys", big_keys, {EBB: 3, VALKEY: 1, REDIS: 1},
             Bars("ms", "reader's longest wait, ms", logarithmic=True)),
    Scenario("huge-keys", "Huge keys", huge_keys, {EBB: 1, REDIS: 1}, needs="large"),
]

"""What cluster mode costs a node, and what the bus costs a cluster."""
import contextlib
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import redis

from ..contenders import EBB, VALKEY
from ..load import extra_cost, flood, get_command, per_cpu_second, probe, set_command
from ..scenario import Run, Scenario
from ..server import Server, free_port, wait_until

SLOTS = 16384


def view(server: Server) -> dict[str, str]:
    return dict(line.split(":", 1) for line in server.call("CLUSTER", "INFO").decode().splitlines())


@contextlib.contextmanager
def start_node(run: Run, *flags: object) -> Iterator[tuple[Server, int]]:
    """With the port of its bus."""
    bus_port = free_port()
    with run.start("--cluster-enabled", "yes", "--cluster-port", bus_port, "--repl-diskless-sync-delay", 0,
                   *flags) as server:
        yield server, bus_port


def take_all_slots(node: Server) -> None:
    node.call("CLUSTER", "ADDSLOTSRANGE", 0, SLOTS - 1)
    wait_until(lambda: view(node)["cluster_state"] == "ok")


def cluster_mode(run: Run) -> None:
    """A node that owns every slot runs beside a server without cluster mode. Both get the same keys, with 32-byte
    values, and their memory is compared at several sizes, as the index grows in steps. Then they take short turns at
    the same requests, from 50 connections in pipelines of 32. The tagged keys all share one slot."""
    for label, name in ("Keys", "{%s}"), ("Tagged keys", "{tag}{%s}"):
        with run.start() as plain, start_node(run) as (node, _):
            take_all_slots(node)
            empty_bytes, keys, extra_bytes = node.resident_bytes() - plain.resident_bytes(), 0, []
            for size in map(run.scaled, (350_000, 500_000, 700_000, 1_000_000)):
                for server in plain, node:
                    flood(server, set_command(server, name % "next", 32), first=keys, count=size - keys, connections=2)
                keys = size
                extra_bytes.append((node.resident_bytes() - plain.resident_bytes() - empty_bytes) / keys)
            if label == "Keys":
                run.record("Extra memory without a key", empty_bytes / 1024, "KiB")
            run.record(f"{label}: most extra memory for each", max(extra_bytes), "bytes")
            for verb, command in ("GET", get_command(node, name % "any")), ("SET", set_command(node, name % "any", 32)):
                def rate(server: Server, turn: int) -> float:
                    return per_cpu_second(server, command, range=keys, count=run.scaled(50_000), seed=turn)

                cost = extra_cost(lambda turn: rate(plain, turn), lambda turn: rate(node, turn), run.scaled(20))
                run.record(f"{label}: extra CPU for {verb}", cost, "%")


def slot_keys(run: Run) -> None:
    """One hash tag holds a million keys, and 100,000 others lie in all slots. Each command is sent 2,000 times in a
    pipeline, and the server's CPU time is divided by that."""
    with start_node(run) as (node, _):
        take_all_slots(node)
        flood(node, set_command(node, "{tag}{next}", 32), count=run.scaled(1_000_000))
        flood(node, set_command(node, "{next}", 32), count=run.scaled(100_000))
        huge = node.call("CLUSTER", "KEYSLOT", "tag")
        for label, command in (("Counting the huge slot", f"COUNTKEYSINSLOT {huge}"),
                               ("Listing 100 of its keys", f"GETKEYSINSLOT {huge} 100"),
                               ("Listing the slot beside it", f"GETKEYSINSLOT {huge + 1} 100")):
            run.record(label, 1000 / per_cpu_second(node, f"CLUSTER {command}", count=2000, connections=1), "µs")


def migration(run: Run) -> None:
    """MIGRATE moves a hash of a million fields to a second server, while a reader sends 5,000 GETs a second to each
    of the two."""
    with run.start() as source, run.start() as target:
        flood(source, "HSET big f:{next} {bytes:16}", count=run.scaled(1_000_000))
        with probe(source) as at_source, probe(target) as at_target:
            start_s = time.monotonic()
            source.call("MIGRATE", "127.0.0.1", target.port, "big", 0, 60_000)
            run.record("Time to move", time.monotonic() - start_s, "s")
        run.record("Longest wait at the source", max(at_source.waits_ms), "ms")
        run.record("Longest wait at the target", max(at_target.waits_ms), "ms")


def describe(index: int, nodes: list[tuple[Server, int]], is_myself: bool) -> str:
    """A line of nodes.conf. The second half of the nodes follow the first."""
    primaries = len(nodes) // 2
    shard, (server, bus_port) = index % primaries, nodes[index]
    role, slots = "master -", f" {SLOTS * shard // primaries}-{SLOTS * (shard + 1) // primaries - 1}"
    if index != shard:
        role, slots = f"slave {shard + 1:040x}", ""
    return (f"{index + 1:040x} 127.0.0.1:{server.port}@{bus_port},,shard-id={shard + 1:040x} "
            f"{'myself,' * is_myself}{role} 0 0 {shard + 1} connected{slots}\n")


@contextlib.contextmanager
def start_cluster(run: Run, count: int, *flags: object) -> Iterator[list[Server]]:
    """Each node is started again on a finished nodes.conf, since 100 would take a minute to meet."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ebb-bench-")))
        nodes = [stack.enter_context(start_node(run, "--cluster-config-file", folder / str(index), *flags))
                 for index in range(count)]
        for index, (server, _) in enumerate(nodes):
            server.kill()
            lines = "".join(describe(other, nodes, other == index) for other in range(count))
            (folder / str(index)).write_text(f"{lines}vars currentEpoch {count // 2} lastVoteEpoch 0\n")
        # All at once, as those that are up keep dialling the others.
        with ThreadPoolExecutor(count) as starters:
            list(starters.map(Server.launch, (server for server, _ in nodes)))
        for server, _ in nodes:
            wait_until(lambda: view(server)["cluster_state"] == "ok"
                       and b"disconnected" not in server.call("CLUSTER", "NODES"), pause_s=0.1)
        yield [server for server, _ in nodes]


def takes_a_write(server: Server) -> bool:
    try:
        return bool(server.call("SET", "b", 1))
    except redis.RedisError:
        return False


def failover(run: Run) -> None:
    """Three primaries have a replica each, and a node timeout of 2 s. One primary gets SIGKILL. The time runs until its
    replica takes a write."""
    with start_cluster(run, 6, "--cluster-node-timeout", 2000) as servers:
        primary, heir = servers[0], servers[3]
        wait_until(lambda: takes_a_write(primary) and primary.call("WAIT", 1, 100) == 1, pause_s=0.1)
        start_s = time.monotonic()
        primary.kill()
        wait_until(lambda: takes_a_write(heir))
        run.record("Time beyond the node timeout", time.monotonic() - start_s - 2, "s")


def cluster_bus(run: Run) -> None:
    """50 primaries and 50 replicas idle on one machine, with the default node timeout of 15 s. After 3 s to settle,
    their CPU time and what they send on the bus are summed for 15 s. The CPU time is all of an idle server's."""
    def totals(servers: list[Server]) -> list[float]:
        views = [view(server) for server in servers]
        return [sum(server.cpu_s() for server in servers) * 1000,
                sum(int(each["cluster_stats_bytes_sent"]) for each in views) / 1000,
                sum(int(each["cluster_stats_messages_sent"]) for each in views)]

    with start_cluster(run, max(run.scaled(100), 6)) as servers:
        time.sleep(run.scaled(3))
        start_s, before = time.monotonic(), totals(servers)
        time.sleep(run.scaled(15))
        node_seconds, after = (time.monotonic() - start_s) * len(servers), totals(servers)
    for (label, unit), first, last in zip((("CPU", "ms/s"), ("Traffic", "kB/s"), ("Messages", "/s")), before, after):
        run.record(f"{label} of each node", (last - first) / node_seconds, unit)


SCENARIOS = [
    Scenario("cluster-mode", "The cost of cluster mode", cluster_mode, {EBB: 1, VALKEY: 1}),
    Scenario("slot-keys", "A slot's keys beside a huge hash tag", slot_keys, {EBB: 1, VALKEY: 1}),
    Scenario("migration", "Migrating a huge key", migration, {EBB: 3, VALKEY: 1}),
    Scenario("cluster-failover", "Failover in a cluster", failover, {EBB: 2, VALKEY: 2}),
    Scenario("cluster-bus", "The bus of 100 nodes", cluster_bus, {EBB: 1, VALKEY: 1}),
]

"""Ebb in one cluster with Redis and Valkey, under their tools and the usual clients."""
import os
import re
import subprocess
import time

import pytest
import redis.cluster

from support import EBB_SERVER, OK, ROOT, Error, find_peer, wait_until
from support.certificates import Authority, SecureWire
from support.clusters import (CLIS, Writer, address_of, ask, close_slot, fail_over, id_of, is_in_sync, is_primary, join,
                              members_of, open_slot, run_cli, slot_of, wait_for_agreement)
from support.waiting import PATIENCE_S

CLIENTS = ROOT / "tests/integration/clients"
LONG = bool(os.environ.get("EBB_CLUSTER_LONG"))


class NodeClient:
    """cluster.mjs, which writes and reads back until its input ends."""

    def __init__(self, library, server, cleanup):
        self.process = subprocess.Popen(["node", CLIENTS / "cluster.mjs", library, str(server.port)], text=True,
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        cleanup.callback(self.process.communicate)
        cleanup.callback(self.process.kill)
        assert self.process.stdout.readline() == "ready\n"

    def finish(self):
        output = self.process.communicate("", timeout=PATIENCE_S)[0]
        assert self.process.returncode == 0 and re.fullmatch(r"checked [1-9]\d*\n", output), output


@pytest.mark.parametrize("name", CLIS)
def test_the_cli_manages_a_cluster_under_clients(start_node, cleanup, name):
    if not CLIS[name].exists() or not (CLIENTS / "node_modules").exists():
        pytest.skip(f"{name} or the clients for Node.js are not installed")
    servers = [start_node() for _ in range(6 if LONG else 3)]
    first = address_of(servers[0])
    run_cli(name, "create", *map(address_of, servers), "--cluster-replicas", int(LONG))
    wait_for_agreement(servers)
    python = redis.cluster.RedisCluster("127.0.0.1", servers[0].port)
    cleanup.callback(python.close)
    others = [NodeClient(library, servers[0], cleanup) for library in ("ioredis", "node-redis")]

    def check():
        wait_for_agreement(servers)
        assert "All 16384 slots covered" in run_cli(name, "check", first)
        counts = [python.incr(f"python:{index}") for index in range(100)]
        assert len(set(counts)) == 1

    with Writer(servers):
        check()
        # If it became a replica with its last slot, redis-cli would stop in the middle of the last rebalance.
        servers.append(newcomer := start_node("ebb", "--cluster-allow-replica-migration", "no"))
        run_cli(name, "add-node", address_of(newcomer), first)
        check()
        reshard = ["reshard", first, "--cluster-slots", 2000 if LONG else 10]
        run_cli(name, *reshard, "--cluster-from", id_of(servers[0]), "--cluster-to", id_of(newcomer))
        check()
        if LONG:
            run_cli(name, "rebalance", first)
            check()
        slot = slot_of("b")
        source = next(server for server in servers if is_primary(server) and ask(server, "SET", "b", "kept") == OK)
        open_slot(slot, source, servers[1])
        run_cli(name, "fix", first)
        check()
        assert python.get("b") == b"kept"
        run_cli(name, "rebalance", first, "--cluster-weight", f"{id_of(newcomer)}=0")
        check()
        run_cli(name, "del-node", first, id_of(servers.pop()))
        check()
    for other in others:
        other.finish()


def swap(server, program, servers):
    """The documented move: make the node a replica, then start the other program on its files."""
    if is_primary(server):
        own = id_of(server)
        fail_over(next(other for other in servers if members_of(other)[id_of(other)].primary == own))
        wait_for_agreement(servers)
    server.stop()
    (server.dir / "dump.rdb").unlink(missing_ok=True)
    server.program = program
    server.start()
    wait_for_agreement(servers)
    # The peers send a vote only on a link of their own, and Redis gives no second one for a long time.
    wait_until(lambda: all(b"disconnected" not in ask(other, "CLUSTER", "NODES") for other in servers))


@pytest.mark.parametrize("kind", ["redis", "valkey"])
def test_a_cluster_moves_to_ebb_and_back_under_writes(start_cluster, tmp_path, kind):
    shards = 3 if LONG else 1
    servers = start_cluster(shards, shards, kind=kind)
    with Writer(servers):
        for program in EBB_SERVER, find_peer(kind, tmp_path):
            for server in reversed(servers):
                swap(server, program, servers)
            assert all((b"ebb_version" in ask(server, "INFO")) == (program == EBB_SERVER) for server in servers)


def test_three_kinds_reshard_and_publish(start_node):
    servers = join([start_node(kind) for kind in ("ebb", "redis", "valkey", "ebb", "ebb", "ebb")], 3)
    ebb, redis_node, valkey = servers[:3]
    assert ask(ebb, "SET", "{b}string", "v", "PXAT", 4102444800123) == OK
    assert ask(ebb, "HSETEX", "{b}hash", "PXAT", 4102444800456, "FIELDS", 1, "f", "v") == 1
    with Writer(servers, keys=5) as writer:
        for source, target in (ebb, redis_node), (redis_node, ebb), (ebb, valkey), (valkey, ebb):
            deadline_ms, start_s = ask(source, "PEXPIRETIME", "{b}string"), time.monotonic()
            open_slot(slot_of("b"), source, target)
            close_slot(slot_of("b"), source, target)
            # The peers send the time that is left, so the deadline moves by the time in transit.
            slack_ms = 0 if source is ebb else 2 + 1000 * (time.monotonic() - start_s)
            assert abs(ask(target, "PEXPIRETIME", "{b}string") - deadline_ms) <= slack_ms
            assert ask(target, "HPEXPIRETIME", "{b}hash", "FIELDS", 1, "f") == [4102444800456]
            wait_for_agreement(servers)
        assert writer.is_alive()
    assert [ask(server, "DBSIZE") for server in servers[:3]] == [ask(server, "DBSIZE") for server in servers[3:]]
    listeners = [server.wire() for server in servers]
    for listener in listeners:
        listener.call("SUBSCRIBE", "news")
    for server in ebb, redis_node, valkey:
        ask(server, "PUBLISH", "news", server.port)
        assert {listener.read()[2] for listener in listeners} == {b"%d" % server.port}


@pytest.mark.parametrize("voters, heir",
                         [("ebb", "valkey"), ("redis", "ebb")] + LONG * [("ebb", "redis"), ("valkey", "ebb")])
def test_votes_count_across_kinds(start_node, voters, heir):
    servers = join([start_node(kind) for kind in ("ebb", voters, voters, heir)], 3)
    assert servers[0].wire().pipeline([["SET", "b", "kept"], ["WAIT", 1, 0]]) == [OK, 1]
    servers[0].kill()
    for server in servers[1:]:
        assert ask(server, "CONFIG", "SET", "cluster-node-timeout", 1000, "cluster-replica-validity-factor", 0) == OK
    wait_until(lambda: ask(servers[3], "GET", "b") == b"kept")


@pytest.mark.parametrize("kind", ["redis", "valkey"])
def test_a_replica_follows_a_peer_that_loses_a_slot(start_node, kind):
    loser, winner, replica = join([start_node(kind), start_node(), start_node()], 2)
    loser.wire().pipeline([["SET", "{b}lost", 1], ["SET", "{c}kept", 1], ["WAIT", 1, 0]])
    assert ask(winner, "CLUSTER", "SETSLOT", slot_of("b"), "IMPORTING", id_of(loser)) == OK
    assert ask(winner, "CLUSTER", "SETSLOT", slot_of("b"), "NODE", id_of(winner)) == OK
    wait_until(lambda: ask(replica, "KEYS", "*") == [b"{c}kept"])


@pytest.mark.parametrize("peer", ["redis", "valkey"])
def test_the_bus_replication_and_migration_use_tls(start_node, free_port, tmp_path, cleanup, peer):
    authority, servers, ports = Authority(tmp_path), [], {}
    for kind in "ebb", peer, "ebb":
        port = free_port()
        flags = *authority.server_flags(port), "--tls-cluster", "yes", "--tls-replication", "yes"
        servers.append(start_node(kind, *flags))
        ports[servers[-1]] = port
    ours, theirs, replica = join(servers, 2)
    secure = SecureWire(ports[ours], authority.context())
    cleanup.callback(secure.close)
    assert secure.call("GET", "a") == Error(f"MOVED {slot_of('a')} 127.0.0.1:{ports[theirs]}")
    assert ask(ours, "GET", "a") == Error(f"MOVED {slot_of('a')} {address_of(theirs)}")
    assert secure.pipeline([["MSET", "b", b"v" * 1_000_000, "{b}2", 2], ["WAIT", 1, 0]]) == [OK, 1]
    open_slot(slot_of("b"), ours, theirs)
    assert secure.pipeline([["MULTI"], ["MIGRATE", "127.0.0.1", ports[theirs], "{b}2", 0, 30000], ["EXEC"]])[2] == [OK]
    assert secure.call("MIGRATE", "127.0.0.1", ports[theirs], "b", 0, 30000) == OK
    assert (ask(theirs, "DBSIZE"), ask(ours, "DBSIZE")) == (2, 0)
    before = members_of(replica)
    replica.restart()
    assert members_of(replica).keys() == before.keys()
    wait_until(lambda: is_in_sync(replica))

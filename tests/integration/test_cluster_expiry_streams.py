"""Expiry streams in a cluster: each key is reported once, wherever it is when it falls due."""
import contextlib
import time

import pytest
import redis.cluster

from support import OK, wait_until
from support.clusters import (SLOTS, ask, close_slot, fail_over, is_primary, join, meet, migrate, open_slot,
                              slot_of, wait_for_agreement)

RULE = ("--rule", "order:", "on-expire", "unpaid")


def streams_of(server):
    return ask(server, "EBB", "STREAMS", "unpaid")


def reported_by(*servers):
    def read(server, stream):
        return server.wire().pipeline([["READONLY"], ["ASKING"], ["XRANGE", stream, "-", "+"]])[2]
    return sorted(fields[1].decode() for server in servers for stream in streams_of(server)
                  for _, fields in read(server, stream))


class Worker:
    """The one that docs/cluster.md shows."""

    def __init__(self, server, cleanup):
        self.cluster = redis.cluster.RedisCluster("127.0.0.1", server.port)
        cleanup.callback(self.cluster.close)
        self.handled = []

    def poll(self):
        self.cluster.nodes_manager.initialize()
        for node in self.cluster.get_nodes():
            for stream in self.cluster.execute_command("EBB", "STREAMS", "unpaid", target_nodes=node):
                with contextlib.suppress(redis.ResponseError):
                    self.cluster.xgroup_create(stream, "workers", 0)
                with contextlib.suppress(redis.ResponseError):
                    for _, entries in self.cluster.xreadgroup("workers", "one", {stream: ">"}):
                        for entry_id, fields in entries:
                            self.handled.append(fields[b"key"].decode())
                            self.cluster.xack(stream, "workers", entry_id)
        return len(self.handled)


def test_a_worker_gets_each_key_once_through_resharding_and_failover(start_cluster, cleanup):
    servers = first, second, replica = start_cluster(2, 1, *RULE)
    worker = Worker(first, cleanup)
    keys = [f"order:{{b}}{n}" if n % 2 else f"order:{n}" for n in range(1500)]
    with worker.cluster.pipeline() as writes:
        for n, key in enumerate(keys):
            writes.set(key, n, px=1 + n)
        writes.execute()
    for source, target in (first, second), (second, first):
        own_stream = wait_until(lambda: streams_of(source))[0]
        for slot in slot_of(own_stream), slot_of("b"):
            open_slot(slot, source, target)
            while batch := ask(source, "CLUSTER", "GETKEYSINSLOT", slot, 100):
                migrate(source, target, *batch)
                worker.poll()
            close_slot(slot, source, target)
        wait_for_agreement(servers)
    fail_over(replica)
    wait_for_agreement(servers)
    wait_until(lambda: worker.poll() >= len(keys))
    wait_until(lambda: all(ask(server, "DBSIZE") == len(streams_of(server)) <= 1 for server in servers))
    worker.poll()
    assert sorted(worker.handled) == sorted(keys)


def test_a_last_slot_moves_to_an_empty_node_with_its_streams(start_node):
    source, target, rest = servers = [start_node("ebb", *RULE) for _ in range(3)]
    slot = slot_of("b")
    assert ask(source, "CLUSTER", "ADDSLOTS", slot) == OK
    assert ask(rest, "CLUSTER", "ADDSLOTSRANGE", 0, slot - 1, slot + 1, SLOTS - 1) == OK
    for epoch, server in enumerate(servers, 1):
        assert ask(server, "CLUSTER", "SET-CONFIG-EPOCH", epoch) == OK
    for pair in (source, target), (source, rest), (target, rest):
        meet(*pair)
    wait_for_agreement(servers)
    keys = [f"order:{{b}}{n}" for n in range(5)]
    source.wire().pipeline(["SET", key, 1] for key in keys)

    def expire(server, key):
        assert server.wire().pipeline([["ASKING"], ["EXPIRE", key, -1]])[1] == 1

    expire(source, keys[0])
    open_slot(slot, source, target)
    assert migrate(source, target, keys[1]) == OK
    expire(target, keys[1])
    expire(source, keys[2])
    assert migrate(source, target, *streams_of(source)) == OK
    expire(source, keys[3])
    close_slot(slot, source, target)
    expire(target, keys[4])
    assert reported_by(target) == keys


def test_a_node_goes_on_with_its_stream_after_a_restart_or_a_promotion(start_cluster):
    primary, replica = start_cluster(1, 1, *RULE, "--appendonly", "yes")
    keys = [f"order:{n}" for n in range(600)]
    primary.wire().pipeline([*(["SET", key, 1, "PX", 1 + n] for n, key in enumerate(keys)), ["WAIT", 1, 0]])
    streams = wait_until(lambda: streams_of(replica))
    primary.kill()
    assert ask(replica, "CLUSTER", "FAILOVER", "TAKEOVER") == OK
    assert is_primary(replica)
    replica.restart(kill=True)
    wait_until(lambda: ask(replica, "DBSIZE") == 1 and ask(replica, "EXISTS", streams[0]) == 1)
    assert (streams_of(replica), reported_by(replica)) == (streams, sorted(keys))

    assert ask(replica, "EBB", "RULE", "DEL", "order:") == 1
    assert streams_of(replica) == []
    time.sleep(0.15)  # for the node to forget it
    assert ask(replica, "EBB", "RULE", "SET", *RULE[1:]) == OK
    wait_until(lambda: streams_of(replica) == streams)


@pytest.mark.parametrize("kind", ["redis", "valkey"])
def test_a_peer_replicates_entries_for_other_slots(start_node, kind):
    primary, replica = join([start_node("ebb", *RULE), start_node(kind)], 1)
    wire = primary.wire()
    wire.pipeline(["SET", f"order:{n}", 1, "PX", 1 + n // 10] for n in range(200))
    wait_until(lambda: wire.call("DBSIZE") == 1)
    stream, = streams_of(primary)
    wait_until(lambda: replica.wire().pipeline([["READONLY"], ["XLEN", stream], ["DBSIZE"]])[1:] == [200, 1])
    assert ask(replica, "CLUSTER", "GETKEYSINSLOT", slot_of(stream), 9) == [stream]


def test_a_lone_server_lists_its_one_stream(start_ebb):
    server = start_ebb(*RULE)
    assert streams_of(server) == []
    server.wire().pipeline([["SET", "order:1", 1], ["EXPIRE", "order:1", -1]])
    assert streams_of(server) == [b"unpaid"]

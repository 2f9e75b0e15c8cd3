"""Cluster mode among Ebb's own nodes: routing, slots, the bus and failover."""
import socket
import struct
import urllib.error
import urllib.request

import pytest

from support import OK, Error, Status, wait_until
from support.clusters import (Router, Writer, address_of, ask, close_slot, fail_over, fields_of, id_of, is_primary,
                              join, members_of, migrate, open_slot, slot_of, wait_for_agreement)

# In a cluster of two, {b} is the first's and {a} the second's.
A, B = slot_of("a"), slot_of("b")


def test_it_is_off_unless_enabled(wire):
    for command in ["CLUSTER", "INFO"], ["CLUSTER", "KEYSLOT", "k"], ["CLUSTER", "ADDSLOTS", 1], ["ASKING"]:
        assert wire.call(*command) == Error("ERR This instance has cluster support disabled")


COMMANDS = [
    "CLUSTER KEYSLOT foo", "CLUSTER KEYSLOT {user}x", "CLUSTER KEYSLOT a{}b", "GET b", "CLUSTER ADDSLOTS 16384",
    "CLUSTER ADDSLOTS 1 1", "CLUSTER ADDSLOTSRANGE 5 1", "CLUSTER ADDSLOTSRANGE 1 2 3", "CLUSTER DELSLOTS 7",
    "CLUSTER ADDSLOTSRANGE 0 16383", "CLUSTER ADDSLOTS 9", "wait", "MSET a 1 b 2", "MSET {b}1 1 {b}2 2",
    "MGET {b}1 {b}2", "SELECT 0", "SELECT 1", "MOVE b 1", "SWAPDB 0 1", "COPY {b}1 {b}3 DB 0", "RPUSH {b}l 2 1",
    "SORT {b}l BY w* GET #", "SORT {b}l GET x*", "SORT {b}l BY {b}* GET {b}*", "SORT {b}l BY nosort",
    "SORT {b}l STORE a", "MULTI", "SET a 1", "SET b 1", "EXEC", "GET a", "MULTI", "MGET a b", "EXEC", "WATCH a b",
    f"CLUSTER COUNTKEYSINSLOT {B}", "CLUSTER COUNTKEYSINSLOT -1", f"CLUSTER GETKEYSINSLOT {B} 0",
    "CLUSTER GETKEYSINSLOT 1 -1", "CLUSTER SETSLOT 1 NODE x", "CLUSTER SETSLOT 1 MIGRATING x",
    "CLUSTER SETSLOT 1 IMPORTING x", "CLUSTER SETSLOT 1 WHAT", "CLUSTER SETSLOT 1 STABLE", "CLUSTER FORGET x",
    "CLUSTER REPLICATE x", "CLUSTER FAILOVER", "CLUSTER FAILOVER x", "CLUSTER RESET", "CLUSTER FLUSHSLOTS",
    "CLUSTER MEET nowhere 1", "CLUSTER MEET 127.0.0.1 x", "CLUSTER SET-CONFIG-EPOCH -1", "CLUSTER BUMPEPOCH",
    "CLUSTER BUMPEPOCH", "CLUSTER SET-CONFIG-EPOCH 5", "CLUSTER SAVECONFIG", "CLUSTER LINKS", "ASKING", "SPUBLISH a b",
    "XREAD STREAMS a b 0 0", ["EVAL", "return 1", 2, "a", "b"],
    ["EVAL", "redis.call('get', 'a') return redis.call('get', 'b')", 0],
    ["EVAL", "#!lua flags=no-cluster\nreturn 1", 0], ["EVAL", "#!lua\nreturn redis.pcall('get', 'b')", 1, "a"],
    ["EVAL", "#!lua\nredis.call('get', 'a') return redis.pcall('get', 'b')", 0],
    ["EVAL", "#!lua flags=allow-cross-slot-keys\nreturn redis.pcall('get', 'b')", 1, "a"],
    ["EVAL", "return redis.pcall('mget', 'a', 'b')", 0], "CLUSTER DELSLOTS 0", "wait-down", "GET b", "SPUBLISH b x",
    "CONFIG SET cluster-allow-reads-when-down yes", "GET {b}1", "SET b 1", "CONFIG SET cluster-announce-hostname a,b",
    "CONFIG SET cluster-require-full-coverage no", "wait", "SET b 1",
]


def test_a_lone_node_answers_as_redis_does(start_node):
    ours, theirs = start_node("ebb"), start_node("redis")
    wires, differences = (ours.wire(), theirs.wire()), []
    for command in COMMANDS:
        if command in ("wait", "wait-down"):
            for server in ours, theirs:
                state = "ok" if command == "wait" else "fail"
                wait_until(lambda: fields_of(server, "CLUSTER", "INFO")["cluster_state"] == state)
            continue
        replies = [wire.call(*(command.split() if isinstance(command, str) else command)) for wire in wires]
        if command[:6] == "CONFIG":
            replies = [type(reply) for reply in replies]
        if replies[0] != replies[1]:
            differences.append((command, *replies))
    assert not differences, differences


def test_a_slot_moves_with_redirections(start_cluster):
    source, target = start_cluster(2)
    old, new, waiter, listener = source.wire(), target.wire(), source.wire(), source.wire()
    moved_back, asked = Error(f"MOVED {B} {address_of(source)}"), Error(f"ASK {B} {address_of(target)}")
    assert new.call("GET", "b") == moved_back
    assert new.pipeline([["MULTI"], ["GET", "b"], ["EXEC"]])[1] == moved_back
    assert old.call("MSET", "{b}1", 1, "{b}2", 2) == OK
    waiter.send("BLPOP", "{b}list", 0)
    listener.call("SSUBSCRIBE", "b")
    wait_until(lambda: fields_of(source, "INFO", "clients")["blocked_clients"] == "1")

    open_slot(B, source, target)
    assert migrate(source, target, "{b}1", "{b}absent") == OK
    assert old.pipeline([["GET", "{b}1"], ["SET", "{b}new", 1], ["GET", "{b}2"]]) == [asked, asked, b"2"]
    assert old.call("MGET", "{b}1", "{b}2").text.startswith("TRYAGAIN")
    assert old.pipeline([["MULTI"], ["DEL", "{b}2"], ["SET", "{b}2", 2], ["EXEC"]])[3] == [1, OK]
    assert old.call("EVAL", "redis.call('del', KEYS[1]) return redis.call('set', KEYS[1], 2)", 1, "{b}2") == OK
    assert new.pipeline([["ASKING"], ["GET", "{b}1"], ["GET", "{b}1"]]) == [OK, b"1", moved_back]
    assert new.pipeline([["ASKING"], ["PING"], ["GET", "{b}1"]])[2] == moved_back
    assert new.pipeline([["ASKING"], ["MULTI"], ["GET", "{b}1"], ["GET", "{b}1"], ["EXEC"]])[4] == [b"1", b"1"]
    assert new.pipeline([["ASKING"], ["MGET", "{b}1", "{b}2"]])[1].text.startswith("TRYAGAIN")
    assert "still hold keys" in old.call("CLUSTER", "SETSLOT", B, "NODE", id_of(target)).text

    assert old.pipeline([["MULTI"], ["GET", "{b}2"]])[1] == Status("QUEUED")
    close_slot(B, source, target)
    moved = Error(f"MOVED {B} {address_of(target)}")
    assert (old.call("EXEC"), waiter.read(), listener.read()) == (moved, moved, [b"sunsubscribe", b"b", 0])
    assert new.call("MGET", "{b}1", "{b}2") == [b"1", b"2"]


def test_keys_of_a_lost_slot_are_dropped_on_replicas_too(start_cluster):
    loser, winner, replica = start_cluster(2, 1)
    loser.wire().pipeline([["SET", f"{{b}}{index}", "v"] for index in range(20000)] + [["SET", "{c}", "v"]])
    assert ask(loser, "CLUSTER", "COUNTKEYSINSLOT", B) == 20000
    assert len(set(ask(loser, "CLUSTER", "GETKEYSINSLOT", B, 15000))) == 15000
    assert ask(winner, "CLUSTER", "SETSLOT", B, "IMPORTING", id_of(loser)) == OK
    assert ask(winner, "CLUSTER", "SETSLOT", B, "NODE", id_of(winner)) == OK
    wait_until(lambda: ask(loser, "DBSIZE") == 1 and ask(replica, "DBSIZE") == 1)


def test_replicas_serve_reads_and_messages_cross_the_bus(start_cluster):
    first, second, replica = start_cluster(2, 1)
    reader, listeners = replica.wire(), [server.wire() for server in (first, second, replica)]
    assert first.wire().pipeline([["SET", "b", 1], ["WAIT", 1, 0]]) == [OK, 1]
    moved = Error(f"MOVED {B} {address_of(first)}")
    assert reader.pipeline([["GET", "b"], ["READONLY"], ["GET", "b"], ["SET", "b", 2]]) == [moved, OK, b"1", moved]
    assert reader.call("GET", "a") == Error(f"MOVED {A} {address_of(second)}")
    for listener in listeners:
        listener.call("SUBSCRIBE", "news")
    reader.call("SSUBSCRIBE", "b")
    for message in b"x" * 3_000_000, b"once":
        ask(first, "PUBLISH", "news", message)
        assert [listener.read() for listener in listeners] == [[b"message", b"news", message]] * 3
    assert ask(first, "SPUBLISH", "b", "hello") == 0
    assert reader.read() == [b"smessage", b"b", b"hello"]
    wait_until(lambda: len(ask(second, "CLUSTER", "SLOTS")[0]) == 4)
    assert [node[1] for node in ask(second, "CLUSTER", "SLOTS")[0][2:]] == [first.port, replica.port]
    assert sorted(len(shard[3]) for shard in ask(second, "CLUSTER", "SHARDS")) == [1, 2]


def test_host_names_are_announced(start_cluster):
    first, second = start_cluster(2, 0, "--cluster-preferred-endpoint-type", "hostname")
    assert ask(second, "CONFIG", "SET", "cluster-announce-hostname", "second.example") == OK
    wait_until(lambda: ask(first, "GET", "a") == Error(f"MOVED {A} second.example:{second.port}"))


def test_a_planned_failover_loses_no_write(start_cluster):
    servers = start_cluster(2, 1)
    with Writer(servers, keys=20, pause_s=0.0002):
        for heir in servers[2], servers[0], servers[2]:
            fail_over(heir)
            wait_for_agreement(servers)


def test_a_dead_primary_is_replaced_and_returns_as_a_replica(start_cluster, cleanup):
    servers = start_cluster(3, 1)
    old, heir = servers[0], servers[3]
    router = Router(servers)
    cleanup.callback(router.close)
    assert old.wire().pipeline([["SET", "b", "kept"], ["WAIT", 1, 0]]) == [OK, 1]
    old.kill()
    for server in servers[1:]:
        assert ask(server, "CONFIG", "SET", "cluster-node-timeout", 1000, "cluster-replica-validity-factor", 0) == OK
    wait_until(lambda: is_primary(heir))
    for server in servers[1:]:
        assert ask(server, "CONFIG", "SET", "cluster-node-timeout", 15000) == OK
    assert router.call("GET", "b") == b"kept"
    old.start()
    assert isinstance(ask(old, "SET", "b", "lost"), Error)
    wait_for_agreement(servers)
    assert members_of(heir)[id_of(old)].primary == id_of(heir)
    assert old.wire().pipeline([["READONLY"], ["GET", "b"]]) == [OK, b"kept"]


def test_a_spare_replica_moves_to_a_primary_that_has_lost_its_own(start_cluster):
    rich, poor, first, lost, second = start_cluster(2, 3)
    lost_id = id_of(lost)
    lost.kill()
    for server in rich, poor, first, second:
        assert ask(server, "CLUSTER", "FORGET", lost_id) == OK or lost_id not in members_of(server)
    wait_until(lambda: {members_of(spare)[id_of(spare)].primary for spare in (first, second)}
               == {id_of(rich), id_of(poor)})


def test_rules_act_on_each_node_and_spare_the_ttl_of_a_key_that_moves(start_node):
    rule = "--rule", "{b}", "jitter", "1h", "single-flight", "30s"
    source, target = join([start_node("valkey"), start_node("ebb", *rule)], 2)
    source.wire().pipeline(["SET", f"{{b}}{index}", 1, "EX", 1000] for index in range(5))
    open_slot(B, source, target)
    leader, waiter = target.wire(), target.wire()
    assert leader.pipeline([["ASKING"], ["GET", "{b}page"]]) == [OK, None]
    assert waiter.call("ASKING") == OK
    waiter.send("GET", "{b}page")
    wait_until(lambda: fields_of(target, "INFO", "clients")["blocked_clients"] == "1")
    assert leader.pipeline([["ASKING"], ["SET", "{b}page", "built"]]) == [OK, OK]
    assert waiter.read() in (b"built", Error(f"MOVED {B} {address_of(source)}"))
    close_slot(B, source, target)
    assert all(900 < ask(target, "TTL", f"{{b}}{index}") < 1060 for index in range(5))


def test_a_primary_without_a_majority_is_not_ready(start_cluster, free_port):
    first, second = start_cluster(2)
    assert ask(first, "CONFIG", "SET", "http-port", port := free_port()) == OK
    assert urllib.request.urlopen(f"http://127.0.0.1:{port}/readyz").status == 200
    second.kill()
    assert ask(first, "CONFIG", "SET", "cluster-node-timeout", 200) == OK
    wait_until(lambda: ask(first, "SET", "b", 1) == Error("CLUSTERDOWN The cluster is down"))
    with pytest.raises(urllib.error.HTTPError, match="503"):
        urllib.request.urlopen(f"http://127.0.0.1:{port}/readyz")


def test_a_reset_replica_is_empty_and_alone(start_cluster):
    primary, replica = start_cluster(1, 1)
    assert primary.wire().pipeline([["SET", "b", 1], ["WAIT", 1, 0]]) == [OK, 1]
    old_id = id_of(replica)
    assert ask(replica, "CLUSTER", "RESET", "HARD") == OK
    assert (ask(replica, "DBSIZE"), is_primary(replica), list(members_of(replica))) == (0, True, [id_of(replica)])
    assert id_of(replica) != old_id


def test_nodes_conf_survives_an_editor_and_damage_is_named(start_cluster):
    server, = start_cluster(1)
    before, path = members_of(server), server.dir / "nodes.conf"
    server.stop()
    text = path.read_bytes()
    path.write_bytes(b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n\r\n"))
    assert members_of(server.start()) == before
    server.stop()
    path.write_bytes(damaged := text.replace(b"0-16383", b"0-99999"))
    assert server.start(wait=False).wait_for_exit() == 1
    assert "nodes.conf: line 1 is damaged" in server.log() and path.read_bytes() == damaged


@pytest.mark.parametrize("message", [
    b"GET / HTTP/1.1\r\nHost: x\r\n\r\n",
    b"RCmb" + struct.pack(">IHHH", 0xffffffff, 1, 0, 4),
    b"RCmb" + struct.pack(">IHHHH", 2256, 1, 0, 0, 9) + b"a" * 2240,
], ids=["foreign", "oversized", "malformed"])
def test_a_bad_message_closes_only_its_link(start_cluster, message):
    first, second = start_cluster(2)
    links = [link[5] for link in ask(first, "CLUSTER", "LINKS")]
    with socket.create_connection(("127.0.0.1", first.bus_port), timeout=20) as link:
        link.sendall(message)
        assert link.recv(1) == b""
    assert fields_of(first, "CLUSTER", "INFO")["cluster_stats_malformed_messages"] == "1"
    assert [link[5] for link in ask(first, "CLUSTER", "LINKS")] == links and ask(first, "SET", "b", 1) == OK


@pytest.mark.parametrize("policy", ["allkeys-lru", "allkeys-adaptive", "volatile-lfu"])
def test_eviction_reaches_a_hash_tag_that_holds_most_keys(start_cluster, policy):
    server, = start_cluster(1)
    wire = server.wire()
    limit = int(fields_of(server, "INFO", "memory")["used_memory"]) + 4_000_000
    assert wire.call("CONFIG", "SET", "maxmemory", limit, "maxmemory-policy", policy) == OK
    keys = [f"{{b}}{index}" if index % 10 else f"spread:{index}" for index in range(30000)]
    assert set(wire.pipeline(["SET", key, b"v" * 400, "EX", 1000] for key in keys)) == {OK}
    kept, tagged = wire.call("DBSIZE"), wire.call("CLUSTER", "COUNTKEYSINSLOT", B)
    assert kept < 30000 and 0.8 < tagged / kept < 0.97
    assert len(set(server.client().scan_iter())) == wire.call("DBSIZE")

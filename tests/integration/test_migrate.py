"""MIGRATE outside cluster mode, to Ebb and to its peers."""
import time

import pytest

from support import OK, Error, Status, wait_until
from support.clusters import ask, fields_of, is_in_sync
from support.datasets import FAR_MS, noise
from support.waiting import PATIENCE_S


def migration(target, *rest, key="", db=0, timeout_ms=PATIENCE_S * 1000):
    return ["MIGRATE", "127.0.0.1", target.port, key, db, timeout_ms, *rest]


def begin_held(source, target, *keys):
    """Starts a MIGRATE that the target has received, and does not run before CLIENT UNPAUSE."""
    assert target.wire().call("CLIENT", "PAUSE", 10 * PATIENCE_S * 1000, "WRITE") == OK
    mover = source.wire()
    mover.send(*migration(target, "KEYS", *keys))
    wait_until(lambda: fields_of(target, "INFO", "clients")["blocked_clients"] == "1")
    return mover


@pytest.mark.parametrize("kind", ["ebb", "redis", "valkey"])
def test_values_and_ttls_arrive_intact_both_ways(ebb, start_ebb, start_peer, kind):
    other = start_ebb() if kind == "ebb" else start_peer(kind)
    here, there = ebb.wire(), other.wire()
    here.pipeline([["SET", "string", b"\0x" * 200_000, "PXAT", 4102444800123], ["RPUSH", "list", *range(30000)],
                   ["SADD", "set", "a"], ["ZADD", "zset", 1.5, "a"], ["HSET", "hash", "timed", 1, "plain", 2],
                   ["HPEXPIREAT", "hash", 4102444800456, "FIELDS", 1, "timed"], ["XADD", "stream", "1-1", "f", "v"],
                   ["XGROUP", "CREATE", "stream", "group", 0],
                   ["XREADGROUP", "GROUP", "group", "c", "STREAMS", "stream", ">"]])
    questions = [["GET", "string"], ["LRANGE", "list", 0, -1], ["SMEMBERS", "set"], ["ZSCORE", "zset", "a"],
                 ["HPEXPIRETIME", "hash", "FIELDS", 2, "timed", "plain"], ["XRANGE", "stream", "-", "+"],
                 ["XPENDING", "stream", "group"], ["PEXPIRETIME", "list"]]
    answers, keys = here.pipeline(questions), here.call("KEYS", "*")
    assert here.call(*migration(other, "KEYS", *keys, "absent", "set")) == OK
    assert (here.call("DBSIZE"), there.call("PEXPIRETIME", "string")) == (0, 4102444800123)
    for question, answer in zip(questions, answers):
        assert there.call(*question) == answer, question
    assert there.call(*migration(ebb, "KEYS", *keys)) == OK
    assert here.pipeline(questions) == answers


@pytest.mark.parametrize("kind, replica_kind", [("redis", "ebb"), ("redis", "valkey"), ("valkey", "redis")])
def test_a_large_value_from_a_peer_reaches_the_log_and_any_replica(start_ebb, start_peer, kind, replica_kind):
    source, target = start_peer(kind), start_ebb("--appendonly", "yes", "--repl-diskless-sync-delay", 0)
    flags = "--replicaof", "127.0.0.1", target.port
    replica = start_ebb(*flags) if replica_kind == "ebb" else start_peer(replica_kind, *flags)
    wait_until(lambda: is_in_sync(replica))
    elements = [noise(100, index) for index in range(2000)]
    assert source.wire().pipeline([["RPUSH", "list", *elements], migration(target, key="list")]) == [2000, OK]
    wait_until(lambda: ask(replica, "LRANGE", "list", 0, -1) == elements)
    assert fields_of(target, "INFO", "stats")["sync_full"] == "1"
    assert ask(target.restart(), "LRANGE", "list", 0, -1) == elements


def test_options_and_errors(ebb, wire, start_ebb, free_port):
    target = start_ebb("--requirepass", "keys")
    there = target.wire()
    there.call("AUTH", "keys")
    wire.call("MSET", "a", 1, "b", 2, "c", 3)
    assert wire.call(*migration(target, key="absent")) == Status("NOKEY")
    assert wire.call(*migration(target, "KEYS", "a", key="a")).text.startswith("ERR When using MIGRATE KEYS")
    assert wire.call(*migration(target, "AUTH", key="a")) == Error("ERR syntax error")
    assert "WRONGPASS" in wire.call(*migration(target, "AUTH", "wrong", key="a")).text
    assert "out of range" in wire.call(*migration(target, "AUTH", "keys", key="a", db=99)).text
    assert wire.call(*migration(target, "COPY", "AUTH2", "default", "keys", key="a")) == OK
    assert "NOAUTH" in wire.call(*migration(target, key="b")).text
    assert "BUSYKEY" in wire.call(*migration(target, "AUTH", "keys", "KEYS", "a", "b")).text
    assert (wire.call("MGET", "a", "b"), there.call("MGET", "a", "b")) == ([b"1", None], [b"1", b"2"])
    there.call("CLIENT", "KILL", "TYPE", "normal")
    assert wire.call(*migration(target, "REPLACE", "AUTH", "keys", key="a")) == OK
    assert wire.call("MIGRATE", "127.0.0.1", free_port(), "c", 0, 1000).text.startswith("IOERR")
    with target.frozen():
        assert wire.call(*migration(target, "AUTH", "keys", key="c", timeout_ms=50)).text.startswith("IOERR")
    assert wire.call(*migration(target, "AUTH", "keys", key="c", db=3)) == OK
    assert there.pipeline([["SELECT", 3], ["GET", "c"]]) == [OK, b"3"]


def test_inside_transactions_and_scripts_and_on_replicas(ebb, wire, start_ebb, free_port):
    target, replica = start_ebb(), start_ebb("--replicaof", "127.0.0.1", ebb.port)
    wire.pipeline([["MSET", "a", 1, "b", 2, "c", 3], ["RPUSH", "list", *range(50000)], ["WAIT", 1, 0]])
    queue = [migration(target, "KEYS", "a", "list"), ["EXISTS", "a"],
             ["MIGRATE", "127.0.0.1", free_port(), "b", 0, 100]]
    moved, exists, failed = wire.pipeline([["MULTI"], *queue, ["EXEC"]])[-1]
    assert (moved, exists, failed.text[:5]) == (OK, 0, "IOERR")
    assert wire.call("EVAL", "return redis.call(unpack(ARGV))", 0, *migration(target, key="b")) == OK
    assert wire.pipeline([migration(target, key="c"), ["WAIT", 1, 0]]) == [OK, 1]
    assert (replica.wire().call("DBSIZE"), target.wire().call("DBSIZE")) == (0, 4)


def test_only_writers_of_the_key_wait_and_no_change_is_lost(ebb, wire, start_ebb):
    target, writer = start_ebb(), ebb.wire()
    wire.call("MSET", "waited", "old", "changed", "old", "deleted", "old")
    mover = begin_held(ebb, target, "waited", "changed", "deleted")
    writer.send("APPEND", "waited", "new")
    assert wire.pipeline([["GET", "waited"], ["SET", "other", 1]]) == [b"old", OK]
    assert wire.call("EVAL", "redis.call('set', 'changed', 'new') return redis.call('del', 'deleted')", 0) == 1
    there = target.wire()
    there.call("CLIENT", "UNPAUSE")
    assert (mover.read(), writer.read()) == (OK, 3)
    assert there.call("MGET", "waited", "changed", "deleted") == [b"old", b"new", None]
    assert wire.call("MGET", "waited", "changed", "deleted") == [b"new", None, None]


def test_a_key_that_falls_due_in_transit_does_not_come_back(ebb, wire, start_ebb):
    target = start_ebb()
    wire.pipeline([["SET", "first", 1], ["SET", "due", 1, "PX", 500]])
    mover = begin_held(ebb, target, "first", "due")
    wait_until(lambda: not wire.call("EXISTS", "due"))
    there = target.wire()
    there.call("CLIENT", "UNPAUSE")
    assert (mover.read(), there.call("KEYS", "*"), wire.call("DBSIZE")) == (OK, [b"first"], 0)


def test_the_move_ends_without_its_client(ebb, wire, start_ebb):
    target = start_ebb()
    wire.call("SET", "key", 1)
    begin_held(ebb, target, "key").close()
    wait_until(lambda: fields_of(ebb, "INFO", "clients")["blocked_clients"] == "0")
    there = target.wire()
    there.call("CLIENT", "UNPAUSE")
    wait_until(lambda: (wire.call("DBSIZE"), there.call("DBSIZE")) == (0, 1))


@pytest.mark.parametrize("outcome", ["arrives due", "expires on both", "is refused"])
def test_what_falls_due_in_transit_is_reported_once(start_ebb, outcome):
    source, target = (start_ebb("--rule", "due:", "on-expire", "gone", "on-field-expire", "gone") for _ in range(2))
    here, there = source.wire(), target.wire()
    keys = ["due:key", "due:some", "due:all"]
    if outcome == "is refused":
        there.pipeline(["SET", key, "in the way"] for key in keys)
    here.pipeline([["SET", "first", 1], ["SET", "due:key", 1, "PX", 400], ["HSET", "due:some", "stays", 1],
                   *(["HSETEX", key, "PX", 400, "FIELDS", 1, "f", 1] for key in keys[1:])])
    mover = begin_held(source, target, "first", *keys)
    if outcome == "expires on both":
        with source.frozen():
            there.call("CLIENT", "UNPAUSE")
            time.sleep(0.45)
    else:
        wait_until(lambda: here.pipeline([["EXISTS", "due:key", "due:all"], ["HLEN", "due:some"]]) == [0, 1])
        there.call("CLIENT", "UNPAUSE")
    assert isinstance(mover.read(), Error) == (outcome == "is refused")
    for wire in here, there:
        wire.pipeline(["HEXISTS", key, "f"] for key in keys)
    reported = [fields[1].decode() for wire in (here, there) for _, fields in wire.call("XRANGE", "gone", "-", "+")]
    assert sorted(reported) == sorted(keys)


@pytest.mark.parametrize("kind", ["redis", "valkey"])
def test_members_with_ttls_move_only_to_ebb(ebb, wire, start_ebb, start_peer, kind):
    peer, other = start_peer(kind), start_ebb()
    wire.pipeline([["SET", "plain", 1], ["SADD", "set", "timed", *range(20000)], ["ZADD", "zset", 1, "timed"],
                   ["SPEXPIREAT", "set", FAR_MS, "MEMBERS", 1, "timed"],
                   ["ZPEXPIREAT", "zset", FAR_MS, "MEMBERS", 1, "timed"]])
    refusal = wire.call(*migration(peer, "KEYS", "set", "plain", "zset"))
    assert refusal == Error("ERR Key 'set' has members with a TTL, which only Ebb can hold: it stays where it is")
    assert (peer.wire().call("KEYS", "*"), wire.call("DBSIZE")) == ([b"plain"], 2)
    assert wire.call(*migration(other, "KEYS", "set", "zset")) == OK
    assert other.wire().pipeline([["SPEXPIRETIME", "set", "MEMBERS", 2, "timed", 0], ["SCARD", "set"],
                                  ["ZPEXPIRETIME", "zset", "MEMBERS", 1, "timed"]]) == [[FAR_MS, -1], 20001, [FAR_MS]]


def test_compressed_values_arrive_plain_and_a_full_quota_keeps_a_key_where_it_was(start_ebb):
    source = start_ebb("--value-compression", "yes", "--value-compression-idle-time", 0)
    target = start_ebb("--rule", "capped", "quota", "10kb", "policy", "noeviction")
    here, values = source.wire(), {"small": b"text " * 200, "large": b"text " * 100_000, "capped": b"text " * 10_000}
    here.pipeline(["SET", *item] for item in values.items())
    wait_until(lambda: source.client().info()["compressed_values"] == 3)
    assert "OOM" in here.call(*migration(target, "KEYS", *values)).text
    assert target.wire().call("MGET", *values) == [values["small"], values["large"], None]
    assert here.call("MGET", *values) == [None, None, values["capped"]]

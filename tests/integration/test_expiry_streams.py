"""on-expire, on-evict and on-field-expire."""
import random
import time

import pytest

from support import OK, Error, wait_until
from support.auditing import audit, findings
from support.datasets import noise, run_all
from support.replicas import NO_DELAY, catch_up, follow
from support.streams import as_dict

RULE = ("--rule", "order:", "on-expire", "unpaid")
DEBUG = ("--enable-debug-command", "yes")


def entries(wire, stream="unpaid"):
    return [as_dict(fields) for _, fields in wire.call("XRANGE", stream, "-", "+")]


def await_entries(wire, count, stream="unpaid"):
    wait_until(lambda: wire.call("XLEN", stream) >= count, f"{count} entries")
    return entries(wire, stream)


def keys_of(found):
    return sorted(entry[b"key"] for entry in found)


def orders(count):
    return sorted(b"order:%d" % number for number in range(count))


def test_an_entry_holds_the_value_of_each_type(start_ebb):
    wire = start_ebb(*RULE, "--expiry-stream-max-value", "1kb").wire()
    deadline = int(time.time() * 1000) + 200
    writes = [("SET", "order:string", b"\0\xff"), ("RPUSH", "order:list", "a", "a"), ("SADD", "order:set", 7),
              ("ZADD", "order:zset", 1.5, "m"), ("HSET", "order:hash", "key", "v"),
              ("XADD", "order:stream", "*", "f", "v"), ("SET", "order:long", noise(1025)),
              ("SADD", "order:many", *range(120)), ("SET", "other", 1)]
    wire.pipeline([("SELECT", 3), ("MULTI",), *writes, *(("PEXPIREAT", write[1], deadline) for write in writes),
                   ("EXEC",)])
    found = {entry.pop(b"key")[6:]: entry for entry in await_entries(wire, 8)}
    for entry in found.values():
        assert entry.pop(b"reason") == b"expired" and int(entry.pop(b"deadline")) >= deadline
    assert found == {
        b"string": {b"type": b"string", b"value": b"\0\xff"},
        b"list": {b"type": b"list", b"index:0": b"a", b"index:1": b"a"},
        b"set": {b"type": b"set", b"member:7": b""}, b"zset": {b"type": b"zset", b"member:m": b"1.5"},
        b"hash": {b"type": b"hash", b"field:key": b"v"}, b"stream": {b"type": b"stream", b"omitted": b"value"},
        b"long": {b"type": b"string", b"omitted": b"value"}, b"many": {b"type": b"set", b"omitted": b"value"}}
    rule = as_dict(wire.call("EBB", "RULE", "LIST")[0])
    assert (rule[b"streamed"], rule[b"omitted"], rule[b"dropped"]) == (8, 3, 0)


def test_a_key_that_is_met_while_due_is_reported_with_its_removal(start_ebb):
    ebb = start_ebb(*RULE, *DEBUG, "--appendonly", "yes", "--appendfsync", "always")
    wire = ebb.wire()
    wire.pipeline([("DEBUG", "SET-ACTIVE-EXPIRE", 0), *(("SET", f"order:{n}", "old", "PX", 1) for n in range(4))])
    time.sleep(0.01)
    wire.pipeline([("GET", "order:0"), ("SET", "order:1", "new"), ("DEL", "order:2"),
                   ("EVAL", "redis.set_repl(redis.REPL_NONE) redis.call('EXISTS', KEYS[1])", 1, "order:3"),
                   ("SET", "order:4", "old"), ("EXPIRE", "order:4", -1), ("SET", "order:5", "x", "EX", 9),
                   ("DEL", "order:5")])
    found = entries(wire)
    assert keys_of(found) == orders(5) and {entry[b"value"] for entry in found} == {b"old"}
    log = b"".join(path.read_bytes() for path in ebb.dir.glob("appendonlydir/*.incr.aof"))
    units = [unit.split(b"EXEC\r\n")[0] for unit in log.split(b"MULTI\r\n")[1:]]
    assert [(b"DEL" in unit, unit.count(b"XADD")) for unit in units] == [(True, 1)] * 5
    ebb.restart(kill=True)
    assert entries(ebb.wire()) == found


@pytest.mark.parametrize("keeping", ["log", "snapshot"])
def test_each_key_is_reported_once_across_crashes(start_ebb, keeping):
    ebb, count = start_ebb(*RULE, "--appendonly", "yes" if keeping == "log" else "no"), 10_000
    chance = random.Random(1)
    run_all(ebb, [*(("SET", key, "v", "PX", chance.randrange(1, 900)) for key in orders(count)), ("SAVE",)])
    for _ in range(4):
        ebb.wire().call("BGREWRITEAOF" if keeping == "log" else "BGSAVE")
        time.sleep(chance.uniform(0, 0.1))
        ebb.kill()
        time.sleep(0.05)
        ebb.start()
    wire = ebb.wire()
    wait_until(lambda: wire.call("DBSIZE") == 1)
    assert keys_of(entries(wire)) == orders(count)


def test_what_fell_due_since_the_snapshot_is_reported(start_ebb):
    ebb = start_ebb(*RULE, "on-field-expire", "fields", "--expire-strategy", "lazy")
    ebb.wire().pipeline([("MULTI",), ("SET", "order:0", "v", "PX", 50), ("SET", "other", "v", "PX", 50),
                         ("HSETEX", "order:1", "PX", 50, "FIELDS", 1, "f", "v"), ("EXEC",), ("SAVE",)])
    ebb.kill()
    time.sleep(0.06)
    ebb.start()
    wire = ebb.wire()
    assert wire.call("EXISTS", "order:0", "order:1", "other") == 0
    assert (keys_of(entries(wire)), keys_of(entries(wire, "fields"))) == ([b"order:0"], [b"order:1"])


def test_each_key_is_reported_once_across_a_failover(start_ebb):
    primary, replica, count = start_ebb(*RULE, *NO_DELAY), start_ebb(*RULE), 5000
    run_all(primary, (("SET", key, "v", "PX", 1 + n % 700) for n, key in enumerate(orders(count))))
    catch_up(primary, follow(replica, primary))
    time.sleep(0.1)
    primary.kill()
    wire = replica.wire()
    assert wire.call("REPLICAOF", "NO", "ONE") == OK
    wait_until(lambda: wire.call("DBSIZE") == 1)
    assert keys_of(entries(wire)) == orders(count)


def test_a_waiting_worker_is_woken_and_what_all_have_acknowledged_goes(start_ebb):
    ebb = start_ebb(*RULE)
    wire = ebb.wire()
    wire.pipeline([("XGROUP", "CREATE", "unpaid", group, 0, "MKSTREAM") for group in "ab"])
    wire.pipeline([("SET", "order:0", "v", "PX", 20), ("SET", "order:1", "v", "PX", 40)])
    for group in "ab":
        read = ("XREADGROUP", "GROUP", group, "w", "COUNT", 1, "BLOCK", 0, "STREAMS", "unpaid", ">")
        ids = [wire.call(*read)[0][1][0][0] for _ in range(2)]
        wire.call("XACK", "unpaid", group, *ids[:1 if group == "b" else 2])
    wait_until(lambda: keys_of(entries(wire)) == [b"order:1"])


def test_evictions_are_reported_and_the_stream_stays_within_its_bound(start_ebb):
    ebb = start_ebb("--rule", "", "on-evict", "gone", "default-ttl", "1h", "--maxmemory-policy", "allkeys-random")
    wire, client = ebb.wire(), ebb.client()
    limit = client.info("memory")["used_memory"] + 6_000_000
    client.config_set("maxmemory", limit, "expiry-stream-max-bytes", "1mb")
    run_all(ebb, (("SET", f"k{n}", noise(1000, n)) for n in range(12_000)))
    wire.call("CONFIG", "SET", "maxmemory", 0)
    found, info = entries(wire, "gone"), client.info()
    assert len(found) + info["expiry_stream_entries_dropped"] == info["evicted_keys"] == 12_001 - wire.call("DBSIZE")
    assert wire.call("DBSIZE") > 2500 and 500_000 < wire.call("MEMORY", "USAGE", "gone") < 1_200_000
    assert found[-1][b"reason"] == b"evicted" and found[-1][b"value"] == noise(1000, int(found[-1][b"key"][1:]))
    report = audit(wire)
    assert findings(report, "expiry-stream-dropping") and findings(report, "rule-covers-its-stream")
    assert wire.call("TTL", "gone") == -1 and "dropped unread" in ebb.log()


def test_a_backlog_is_a_finding_before_anything_is_dropped(start_ebb):
    ebb = start_ebb(*RULE, "--expiry-stream-max-bytes", "1mb")
    run_all(ebb, (("SET", key, noise(1000), "PX", 1) for key in orders(400)))
    wait_until(lambda: findings(audit(ebb.wire()), "expiry-stream-backlog"))
    assert keys_of(await_entries(ebb.wire(), 400)) == orders(400)


def test_entries_are_diverted_from_a_key_of_another_type(start_ebb):
    wire = start_ebb(*RULE).wire()
    wire.pipeline([("SET", "unpaid", "mine"), ("SET", "order:0", "v", "PX", 1)])
    assert keys_of(await_entries(wire, 1, "unpaid:diverted")) == orders(1) and wire.call("GET", "unpaid") == b"mine"
    wait_until(lambda: findings(audit(wire), "expiry-stream-wrong-type"))
    assert isinstance(wire.call("EBB", "RULE", "SET", "a:", "on-expire", "a{b}"), Error)


def test_each_expired_field_is_reported(start_ebb):
    wire = start_ebb("--rule", "cart:", "on-field-expire", "fields").wire()
    many = [f"f{n}" for n in range(1000)]
    wire.pipeline([("HSET", "cart:0", "a", 1, "b", 2), ("HPEXPIRE", "cart:0", 1, "FIELDS", 1, "a")])
    [entry] = await_entries(wire, 1, "fields")
    assert entry | {b"deadline": 0} == {b"key": b"cart:0", b"type": b"hash", b"reason": b"field-expired",
                                        b"deadline": 0, b"field": b"a", b"value": b"1"}
    wire.call("HSETEX", "cart:1", "PX", 1, "FIELDS", len(many), *(word for name in many for word in (name, "v")))
    wait_until(lambda: wire.call("DBSIZE") == 2)
    assert sorted(entry[b"field"].decode() for entry in entries(wire, "fields")[1:]) == sorted(many)


def test_an_element_that_is_given_a_past_deadline_is_reported(start_ebb):
    wire = start_ebb("--rule", "cart:", "on-field-expire", "fields").wire()
    wire.pipeline([("HSET", "cart:0", "a", 1, "b", 2), ("HDEL", "cart:0", "b"), ("ZADD", "cart:1", 5, "m"),
                   ("HPEXPIREAT", "cart:0", 7, "FIELDS", 2, "a", "b"), ("ZPEXPIREAT", "cart:1", 8, "MEMBERS", 1, "m")])
    field, member = entries(wire, "fields")
    assert (field[b"field"], field[b"value"], field[b"deadline"]) == (b"a", b"1", b"7")
    assert (member[b"member"], member[b"score"], member[b"deadline"]) == (b"m", b"5", b"8")

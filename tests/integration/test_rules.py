"""Rules: their syntax, and what they do to every kind of write."""
import pytest

from support import Error, OK, wait_until
from support.auditing import NASTY_PREFIX, now_ms, read_deadlines, write_keys

MINUTE_MS = 60_000
HOUR_MS = 60 * MINUTE_MS


def set_rule(wire, prefix, terms):
    assert wire.call("EBB", "RULE", "SET", prefix, *terms.split()) == OK


def rules(wire):
    listed = [dict(zip(rule[::2], rule[1::2])) for rule in wire.call("EBB", "RULE", "LIST")]
    return {rule[b"prefix"]: rule for rule in listed}


def assert_ttl(wire, key, ttl_ms):
    assert ttl_ms - MINUTE_MS < wire.call("PTTL", key) <= ttl_ms


def test_rules_come_from_the_file_from_flags_and_live_and_survive_a_rewrite(start_ebb, tmp_path):
    config = tmp_path / "ebb.conf"
    config.write_bytes(b"rule otp:  jitter 90s    # adds 0 to 90 s\r\n"
                       b"rule page: Default-TTL 10m max-ttl 3600\r\n"
                       b'rule "" jitter 10%\r\n')
    server = start_ebb("--rule", "core:", "pin", config=config)
    wire = server.wire()
    set_rule(wire, NASTY_PREFIX, "none")
    set_rule(wire, "gone:", "pin")
    assert wire.call("EBB", "RULE", "DEL", "gone:", "never:") == 1
    before = {prefix: rule[b"rule"] for prefix, rule in rules(wire).items()}
    assert before.keys() == {b"", b"otp:", b"page:", b"core:", NASTY_PREFIX}
    assert before[b"page:"] == b"page: default-ttl 10m max-ttl 1h"
    assert wire.call("CONFIG", "SET", "rule", wire.call("CONFIG", "GET", "rule")[1]) == OK
    assert wire.call("CONFIG", "REWRITE") == OK
    server.stop()
    assert {prefix: rule[b"rule"] for prefix, rule in rules(start_ebb(config=config).wire()).items()} == before


def test_a_bad_rule_is_refused_with_its_cause_and_changes_nothing(wire):
    set_rule(wire, "a:", "pin")
    for terms, cause in [("", "needs a prefix"), ("jitter", "needs a duration"), ("jitter 0", "above 0"),
                         ("jitter 101%", "100%"), ("max-ttl -5s", "duration"), ("max-ttl 1.5h", "duration"),
                         ("max-ttl 99999999999999999d", "duration"), ("jitter 5% jitter 1s", "twice"),
                         ("default-ttl 2h max-ttl 1h", "longer than"), ("pinned", '"pinned"'), ("none pin", "none")]:
        assert cause in wire.call("EBB", "RULE", "SET", "a:", *terms.split()).text
    assert "512" in wire.call("EBB", "RULE", "SET", "x" * 513, "pin").text
    assert isinstance(wire.call("CONFIG", "SET", "rule", "b: pin\nc: what"), Error)
    assert [rule[b"rule"] for rule in rules(wire).values()] == [b"a: pin"]


def test_only_the_longest_prefix_applies(wire):
    for prefix, terms in [("", "default-ttl 1h"), ("a:", "default-ttl 2h"), ("a:b:", "none")]:
        set_rule(wire, prefix, terms)
    wire.call("MSET", "", 1, "a", 1, "a:b", 1, "a:b:c", 1)
    assert_ttl(wire, "", HOUR_MS)
    assert_ttl(wire, "a", HOUR_MS)
    assert_ttl(wire, "a:b", 2 * HOUR_MS)
    assert wire.call("TTL", "a:b:c") == -1


WRITES = [
    "SET p:k v", "SETNX p:k v", "MSET x 1 p:k v", "GETSET p:k v", "INCR p:k", "APPEND p:k v", "SETRANGE p:k 5 v",
    "SETBIT p:k 9 1", "BITOP NOT p:k string", "LPUSH p:k v", "HSET p:k f v", "SADD p:k v", "ZADD p:k 1 v",
    "RENAME string p:k", "COPY list p:k", "LMOVE list p:k LEFT LEFT", "SMOVE set p:k 1", "SUNIONSTORE p:k set",
    "ZUNIONSTORE p:k 1 zset", "ZRANGESTORE p:k zset 0 -1", "SORT list STORE p:k", "SET p:k v EX 99; PERSIST p:k",
    "SET p:k v EX 99; GETEX p:k PERSIST", "SET p:k v EX 99; SET p:k v", "MULTI; SADD p:k v; EXEC",
    "SELECT 1; MOVE p:k 0; SELECT 0", "EVAL redis.call('hset',KEYS[1],'f','v') 1 p:k", "RESTORE p:k 0 PAYLOAD",
]


@pytest.mark.parametrize("terms", ["default-ttl 10m max-ttl 1h", "max-ttl 10m"])
def test_every_write_that_would_leave_no_ttl_gets_one(wire, terms):
    for commands in WRITES:
        wire.pipeline([("EBB", "RULE", "DEL", "p:"), ("FLUSHALL",), ("SET", "string", 1), ("RPUSH", "list", 2, 1),
                       ("SADD", "set", 1), ("ZADD", "zset", 1, 1), ("SELECT", 1), ("SET", "p:k", 1), ("SELECT", 0)])
        payload = wire.call("DUMP", "list")
        set_rule(wire, "p:", terms)
        for command in commands.split("; "):
            reply = wire.call(*[payload if word == "PAYLOAD" else word for word in command.split()])
            assert not isinstance(reply, Error), command
        assert 9 * MINUTE_MS < wire.call("PTTL", "p:k") <= 10 * MINUTE_MS, commands
        assert rules(wire)[b"p:"][b"acted"] == 1, commands


def test_max_ttl_caps_every_deadline_and_leaves_shorter_ones(wire):
    set_rule(wire, "p:", "max-ttl 1h")
    far = now_ms(wire) + 9 * HOUR_MS
    wire.pipeline([("SET", "p:0", 1, "EX", 99999), ("SET", "p:1", 1, "PXAT", far), ("SET", "x", 1, "PXAT", far),
                   ("RENAME", "x", "p:2"), ("SADD", "p:3", 1), ("EXPIRE", "p:3", 99999), ("SET", "p:4", 1, "EX", 600)])
    for i in range(4):
        assert_ttl(wire, f"p:{i}", HOUR_MS)
    assert_ttl(wire, "p:4", 10 * MINUTE_MS)


def test_a_key_older_than_its_rule_is_ruled_on_its_next_write_and_not_on_a_read(wire):
    wire.call("HSET", "p:k", "f", 1)
    set_rule(wire, "p:", "default-ttl 1h")
    assert wire.pipeline([("HGET", "p:k", "f"), ("TTL", "p:k")]) == [b"1", -1]
    assert wire.pipeline([("MULTI",), ("HSET", "p:k", "f", 2), ("TTL", "p:k"), ("EXEC",)])[-1] == [0, 3600]


@pytest.mark.parametrize("terms, write, most_ms", [
    ("jitter 90s", "SET {} v EX 600", 90_000), ("jitter 10%", "SETEX {} 600 v", 60_000),
    ("jitter 90s", "PEXPIRE {} 600000", 90_000), ("jitter 90s", "GETEX {} EX 600", 90_000),
    ("jitter 1h max-ttl 11m", "SET {} v EX 600", 60_000), ("jitter 90s default-ttl 10m", "SET {} v", 90_000),
    ("jitter 90s", "RESTORE {} 600000 PAYLOAD REPLACE", 90_000),
])
def test_jitter_spreads_relative_ttls_within_its_bounds(wire, terms, write, most_ms):
    write_keys(wire, b"p:", 400)
    payload = wire.call("DUMP", "p:0")
    set_rule(wire, "p:", terms)
    commands = [command for i in range(400) for command in (
        [payload if word == "PAYLOAD" else word.format(f"p:{i}") for word in write.split()], ("PTTL", f"p:{i}"))]
    added = [ttl - 600_000 for ttl in wire.pipeline([("MULTI",), *commands, ("EXEC",)])[-1][1::2]]
    assert 0 <= min(added) < most_ms / 5 and most_ms * 4 / 5 < max(added) <= most_ms
    assert len(set(added)) > 350
    assert rules(wire)[b"p:"][b"jittered"] == 400


def test_jitter_leaves_absolute_deadlines_deletion_and_conditions_alone(wire):
    set_rule(wire, "", "jitter 1d")
    deadline = now_ms(wire) + HOUR_MS
    wire.pipeline([("SET", "p:0", 1, "PXAT", deadline), ("SET", "p:1", 1), ("PEXPIREAT", "p:1", deadline),
                   ("SET", "p:2", 1), ("EXPIRE", "p:2", 0), ("SET", "p:0", 2, "NX", "EX", 5)])
    assert read_deadlines(wire, b"p:", 3) == [deadline, deadline, -2]
    assert rules(wire)[b""][b"acted"] == 0
    assert wire.call("EXPIRE", "p:0", 600, "LT") == 1
    assert wire.call("PEXPIRETIME", "p:0") < deadline


def write_ruled_keys(wire):
    set_rule(wire, "p:", "jitter 10m default-ttl 1h max-ttl 2h")
    wire.pipeline([("SET", "p:0", 1), ("SET", "p:1", 1, "EX", 600), ("LPUSH", "p:2", 1), ("SET", "p:3", 1, "EX", 99999),
                   ("SET", "p:4", 1, "EX", 600), ("PERSIST", "p:4"), ("SET", "x", 1), ("RENAME", "x", "p:5"),
                   ("MULTI",), ("HSET", "p:6", 1, 1), ("INCR", "p:7"), ("EXEC",)])
    deadlines = read_deadlines(wire, b"p:", 8)
    assert min(deadlines) > 0
    return deadlines


@pytest.mark.parametrize("appendonly", ["yes", "no"])
def test_loading_restores_the_resulting_deadlines_and_rules_none_again(start_ebb, appendonly):
    server = start_ebb("--appendonly", appendonly)
    wire = server.wire()
    wire.call("SET", "p:8", "older than the rule")
    deadlines = write_ruled_keys(wire)
    assert wire.call("SAVE") == OK
    server.restart("--appendonly", appendonly, "--rule", "p: max-ttl 1m jitter 1s")
    assert read_deadlines(server.wire(), b"p:", 9) == [*deadlines, -1]


def test_a_replica_gets_the_resulting_deadlines_whatever_its_own_rules(start_ebb):
    primary = start_ebb()
    replica = start_ebb("--replicaof", "127.0.0.1", primary.port, "--rule", "p: max-ttl 1m")
    wait_until(lambda: replica.client().info("replication")["master_link_status"] == "up")
    deadlines = write_ruled_keys(primary.wire())
    wire = replica.wire()
    wait_until(lambda: wire.call("EXISTS", "p:7"))
    assert read_deadlines(wire, b"p:", 8) == deadlines


def flood(wire):
    write_keys(wire, b"cache:", 3000, "EX", 9999, value="x" * 4000)


def leave_room(wire, client, policy):
    assert wire.call("CONFIG", "SET", "maxmemory", client.info("memory")["used_memory"] + (4 << 20),
                     "maxmemory-policy", policy) == OK


@pytest.mark.parametrize("policy", ["allkeys-lru", "allkeys-lfu", "allkeys-random", "volatile-lru", "volatile-ttl"])
def test_pinned_keys_are_never_evicted(wire, client, policy):
    write_keys(wire, b"core:", 300, "EX", 999)
    set_rule(wire, "core:", "pin")
    write_keys(wire, b"core:", 300, "EX", 999, start=300)
    wire.pipeline([("SET", "x", 1, "EX", 999), ("RENAME", "x", "core:600"), ("HSET", "core:601", "f", "v")])
    leave_room(wire, client, policy)
    flood(wire)
    assert client.info("stats")["evicted_keys"] > 1000
    assert wire.call("EXISTS", *[f"core:{i}" for i in range(602)]) == 602
    assert rules(wire)[b"core:"][b"pinned"] == 602


def test_writes_are_refused_when_only_pinned_keys_are_left_and_go_on_once_the_pin_is_gone(wire, client):
    set_rule(wire, "core:", "pin")
    leave_room(wire, client, "allkeys-lru")
    replies = [wire.call("SET", f"core:{i}", "x" * 20000) for i in range(400)]
    assert replies[-1].text.startswith("OOM")
    assert wire.call("DBSIZE") == replies.count(OK)
    assert wire.pipeline([("EBB", "RULE", "DEL", "core:"), ("SET", "other", "x" * 20000)]) == [1, OK]


def test_loaded_keys_are_pinned(start_ebb):
    server = start_ebb("--rule", "core: pin")
    write_keys(server.wire(), b"core:", 300)
    server.client().save()
    wire = server.restart().wire()
    leave_room(wire, server.client(), "allkeys-random")
    flood(wire)
    assert wire.call("EXISTS", *[f"core:{i}" for i in range(300)]) == 300


def test_a_rule_that_changes_within_a_pipeline_applies_to_the_next_write(wire):
    changes = [("SET", "a:", "default-ttl", "1h"), ("SET", "a:b:", "none"), ("DEL", "a:b:"), ("DEL", "a:")]
    wire.call("EBB", "RULE", "SET", "a:", "pin")
    replies = wire.pipeline([command for change in changes
                             for command in (("EBB", "RULE", *change), ("SET", "a:b:1", "v"), ("TTL", "a:b:1"))])
    assert [ttl > 0 for ttl in replies[2::3]] == [True, False, True, False]

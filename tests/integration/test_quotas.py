"""Several teams in one cache: quotas, reserves, policies by rule, and EBB DROP."""
import random

import pytest

from support import Error, OK, wait_until

KIB, MIB = 1 << 10, 1 << 20
VALUE = random.Random(0).randbytes(1000)


def set_rule(wire, prefix, terms):
    assert wire.call("EBB", "RULE", "SET", prefix, *terms.split()) == OK


def rule(wire, prefix):
    def settled():
        listed = [dict(zip(row[::2], row[1::2])) for row in wire.call("EBB", "RULE", "LIST")]
        row = next(row for row in listed if row[b"prefix"] == prefix.encode())
        return None if row[b"counting"] else {name.decode(): value for name, value in row.items()}
    return wait_until(settled)


def write(wire, prefix, numbers, *options, value=VALUE):
    numbers = list(numbers)
    return [reply for at in range(0, len(numbers), 500)
            for reply in wire.pipeline([("SET", f"{prefix}{n}", value, *options) for n in numbers[at:at + 500]])]


def held(wire, prefix, numbers):
    return wire.call("EXISTS", *(f"{prefix}{n}" for n in numbers))


def start_with_room(start_ebb, room, policy, *flags):
    server = start_ebb("--maxmemory-policy", policy, *flags)
    server.client().config_set("maxmemory", server.client().info()["used_memory"] + room)
    return server


def is_refusal(reply):
    return isinstance(reply, Error) and reply.text.startswith("OOM") and '"a:"' in reply.text and "quota" in reply.text


def test_terms_are_checked_and_written_back(wire):
    set_rule(wire, "a:", "QUOTA 2048mb reserve 10% policy allkeys-LRU")
    assert rule(wire, "a:")["rule"] == b"a: quota 2gb reserve 10% policy lru"
    wire.call("CONFIG", "SET", "maxmemory", "100mb")
    for terms, cause in [("quota", "needs a size"), ("quota 0", "above 0"), ("quota 101%", "100%"), ("policy x", "lru"),
                         ("quota 1mb reserve 2mb", "larger"), ("pin policy lru", "pin"), ("reserve 91%", "100%"),
                         ("reserve 95mb", "maxmemory")]:
        assert cause in wire.call("EBB", "RULE", "SET", "b:", *terms.split()).text
    set_rule(wire, "b:", "reserve 80mb")
    assert "reserves" in wire.call("CONFIG", "SET", "maxmemory", "50mb").text


def test_counts_are_exact_through_every_kind_of_change(wire):
    def check(prefix, names):
        usage = [wire.call("MEMORY", "USAGE", name) for name in names]
        counts = rule(wire, prefix)
        assert (counts["keys"], counts["bytes"]) == (len(names), sum(usage))

    write(wire, "other:", range(20_000), value="x")
    wire.pipeline([("SET", "a:1", VALUE), ("RPUSH", "a:b:2", *range(5000)), ("SET", "x", VALUE)])
    set_rule(wire, "a:", "quota 1gb")
    check("a:", ["a:1", "a:b:2"])
    set_rule(wire, "a:b:", "none")
    wire.pipeline([("RENAME", "x", "a:3"), ("APPEND", "a:1", VALUE), ("EXPIRE", "a:1", 1000), ("LTRIM", "a:b:2", 0, 9)])
    check("a:", ["a:1", "a:3"])
    check("a:b:", ["a:b:2"])
    wire.pipeline([("EBB", "RULE", "DEL", "a:b:"), ("COPY", "a:1", "a:1", "DB", 1), ("SET", "a:4", 1, "PX", 1)])
    wait_until(lambda: rule(wire, "a:")["expired"] == 1)
    assert rule(wire, "a:")["keys"] == 4
    wire.pipeline([("SWAPDB", 0, 1), ("FLUSHDB",), ("SWAPDB", 0, 1), ("CONFIG", "RESETSTAT"),
                   ("MGET", "a:1", "a:0", "x")])
    check("a:", ["a:1", "a:3", "a:b:2"])
    assert (rule(wire, "a:")["hits"], rule(wire, "a:")["misses"]) == (1, 1)


@pytest.mark.parametrize("policy", ["allkeys-lru", "allkeys-adaptive", "allkeys-lfu", "volatile-ttl"])
@pytest.mark.parametrize("prefix, terms", [("noisy:", "quota 1mb"), ("calm:", "reserve 2mb")])
def test_a_flood_spares_its_neighbour(start_ebb, policy, prefix, terms):
    wire = start_with_room(start_ebb, 4 * MIB, policy).wire()
    write(wire, "calm:", range(1000), "EX", 1000)
    set_rule(wire, prefix, terms)
    assert set(write(wire, "noisy:", range(8000), "EX", 2000)) == {OK}
    assert held(wire, "calm:", range(1000)) == 1000
    assert 800 < held(wire, "noisy:", range(8000)) < (1024 if "quota" in terms else 4000)


def test_an_unused_reserve_is_free_for_others_and_a_used_one_evicts_for_itself(start_ebb):
    wire = start_with_room(start_ebb, 4 * MIB, "allkeys-lru").wire()
    set_rule(wire, "a:", "reserve 100%")
    write(wire, "b:", range(6000))
    assert held(wire, "b:", range(6000)) > 2500
    assert set(write(wire, "a:", range(8000))) == {OK}
    assert held(wire, "b:", range(6000)) == 0


def test_a_rule_chooses_its_own_victims(start_ebb):
    wire = start_with_room(start_ebb, 4 * MIB, "noeviction").wire()
    set_rule(wire, "a:", "policy lfu")
    write(wire, "store:", range(1000))
    write(wire, "a:", range(100))
    wire.pipeline([("TOUCH", *(f"a:{n}" for n in range(100)))] * 30)
    assert set(write(wire, "a:", range(100, 10_000))) == {OK}
    assert held(wire, "store:", range(1000)) == 1000 and held(wire, "a:", range(100)) > 90
    wire.call("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
    set_rule(wire, "store:", "policy noeviction")
    assert set(write(wire, "b:", range(6000))) == {OK}
    assert held(wire, "store:", range(1000)) == 1000


def test_no_command_passes_a_quota_that_may_not_evict(start_ebb):
    server = start_ebb()
    wire = server.wire()
    set_rule(wire, "a:", "quota 100kb")
    wire.pipeline([("SET", "big", VALUE * 20), ("SADD", "set", *range(10_000)), ("RPUSH", "list", VALUE * 20)])
    assert is_refusal(write(wire, "a:", range(200))[-1])
    for command in [("SETRANGE", "a:0", 50_000, "x"), ("SETBIT", "a:x", 10**7, 1), ("RENAME", "big", "a:x"),
                    ("COPY", "big", "a:x"), ("SUNIONSTORE", "a:x", "set"), ("MSET", "b", 1, "a:x", VALUE * 2),
                    ("RESTORE", "a:x", 0, wire.call("DUMP", "set")), ("BITOP", "NOT", "a:x", "big"),
                    ("LMOVE", "list", "a:x", "LEFT", "LEFT"), ("HSET", "a:x", "f", VALUE * 2),
                    ("EVAL", "redis.call('SET', 'b', 1) return redis.pcall('SET', 'a:x', ARGV[1])", 0, VALUE * 2)]:
        assert is_refusal(wire.call(*command)), command[0]
    assert 90 * KIB < rule(wire, "a:")["bytes"] <= 100 * KIB
    assert wire.pipeline([("SET", "a:0", VALUE), ("RENAME", "a:1", "a:x"), ("DEL", "a:2"), ("SET", "a:y", VALUE)]) == \
        [OK, OK, 1, OK]
    assert b"quota-reached" in wire.call("EBB", "AUDIT", "JSON")


def test_a_quota_takes_effect_live_and_large_writes_make_their_room(start_ebb):
    server = start_ebb()
    replica = start_ebb("--replicaof", "127.0.0.1", str(server.port))
    wire = server.wire()
    write(wire, "a:", range(30_000), value="x" * 50)
    set_rule(wire, "a:", "quota 1mb policy lru")
    wait_until(lambda: rule(wire, "a:")["bytes"] <= MIB)
    assert wire.call("SET", "a:big", VALUE * 900) == OK
    assert rule(wire, "a:")["bytes"] <= MIB and wire.call("STRLEN", "a:big") == 900_000
    assert is_refusal(wire.call("SET", "a:huge", VALUE * 1100))
    assert rule(wire, "a:")["evicted"] == 30_001 - wire.call("DBSIZE")
    wait_until(lambda: replica.wire().call("DBSIZE") == wire.call("DBSIZE"))


def test_a_quota_holds_more_with_compression(start_ebb):
    wire = start_ebb("--value-compression", "yes", "--rule", "a:", "quota", "200kb", "policy", "lru").wire()
    write(wire, "a:", range(1000), value="some words " * 100)
    assert rule(wire, "a:")["keys"] > 900


def test_a_drop_takes_effect_at_once_and_spares_later_keys(start_ebb):
    server = start_ebb("--appendonly", "yes")
    replica = start_ebb("--replicaof", "127.0.0.1", str(server.port))
    wait_until(lambda: replica.client().info()["master_link_status"] == "up")
    wire, watcher = server.wire(), server.wire()
    write(wire, "a:", range(20_000), value="x")
    wire.pipeline([("SET", "a", 1), ("COPY", "a:1", "a:1", "DB", 3), ("RPUSH", "a:list", 1, 2)])
    watcher.call("WATCH", "a:5")
    replies = wire.pipeline([("MULTI",), ("EBB", "DROP", "a:"), ("MGET", "a:1", "a"), ("KEYS", "*"), ("RANDOMKEY",),
                             ("SET", "a:2", "new"), ("RPUSH", "a:list", 3), ("SET", "a:b:1", 1), ("EBB", "DROP", "a:b"),
                             ("EXEC",), ("BGSAVE",), ("BGREWRITEAOF",)])
    assert replies[-3] == [OK, [None, b"1"], [b"a"], b"a", OK, 1, OK, OK]
    assert watcher.pipeline([("MULTI",), ("PING",), ("EXEC",)])[-1] != [b"PONG"]

    def check(node):
        wait_until(lambda: node.client().info("keyspace").keys() == {"db0"} and node.wire().call("DBSIZE") == 3)
        assert node.wire().pipeline([("GET", "a:2"), ("LRANGE", "a:list", 0, -1)]) == [b"new", [b"3"]]

    check(server)
    check(replica)
    wait_until(lambda: not server.client().info()["pending_drops"])
    server.restart(kill=True)
    check(server)


def test_a_snapshot_has_the_dropped_keys_only_if_it_began_before(start_ebb):
    server = start_ebb("--save", "")
    wire = server.wire()
    write(wire, "a:", range(10_000), value="x")
    write(wire, "b:", range(10_000), value="x")
    wire.pipeline([("EBB", "DROP", "a:"), ("SET", "a:1", "new"), ("BGSAVE",),
                   ("EBB", "DROP", "b:"), ("EBB", "DROP", "a:")])
    wait_until(lambda: not server.client().info()["rdb_bgsave_in_progress"])
    server.restart(kill=True)
    assert server.wire().pipeline([("DBSIZE",), ("GET", "a:1")]) == [10_001, b"new"]


def test_dbsize_leaves_out_dropped_keys(wire):
    write(wire, "a:", range(2000), value="x")
    assert wire.pipeline([("EBB", "DROP", "a:"), ("SET", "a:1", 1), ("DBSIZE",)]) == [OK, OK, 1]


def test_a_redis_replica_follows_a_drop_by_a_full_sync(start_ebb, start_peer):
    server = start_ebb()
    server.wire().call("MSET", "a:1", 1, "b:1", 1)
    replica = start_peer("redis7", "--replicaof", "127.0.0.1", str(server.port))
    wait_until(lambda: replica.wire().call("DBSIZE") == 2)
    assert server.wire().call("EBB", "DROP", "a:") == OK
    wait_until(lambda: replica.wire().call("KEYS", "*") == [b"b:1"])


def test_a_drop_needs_a_prefix_that_the_user_covers(ebb, wire):
    assert "FLUSHALL" in wire.call("EBB", "DROP", "").text
    assert "512" in wire.call("EBB", "DROP", "x" * 513).text
    assert wire.call("ACL", "SETUSER", "team", "on", ">secret", "~team:*", "+@all") == OK
    wire.call("AUTH", "team", "secret")
    assert wire.call("EBB", "DROP", "tea").text.startswith("NOPERM")
    assert wire.call("EBB", "DROP", "team:old:") == OK


def test_a_drop_invalidates_tracked_keys_and_ends_a_groups_wait(ebb, wire):
    tracker, reader = ebb.wire(protocol=3), ebb.wire()
    wire.pipeline([("SET", "a:1", 1), ("XGROUP", "CREATE", "a:s", "g", "$", "MKSTREAM")])
    tracker.pipeline([("CLIENT", "TRACKING", "ON"), ("GET", "a:1")])
    reader.send("XREADGROUP", "GROUP", "g", "c", "BLOCK", 0, "STREAMS", "a:s", ">")
    wait_until(lambda: ebb.client().info()["blocked_clients"])
    assert wire.call("EBB", "DROP", "a:") == OK
    assert "invalidate" in str(tracker.read())
    assert isinstance(reader.read(), Error)

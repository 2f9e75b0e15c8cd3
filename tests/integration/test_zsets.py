"""Sorted sets."""
import collections

import pytest

from support import NULL_ARRAY, Error, wait_until


def fill(wire, key, numbers):
    numbers = list(numbers)
    batches = (numbers[start:start + 500] for start in range(0, len(numbers), 500))
    replies = wire.pipeline(["ZADD", key, *(word for n in batch for word in (n, f"m{n}"))] for batch in batches)
    assert sum(replies) == len(numbers)


def wait_for_blocked(client, count):
    wait_until(lambda: client.info("clients")["blocked_clients"] == count)


def test_reply_shapes_follow_the_protocol(ebb):
    old, new = ebb.wire(2), ebb.wire(3)
    fill(old, "z", range(6))
    assert old.call("ZRANGE", "z", 0, 1, "WITHSCORES") == [b"m0", b"0", b"m1", b"1"]
    assert new.call("ZRANGE", "z", 0, 1, "WITHSCORES") == [[b"m0", 0.0], [b"m1", 1.0]]
    assert new.call("ZPOPMAX", "z") == [b"m5", 5.0]
    assert new.call("ZPOPMAX", "z", 1) == [[b"m4", 4.0]]
    assert old.call("ZMPOP", 1, "z", "MAX") == [b"z", [[b"m3", b"3"]]]
    assert new.call("BZPOPMIN", "absent", "z", 0) == [b"z", b"m0", 0.0]
    assert new.call("ZRANK", "z", "m2", "WITHSCORE") == [1, 2.0]
    assert old.call("ZRANK", "z", "absent", "WITHSCORE") == NULL_ARRAY


def test_a_bad_score_changes_nothing(wire):
    wire.call("ZADD", "z", "inf", "a")
    assert wire.call("ZADD", "z", 1, "b", "nan", "c") == Error("ERR value is not a valid float")
    assert wire.call("ZINCRBY", "z", "-inf", "a") == Error("ERR resulting score is not a number (NaN)")
    assert wire.call("ZRANGE", "z", 0, -1, "WITHSCORES") == [b"a", b"inf"]


def test_a_change_keeps_the_ttl_and_a_store_drops_it(wire):
    fill(wire, "z", range(3))
    wire.call("EXPIRE", "z", 1000)
    fill(wire, "z", range(3, 1000))
    assert wire.call("ZREMRANGEBYRANK", "z", 2, -1) == 998
    assert wire.call("TTL", "z") > 0
    assert wire.call("ZUNIONSTORE", "z", 2, "z", "z") == 2
    assert wire.call("TTL", "z") == -1


@pytest.mark.parametrize("low, high", [(0, 19000), (3, 19997), (500, 19999), (5000, 15000)])
def test_removing_most_members_keeps_the_rest(wire, low, high):
    fill(wire, "z", range(20000))
    assert wire.call("ZREMRANGEBYSCORE", "z", low, high) == high - low + 1
    kept = [n for n in range(20000) if not low <= n <= high]
    assert wire.call("ZRANGE", "z", 0, -1) == [b"m%d" % n for n in kept]
    assert wire.call("ZMSCORE", "z", f"m{low}", f"m{kept[-1]}") == [None, b"%d" % kept[-1]]


@pytest.mark.parametrize("count, length, encoding", [(128, 64, "listpack"), (129, 3, "skiplist"), (1, 65, "skiplist")])
def test_encodings_have_the_names_of_redis(client, count, length, encoding):
    client.zadd("z", {str(n).zfill(length): n for n in range(count)})
    assert client.object("encoding", "z") == encoding.encode()


def test_members_may_be_large(wire):
    first, second = b"x" * 3_000_000 + b"a", b"x" * 3_000_000 + b"b"
    assert wire.call("ZADD", "z", 1, second, 1, first, 0, "") == 3
    assert wire.call("ZRANK", "z", second) == 2
    assert wire.call("ZINCRBY", "z", 1, first) == b"2"
    assert wire.call("ZRANGESTORE", "copy", "z", 0, -1) == 3
    assert wire.call("ZRANGE", "copy", 0, -1) == [b"", second, first]


def test_a_scan_misses_nothing_while_the_set_grows_and_shrinks(wire):
    fill(wire, "z", range(1000))
    cursor, seen, rounds = 0, {}, 0
    while cursor != b"0":
        cursor, items = wire.call("ZSCAN", "z", cursor, "COUNT", 100)
        seen.update(zip(items[::2], items[1::2]))
        fill(wire, "z", range(1000, 5000)) if rounds % 2 == 0 else wire.call("ZREMRANGEBYSCORE", "z", 1000, "inf")
        rounds += 1
    assert rounds > 5
    assert seen.items() >= {b"m%d" % n: b"%d" % n for n in range(1000)}.items()


def test_scan_options(wire):
    fill(wire, "z", range(12))
    assert wire.call("ZSCAN", "z", 0, "MATCH", "m1?") == [b"0", [b"m10", b"10", b"m11", b"11"]]
    assert wire.call("ZSCAN", "z", 0, "MATCH", "m1?", "NOSCORES") == [b"0", [b"m10", b"m11"]]
    assert wire.call("ZSCAN", "absent", 7) == [b"0", []]


@pytest.mark.parametrize("length, count", [(10, 3), (200, 5), (200, 150), (10, -30)])
def test_samples_reach_every_member(wire, length, count):
    fill(wire, "z", range(length))
    samples = wire.pipeline([["ZRANDMEMBER", "z", count]] * (60 * length // abs(count)))
    assert all(len(set(sample) if count > 0 else sample) == abs(count) for sample in samples)
    tally = collections.Counter(member for sample in samples for member in sample)
    assert len(tally) == length and max(tally.values()) < 180


def test_a_huge_count_is_refused_or_bounded(wire):
    fill(wire, "z", range(3))
    for count in (-2**63, -2**63 + 1, -10**12):
        assert "out of range" in wire.call("ZRANDMEMBER", "z", count).text
    assert "out of range" in wire.call("ZRANDMEMBER", "z", 2**62, "WITHSCORES").text
    assert len(wire.call("ZRANDMEMBER", "z", 2**63 - 1)) == 3
    assert wire.call("ZRANGE", "z", -2**63, 2**63 - 1) == [b"m0", b"m1", b"m2"]
    assert wire.call("ZRANGEBYSCORE", "z", 0, 9, "LIMIT", 2**63 - 1, 2**63 - 1) == []
    assert wire.call("ZRANGEBYSCORE", "z", 0, 9, "LIMIT", -1, 1) == []
    assert wire.call("ZUNION", 2**63 - 1, "z") == Error("ERR syntax error")
    assert len(wire.call("ZPOPMIN", "z", 2**63 - 1)) == 6


def test_waiters_are_served_in_order(ebb, client):
    commands = [("BZPOPMIN", "other", "z", 0), ("BZPOPMAX", "z", 0), ("BZMPOP", 0, 1, "z", "MIN", "COUNT", 5)]
    waiters = [ebb.wire() for _ in commands]
    for count, (waiter, command) in enumerate(zip(waiters, commands), 1):
        waiter.send(*command)
        wait_for_blocked(client, count)
    fill(ebb.wire(), "z", range(4))
    assert [waiter.read() for waiter in waiters] == [
        [b"z", b"m0", b"0"], [b"z", b"m3", b"3"], [b"z", [[b"m1", b"1"], [b"m2", b"2"]]]]
    assert not client.exists("z")


def test_a_store_wakes_a_waiter_and_a_list_does_not(client, wire):
    wire.send("BZPOPMIN", "z", 0)
    wait_for_blocked(client, 1)
    client.rpush("z", "element")
    client.zadd("source", {"m": 7})
    client.zunionstore("z", ["source"])
    assert wire.read() == [b"z", b"m", b"7"]


def test_a_wait_times_out_and_never_starts_in_a_transaction(wire):
    assert wire.call("BZPOPMAX", "z", 0.01) == NULL_ARRAY
    replies = wire.pipeline([["MULTI"], ["BZPOPMIN", "z", 0], ["BZMPOP", 0, 1, "z", "MIN"], ["EXEC"]])
    assert replies[-1] == [NULL_ARRAY, NULL_ARRAY]


STORES = [("ZUNIONSTORE", "out", 2, "z", "z"), ("ZINTERSTORE", "out", 2, "z", "z"), ("ZDIFFSTORE", "out", 1, "z"),
          ("ZRANGESTORE", "out", "z", 0, -1), ("ZUNIONSTORE", "out", 12, *["z"] * 12, "AGGREGATE", "MIN")]


def test_a_store_without_room_leaves_its_key_as_it_was(client, wire):
    fill(wire, "z", range(100_000))
    wire.call("SET", "out", "old")
    client.config_set("maxmemory-policy", "noeviction")
    client.config_set("maxmemory", client.info("memory")["used_memory"] + 2**19)
    for command in STORES:
        assert wire.call(*command).text.startswith("OOM")
        assert wire.call("GET", "out") == b"old"
    assert wire.call("ZRANGESTORE", "out", "z", 0, 99) == 100


@pytest.mark.parametrize("command", STORES)
def test_a_store_evicts_to_make_its_room(client, wire, command):
    fill(wire, "z", range(50_000))
    wire.pipeline(["SET", n, "x" * 1000, "EX", 1000] for n in range(5000))
    client.config_set("maxmemory-policy", "volatile-random")
    client.config_set("maxmemory", client.info("memory")["used_memory"])
    assert wire.call(*command) == 50_000
    assert 500 < client.info("stats")["evicted_keys"] < 3500


def test_the_log_replays_pops_and_stores(start_ebb):
    server = start_ebb("--appendonly", "yes", "--appendfsync", "always")
    wire, waiter, client = server.wire(), server.wire(), server.client()
    waiter.send("BZMPOP", 0, 2, "absent", "z", "MAX", "COUNT", 2)
    wait_for_blocked(client, 1)
    fill(wire, "z", range(300))
    wire.pipeline([["BZPOPMIN", "absent", "z", 0], ["ZMPOP", 1, "z", "MIN"], ["ZINCRBY", "z", 0.1, "m7"],
                   ["ZUNIONSTORE", "twice", 2, "z", "z"], ["SORT", "z", "ALPHA", "STORE", "l"], ["BLPOP", "l", 0],
                   ["BLMPOP", 0, 1, "l", "RIGHT", "COUNT", 3], ["BLMOVE", "l", "l", "LEFT", "RIGHT", 0]])
    reads = [["ZRANGE", "z", 0, -1, "WITHSCORES"], ["ZRANGE", "twice", 0, -1, "WITHSCORES"], ["LRANGE", "l", 0, -1]]
    before = wire.pipeline(reads)
    assert [len(reply) for reply in before] == [592, 592, 292]
    assert server.restart(kill=True).wire().pipeline(reads) == before

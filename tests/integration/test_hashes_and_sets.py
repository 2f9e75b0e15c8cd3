"""Hashes and sets."""
import pytest

from support import Error, Set, wait_until

NOTIFYING = "--notify-keyspace-events", "EA"
OUT_OF_RANGE = Error("ERR value is out of range")


def listen(server):
    listener = server.wire()
    listener.call("PSUBSCRIBE", "*")
    return listener


def scan(wire, command, *options):
    cursor, items = 0, []
    while cursor != b"0":
        cursor, batch = wire.call(command, "key", cursor, *options)
        items += batch
    return items


def names_of(count, prefix="m"):
    return [f"{prefix}{number}".encode() for number in range(count)]


def fill_hash(wire, fields, key="key"):
    assert wire.call("HSET", key, *(word for field in fields for word in (field, b"=" + field))) == len(fields)


def test_refusals_are_those_of_valkey(wire, start_peer):
    lines = """HSET h a 1 s x i inf; SADD s 1 2; HSET h a; HMSET h a 1 b; HINCRBY h s 1; HINCRBYFLOAT h s 1
        HINCRBYFLOAT h i 1; HRANDFIELD h 1 x; HRANDFIELD h -9223372036854775808; HRANDFIELD h x; HRANDFIELD s
        HRANDFIELD h -9223372036854770000 WITHVALUES; HSCAN h x; HSCAN h 0 COUNT 0; HSCAN none 0 x; SSCAN s 0 NOVALUES
        HEXPIRE h 9 FIELDS 0 a; HEXPIRE h 9 FIELDS 2 a; HEXPIRE h 9 FIELDS 1 a b; HEXPIRE h 9 FIELDS x a
        HEXPIRE h 9 NX XX FIELDS 1 a; HEXPIRE h 9 GT LT FIELDS 1 a; HEXPIRE h -1 FIELDS 1 a; HEXPIRE h x FIELDS 1 a
        HEXPIRE h 9223372036854775807 FIELDS 1 a; HEXPIRE s 9 FIELDS 1 a; HPERSIST h FIELDS 2 a; HGETDEL h FIELDS 0 a
        HGETEX h EX 1 PX 1 FIELDS 1 a; HGETEX h EX 1 PERSIST FIELDS 1 a; HGETEX h KEEPTTL FIELDS 1 a
        HGETEX h EX 1 FIELDS; HSETEX h FIELDS 2 a 1; HSETEX h FIELDS 1 a 1 b; HSETEX h FNX FXX FIELDS 1 a 1
        HSETEX h EX -1 FIELDS 1 a 1; SPOP s -1; SPOP s x; SPOP s 1 2; SRANDMEMBER s 1 2; SINTER none h; SDIFF none h
        SMOVE none h a; SMOVE s h 1; SINTERCARD 0 s; SINTERCARD 2 s; SINTERCARD 1 s LIMIT -1; SINTERCARD 1 s LIMIT
        HSETEX h NX FIELDS 1 a 2; HSETEX none XX FIELDS 1 a 2; EXISTS none; HGETALL h; SMEMBERS s"""
    commands = [command.split() for command in lines.replace("\n", ";").split(";")]
    theirs = start_peer("valkey").wire()
    for command in commands:
        assert wire.call(*command) == theirs.call(*command), command


def test_small_values_keep_the_order_and_encodings_of_redis(wire):
    fill_hash(wire, [b"z", b"a", b"m"], "hash")
    wire.pipeline([("HSET", "hash", "z", "longer"), ("SADD", "set", 5, -2**63, 70000, -1)])
    assert wire.call("HKEYS", "hash") == [b"z", b"a", b"m"]
    assert wire.call("SMEMBERS", "set") == [b"-9223372036854775808", b"-1", b"5", b"70000"]
    for command, encoding in [
        (("HLEN", "hash"), b"listpack"), (("HEXPIRE", "hash", 100, "FIELDS", 1, "a"), b"listpackex"),
        (("HSET", "hash", "a", "v" * 65), b"hashtable"), (("SCARD", "set"), b"intset"),
        (("SADD", "set", "word"), b"listpack"), (("SADD", "set", *range(200)), b"hashtable"),
        (("SADD", "numbers", *range(512)), b"intset"), (("SADD", "numbers", 512), b"hashtable"),
    ]:
        wire.call(*command)
        assert wire.call("OBJECT", "ENCODING", command[1]) == encoding, command


def test_members_and_values_may_be_large(wire):
    name, value = b"n" * 100_000, bytes(range(256)) * 20_000
    assert wire.pipeline([("HSET", "hash", name, value), ("HEXPIRE", "hash", 100, "FIELDS", 1, name),
                          ("SADD", "set", value)]) == [1, [1], 1]
    assert wire.pipeline([("HGETALL", "hash"), ("SRANDMEMBER", "set", -1), ("SPOP", "set")]) == [
        [name, value], [value], value]


@pytest.mark.parametrize("size", [10, 3000])
def test_scans_match_and_honour_their_count(wire, size):
    fields = names_of(size)
    fill_hash(wire, fields)
    assert sorted(scan(wire, "HSCAN", "NOVALUES")) == sorted(fields)
    assert scan(wire, "HSCAN", "MATCH", "m[7]", "COUNT", 100) == [b"m7", b"=m7"]
    assert len(wire.call("HSCAN", "key", 0, "COUNT", 5, "NOVALUES")[1]) < 40
    wire.pipeline([("DEL", "key"), ("SADD", "key", *fields)])
    assert sorted(scan(wire, "SSCAN")) == sorted(fields)


@pytest.mark.parametrize("members", [names_of(20), names_of(20, ""), names_of(3000)], ids=["words", "integers", "many"])
def test_random_members_are_members(ebb, members):
    wire, size = ebb.wire(3), len(members)
    wire.call("SADD", "key", *members)
    for count in 0, 1, 3, size - 1, size, size + 1:
        drawn = wire.call("SRANDMEMBER", "key", count)
        assert len(drawn) == len(set(drawn) & set(members)) == min(count, size)
    assert set(wire.call("SRANDMEMBER", "key", -40 * size)) == set(members)
    popped = [wire.call("SPOP", "key")] + wire.call("SPOP", "key", size // 2).items
    assert sorted(popped + wire.call("SPOP", "key", size).items) == sorted(members)
    assert wire.pipeline([("EXISTS", "key"), ("SPOP", "key"), ("SPOP", "key", 1), ("SRANDMEMBER", "key", -1)]) == [
        0, None, Set([]), []]


def test_random_fields_come_in_pairs_under_resp3(ebb):
    fill_hash(ebb.wire(), [b"f"])
    assert ebb.wire(2).call("HRANDFIELD", "key", -2, "WITHVALUES") == [b"f", b"=f"] * 2
    assert ebb.wire(3).call("HRANDFIELD", "key", -2, "WITHVALUES") == [[b"f", b"=f"]] * 2


def test_a_huge_count_is_refused(wire):
    wire.pipeline([("SADD", "set", 1), ("HSET", "hash", "f", "v" * 1_000_000)])
    assert wire.call("SRANDMEMBER", "set", -2**62) == OUT_OF_RANGE
    assert wire.call("HRANDFIELD", "hash", -100_000, "WITHVALUES") == OUT_OF_RANGE
    assert wire.call("HRANDFIELD", "hash", -1000) == [b"f"] * 1000
    assert wire.call("SRANDMEMBER", "set", 2**63 - 1) == [b"1"]


def let_fields_die(wire, fields):
    """Without touching the hash once they are due."""
    deadline_ms = int(wire.call("TIME")[0]) * 1000 + 1000
    wire.call("HPEXPIREAT", "key", deadline_ms, "FIELDS", len(fields), *fields)
    wait_until(lambda: sum(int(part) / scale for part, scale in zip(wire.call("TIME"), (1e-3, 1e3))) > deadline_ms + 2)


def test_no_command_meets_a_field_that_is_due_but_not_yet_reclaimed(start_ebb):
    wire = start_ebb("--expire-strategy", "lazy").wire()
    dead = names_of(20_000)
    fill_hash(wire, dead + [b"live"])
    let_fields_die(wire, dead)
    for command, reply in [
        (("HLEN",), 1), (("HGETALL",), [b"live", b"=live"]), (("HKEYS",), [b"live"]), (("HVALS",), [b"=live"]),
        (("HRANDFIELD",), b"live"), (("HRANDFIELD", 5), [b"live"]), (("HRANDFIELD", -2), [b"live"] * 2),
        (("HSCAN", 0, "COUNT", 100_000, "NOVALUES"), [b"0", [b"live"]]), (("HMGET", "m1", "m2"), [None, None]),
        (("HEXISTS", "m3"), 0), (("HSTRLEN", "m4"), 0), (("HTTL", "FIELDS", 1, "m5"), [-2]), (("HDEL", "m6"), 0),
        (("HPERSIST", "FIELDS", 1, "m7"), [-2]), (("HEXPIRE", 9, "FIELDS", 1, "m8"), [-2]),
        (("HGETDEL", "FIELDS", 1, "m9"), [None]), (("HSETEX", "FXX", "FIELDS", 1, "m10", "v"), 0),
        (("HSETNX", "m11", "v"), 1), (("HSET", "m12", "v"), 1), (("HINCRBY", "m13", 2), 2),
        (("HSETEX", "KEEPTTL", "FIELDS", 1, "m14", "v"), 1), (("HTTL", "FIELDS", 2, "m13", "m14"), [-1, -1]),
        (("HDEL", "live", "m11", "m12", "m13", "m14"), 5), (("EXISTS",), 0),
    ]:
        assert wire.call(command[0], "key", *command[1:]) == reply, command


def test_fields_are_reclaimed_untouched_and_the_key_goes_with_the_last(start_ebb):
    ebb = start_ebb(*NOTIFYING)
    wire = ebb.wire()
    fill_hash(wire, [b"first", b"last"])
    listener = listen(ebb)
    for field, expected in (b"first", [b"hexpire", b"hexpired"]), (b"last", [b"hexpire", b"hexpired", b"del"]):
        wire.call("HPEXPIRE", "key", 5, "FIELDS", 1, field)
        assert [listener.read()[2].split(b":")[1] for _ in expected] == expected
    assert wire.call("DBSIZE") == 0


def test_relative_ttls_count_down(wire):
    wire.pipeline([("HSETEX", "key", "EX", 1000, "FIELDS", 2, "a", 1, "b", 2), ("HINCRBYFLOAT", "key", "a", "0.5"),
                   ("HPEXPIRE", "key", 500_000, "FIELDS", 1, "b")])
    assert 900 < wire.call("HTTL", "key", "FIELDS", 1, "a")[0] <= 1000
    assert 400_000 < wire.call("HPTTL", "key", "FIELDS", 1, "b")[0] <= 500_000


def contents(wire):
    fields = sorted(wire.call("HKEYS", "key"))
    listed = "FIELDS", len(fields), *fields
    return (fields, wire.call("HMGET", "key", *fields), wire.call("HPEXPIRETIME", "key", *listed),
            sorted(wire.call("SMEMBERS", "set")))


def test_the_log_replays_what_depended_on_time_or_chance(start_ebb):
    ebb = start_ebb("--appendonly", "yes", "--save", "", "--expire-strategy", "lazy")
    wire, dead = ebb.wire(), names_of(5000)
    fill_hash(wire, dead + names_of(6, "live"))
    let_fields_die(wire, dead)
    replies = wire.pipeline(line.split() for line in [
        "HSETNX key m1 new", "HINCRBY key m2 5", "HSETEX key FNX KEEPTTL FIELDS 1 m3 new", "HPERSIST key FIELDS 1 m4",
        "HEXPIRE key 900 FIELDS 4 m5 m2 live0 live1", "HINCRBYFLOAT key m2 0.1", "HGETEX key PERSIST FIELDS 1 live0",
        "HGETEX key EX 800 FIELDS 1 live2", "HSETEX key EX 700 FIELDS 1 m6 new", "HSETEX key PX 0 FIELDS 1 live3 new",
        "HEXPIRE key 0 FIELDS 1 live4", "HGETDEL key FIELDS 1 live5", "SADD set " + " ".join(map(str, range(3000))),
        "SPOP set", "SPOP set 2500", "SADD emptied 1 2", "SPOP emptied 5",
    ])
    assert not any(isinstance(reply, Error) for reply in replies)
    before = contents(wire)
    assert before[0] == [b"live0", b"live1", b"live2", b"m1", b"m2", b"m3", b"m6"]
    wire = ebb.restart().wire()
    assert contents(wire) == before
    assert wire.call("EXISTS", "emptied") == 0


def test_a_store_that_does_not_fit_leaves_its_destination(start_ebb):
    ebb = start_ebb()
    wire, members = ebb.wire(), [b"%0200d" % number for number in range(20_000)]
    wire.pipeline([("SADD", "big", *members[start:start + 100]) for start in range(0, len(members), 100)])
    wire.pipeline([("SADD", "small", members[0]), ("SET", "destination", "old")])
    wire.call("CONFIG", "SET", "maxmemory", ebb.client().info("memory")["used_memory"] + 6_000_000)
    assert wire.call("SUNIONSTORE", "copy", "big", "big") == len(members)
    assert wire.call("SINTERSTORE", "shared", "big", "small") == 1
    assert wire.pipeline([("SUNIONSTORE", number, "big") for number in range(10)])[-1].text.startswith("OOM")
    assert wire.call("SDIFFSTORE", "destination", "big", "small").text.startswith("OOM")
    assert wire.call("GET", "destination") == b"old"

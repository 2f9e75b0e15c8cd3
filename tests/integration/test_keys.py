"""Commands on keys of any type, and on whole databases."""
import pytest

from support import OK, Error, Status

FAR_S = 4_000_000_000
MAKERS = {
    "string": lambda key, size: ("SET", key, "x" * size * 20),
    "list": lambda key, size: ("RPUSH", key, *range(size)),
    "set": lambda key, size: ("SADD", key, *(f"m{i}" for i in range(size))),
    "hash": lambda key, size: ("HSET", key, *range(2 * size)),
    "zset": lambda key, size: ("ZADD", key, *range(2 * size)),
}
READERS = {"string": ("GET",), "list": ("LRANGE", 0, -1), "set": ("SMEMBERS",), "hash": ("HGETALL",),
           "zset": ("ZRANGE", 0, -1)}


def describe(wire, key):
    kind = wire.call("TYPE", key).text
    name, *arguments = READERS[kind]
    return kind, sorted(wire.call(name, key, *arguments)), wire.call("EXPIRETIME", key)


@pytest.mark.parametrize("kind", MAKERS)
def test_value_and_deadline_travel_with_rename_copy_and_move(wire, kind):
    for size in 3, 3000:
        wire.pipeline([("FLUSHALL",), ("SELECT", 0), MAKERS[kind]("a", size), ("EXPIREAT", "a", FAR_S)])
        before = describe(wire, "a")
        wire.call("SET", "a longer name", "old")
        assert wire.call("RENAME", "a", "a longer name") == OK
        assert wire.call("COPY", "a longer name", "b") == 1
        assert wire.call("DEL", "a", "a longer name") == 1
        assert wire.pipeline([("MOVE", "b", 1), ("DBSIZE",), ("SELECT", 1)]) == [1, 0, OK]
        assert describe(wire, "b") == before


def test_targets_that_exist(wire):
    wire.pipeline([("MSET", "a", 1, "b", 2), ("EXPIRE", "b", 100)])
    assert wire.pipeline([("RENAMENX", "a", "b"), ("RENAMENX", "a", "a"), ("RENAME", "a", "a")]) == [0, 0, OK]
    assert wire.pipeline([("COPY", "a", "b"), ("COPY", "a", "b", "REPLACE"), ("TTL", "b")]) == [0, 1, -1]
    assert wire.pipeline([("COPY", "a", "a", "DB", 2), ("MOVE", "a", 2), ("EXISTS", "a", "a", "c")]) == [1, 0, 2]
    assert wire.call("RENAME", "absent", "a") == Error("ERR no such key")
    assert wire.call("MOVE", "a", 0) == Error("ERR source and destination objects are the same")
    assert wire.call("COPY", "a", "c", "DB", 16) == Error("ERR DB index is out of range")


def test_swapdb_and_flush(wire):
    wire.pipeline([("SET", "a", 0), ("SELECT", 1), ("SET", "b", 1)])
    assert wire.pipeline([("SWAPDB", 0, 1), ("KEYS", "*"), ("RANDOMKEY",)]) == [OK, [b"a"], b"a"]
    assert wire.call("SWAPDB", 99, "x") == Error("ERR invalid second DB index")
    assert wire.call("FLUSHDB", "later") == Error("ERR syntax error")
    assert wire.pipeline([("FLUSHDB", "ASYNC"), ("RANDOMKEY",), ("SELECT", 0), ("DBSIZE",)]) == [OK, None, OK, 1]
    assert wire.pipeline([("FLUSHALL",), ("DBSIZE",)]) == [OK, 0]


def test_scan_returns_each_lasting_key_once_while_the_database_grows_and_shrinks(wire):
    lasting = [b"keep:%d" % i for i in range(2000)]
    wire.pipeline(("SET", key, 1) for key in lasting)
    seen, cursor, step = [], b"0", 0
    while step == 0 or cursor != b"0":
        cursor, keys = wire.call("SCAN", cursor, "MATCH", "keep:*", "COUNT", 200)
        seen += keys
        others = [f"other:{step % 8}:{i}" for i in range(1000)]
        wire.call(*(("MSET", *(word for key in others for word in (key, 1))) if step < 8 else ("DEL", *others)))
        step += 1
    assert sorted(seen) == sorted(lasting)


def test_scan_options(wire):
    wire.pipeline(make(kind, 1) for kind, make in MAKERS.items())
    assert wire.call("SCAN", 0, "TYPE", "ZSET", "COUNT", 2**62) == [b"0", [b"zset"]]
    assert sorted(wire.call("KEYS", "*s[e]t")) == [b"set", b"zset"]
    assert wire.call("SCAN", 2**64 - 1) == [b"0", []]
    assert wire.call("SCAN", "+00", "TYPE", "zset") == [b"0", [b"zset"]]
    assert wire.call("SCAN", "x") == Error("ERR invalid cursor")
    assert wire.call("SCAN", 0, "COUNT", 0) == Error("ERR syntax error")
    assert wire.call("SCAN", 0, "NOVALUES") == Error("ERR NOVALUES option can only be used in HSCAN")


def test_object(wire):
    wire.call("MSET", "int", 12, "embstr", "short", "raw", "x" * 45)
    for name in b"int", b"embstr", b"raw":
        assert wire.call("OBJECT", "ENCODING", name) == name
    assert wire.pipeline([("OBJECT", "ENCODING", "absent"), ("TYPE", "absent")]) == [None, Status("none")]
    assert wire.call("OBJECT", "IDLETIME", "int") >= 0
    assert "LFU maxmemory policy is not selected" in wire.call("OBJECT", "FREQ", "int").text


def test_only_uses_raise_the_frequency(start_ebb):
    wire = start_ebb("--maxmemory-policy", "allkeys-lfu", "--lfu-log-factor", 0, "--lfu-decay-time", 0).wire()
    wire.call("SET", "k", 1)
    first = wire.call("OBJECT", "FREQ", "k")
    wire.pipeline([("EXISTS", "k"), ("TYPE", "k"), ("TTL", "k"), ("GET", "k"), ("TOUCH", "k")])
    assert wire.call("OBJECT", "FREQ", "k") == first + 2


def test_notifications(start_ebb):
    ebb = start_ebb("--notify-keyspace-events", "EA")
    wire, listener = ebb.wire(), ebb.wire()
    listener.call("PSUBSCRIBE", "__keyevent@*")
    for command, events in [
        ("SETEX a 100 1", "0 set a, 0 expire a"), ("SET a 1 NX", ""), ("INCR a", "0 incrby a"),
        ("APPEND a 1", "0 append a"), ("GETEX a PERSIST", "0 persist a"), ("PERSIST a", ""),
        ("SETBIT a 0 0", ""), ("SETBIT a 0 1", "0 setbit a"), ("SETRANGE a 0 x", "0 setrange a"),
        ("RENAME a b", "0 rename_from a, 0 rename_to b"), ("COPY b c DB 1", "1 copy_to c"),
        ("MOVE b 1", "0 move_from b, 1 move_to b"), ("MSET a 1 b 2", "0 set a, 0 set b"),
        ("EXPIRE a -1", "0 expired a"), ("GETDEL b", "0 del b"), ("DEL b", ""), ("SET end 1", "0 set end"),
    ]:
        wire.call(*command.split())
        for db, event, key in map(str.split, filter(None, events.split(", "))):
            assert listener.read()[2:] == [f"__keyevent@{db}__:{event}".encode(), key.encode()], command


@pytest.mark.parametrize("change, expected", [
    ([("DEL", "k")], None),
    ([("FLUSHALL",), ("SET", "other", "x")], None),
    ([("SELECT", 1)], b"elsewhere"),
    ([("SWAPDB", 0, 1)], b"elsewhere"),
    ([("RENAME", "k", "j")], None),
    ([("MSET", *range(1000))], b"here"),
    ([("APPEND", "k", "!" * 100)], b"here" + b"!" * 100),
])
def test_a_read_sees_what_its_own_pipeline_did_after_the_prefetch(wire, change, expected):
    wire.pipeline([("SELECT", 1), ("SET", "k", "elsewhere"), ("SELECT", 0), ("SET", "k", "here")])
    assert wire.pipeline([*change, ("GET", "k")])[-1] == expected

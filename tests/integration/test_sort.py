"""SORT and SORT_RO."""
import pytest

from support import Error


def test_patterns_name_strings_and_fields(wire):
    wire.pipeline([["RPUSH", "l", "a", "b", "c"], ["MSET", "w:a", 2, "w:b", -1], ["HSET", "h:a", "f", "x"]])
    assert wire.call("SORT", "l", "BY", "w:*", "GET", "#", "GET", "h:*->f") == [b"b", None, b"c", None, b"a", b"x"]
    assert wire.call("SORT", "l", "BY", "w:*", "ALPHA", "DESC") == [b"a", b"b", b"c"]
    assert wire.call("SORT", "l") == Error("ERR One or more scores can't be converted into double")
    for text in "", " 1":
        assert wire.pipeline([["RPUSH", text, text], ["SORT", text]])[1] == wire.call("SORT", "l")
    assert wire.call("SORT_RO", "l", "STORE", "out") == Error("ERR syntax error")


@pytest.mark.parametrize("by", ["nosort", "absent:*"])
def test_what_is_stored_from_a_set_does_not_depend_on_its_order(wire, by):
    members = [b"m%d" % n for n in range(1000)]
    wire.call("SADD", "s", *members)
    assert wire.call("SORT", "s", "BY", by, "ALPHA", "STORE", "out") == 1000
    assert wire.call("LRANGE", "out", 0, -1) == sorted(members)


def test_an_unsorted_set_can_be_read_in_parts(wire):
    wire.call("SADD", "s", *range(1000))
    parts = wire.pipeline(["SORT", "s", "BY", "nosort", "LIMIT", start, 300] for start in range(0, 1200, 300))
    assert sorted(int(member) for part in parts for member in part) == list(range(1000))


def test_a_store_replaces_its_own_source_and_drops_the_ttl(wire):
    wire.pipeline([["RPUSH", "l", 3, 1, 2], ["EXPIRE", "l", 1000]])
    assert wire.call("SORT", "l", "LIMIT", 1, 2**63 - 1, "STORE", "l") == 2
    assert wire.pipeline([["LRANGE", "l", 0, -1], ["TTL", "l"]]) == [[b"2", b"3"], -1]
    assert wire.call("SORT", "absent", "STORE", "l") == 0
    assert wire.call("EXISTS", "l") == 0


def test_a_store_without_room_leaves_its_key_as_it_was(client, wire):
    wire.pipeline([["RPUSH", "l", *[1] * 1000], ["SET", "big:1", "x" * 100_000], ["SET", "out", "old"]])
    client.config_set("maxmemory-policy", "noeviction")
    client.config_set("maxmemory", client.info("memory")["used_memory"] + 2**22)
    assert wire.call("SORT", "l", "GET", "big:*", "STORE", "out").text.startswith("OOM")
    assert wire.call("GET", "out") == b"old"

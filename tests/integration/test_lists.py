"""Lists. The clients that wait for them are in test_blocking.py."""
import pytest


def test_a_change_keeps_the_ttl(wire):
    wire.pipeline([["RPUSH", "l", "a"], ["EXPIRE", "l", 1000], ["RPUSH", "l", *range(10000)], ["LTRIM", "l", 0, 0]])
    assert wire.call("LMOVE", "l", "l", "LEFT", "RIGHT") == b"a"
    assert wire.call("TTL", "l") > 0


@pytest.mark.parametrize("count", [1, 70, 9000])
def test_a_long_list_is_trimmed_to_its_middle(wire, count):
    wire.pipeline([["RPUSH", "l", *range(20000)], ["LTRIM", "l", 7000, 7000 + count - 1]])
    assert wire.call("LRANGE", "l", 0, -1) == [b"%d" % n for n in range(7000, 7000 + count)]


def test_elements_may_be_large(wire):
    large = b"x" * 3_000_000
    wire.call("RPUSH", "l", "a", large, "b")
    assert wire.call("LINSERT", "l", "AFTER", large, large + b"y") == 4
    assert wire.call("LREM", "l", 0, large) == 1
    assert wire.call("LRANGE", "l", 0, -1) == [b"a", large + b"y", b"b"]


def test_a_move_without_room_leaves_both_keys_as_they_were(client, wire):
    wire.pipeline([["RPUSH", "from", "x" * 2**23], ["RPUSH", "to", "old"]])
    client.config_set("maxmemory-policy", "noeviction")
    client.config_set("maxmemory", 12 * 2**20)
    assert wire.call("RPOPLPUSH", "from", "to").text.startswith("OOM")
    assert wire.pipeline([["LLEN", "from"], ["LRANGE", "to", 0, -1]]) == [1, [b"old"]]

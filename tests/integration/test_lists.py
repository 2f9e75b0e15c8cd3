"""Lists, and the clients that wait for them."""
import pytest

from support import NULL_ARRAY, Error, wait_until


@pytest.fixture
def block(ebb, client):
    """block(command...) returns a new connection that is waiting in that command."""
    def start(*command):
        before = client.info("clients")["blocked_clients"]
        wire = ebb.wire()
        wire.send(*command)
        wait_until(lambda: client.info("clients")["blocked_clients"] > before)
        return wire
    return start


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


def test_waiters_are_served_in_order_after_the_whole_push(block, client):
    waiters = [block("BLPOP", "other", "l", 0), block("BRPOP", "l", 0), block("BLMPOP", 0, 1, "l", "LEFT", "COUNT", 9)]
    assert client.lpush("l", "a", "b", "c", "d") == 4
    assert [waiter.read() for waiter in waiters] == [[b"l", b"d"], [b"l", b"a"], [b"l", [b"c", b"b"]]]
    assert not client.exists("l")


def test_a_move_wakes_the_next_waiter(block, client):
    waiters = [block("BLMOVE", "a", "b", "LEFT", "LEFT", 0), block("BRPOPLPUSH", "b", "c", 0), block("BLPOP", "c", 0)]
    client.rpush("a", "x")
    assert [waiter.read() for waiter in waiters] == [b"x", b"x", [b"c", b"x"]]


def test_a_move_to_a_wrong_type_leaves_the_element_to_the_next_waiter(block, client):
    client.set("string", "x")
    mover, popper = block("BRPOPLPUSH", "l", "string", 0), block("BLPOP", "l", 0)
    client.rpush("l", "x")
    assert mover.read().text.startswith("WRONGTYPE")
    assert popper.read() == [b"l", b"x"]


def test_a_push_that_its_transaction_undoes_wakes_nobody(block, wire):
    waiter = block("BLPOP", "l", 0)
    wire.pipeline([["MULTI"], ["RPUSH", "l", "gone"], ["DEL", "l"], ["EXEC"], ["RPUSH", "l", "kept"]])
    assert waiter.read() == [b"l", b"kept"]


@pytest.mark.parametrize("commands", [
    [["RPUSH", "other", 1], ["RENAME", "other", "l"]],
    [["RPUSH", "other", 1], ["COPY", "other", "l"]],
    [["SADD", "other", 1], ["SORT", "other", "STORE", "l"]],
    [["SELECT", 1], ["RPUSH", "l", 1], ["MOVE", "l", 0]],
    [["SELECT", 1], ["RPUSH", "l", 1], ["SWAPDB", 0, 1]],
], ids=lambda commands: commands[-1][0])
def test_a_list_that_arrives_whole_wakes_a_waiter(block, wire, commands):
    waiter = block("BLPOP", "l", 0)
    wire.pipeline(commands)
    assert waiter.read() == [b"l", b"1"]


def test_a_waiter_that_has_left_takes_nothing(block, client):
    block("BLPOP", "l", 0).close()
    wait_until(lambda: client.info("clients")["blocked_clients"] == 0)
    client.rpush("l", "x")
    assert client.llen("l") == 1


def test_timeouts(wire):
    assert wire.pipeline([["BLPOP", "l", 0.01], ["ECHO", "next"]]) == [NULL_ARRAY, b"next"]
    assert wire.call("BLPOP", "l", -1) == Error("ERR timeout is negative")
    assert wire.call("BLPOP", "l", "1e30") == Error("ERR timeout is out of range")

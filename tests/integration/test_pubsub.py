"""Channels, patterns, shard channels and keyspace notifications."""
import pytest

from support import OK, Error, Push, Status, wait_until


def messages_so_far(listener):
    listener.send("PING")
    return list(iter(listener.read, [b"pong", b""]))


def test_a_message_reaches_each_subscription_once(ebb, wire):
    both, shard = ebb.wire(), ebb.wire()
    assert both.pipeline([("SUBSCRIBE", "news"), ("SUBSCRIBE", "news"), ("PSUBSCRIBE", "n?w*")]) == [
        [b"subscribe", b"news", 1], [b"subscribe", b"news", 1], [b"psubscribe", b"n?w*", 2]]
    assert shard.call("SSUBSCRIBE", "news") == [b"ssubscribe", b"news", 1]
    assert wire.pipeline([("SELECT", 5), ("PUBLISH", "news", b"\r\n\0"), ("PUBLISH", "now", 2), ("PUBLISH", "old", 3),
                          ("SPUBLISH", "news", 4)]) == [OK, 2, 1, 0, 1]
    assert messages_so_far(both) == [[b"message", b"news", b"\r\n\0"], [b"pmessage", b"n?w*", b"news", b"\r\n\0"],
                                     [b"pmessage", b"n?w*", b"now", b"2"]]
    assert messages_so_far(shard) == [[b"smessage", b"news", b"4"]]


def test_messages_of_any_size_arrive_in_order(ebb, wire):
    listeners = [ebb.wire() for _ in range(3)]
    for listener in listeners:
        listener.call("SUBSCRIBE", "c")
    sent = [b"%d" % number * (100_000 if number % 400 == 1 else number % 7) for number in range(2000)]
    assert set(wire.pipeline(("PUBLISH", "c", message) for message in sent)) == {3}
    for listener in listeners:
        assert [message[2] for message in messages_so_far(listener)] == sent


def test_a_resp2_subscriber_may_do_nothing_else_until_it_has_left_all(wire):
    wire.pipeline([("SUBSCRIBE", "a"), ("SSUBSCRIBE", "b")])
    assert wire.call("UNSUBSCRIBE") == [b"unsubscribe", b"a", 0]
    assert wire.call("GET", "k").text.startswith("ERR Can't execute 'get'")
    assert wire.pipeline([("PUNSUBSCRIBE",), ("SUNSUBSCRIBE",), ("PING",)]) == [
        [b"punsubscribe", None, 0], [b"sunsubscribe", b"b", 0], Status("PONG")]


def test_a_resp3_subscriber_gets_its_own_messages_between_replies(ebb):
    wire = ebb.wire(3)
    assert wire.call("SUBSCRIBE", "c") == Push([b"subscribe", b"c", 1])
    message = Push([b"message", b"c", b"x"])
    assert [wire.call("PUBLISH", "c", "x"), wire.read()] == [1, message]
    assert wire.pipeline([("MULTI",), ("PUBLISH", "c", "x"), ("GET", "k"), ("EXEC",)])[-1] == [1, None]
    assert wire.read() == message
    assert [wire.call("EVAL", "return {redis.call('publish', 'c', 'x'), 2}", 0), wire.read()] == [[1, 2], message]


def test_messages_come_while_replies_are_off_or_a_command_waits(ebb, wire):
    listener = ebb.wire(3)
    listener.call("SUBSCRIBE", "c")
    for command in ("CLIENT", "REPLY", "OFF"), ("BLPOP", "never", 0):
        listener.send(*command)
        wait_until(lambda: f"cmd={command[0].lower()}".encode() in wire.call("CLIENT", "LIST", "TYPE", "pubsub"))
        wire.call("PUBLISH", "c", "x")
        assert listener.read() == Push([b"message", b"c", b"x"])


@pytest.mark.parametrize("ending", [None, "RESET", "QUIT"])
def test_subscriptions_end_with_their_session(ebb, wire, ending):
    census = [("PUBSUB", "CHANNELS"), ("PUBSUB", "NUMPAT"), ("PUBSUB", "SHARDNUMSUB", "s"), ("PUBLISH", "other", "x")]
    listener = ebb.wire()
    listener.pipeline([("SUBSCRIBE", "c"), ("PSUBSCRIBE", "c*"), ("SSUBSCRIBE", "s")])
    assert wire.pipeline(census) == [[b"c"], 1, [b"s", 1], 0]
    listener.send(ending) if ending else listener.close()
    wait_until(lambda: wire.pipeline(census) == [[], 0, [b"s", 0], 0])


def test_the_letters_choose_channels_and_classes(ebb, wire):
    listener = ebb.wire()
    listener.call("PSUBSCRIBE", "*")
    writes = [line.split() for line in ["FLUSHALL", "GET k", "SET k 1", "DEL k", "RPUSH l 1", "SADD s 1", "HSET h f 1",
                                        "ZADD z 1 m"]]
    for letters, expected in [("", ""), ("A", ""), ("KE", ""), ("E$", "set"), ("Eg", "del"), ("Elz", "rpush zadd"),
                              ("Esh", "sadd hset"), ("Em", "keymiss"), ("En", "new new new new new"),
                              ("EA", "set del rpush sadd hset zadd")]:
        wire.pipeline([("CONFIG", "SET", "notify-keyspace-events", letters), *writes])
        assert [message[2].decode() for message in messages_so_far(listener)] == [
            f"__keyevent@0__:{event}" for event in expected.split()], letters
    wire.pipeline([("CONFIG", "SET", "notify-keyspace-events", "$EK"), ("SELECT", 12), ("SET", b"\0:\n", 1)])
    assert [message[2:] for message in messages_so_far(listener)] == [
        [b"__keyspace@12__:\0:\n", b"set"], [b"__keyevent@12__:set", b"\0:\n"]]
    assert isinstance(wire.call("CONFIG", "SET", "notify-keyspace-events", "E?"), Error)
    assert wire.call("CONFIG", "GET", "notify-keyspace-events")[1] == b"$KE"


def test_an_expiry_is_announced_before_the_write_that_finds_it(start_ebb):
    ebb = start_ebb("--expire-strategy", "lazy", "--notify-keyspace-events", "KA")
    wire, listener = ebb.wire(), ebb.wire()
    wire.pipeline([("SET", "k", 1, "PX", 1), ("BLPOP", "never", 0.01)])
    listener.call("SUBSCRIBE", "__keyspace@0__:k")
    wire.call("RPUSH", "k", "x")
    assert [message[2] for message in messages_so_far(listener)] == [b"expired", b"rpush"]

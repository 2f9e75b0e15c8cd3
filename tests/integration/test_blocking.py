"""Clients that wait for a list or a sorted set."""
from random import Random

import pytest

from support import NULL_ARRAY, OK, Error, Status, encode, wait_until

WAITS = ["BLPOP k {}", "BRPOP other k {}", "BLMPOP {} 1 k LEFT", "BLMOVE k to LEFT LEFT {}", "BRPOPLPUSH k to {}",
         "BZPOPMIN k {}", "BZPOPMAX other k {}", "BZMPOP {} 1 k MIN"]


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


@pytest.mark.parametrize("protocol, nothing", [(2, NULL_ARRAY), (3, None)])
def test_every_wait_ends_by_its_timeout_or_by_request(ebb, wire, client, protocol, nothing):
    waiter = ebb.wire(protocol)
    waiter_id = waiter.call("CLIENT", "ID")
    assert wire.call("CLIENT", "UNBLOCK", waiter_id) == 0
    for wait in WAITS:
        assert waiter.call(*wait.format(0.0001).split()) == nothing, wait
        for how, reply in ("TIMEOUT", nothing), ("ERROR", Error("UNBLOCKED client unblocked via CLIENT UNBLOCK")):
            waiter.send(*wait.format(10**9).split())
            wait_until(lambda: wire.call("CLIENT", "UNBLOCK", waiter_id, how))
            assert waiter.read() == reply, wait
    info = client.info("clients")
    assert info["blocked_clients"] == info["clients_in_timeout_table"] == info["total_blocking_keys"] == 0


def test_a_timeout_is_never_early_and_leaves_the_others_waiting(block, wire):
    patient = block("BLPOP", "l", 0)
    start, reply, end = wire.pipeline([["TIME"], ["BLPOP", "l", 0.2], ["TIME"]])
    assert reply == NULL_ARRAY and int(end[0]) - int(start[0]) + (int(end[1]) - int(start[1])) / 1e6 > 0.198
    wire.call("RPUSH", "l", "x")
    assert patient.read() == [b"l", b"x"]


def test_the_timeout_of_a_wait_that_was_served_does_not_end_the_next(block, wire):
    waiter = block("BLPOP", "l", 0)
    waiter.send_bytes(encode("BLPOP", "l", 0.05) + encode("BLPOP", "next", 0))
    wire.pipeline([["RPUSH", "l", "a", "b"], ["BLPOP", "never", 0.2], ["RPUSH", "next", "c"]])
    assert [waiter.read() for _ in range(3)] == [[b"l", b"a"], [b"l", b"b"], [b"next", b"c"]]


def test_nothing_waits_inside_a_transaction_or_a_script(wire):
    for wait in WAITS:
        words = wait.format(0).split()
        moves = "to" in words
        assert wire.pipeline([["MULTI"], words, ["EXEC"]])[-1] == [None if moves else NULL_ARRAY], wait
        assert wire.call("EVAL", "return redis.call(unpack(ARGV))", 0, *words) is None, wait


def test_a_script_s_pushes_are_served_after_it_from_the_first_key_named(block, wire):
    waiter = block("BLPOP", "a", "b", 0)
    assert wire.call("EVAL", "redis.call('rpush', 'b', 1) redis.call('rpush', 'a', 2) return redis.call('llen', 'b')",
                     0) == 1
    assert waiter.read() == [b"a", b"2"]
    assert wire.call("KEYS", "*") == [b"b"]


def test_a_waiter_is_served_before_the_pusher_s_next_command(block, wire):
    waiter = block("BLPOP", "l", "l", 0)
    assert wire.pipeline([["RPUSH", "l", "a", "b"], ["LPOP", "l"]]) == [2, b"b"]
    assert waiter.read() == [b"l", b"a"]


def test_a_wait_outlasts_other_types_databases_and_flushes(block, wire):
    waiter = block("BLPOP", "l", 0)
    wire.pipeline([["SET", "l", 1], ["FLUSHALL"], ["ZADD", "l", 1, "m"], ["DEL", "l"], ["SELECT", 1],
                   ["RPUSH", "l", "elsewhere"], ["SELECT", 0], ["RPUSH", "l", "here"]])
    assert waiter.read() == [b"l", b"here"]


def test_a_list_that_arrives_expired_wakes_nobody(start_ebb):
    ebb = start_ebb("--expire-strategy", "lazy")
    waiter, wire, client = ebb.wire(), ebb.wire(), ebb.client()
    waiter.send("BLPOP", "l", 0)
    wait_until(lambda: client.info("clients")["blocked_clients"])
    wire.pipeline([["SELECT", 1], ["RPUSH", "l", "dead"], ["PEXPIRE", "l", 1], ["BLPOP", "never", 0.01],
                   ["SWAPDB", 0, 1], ["SELECT", 0], ["RPUSH", "l", "live"]])
    assert waiter.read() == [b"l", b"live"]


def test_a_long_pipeline_goes_on_after_a_wait(block, wire):
    waiter = block("BLPOP", "l", 0)
    waiter.send_bytes(encode("INCR", "n") * 3000)
    assert wire.pipeline([["GET", "n"], ["RPUSH", "l", "x"]]) == [None, 1]
    assert [waiter.read() for _ in range(3001)] == [[b"l", b"x"], *range(1, 3001)]


def test_a_waiter_that_leaves_with_commands_pending_takes_nothing(block, client):
    leaver, stayer = block("BLPOP", "l", 0), block("BLPOP", "l", 0)
    leaver.send_bytes(encode("LPOP", "l") * 100)
    leaver.close()
    wait_until(lambda: client.info("clients")["blocked_clients"] == 1)
    client.rpush("l", "a", "b")
    assert stayer.read() == [b"l", b"a"] and client.llen("l") == 1


def test_a_move_that_was_waited_for_fails_a_watch_on_its_destination(block, ebb, wire):
    mover, watcher = block("BLMOVE", "from", "to", "LEFT", "LEFT", 0), ebb.wire()
    assert watcher.pipeline([["WATCH", "to"], ["MULTI"], ["PING"]]) == [OK, OK, Status("QUEUED")]
    wire.call("RPUSH", "from", "x")
    assert mover.read() == b"x" and watcher.call("EXEC") == NULL_ARRAY


def play_rounds(server):
    """Random waiters, and then random writes: what each waiter got, and the notifications in their order."""
    random, outcomes = Random(1), []
    wire, listener, client = server.wire(), server.wire(), server.client()
    waiters = [server.wire() for _ in range(6)]
    ids = [waiter.call("CLIENT", "ID") for waiter in waiters]
    wire.call("CONFIG", "SET", "notify-keyspace-events", "EA")
    listener.call("PSUBSCRIBE", "*")

    def fill_in(form):
        return [random.choice({"l": "abc", "z": "xy", "n": "123"}.get(word, [word])) for word in form.split()]

    for _ in range(60):
        for count, waiter in enumerate(waiters, 1):
            waiter.send(*fill_in(random.choice([
                "BLPOP l l 0", "BRPOP l 0", "BLMOVE l l LEFT RIGHT 0", "BRPOPLPUSH l l 0",
                "BLMPOP 0 2 l l LEFT COUNT n", "BZPOPMIN z z 0", "BZPOPMAX z 0", "BZMPOP 0 1 z MAX COUNT n"])))
            wait_until(lambda: client.info("clients")["blocked_clients"] == count)
        writes = [fill_in(random.choice(["RPUSH l n", "LPUSH l n n n", "ZADD z n n n n", "RPOPLPUSH l l", "RPOP l",
                                         "ZUNIONSTORE z 1 z"])) for _ in range(4)]
        outcomes += wire.pipeline([["MULTI"], *writes, ["EXEC"]] if random.random() < 0.5 else writes)
        outcomes += wire.pipeline([*(["CLIENT", "UNBLOCK", each] for each in ids), ["FLUSHDB"], ["PUBLISH", "end", ""]])
        outcomes += [waiter.read() for waiter in waiters]
        outcomes += iter(lambda: listener.read()[2:], [b"end", b""])
    return outcomes


def test_random_waiters_are_served_as_by_valkey(ebb, start_peer):
    assert play_rounds(ebb) == play_rounds(start_peer("valkey"))

"""Large unions, sorts and restores, which are worked out in the background, unlike inside MULTI."""
import random
import socket

import pytest

from support import OK, Error, wait_until
from support.memory import MB, cap
from support.replicas import NO_DELAY, catch_up, follow
from support.wire import encode

DEBUG = ("--enable-debug-command", "yes")
MANY = " ".join(f"s{number}" for number in range(12))
FEW_MEMBERS = " ".join(f"t{number}" for number in range(40))


def fill(wire):
    chance = random.Random(1)
    for number in range(12):
        wire.call("SADD", f"s{number}", *chance.sample(range(30000), 6000 if number < 2 else 600))
    wire.pipeline(("SADD", f"t{number}", number) for number in range(40))
    for key in "yz":
        members = chance.sample(range(30000), 6000)
        wire.call("ZADD", key, *(word for member in members for word in (member % 50, member)))
    wire.call("RPUSH", "l", *(chance.randrange(-999, 999) / 4 for _ in range(9000)))


def at_once(wire, *command):
    return wire.pipeline([("MULTI",), command, ("EXEC",)])[2][0]


def in_background(client):
    info = client.info("stats")
    return info["prepared_writes"] + info["long_replies"]


def test_replies_and_stored_results_are_those_of_a_transaction(start_ebb):
    ebb = start_ebb(*DEBUG)
    wire, client = ebb.wire(), ebb.client()
    fill(wire)
    for command in ("SUNION s0 s1 none", f"SUNION {MANY}", "SINTER s0 s1", "SDIFF s0 s1", f"SDIFF s0 {FEW_MEMBERS}",
                    "SINTERCARD 2 s0 s1", "SINTERCARD 2 s0 s1 LIMIT 1000", "ZUNION 3 y z s0 WEIGHTS 1 2 3 WITHSCORES",
                    f"ZUNION 12 {MANY} WITHSCORES", "ZINTER 2 y z AGGREGATE MAX WITHSCORES", "ZDIFF 2 y z",
                    f"ZDIFF 41 y {FEW_MEMBERS}", "ZINTERCARD 2 y z", "SORT l", "SORT l ALPHA DESC LIMIT 300 7",
                    "SORT_RO s0 DESC", "SORT z LIMIT 0 3"):
        before = in_background(client)
        got, expected = wire.call(*command.split()), at_once(wire, *command.split())
        if command.split()[0] in ("SUNION", "SINTER", "SDIFF"):
            got, expected = sorted(got), sorted(expected)
        assert got == expected, command
        assert in_background(client) > before, command
    for command in ("SUNIONSTORE {} s0 s1", "SUNIONSTORE {} " + MANY, "SINTERSTORE {} s0 s1", "ZDIFFSTORE {} 2 y y",
                    "SDIFFSTORE {} s0 " + FEW_MEMBERS, "ZUNIONSTORE {} 2 y z", "ZRANGESTORE {} z 5 -5",
                    "SORT l STORE {}"):
        before = in_background(client)
        assert wire.call(*command.format("a").split()) == at_once(wire, *command.format("b").split())
        assert len(set(wire.call("DEBUG", "DIGEST-VALUE", "a", "b"))) == 1 and in_background(client) > before, command
    wire.call("RPUSH", "l", "no number")
    assert wire.call("SORT", "l") == Error("ERR One or more scores can't be converted into double")


def test_results_stored_beside_writes_to_their_sources_are_the_same_on_a_replica(start_ebb):
    primary = start_ebb(*DEBUG, *NO_DELAY)
    wire, storer = primary.wire(), primary.wire()
    fill(wire)
    replica = follow(start_ebb(*DEBUG), primary)
    commands = ["ZUNIONSTORE a{} 3 y z t0", "SUNIONSTORE b{} s0 s1 new", "SORT l STORE c{}", "ZUNIONSTORE y 2 y z"] * 4
    storer.send_bytes(b"".join(encode(*command.format(at).split()) for at, command in enumerate(commands)))
    storer.send("SET", "done", 1)
    number = 0
    while not wire.call("EXISTS", "done"):
        number += 1
        wire.call(*random.choice([("ZINCRBY", "z", 1, number), ("SADD", "s0", -number), ("SADD", "t0", number),
                                  ("LPOP", "l"), ("SADD", "new", number), ("DEL", "new")]))
    assert all(storer.read() > 4096 for _ in commands)
    catch_up(primary, replica)
    assert wire.call("DEBUG", "DIGEST") == replica.wire().call("DEBUG", "DIGEST")


def test_a_replica_prepares_too_and_can_serve_a_full_sync_meanwhile(start_ebb):
    primary = start_ebb(*DEBUG, *NO_DELAY)
    wire = primary.wire()
    fill(wire)
    replica = follow(start_ebb(*DEBUG, *NO_DELAY), primary)
    wire.call("SADD", "wide", *(b"%0200d" % number for number in range(5000)))
    commands = [("ZUNIONSTORE", "y", 2, "y", "z"), ("RESTORE", "r", 0, wire.call("DUMP", "wide"), "REPLACE"),
                ("COPY", "wide", "c", "REPLACE"), ("INCR", "n")] * 8
    wire.send_bytes(b"".join(encode(*command) for command in commands))
    third = follow(start_ebb(*DEBUG), replica)
    assert [wire.read() for _ in commands][-1] == 8
    catch_up(primary, replica)
    catch_up(primary, third)
    assert len({server.wire().call("DEBUG", "DIGEST") for server in (primary, replica, third)}) == 1
    assert replica.client().info("stats")["prepared_writes"] >= 24


def test_a_log_is_replayed_in_the_same_steps(start_ebb):
    ebb = start_ebb(*DEBUG, "--appendonly", "yes", "--appendfsync", "always")
    wire = ebb.wire()
    fill(wire)
    wire.pipeline([("ZUNIONSTORE", "y", 2, "y", "z"), ("SORT", "l", "STORE", "l"), ("RPUSH", "l", 1)] * 2)
    digest, restarted = wire.call("DEBUG", "DIGEST"), ebb.restart(kill=True)
    assert restarted.wire().call("DEBUG", "DIGEST") == digest
    assert restarted.client().info("stats")["prepared_writes"] == 4


def test_members_that_fall_due_meanwhile_are_not_stored(start_ebb):
    primary = start_ebb(*DEBUG, *NO_DELAY)
    wire = primary.wire()
    fill(wire)
    replica = follow(start_ebb(*DEBUG), primary)
    members = wire.call("ZRANGE", "z", 0, -1)
    wire.call("ZEXPIRE", "z", 1000, "MEMBERS", 3000, *members[:3000])
    assert wire.call("ZUNIONSTORE", "a", 1, "z") == 6000 and primary.client().info("stats")["prepared_writes"] == 1
    wire.pipeline(("ZPEXPIRE", "z", 5 + at, "MEMBERS", 1, member) for at, member in enumerate(members[:100]))
    left = 6000
    while left > 5900:
        stored = wire.call("ZUNIONSTORE", f"at{left}", 1, "z")
        assert stored <= left
        left = wire.call("ZCARD", "z")
        assert stored >= left
    catch_up(primary, replica)
    assert wire.call("DEBUG", "DIGEST") == replica.wire().call("DEBUG", "DIGEST")


def test_a_client_that_goes_or_ends_its_input_meanwhile(ebb, wire):
    fill(wire)
    gone, ended = ebb.wire(), ebb.wire()
    gone.send("ZUNIONSTORE", "a", 2, "y", "z")
    wire.call("CLIENT", "KILL", "ADDR", "%s:%d" % gone.socket.getsockname())
    ended.send("SORT", "l", "STORE", "b")
    ended.socket.shutdown(socket.SHUT_WR)
    assert ended.read() == 9000 and ended.is_closed()


def test_a_result_that_cannot_fit_is_refused_and_leaves_nothing(ebb, client, wire):
    wire.pipeline(("ZADD", "z", number, f"{number:0200}") for number in range(20000))
    before = client.info()["used_memory_dataset"]
    cap(ebb, MB, "noeviction")
    for command in ("ZUNIONSTORE a 1 z", "COPY z a", "SORT z STORE a"):
        assert wire.call(*command.split()).text.startswith("OOM")
    wait_until(lambda: client.info()["used_memory_dataset"] <= before)


@pytest.mark.parametrize("write", ["SET big {long}", "HSET big {} {}", "ZADD big {} {}", "RPUSH big {} {}"])
def test_a_large_payload_is_restored(start_ebb, write):
    ebb = start_ebb(*DEBUG)
    wire = ebb.wire()
    long = random.randbytes(300_000).hex()
    wire.pipeline(write.format(n, f"member-{n}", long=long).split() for n in range(1 if "long" in write else 9000))
    payload = wire.call("DUMP", "big")
    assert wire.call("RESTORE", "twin", 50_000, payload) == OK and wire.call("TTL", "twin") > 0
    assert ebb.client().info()["prepared_writes"] == 1
    wire.call("PERSIST", "twin")
    assert len(set(wire.call("DEBUG", "DIGEST-VALUE", "big", "twin"))) == 1
    damaged = payload[:-99] + b"\xff" * 9 + payload[-90:]
    assert wire.call("RESTORE", "bad", 0, damaged) == Error("ERR DUMP payload version or checksum are wrong")
    wire.call("DEBUG", "SET-SKIP-CHECKSUM-VALIDATION", 1)
    assert wire.call("RESTORE", "bad", 0, payload[:-500] + payload[-10:]) == Error("ERR Bad data format")


def test_reads_that_have_no_room_to_work_in_are_served_in_turn(ebb, client, wire):
    wire.pipeline(("RPUSH", "l", b"%02000d" % number) for number in range(3000))
    wire.call("SADD", "s", *range(9000))
    limit = cap(ebb, 0, "noeviction")
    assert wire.call("SORT_RO", "s", "LIMIT", 0, 1) == [b"0"]
    readers = [ebb.wire() for _ in range(8)]
    for reader in readers:
        reader.send("SORT_RO", "l", "ALPHA", "DESC", "LIMIT", 0, 1)
    assert [reader.read() for reader in readers] == [[b"%02000d" % 2999]] * 8
    assert client.info("memory")["used_memory_peak"] < limit + 16 * MB

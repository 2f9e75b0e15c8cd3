"""Large replies, which are written in slices as of one instant while other clients go on."""
import random
import socket

import pytest

from support import OK, wait_until
from support.memory import MB
from support.wire import Push, encode

COUNT = 3000
WRITES = {"hash": "HSET", "set": "SADD", "zset": "ZADD", "list": "RPUSH"}


def addition(kind, key, number, text):
    return (WRITES[kind], key, *{"hash": (number, text), "zset": (number % 97, text)}.get(kind, (text,)))


def fill(wire, kind, key="big", first=0, count=COUNT):
    """12 MB, more than sockets hold, in elements of all sizes."""
    def text(number):
        return b"%d:" % number + b"x" * (300_000 if number % 100 == 7 else number % 2000)
    wire.pipeline(addition(kind, key, number, text(number)) for number in range(first, first + count))


def whole(wire, *command):
    return wire.pipeline([("MULTI",), command, ("EXEC",)])[2][0]


def stalled(server, *command, protocol=2):
    """A client that has asked for a long reply, and does not read it yet."""
    client, reader = server.client(), server.wire(protocol)
    before = client.info()["long_replies"]
    reader.send(*command)
    wait_until(lambda: client.info()["long_replies"] > before)
    return reader


@pytest.mark.parametrize("kind, reads", [
    ("hash", ["HGETALL big", "HVALS big"]),
    ("set", ["SMEMBERS big"]),
    ("list", ["LRANGE big 0 -1", "LRANGE big 50 -50"]),
    ("zset", ["ZRANGE big 0 -1 WITHSCORES", "ZREVRANGEBYSCORE big 95 1 LIMIT 10 2900"]),
])
def test_each_reader_sees_its_own_instant(ebb, client, wire, kind, reads):
    fill(wire, kind)
    removal = {"hash": ("HDEL", "big", *range(0, COUNT, 9)), "set": ("SPOP", "big", 50), "list": ("LPOP", "big", 50),
               "zset": ("ZPOPMIN", "big", 50)}[kind]
    readers = []
    for round, read in enumerate(reads * 2):
        protocol = 2 + round // len(reads)
        readers.append((whole(ebb.wire(protocol), *read.split()), stalled(ebb, *read.split(), protocol=protocol)))
        wire.call(*removal)
        fill(wire, kind, first=COUNT + 100 * round, count=100)
        wire.call("BGSAVE")
    assert client.info()["long_replies_in_progress"] == len(readers) and client.info()["blocked_clients"] == 0
    wire.pipeline([("SWAPDB", 0, 1), ("FLUSHALL",)])
    for expected, reader in readers:
        assert reader.read() == expected and reader.call("PING").text == "PONG"
    wait_until(lambda: client.info()["used_memory_dataset"] < MB)


def test_fields_that_were_live_at_the_start_are_all_sent(ebb, wire):
    fill(wire, "hash")
    reader = stalled(ebb, "HGETALL", "big")
    wire.call("HPEXPIRE", "big", 1, "FIELDS", COUNT, *range(COUNT))
    wait_until(lambda: wire.call("EXISTS", "big") == 0)
    assert len(reader.read()) == 2 * COUNT


def test_pushes_and_later_requests_follow_the_reply(ebb, client, wire):
    fill(wire, "list")
    reader = ebb.wire(3)
    reader.call("SUBSCRIBE", "news")
    reader.send_bytes(encode("LPOP", "big", COUNT) + encode("SET", "after", 1))
    wait_until(lambda: client.info()["long_replies_in_progress"])
    assert wire.call("PUBLISH", "news", "hello") == 1 and wire.call("EXISTS", "big", "after") == 0
    assert len(reader.read()) == COUNT
    assert reader.read() == Push([b"message", b"news", b"hello"]) and reader.read() == OK


def test_a_client_that_has_ended_its_input_gets_all(ebb, wire):
    fill(wire, "list")
    wire.send_bytes(encode("LRANGE", "big", 0, -1) * 2)
    wire.socket.shutdown(socket.SHUT_WR)
    assert len(wire.read()) == len(wire.read()) == COUNT and wire.is_closed()


def test_a_muted_reply_is_not_written(client, wire):
    fill(wire, "set")
    wire.send_bytes(encode("CLIENT", "REPLY", "SKIP") + encode("SMEMBERS", "big"))
    assert wire.call("SCARD", "big") == COUNT and client.info()["long_replies"] == 0


@pytest.mark.parametrize("ending", ["kill", "limit", "timeout"])
def test_a_reader_that_is_closed_gives_its_view_up(ebb, client, wire, ending):
    fill(wire, "zset")
    reader = stalled(ebb, "ZRANGE", "big", 0, -1)
    wire.call("DEL", "big")
    if ending == "kill":
        number = next(each["id"] for each in client.client_list() if each["cmd"] == "zrange")
        assert wire.call("CLIENT", "UNBLOCK", number) == 0 and wire.call("CLIENT", "KILL", "ID", number) == 1
    else:
        setting = ("timeout", 1) if ending == "timeout" else ("client-output-buffer-limit", "normal 4mb 0 0")
        client.config_set(*setting)
    wait_until(lambda: client.info()["used_memory_dataset"] < MB and not client.info()["long_replies_in_progress"])
    with pytest.raises(ConnectionError):
        reader.read()


def test_a_reader_that_never_reads_costs_a_full_cache_few_keys(ebb, client, wire):
    wire.pipeline(("HSET", "big", number, "x" * 200) for number in range(60000))
    wire.pipeline(("SETEX", number, 1000, "x" * 1000) for number in range(10000))
    client.config_set("maxmemory-policy", "volatile-lru")
    client.config_set("maxmemory", client.info()["used_memory"])
    stalled(ebb, "HGETALL", "big")
    chance = random.Random(1)
    assert set(wire.pipeline(("HSET", "big", chance.randrange(60000), "y" * 200) for _ in range(10000))) == {0}
    assert client.info()["long_replies_hurried"] == 1 and client.dbsize() > 8000


def digest(wire, key):
    return wire.call("DEBUG", "DIGEST-VALUE", key)


@pytest.mark.parametrize("kind", WRITES)
def test_a_copy_beside_writes_is_the_same_on_a_replica_and_after_a_restart(start_ebb, kind):
    flags = ("--enable-debug-command", "yes", "--repl-diskless-sync-delay", "0")
    primary = start_ebb("--appendonly", "yes", *flags)
    wire, copier = primary.wire(), primary.wire()
    fill(wire, kind)
    replica = start_ebb("--replicaof", "127.0.0.1", primary.port, *flags)
    wait_until(lambda: replica.client().info()["master_link_status"] == "up")
    copier.send("COPY", "big", "twin")
    for round in range(30):
        fill(wire, kind, first=COUNT + 50 * round, count=50)
    assert copier.read() == 1 and primary.client().info()["prepared_writes"] >= 1
    assert wire.call("COPY", "big", "last") == 1 and digest(wire, "last") == digest(wire, "big")
    fill(wire, kind, key="twin", first=2 * COUNT, count=100)
    expected = digest(wire, "twin")
    assert wire.call("WAIT", 1, 0) == 1 and digest(replica.wire(), "twin") == expected
    assert digest(primary.restart().wire(), "twin") == expected


@pytest.mark.parametrize("kind", [*WRITES, "string"])
def test_a_large_dump_is_of_one_instant(ebb, wire, kind):
    wire.call("SET", "big", random.randbytes(12 * MB)) if kind == "string" else fill(wire, kind)
    expected, reader = whole(wire, "DUMP", "big"), stalled(ebb, "DUMP", "big")
    wire.call("SETRANGE", "big", 11 * MB, "new") if kind == "string" else fill(wire, kind, first=COUNT, count=200)
    assert reader.read() == expected


@pytest.mark.parametrize("pattern, ending", [("*", "PING"), ("*[1-8]:*", "FLUSHALL"), ("77*", "SWAPDB 0 1")])
def test_keys_is_of_one_instant(ebb, wire, pattern, ending):
    def name(number):
        return f"{number}:{'k' * 300}"
    wire.pipeline(("MSET", *(word for n in range(first, first + 100) for word in (name(n), 1)))
                  for first in range(0, 30000, 100))
    expected, reader = whole(wire, "KEYS", pattern), stalled(ebb, "KEYS", pattern)
    chance = random.Random(1)
    changes = [("DEL",), ("SET", 2), ("PEXPIRE", 1), ("RENAME", "other"), ("MOVE", 2)]
    wire.pipeline((verb, name(chance.randrange(60000)), *rest) for verb, *rest in chance.choices(changes, k=8000))
    wire.call(*ending.split())
    assert sorted(reader.read()) == sorted(expected)


def test_one_huge_field_is_sent_from_where_it_lies(ebb, client, wire):
    text = random.randbytes(12 * MB)
    wire.call("HSET", "big", "field", text)
    reader = stalled(ebb, "HGET", "big", "field")
    assert wire.call("HSET", "big", "field", "short") == 0 and client.info()["used_memory_buffers"] < MB
    assert reader.read() == text


def test_a_script_borrows_from_a_full_cache_to_list_its_keys(start_ebb):
    wire = start_ebb("--maxmemory", "32mb", "--maxmemory-policy", "allkeys-lru").wire()
    script = "for i=ARGV[1],ARGV[1]+4999 do redis.call('SET','user:session:'..i,string.rep('v',95)) end"
    wire.pipeline(("EVAL", script, 0, first) for first in range(0, 230_000, 5000))
    count = wire.call("DBSIZE")
    script = "local names = redis.call('KEYS', '*') for i=1,#names do redis.call('DEL', names[i]) end return #names"
    assert 150_000 < wire.call("EVAL", script, 0) <= count and wire.call("DBSIZE") == 0

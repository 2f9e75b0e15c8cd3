"""SORT and SORT_RO."""
import os
from random import Random

import pytest

from support import Error
from support.mirror import assert_alike, garble


def sources(random):
    """No two weights are equal or absent, as Redis leaves their order under ALPHA to chance."""
    numbers = random.sample(range(-50, 250), 200)
    commands = [["SET", "string", "x"], ["RPUSH", "list", *numbers, *numbers[:9]], ["SADD", "set", *numbers[:40]],
                ["RPUSH", "words", "b", "a", "10"],
                ["ZADD", "zset", *(word for n in numbers for word in (random.randrange(9), n))]]
    for weight, name in enumerate(["a", "b", *sorted(range(-50, 250), key=lambda _: random.random())]):
        commands += [["SET", f"w:{name}", weight / 4], ["HSET", f"h:{name}:x", "f", -weight]]
        commands += [["SET", f"some:{name}", weight % 3]] * (weight % 2)
    return commands


def any_sort(random):
    key = random.choice(["list", "set", "zset", "words"] * 3 + ["string", "absent"])
    options = [["DESC"], ["ASC"], ["ALPHA"], ["LIMIT", random.randint(-2, 50), random.randint(-2, 9)], ["STORE", "out"],
               ["BY", random.choice(["w:*", "h:*:x->f"] + ["nosort", "#"] * (key != "set"))],
               *(["GET", pattern] for pattern in ["#", "some:*", "h:*:x->f", "h:*:x->g", "h:*:x", "w:*->", "string"])]
    words = [word for option in random.sample(options, random.randrange(7)) for word in option]
    return [random.choice(["SORT", "SORT", "SORT_RO"]), *garble(random, [key, *words], ["limit", "desc"])]


@pytest.mark.parametrize("protocol", [2, 3])
def test_random_commands_match_valkey(ebb, start_peer, protocol):
    random = Random(f"{os.environ.get('EBB_SEED')} {protocol}")
    commands = sources(random)
    for sort in (any_sort(random) for _ in range(800)):
        if sort[1:2] != ["set"] or not {"limit", "desc"} & set(sort):
            commands += [sort] + [["LRANGE", "out", 0, -1]] * ("STORE" in sort)
    assert assert_alike(ebb, start_peer("valkey"), protocol, commands) > 0.8


def test_patterns_name_strings_and_fields(wire):
    wire.pipeline([["RPUSH", "l", "a", "b", "c"], ["MSET", "w:a", 2, "w:b", -1], ["HSET", "h:a", "f", "x"]])
    assert wire.call("SORT", "l", "BY", "w:*", "GET", "#", "GET", "h:*->f") == [b"b", None, b"c", None, b"a", b"x"]
    assert wire.call("SORT", "l", "BY", "w:*", "ALPHA", "DESC") == [b"a", b"b", b"c"]
    assert wire.call("SORT", "l") == Error("ERR One or more scores can't be converted into double")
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

"""Seeded random commands, sent to Ebb and to a real server. For a long run, or to go back to an episode that failed:

    EBB_DIFFERENTIAL_COMMANDS=1000000 ./dev test -k differential
    EBB_SEED=episode ./dev test -k differential
"""
import itertools
import os

import pytest

from differential.dialects import DIALECTS, Dialect
from differential.episodes import Episode
from differential.forms import LEFT_OUT
from differential.mirror import Mirror
from support import Error

COMMANDS = int(os.environ.get("EBB_DIFFERENTIAL_COMMANDS", 30_000))
FIRST_SEED = int(os.environ.get("EBB_SEED", 0))
FLAGS = "--save", "", "--slowlog-log-slower-than", -1


def dump_samples(server):
    wire = server.wire()
    wire.pipeline([("SET", 0, "x"), ("RPUSH", 1, 1, "b"), ("SADD", 2, 1, 2), ("HSET", 3, "m2", 1), ("ZADD", 4, 1, "m2"),
                   ("SADD", 5, *range(600))])
    return wire.pipeline(("DUMP", key) for key in range(6))


@pytest.mark.parametrize("name", DIALECTS)
def test_replies_notifications_and_contents_are_the_peer_s(start_ebb, start_peer, name):
    # The peer looks at timeouts only once a tick, and sorts by its locale.
    peer = start_peer(name, *FLAGS, "--hz", 500, env={"LC_ALL": "C"})
    payloads = dump_samples(peer)
    mirror = Mirror(start_ebb(*FLAGS), peer, DIALECTS[name])
    seeds = itertools.count(FIRST_SEED)
    while mirror.commands < COMMANDS:
        seed = next(seeds)
        difference = next(mirror.play(Episode(seed, payloads, mirror.dialect.understands)), None)
        assert difference is None, f"in episode {seed}:\n{difference}"
    assert 0.05 < mirror.refusals / mirror.steps < 0.3


def test_no_command_is_forgotten(wire):
    drawn = set()
    for seed in range(0, 600, 6):
        for step in Episode(seed, [b""], Dialect().understands).steps:
            for command in step:
                drawn |= {command.words[0].lower(), b"|".join(command.words[:2]).lower()}
    left_out = set(" ".join(LEFT_OUT.values()).encode().split())
    assert [name for name in wire.call("COMMAND", "LIST") if name not in drawn and not name.endswith(b"|help")
            and not left_out & {name, name.split(b"|")[0]}] == []


def test_ebb_keeps_to_the_documentation_where_the_peers_do_not(start_ebb):
    ebb = start_ebb("--notify-keyspace-events", "E$")
    wire, listener = ebb.wire(), ebb.wire()
    listener.call("PSUBSCRIBE", "*")
    assert wire.call("PUBLISH", "", "x") == 1 and listener.read()[2:] == [b"", b"x"]
    assert wire.call("BITFIELD", "b", "OVERFLOW", "FAIL", "SET", "u8", 0, 256) == [None]
    assert listener.read()[2:] == [b"__keyevent@0__:setbit", b"b"]
    assert wire.call("BITFIELD", "b", "OVERFLOW", "SAT", "SET", "i8", 0, -2**63, "GET", "i8", 0) == [0, -128]
    assert wire.pipeline([("RPUSH", "l", "a"), ("LSET", "l", 2**32, "b")]) == [1, Error("ERR index out of range")]

"""Seeded random ACL rules, and requests under them, sent to Ebb and to a real server."""
import os
import random
import re

import pytest

from support import OK, Error

ROUNDS = int(os.environ.get("EBB_DIFFERENTIAL_COMMANDS", 30_000)) // 100
FIRST_SEED = int(os.environ.get("EBB_SEED", 0))

CATEGORIES = """all read write string hash list set sortedset keyspace fast slow dangerous admin connection pubsub
    blocking"""
COMMANDS = "get set GET del config config|get config|set client client|id select select|1 object|freq publish eval sort"
PATTERNS = "* a* a:1 b? [ab]* *1 a\\* c".split()
SELECTOR_RULES = [
    *(sign + "@" + name for sign in "+-" for name in CATEGORIES.split()),
    *(sign + name for sign in "+-" for name in COMMANDS.split()),
    *(sign + pattern for sign in ("~", "%R~", "%w~", "&") for pattern in PATTERNS if sign + pattern != "%w~*"),
    *"allkeys resetkeys allchannels resetchannels allcommands allcommands +@all nocommands".split(),
]
DATABASE_RULES = "db=0 db=1,0 db=2 alldbs resetdbs db= db=0,".split()
USER_RULES = "on off nopass resetpass >a >b <a reset clearselectors".split()
BAD_RULES = "+nothing +@nothing % %X~a %RR~a #12 !zz +get|a|b +config|get|a +config|x ) x +".split()
REQUESTS = """GET key; SET key 1; SET key 1 GET; DEL key key; MSET key 1 key 2; RENAME key key; COPY key key; TYPE key
    LPUSH key 1; LMOVE key key LEFT LEFT; BLPOP key key 0; HGETALL key; HLEN key; SINTERSTORE key key key; GETDEL key
    ZUNIONSTORE key 2 key key; SORT key STORE key; EVAL x 1 key; EVAL_RO x 2 key key; OBJECT FREQ key; WATCH key
    BITFIELD key GET u8 0; BITFIELD key SET u8 0 1; EXPIRE key 1; PUBLISH key x; SUBSCRIBE key key; PSUBSCRIBE key
    SPUBLISH key x; SUNSUBSCRIBE key; SELECT 0; SELECT 1; CONFIG GET x; CONFIG SET x y; CLIENT ID; PING; AUTH x; INFO
    FLUSHALL; KEYS key; MOVE key 1; SWAPDB 0 1; PFCOUNT key; GEOSEARCHSTORE key key FROMMEMBER a BYRADIUS 1 m"""
REQUESTS = [request.split() for line in REQUESTS.splitlines() for request in line.split(";")]
KEYS = "a a:1 a* b1 b22 c".split()


def draw_rules(source, selector_rules):
    rules = []
    for _ in range(source.randint(1, 6)):
        kind = source.random()
        if kind < 0.1:
            words = ["(" + source.choice(selector_rules), *source.choices(selector_rules, k=2), ")"]
            rules += words if source.random() < 0.5 else [" ".join(words)]
        else:
            rules.append(source.choice(BAD_RULES if kind < 0.13 else USER_RULES if kind < 0.25 else selector_rules))
    return rules


def view_of_user(reply, name):
    """Redis has no databases. Redis 7.0 makes up the rules for commands afresh, in an order of its own."""
    if reply is None:
        return None
    parts = dict(zip(reply[::2], reply[1::2]))
    if b"flags" in parts:
        parts[b"flags"] = [flag for flag in parts[b"flags"] if b"sanitize" not in flag]
        parts[b"selectors"] = [view_of_user(selector, name) for selector in parts[b"selectors"]]
    left_out = {"valkey": [], "redis": [b"databases"], "redis7": [b"databases", b"commands"]}[name]
    return {part: value for part, value in parts.items() if part not in left_out}


def view_of_verdict(reply, name):
    """Redis 7.0 does not name the user. Valkey shows a command as typed, and without its subcommand, where
    it stands for a database."""
    if not isinstance(reply, bytes):
        return reply
    if name == "redis7":
        return reply.split(b"no permissions")[1]
    return re.sub(rb"(database \w+)\|.*", rb"\1", reply.lower())


@pytest.mark.parametrize("name", ["valkey", "redis", "redis7"])
def test_rules_and_verdicts_are_the_peer_s(ebb, start_peer, name):
    ours, theirs = ebb.wire(), start_peer(name).wire()
    selector_rules = SELECTOR_RULES + DATABASE_RULES * (name == "valkey")
    # Valkey 9.1.0 forgets the client's own database for these, which 9.1.2 has put right.
    requests = [each for each in REQUESTS if name != "valkey" or each[0] not in ("MOVE", "COPY", "SWAPDB")]
    allowed = asked = 0
    for seed in range(FIRST_SEED, FIRST_SEED + ROUNDS):
        source = random.Random(seed)
        changes = [["ACL", "SETUSER", "u", "reset", *source.choice([[], ["+@all"]])]]
        changes += [["ACL", "SETUSER", "u", *draw_rules(source, selector_rules)] for _ in range(4)]
        questions = [["ACL", "DRYRUN", "u", *(source.choice(KEYS) if word == "key" else word for word in request)]
                     for request in source.sample(requests, 15)]
        commands = [*changes, ["ACL", "GETUSER", "u"], *questions]
        for command, mine, other in zip(commands, ours.pipeline(commands), theirs.pipeline(commands)):
            if command[1] == "GETUSER":
                mine, other = view_of_user(mine, name), view_of_user(other, name)
            elif command[1] == "DRYRUN":
                allowed, asked = allowed + (mine == OK), asked + 1
                mine, other = view_of_verdict(mine, name), view_of_verdict(other, name)
            elif name == "redis7":
                mine, other = isinstance(mine, Error), isinstance(other, Error)
            assert mine == other, f"with seed {seed}: {command}, after {changes}"
    assert 0.1 < allowed / asked < 0.9

"""TTLs on the members of sets and sorted sets."""
import random

import pytest

from support import OK, ROOT, Error, wait_until
from support.replicas import catch_up, follow, status, syncs
from support.streams import as_dict

FAR_MS = 4102444800000
KINDS = pytest.mark.parametrize("kind", ["S", "Z"])


def add(kind, key, members):
    words = members if kind == "S" else [word for member in members for word in (member, member)]
    return (f"{kind}ADD", key, *words)


def timed(kind, verb, key, *words, members):
    return (f"{kind}{verb}", key, *words, "MEMBERS", len(members), *members)


def members_of(wire, kind, key):
    return sorted(map(int, wire.call("SMEMBERS", key) if kind == "S" else wire.call("ZRANGE", key, 0, -1)))


def deadlines(wire, kind, key):
    members = members_of(wire, kind, key)
    return dict(zip(members, wire.call(*timed(kind, "PEXPIRETIME", key, members=members)))) if members else {}


@KINDS
def test_the_commands_answer_as_those_of_a_hash_do(wire, kind):
    chance = random.Random(1)
    for _ in range(600):
        members = chance.sample(range(12), chance.randint(1, 4))
        verb, *words = chance.choice([
            ("PEXPIREAT", FAR_MS + chance.randrange(3) * 1000, *chance.choice([[], ["NX"], ["XX"], ["GT"], ["LT"]])),
            ("EXPIREAT", chance.choice([1, FAR_MS // 1000])), ("PERSIST",), ("EXPIRETIME",), ("PEXPIRETIME",),
            ("EXPIRE", chance.choice([0, -1, "x"]))])
        if chance.random() < 0.3:
            wire.pipeline([add(kind, "k", members), *(("HSETNX", "h", member, 1) for member in members)])
        ours, hashs = wire.pipeline([timed(kind, verb, "k", *words, members=members),
                                     (f"H{verb}", "h", *words, "FIELDS", len(members), *members)])
        assert ours == hashs or isinstance(ours, Error) and isinstance(hashs, Error)
    assert wire.call(*timed(kind, "TTL", "h", members=[1])).text.startswith("WRONGTYPE")


@KINDS
def test_deadlines_follow_a_model_through_growth_and_removals(wire, kind):
    chance, model = random.Random(2), {}
    for size in (30, 3000, 300, 5):
        for _ in range(12):
            some = chance.sample(range(size), size // 3)
            wire.call(*add(kind, "k", some))
            model = dict.fromkeys(some, -1) | model
            deadline, some = FAR_MS + chance.randrange(1000), chance.sample(sorted(model), len(model) // 2 + 1)
            wire.call(*timed(kind, "PEXPIREAT", "k", deadline, members=some))
            model |= dict.fromkeys(some, deadline)
            wire.call(f"{kind}REM", "k", chance.randrange(size), *(each for each in model if each >= size))
            wire.call("SPOP" if kind == "S" else "ZPOPMAX", "k", 2)
            model = {member: model[member] for member in members_of(wire, kind, "k")}
            assert deadlines(wire, kind, "k") == model


@KINDS
@pytest.mark.parametrize("names", [[1], range(100), [f"m{n}" for n in range(5)], [f"m{n}" for n in range(20000)]])
def test_a_ttl_takes_at_most_16_bytes(wire, kind, names):
    wire.call(f"{kind}ADD", "k", *(word for name in names for word in ([name] if kind == "S" else [1, name])))
    plain = wire.call("MEMORY", "USAGE", "k")
    wire.call(*timed(kind, "EXPIRE", "k", 1000, members=names))
    assert 0 < wire.call("MEMORY", "USAGE", "k") - plain <= 16 * len(names)


@KINDS
def test_due_members_go_unasked_and_are_announced(start_ebb, kind):
    server = start_ebb("--notify-keyspace-events", "EA")
    wire, listener = server.wire(), server.wire()
    listener.call("SUBSCRIBE", f"__keyevent@0__:{kind.lower()}expired")
    for key, count in (("some", 4000), ("all", 5000)):
        wire.pipeline([add(kind, key, range(5000)), timed(kind, "PEXPIRE", key, 20, members=range(count))])
    assert listener.read()[0] == b"message"
    wait_until(lambda: server.client().info()["expired_subkeys"] == 9000)
    assert wire.call("KEYS", "*") == [b"some"] and members_of(wire, kind, "some") == list(range(4000, 5000))


@KINDS
def test_each_due_member_is_reported_and_counted_before_a_write(start_ebb, kind):
    server, count = start_ebb("--rule", "k", "on-field-expire", "gone", "--expire-strategy", "lazy"), 3000
    wire = server.wire()
    wire.pipeline([add(kind, "k", range(count)), timed(kind, "PEXPIRE", "k", 1, members=range(count)),
                   ("SET", "clock", 1, "PX", 2)])
    wait_until(lambda: not wire.call("EXISTS", "clock"))
    assert wire.call(*add(kind, "k", [7])) == 1 and members_of(wire, kind, "k") == [7]
    reported = wire.call("XRANGE", "gone", "-", "+")
    assert sorted(int(as_dict(fields)[b"member"]) for _, fields in reported) == list(range(count))
    assert server.client().info()["expired_members"] == count
    assert as_dict(wire.call("EBB", "RULE", "LIST")[0])[b"expired-subkeys"] == count


def questions(key):
    return [("ZCARD", f"z{key}"), ("ZRANK", f"z{key}", 2001), ("ZRANGE", f"z{key}", 0, 3), ("ZCOUNT", f"z{key}", 0, 99),
            ("ZSCORE", f"z{key}", 0), ("ZINTERCARD", 2, f"z{key}", f"s{key}"), ("SCARD", f"s{key}"),
            ("SISMEMBER", f"s{key}", 0), ("SORT_RO", f"s{key}", "LIMIT", 0, 3), ("EXISTS", f"gone{key}"),
            ("EVAL_RO", "return #redis.call('SUNION', KEYS[1], KEYS[2])", 2, f"s{key}", f"gone{key}")]


@pytest.mark.parametrize("due, where", [(5, "primary"), (2000, "primary"), (5, "paused"), (200, "replica")])
def test_no_read_sees_a_due_member(start_ebb, due, where):
    primary = start_ebb("--expire-strategy", "lazy")
    server = follow(start_ebb(), primary) if where == "replica" else primary
    wire = primary.wire()
    for kind in "SZ":
        key = f"{kind.lower()}timed"
        wire.pipeline([add(kind, f"{kind.lower()}plain", range(due, 3000)), add(kind, key, range(3000)),
                       timed(kind, "PEXPIREAT", key, FAR_MS, members=[2500]),
                       timed(kind, "PEXPIRE", key, 100, members=range(due))])
    wire.pipeline([("SADDEX", "gonetimed", 100, 7), timed("S", "PEXPIRE", "gonetimed", 100, members=[7]),
                   ("SET", "clock", 1, "PX", 101), ("CLIENT", "PAUSE", 60000 if where == "paused" else 0, "WRITE")])
    if where == "replica":
        catch_up(primary, server)
    reader = server.wire()
    wait_until(lambda: not reader.call("EXISTS", "clock"))
    for _ in range(2):
        assert reader.pipeline(questions("timed")) == reader.pipeline(questions("plain"))
    wire.call("CLIENT", "UNPAUSE")
    assert wire.pipeline([("ZPOPMIN", "ztimed"), ("SREM", "stimed", 0)]) == [[b"%d" % due] * 2, 0]
    if where == "replica":
        catch_up(primary, server)
    assert deadlines(reader, "Z", "ztimed") == dict.fromkeys(range(due + 1, 3000), -1) | {2500: FAR_MS}


def test_a_member_keeps_its_ttl_when_it_is_moved_rescored_or_left_by_a_trim(wire):
    wire.pipeline([add("S", "s", [1, 2]), timed("S", "PEXPIREAT", "s", FAR_MS, members=[1]), ("SMOVE", "s", "t", 1),
                   add("Z", "z", range(5000)), timed("Z", "PEXPIREAT", "z", FAR_MS, members=[0, 4999]),
                   ("ZINCRBY", "z", 1, 4999), ("ZREMRANGEBYRANK", "z", 0, -3), ("COPY", "z", "y"), add("Z", "y", [0])])
    assert deadlines(wire, "S", "t") == {1: FAR_MS} and deadlines(wire, "S", "s") == {2: -1}
    assert deadlines(wire, "Z", "y") == {0: -1, 4998: -1, 4999: FAR_MS}


def test_the_commands_of_dragonfly_and_keydb(wire):
    assert wire.pipeline([("SADDEX", "s", 100, 1, 2), ("SADDEX", "s", "KEEPTTL", 500, 2, 3), ("HSET", "h", 1, 1),
                          ("EXPIREMEMBER", "s", 1, 900000, "ms"), ("EXPIREMEMBER", "h", 1, 70),
                          ("EXPIREMEMBER", "s", 9, 70), ("EXPIREMEMBER", "none", 1, 70)]) == [2, 1, 1, 1, 1, 0, 0]
    left = wire.call(*timed("S", "TTL", "s", members=[1, 2, 3])) + wire.call("HTTL", "h", "FIELDS", 1, 1)
    assert left == pytest.approx([900, 100, 500, 70], abs=30)


def fill(wire):
    for kind in "SZ":
        for size in (3, 700):
            wire.pipeline([add(kind, f"{kind}{size}", range(size)),
                           timed(kind, "PEXPIREAT", f"{kind}{size}", FAR_MS, members=range(0, size, 2))])


def is_filled(wire):
    return all(deadlines(wire, kind, f"{kind}{size}") == {n: -1 if n % 2 else FAR_MS for n in range(size)}
               for kind in "SZ" for size in (3, 700))


def test_they_survive_dump_snapshots_the_log_and_a_sync(start_ebb):
    server = start_ebb("--appendonly", "yes")
    wire = server.wire()
    fill(wire)
    for key in wire.call("KEYS", "*"):
        assert wire.call("RESTORE", key, 0, wire.call("DUMP", key), "REPLACE") == OK
    assert is_filled(wire) and is_filled(follow(start_ebb(), server).wire())
    wire.call("SAVE")
    assert is_filled(server.restart().wire()) and is_filled(server.restart("--appendonly", "no").wire())


def test_the_stored_format_stays_readable(start_ebb, tmp_path):
    (tmp_path / "dump.rdb").write_bytes((ROOT / "tests/fixtures/persistence/ebb-0.2-member-ttls.rdb").read_bytes())
    assert is_filled(start_ebb(dir=tmp_path).wire())


@pytest.mark.parametrize("name", ["redis7", "valkey"])
def test_a_peer_gets_the_members_and_their_removals(start_ebb, start_peer, name):
    ebb = start_ebb()
    wire = ebb.wire()
    fill(wire)
    peer = follow(start_peer(name), ebb)
    payload = wire.call("DUMP", "Z3")
    wire.pipeline([("SADDEX", "new", 100, 1, 2), ("RESTORE", "copy", 0, payload),
                   timed("Z", "PEXPIRE", "copy", 1, members=[0]), timed("S", "PEXPIRE", "new", 1, members=[1])])
    theirs = peer.wire()
    wait_until(lambda: members_of(theirs, "Z", "copy") == [1, 2] and members_of(theirs, "S", "new") == [2])
    assert theirs.call("SCARD", "S700") == 700 and syncs(ebb) == (1, 0)
    assert status(peer, "stats")["unexpected_error_replies"] == "0" and "knows no TTLs of members" in ebb.log()
    assert isinstance(start_peer(name).wire().call("RESTORE", "k", 0, payload), Error)

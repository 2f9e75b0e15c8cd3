"""Client-side caching: CLIENT TRACKING beside Valkey, and what Ebb adds to it."""
import random

import pytest

from support import OK, Push, Status, wait_until
from support.replicas import NO_DELAY, follow, status

PONG = Status("PONG")


def invalidation(*keys):
    return Push([b"invalidate", [key.encode() for key in keys] or None])


def pushed(wire):
    """All that comes before the reply to a PING."""
    wire.send("PING")
    return list(iter(wire.read, PONG))


def tracker(server, *options):
    wire = server.wire(3)
    assert wire.call("CLIENT", "TRACKING", "ON", *options) == OK
    return wire


def transcript(server, seed):
    """What two tracking clients see of random commands of theirs, with the keys of each step's pushes in order."""
    draw, wires, seen = random.Random(seed), [server.wire(3), server.wire(3)], []
    modes = ["", "", "NOLOOP", "OPTIN", "OPTOUT", "OPTIN OPTOUT", "BCAST", "BCAST NOLOOP PREFIX a", "BCAST PREFIX b",
             "BCAST PREFIX ab", "PREFIX a", "BCAST OPTIN", "REDIRECT 0", "BCAST PREFIX c PREFIX cd"]
    forms = ["GET K", "MGET K K", "EXISTS K", "STRLEN K", "SET K 1", "MSET K 1 K 2", "DEL K", "INCR K", "GETEX K",
             "RENAME K K", "EXPIRE K 9999", "CLIENT CACHING YES;GET K", "CLIENT CACHING NO;GET K;GET K",
             "CLIENT CACHING YES;MULTI;GET K;GET K;EXEC", "MULTI;GET K;SET K 1;EXEC", "EVAL_RO return(1) 1 K",
             "EVAL return(redis.call('GET',KEYS[1])) 1 K", "EVAL return(redis.call('INCR',KEYS[1])) 1 K",
             "CLIENT TRACKING ON M", "CLIENT GETREDIR;CLIENT TRACKINGINFO"]
    for step in range(120):
        form = "CLIENT TRACKING ON M" if step < 6 else "FLUSHALL" if step == 90 else draw.choice(forms)
        actor, form = draw.choice(wires), form.replace(" M", " " + draw.choice(modes)) if " M" in form else form
        for command in form.split(";"):
            actor.send(*(draw.choice(["a", "ab", "b", "c"]) if word == "K" else word for word in command.split()))
        for wire in sorted(wires, key=lambda each: each is not actor):
            replies = pushed(wire) + pushed(wire)
            seen.append((form, [reply for reply in replies if not isinstance(reply, Push)],
                         {key for reply in replies if isinstance(reply, Push) for key in reply.items[1] or [None]}))
    for wire in wires:
        wire.pipeline([("RESET",), ("FLUSHALL",)])
    return seen


def test_clients_hear_what_they_would_from_valkey(ebb, start_peer):
    peer = start_peer("valkey")
    for seed in range(12):
        assert transcript(ebb, seed) == transcript(peer, seed), seed


def test_an_invalidation_leaves_at_the_deadline_though_nobody_asks(ebb, wire):
    cache = tracker(ebb, "NOLOOP")
    cache.pipeline([("MULTI",), ("SET", "key", 1, "PX", 20), ("GET", "key"), ("HSET", "hash", "a", 1, "b", 2),
                    ("HPEXPIRE", "hash", 40, "FIELDS", 1, "a"), ("HGET", "hash", "a"), ("EXEC",)])
    assert sorted([cache.read(), cache.read()], key=repr) == [invalidation("hash"), invalidation("key")]


def test_a_push_follows_the_reply_that_it_concerns(ebb, wire):
    cache = tracker(ebb)
    assert cache.pipeline([("MULTI",), ("GET", "k"), ("INCR", "k"), ("GET", "k"), ("EXEC",)])[-1] == [None, 1, b"1"]
    assert pushed(cache) == [invalidation("k")]
    wire.call("RPUSH", "long", *["x" * 100] * 50_000)
    cache.send("LRANGE", "long", 0, -1)
    wait_until(lambda: status(ebb, "stats")["tracking_total_keys"] == "2")
    wire.call("DEL", "long")
    assert len(cache.read()) == 50_000 and cache.read() == invalidation("long")


def test_redirection_until_the_receiver_goes(ebb, wire):
    receiver = ebb.wire()
    receiver_id = receiver.call("CLIENT", "ID")
    receiver.call("SUBSCRIBE", "__redis__:invalidate")
    cache = tracker(ebb, "REDIRECT", receiver_id)
    cache.call("MGET", "a", "b")
    wire.call("SET", "a", 1)
    assert receiver.read() == [b"message", b"__redis__:invalidate", [b"a"]]
    assert b"flags=t " in cache.call("CLIENT", "INFO").text.encode()
    wire.pipeline([("CLIENT", "KILL", "ID", receiver_id), ("SET", "b", 1)])
    assert pushed(cache) == [Push([b"tracking-redir-broken", receiver_id])]
    assert f"redir={receiver_id} " in cache.call("CLIENT", "INFO").text


def test_swapping_databases_or_a_full_sync_invalidates_everything(start_ebb):
    ebb, primary = start_ebb(), start_ebb(*NO_DELAY)
    cache = tracker(ebb)
    ebb.wire().call("SWAPDB", 0, 1)
    assert pushed(cache) == [invalidation()]
    follow(ebb, primary)
    assert pushed(cache) == [invalidation()] and cache.call("GET", "k") is None
    primary.wire().call("SET", "k", 1)
    assert cache.read() == invalidation("k")


def test_the_oldest_keys_make_way(start_ebb):
    ebb = start_ebb("--tracking-table-max-keys", 2)
    cache = tracker(ebb)
    assert cache.call("MGET", "a", "b", "c") == [None] * 3 and pushed(cache) == [invalidation("a")]
    ebb.wire().call("CONFIG", "SET", "tracking-table-max-keys", 1)
    assert cache.read() == invalidation("b")
    cache.close()
    wait_until(lambda: status(ebb, "memory")["mem_tracking_table"] == "0")


@pytest.mark.parametrize("policy", ["allkeys-lru", "noeviction"])
def test_the_table_takes_only_its_share_of_a_full_cache(start_ebb, policy):
    ebb = start_ebb("--maxmemory", "32mb", "--maxmemory-policy", policy)
    wire, cache = ebb.wire(), tracker(ebb)
    wire.pipeline(("SET", n, "x" * 20_000) for n in range(1700))
    keys_before, invalidated = wire.call("DBSIZE"), 0
    for start in range(0, 30_000, 1000):
        cache.send("EXISTS", *(f"{n:0200}" for n in range(start, start + 1000)))
        invalidated += len(pushed(cache)) - 1
    assert int(status(ebb, "memory")["mem_tracking_table"]) <= 2 << 20
    assert invalidated + int(status(ebb, "stats")["tracking_total_keys"]) + len(pushed(cache)) >= 30_000
    assert wire.call("DBSIZE") >= 0.85 * keys_before

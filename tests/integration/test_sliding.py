"""The rule term `sliding`."""
import pytest

from support import OK, wait_until
from support.replicas import catch_up, follow, status

HOUR_MS = 3600_000


def slide(wire, *terms):
    assert wire.call("EBB", "RULE", "SET", "session:", "sliding", "1h", *terms) == OK


def is_renewed(wire, key="session:1"):
    return HOUR_MS <= wire.call("PTTL", key) <= HOUR_MS * 17 / 16


@pytest.mark.parametrize("write", [("SET", "session:1", "v"), ("SETEX", "session:1", 5, "v"), ("INCR", "session:1"),
                                   ("HSET", "session:1", "f", 1), ("RENAME", "other", "session:1")], ids=str)
def test_a_write_gets_the_ttl(wire, write):
    wire.call("SET", "other", 1)
    slide(wire)
    wire.call(*write)
    assert is_renewed(wire)


@pytest.mark.parametrize("command, is_use", [
    (("GET", "session:1"), True), (("MGET", "x", "session:1"), True), (("TOUCH", "session:1"), True),
    (("APPEND", "session:1", "x"), True), (("EVAL_RO", "return redis.call('GET', KEYS[1])", 1, "session:1"), True),
    (("TTL", "session:1"), False), (("EXISTS", "session:1"), False), (("TYPE", "session:1"), False),
    (("SCAN", 0), False), (("EBB", "AUDIT"), False)], ids=str)
def test_only_use_renews(wire, command, is_use):
    wire.call("SET", "session:1", "v", "EX", 100)
    slide(wire)
    wire.call(*command)
    assert is_renewed(wire) == is_use


def test_a_longer_ttl_stays_unless_it_is_capped(wire):
    slide(wire)
    wire.pipeline([("SET", "session:1", "v", "EX", 86400), ("GET", "session:1")])
    assert wire.call("TTL", "session:1") > 86000
    slide(wire, "max-ttl", "1h")
    wire.call("SET", "session:1", "v", "EX", 86400)
    assert 3500 < wire.call("TTL", "session:1") <= 3600
    assert "longer than max-ttl" in wire.call("EBB", "RULE", "SET", "s:", "sliding", "2h", "max-ttl", "1h").text


def test_a_renewal_fails_no_watch(ebb, wire):
    wire.call("SET", "session:1", "v", "EX", 100)
    slide(wire)
    assert wire.pipeline([("WATCH", "session:1"), ("GET", "session:1"), ("MULTI",), ("PING",), ("EXEC",)])[-1]
    assert is_renewed(wire)


def test_renewals_reach_the_log_and_replicas_rarely(start_ebb):
    primary = start_ebb("--appendonly", "yes")
    replica = follow(start_ebb(), primary)
    wire = primary.wire()
    wire.call("SET", "session:1", "v", "EX", 100)
    slide(wire)
    slide(replica.wire())
    catch_up(primary, replica)
    assert replica.wire().call("GET", "session:1") == b"v" and not is_renewed(replica.wire())
    offset = int(status(primary)["master_repl_offset"])
    wire.pipeline([("GET", "session:1")] * 1000)
    assert int(status(primary)["master_repl_offset"]) - offset < 200
    catch_up(primary, replica)
    assert is_renewed(replica.wire()) and is_renewed(primary.restart().wire())


def test_a_read_during_a_pause_renews_and_replicas_learn_of_it_afterwards(start_ebb):
    primary = start_ebb()
    replica = follow(start_ebb(), primary)
    wire = primary.wire()
    wire.call("SET", "session:1", "v", "EX", 100)
    slide(wire)
    wire.pipeline([("CLIENT", "PAUSE", 60000, "WRITE"), ("GET", "session:1")])
    catch_up(primary, replica)
    assert is_renewed(wire) and not is_renewed(replica.wire())
    wire.call("CLIENT", "UNPAUSE")
    wait_until(lambda: is_renewed(replica.wire()))

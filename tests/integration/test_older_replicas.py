"""Replicas that know fewer commands than Ebb get what they understand, or lose their link by name."""
import pytest

from differential.dialects import Dialect
from differential.episodes import BLOCKING, Episode
from support import OK, wait_until
from support.datasets import contents
from support.replicas import catch_up, follow, is_up, status, syncs

FAR_MS = 4102444800000


def confirmed(primary, *commands):
    replies = primary.wire().pipeline([*commands, ("SET", "last", 1), ("WAIT", 1, 0)])
    assert replies[-1] == 1
    return replies[:-2]


def test_redis_7_gets_fields_and_their_removals(start_ebb, start_peer):
    ebb = start_ebb()
    old = follow(start_peer("redis7"), ebb)
    confirmed(ebb, ("HSETEX", "p", "FNX", "FIELDS", 1, "a", 1), ("HSETEX", "p", "EX", 1000, "FIELDS", 1, "b", 2),
              ("MULTI",), ("HSETEX", "p", "KEEPTTL", "FIELDS", 2, "b", 3, "c", 4), ("HPERSIST", "p", "FIELDS", 1, "b"),
              ("HPEXPIRE", "p", 50, "FIELDS", 1, "c"), ("SET", "beside", 1), ("EXEC",))
    wait_until(lambda: old.client().hgetall("p") == {b"a": b"1", b"b": b"3"})
    assert old.wire().call("GET", "beside") == b"1" and syncs(ebb) == (1, 0)
    assert "may not know 'hpexpireat'" in ebb.log()


def test_newer_replicas_beside_an_old_one_still_get_ttls(start_ebb, start_peer):
    ebb = start_ebb()
    replicas = [follow(each, ebb) for each in (start_peer("redis7"), start_peer("valkey"), start_ebb())]
    names = [f"f{n}" for n in range(9000)]
    ebb.wire().pipeline([("HSET", "h", *(word for name in names for word in (name, 1))),
                         ("HPEXPIREAT", "h", FAR_MS, "FIELDS", len(names), *names),
                         ("HPERSIST", "h", "FIELDS", 1, "f1")])
    catch_up(ebb, *replicas)
    for replica in replicas[1:]:
        assert replica.wire().call("HPEXPIRETIME", "h", "FIELDS", 3, "f0", "f1", "f8999") == [FAR_MS, -1, FAR_MS]


def restore_timed_hash(ebb):
    wire = ebb.wire()
    wire.pipeline([("HSET", "h", "a", 1, "b", 2), ("HPEXPIREAT", "h", FAR_MS, "FIELDS", 1, "a")])
    assert wire.call("RESTORE", "copy", FAR_MS, wire.call("DUMP", "h"), "ABSTTL") == OK


@pytest.mark.parametrize("name", ["valkey", "redis"])
def test_a_restored_hash_arrives_with_its_ttls(start_ebb, start_peer, name):
    ebb = start_ebb()
    peer = follow(start_peer(name), ebb)
    restore_timed_hash(ebb)
    confirmed(ebb)
    assert peer.wire().pipeline([("HPEXPIRETIME", "copy", "FIELDS", 2, "a", "b"), ("PEXPIRETIME", "copy")]) == [
        [FAR_MS, -1], FAR_MS]
    assert syncs(ebb) == (1, 0)


def test_what_cannot_be_reworded_ends_the_link_by_name(start_ebb, start_peer):
    primary = start_ebb()
    middle = follow(start_ebb(), primary)
    last = follow(start_peer("valkey"), middle)
    restore_timed_hash(primary)
    wait_until(lambda: syncs(middle)[0] == 2 and is_up(last))
    assert "does not know 'restore'" in middle.log()
    assert last.wire().call("HPEXPIRETIME", "copy", "FIELDS", 1, "a") == [FAR_MS]


@pytest.mark.parametrize("name", ["redis7", "valkey", "redis"])
def test_no_effect_of_any_command_is_an_error_on_a_peer(start_ebb, start_peer, name):
    ebb = start_ebb()
    peer = follow(start_peer(name), ebb)
    wire = ebb.wire()
    wire.pipeline([("HSET", "h", "a", 1)])
    payloads = [wire.call("DUMP", "h")]
    writes = {row[0].upper() for row in wire.call("COMMAND") if any(flag.text == "write" for flag in row[2])}
    for seed in range(40):
        wire.pipeline(command.words for step in Episode(seed, payloads, Dialect().understands).steps
                      for command in step if command.words[0] in writes - BLOCKING and b"BLOCK" not in command.capitals)
    confirmed(ebb)
    assert status(peer, "stats")["unexpected_error_replies"] == "0", peer.log()
    assert contents(peer).keys() == contents(ebb).keys()


@pytest.mark.parametrize("name", ["redis7", "valkey"])
def test_a_replica_keeps_its_data_while_a_stream_is_too_new_for_it(ebb, wire, start_peer, name):
    replica = follow(start_peer(name), ebb)
    confirmed(ebb, ("XADD", "jobs", 1, "a", 1))
    assert wire.call("XCFGSET", "jobs", "IDMP-MAXSIZE", 5) == OK
    wait_until(lambda: "uses XNACK, IDMP or XCFGSET" in replica.log())
    assert replica.wire().call("XLEN", "jobs") == 1 and syncs(ebb)[0] == 1
    wire.call("DEL", "jobs")
    catch_up(ebb, replica)
    assert contents(replica) == contents(ebb)

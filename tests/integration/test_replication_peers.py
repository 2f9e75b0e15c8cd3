"""Moving from Redis or Valkey to Ebb, and back."""
import pytest

from support import OK, Error, wait_until
from support.churn import Churn, assert_converged
from support.datasets import contents, fill, run_all
from support.replicas import NO_DELAY, catch_up, follow, is_up, status, syncs

PEERS = pytest.mark.parametrize("name", ["redis", "valkey"])
NO_PINGS = ("--repl-ping-replica-period", 3600)


def churn(server, seed, replica="ebb"):
    # As a replica of any primary, Redis 8.8 ignores an HPERSIST that arrives after the field's deadline.
    server.wire().pipeline(Churn(seed, without=["HPERSIST"] if replica == "redis" else []).commands(3000))


@PEERS
@pytest.mark.parametrize("diskless", ["yes", "no"])
def test_moving_to_ebb_and_back(start_ebb, start_peer, name, diskless):
    peer, ebb = start_peer(name, *NO_DELAY, *NO_PINGS, "--repl-diskless-sync", diskless), start_ebb()
    fill(peer, field_ttls=True, large=200)
    churn(peer, f"{name} {diskless} before")
    follow(ebb, peer)
    churn(peer, f"{name} {diskless}")
    assert peer.wire().pipeline([("SET", "k", "v"), ("WAIT", 1, 0)]) == [OK, 1]
    assert_converged(peer, ebb)
    peer.wire().call("CLIENT", "KILL", "TYPE", "replica")
    wait_until(lambda: syncs(peer) == (1, 1) and "state=online" in status(peer).get("slave0", ""))

    assert peer.wire().call("FAILOVER") == OK
    wait_until(lambda: is_up(peer))
    churn(ebb, f"{name} {diskless} back", name)
    assert_converged(ebb, peer)
    assert syncs(ebb) == (0, 1) and status(peer, "stats")["unexpected_error_replies"] == "0"

    assert ebb.wire().call("FAILOVER") == OK
    wait_until(lambda: is_up(ebb))
    assert status(peer)["role"] == "master" and syncs(peer) == (1, 2)


@PEERS
@pytest.mark.parametrize("load", ["disabled", "swapdb"])
def test_a_peer_gets_a_full_sync_in_its_own_format(start_ebb, start_peer, name, load):
    ebb, peer = start_ebb(), start_peer(name, "--repl-diskless-load", load)
    fill(ebb, field_ttls=True, large=200)
    churn(ebb, f"{name} {load} before")
    follow(peer, ebb)
    churn(ebb, f"{name} {load}", name)
    assert ebb.wire().pipeline([("SET", "k", "v"), ("WAIT", 1, 0)]) == [OK, 1]
    assert_converged(ebb, peer)
    assert syncs(ebb) == (1, 0) and status(peer, "stats")["unexpected_error_replies"] == "0"


def test_ebb_passes_a_peers_stream_on_to_another(start_ebb, start_peer):
    first, last = start_peer("redis7", *NO_DELAY), start_peer("redis7")
    wire = first.wire()
    middle = follow(start_ebb(), first)
    wire.pipeline([("SELECT", 4), ("SET", "early", 1), ("WAIT", 1, 0)])
    follow(last, middle)
    wire.call("SET", "late", 1)
    fill(first, large=2000)
    catch_up(first, middle, last)
    assert contents(last) == contents(first)


def test_a_peers_acl_user_is_used(start_ebb, start_peer):
    peer = start_peer("redis7", *NO_DELAY)
    run_all(peer, [("ACL", "SETUSER", "copier", "on", ">secret", "+psync", "+replconf"), ("SET", "k", "v")])
    ebb = follow(start_ebb("--masteruser", "copier", "--masterauth", "secret"), peer)
    assert b"user=copier" in peer.wire().call("CLIENT", "LIST", "TYPE", "replica")
    assert ebb.wire().call("GET", "k") == b"v"


def test_conditional_writes_answer_and_arrive_as_in_redis(start_ebb, start_peer):
    redis, alone = start_peer("redis", *NO_DELAY), start_ebb()
    replica = follow(start_ebb(), redis)
    commands = [line.split() for line in """
        SET a hello|DIGEST a|DIGEST none|LPUSH l 1|DIGEST l|SET a x IFDEQ 12|SET none x IFDEQ 12|SET b x IFDNE 12
        SET c x IFNE 1|SET c y IFNE x|SET l x IFNE 1|SET a hello IFDEQ 9555E8555C62DCFD|SET a y IFDNE 9555e8555c62dcfd
        SET a y IFDNE 0000000000000000|SET a z IFEQ y GET|DELEX l IFEQ 1|DELEX a IFEQ|DELEX a IF 1
        DELEX none IFNE 1|DELEX a IFDEQ 1|DELEX a IFNE z|DELEX c IFEQ x|DELEX l|MSETEX 1 a b GET|MSETEX 1 a b EX 0
        MSETEX 1 a b NX XX|MSETEX 2 a b none 1 XX|MSETEX 2 d 1 e 2 NX EXAT 4102444800|MSETEX 2 d 3 f 4 KEEPTTL
        MSETEX 1 e 5""".replace("\n", "|").split("|") if line]
    assert alone.wire().pipeline(commands) == redis.wire().pipeline(commands)
    catch_up(redis, replica)
    assert contents(alone) == contents(replica) == contents(redis)


@pytest.mark.parametrize("commands", [[("ARSET", "events", 0, "a")],
                                      [("MULTI",), ("SET", "k", 2), ("ARSET", "events", 0, "a"), ("EXEC",)]])
def test_a_command_that_ebb_lacks_stops_the_link(start_ebb, start_peer, commands):
    peer = start_peer("redis", *NO_DELAY)
    ebb = follow(start_ebb(), peer)
    run_all(peer, [("SET", "k", 1), *commands, ("SET", "k", 3)])
    wait_until(lambda: status(ebb)["master_link_stopped"] == "1")
    found = status(ebb)
    assert found["master_link_status"] == "down" and found["slave_priority"] == "0"
    assert found["master_link_error"].startswith('cannot apply "ARSET" "events"')
    assert found["master_link_error"] in ebb.log()
    assert ebb.wire().call("GET", "k") == b"1"
    peer.wire().call("DEL", "events")
    follow(ebb, peer)
    assert contents(ebb) == contents(peer)


def test_an_image_that_ebb_cannot_hold_is_never_served_in_part(start_ebb, start_peer):
    peer, ebb = start_peer("redis", *NO_DELAY), start_ebb()
    run_all(peer, [*(("SET", n, n) for n in range(100)), ("SELECT", 1), ("ARSET", "events", 0, "a")])
    wire = ebb.wire()
    wire.call("REPLICAOF", "127.0.0.1", peer.port)
    wait_until(lambda: "events" in status(ebb).get("master_link_error", ""))
    reply = wire.call("GET", 1)
    assert isinstance(reply, Error) and reply.text.startswith(("MASTERDOWN", "LOADING"))
    assert status(ebb)["slave_priority"] == "0"
    wire.call("CONFIG", "SET", "rdb-skip-unsupported", "yes")
    wait_until(lambda: is_up(ebb))
    assert wire.call("DBSIZE") == 100

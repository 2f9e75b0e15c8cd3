"""Only the primary decides that a key goes."""
import time

import pytest

from support import NULL_ARRAY, OK, wait_until
from support.churn import Churn, assert_converged
from support.clocks import shifted_clock
from support.datasets import contents, noise, run_all
from support.memory import MB, anonymous_bytes, cap, needs_true_pages
from support.replicas import Relay, catch_up, follow, status, syncs


def test_due_keys_are_hidden_and_counted_until_the_promotion(start_ebb, cleanup):
    primary = start_ebb()
    link = cleanup.enter_context(Relay(primary))
    replica = follow(start_ebb(), link)
    writes = [("SET", "kept", 1), ("HSET", "partly", "kept", 1), ("HSETEX", "partly", "PX", 50, "FIELDS", 1, "f", 1),
              ("HSETEX", "wholly", "PX", 50, "FIELDS", 1, "f", 1), *(("SET", n, 1, "PX", 50) for n in range(3000))]
    run_all(primary, [("MULTI",), *writes, ("CLIENT", "PAUSE", 100_000, "WRITE"), ("EXEC",)])
    catch_up(primary, replica)
    wait_until(lambda: status(replica)["replica_due_keys"] == "3001")

    wire = replica.wire()
    assert wire.pipeline([("GET", 7), ("EXISTS", 7, "wholly"), ("TTL", 7), ("HKEYS", "partly"), ("HLEN", "partly"),
                          ("DUMP", 7), ("DBSIZE",)]) == [None, 0, -2, [b"kept"], 1, None, 3003]
    assert sorted(wire.call("KEYS", "*")) == sorted(wire.call("SCAN", 0, "COUNT", 10**6)[1]) == [b"kept", b"partly"]
    assert wire.call("RANDOMKEY") in (b"kept", b"partly")
    assert status(replica, "stats")["expired_keys"] == "0"

    assert wire.call("REPLICAOF", "NO", "ONE") == OK
    wait_until(lambda: wire.call("DBSIZE") == 2)
    assert status(replica, "stats")["expired_keys"] == "3000" and status(replica)["replica_due_keys"] == "0"


@pytest.mark.parametrize("offset_s", [60, -60])
def test_a_replica_with_a_wrong_clock_converges(start_ebb, offset_s):
    primary, replica = start_ebb(), start_ebb(env=shifted_clock(offset_s))
    assert abs(int(replica.wire().call("TIME")[0]) - time.time() - offset_s) < 30
    churn = Churn(offset_s)
    primary.wire().pipeline(churn.commands(2000))
    # A minute ahead, these are due on arrival, and yet the primary goes on to change them.
    rescued = [("SET", "rescued", "a", "EX", 50), ("HSETEX", "hash", "EX", 50, "FIELDS", 1, "f", 1)]
    run_all(primary, rescued)
    follow(replica, primary)
    assert replica.wire().call("EXISTS", "rescued", "hash") == (0 if offset_s > 0 else 2)
    run_all(primary, [("APPEND", "rescued", "b"), ("HINCRBY", "hash", "f", 1), ("PERSIST", "rescued"),
                      ("HPERSIST", "hash", "FIELDS", 1, "f")])
    primary.wire().pipeline(churn.commands(4000))
    assert_converged(primary, replica)
    assert syncs(primary) == (1, 0)


def test_the_primarys_del_breaks_a_watch_on_the_replica(start_ebb):
    primary = start_ebb()
    wire = follow(start_ebb(), primary).wire()
    run_all(primary, [("SET", "k", "v"), ("WAIT", 1, 0)])
    wire.call("WATCH", "k")
    primary.wire().call("PEXPIRE", "k", 1)
    wait_until(lambda: wire.call("DBSIZE") == 0)
    assert wire.pipeline([("MULTI",), ("GET", "k"), ("EXEC",)])[-1] == NULL_ARRAY


def test_a_replica_evicts_only_what_its_primary_does(start_ebb):
    primary = start_ebb()
    replica = follow(start_ebb(), primary)
    cap(primary, 4 * MB)
    cap(replica, MB)
    run_all(primary, (("SET", n, noise(8000, n)) for n in range(1500)))
    assert_converged(primary, replica)
    assert status(replica, "stats")["evicted_keys"] == "0" != status(primary, "stats")["evicted_keys"]
    assert len(contents(replica)) > 2 * MB / 8000


@needs_true_pages
def test_a_storm_of_expiries_gives_the_replicas_memory_back(start_ebb):
    primary = start_ebb()
    replica = follow(start_ebb(), primary)
    empty = anonymous_bytes(replica)
    script = "for n = 1, 100000 do redis.call('set', 'key:' .. n, ARGV[1], 'px', 1000) end"
    run_all(primary, [("MULTI",), ("EVAL", script, 0, "v" * 32), ("CLIENT", "PAUSE", 100_000, "WRITE"), ("EXEC",)])
    catch_up(primary, replica)
    assert anonymous_bytes(replica) > empty + 6 * MB
    primary.wire().call("CLIENT", "UNPAUSE")
    wire = replica.wire()
    wait_until(lambda: wire.call("DBSIZE") == 0 and anonymous_bytes(replica) < empty + 2.5 * MB)
    assert syncs(primary) == (1, 0)

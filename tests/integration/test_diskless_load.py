"""repl-diskless-load, and a replica's memory while it loads."""
import os

import pytest

from support import wait_until
from support.memory import MB, cap, needs_true_pages
from support.replicas import NO_DELAY, Relay, catch_up, follow, is_up, status

DEBUG = ("--enable-debug-command", "yes")


def fill(wire):
    wire.pipeline(("SET", number, os.urandom(100)) for number in range(5000))
    wire.call("RPUSH", "list", os.urandom(MB), "short")


def without_a_directory(start_ebb, tmp_path, mode):
    """Nobody can write to a directory that has been removed, not even root."""
    directory = tmp_path / "gone"
    directory.mkdir()
    replica = start_ebb("--repl-diskless-load", mode, "--save", "", *DEBUG, dir=directory)
    directory.rmdir()
    return replica


@pytest.mark.parametrize("mode", ["on-empty-db", "swapdb", "flush-before-load"])
def test_a_replica_syncs_with_nowhere_to_write(start_ebb, tmp_path, mode):
    primary, replica = start_ebb(*DEBUG, *NO_DELAY), without_a_directory(start_ebb, tmp_path, mode)
    fill(primary.wire())
    if mode != "on-empty-db":
        replica.wire().call("SET", "old", 1)
    follow(replica, primary)
    primary.wire().call("SET", "after", 1)
    catch_up(primary, replica)
    assert replica.wire().call("DEBUG", "DIGEST") == primary.wire().call("DEBUG", "DIGEST")


@pytest.mark.parametrize("framing", ["yes", "no"])
def test_both_of_a_peers_framings(start_ebb, start_peer, tmp_path, framing):
    primary = start_peer("redis7", "--repl-diskless-sync", framing, *NO_DELAY)
    fill(primary.wire())
    replica = follow(without_a_directory(start_ebb, tmp_path, "swapdb"), primary)
    primary.wire().call("SET", "after", 1)
    wait_until(lambda: replica.wire().call("DBSIZE") == 5002)


def test_a_load_that_is_cut_off_leaves_no_part_and_is_tried_again(start_ebb, tmp_path, cleanup):
    primary, replica = start_ebb(*NO_DELAY), without_a_directory(start_ebb, tmp_path, "swapdb")
    fill(primary.wire())
    relay = cleanup.enter_context(Relay(primary))
    relay.allow(300_000)
    replica.wire().call("CONFIG", "SET", "repl-timeout", 1)
    replica.wire().call("REPLICAOF", "127.0.0.1", relay.port)
    wait_until(lambda: "silent for repl-timeout" in replica.log())
    assert "db0" not in status(replica, "keyspace") or status(replica, "persistence")["loading"] == "1"
    relay.allow(None)
    replica.wire().call("CONFIG", "SET", "repl-timeout", 60)
    wait_until(lambda: is_up(replica))
    assert replica.wire().call("DBSIZE") == 5001


@needs_true_pages
def test_a_replica_loads_one_huge_hash_within_its_limit(start_ebb):
    primary, replica = start_ebb(*NO_DELAY), start_ebb()
    script = "for i=ARGV[1],ARGV[1]+9999 do redis.call('HSET','h','field:'..i,'some value of a field') end"
    primary.wire().pipeline(("EVAL", script, 0, first) for first in range(0, 500_000, 10_000))
    limit = cap(replica, primary.wire().call("MEMORY", "USAGE", "h") + MB, "noeviction")
    follow(replica, primary)
    assert replica.client().info()["used_memory_peak"] < 1.05 * limit

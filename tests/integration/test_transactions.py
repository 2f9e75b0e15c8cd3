"""MULTI, EXEC and WATCH."""
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import NULL_ARRAY, OK, Error, Status, wait_until

QUEUED = Status("QUEUED")
ABORTED = Error("EXECABORT Transaction discarded because of previous errors.")


def run(wire, text):
    return wire.pipeline(command.split() for command in text.split(";"))


def commits(wire):
    reply = run(wire, "MULTI; PING; EXEC")[-1]
    assert reply in (NULL_ARRAY, [Status("PONG")])
    return reply != NULL_ARRAY


def test_nothing_runs_before_exec_or_after_discard(ebb, wire, client):
    assert run(wire, "MULTI; SET k 1; INCR k") == [OK, QUEUED, QUEUED]
    assert client.get("k") is None
    assert run(wire, "EXEC; MULTI; INCR k; DISCARD; GET k") == [[OK, 2], OK, QUEUED, OK, b"2"]
    assert run(wire, "EXEC; DISCARD") == [Error("ERR EXEC without MULTI"), Error("ERR DISCARD without MULTI")]
    assert run(wire, "MULTI; INCR k; RESET; GET k")[-1] == b"2"
    run(wire, "WATCH k; MULTI; INCR k")
    wire.close()
    wait_until(lambda: client.info("clients")["watching_clients"] == 0)
    assert client.get("k") == b"2"


@pytest.mark.parametrize("refused", ["NOSUCH", "GET", "CONFIG NOSUCH", "SHUTDOWN", "VADD s VALUES 1 1 a"])
def test_a_command_that_cannot_be_queued_aborts_all(wire, refused):
    replies = run(wire, f"MULTI; SET a 1; {refused}; SET b 1; EXEC; DBSIZE")
    assert isinstance(replies[2], Error) and replies[3:] == [QUEUED, ABORTED, 0]
    assert commits(wire)


def test_a_command_that_fails_as_it_runs_stops_no_other(wire):
    first, failure, last = run(wire, "MULTI; SET k word; INCR k; APPEND k s; EXEC")[-1]
    assert (first, type(failure), last) == (OK, Error, 5)


def test_time_stands_still(start_ebb):
    wire = start_ebb("--enable-debug-command", "yes").wire()
    replies = run(wire, "MULTI; SET a 1 PX 1; HSETEX h PX 1 FIELDS 1 f 1; DEBUG SLEEP 0.02; SET b 1 PX 1; PTTL a;"
                        "HPTTL h FIELDS 1 f; INCR a; PEXPIRETIME a; PEXPIRETIME b; EXEC")[-1]
    assert replies[2:7] == [OK, OK, 1, [1], 2] and replies[7] == replies[8]
    wait_until(lambda: wire.call("DBSIZE") == 0)


def test_a_ttl_counts_from_exec(wire):
    run(wire, "MULTI; SET k 1 PX 100000")
    time.sleep(0.01)
    assert run(wire, "PTTL k; EXEC")[-1] == [OK, 100000]


@pytest.mark.parametrize("before, change, holds", [
    ("SET k 1", "SET k 1", False), ("SET k 1", "DEL k", False), ("SET k 1", "EXPIRE k 100", False),
    ("SET k 1 EX 100", "PERSIST k", False), ("SET k 1", "RENAME k other", False), ("SET k 1", "MOVE k 1", False),
    ("SET k 1", "FLUSHDB", False), ("SET k 1", "FLUSHALL ASYNC", False), ("SET k 1", "SWAPDB 0 1", False),
    ("PING", "SET k 1; DEL k", False), ("SET other 1", "COPY other k", False),
    ("PING", "SELECT 1; SET k 1; SWAPDB 1 0", False), ("HSET k f 1", "HEXPIRE k 100 FIELDS 1 f", False),
    ("PING", "EVAL redis.call('set','k',1) 0", False),
    ("SET k 1", "GET k; TOUCH k; SET k 2 NX; PERSIST k; LPUSH k x", True), ("SADD k 1", "SADD k 1; SREM k 2", True),
    ("SET k 1", "SET other 1; SELECT 1; SET k 1; FLUSHDB; SWAPDB 1 2", True),
    ("SET other 1", "DEL k; FLUSHALL; SWAPDB 0 1", True),
])
def test_a_watch_fails_exactly_when_its_key_changes(ebb, wire, before, change, holds):
    run(wire, f"{before}; WATCH k absent")
    run(ebb.wire(), change)
    assert commits(wire) == holds


@pytest.mark.parametrize("ending", ["UNWATCH", "MULTI; EXEC", "MULTI; DISCARD", "MULTI; NOSUCH; EXEC", "RESET"])
def test_watches_end(wire, client, ending):
    run(wire, f"WATCH a b a; SET a 1; {ending}; SET b 1")
    assert client.info("clients")["total_watched_keys"] == 0 and commits(wire)


def test_a_watch_keeps_its_database(wire):
    run(wire, "WATCH k; SELECT 1; SET k 1")
    assert commits(wire)
    run(wire, "WATCH k; SELECT 0; SWAPDB 1 2")
    assert not commits(wire)


@pytest.mark.parametrize("strategy", ["exact", "sampled", "lazy"])
def test_a_watched_key_that_expires_aborts_exec_whether_or_not_it_was_reclaimed(start_ebb, strategy):
    wire = start_ebb("--expire-strategy", strategy).wire()
    for making in "SET k 1 PX 50", "HSETEX k PX 50 FIELDS 1 f 1":
        # On a slow machine the key may be gone before it is watched.
        wait_until(lambda: run(wire, f"UNWATCH; {making}; WATCH k; EXISTS k")[-1])
        wire.call("BLPOP", "never", 0.06)
        assert not commits(wire)


def test_a_key_that_was_due_before_its_watch_is_no_change(start_ebb):
    wire = start_ebb("--expire-strategy", "lazy").wire()
    for reclaiming in "PING", "GET k", "DEL k", "FLUSHALL", "SWAPDB 0 1":
        run(wire, f"SET k 1 PX 1; BLPOP never 0.01; WATCH k; {reclaiming}")
        assert commits(wire), reclaiming


def test_a_watched_key_that_is_evicted_aborts_exec(ebb, wire, client):
    assert run(wire, "SET k 1 EX 1000; WATCH k") == [OK, OK]
    client.config_set("maxmemory-policy", "volatile-ttl")
    client.config_set("maxmemory", client.info("memory")["used_memory"] + 2**20)
    ebb.wire().pipeline(("SET", number, "x" * 1000, "EX", 10**6) for number in range(20000))
    assert not client.exists("k") and not commits(wire)


def test_a_watched_key_that_exec_evicts_to_make_its_room_aborts_it(wire, client):
    wire.call("SET", "k", "x" * 2**22, "EX", 1000)
    wire.pipeline([("WATCH", "k"), ("MULTI",), *(("RPUSH", "l", "x" * 1000) for _ in range(2000))])
    client.config_set("maxmemory-policy", "volatile-lru")
    client.config_set("maxmemory", client.info("memory")["used_memory"] + 2**19)
    assert wire.pipeline([("EXEC",), ("DBSIZE",)]) == [NULL_ARRAY, 0]


def test_contending_clients_lose_no_update(ebb, client):
    def add_fifty(wire):
        done = 0
        while done < 50:
            value = int(run(wire, "WATCH n; GET n")[-1] or 0)
            done += run(wire, f"MULTI; SET n {value + 1}; EXEC")[-1] == [OK]

    with ThreadPoolExecutor() as pool:
        list(pool.map(add_fifty, [ebb.wire() for _ in range(4)]))
    assert client.get("n") == b"200"

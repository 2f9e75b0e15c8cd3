"""A command, transaction or script is whole or not at all, where it meets pauses, the limit, the log and replicas."""
import signal
import subprocess

import pytest

from support import OK, Error, Status, encode, wait_until
from support.memory import MB, cap
from support.replicas import catch_up, follow, status

SPIN = "local start = os.clock() repeat until (os.clock() - start) * 1000 > {} "
TRANSFER = "redis.call('DECRBY', 'from', 10) {} redis.call('INCRBY', 'to', 10)"
LOGGED = ("--appendonly", "yes", "--appendfsync", "always")


def balances(server):
    return server.wire().call("MGET", "from", "to")


def start_transfer(server, pause, in_transaction=False):
    caller, other = server.wire(), server.wire()
    caller.call("MSET", "from", 100, "to", 0)
    caller.call("SAVE")
    script = ("EVAL", TRANSFER.format(pause), 0)
    caller.send_bytes(b"".join(encode(*command) for command in (
        [("MULTI",), ("INCR", "to"), script, ("INCR", "to"), ("EXEC",)] if in_transaction else [script])))
    wait_until(lambda: isinstance(other.call("PING"), Error))
    return other


@pytest.mark.parametrize("in_transaction", [False, True])
@pytest.mark.parametrize("stop", ["SHUTDOWN NOSAVE", "SIGTERM"])
def test_a_script_that_is_stopped_leaves_none_of_its_writes(start_ebb, stop, in_transaction):
    primary = start_ebb(*LOGGED, "--busy-reply-threshold", 10, "--shutdown-timeout", 0, "--aof-load-truncated", "no",
                        "--save", "3600 1")
    replica = follow(start_ebb(), primary)
    other = start_transfer(primary, "while true do end", in_transaction)
    wait_until(lambda: balances(replica) == [b"100", b"0"])
    primary.process.send_signal(signal.SIGTERM) if stop == "SIGTERM" else other.send(*stop.split())
    assert primary.wait_for_exit() == 0
    wait_until(lambda: status(replica)["master_link_status"] == "down")
    assert balances(replica) == [b"100", b"0"]
    assert balances(primary.restart()) == [b"100", b"0"]
    assert balances(primary.restart("--appendonly", "no")) == [b"100", b"0"]


def test_a_signal_lets_a_script_end_and_then_saves(start_ebb):
    server = start_ebb("--busy-reply-threshold", 10, "--save", "3600 1")
    start_transfer(server, "local start = redis.call('TIME')[1] repeat until redis.call('TIME')[1] - start > 1")
    assert balances(server.restart()) == [b"90", b"10"]


@pytest.mark.parametrize("write", [("RPUSH", "k", "x"), ("SUNIONSTORE", "copy", "k"), ("SETNX", "k", "x")], ids=str)
def test_a_write_behind_a_pause_in_its_transaction_tells_replicas_of_a_due_key(start_ebb, write):
    primary = start_ebb()
    replica = follow(start_ebb(), primary)
    primary.wire().pipeline([("SET", "k", "v", "PX", 1), ("EVAL", SPIN.format(10), 0), ("MULTI",),
                             ("CLIENT", "PAUSE", 10, "WRITE"), write, ("EXEC",)])
    catch_up(primary, replica)
    assert replica.wire().call("DUMP", "k") == primary.wire().call("DUMP", "k")


def test_a_writable_replica_logs_the_due_keys_that_it_overwrites(start_ebb):
    primary = start_ebb()
    replica = follow(start_ebb(*LOGGED, "--replica-read-only", "no"), primary)
    wait_until(lambda: status(replica, "persistence")["aof_rewrite_in_progress"] == "0")
    wire = replica.wire()
    assert wire.pipeline([("SET", "k", "v", "PX", 1), ("EVAL", SPIN.format(10), 0), ("RPUSH", "k", "x")])[-1] == 1
    assert replica.restart().wire().call("LRANGE", "k", 0, -1) == [b"x"]


def test_a_writable_replica_frees_its_own_due_keys_and_only_those(start_ebb):
    primary = start_ebb()
    replica = follow(start_ebb("--replica-read-only", "no"), primary)
    wire = replica.wire()
    wire.call("SET", "taken over", "v", "EX", 1)
    primary.wire().pipeline([("SET", "taken over", "v", "PX", 200), ("SET", "theirs", "v", "PX", 200),
                             ("CLIENT", "PAUSE", 60000, "WRITE")])
    catch_up(primary, replica)
    wire.pipeline(("SET", n, "v", "PX", 400) for n in range(300))
    wire.pipeline([("HSETEX", "fields", "PX", 400, "FIELDS", 1, "f", 1), ("SET", "kept", "v", "PX", 400),
                   ("PERSIST", "kept")])
    wait_until(lambda: wire.call("DBSIZE") == 3)
    assert wire.call("KEYS", "*") == [b"kept"]


def full_cache(server):
    cap(server, 7 * MB)
    wire = server.wire()
    wire.pipeline(("SET", n, "x" * 10000) for n in range(1000))
    return wire


@pytest.mark.parametrize("size", [100, 300000, 3 * MB])
def test_a_write_to_a_full_cache_waits_for_a_pause_to_end(ebb, size):
    wire = full_cache(ebb)
    wire.call("CLIENT", "PAUSE", 300, "WRITE")
    assert wire.call("SET", "late", "x" * size) == OK


@pytest.mark.parametrize("name, setting, error", [
    ("NOSUCH", 0, "ERR unknown command 'NOSUCH'"), ("SET", 1, "NOREPLICAS")])
def test_nothing_is_evicted_for_a_request_that_is_refused(ebb, name, setting, error):
    wire = full_cache(ebb)
    wire.call("CONFIG", "SET", "min-replicas-to-write", setting)
    keys = wire.call("DBSIZE")
    assert wire.call(name, "k", "x" * 4 * MB).text.startswith(error)
    assert wire.call("DBSIZE") >= keys - 5


@pytest.mark.parametrize("flush", [[("MULTI",), ("FLUSHALL",), ("EXEC",)], [("EVAL", "redis.call('FLUSHALL')", 0)],
                                   [("BGSAVE",), ("FLUSHALL",)]], ids=lambda flush: flush[0][0])
def test_flushall_empties_the_snapshot_however_it_is_run(start_ebb, flush):
    server = start_ebb("--save", "3600 1")
    server.wire().pipeline([("SET", "a", 1), ("SAVE",), *flush])
    assert server.restart(kill=True).wire().call("DBSIZE") == 0


@pytest.mark.parametrize("wait", [("BLPOP", "q", 0.05), ("WAIT", 1, 50), ("BLPOP", "filled", 0)], ids=str)
@pytest.mark.parametrize("mode", ["OFF", "SKIP"])
def test_a_wait_that_began_with_replies_off_ends_without_one(ebb, wire, mode, wait):
    wire.send_bytes(encode("CLIENT", "REPLY", mode) + encode(*wait) + encode("CLIENT", "REPLY", "ON") + encode("PING"))
    if wait[1] == "filled":
        wait_until(lambda: ebb.client().info()["blocked_clients"] == 1)
        ebb.wire().call("RPUSH", "filled", "x")
    assert [wire.read(), wire.read()] == [OK, Status("PONG")]


def test_a_full_server_takes_ttls_for_fields(wire):
    wire.call("HSET", "h", "a", 1, "b", 2)
    wire.call("CONFIG", "SET", "maxmemory", 1)
    assert wire.call("HEXPIRE", "h", 100, "FIELDS", 1, "a") == [1]
    assert wire.call("HGETEX", "h", "EX", 100, "FIELDS", 1, "b") == [b"2"]
    assert wire.call("HSETEX", "h", "EX", 100, "FIELDS", 1, "c", 3).text.startswith("OOM")


def append_to_log(server, *commands):
    server.stop()
    with open(next(server.dir.glob("appendonlydir/*.incr.aof")), "ab") as log:
        log.write(b"".join(encode(*command) for command in commands))


def test_a_log_may_flush_functions(start_ebb):
    server = start_ebb(*LOGGED)
    append_to_log(server, ("FUNCTION", "FLUSH"), ("MULTI",), ("FUNCTION", "FLUSH"), ("SET", "a", 1), ("EXEC",))
    assert server.restart().wire().call("GET", "a") == b"1"


def test_a_refusal_in_the_log_names_the_command_of_the_transaction(start_ebb):
    server = start_ebb(*LOGGED)
    append_to_log(server, ("MULTI",), ("SET", "a", 1), ("RPUSH", "a", "x"), ("EXEC",))
    assert server.start(wait=False).wait_for_exit() == 1
    assert 'cannot apply "RPUSH" "a": WRONGTYPE' in server.log()


def test_a_rewrite_removes_what_interrupted_ones_left(start_ebb):
    server = start_ebb(*LOGGED)
    folder = server.dir / "appendonlydir"
    foreign = {"appendonly.aof.7.3.base.rdb", "appendonly.aof.7.base.rdb.backup", "notes"}
    for name in {"appendonly.aof.7.base.rdb", "appendonly.aof.8.incr.aof", "temp-appendonly.aof.9.base.rdb", *foreign}:
        (folder / name).write_text("x")
    server.wire().call("BGREWRITEAOF")
    wait_until(lambda: status(server, "persistence")["aof_rewrite_in_progress"] == "0")
    listed = {line.split()[1] for line in (folder / "appendonly.aof.manifest").read_text().splitlines()}
    assert {path.name for path in folder.iterdir()} == listed | foreign | {"appendonly.aof.manifest",
                                                                           "appendonly.aof.lock"}


def test_a_file_system_without_locks_gets_a_warning(start_ebb, tmp_path):
    source, library = tmp_path / "no_locks.c", tmp_path / "no_locks.so"
    source.write_text("#include <errno.h>\nint flock(int fd, int how) { errno = ENOLCK; return -1; }\n")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    server = start_ebb(*LOGGED, env={"LD_PRELOAD": str(library), "ASAN_OPTIONS": "verify_asan_link_order=0"})
    assert server.wire().pipeline([("SET", "a", 1), ("SAVE",)]) == [OK, OK]
    assert "Going on without" in server.log()
    assert server.restart().wire().call("GET", "a") == b"1"


@pytest.mark.parametrize("rebuild", [[("ZRANGESTORE", "board", "scores", 0, -1)],
                                     [("MULTI",), *[("COPY", "scores", "board", "REPLACE")] * 20, ("EXEC",)]],
                         ids=["alone", "in transactions"])
def test_replayed_commands_free_what_they_replace(start_ebb, rebuild):
    primary = start_ebb(*LOGGED)
    replica = follow(start_ebb(), primary)
    limit = cap(replica, 6 * MB)
    wire = primary.wire()
    wire.pipeline(("ZADD", "scores", n, f"player:{n:0400}") for n in range(1500))
    wire.pipeline(rebuild * (60 // len(rebuild)))
    catch_up(primary, replica)
    primary.restart(*LOGGED, "--maxmemory", limit)
    assert max(server.client().info()["used_memory_peak"] for server in (replica, primary)) <= limit * 1.05

"""ebb check, a move under writes, and a sync of data that Ebb cannot hold."""
import gzip
import json
import lzma
import random
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import OK, ROOT, Error, wait_until
from support.auditing import write_keys
from support.churn import Churn, assert_converged
from support.datasets import fill
from support.replicas import follow, is_up, status, syncs
from support.streams import fill_streams, stream_contents

EXIT_BLOCKED = 3
QUIET = ("--save", "", "--repl-diskless-sync-delay", 0)
LIBRARY = "#!lua name=shop\nredis.register_function('one', function() return 1 end)"


@pytest.fixture
def check(run_tool):
    def run(*arguments, **options):
        result = run_tool("check", "--json", *arguments, **options)
        verdict = json.loads(result.stdout)
        assert (result.returncode, result.stderr) == (EXIT_BLOCKED if verdict["is_blocked"] else 0, "")
        return verdict
    return run


def blockers(verdict):
    return [(each["area"], each["message"]) for each in verdict["findings"] if each["blocks"]]


def add_arrays(wire, count):
    assert not [reply for reply in wire.pipeline([("ARSET", f"array:{i}", 0, "x") for i in range(count)]) if reply != 1]


@pytest.mark.parametrize("name", ["redis7", "redis", "valkey"])
def test_a_plain_server_can_move_and_its_memory_is_foretold(start_peer, start_ebb, check, name):
    peer, chance = start_peer(name, *QUIET), random.Random(1)
    wire = peer.wire()
    write_keys(wire, b"page:", 6000, "EX", 900, value="x" * 700)
    wire.pipeline([("HSET", f"user:{i}", *range(2 * chance.randint(1, 40))) for i in range(1500)])
    wire.pipeline([("ZADD", "scores", i, f"player:{i}") for i in range(8000)])
    assert wire.call("FUNCTION", "LOAD", LIBRARY) == b"shop" and wire.call("SAVE") == OK
    live, saved = check("-p", peer.port), check(peer.dir / "dump.rdb")
    assert blockers(live) == blockers(saved) == blockers(check("-p", peer.port)) == []
    assert live["keys"] == saved["keys"] == 7501 and 0.9 < live["data_bytes"] / saved["data_bytes"] < 1.1
    assert f"--replicaof 127.0.0.1 {peer.port}" in live["steps"][1]["line"]
    ebb = start_ebb()
    follow(ebb, peer)
    assert 0.85 < saved["data_bytes"] / ebb.client().info()["used_memory_dataset"] < 1.15


def test_all_that_blocks_a_move_is_listed_at_once(start_peer, check, run_tool):
    peer = start_peer("redis", *QUIET, "--databases", 40)
    wire = peer.wire()
    add_arrays(wire, 7)
    wire.pipeline([("SELECT", 33), ("SET", "k", 1), ("VADD", "向量", "VALUES", 2, 1, 2, "a"), ("SAVE",)])
    for source in (["-p", peer.port], [peer.dir / "dump.rdb"]):
        data = sorted(message for area, message in blockers(check(*source)) if area == "data")
        assert len(data) == 2 and "(7 keys)" in str(data) and '"向量" in database 33' in str(data)
        assert "--databases 34" in run_tool("check", *source).stdout
    commands = [message for area, message in blockers(check("-p", peer.port)) if area == "commands"]
    assert len(commands) == 2 and "arset" in str(commands) and "vadd" in str(commands).lower()


def test_every_bad_line_of_a_configuration_is_named(check, run_tool, tmp_path):
    (tmp_path / "more.conf").write_text("maxmemmory 1gb\nrequirepass secret and more\n")
    (tmp_path / "redis.conf").write_bytes(b"\xef\xbb\xbfinclude more.conf\r\nloadmodule /x.so\r\ndir /\r\n"
                                          b"dir /absent\r\nactivedefrag yes\r\nport many\r\n")
    (tmp_path / "cut.rdb").write_bytes(b"REDIS0010\x00\x05ab")
    verdict = check("redis.conf", "cut.rdb", cwd=tmp_path)
    found = blockers(verdict)
    assert [area for area, _ in found] == ["options", "options", "modules", "options", "data"]
    assert 'more.conf, line 1: "maxmemmory": no such option' in found[0][1] and "redis.conf, line 6" in found[3][1]
    assert "secret" not in str(verdict) and "no effect: activedefrag" in str(verdict)
    assert not check(ROOT / "tests/integration/data/debian-redis.conf")["is_blocked"]
    assert run_tool("check", tmp_path / "absent").returncode == run_tool("check", tmp_path).returncode == 1


def test_a_limit_is_raised_if_the_data_needs_it_but_never_lowered(check, tmp_path):
    snapshot, config = ROOT / "tests/fixtures/persistence/redis-8.8.rdb", tmp_path / "redis.conf"
    for limit, is_raised in ("0", False), ("4gb", False), ("5mb", True):
        config.write_text(f"maxmemory {limit}\n")
        assert ("--maxmemory" in str(check(snapshot, config)["steps"])) == is_raised


def test_files_of_other_kinds_are_named(run_tool, tmp_path):
    snapshot = (ROOT / "tests/fixtures/persistence/redis-8.8.rdb").read_bytes()
    for data, words in ((gzip.compress(snapshot), "is compressed"), (lzma.compress(snapshot), "is compressed"),
                        (b"file appendonly.aof.1.base.rdb seq 1 type b\n", "append-only file"),
                        ("port 7000\r\n".encode("utf-16"), "UTF-16")):
        (tmp_path / "input").write_bytes(data)
        result = run_tool("check", tmp_path / "input")
        assert result.returncode == 1 and words in result.stderr


def test_a_sync_names_all_that_it_cannot_hold_and_does_not_try_again_soon(start_peer, start_ebb):
    peer, ebb = start_peer("redis", *QUIET), start_ebb()
    add_arrays(peer.wire(), 30)
    ebb.wire().call("REPLICAOF", "127.0.0.1", peer.port)
    error = wait_until(lambda: "cannot hold" in (found := status(ebb).get("master_link_error", "")) and found)
    assert "30 keys" in error and all(f'"array:{i}"' in ebb.log() for i in range(30))
    wait_until(lambda: ebb.client().info()["uptime_in_seconds"] >= 2)
    assert syncs(peer) == (1, 0)


def test_after_skipping_a_full_sync_to_redis_must_be_forced(start_peer, start_ebb):
    peer, ebb = start_peer("redis", *QUIET), start_ebb("--rdb-skip-unsupported", "yes")
    add_arrays(peer.wire(), 2)
    peer.wire().call("SET", "k", 1)
    follow(ebb, peer)
    ebb.wire().pipeline([("REPLICAOF", "NO", "ONE"), ("SAVE",)])
    ebb.restart()
    follow(start_ebb(), ebb)
    peer.wire().pipeline([("SET", "k", 2), ("REPLICAOF", "127.0.0.1", ebb.port)])
    wait_until(lambda: "repl-force-full-sync" in peer.log())
    assert peer.wire().call("DBSIZE") == 3 and not is_up(peer)
    assert ebb.wire().call("CONFIG", "SET", "repl-force-full-sync", "yes") == OK
    wait_until(lambda: is_up(peer))
    assert peer.wire().call("KEYS", "*") == [b"k"]


def test_the_fixture_s_skipped_keys_are_remembered(start_ebb, tmp_path):
    shutil.copy(ROOT / "tests/fixtures/persistence/ebb-0.2-plain-skipped-keys.rdb", tmp_path / "dump.rdb")
    assert "repl-force-full-sync" in start_ebb(dir=tmp_path).wire().call("PSYNC", "?", -1).text


def write_during(step, seed, *servers):
    """Writes go on before, during and after the step, to whichever server takes them. Returns how many were counted."""
    counted, is_over = [], threading.Event()

    def write():
        # As a replica of any primary, Redis 8.8 ignores an HPERSIST that arrives after the field's deadline.
        churn, wires = Churn(seed, without=["HPERSIST"], newer=True), [server.wire() for server in servers]
        while not is_over.is_set():
            commands = [*churn.commands(50), ("SELECT", 5), ("INCR", "acknowledged"), ("SELECT", 0)]
            reply = wires[0].pipeline(commands)[-2]
            if isinstance(reply, Error):
                assert reply.text.startswith("READONLY")
                wires.reverse()
            else:
                counted.append(reply)

    def await_batches():
        goal = len(counted) + 15
        wait_until(lambda: len(counted) >= goal or writer.done())

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        try:
            await_batches()
            step()
            await_batches()
        finally:
            is_over.set()
        writer.result()
    return len(counted)


def test_redis_with_every_kind_of_data_fails_over_to_ebb_and_back_under_writes(start_peer, start_ebb):
    redis, ebb = start_peer("redis", *QUIET, "--propagation-error-behavior", "panic"), start_ebb()
    fill(redis, field_ttls=True, large=200)
    fill_streams(redis, newer=True, large=150)
    redis.wire().pipeline([("FUNCTION", "LOAD", LIBRARY), ("PFADD", "dense", *range(5000))])

    def hand_over(primary, replica):
        assert primary.wire().call("FAILOVER", "TO", "127.0.0.1", replica.port) == OK
        wait_until(lambda: is_up(primary))

    def streams_and_libraries(server):
        streams = {(db, key): state[1:] for db in range(3) for key, state in stream_contents(server, db).items()}
        return streams | {entry[1]: entry[7] for entry in server.wire().call("FUNCTION", "LIST", "WITHCODE")}

    acknowledged = 0
    for seed, (step, primary, replica) in enumerate([(lambda: follow(ebb, redis), redis, ebb),
                                                     (lambda: hand_over(redis, ebb), ebb, redis),
                                                     (lambda: hand_over(ebb, redis), redis, ebb)]):
        acknowledged += write_during(step, seed, primary, replica)
        assert_converged(primary, replica)
        assert streams_and_libraries(replica) == streams_and_libraries(primary), f"after step {seed}"
        assert replica.wire().pipeline([("SELECT", 5), ("GET", "acknowledged")])[1] == b"%d" % acknowledged
    assert (syncs(redis), syncs(ebb)) == ((1, 1), (0, 1))

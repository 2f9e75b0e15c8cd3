"""Ebb as primary and replica: syncs, roles and what clients see."""
import shutil
import signal
import subprocess
import time

import pytest

from support import OK, Error, Status, encode, wait_until
from support.datasets import FAR_MS, contents, fill, noise, run_all, wait_for_background_work
from support.memory import MB, cap
from support.replicas import Relay, catch_up, follow, is_up, status, syncs


@pytest.fixture
def pair(start_ebb):
    primary = start_ebb()
    return primary, follow(start_ebb(), primary)


@pytest.fixture
def relay(cleanup):
    return lambda server: cleanup.enter_context(Relay(server))


def refusal(reply):
    assert isinstance(reply, Error), reply
    return reply.text


@pytest.mark.threads
def test_image_and_stream_carry_every_type(start_ebb):
    primary, replica = start_ebb(), start_ebb()
    fill(primary, field_ttls=True)
    replica.wire().call("SET", "of its own", 1)
    assert replica.wire().call("REPLICAOF", "localhost", primary.port) == OK
    catch_up(primary, replica)
    assert contents(replica) == contents(primary)
    run_all(primary, [("FLUSHALL",), ("SET", "larger than the backlog", noise(3_000_000))])
    fill(primary, field_ttls=True)
    catch_up(primary, replica)
    assert contents(replica) == contents(primary)
    assert syncs(primary) == (1, 0)


def test_roles_are_reported(pair):
    primary, replica = pair
    wire = primary.wire()
    assert wire.pipeline([("SET", "k", "v"), ("WAIT", 1, 0)]) == [OK, 1]
    role, offset, [(host, port, confirmed)] = wire.call("ROLE")
    assert (role, host, int(port)) == (b"master", b"127.0.0.1", replica.port) and 0 < int(confirmed) <= offset
    assert replica.wire().call("ROLE")[:4] == [b"slave", b"127.0.0.1", primary.port, b"connected"]
    assert status(primary)["slave0"].startswith(f"ip=127.0.0.1,port={replica.port},state=online,")
    assert b"flags=S" in wire.call("CLIENT", "LIST", "TYPE", "replica")
    assert b"flags=M" in replica.wire().call("CLIENT", "LIST", "TYPE", "master")
    again = replica.wire().call("SLAVEOF", "127.0.0.1", primary.port)
    assert again == Status("OK Already connected to specified master")
    assert refusal(wire.call("REPLICAOF", "a\r\nb", 1)) == "ERR Invalid master host"
    assert refusal(wire.call("REPLICAOF", "127.0.0.1", 65536)) == "ERR Invalid master port"


def test_a_replica_is_read_only_unless_told(pair):
    wire = pair[1].wire()
    assert refusal(wire.call("SET", "k", "v")).startswith("READONLY")
    assert refusal(wire.call("EVAL", "return redis.call('set', 'k', 'v')", 0)).startswith("READONLY")
    assert refusal(wire.call("WAIT", 1, 1)).startswith("ERR WAIT cannot be used with replica")
    assert wire.call("EVAL", "return redis.call('get', 'k')", 0) is None
    assert wire.pipeline([("CONFIG", "SET", "replica-read-only", "no"), ("SET", "k", "v")]) == [OK, OK]


@pytest.mark.parametrize("side, kind", [(0, "replica"), (1, "master")])
def test_a_killed_link_goes_on_from_the_backlog(pair, side, kind):
    primary, replica = pair
    wire = primary.wire()
    wire.pipeline([("SELECT", 3), ("INCR", "n"), ("WAIT", 1, 0)])
    assert pair[side].wire().call("CLIENT", "KILL", "TYPE", kind) == 1
    wire.call("INCR", "n")
    wait_until(lambda: syncs(primary) == (1, 1))
    catch_up(primary, replica)
    assert contents(replica) == {(3, b"n"): ("string", -1, b"2")}


def test_a_link_cut_inside_a_transaction_applies_it_once(start_ebb, relay):
    primary = start_ebb()
    link = relay(primary)
    replica = follow(start_ebb(), link)
    link.allow(150)
    run_all(primary, [("MULTI",), *[("INCR", "n")] * 20, ("EXEC",)])
    wait_until(lambda: b"flags=Mx" in replica.wire().call("CLIENT", "LIST"))
    assert replica.wire().call("GET", "n") is None
    link.cut()
    link.allow(None)
    catch_up(primary, replica)
    assert replica.wire().call("GET", "n") == b"20"
    assert syncs(primary) == (1, 1)


def test_missing_more_than_the_backlog_takes_a_full_sync(start_ebb, relay):
    primary = start_ebb("--repl-backlog-size", "16kb")
    link = relay(primary)
    replica = follow(start_ebb(), link)
    link.allow(0)
    run_all(primary, [("SET", n, noise(1000, n)) for n in range(50)])
    link.cut()
    link.allow(None)
    catch_up(primary, replica)
    assert contents(replica) == contents(primary)
    assert syncs(primary) == (2, 0)


def test_all_go_on_from_the_backlog_after_a_promotion(start_ebb):
    old = start_ebb()
    new, sibling = follow(start_ebb(), old), follow(start_ebb(), old)
    grandchild = follow(start_ebb(), new)
    old.wire().call("CONFIG", "SET", "repl-ping-replica-period", 3600)
    run_all(old, [("SELECT", 2), ("SET", "before", 1)])
    catch_up(old, new, sibling, grandchild)
    run_all(new, [("REPLICAOF", "NO", "ONE"), ("SET", "after", 1)])
    for server in (sibling, old):
        follow(server, new)
    catch_up(new, sibling, old, grandchild)
    assert syncs(new) == (1, 3)
    assert contents(old) == contents(sibling) == contents(grandchild) == contents(new)


def test_a_primary_that_wrote_on_is_replaced_whole(pair):
    old, new = pair
    run_all(new, [("REPLICAOF", "NO", "ONE"), *[("INCR", "new")] * 10])
    blocked = old.wire()
    blocked.send("BLPOP", "nothing", 0)
    wait_until(lambda: status(old, "clients")["blocked_clients"] == "1")
    old.wire().call("SET", "lost", 1)
    follow(old, new)
    assert refusal(blocked.read()).startswith("UNBLOCKED")
    assert contents(old) == contents(new) and syncs(new) == (1, 0)


def test_a_chain_passes_on_the_stream_and_its_database(start_ebb):
    first = start_ebb()
    second = follow(start_ebb(), first)
    wire = first.wire()
    wire.pipeline([("SELECT", 5), ("SET", "early", 1), ("WAIT", 1, 0)])
    third = follow(start_ebb(), second)
    listener = third.wire()
    listener.call("SUBSCRIBE", "news")
    wire.pipeline([("SET", "late", 1), ("PUBLISH", "news", "hello")])
    assert listener.read() == [b"message", b"news", b"hello"]
    assert contents(third) == contents(first)
    other = start_ebb()
    other.wire().call("SET", "other", 1)
    follow(second, other)
    catch_up(other, third)
    assert contents(third) == contents(other)


def test_clean_restarts_of_either_side_need_no_full_sync(start_ebb):
    primary = start_ebb("--save", 3600, 1)
    replica = start_ebb("--save", 3600, 1, "--replicaof", "127.0.0.1", primary.port)
    catch_up(primary, replica)
    run_all(primary, [("SELECT", 1), ("INCR", "n"), ("WAIT", 1, 0)])
    replica.stop()
    run_all(primary, [("SELECT", 1), ("INCR", "n")])
    catch_up(primary, replica.start())
    assert syncs(primary) == (1, 1)
    run_all(primary.restart(), [("SELECT", 1), ("INCR", "n")])
    catch_up(primary, replica)
    assert syncs(primary) == (0, 1)
    assert contents(replica) == {(1, b"n"): ("string", -1, b"3")}


@pytest.mark.threads
def test_a_replicas_log_holds_the_image_and_the_stream(start_ebb):
    primary, replica = start_ebb(), start_ebb("--appendonly", "yes", "--save", "")
    fill(primary, field_ttls=True)
    replica.wire().call("SET", "of its own", 1)
    follow(replica, primary)
    wait_for_background_work(replica.client())
    run_all(primary, [("INCR", "n"), ("EVAL", "redis.call('incr', 'n') redis.call('incr', 'm')", 0), ("WAIT", 1, 0)])
    wait_until(lambda: status(replica, "persistence")["aof_buffer_length"] == "0")
    assert contents(replica.restart(kill=True)) == contents(primary)


def test_scripts_choose_where_effects_go(pair):
    primary, replica = pair
    script = "redis.call('set', 'a', 1) redis.set_repl(redis.REPL_AOF) redis.call('set', 'b', 1)"
    run_all(primary, [("EVAL", script, 0), ("WAIT", 1, 0)])
    assert replica.wire().call("KEYS", "*") == [b"a"]


def test_wait_counts_only_replicas_that_have_the_clients_writes(start_ebb, relay):
    primary = start_ebb()
    link = relay(primary)
    follow(start_ebb(), link)
    early, late = primary.wire(), primary.wire()
    assert early.pipeline([("SET", "a", 1), ("WAIT", 1, 0), ("WAIT", 2, 20)]) == [OK, 1, 1]
    link.allow(0)
    assert late.pipeline([("SET", "b", 1), ("WAIT", 1, 20)]) == [OK, 0]
    assert late.pipeline([("MULTI",), ("WAIT", 1, 0), ("EXEC",)])[-1] == [0]
    assert early.call("WAIT", 1, 0) == 1
    late.send("WAIT", 1, 0)
    link.allow(None)
    assert late.read() == 1
    assert refusal(late.call("WAIT", 1, -1)) == "ERR timeout is negative"


@pytest.mark.threads
def test_waitaof_counts_synced_logs(start_ebb):
    primary = start_ebb("--appendonly", "yes", "--appendfsync", "no")
    replica = follow(start_ebb("--appendonly", "yes", "--appendfsync", "no"), primary)
    follow(start_ebb(), primary)
    wait_for_background_work(replica.client())
    wire = primary.wire()
    assert wire.pipeline([("SET", "k", "v"), ("WAIT", 2, 0), ("WAITAOF", 1, 1, 200)]) == [OK, 2, [0, 0]]
    replica.wire().call("CONFIG", "SET", "appendfsync", "everysec")
    assert wire.call("WAITAOF", 0, 1, 0) == [0, 1]
    wire.call("CONFIG", "SET", "appendfsync", "always")
    assert wire.pipeline([("SET", "k", "w"), ("WAITAOF", 1, 1, 0)]) == [OK, [1, 1]]
    wire.call("CONFIG", "SET", "appendonly", "no")
    assert "appendonly is disabled" in refusal(wire.call("WAITAOF", 1, 0, 0))


def test_min_replicas_to_write(start_ebb):
    primary = start_ebb("--min-replicas-to-write", 1)
    wire = primary.wire()
    assert refusal(wire.call("SET", "k", "v")).startswith("NOREPLICAS")
    assert wire.call("GET", "k") is None
    replica = follow(start_ebb(), primary)
    wait_until(lambda: wire.call("SET", "k", "v") == OK)
    replica.stop()
    wait_until(lambda: wire.call("SET", "k", "v") != OK)
    assert wire.pipeline([("CONFIG", "SET", "min-replicas-to-write", 0), ("SET", "k", "v")]) == [OK, OK]


def test_stale_data_is_served_unless_forbidden(pair):
    primary, replica = pair
    run_all(primary, [("SET", "k", "v"), ("WAIT", 1, 0)])
    primary.kill()
    wait_until(lambda: not is_up(replica))
    wire = replica.wire()
    assert wire.call("GET", "k") == b"v"
    assert refusal(wire.call("PSYNC", "?", -1)).startswith("NOMASTERLINK")
    wire.call("CONFIG", "SET", "replica-serve-stale-data", "no")
    assert refusal(wire.call("GET", "k")).startswith("MASTERDOWN")
    assert wire.pipeline([("REPLICAOF", "NO", "ONE"), ("GET", "k")]) == [OK, b"v"]


def test_masterauth_is_used_and_never_shown(start_ebb):
    primary = start_ebb("--requirepass", "right-secret", "--loglevel", "debug")
    replica = start_ebb("--replicaof", "127.0.0.1", primary.port, "--loglevel", "debug")
    wire = replica.wire()
    wait_until(lambda: "NOAUTH" in status(replica).get("master_link_error", ""))
    wire.call("CONFIG", "SET", "slowlog-log-slower-than", 0, "masterauth", "wrong-secret")
    wait_until(lambda: "WRONGPASS" in status(replica)["master_link_error"])
    wire.call("CONFIG", "SET", "masterauth", "right-secret")
    wait_until(lambda: is_up(replica))
    assert "-secret" not in primary.log() + replica.log() + str(wire.pipeline([("SLOWLOG", "GET"), ("INFO", "all")]))


def test_an_announced_address_is_listed(start_ebb):
    primary = start_ebb()
    follow(start_ebb("--replica-announce-ip", "replica.example", "--replica-announce-port", 7), primary)
    assert status(primary)["slave0"].startswith("ip=replica.example,port=7,")


def test_both_sides_time_out(start_ebb, relay):
    primary = start_ebb("--repl-timeout", 1)
    frozen = follow(start_ebb(), primary)
    silent = start_ebb()
    link = relay(silent)
    deaf = follow(start_ebb("--repl-timeout", 1), link)
    link.allow(0)
    frozen.process.send_signal(signal.SIGSTOP)
    try:
        wait_until(lambda: "silent for repl-timeout" in primary.log() and "silent for repl-timeout" in deaf.log())
    finally:
        frozen.process.send_signal(signal.SIGCONT)


def test_the_role_is_rewritten_in_sentinels_transaction(start_ebb, tmp_path):
    primary, config = start_ebb(), tmp_path / "ebb.conf"
    config.write_text("")
    server = start_ebb(config=config)
    for words, role in ((("127.0.0.1", primary.port), "slave"), (("NO", "ONE"), "master")):
        commands = [("MULTI",), ("SLAVEOF", *words), ("CONFIG", "REWRITE"), ("CLIENT", "KILL", "TYPE", "normal"),
                    ("CLIENT", "KILL", "TYPE", "pubsub"), ("EXEC",)]
        assert server.wire().pipeline(commands)[-1][:2] == [OK, OK]
        assert status(server)["role"] == status(server.restart())["role"] == role


def test_failover_changes_places_and_loses_no_write(start_ebb, relay):
    old = start_ebb()
    link = relay(old)
    new = follow(start_ebb(), link)
    wire, writer = old.wire(), old.wire()
    wire.call("WAIT", 1, 0)
    link.allow(0)
    assert wire.pipeline([("INCR", "n"), ("FAILOVER", "TIMEOUT", 10), ("INCR", "n")]) == [1, OK, 2]
    assert wire.pipeline([("FAILOVER",), ("FAILOVER", "ABORT"), ("INCR", "n")]) == [OK, OK, 3]
    assert "is not a replica" in refusal(wire.call("FAILOVER", "TO", "127.0.0.1", old.port))
    assert wire.call("FAILOVER", "TO", "127.0.0.1", new.port) == OK
    writer.send("INCR", "n")
    assert status(old)["master_failover_state"] == "waiting-for-sync"
    link.allow(None)
    assert refusal(writer.read()).startswith("READONLY")
    assert new.wire().pipeline([("INCR", "n"), ("WAIT", 1, 0)]) == [4, 1]
    assert wire.call("GET", "n") == b"4" and syncs(new) == (0, 1)


def test_a_forced_failover_to_a_dead_replica_is_undone(pair):
    old, new = pair
    wire = old.wire()
    wire.call("WAIT", 1, 0)
    new.process.send_signal(signal.SIGSTOP)
    wire.pipeline([("INCR", "n"), ("FAILOVER", "TO", "127.0.0.1", new.port, "FORCE", "TIMEOUT", 1)])
    wait_until(lambda: status(old)["master_failover_state"] == "failover-in-progress")
    new.kill()
    assert wire.call("INCR", "n") == 2


@pytest.mark.skipif(not shutil.which("redis-cli"), reason="redis-cli is not installed")
def test_redis_cli_fetches_a_snapshot(start_ebb, tmp_path):
    primary, copy = start_ebb(), tmp_path / "copy"
    fill(primary, field_ttls=True)
    copy.mkdir()
    subprocess.run(["redis-cli", "-p", str(primary.port), "--rdb", copy / "dump.rdb"], check=True, timeout=30)
    assert contents(start_ebb(dir=copy)) == contents(primary)
    assert status(primary)["repl_backlog_active"] == "0"


@pytest.mark.threads
def test_sync_sends_a_counted_image_and_absolute_effects(start_ebb, tmp_path):
    primary, copy = start_ebb("--repl-ping-replica-period", 3600), tmp_path / "copy"
    fill(primary, large=6000)
    cap(primary, MB // 2, "noeviction")  # so that the image has to wait on disk
    stream = primary.wire()
    stream.send("SYNC")
    header = next(line for line in stream.stream if line != b"\n")
    copy.mkdir()
    (copy / "dump.rdb").write_bytes(stream.stream.read(int(header[1:])))
    assert contents(start_ebb(dir=copy)) == contents(primary)
    stream.send_bytes(encode("PING") + encode("GET", "k"))
    run_all(primary, [("CONFIG", "SET", "maxmemory", 0), ("SET", "k", "v", "EXAT", FAR_MS // 1000),
                      ("SADD", "s", "x"), ("SPOP", "s"), ("PEXPIRE", "k", 1)])
    effects = [b" ".join(stream.read()).decode() for _ in range(6)]
    assert effects[:4] == ["SELECT 0", f"SET k v PXAT {FAR_MS}", "SADD s x", "SREM s x"]
    assert effects[5] in ("DEL k", "UNLINK k") and abs(int(effects[4].split()[2]) / 1000 - time.time()) < 60

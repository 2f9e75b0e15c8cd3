"""The append-only log: what it holds, how it is rewritten, and what survives crashes and failing disks."""
import os
import random
import re
import resource
import threading
import time

import pytest

from support import OK, Error, encode, wait_until
from support.datasets import FAR_MS, contents, fill, noise, refusal, run_all, wait_for_background_work

LOGGING = ("--appendonly", "yes", "--save", "")
ALWAYS = (*LOGGING, "--appendfsync", "always")
DEBUG = ("--enable-debug-command", "yes")
KILL_ROUNDS = int(os.environ.get("EBB_KILL_ROUNDS", 6))


def part(server, name):
    return server.dir / "appendonlydir" / f"appendonly.aof.{name}"


def files_of(server):
    return {path.name: path.read_bytes() for path in (server.dir / "appendonlydir").glob("*") if path.suffix != ".lock"}


def rewrite(server):
    run_all(server, [("BGREWRITEAOF",)])
    assert wait_for_background_work(server.client())["aof_last_bgrewrite_status"] == "ok"


@pytest.mark.threads
@pytest.mark.parametrize("policy", ["always", "everysec", "no"])
def test_the_log_is_replayed(start_ebb, policy):
    ebb = start_ebb(*LOGGING, *DEBUG, "--appendfsync", policy)
    fill(ebb, field_ttls=True)
    payload = ebb.wire().call("DUMP", "list:small")
    run_all(ebb, [("SPOP", "set:large", 5), ("EXPIRE", "string:1", 1000), ("RESTORE", "copy", 900_000, payload),
                  ("EVAL", "redis.call('INCR', 'n'); redis.call('SET', 't', redis.call('TIME')[2])", 0)])
    before = contents(ebb)
    run_all(ebb, [("DEBUG", "LOADAOF")])
    assert contents(ebb) == before
    assert contents(ebb.restart(kill=policy != "everysec")) == before


@pytest.mark.parametrize("name, preamble", [("redis7", "yes"), ("redis7", "no"), ("redis", "yes"), ("valkey", "yes")])
def test_a_real_server_and_ebb_continue_each_other_s_log(start_ebb, start_peer, name, preamble):
    peer = start_peer(name, *ALWAYS, "--aof-use-rdb-preamble", preamble, "--aof-timestamp-enabled", "yes")
    fill(peer, field_ttls=name != "redis7")
    rewrite(peer)
    run_all(peer, [("MULTI",), ("INCR", "n"), ("SPOP", "set:large"), ("EXEC",), ("EXPIRE", "n", 1000)])
    expected = contents(peer)
    peer.stop()
    ebb = start_ebb(*LOGGING, "--rdb-field-ttl-format", "valkey" if name == "valkey" else "redis", dir=peer.dir)
    assert contents(ebb) == expected
    rewrite(ebb)
    run_all(ebb, [("INCR", "n"), ("SET", "timed", 2, "EX", 1000), ("SPOP", "set:large", 3)])
    expected = contents(ebb)
    ebb.stop()
    assert contents(peer.start()) == expected


def test_a_payload_of_one_server_is_logged_so_that_another_loads_it(start_ebb, start_peer):
    valkey, ebb = start_peer("valkey").wire(), start_ebb(*LOGGING)
    valkey.call("SADD", "set", "a", "b")
    payload = valkey.call("DUMP", "set")
    run_all(ebb, [("RESTORE", "plain", 0, payload), ("RESTORE", "timed", FAR_MS, payload, "ABSTTL")])
    expected = contents(ebb)
    ebb.stop()
    assert contents(start_peer("redis7", *LOGGING, dir=ebb.dir)) == expected


def test_the_log_holds_absolute_deadlines_and_a_del_for_each_key_that_goes(start_ebb):
    ebb = start_ebb(*ALWAYS, "--maxmemory", "16mb", "--maxmemory-policy", "allkeys-lru")
    client = ebb.client()
    client.set("brief", 1, px=1)
    wait_until(lambda: encode("DEL", "brief") in part(ebb, "1.incr.aof").read_bytes())
    assert b"PXAT" in part(ebb, "1.incr.aof").read_bytes()
    run_all(ebb, [("SET", n, noise(10_000)) for n in range(2500)])
    client.config_set("maxmemory", 0)
    keys = sorted(client.keys())
    assert len(keys) < 2500
    assert sorted(ebb.restart(*ALWAYS, kill=True).client().keys()) == keys


def test_a_key_that_fell_due_is_not_revived_by_later_commands(start_ebb):
    ebb = start_ebb(*LOGGING)
    ebb.stop()
    part(ebb, "1.incr.aof").write_bytes(encode("SET", "due", 1, "PXAT", 1000) + encode("INCR", "due") +
                                        encode("SET", "saved", 1, "PXAT", 1000) + encode("PEXPIREAT", "saved", FAR_MS))
    assert contents(ebb.start()) == {(0, b"saved"): ("string", FAR_MS, b"1")}
    assert ebb.client().incr("due") == 1
    assert ebb.restart().client().get("due") == b"1"


@pytest.mark.threads
def test_a_rewrite_replaces_the_files_and_keeps_what_comes_meanwhile(start_ebb):
    ebb = start_ebb(*LOGGING)
    fill(ebb)
    run_all(ebb, [("INCR", "n"), ("BGREWRITEAOF",), *[("INCR", "n")] * 5000])
    wait_for_background_work(ebb.client())
    files = files_of(ebb)
    assert files.pop("appendonly.aof.manifest") == (b"file appendonly.aof.2.base.rdb seq 2 type b\n"
                                                    b"file appendonly.aof.2.incr.aof seq 2 type i\n")
    assert sorted(files) == ["appendonly.aof.2.base.rdb", "appendonly.aof.2.incr.aof"]
    before = contents(ebb)
    assert contents(ebb.restart()) == before


def test_a_growing_log_is_rewritten_by_itself(start_ebb):
    ebb = start_ebb(*LOGGING, "--auto-aof-rewrite-min-size", "50kb")
    run_all(ebb, [("INCR", "n")] * 5000)
    wait_until(lambda: ebb.client().info()["aof_current_size"] <= 50 * 1024)
    assert ebb.restart().client().get("n") == b"5000"


def test_the_log_is_switched_on_and_off_live(start_ebb):
    ebb = start_ebb("--save", "")
    on, off = ("CONFIG", "SET", "appendonly", "yes"), ("CONFIG", "SET", "appendonly", "no")
    run_all(ebb, [("INCR", "n"), on, ("INCR", "n"), off, ("INCR", "n"), on, ("INCR", "n")])
    wait_for_background_work(ebb.client())
    run_all(ebb, [off, ("INCR", "n"), ("CONFIG", "SET", "rdb-key-save-delay", 10**9), on, ("INCR", "n")])
    assert ebb.restart(*LOGGING).client().get("n") == b"6"


def test_a_first_start_with_the_log_keeps_the_snapshot_s_data(ebb):
    ebb.client().set("key", "value")
    ebb.restart(*LOGGING)
    (ebb.dir / "dump.rdb").unlink()
    assert ebb.restart(kill=True).client().get("key") == b"value"


def test_a_single_file_from_before_redis_7(ebb):
    ebb.client().set("n", 1)
    ebb.stop()
    (ebb.dir / "appendonly.aof").write_bytes((ebb.dir / "dump.rdb").read_bytes() + encode("INCR", "n"))
    assert ebb.restart(*LOGGING).client().incr("n") == 3
    assert ebb.restart().client().get("n") == b"3"


def test_a_single_file_of_commands_with_a_torn_tail(ebb):
    ebb.stop()
    commands = [("SELECT", 2), ("HMSET", "h", "f", "v"), ("EVAL", "redis.call('INCR', 'n')", 0), ("INCR", "n")]
    (ebb.dir / "appendonly.aof").write_bytes(b"".join(encode(*command) for command in commands)[:-3])
    expected = {(2, b"h"): ("hash", -1, {b"f": (b"v", -1)}), (2, b"n"): ("string", -1, b"1")}
    assert contents(ebb.restart(*LOGGING)) == expected == contents(ebb.restart(kill=True))


def test_a_log_larger_than_maxmemory_is_trimmed_or_refused(start_ebb):
    ebb = start_ebb(*LOGGING)
    run_all(ebb, [("SET", n, noise(10_000)) for n in range(4000)])
    ebb.stop()
    assert "needs a maxmemory of about" in refusal(start_ebb(*LOGGING, "--maxmemory", "32mb", dir=ebb.dir, wait=False))
    client = ebb.restart(*LOGGING, "--maxmemory", "32mb", "--maxmemory-policy", "allkeys-lru").client()
    wait_until(lambda: client.info()["used_memory"] <= 32 * 2**20)
    client.config_set("maxmemory", 0)
    keys = sorted(client.keys())
    assert 500 < len(keys) < 3400
    assert sorted(ebb.restart(*LOGGING).client().keys()) == keys


GOOD = encode("SET", "a", 1)
TRANSACTION = encode("MULTI") + encode("INCR", "a") + encode("EXEC")


@pytest.mark.parametrize("tail", [b"*", GOOD[:-1], GOOD[:9] + bytes(5000), bytes(100), TRANSACTION[:-14],
                                  TRANSACTION[:-3], encode("SET", "b", GOOD * 3000)[:-9]], ids=len)
def test_a_torn_tail_is_cut_with_a_warning(start_ebb, tail):
    ebb = start_ebb(*LOGGING)
    ebb.stop()
    part(ebb, "1.incr.aof").write_bytes(GOOD + tail)
    strict = start_ebb(*LOGGING, "--aof-load-truncated", "no", dir=ebb.dir, wait=False)
    assert f"at offset {len(GOOD)}" in refusal(strict)
    assert contents(ebb.start()) == {(0, b"a"): ("string", -1, b"1")}
    assert "torn tail" in ebb.log() and part(ebb, "1.incr.aof").read_bytes() == GOOD


@pytest.mark.parametrize("damage", [b"garbage\r\n", GOOD.replace(b"$3", b"$2"), GOOD.replace(b"$3", b"$999999999"),
                                    GOOD.replace(b"*3", b"*2000000000"), b"*0\r\n", bytes(50),
                                    encode("ARSET", "s", 0, "a"), encode("LPUSH", "a", 1), encode("SELECT", 99),
                                    encode("SHUTDOWN")], ids=range(10))
def test_damage_elsewhere_is_refused_with_its_offset(start_ebb, damage):
    ebb = start_ebb(*LOGGING)
    ebb.stop()
    part(ebb, "1.incr.aof").write_bytes(GOOD + damage + GOOD)
    before = files_of(ebb)
    assert f"1.incr.aof: at offset {len(GOOD)}: " in refusal(ebb.start(wait=False))
    assert files_of(ebb) == before


@pytest.mark.parametrize("name, text, message", [
    ("manifest", b"file x seq one type b\n", "manifest, line 1"), ("manifest", b"", "names no file"),
    ("manifest", b"file ../x seq 1 type b\n", "manifest, line 1"), ("manifest", None, "manifest is missing"),
    ("1.base.rdb", None, "cannot open appendonly.aof.1.base.rdb"), ("1.base.rdb", b"REDIS0010\xfe", "ends too soon")])
def test_a_damaged_directory_is_refused(start_ebb, name, text, message):
    ebb = start_ebb(*LOGGING)
    ebb.client().set("key", "value")
    ebb.stop()
    part(ebb, name).unlink() if text is None else part(ebb, name).write_bytes(text)
    before = files_of(ebb)
    assert message in refusal(ebb.start(wait=False))
    assert files_of(ebb) == before


def test_two_servers_cannot_write_the_same_log(start_ebb):
    assert "in use by another server" in refusal(start_ebb(*LOGGING, dir=start_ebb(*LOGGING).dir, wait=False))


def is_acknowledged(server, *command):
    try:
        return server.wire().call(*command) == OK
    except ConnectionError:
        return False


@pytest.mark.parametrize("policy", ["always", "everysec"])
def test_a_full_disk_refuses_writes_until_it_has_room(start_ebb, policy):
    ebb = start_ebb(*LOGGING, "--appendfsync", policy)
    wire = ebb.wire()
    resource.prlimit(ebb.pid, resource.RLIMIT_FSIZE, (100_000, resource.RLIM_INFINITY))
    assert is_acknowledged(ebb, "SET", "large", noise(200_000)) == (policy == "everysec")
    wait_until(lambda: ebb.client().info()["aof_last_write_status"] == "err")
    assert wire.call("SET", "refused", 1) == Error("MISCONF Errors writing to the AOF file: File too large")
    assert wire.call("STRLEN", "large") == 200_000
    resource.prlimit(ebb.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    wait_until(lambda: wire.call("SET", "accepted", 1) == OK)
    assert sorted(ebb.restart().client().keys()) == [b"accepted", b"large"]


@pytest.mark.threads
@pytest.mark.parametrize("policy", ["always", "everysec"])
def test_a_failed_sync_is_made_good_by_a_rewrite(start_ebb, policy):
    ebb = start_ebb(*LOGGING, "--appendfsync", policy)
    part(ebb, "2.incr.aof").symlink_to("/dev/null")  # takes writes, loses them, and cannot be synced
    rewrite(ebb)
    assert is_acknowledged(ebb, "SET", "first", 1) == (policy == "everysec")
    wait_until(lambda: re.search("(?s)Refusing writes: cannot sync.*Accepting writes again", ebb.log()))
    assert is_acknowledged(ebb, "SET", "second", 1)
    assert sorted(ebb.restart().client().keys()) == [b"first", b"second"]


@pytest.mark.threads
def test_a_rewrite_that_finds_no_room_leaves_the_log_whole(start_ebb):
    ebb = start_ebb(*ALWAYS)
    run_all(ebb, [("SET", "large", noise(500_000))])
    resource.prlimit(ebb.pid, resource.RLIMIT_FSIZE, (100_000, resource.RLIM_INFINITY))
    run_all(ebb, [("BGREWRITEAOF",)])
    assert wait_for_background_work(ebb.client())["aof_last_bgrewrite_status"] == "err"
    assert is_acknowledged(ebb, "SET", "later", 1)
    assert sorted(ebb.restart(kill=True).client().keys()) == [b"large", b"later"]
    rewrite(ebb)
    assert len(files_of(ebb)) == 3


def write_until_killed(wire, rng, count):
    """Returns the last count that was acknowledged."""
    try:
        while True:
            if rng.random() < 0.1:
                wire.call("BGREWRITEAOF")
            transaction = [("MULTI",), ("INCR", "count"), ("SET", f"key:{rng.randrange(5000)}", noise(400)),
                           ("SET", "large", noise(rng.randrange(100_000))), ("RPUSH", "list", count + 1), ("EXEC",)]
            count = wire.pipeline(transaction)[-1][0]
    except ConnectionError:
        return count


def test_sigkill_loses_no_acknowledged_write_and_shows_no_half_transaction(start_ebb):
    rng = random.Random(int(os.environ.get("EBB_SEED", 1)))
    ebb = start_ebb(*ALWAYS, *DEBUG)
    run_all(ebb, [("DEBUG", "POPULATE", 20_000)])
    count = 0
    for _ in range(KILL_ROUNDS):
        wire = ebb.wire()
        killer = threading.Timer(rng.uniform(0, 0.25), ebb.process.kill)
        killer.start()
        acknowledged = write_until_killed(wire, rng, count)
        killer.join()
        ebb.kill()
        if rng.random() < 0.2:
            ebb.start(wait=False)
            time.sleep(rng.uniform(0, 0.03))  # a random moment of the start
            ebb.kill()
        client = ebb.start().client()
        count = int(client.get("count") or 0)
        assert acknowledged <= count <= acknowledged + 1
        assert client.lrange("list", 0, -1) == [b"%d" % n for n in range(1, count + 1)]
        assert client.exists("key:19999")
        client.close()
        wire.close()

"""When snapshots are saved, what they hold, and what happens when they cannot be."""
import os
import random
import re
import resource
import shutil
import time

import pytest
import redis

from support import OK, Error, Status, wait_until
from support.datasets import contents, fill, noise, refusal, run_all, wait_for_background_work
from support.programs import is_sanitized

DEBUG = ("--enable-debug-command", "yes")
NO_SAVES = ("--save", "")
HELD = ("CONFIG", "SET", "rdb-key-save-delay", 10**9)
RELEASED = ("CONFIG", "SET", "rdb-key-save-delay", 0)


def copy_of(server, start_ebb, *flags):
    folder = server.dir.with_name(f"copy-{random.getrandbits(32)}")
    folder.mkdir()
    shutil.copy(server.dir / "dump.rdb", folder)
    return start_ebb(*NO_SAVES, *flags, dir=folder)


def has_kept_its_limit(server):
    info = server.client().info()
    return is_sanitized() or info["used_memory_peak"] <= 1.05 * info["maxmemory"]


def progress_of(server):
    try:
        info = server.client().info("persistence")
    except redis.ConnectionError:
        return None
    return info if info.get("loading_loaded_bytes") else None


def test_a_stop_saves_and_a_start_loads(ebb):
    fill(ebb, field_ttls=True)
    before = contents(ebb)
    assert contents(ebb.restart()) == before
    ebb.stop()
    assert os.listdir(ebb.dir) == ["dump.rdb"]


@pytest.mark.parametrize("flags, argument, is_saved", [((), "NOSAVE", False), (NO_SAVES, "NOW", False),
                                                       (NO_SAVES, "SAVE", True), ((), "NOW", True)])
def test_shutdown_saves_as_told(start_ebb, flags, argument, is_saved):
    ebb = start_ebb(*flags)
    ebb.wire().send("SHUTDOWN", argument)
    assert ebb.wait_for_exit() == 0
    assert (ebb.dir / "dump.rdb").exists() == is_saved


def test_save_points(start_ebb):
    client = start_ebb().client()
    assert client.config_get("save") == {"save": "3600 1 300 100 60 10000"}
    with pytest.raises(redis.ResponseError, match="Invalid save parameters"):
        client.config_set("save", "1 2 3")
    client.config_set("save", "1 2")
    started = client.lastsave()
    client.mset({"a": 1, "b": 2})
    wait_until(lambda: client.info()["rdb_changes_since_last_save"] == 0)
    assert client.lastsave() > started and client.info()["rdb_saves"] == 1


def test_a_load_shows_its_progress_and_a_stop_leaves_the_file_alone(ebb):
    run_all(ebb, [("SET", n, noise(1000, n)) for n in range(1000)])
    ebb.stop()
    image = (ebb.dir / "dump.rdb").read_bytes()
    ebb.flags = ["--key-load-delay", 10**9]
    ebb.start(wait=False)
    info = wait_until(lambda: progress_of(ebb))
    assert info["loading"] == 1 and info["loading_loaded_bytes"] < info["loading_total_bytes"] == len(image)
    assert ebb.wire().call("GET", 0).text.startswith("LOADING")
    ebb.stop()
    assert (ebb.dir / "dump.rdb").read_bytes() == image


def test_info_has_the_fields_of_redis(start_ebb, start_peer):
    expected = set(start_peer("redis7", "--appendonly", "yes").client().info("persistence"))
    about_forks = {"current_cow_size_age", "module_fork_in_progress", "module_fork_last_cow_size"}
    assert expected - set(start_ebb().client().info("persistence")) <= about_forks


def test_flushall_empties_the_snapshot(ebb):
    run_all(ebb, [("SET", "key", "value"), ("SAVE",), ("FLUSHALL",)])
    assert contents(ebb.restart(kill=True)) == {}


def random_changes(rng, count):
    for _ in range(count):
        key, number = f"key:{rng.randrange(3000)}", rng.randrange(20_000)
        yield rng.choice([
            ("SET", key, "new"), ("DEL", key), ("APPEND", key, "more"), ("PEXPIRE", key, 1), ("MOVE", key, 3),
            ("RENAME", key, f"key:{number}"), ("HSET", "hash", number, "new"), ("HDEL", "hash", number),
            ("HPEXPIRE", "hash", 1, "FIELDS", 1, number), ("LPOP", "list"), ("LSET", "list", number // 2, "new"),
            ("ZADD", "zset", -number, number), ("SREM", "set", f"m{number}"), ("SETRANGE", "noise", number, "new"),
        ])


@pytest.mark.threads
@pytest.mark.parametrize("upheaval", [("PING",), ("FLUSHALL",), ("SWAPDB", 0, 9), ("RENAME", "hash", "zset"),
                                      ("CONFIG", "SET", "maxmemory", "1mb")], ids=lambda command: command[0])
def test_the_image_is_of_one_instant(start_ebb, upheaval):
    ebb, rng = start_ebb(*DEBUG, *NO_SAVES, "--maxmemory-policy", "allkeys-lru"), random.Random(6)
    fill(ebb, field_ttls=True)
    pairs = [word for n in range(20_000) for word in (n, n)]
    run_all(ebb, [("DEBUG", "POPULATE", 3000), ("HSET", "hash", *pairs), ("ZADD", "zset", *pairs),
                  ("RPUSH", "list", *range(20_000)), ("SADD", "set", *(f"m{n}" for n in range(20_000)))])
    wire = ebb.wire()
    digest = wire.call("DEBUG", "DIGEST")
    replies = wire.pipeline([HELD, ("BGSAVE",), *random_changes(rng, 2000), upheaval, *random_changes(rng, 500)])
    assert replies[1] == Status("Background saving started")
    assert wire.call("BGSAVE") == wire.call("SAVE") == Error("ERR Background save already in progress")
    wire.pipeline([RELEASED, *random_changes(rng, 2000)])
    assert wait_for_background_work(ebb.client())["rdb_last_bgsave_status"] == "ok"
    assert copy_of(ebb, start_ebb, *DEBUG).wire().call("DEBUG", "DIGEST") == digest


def test_a_cancelled_save_leaves_the_old_file_and_the_next_is_whole(start_ebb):
    ebb = start_ebb(*DEBUG, *NO_SAVES)
    run_all(ebb, [("SAVE",), ("DEBUG", "POPULATE", 20_000)])
    old = (ebb.dir / "dump.rdb").read_bytes()
    run_all(ebb, [HELD, ("BGSAVE",), ("SET", "key:1", "new"), ("BGSAVE", "CANCEL"), RELEASED])
    assert (ebb.dir / "dump.rdb").read_bytes() == old
    run_all(ebb, [("BGSAVE",)])
    wait_for_background_work(ebb.client())
    assert copy_of(ebb, start_ebb).client().dbsize() == 20_000


def test_a_full_cache_saves_within_its_limit_and_refuses_no_write(start_ebb):
    ebb = start_ebb(*NO_SAVES, "--maxmemory", "24mb", "--maxmemory-policy", "allkeys-lru")
    writes = [("SET", n, noise(2000, n)) for n in range(14_000)]
    run_all(ebb, [*writes, ("BGSAVE",), *writes])
    assert wait_for_background_work(ebb.client())["rdb_last_bgsave_status"] == "ok"
    assert has_kept_its_limit(ebb)


@pytest.mark.parametrize("width", [10, 2000])
def test_a_full_cache_saves_a_large_hash_that_is_being_rewritten(start_ebb, width):
    def write_hash(value, *first):
        for start in range(0, 60_000, 2000):
            writes = [("HSET", "hash", *(word for n in range(at, at + width) for word in (n, value)))
                      for at in range(start, start + 2000, width)]
            run_all(ebb, writes if start else [*first, *writes])

    ebb = start_ebb(*NO_SAVES, "--maxmemory", "32mb", "--maxmemory-policy", "allkeys-lru")
    old, new = noise(100, 1), noise(100, 2)
    run_all(ebb, [("SET", n, noise(4000)) for n in range(8000)])
    write_hash(old)
    write_hash(new, ("BGSAVE",))
    info = wait_for_background_work(ebb.client())
    assert info["rdb_last_bgsave_status"] == "ok" and info["rdb_last_cow_size"] < 2 * 2**20
    assert has_kept_its_limit(ebb)
    assert ebb.wire().call("HVALS", "hash") == [new] * 60_000
    assert copy_of(ebb, start_ebb).wire().call("HVALS", "hash") == [old] * 60_000


def test_what_fell_due_meanwhile_does_not_load(start_ebb):
    ebb = start_ebb(*DEBUG)
    run_all(ebb, [("DEBUG", "SET-ACTIVE-EXPIRE", 0), ("MULTI",), ("SET", "kept", 1), ("SET", "due", 1, "PX", 300),
                  ("HSET", "hash", "kept", 1), ("HSETEX", "hash", "PX", 300, "FIELDS", 1, "due", 1),
                  ("HSETEX", "emptied", "PX", 300, "FIELDS", 1, "due", 1), ("EXEC",)])
    ebb.stop()
    time.sleep(0.31)  # the deadlines were set before the stop
    client = ebb.start().client()
    assert sorted(client.keys()) == [b"hash", b"kept"] and client.hkeys("hash") == [b"kept"]
    assert client.info()["rdb_last_load_keys_expired"] == 1 and client.info()["expired_keys"] == 0


def test_recency_and_frequency_survive(start_ebb):
    ebb = start_ebb("--lfu-decay-time", 0)
    wire = ebb.wire()
    wire.call("SET", "fresh", 1)
    run_all(ebb, [("RESTORE", "idle", 0, wire.call("DUMP", "fresh"), "IDLETIME", 5000),
                  ("RESTORE", "hot", 0, wire.call("DUMP", "fresh"), "FREQ", 200)])
    wire = ebb.restart().wire()
    assert wire.call("OBJECT", "IDLETIME", "idle") >= 4990 > wire.call("OBJECT", "IDLETIME", "fresh")
    wire.call("CONFIG", "SET", "maxmemory-policy", "allkeys-lfu")
    assert wire.call("OBJECT", "FREQ", "hot") == 200


@pytest.fixture
def oversized(start_ebb):
    """A stopped server whose snapshot has 30 MB of cold keys, one key of 20 MB, and 200 hot ones."""
    ebb = start_ebb()
    wire = ebb.wire()
    wire.call("SET", "sample", noise(1000))
    payload = wire.call("DUMP", "sample")
    run_all(ebb, [*(("RESTORE", f"cold:{n}", 0, payload, "IDLETIME", 9000) for n in range(30_000)),
                  *(("SET", f"hot:{n}", noise(1000)) for n in range(200)), ("SETRANGE", "huge", 20_000_000, "x")])
    ebb.stop()
    return ebb


def test_a_file_larger_than_maxmemory_is_trimmed_by_the_policy(oversized):
    client = oversized.restart(*NO_SAVES, "--maxmemory", "16mb", "--maxmemory-policy", "allkeys-lru").client()
    assert has_kept_its_limit(oversized) and client.info()["rdb_last_load_keys_evicted"] > 10_000
    assert is_sanitized() or (len(client.keys("hot:*")) >= 195 and len(client.keys("cold:*")) > 2000)


@pytest.mark.parametrize("policy", ["noeviction", "volatile-lru"])
def test_a_file_that_cannot_be_trimmed_is_refused_with_the_size_needed(start_ebb, oversized, policy):
    flags = *NO_SAVES, "--maxmemory-policy", policy, "--maxmemory"
    output = refusal(start_ebb(*flags, "16mb", dir=oversized.dir, wait=False))
    needed = int(re.search(r"needs a maxmemory of about (\d+)mb", output)[1])
    assert 50 <= needed <= 90
    assert oversized.restart(*flags, f"{needed}mb").client().dbsize() == 30_202


def test_pinned_keys_are_never_trimmed(start_ebb, oversized):
    flags = *NO_SAVES, "--maxmemory", "16mb", "--maxmemory-policy", "allkeys-lru", "--rule", "cold:", "pin"
    assert "needs a maxmemory of about" in refusal(start_ebb(*flags, dir=oversized.dir, wait=False))


def test_a_server_that_was_full_starts_again(start_ebb):
    ebb = start_ebb("--maxmemory", "16mb")
    replies = ebb.wire().pipeline([("SET", n, noise(300)) for n in range(60_000)])
    assert replies[-1].text.startswith("OOM")
    assert ebb.restart().client().dbsize() == replies.count(OK)


@pytest.mark.threads
def test_a_full_disk_refuses_writes_until_it_has_room(ebb, wire):
    run_all(ebb, [("SAVE",), ("SET", "key", noise(500_000))])
    old = (ebb.dir / "dump.rdb").read_bytes()
    resource.prlimit(ebb.pid, resource.RLIMIT_FSIZE, (100_000, resource.RLIM_INFINITY))
    wire.call("BGSAVE")
    wait_until(lambda: ebb.client().info()["rdb_last_bgsave_status"] == "err")
    assert re.match("MISCONF .*File too large", wire.call("SET", "other", 1).text)
    assert wire.call("STRLEN", "key") == 500_000
    assert wire.call("SHUTDOWN").text.startswith("ERR Errors trying to SHUTDOWN")
    assert (ebb.dir / "dump.rdb").read_bytes() == old
    resource.prlimit(ebb.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    wait_until(lambda: wire.call("SET", "other", 1) == OK)


def test_two_servers_cannot_write_the_same_file(start_ebb, ebb):
    assert "in use by another server" in refusal(start_ebb(dir=ebb.dir, wait=False))
    assert "in use by another server" in start_ebb(*NO_SAVES, dir=ebb.dir).wire().call("SAVE").text
    assert start_ebb("--dbfilename", "other.rdb", dir=ebb.dir).wire().call("SAVE") == OK
    ebb.kill()
    assert start_ebb(dir=ebb.dir).wire().call("SAVE") == OK


def test_debug_reload(start_ebb):
    ebb = start_ebb(*DEBUG)
    fill(ebb, field_ttls=True)
    before = contents(ebb)
    run_all(ebb, [("DEBUG", "RELOAD"), ("SET", "unsaved", 1), ("DEBUG", "RELOAD", "NOSAVE")])
    assert contents(ebb) == before

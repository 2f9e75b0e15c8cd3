"""value-compression: no command can tell, and a full cache survives restarts, syncs and being switched off."""
import json
import random

import pytest

from support import Error, OK, wait_until
from support.memory import needs_true_pages

MIB = 1 << 20
EAGER = ("--value-compression", "yes", "--value-compression-idle-time", "0")


def documents(count, dialect=0, fields=20):
    """JSON that shrinks about three times with a dictionary, and hardly without. Each dialect has its own words."""
    rng = random.Random(dialect)
    words = [rng.randbytes(6).hex() for _ in range(400)]
    template = json.dumps(dict.fromkeys(words[:fields], "%s %s"))
    return [(template % tuple(rng.choices(words, k=2 * fields))).encode() for _ in range(count)]


def info(server, name):
    return server.client().info()[name]


def write(wire, prefix, values):
    replies = []
    for at in range(0, len(values), 500):
        replies += wire.pipeline([("SET", f"{prefix}{n}", v) for n, v in enumerate(values[at:at + 500], at)])
    return replies


def read(wire, prefix, count):
    return [value for at in range(0, count, 200)
            for value in wire.call("MGET", *(f"{prefix}{n}" for n in range(at, min(at + 200, count))))]


def await_compressed(server, count):
    wait_until(lambda: info(server, "compressed_values") == count)


def ratio(server):
    fields = server.client().info()
    return fields["compressed_plain_bytes"] / max(fields["compressed_stored_bytes"], 1)


def full_cache(start_ebb, policy, *flags):
    """Under ASan the process itself takes much, so the limit is set beyond what it starts with."""
    limit = info(start_ebb(), "used_memory") + 5 * MIB
    flags = ("--value-compression", "yes", "--maxmemory", str(limit), "--maxmemory-policy", policy, *flags)
    server, values = start_ebb(*flags), documents(500, fields=100) * 16
    return server, flags, values, write(server.wire(), "doc:", values)


TEXT = b"the quick brown fox jumps over the lazy dog, " * 8
MEMBERS = [f"a member with a long name {n}" for n in range(20)]
SETUP = [("SET", "s", TEXT, "EXAT", 4_000_000_000), ("SET", "big", TEXT * 1000), ("RPUSH", "l", *MEMBERS),
         ("SADD", "set", *MEMBERS), ("SADD", "ints", *range(0, 30_000_000, 100_000)),
         ("HSET", "h", *(x for m in MEMBERS for x in (m, m))), ("ZADD", "z", *(x for m in MEMBERS for x in (1, m)))]
STEPS = [
    ["GET s", "STRLEN big", "GETRANGE big 40000 40100", "LRANGE l 0 -1", "HGETALL h", "ZRANGE z 0 -1 WITHSCORES",
     "SISMEMBER ints 100000", "SINTERCARD 2 set set", "SDIFF set set", "EXPIRETIME s", "DUMP h", "DUMP s", "GET h",
     "OBJECT ENCODING s", "OBJECT ENCODING h", "OBJECT ENCODING ints", "TYPE z", "SORT l ALPHA LIMIT 0 2",
     "LCS s s LEN"],
    ["APPEND s !", "SETRANGE big 70000 xyz", "LMOVE l l LEFT RIGHT", "SMOVE ints set 100000", "HSET h a b",
     "ZINCRBY z 2 x"],
    ["GETEX s PERSIST", "GETEX big EXAT 4000000001", "EXPIREAT h 4000000002", "RENAME z z2", "COPY l l2",
     "COPY big big2", "MOVE set 1", "SUNIONSTORE u ints ints"],
    ["SET s short GET", "SETBIT big 9 1", "GETDEL big2", "LPOP l 20", "HPEXPIREAT h 4000000000000 FIELDS 1 a",
     "DEL z2"],
]


@pytest.mark.threads
def test_no_command_can_tell(start_ebb):
    server = start_ebb(*EAGER, "--enable-debug-command", "yes")
    plain = start_ebb("--enable-debug-command", "yes").wire()
    wire = server.wire()
    assert wire.pipeline(SETUP) == plain.pipeline(SETUP)
    for step in STEPS:
        wait_until(lambda: info(server, "compressed_values") >= 6 and wire.call("MEMORY", "USAGE", "big") < 50_000)
        assert wire.call("DEBUG", "DIGEST") == plain.call("DEBUG", "DIGEST")
        assert wire.call("SCAN", 0, "COUNT", 100, "TYPE", "hash")[1] == [b"h"]
        for command in step:
            assert wire.call(*command.split()) == plain.call(*command.split()), command
    assert wire.call("DEBUG", "RELOAD") == OK
    assert wire.call("DEBUG", "DIGEST") == plain.call("DEBUG", "DIGEST")


@needs_true_pages
@pytest.mark.parametrize("policy", ["allkeys-lru", "noeviction"])
def test_a_full_cache_restarts_and_syncs_without_losing_a_key(start_ebb, policy):
    server, flags, values, replies = full_cache(start_ebb, policy)
    assert info(server, "evicted_keys") or isinstance(replies[-1], Error)
    wire = server.wire()
    assert wire.call("DBSIZE") * len(values[0]) > 8 * MIB
    replica = start_ebb(*flags, "--replicaof", "127.0.0.1", str(server.port))
    wait_until(lambda: info(replica, "master_link_status") == "up")
    wait_until(lambda: replica.wire().call("DBSIZE") == wire.call("DBSIZE"))
    wait_until(lambda: info(replica, "used_memory") <= info(replica, "maxmemory"))
    replica.stop()
    assert wire.call("SAVE") == OK
    count = wire.call("DBSIZE")
    server.restart(kill=True)
    assert info(server, "evicted_keys") == 0
    held = read(server.wire(), "doc:", len(values))
    assert sum(got == value for got, value in zip(held, values)) == info(server, "rdb_last_load_keys_loaded") >= count


@needs_true_pages
def test_a_restart_keeps_all_keys_beside_a_large_string_and_under_a_quota(start_ebb):
    server, _, values, _ = full_cache(start_ebb, "allkeys-lru", "--rule", "team:", "quota", "300kb",
                                      "--rule", "large", "pin")
    wire = server.wire()
    wire.call("SET", "large", TEXT * 2800)
    wait_until(lambda: wire.call("MEMORY", "USAGE", "large") < 100_000)
    write(wire, "more:", values[:2000])
    write(wire, "team:", values[:600])
    assert wire.call("SAVE") == OK
    count = wire.call("DBSIZE")
    server.restart(kill=True)
    assert server.wire().call("DBSIZE") >= count and info(server, "evicted_keys") == 0


def test_switching_it_off_loses_nothing_and_frees_the_dictionaries(start_ebb):
    server, _, values, _ = full_cache(start_ebb, "allkeys-lru")
    wire, evicted = server.wire(), info(server, "evicted_keys")
    assert wire.call("CONFIG", "SET", "value-compression", "no") == OK
    held = read(wire, "doc:", len(values))
    assert all(got in (None, value) for got, value in zip(held, values))
    assert wire.call("CONFIG", "SET", "maxmemory", 0) == OK
    await_compressed(server, 0)
    wait_until(lambda: info(server, "compression_dictionaries") == 0)
    now = read(wire, "doc:", len(values))
    assert all(got in (None, value) for got, value in zip(now, held))
    assert sum(got is not None for got in now) + info(server, "evicted_keys") == len(values)
    assert info(server, "evicted_keys") < evicted + len(values) // 10


def test_redis_loads_the_snapshot(start_ebb, start_peer):
    server, values = start_ebb(*EAGER), documents(300) + [TEXT * 3000, bytes(5 * MIB)]
    write(server.wire(), "doc:", values)
    await_compressed(server, len(values))
    replica = start_peer("redis7", "--replicaof", "127.0.0.1", str(server.port))
    wait_until(lambda: info(replica, "master_link_status") == "up")
    assert read(replica.wire(), "doc:", len(values)) == values


def test_a_hot_value_becomes_plain_again(start_ebb):
    server = start_ebb(*EAGER)
    wire = server.wire()
    wire.call("MSET", "hot", TEXT, "cold", TEXT)
    await_compressed(server, 2)
    wire.call("CONFIG", "SET", "value-compression-idle-time", 3600)
    assert wire.pipeline([("GET", "cold")] + [("GET", "hot")] * 100) == [TEXT] * 101
    assert wire.call("MEMORY", "USAGE", "hot") > len(TEXT) > wire.call("MEMORY", "USAGE", "cold")
    assert info(server, "value_decompressions") < 10


def test_a_large_hot_set_becomes_plain_again_but_not_past_a_quota(start_ebb):
    server = start_ebb(*EAGER, "--rule", "team:", "quota", "400kb")
    wire = server.wire()
    write(wire, "doc:", [TEXT] * 10_000)
    write(wire, "team:", [TEXT] * 2000)
    await_compressed(server, 12_000)
    wire.call("CONFIG", "SET", "value-compression-idle-time", 3600)
    for _ in range(2):
        assert read(wire, "doc:", 10_000) + read(wire, "team:", 2000) == [TEXT] * 12_000
    assert info(server, "compressed_values") < 2000
    wire.call("CONFIG", "SET", "value-compression", "no")
    assert wire.call("SET", "team:more", TEXT * 100) == OK


def test_asking_about_a_large_string_does_not_decompress_it(start_ebb):
    server = start_ebb(*EAGER)
    wire = server.wire()
    wire.call("SET", "a", TEXT * 1000)
    await_compressed(server, 1)
    assert wire.call("OBJECT", "ENCODING", "a") == b"raw"
    for command in ["OBJECT IDLETIME a", "TYPE a", "EXPIRE a 100", "TTL a", "RENAME a b", "SET b x NX", "SET b x"]:
        assert not isinstance(wire.call(*command.split()), Error)
    assert info(server, "value_decompressions") == 0


def test_a_large_string_takes_only_its_compressed_size(start_ebb):
    server = start_ebb(*EAGER)
    wire = server.wire()
    for n in range(1, 6):
        wire.call("SET", n, TEXT * 3000)
        await_compressed(server, n)
        assert wire.call("MEMORY", "USAGE", n) < 20_000


def test_a_rule_exempts_a_prefix_and_random_bytes_are_left_alone(start_ebb):
    server = start_ebb(*EAGER, "--rule", "secret:", "no-compression")
    wire = server.wire()
    write(wire, "noise:", [random.Random(n).randbytes(500) for n in range(200)] + [random.Random(0).randbytes(MIB)])
    wire.call("MSET", "secret:1", TEXT, "page:1", TEXT, "page:2", TEXT)
    await_compressed(server, 2)
    wire.call("RENAME", "page:2", "secret:2")
    await_compressed(server, 1)
    wire.call("EBB", "RULE", "SET", "page:", "no-compression")
    await_compressed(server, 0)
    assert wire.call("MGET", "secret:1", "secret:2", "page:1") == [TEXT] * 3
    assert info(server, "value_compressions") == 2


@pytest.mark.threads
def test_dictionaries_follow_the_data_and_go_with_their_last_value(start_ebb):
    server = start_ebb(*EAGER)
    wire = server.wire()
    write(wire, "doc:", documents(3000))
    wait_until(lambda: info(server, "compressed_values") == 3000 and ratio(server) > 3)
    drifted = documents(9000, dialect=1)
    write(wire, "doc:", drifted)
    wait_until(lambda: info(server, "compressed_values") == 9000 and ratio(server) > 3)
    assert read(wire, "doc:", 9000) == drifted
    wire.call("FLUSHALL")
    wait_until(lambda: info(server, "compression_dictionaries") == 0)


@pytest.mark.parametrize("name", ["ebb", "redis7"])
def test_the_audit_estimates_the_saving(start_ebb, start_peer, run_tool, name):
    server = start_ebb() if name == "ebb" else start_peer(name, "--save", "")
    wire = server.wire()
    write(wire, "doc:", documents(300))
    write(wire, "noise:", [random.Random(n).randbytes(500) for n in range(300)])
    report = json.loads(run_tool("audit", "-p", server.port, "--observe", "0", "--json").stdout)
    shares = {row["prefix"]: row["saved_bytes"] / row["bytes"] for row in report["compression"]}
    assert 0.6 < shares["doc:"] < 0.85 and shares["noise:"] == 0


def test_the_audit_passes_over_compressed_values(start_ebb):
    server = start_ebb(*EAGER)
    server.wire().pipeline(SETUP)
    wait_until(lambda: info(server, "compressed_values") >= 6)
    report = json.loads(server.wire().call("EBB", "AUDIT", "JSON"))
    assert {key["key"]: key["type"] for key in report["largest"]}["h"] == "hash"

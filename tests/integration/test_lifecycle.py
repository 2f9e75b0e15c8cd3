"""Kinds of fault that users of other servers have met, each checked over all the commands that it could affect."""
import pytest

from differential.arguments import KEYS
from differential.dialects import Dialect
from differential.episodes import Episode
from differential.replies import are_alike
from support import OK, Error, wait_until
from support.memory import needs_true_pages

MB = 1 << 20
INT64_MAX = 2**63 - 1
MAKERS = {"string": ("SET", 1), "list": ("RPUSH", 1), "set": ("SADD", 3), "hash": ("HSET", 3, 1),
          "zset": ("ZADD", 1, 3)}
POLICIES = ["allkeys-lru", "allkeys-lfu", "allkeys-random", "volatile-lru", "volatile-ttl"]


def make(kind, key):
    return [MAKERS[kind][0], key, *MAKERS[kind][1:]]


def used_bytes(client):
    return client.info("memory")["used_memory"]


def fill(wire, prefix, count, size, *options):
    keys = [f"{prefix}{number}" for number in range(count)]
    assert set(wire.pipeline(("SET", key, "x" * size, *options) for key in keys)) == {OK}
    return keys


def test_every_command_takes_a_due_key_for_an_absent_one(start_ebb):
    wire = start_ebb("--expire-strategy", "lazy", "--save", "").wire()
    dying = [command for kind in KEYS for key in KEYS[kind] for command in (make(kind, key), ("PEXPIRE", key, 1))]
    commands = {}
    for seed in range(0, 240, 6):
        for step in Episode(seed, [b""], Dialect().understands).steps:
            if len(step) == 1 and (b":" in b"".join(step[0].words[1:4]) or step[0].words[0] in (b"KEYS", b"RANDOMKEY")):
                commands.setdefault(step[0].words[0], []).append(step[0])
    assert len(commands) > 130
    for command in (command for drawn in commands.values() for command in drawn[:4]):
        probe = [command.request(), ("KEYS", "*"), ("FLUSHALL",)]
        absent = wire.pipeline(probe)
        due = wire.pipeline([*dying, ("BLPOP", "never", 0.003), *probe])[-3:]
        assert are_alike(command.words, due[0], absent[0]) and sorted(due[1]) == sorted(absent[1]), command


def test_due_keys_are_hidden_while_a_pause_keeps_them(wire):
    commands = [command for kind in MAKERS for command in (make(kind, kind), ("PEXPIRE", kind, 1))]
    wire.pipeline([("MULTI",), *commands, ("CLIENT", "PAUSE", 600_000, "WRITE"), ("EXEC",)])
    wait_until(lambda: wire.call("EXISTS", *MAKERS) == 0)
    assert wire.pipeline([("RANDOMKEY",), ("KEYS", "*"), ("SCAN", 0, "COUNT", 99)]) == [None, [], [b"0", []]]


def test_due_keys_of_every_type_and_database_are_announced_once_and_no_longer_counted(start_ebb):
    ebb = start_ebb("--notify-keyspace-events", "Ex")
    wire, listener, client = ebb.wire(), ebb.wire(), ebb.client()
    listener.call("PSUBSCRIBE", "*")
    for db in 0, 9:
        wire.call("SELECT", db)
        fill(wire, "later", 5000, 1, "EX", 3600)
        wire.pipeline(command for kind in MAKERS for command in (make(kind, kind), ("PEXPIRE", kind, 20)))
    expected = [[f"__keyevent@{db}__:expired".encode(), kind.encode()] for db in (0, 9) for kind in sorted(MAKERS)]
    assert sorted(listener.read()[2:] for _ in expected) == expected
    assert listener.call("PING") == [b"pong", b""]
    assert [(line["keys"], line["expires"]) for line in client.info("keyspace").values()] == [(5000, 5000)] * 2


@needs_true_pages
@pytest.mark.parametrize("policy", [*POLICIES, "noeviction"])
def test_due_keys_make_room_before_any_live_one(start_ebb, policy):
    ebb = start_ebb("--enable-debug-command", "yes")
    client, wire = ebb.client(), ebb.wire()
    live = fill(wire, "live", 3000, 200, "EX", 3600)
    dead = fill(wire, "dead", 400, 10_000)
    client.config_set("maxmemory-policy", policy)
    client.config_set("maxmemory", used_bytes(client) + MB // 2)
    # The sleep keeps the server from reclaiming them in the background.
    replies = wire.pipeline([*(("PEXPIRE", key, 30) for key in dead), ("DEBUG", "SLEEP", 0.05),
                             ("SETRANGE", "new", 2 * MB, "x")])
    assert replies[-2:] == [OK, 2 * MB + 1] and wire.call("EXISTS", *live) == len(live)


@needs_true_pages
def test_announcing_evictions_causes_no_more_of_them(start_ebb):
    ebb = start_ebb("--notify-keyspace-events", "KEe", "--maxmemory-policy", "allkeys-lru")
    client, empty = ebb.client(), used_bytes(ebb.client())
    fill(ebb.wire(), "k" * 300, 10_000, 100)
    listeners = [ebb.wire() for _ in range(12)]
    for listener in listeners:
        listener.call("PSUBSCRIBE", "*")
    full = used_bytes(client)
    client.config_set("maxmemory", full - (full - empty) // 10)
    wait_until(lambda: client.dbsize() <= 9200)
    client.blpop("never", 0.3)
    assert client.dbsize() > 7500


@needs_true_pages
def test_a_subscriber_that_does_not_read_costs_no_keys(ebb, client, wire):
    keys = fill(wire, "k", 2000, 2000)
    client.config_set("maxmemory-policy", "allkeys-lru")
    client.config_set("maxmemory", used_bytes(client) + 2 * MB)
    ebb.wire().call("SUBSCRIBE", "c")
    wire.pipeline([("PUBLISH", "c", "x" * 4000), ("SET", "k0", "x" * 2000)][number % 50 == 0] for number in range(5000))
    assert wire.call("EXISTS", *keys) == len(keys)


@pytest.mark.parametrize("wrap", [
    lambda *words: [words], lambda *words: [("MULTI",), words, ("EXEC",)],
    lambda *words: [("EVAL", "return redis.call(unpack(ARGV))", 0, *words)]], ids=["alone", "transaction", "script"])
def test_no_write_that_can_never_fit_evicts(client, wire, wrap):
    wire.call("RPUSH", "ones", *[1] * 1000)
    wire.call("SET", "big:1", "x" * 100_000)
    keys = fill(wire, "k", 1000, 1000)
    client.config_set("maxmemory-policy", "allkeys-lru")
    client.config_set("maxmemory", used_bytes(client) + 8 * MB)
    huge = "x" * 20 * MB
    for command in [("SETBIT", "k0", 2**31, 1), ("SETRANGE", "new", 2**28, "x"), ("APPEND", "k0", huge),
                    ("BITFIELD", "new", "SET", "u1", 2**31, 1), ("HSET", "new", "f", huge), ("SADD", "new", huge),
                    ("MSET", "a", 1, "b", huge), ("SORT", "ones", "GET", "big:*", "STORE", "new")]:
        assert "OOM" in repr(wire.pipeline(wrap(*command))), command[0]
        assert wire.call("DBSIZE") == len(keys) + 2, command[0]


def test_a_change_of_policy_keeps_used_keys_warm(wire):
    for before in "noeviction", "allkeys-lru", "allkeys-random":
        wire.pipeline([("FLUSHALL",), ("CONFIG", "SET", "maxmemory-policy", before), ("SET", "used", 1),
                       *[("GET", "used")] * 50, ("CONFIG", "SET", "maxmemory-policy", "allkeys-lfu")])
        wire.call("SET", "new", 1)
        assert wire.call("OBJECT", "FREQ", "used") >= wire.call("OBJECT", "FREQ", "new") - 1, before
    wire.call("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
    assert wire.call("OBJECT", "IDLETIME", "used") < 120


def test_a_huge_ttl_is_kept_or_refused_and_never_deletes(wire):
    wire.call("SET", "k", "v")
    payload = wire.call("DUMP", "k")
    units = ["EX", "PX", "EXAT", "PXAT"]
    forms = [*(f"SET k v {unit} N" for unit in units), *(f"GETEX k {unit} N" for unit in units),
             *(f"HSETEX h {unit} N FIELDS 1 f v" for unit in units),
             *(f"HGETEX h {unit} N FIELDS 1 f" for unit in units),
             *(f"{name} k N" for name in ("EXPIRE", "PEXPIRE", "EXPIREAT", "PEXPIREAT")),
             *(f"H{name} h N FIELDS 1 f" for name in ("EXPIRE", "PEXPIRE", "EXPIREAT", "PEXPIREAT")),
             "SETEX k N v", "PSETEX k N v", "RESTORE k N PAYLOAD REPLACE", "RESTORE k N PAYLOAD REPLACE ABSTTL"]
    amounts = [2**42, 2**46 - 1, 2**48 + 1, INT64_MAX // 1000, 2**64 // 1000 + 9, 2**62, INT64_MAX - 9, 2**64 + 9]
    for form in forms:
        for amount in amounts:
            command = [{"N": amount, "PAYLOAD": payload}.get(word, word) for word in form.split()]
            *_, reply, key_ttl, [field_ttl] = wire.pipeline([
                ("SET", "k", "v", "EX", 1000), ("HSETEX", "h", "EX", 1000, "FIELDS", 1, "f", "v"), command,
                ("TTL", "k"), ("HTTL", "h", "FIELDS", 1, "f")])
            ttl = field_ttl if form.startswith("H") else key_ttl
            assert 900 < ttl <= 1000 if isinstance(reply, Error) else ttl > 10**9, (form, amount)


def test_whatever_replaces_a_value_drops_its_ttl(wire):
    sources = [make(kind, kind) for kind in MAKERS]
    for line in ["SET k 1", "GETSET k 1", "MSET k 1", "BITOP OR k string", "RENAME list k", "COPY hash k REPLACE",
                 "SORT list STORE k", "SUNIONSTORE k set", "SINTERSTORE k set", "SDIFFSTORE k set",
                 "ZUNIONSTORE k 1 zset", "ZINTERSTORE k 1 zset", "ZDIFFSTORE k 1 zset", "ZRANGESTORE k zset 0 -1"]:
        assert wire.pipeline([*sources, ("SET", "k", 0, "EX", 99), line.split(), ("TTL", "k")])[-1] == -1, line


@pytest.mark.parametrize("option", ["maxmemory", "proto-max-bulk-len", "client-query-buffer-limit"])
def test_a_size_that_overflows_or_has_no_number_changes_nothing(wire, option):
    assert wire.call("CONFIG", "SET", option, "2gb") == OK
    for text in "mb", "", "b", "-1mb", "1.5gb", f"{2**34 + 1}gb", f"{2**54 + 4096}kb", 2**64 + 2**30:
        assert isinstance(wire.call("CONFIG", "SET", option, text), Error), text
        assert wire.call("CONFIG", "GET", option)[1] == b"%d" % 2**31


def test_hello_and_info_have_what_libraries_read_as_they_connect(client, wire):
    hello, info = dict(wire.call("HELLO", 3).pairs), client.info()
    assert hello.keys() >= {b"server", b"version", b"proto", b"id", b"mode", b"role", b"modules"}
    assert (hello[b"proto"], hello[b"mode"], hello[b"role"]) == (3, b"standalone", b"master")
    assert hello[b"version"].decode() == info["redis_version"]
    assert [part.isdigit() for part in info["redis_version"].split(".")] == [True] * 3
    assert (info["loading"], info["role"], info["cluster_enabled"], info["maxmemory_policy"]) == (
        0, "master", 0, "noeviction")

"""Where Valkey has moved on from Redis 7.2, and Ebb follows it."""
import pytest

from support import NULL_ARRAY, OK, Error, wait_until


@pytest.fixture
def ebb(start_ebb):
    return start_ebb("--enable-debug-command", "yes")


def events_of(ebb, *command):
    """The names of the notifications that the command causes."""
    listener, wire = ebb.wire(), ebb.wire()
    wire.call("CONFIG", "SET", "notify-keyspace-events", "KA")
    listener.call("SUBSCRIBE", "__keyspace@0__:k")
    wire.call(*command)
    wire.call("PUBLISH", "__keyspace@0__:k", "end")
    return [name.decode() for name in iter(lambda: listener.read()[2], b"end")]


@pytest.mark.parametrize("command", ["MULTI", "WATCH k", "CLIENT REPLY OFF"])
def test_a_command_that_cannot_be_queued_spoils_the_transaction(wire, command):
    name = "client|reply" if command.startswith("CLIENT") else command.split()[0].lower()
    wire.call("MULTI")
    assert wire.call(*command.split()) == Error(f"ERR Command '{name}' not allowed inside a transaction")
    assert wire.call("EXEC").text.startswith("EXECABORT")
    assert wire.call("SET", "k", "v") == OK


def test_exec_is_refused_if_a_queued_command_would_be_by_now(ebb, wire, free_port):
    wire.pipeline([("CONFIG", "SET", "replica-serve-stale-data", "no"), ("MULTI",), ("PING",)])
    assert ebb.wire().call("REPLICAOF", "127.0.0.1", free_port()) == OK
    assert "MASTERDOWN" in wire.call("EXEC").text


@pytest.mark.parametrize("command", ["EXPIRE k -1", "PEXPIREAT k 1", "GETEX k EXAT 1", "SET k v PXAT 1"])
def test_a_past_deadline_is_an_expiry(ebb, client, command):
    client.set("k", "v")
    assert events_of(ebb, *command.split()) == ["expired"]
    assert client.dbsize() == 0
    assert (client.info()["expired_keys"], client.info()["expiry_lateness_max_ms"]) == (1, 0)


@pytest.mark.parametrize("command, events", [
    ("HEXPIRE k 0 FIELDS 1 f", ["hexpired", "del"]),
    ("HGETEX k PXAT 1 FIELDS 1 f", ["hexpired", "del"]),
    ("HSETEX k PX 0 FIELDS 1 f v", ["hset", "hexpire", "hexpired", "del"]),
    ("HGETDEL k FIELDS 1 f", ["hdel", "del"]),
])
def test_a_past_deadline_of_a_field_is_an_expiry(ebb, client, command, events):
    client.hset("k", "f", "v")
    assert events_of(ebb, *command.split()) == events
    assert client.info()["expired_fields"] == client.info()["expired_subkeys"] == events.count("hexpired")


def test_hashes_with_deadlines_are_counted_under_both_names(wire, client):
    wire.call("HSETEX", "k", "EX", 100, "FIELDS", 1, "f", "v")
    counts = client.info("keyspace")["db0"]
    assert counts["subexpiry"] == counts["keys_with_volatile_items"] == 1


def test_arguments_are_checked_before_the_key(wire):
    assert wire.call("GETEX", "absent", "EX", "soon") == Error("ERR value is not an integer or out of range")
    assert wire.call("BITPOS", "absent", 0, 1, "x", "nibble") == Error("ERR syntax error")
    assert wire.call("SCAN", 0, "TYPE", "strnig") == Error("ERR unknown type name 'strnig'")
    assert wire.call("SCAN", 0, "TYPE", "stream") == [b"0", []]


def test_scan_removes_the_due_keys_that_it_would_have_shown(wire, client):
    wire.call("DEBUG", "SET-ACTIVE-EXPIRE", 0)
    wire.pipeline([("SET", f"{kind}:{number}", "v", "PX", 1) for kind in "ab" for number in range(20)])
    wire.call("DEBUG", "SLEEP", 0.005)
    assert list(client.scan_iter("a:*")) == []
    assert client.dbsize() == 20


def test_a_waiter_gets_nothing_from_a_key_that_came_due_in_the_transaction(ebb, wire, client):
    waiter = ebb.wire()
    waiter_id = waiter.call("CLIENT", "ID")
    waiter.send("BLPOP", "k", 0)
    wait_until(lambda: client.info()["blocked_clients"] == 1)
    wire.pipeline([("MULTI",), ("RPUSH", "k", "v"), ("PEXPIRE", "k", 1), ("DEBUG", "SLEEP", 0.01), ("EXEC",)])
    assert wire.call("CLIENT", "UNBLOCK", waiter_id) == 1
    assert waiter.read() == NULL_ARRAY


def test_a_served_waiter_counts_once(ebb, client):
    client.config_set("slowlog-log-slower-than", 0)
    waiter = ebb.wire()
    waiter.send("BLMOVE", "k", "to", "LEFT", "LEFT", 0)
    wait_until(lambda: client.info()["blocked_clients"] == 1)
    client.rpush("k", "v")
    assert waiter.read() == b"v"
    assert client.info("commandstats")["cmdstat_blmove"]["calls"] == 1
    assert client.info()["rdb_changes_since_last_save"] == 2
    assert sum(entry["command"].startswith(b"BLMOVE") for entry in client.slowlog_get(-1)) == 1


@pytest.mark.parametrize("request_bytes", [b"*1\rx$4\r\nPING\r\n", b"*1\r\n$4\rxPING\r\n"])
def test_a_lone_cr_in_a_header_is_named(wire, request_bytes):
    wire.send_bytes(request_bytes)
    assert wire.read() == Error("ERR Protocol error: invalid CRLF in request")


def test_turning_replies_on_is_never_skipped(wire):
    wire.send("CLIENT", "REPLY", "SKIP")
    assert wire.call("CLIENT", "REPLY", "ON") == OK
    assert wire.call("ECHO", "next") == b"next"


@pytest.mark.parametrize("filters, names", [
    ("NOT-NAME a", "b"), ("FLAGS T", "b"), ("FLAGS Te", ""), ("NOT-FLAGS T", "a"), ("CAPA r", "b"), ("NOT-CAPA r", "a"),
    ("IP 127.0.0.1", "ab"), ("IP 127.0.0", ""), ("TYPE normal NOT-DB 0", ""), ("NOT-ID 999 998 NAME a", "a"),
])
def test_client_filters(ebb, filters, names):
    a, b = ebb.wire(), ebb.wire()
    a.call("CLIENT", "SETNAME", "a")
    b.pipeline([("CLIENT", "SETNAME", "b"), ("CLIENT", "NO-TOUCH", "ON"), ("CLIENT", "CAPA", "redirect", "unheard-of")])
    lines = a.call("CLIENT", "LIST", *filters.split()).decode()
    assert "".join(name for name in "ab" if f" name={name} " in lines) == names

"""Sessions, CLIENT, INFO, COMMAND, SLOWLOG, LATENCY, MONITOR and DEBUG."""
import re
from pathlib import Path

import pytest

from support import NULL_ARRAY, OK, Error, Status, encode, wait_until
from support.memory import needs_true_pages

PONG = Status("PONG")


def clients(client, field):
    return client.info("clients")[field]


def test_errors_are_those_of_redis(wire, start_peer):
    requests = [line.split() for line in """
        PING a b; SELECT 16; SELECT x; AUTH x; AUTH a b; AUTH default b; AUTH a b c; HELLO 4; HELLO x; HELLO 2 AUTH a
        CLIENT; CLIENT NOTHING; CLIENT SETNAME \x01; CLIENT GETNAME; CLIENT KILL 1:1; CLIENT KILL ID 0
        CLIENT KILL TYPE x; CLIENT KILL USER x; CLIENT KILL SKIPME x; CLIENT KILL ID 999; CLIENT LIST TYPE x
        CLIENT LIST x; CLIENT PAUSE x; CLIENT PAUSE -1; CLIENT PAUSE 1 x; CLIENT PAUSE 1 ALL x
        CLIENT UNBLOCK x; CLIENT UNBLOCK 999; CLIENT UNBLOCK 1 x; CLIENT REPLY x; CLIENT NO-EVICT x
        CONFIG GET; CONFIG SET hz; CONFIG SET hz 1 hz; CONFIG SET x 1; CONFIG SET timeout -1; CONFIG SET maxmemory x
        CONFIG SET protected-mode x; CONFIG SET databases 1; CONFIG GET client-output-buffer-limit
        CONFIG SET client-output-buffer-limit x; SLOWLOG GET -2; SLOWLOG GET 1 2; LATENCY LATEST; LATENCY HISTORY x
        MEMORY USAGE k; MEMORY USAGE k x; MEMORY USAGE k SAMPLES -1; SHUTDOWN x; SHUTDOWN ABORT; DEBUG SLEEP 0
        COMMAND GETKEYS x y; COMMAND GETKEYS PING x; COMMAND GETKEYS GET a b; COMMAND GETKEYS MSET a 1 b 2
        COMMAND GETKEYS ZUNIONSTORE d 2 a b; COMMAND GETKEYS ZUNION 3 a b; COMMAND GETKEYS EVAL s 0
        COMMAND GETKEYS EVAL s 1 a b; COMMAND GETKEYS SORT a BY store STORE b; COMMAND GETKEYS BLPOP a b 0
        COMMAND GETKEYS OBJECT FREQ a; COMMAND INFO x; COMMAND DOCS x; COMMAND LIST x; INFO x; CLUSTER INFO
        FUNCTION LIST; FUNCTION FLUSH; FUNCTION FLUSH x; ACL WHOAMI; CLIENT TRACKING OFF; RESET
        """.strip().replace("\n", ";").split(";")]
    peer = start_peer("redis7").wire()
    assert [(request, wire.call(*request)) for request in requests] == [
        (request, peer.call(*request)) for request in requests]


def test_a_password_is_needed_and_shows_nowhere(start_ebb):
    server = start_ebb("--requirepass", "s3cret", "--slowlog-log-slower-than", 0, "--loglevel", "debug")
    wire, monitor = server.wire(), server.wire()
    assert wire.call("GET", "k").text.startswith("NOAUTH") and wire.call("HELLO", 3).text.startswith("NOAUTH")
    assert monitor.pipeline([("AUTH", "s3cret"), ("MONITOR",)]) == [OK, OK]
    for guess in "", "s3cre", "s3crets3cret":
        assert wire.call("AUTH", guess).text.startswith("WRONGPASS")
    assert dict(wire.call("HELLO", 3, "AUTH", "default", "s3cret", "SETNAME", "me").pairs)[b"proto"] == 3
    assert wire.call("CONFIG", "SET", "hz", 11, "requirepass", "s3cret2") == OK
    seen = repr([wire.call("SLOWLOG", "GET", -1), wire.call("INFO", "all"), [monitor.read() for _ in range(4)]])
    assert "(redacted)" in seen and "s3cre" not in seen + server.log()
    assert wire.call("RESET") == Status("RESET") and wire.call("PING").text.startswith("NOAUTH")


def test_list_and_kill(ebb, client, wire):
    wire.pipeline([("CLIENT", "SETNAME", "me"), ("CLIENT", "SETINFO", "LIB-NAME", "lib"), ("SELECT", 3)])
    subscriber = ebb.wire()
    subscriber.call("SUBSCRIBE", "news")
    [line] = client.client_list(client_id=[str(wire.call("CLIENT", "ID"))])
    assert (line["name"], line["lib-name"], line["db"], line["cmd"]) == ("me", "lib", "3", "client|id")
    assert client.client_info()["multi"] == -1
    assert client.client_kill_filter(_type="pubsub") == 1 and subscriber.is_closed()
    assert wire.call("CLIENT", "KILL", line["addr"]) == OK and wire.is_closed()


def test_unblock_and_kill_of_a_waiting_client(ebb, client, wire):
    waiter = ebb.wire()
    waiter_id = waiter.call("CLIENT", "ID")
    waiter.send_bytes(encode("BLPOP", "q", 0) * 3)
    for reason, reply in ("TIMEOUT", NULL_ARRAY), ("ERROR", Error("UNBLOCKED client unblocked via CLIENT UNBLOCK")):
        wait_until(lambda: wire.call("CLIENT", "UNBLOCK", waiter_id, reason))
        assert waiter.read() == reply
    wait_until(lambda: clients(client, "blocked_clients"))
    assert wire.pipeline([("CLIENT", "KILL", "ID", waiter_id), ("RPUSH", "q", "x"), ("LLEN", "q")]) == [1, 1, 1]


def test_reply_modes(wire):
    for request in "CLIENT REPLY SKIP", "INCR n", "CLIENT REPLY OFF", "INCR n", "CLIENT REPLY ON", "INCR n":
        wire.send(*request.split())
    assert [wire.read(), wire.read()] == [OK, 3]


def test_a_pause_holds_writes_and_expiry(ebb, client, wire):
    wire.pipeline([("MULTI",), ("SET", "due", 1, "PX", 1), ("CLIENT", "PAUSE", 600000, "WRITE"), ("EXEC",)])
    wire.send("SET", "k", "v")
    wait_until(lambda: clients(client, "blocked_clients") and client.get("due") is None)
    assert client.get("k") is None and client.info("stats")["expired_keys"] == 0
    client.client_unpause()
    assert wire.read() == OK
    wait_until(lambda: client.info("stats")["expired_keys"])
    assert wire.pipeline([("CLIENT", "PAUSE", 20), ("PING",)]) == [OK, PONG]


def test_only_idle_clients_time_out(ebb, wire):
    subscriber, waiter = ebb.wire(), ebb.wire()
    subscriber.call("SUBSCRIBE", "news")
    waiter.send("BLPOP", "q", 0)
    wire.call("CONFIG", "SET", "timeout", 1)
    assert wire.is_closed()
    assert ebb.wire().pipeline([("PUBLISH", "news", "x"), ("RPUSH", "q", "x")]) == [1, 1]
    assert waiter.read() == [b"q", b"x"]


@pytest.mark.parametrize("limit", ["pubsub 1mb 0 0", "pubsub 0 1mb 0"])
def test_a_stalled_subscriber_is_dropped(ebb, client, wire, limit):
    client.config_set("client-output-buffer-limit", limit)
    wire.call("SUBSCRIBE", "news")
    wait_until(lambda: client.publish("news", b"x" * 500000) == 0)
    assert client.info("stats")["client_output_buffer_limit_disconnections"] == 1


def test_info_counts_and_resets(client, wire):
    wire.pipeline([("SET", "k", "v", "EX", 100), ("GET", "k"), ("GET", "none"), ("INCR", "k"), ("GET",)])
    info = client.info("all")
    assert (info["keyspace_hits"], info["keyspace_misses"], info["role"], info["db0"]["expires"]) == (1, 1, "master", 1)
    assert (info["cmdstat_get"]["calls"], info["cmdstat_get"]["rejected_calls"]) == (2, 1)
    assert info["cmdstat_incr"]["failed_calls"] == 1 and b"errorstat_ERR:count=2\r" in wire.call("INFO")
    assert "cmdstat_get" not in client.info() and set(client.info("cluster")) == {"cluster_enabled"}
    client.config_resetstat()
    info = client.info("all")
    assert info["keyspace_hits"] == 0 and "cmdstat_get" not in info and "errorstat_ERR" not in info
    names = re.findall(rb"^(\w+):", wire.call("INFO", "all"), re.M)
    assert len(names) == len(set(names))


@needs_true_pages
def test_used_memory_is_what_the_kernel_counts(ebb, client, wire):
    wire.pipeline(("SET", f"key:{i}", "x" * 500) for i in range(10000))

    def agrees():
        anonymous_kib = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{ebb.pid}/status").read_text())[1]
        return abs(client.info("memory")["used_memory"] - int(anonymous_kib) * 1024) < 100000
    wait_until(agrees)
    assert 500 < client.memory_usage("key:1") < 600 and client.memory_stats()["keys.count"] == 10000


def test_command_describes_the_table(client, wire):
    table = client.command()
    assert len(table) == client.command_count() and table["mset"]["step_count"] == 2
    assert "movablekeys" in table["zunion"]["flags"] and table["get"]["arity"] == 2
    assert wire.call("COMMAND", "LIST", "FILTERBY", "PATTERN", "config|g*") == [b"config|get"]
    assert b"hset" in wire.call("COMMAND", "LIST", "FILTERBY", "ACLCAT", "hash")
    assert len(wire.call("COMMAND", "DOCS")) == 2 * len(table)
    assert wire.call("COMMAND", "DOCS", "mget")[1][-1] == [
        [b"name", b"key", b"type", b"key", b"flags", [Status("multiple")]]]


def test_missing_features_are_named(wire):
    for request, feature in [("MODULE NONSENSE", "modules")]:
        assert re.search(f"not support .*{feature}", wire.call(*request.split()).text)
    assert wire.pipeline([("MULTI",), ("MODULE", "NONSENSE"), ("EXEC",)])[2].text.startswith("EXECABORT")


def test_the_slow_log_is_bounded(client, wire):
    client.config_set("slowlog-log-slower-than", 0, "slowlog-max-len", 2)
    wire.pipeline([("CLIENT", "SETNAME", "me"), ("PING",), ("DEL", "x" * 130, *range(40))])
    newest, _ = wire.call("SLOWLOG", "GET")
    assert newest[3][1] == b"x" * 128 + b"... (2 more bytes)" and newest[3][31:] == [b"... (11 more arguments)"]
    assert newest[5] == b"me"


def test_monitor_shows_commands_as_text_and_in_order(ebb, wire):
    monitor = ebb.wire()
    assert monitor.call("MONITOR") == OK
    wire.pipeline([("SET", "k", b'"\r\n+\xff'), ("CONFIG", "GET", "hz"), ("EVAL", "redis.call('get', 'k')", 0)])
    lines = [re.sub(r"^[\d.]+ | 127\.[\d.:]+", "", monitor.read().text) for _ in range(3)]
    assert lines == [r'[0] "SET" "k" "\"\r\n+\xff"', '''[0] "EVAL" "redis.call('get', 'k')" "0"''', '[0 lua] "get" "k"']
    wire.send("BLPOP", "q", 0)
    assert '"BLPOP"' in monitor.read().text
    ebb.wire().pipeline([("RPUSH", "q", "x"), ("ECHO", "end")])
    assert [monitor.read().text.split('"')[1] for _ in range(2)] == ["RPUSH", "ECHO"]
    assert monitor.call("RESET") == Status("RESET") and monitor.call("PING") == PONG


def test_latency_records_a_stall(start_ebb):
    wire = start_ebb("--enable-debug-command", "local", "--latency-monitor-threshold", 10).wire()
    assert wire.call("DEBUG", "SLEEP", 0.03) == OK
    name, _, _, longest_ms = wire.call("LATENCY", "LATEST")[0]
    assert name == b"command" and longest_ms >= 20 and wire.call("LATENCY", "HISTORY", "command")
    assert wire.call("LATENCY", "RESET", "command") == 1


def test_debug_digests_data_and_stops_expiry(start_ebb):
    server = start_ebb("--enable-debug-command", "yes")
    wire = server.wire()

    def digest(*requests):
        return wire.pipeline([("FLUSHALL",), *map(str.split, requests), ("DEBUG", "DIGEST")])[-1].text
    assert digest() == "0" * 40 and digest("SADD k a b", "HSET h a b") == digest("HSET h a b", "SADD k b a")
    assert digest("RPUSH k a b") != digest("RPUSH k b a") and digest("SET k v") != digest("SET k v EX 100")
    assert digest("DEBUG POPULATE 2") == digest("MSET key:0 value:0 key:1 value:1")
    wire.pipeline([("DEBUG", "SET-ACTIVE-EXPIRE", 0), ("SET", "due", 1, "PX", 1), ("DEBUG", "SLEEP", 0.01)])
    assert wire.call("DBSIZE") == 3
    wire.call("DEBUG", "SET-ACTIVE-EXPIRE", 1)
    wait_until(lambda: wire.call("DBSIZE") == 2)
    wire.call("DEBUG", "LOG", "one\nline")
    assert "one\\nline" in server.log()

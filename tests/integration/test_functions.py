"""FUNCTION and FCALL: beside Redis, in files, on replicas, and when they run long."""
import shutil

import pytest

from support import OK, ROOT, Error, wait_until
from support.datasets import refusal, wait_for_background_work
from support.replicas import NO_DELAY, catch_up, follow


def library(name, *functions, body="return redis.call('INCRBY', keys[1], args[1])", flags=""):
    return f"#!lua name={name}\n" + "".join(
        f"redis.register_function{{function_name = '{function}', flags = {{{flags}}}, description = 'd',\n"
        f"callback = function(keys, args) {body} end}}\n" for function in functions)


def libraries(server):
    return {entry[1]: entry[7] for entry in server.wire().call("FUNCTION", "LIST", "WITHCODE")}


@pytest.mark.parametrize("protocol", [2, 3])
def test_replies_are_redis_s(ebb, start_peer, protocol):
    mistakes = ["x x", "x = 1", "local y = math", "return 1", "redis.call('ping')", "redis.register_function()",
                "redis.register_function('f')", "redis.register_function({}, 1)", "redis.register_function('f', 1)",
                "redis.register_function{callback = 1}", "redis.register_function{function_name = 'f'}",
                "redis.register_function{x = 1}", "redis.register_function{flags = {'x'}}"]
    headers = ["", "#!lua", "#!lua\n", "#!lua x=1\n", "#!lua name=a name=b\n", "#!js name=a\n", "#!lua name=a-b\n"]
    commands = [("FUNCTION", "LOAD", code) for code in [*headers, *(f"#!lua name=m\n{line}" for line in mistakes)]]
    commands += [
        ("FUNCTION", "LOAD", library("a", "Add").replace("\n", "\r\n")), ("FUNCTION", "LOAD", library("b", "add")),
        ("FUNCTION", "LOAD", library("b", "x", "x")), ("FUNCTION", "LOAD", "x", "y"), ("FCALL", "ADD", 1, "k", 5),
        ("FCALL", "add", 1, "k", "x"), ("FCALL", "add", 2, "k"), ("FCALL", "add", -1), ("FCALL", "add", "x"),
        ("FCALL", "x", 0), ("FCALL_RO", "add", 1, "k", 1), ("SCRIPT", "FLUSH"), ("FLUSHALL",),
        ("FCALL", "add", 1, "k", 1),
        ("FUNCTION", "LOAD", "REPLACE", library("a", "get", body="return redis.call(unpack(args))",
                                                flags="'no-writes', 'allow-stale'")),
        ("FCALL", "add", 0), ("FCALL_RO", "get", 0, "GET", "k"), ("FCALL", "get", 0, "DEL", "k"),
        ("FUNCTION", "LIST", "WITHCODE"), ("FUNCTION", "LIST", "LIBRARYNAME", "b*"), ("FUNCTION", "LIST", "x"),
        ("FUNCTION", "LIST", "LIBRARYNAME"), ("FUNCTION", "STATS"), ("FUNCTION", "KILL"), ("FUNCTION", "RESTORE", "x"),
        ("FUNCTION", "RESTORE", "x", "y"), ("FUNCTION", "DELETE", "A"), ("FUNCTION", "DELETE", "a"),
        ("FUNCTION", "LOAD", "REPLACE", library("a", "f", body="return KEYS")), ("FCALL", "f", 0),
        ("FUNCTION", "FLUSH", "x"), ("FUNCTION", "FLUSH", "ASYNC"), ("FUNCTION", "LIST")]
    assert ebb.wire(protocol).pipeline(commands) == start_peer("redis").wire(protocol).pipeline(commands)


def test_a_restore_takes_all_libraries_or_none(ebb, wire):
    wire.pipeline([("FUNCTION", "LOAD", library("a", "f")), ("FUNCTION", "LOAD", library("b", "g"))])
    payload, dumped = wire.call("FUNCTION", "DUMP"), libraries(ebb)
    wire.pipeline([("FUNCTION", "FLUSH"), ("FUNCTION", "LOAD", library("b", "f")),
                   ("FUNCTION", "LOAD", library("c", "g"))])
    before = libraries(ebb)
    assert wire.call("FUNCTION", "RESTORE", payload).text.endswith("already exists")
    assert wire.call("FUNCTION", "RESTORE", payload, "REPLACE") == Error("ERR Function g already exists")
    assert libraries(ebb) == before and wire.call("FUNCTION", "DELETE", "c") == OK
    assert wire.call("FUNCTION", "RESTORE", payload, "REPLACE") == OK and libraries(ebb) == dumped
    assert wire.call("FUNCTION", "RESTORE", payload, "FLUSH") == OK and wire.call("FCALL", "g", 1, "k", 2) == 2


@pytest.mark.parametrize("logs", ["no", "yes"])
def test_libraries_outlast_a_restart(start_ebb, logs):
    ebb = start_ebb("--appendonly", logs)
    ebb.wire().pipeline([("FUNCTION", "LOAD", library("a", "f")), ("FUNCTION", "LOAD", library("b", "g")),
                         ("BGREWRITEAOF",) if logs == "yes" else ("BGSAVE",)])
    wait_for_background_work(ebb.client())
    ebb.wire().pipeline([("FUNCTION", "DELETE", "b"), ("FUNCTION", "LOAD", library("c", "h")),
                         ("FCALL", "h", 1, "k", 2)])
    ebb.restart()
    assert list(libraries(ebb)) == [b"a", b"c"] and ebb.wire().call("FCALL", "f", 1, "k", 1) == 3


def test_a_library_that_does_not_load_stops_the_start(start_ebb, tmp_path):
    code = b"#!js name=a\n"
    (tmp_path / "dump.rdb").write_bytes(b"REDIS0010\xf5%c%s\xff" % (len(code), code) + bytes(8))
    assert "Engine 'js' not found" in refusal(start_ebb(dir=tmp_path, wait=False))


@pytest.mark.parametrize("ebb_leads", [True, False])
@pytest.mark.parametrize("name", ["redis7", "redis", "valkey"])
def test_libraries_reach_replicas(ebb, start_peer, name, ebb_leads):
    peer = start_peer(name, *NO_DELAY)
    primary, replica = (ebb, peer) if ebb_leads else (peer, ebb)
    peer.wire().call("FUNCTION", "LOAD", library("restored", "r"))
    payload = peer.wire().call("FUNCTION", "DUMP")
    primary.wire().pipeline([("FUNCTION", "FLUSH"), ("FUNCTION", "LOAD", library("synced", "f"))])
    replica.wire().call("FUNCTION", "LOAD", library("own", "f"))
    follow(replica, primary)
    primary.wire().pipeline([("FUNCTION", "LOAD", library("sent", "g")), ("FUNCTION", "RESTORE", payload),
                             ("FCALL", "g", 1, "k", 4), ("FUNCTION", "LOAD", library("gone", "h")),
                             ("FUNCTION", "DELETE", "gone")])
    catch_up(primary, replica)
    assert libraries(replica) == libraries(primary) and set(libraries(replica)) == {b"synced", b"sent", b"restored"}
    assert replica.wire().call("GET", "k") == b"4"
    assert replica.wire().call("FCALL", "f", 1, "k", 1).text[:8] == "READONLY"


def test_a_slow_function_is_shown_and_killed(start_ebb):
    ebb = start_ebb("--busy-reply-threshold", 1)
    caller, other = ebb.wire(), ebb.wire()
    assert caller.call("FUNCTION", "LOAD", "#!lua name=a\nwhile true do end").text.endswith("FUNCTION LOAD timeout")
    caller.call("FUNCTION", "LOAD", library("a", "spin", body="while true do pcall(error) end"))
    caller.send("FCALL", "spin", 0, "x")
    busy = Error("BUSY Redis is busy running a script. You can only call FUNCTION KILL or SHUTDOWN NOSAVE.")
    wait_until(lambda: other.call("PING") == busy)
    assert other.call("FUNCTION", "STATS")[1][:4] == [b"name", b"spin", b"command", [b"FCALL", b"spin", b"0", b"x"]]
    assert other.pipeline([("SCRIPT", "KILL"), ("FUNCTION", "FLUSH"), ("FUNCTION", "KILL")]) == [busy, busy, OK]
    assert caller.read().text.startswith("ERR Script killed by user with FUNCTION KILL")


def test_a_function_cannot_register_another_or_change_its_globals(wire):
    code = """#!lua name=a
        local loader = redis
        loader.register_function('f', function() loader.register_function('g', function() end) end)
        loader.register_function('h', function() loader.call = redis.call end)"""
    assert wire.call("FUNCTION", "LOAD", code) == b"a"
    assert "only be called on FUNCTION LOAD" in wire.call("FCALL", "f", 0).text
    assert "readonly table" in wire.call("FCALL", "h", 0).text


def test_the_fixture_s_library_still_runs(start_ebb, tmp_path):
    shutil.copy(ROOT / "tests/fixtures/persistence/ebb-0.2-plain-functions.rdb", tmp_path / "dump.rdb")
    assert start_ebb(dir=tmp_path).wire().call("FCALL", "add", 1, "sum", 3) == 3

"""The rule terms `single-flight` and `refresh-ahead`."""
import time
from concurrent.futures import ThreadPoolExecutor

import django.conf
import pytest
from django.utils.module_loading import import_string

from support import OK, wait_until
from support.clients import run_client
from support.memory import MB, cap
from support.replicas import follow


def rule(server, *terms):
    assert server.wire().call("EBB", "RULE", "SET", "page:", *terms) == OK


def blocked(server):
    return server.client().info()["blocked_clients"]


def waiting(server, *request):
    count, wire = blocked(server), server.wire()
    wire.send(*request)
    wait_until(lambda: blocked(server) == count + 1, "the read to wait")
    return wire


@pytest.mark.parametrize("read, write, value", [
    (("GET", "page:1"), ("SET", "page:1", "v"), b"v"), (("GETEX", "page:1", "EX", 99), ("SET", "page:1", "v"), b"v"),
    (("MGET", "other", "page:1"), ("MSET", "page:1", "v"), [None, b"v"]),
    (("HGETALL", "page:1"), ("HSET", "page:1", "f", "v"), [b"f", b"v"]),
    (("HMGET", "page:1", "f"), ("EVAL", "redis.call('HSET', 'page:1', 'f', 'v')", 0), [b"v"])], ids=str)
def test_others_wait_for_the_write_and_get_its_value(ebb, wire, read, write, value):
    rule(ebb, "single-flight", "1h")
    missed = wire.call(*read)
    waiters = [waiting(ebb, *read) for _ in range(3)]
    assert wire.call(*read) == missed != value
    ebb.wire().call(*write)
    assert [waiter.read() for waiter in waiters] == [value] * 3


def test_one_more_is_let_through_when_the_leader_leaves(ebb, wire):
    rule(ebb, "single-flight", "1h")
    wire.call("GET", "page:1")
    gone, second, third = (waiting(ebb, "GET", "page:1") for _ in range(3))
    gone.close()
    wait_until(lambda: blocked(ebb) == 2)
    wire.close()
    assert second.read() is None and blocked(ebb) == 1
    second.call("SET", "page:1", "v")
    assert third.read() == b"v"


def test_nobody_waits_for_ever_for_a_key_that_is_never_written(ebb, wire):
    rule(ebb, "single-flight", "150ms")
    readers = [ebb.wire() for _ in range(300)]
    for reader in readers:
        reader.send("GET", "page:1")
    assert [reader.read() for reader in readers] == [None] * 300
    assert wire.pipeline([("SET", "page:1", "v"), ("GET", "page:1")]) == [OK, b"v"]


def test_two_clients_never_wait_for_each_other(ebb, wire):
    rule(ebb, "single-flight", "1h")
    other = ebb.wire()
    wire.call("GET", "page:1")
    other.call("GET", "page:2")
    other.send("GET", "page:1")
    wait_until(lambda: blocked(ebb) == 1)
    assert wire.pipeline([("GET", "page:2"), ("SET", "page:1", "v")]) == [None, OK]
    assert other.read() == b"v"


def test_scripts_transactions_other_databases_and_replicas_never_wait(start_ebb):
    primary = start_ebb()
    replica = follow(start_ebb(), primary)
    for server in (primary, replica):
        rule(server, "single-flight", "1h")
        server.wire().call("GET", "page:1")
    assert replica.wire().call("GET", "page:1") is None
    wire = primary.wire()
    assert wire.call("EVAL", "return redis.call('GET', 'page:1')", 0) is None
    assert wire.pipeline([("WATCH", "w"), ("GET", "page:1"), ("MULTI",), ("GET", "page:1"), ("EXEC",)])[-1] == [None]
    assert wire.pipeline([("SELECT", 1), ("GET", "page:1")]) == [OK, None]


def test_one_reader_is_told_to_refresh_and_the_rest_are_served(ebb, wire):
    rule(ebb, "refresh-ahead", "1h")
    wire.pipeline([("SET", "page:far", "v", "EX", 7200), ("SET", "page:kept", "v"), ("SET", "page:1", "v", "EX", 3000)])
    leader = ebb.wire()
    assert leader.call("MGET", "page:far", "page:kept", "page:1") == [b"v", b"v", None]
    assert [each.call("GET", "page:1") for each in (wire, leader, wire)] == [b"v"] * 3
    leader.call("APPEND", "page:1", "w")
    assert wire.call("GET", "page:1") == b"vw"
    leader.call("SET", "page:1", "new", "EX", 7200)
    assert wire.call("GET", "page:1") == b"new"


@pytest.mark.parametrize("leaves", [True, False])
def test_another_is_chosen_when_no_write_follows(ebb, wire, leaves):
    rule(ebb, "refresh-ahead", "1h", "single-flight", "1h" if leaves else "50ms")
    wire.call("SET", "page:1", "v", "EX", 3000)
    leader = ebb.wire()
    assert leader.call("GET", "page:1") is None
    if leaves:
        leader.close()
    wait_until(lambda: wire.call("GET", "page:1") is None)


def test_a_key_with_a_short_ttl_is_not_refreshed_without_end(ebb, wire):
    rule(ebb, "refresh-ahead", "1h", "single-flight", "200ms")
    write, read = ("SET", "page:1", "v", "EX", 3000), ("GET", "page:1")
    assert wire.pipeline([write, read, (*write[:-1], 3001), read]) == [OK, None, OK, b"v"]
    time.sleep(0.3)
    assert wire.call(*read) == b"v"


@pytest.mark.parametrize("write", [("SET", "page:1", "new", "NX", "EX", 9000), ("SETNX", "page:1", "new")], ids=str)
def test_only_the_chosen_reader_may_add_a_key_that_is_there(start_ebb, write):
    ebb = start_ebb("--rule", "page:", "refresh-ahead", "1h", "--appendonly", "yes", "--appendfsync", "always")
    leader, other = ebb.wire(), ebb.wire()
    assert leader.pipeline([("SET", "page:1", "old", "EX", 3000), ("GET", "page:1")]) == [OK, None]
    assert [bool(each.call(*write)) for each in (other, leader, leader)] == [False, True, False]
    assert ebb.restart().wire().call("GET", "page:1") == b"new"


@pytest.mark.parametrize("term, old_ttl_s", [("single-flight", 0), ("refresh-ahead", 3000)])
def test_django_builds_a_page_once(start_ebb, term, old_ttl_s):
    if not django.conf.settings.configured:
        django.conf.settings.configure(SECRET_KEY="test")
    ebb, builds = start_ebb("--rule", ":1:page:", term, "1h"), []
    # Each has a pool of its own, as a worker process does.
    backend = import_string("django_redis.cache.RedisCache")
    caches = [backend(f"redis://127.0.0.1:{ebb.port}/0?client_name=worker{n}", {}) for n in range(8)]

    def build():
        builds.append(1)
        time.sleep(0.1)
        return "new"

    caches[0].set("page:home", "old", old_ttl_s)
    with ThreadPoolExecutor(len(caches)) as pool:
        pages = list(pool.map(lambda cache: cache.get_or_set("page:home", build, 9000), caches))
    assert len(builds) == 1 and set(pages) <= {"new", "old" if old_ttl_s else "new"}
    assert caches[0].get("page:home") == "new"


def test_node_redis_builds_a_page_once(start_ebb):
    ebb = start_ebb("--rule", "cold:", "single-flight", "1h", "--rule", "warm:", "refresh-ahead", "1h")
    run_client("stampede.mjs", ebb)


def test_the_table_is_bounded_and_keeps_flights_that_are_waited_for(ebb, wire):
    cap(ebb, 8 * MB)
    rule(ebb, "single-flight", "1h")
    wire.call("GET", "page:hot")
    waiter = waiting(ebb, "GET", "page:hot")
    wire.pipeline(("GET", f"page:{n}") for n in range(20000))
    stats = ebb.client().info()
    assert stats["flights_open"] < 3000 < stats["flights_dropped"]
    wire.call("SET", "page:hot", "v")
    assert waiter.read() == b"v"

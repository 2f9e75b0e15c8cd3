"""maxmemory, against what the kernel says that the process holds."""
import random
import time

import pytest

from support import OK, Error, wait_until
from support.memory import MB, anonymous_bytes, needs_true_pages

OOM = Error("OOM command not allowed when used memory > 'maxmemory'.")


def cap(client, more_bytes, policy):
    limit = client.info("memory")["used_memory"] + more_bytes
    client.config_set("maxmemory-policy", policy)
    client.config_set("maxmemory", limit)
    return limit


@needs_true_pages
def test_used_memory_is_what_the_kernel_counts(ebb, client, wire):
    wire.pipeline(("SET", f"k{number}", "x" * (number % 3000)) for number in range(10000))
    wait_until(lambda: abs(client.info("memory")["used_memory"] - anonymous_bytes(ebb)) <= 16384)


@needs_true_pages
@pytest.mark.parametrize("policy", ["allkeys-lru", "allkeys-lfu", "allkeys-random", "volatile-ttl"])
def test_the_process_stays_under_the_limit_while_sizes_shift(ebb, client, wire, policy):
    limit = cap(client, 16 * MB, policy)
    chance = random.Random(1)
    for size in (200, 3000, 700, 50000):
        for batch in range(10):
            replies = wire.pipeline(("SETEX", f"{size}:{batch}:{number}", 1000, "x" * chance.randint(size, 2 * size))
                                    for number in range(MB // size))
            assert set(replies) == {OK}
            assert anonymous_bytes(ebb) <= limit * 1.02


@needs_true_pages
def test_memory_goes_back_to_the_kernel_when_keys_expire(ebb, wire):
    empty = anonymous_bytes(ebb)
    wire.pipeline(("SET", f"k{number}", "x" * 500) for number in range(40000))
    full = anonymous_bytes(ebb)
    wire.pipeline(("PEXPIRE", f"k{number}", 1) for number in range(40000) if number % 10)
    wait_until(lambda: anonymous_bytes(ebb) - empty < 0.15 * (full - empty))


def test_noeviction_refuses_writes_and_serves_reads_and_deletes(client, wire):
    cap(client, MB, "noeviction")
    replies = wire.pipeline(("SET", f"k{number}", "x" * 1000) for number in range(2000))
    assert replies[0] == OK and replies[-1] == OOM
    assert wire.pipeline([("MULTI",), ("SET", "a", "x" * 9000)]) == [OK, OOM]
    assert wire.call("EXEC").text.startswith("EXECABORT")
    assert wire.call("GET", "k0") == b"x" * 1000
    assert wire.call("DEL", *(f"k{number}" for number in range(20000))) == replies.count(OK)
    assert wire.call("SET", "a", "x" * 1000) == OK


@pytest.mark.parametrize("command", [("SET", "big", "x" * 8 * MB), ("SETRANGE", "big", 8 * MB, "x"),
                                     ("RPUSH", "big", "x" * 8 * MB)], ids=lambda command: command[0])
def test_a_write_that_can_never_fit_evicts_nothing(client, wire, command):
    cap(client, 4 * MB, "allkeys-lru")
    wire.pipeline(("SET", f"k{number}", "x" * 1000) for number in range(2000))
    assert wire.pipeline([command, ("DBSIZE",)]) == [OOM, 2000]


def test_a_value_of_most_of_the_limit_is_not_held_twice(client, wire):
    cap(client, 16 * MB, "allkeys-lru")
    wire.pipeline(("SET", f"k{number}", "x" * 1000) for number in range(15000))
    assert wire.call("SET", "big", "x" * 12 * MB) == OK
    assert wire.call("GET", "big") == b"x" * 12 * MB
    assert wire.call("DBSIZE") > 1000


@pytest.mark.parametrize("write", ["HSET big field", "RPUSH big", "XADD big * field", "APPEND big", "SETRANGE big 9"])
def test_pages_that_are_warmed_for_a_large_write_stay_within_the_limit(start_ebb, write):
    ebb = start_ebb("--maxmemory", "48mb", "--maxmemory-policy", "volatile-lru")
    wire = ebb.wire()
    wire.pipeline(("SET", number, "x" * 20000, "EX", 1000) for number in range(2600))
    for size in 8 * MB - 100, 8 * MB:
        assert not isinstance(wire.call(*write.split(), b"x" * size), Error)
    assert ebb.client().info("memory")["used_memory_peak"] < 49 * MB


def test_a_storm_into_an_expiry_stream_stays_within_the_limit(start_ebb):
    ebb = start_ebb("--maxmemory", "32mb", "--maxmemory-policy", "allkeys-lru", "--enable-debug-command", "yes",
                    "--rule", "order:", "on-expire", "unpaid")
    wire, client = ebb.wire(), ebb.client()
    wire.pipeline(("SET", number, "x" * 2000) for number in range(16000))
    wire.call("DEBUG", "SET-ACTIVE-EXPIRE", 0)
    wire.pipeline(("SET", f"order:{number}", "x" * 20000) for number in range(350))
    deadline_ms = int(time.time() * 1000) + 200
    wire.pipeline([("MULTI",), *(("PEXPIREAT", f"order:{number}", deadline_ms) for number in range(350)), ("EXEC",)])
    wait_until(lambda: time.time() * 1000 > deadline_ms)
    wire.call("DEBUG", "SET-ACTIVE-EXPIRE", 1)
    wait_until(lambda: wire.call("XLEN", "unpaid") and not client.info("keyspace")["db0"]["expires"])
    assert client.info("memory")["used_memory_peak"] < 1.05 * 32 * MB

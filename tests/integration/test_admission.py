"""Making room: who waits for it, who pays for it, and what happens when addresses run out before memory does."""
import os

import pytest

from support import OK, Error, Status, wait_until
from support.memory import MB, anonymous_bytes, cap, needs_true_pages

FILL = "for i = ARGV[1], ARGV[1] + 4999 do redis.call('SET', 'key:' .. i, ARGV[2]) end"


def is_oom(reply):
    return isinstance(reply, Error) and reply.text.startswith("OOM ")


def counter(server, name):
    return server.client().info()[name]


def fill_with_small_keys(server):
    wire, first = server.wire(), 0
    while not counter(server, "evicted_keys"):
        wire.call("EVAL", FILL, 0, first, "v" * 20)
        first += 5000


@pytest.mark.parametrize("write", [("SETRANGE", "large", 3 * MB, "x"), ("SETBIT", "large", 24 * MB, 1),
                                   ("SET", "large", "x" * (3 * MB + 1))], ids=lambda write: write[0])
def test_a_large_write_waits_for_its_room_and_runs_once(ebb, wire, write):
    limit = cap(ebb, 8 * MB)
    fill_with_small_keys(ebb)
    wire.call("CONFIG", "RESETSTAT")
    assert wire.pipeline([write, ("STRLEN", "large")])[1] == 3 * MB + 1
    assert ebb.client().info("commandstats")[f"cmdstat_{write[0].lower()}"]["calls"] == 1
    assert counter(ebb, "used_memory") <= limit * 1.02


def test_large_writes_of_several_clients_all_get_their_room(ebb, wire):
    limit = cap(ebb, 8 * MB)
    fill_with_small_keys(ebb)
    writers = [ebb.wire() for _ in range(6)]
    for number, writer in enumerate(writers):
        writer.send("SETRANGE", f"large:{number}", MB, "x")
    writers.pop(1).close()
    assert [writer.read() for writer in writers] == [MB + 1] * 5
    assert counter(ebb, "used_memory") <= limit * 1.02


@pytest.mark.parametrize("policy", ["allkeys-lru", "noeviction"])
def test_a_transaction_stays_within_the_limit(ebb, wire, policy):
    limit = cap(ebb, 7 * MB, policy)
    replies = wire.pipeline([("MULTI",), *(("SETRANGE", f"m{n}", 4000000, "x") for n in range(20)), ("EXEC",)])[-1]
    assert replies[0] == 4000001 and all(is_oom(reply) == (policy == "noeviction") for reply in replies[1:])
    assert counter(ebb, "used_memory_peak") <= limit * 1.02


def test_scripts_that_delete_first_share_one_reserve(ebb, wire):
    limit = cap(ebb, 15 * MB, "noeviction")
    replace = "redis.call('DEL', KEYS[1]) return redis.call('SET', KEYS[1], ARGV[1])"
    replies = [wire.call("EVAL", replace, 1, n, "x" * 100000) for n in range(300)]
    assert replies[0] == OK and is_oom(replies[-1])
    assert counter(ebb, "used_memory") <= limit + 8.5 * MB


@needs_true_pages
def test_a_string_grows_to_nearly_the_whole_limit(ebb, wire):
    limit = cap(ebb, 30 * MB, "noeviction")
    pieces = []
    while not is_oom(wire.call("APPEND", "log", piece := os.urandom(MB // 2))):
        pieces.append(piece)
    assert len(pieces) >= 56 and counter(ebb, "used_memory_peak") <= limit * 1.01
    assert anonymous_bytes(ebb) <= limit
    assert wire.call("GET", "log") == b"".join(pieces)


def test_the_few_keys_that_may_be_evicted_get_the_room_that_is_left(ebb, wire):
    wire.pipeline(("SET", f"kept:{n}", "x" * 30000) for n in range(2000))
    cap(ebb, 2 * MB, "volatile-lru")
    assert set(wire.pipeline(("SET", f"cached:{n}", "x" * 20000, "EX", 100) for n in range(500))) == {OK}
    assert wire.call("DBSIZE") - 2000 >= 80


def test_a_limit_below_the_empty_server_is_named(start_ebb):
    server = start_ebb("--maxmemory", "100kb")
    assert "but the empty server takes" in server.wire().call("SET", "k", "v").text
    assert "no key will fit" in server.log()


@needs_true_pages
@pytest.mark.parametrize("size, limit", [(20000, "600mb"), (33000, "600mb"), (33000, "0"), (3 * MB, "0")])
def test_running_out_of_addresses_evicts_or_refuses(start_ebb, size, limit):
    server = start_ebb("--maxmemory", limit, "--maxmemory-policy", "allkeys-lru" if limit != "0" else "noeviction",
                       "--save", "", wrapper=("prlimit", f"--as={500 * MB}"))
    wire = server.wire()
    assert "MiB of addresses could be reserved" in server.log()
    replies = set(wire.pipeline(("SETRANGE", n, size, "x") for n in range(300 * MB // size)))
    assert size + 1 in replies and any(map(is_oom, replies)) == (limit == "0")
    assert is_oom(wire.call("SETRANGE", "huge", 200 * MB, "x"))
    wire.call("FLUSHALL")
    wait_until(lambda: counter(server, "used_memory") < 8 * MB)
    for step in range(1, 18):
        wire.call("SETRANGE", "log", step * 8 * MB, "x")
    assert wire.call("PING") == Status("PONG")

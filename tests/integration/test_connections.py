"""The protocol as it arrives from a socket, and clients that do not read."""
import socket

import pytest

from support import OK, Error, Status, encode, wait_until
from support.server import IO_THREADS

MB = 1 << 20
PONG = Status("PONG")


def fill_to_the_limit(client):
    """Leaves an evicting cache full, with a key "hot" of 1000 bytes."""
    client.config_set("maxmemory-policy", "volatile-lru")
    client.config_set("maxmemory", client.info("memory")["used_memory"] + 8 * MB)
    client.set("hot", "h" * 1000)
    pipeline = client.pipeline(transaction=False)
    for number in range(1200):
        pipeline.set(f"filler:{number}", "x" * 10000, ex=1000)
    pipeline.execute()


def test_a_pipeline_cut_at_every_byte(wire):
    for byte in encode("SET", "a", "1\r\n") + b"\r\nget a\r\n" + encode("PING"):
        wire.send_bytes(bytes([byte]))
    assert [wire.read() for _ in range(3)] == [OK, b"1\r\n", PONG]


@pytest.mark.parametrize("size", [0, 32767, 32768, 65536, MB, 20 * MB])
def test_values_of_any_size_come_back_whole(wire, size):
    value = bytes(range(256)) * (size // 256) + b"z" * (size % 256)
    assert wire.pipeline([("SET", "a", value), ("GET", "a"), ("DEL", "a")]) == [OK, value, 1]


def test_a_request_of_many_arguments(wire):
    assert wire.call("MSET", *(part for number in range(50000) for part in (f"k{number}", number))) == OK
    assert wire.call("MGET", "k0", "k49999") == [b"0", b"49999"]


@pytest.mark.parametrize("sent, cause", [
    (b"*1\r\n$-5\r\n", "invalid bulk length"),
    (b"*x\r\n", "invalid multibulk length"),
    (b"*1\r\n:1\r\n", "expected '$', got ':'"),
    (b'get "a\r\n', "unbalanced quotes in request"),
    (b"a" * 65537, "too big inline request"),
], ids=range(5))
def test_malformed_input_ends_that_connection_alone(ebb, wire, sent, cause):
    other = ebb.wire()
    wire.send_bytes(encode("PING") + sent)
    assert wire.read() == PONG
    assert wire.read() == Error(f"ERR Protocol error: {cause}")
    assert wire.is_closed()
    assert other.call("PING") == PONG


def test_a_browser_s_request_runs_nothing(ebb, wire):
    wire.send_bytes(b"POST / HTTP/1.1\r\nHost: localhost\r\n\r\nSET a 1\r\n")
    assert wire.is_closed()
    assert ebb.wire().call("GET", "a") is None


def test_a_line_break_in_an_unknown_command_stays_text(wire):
    expected = Error("ERR unknown command 'a  +OK', with args beginning with: 'b ' ")
    assert wire.pipeline([("a\r\n+OK", "b\n"), ("PING",)]) == [expected, PONG]


def test_requests_are_small_before_the_password(start_ebb):
    server = start_ebb("--requirepass", "secret")
    stranger, member = server.wire(), server.wire()
    stranger.send_bytes(b"*2\r\n$4\r\nECHO\r\n$20000\r\n")
    assert stranger.read() == Error("ERR Protocol error: unauthenticated bulk length")
    assert member.pipeline([("AUTH", "secret"), ("ECHO", "x" * 20000)]) == [OK, b"x" * 20000]


def test_declared_lengths_take_no_memory(ebb, client):
    before = client.info("memory")["used_memory"]
    for _ in range(20):
        ebb.wire().send_bytes(b"*1000000000\r\n$3\r\nSET\r\n$500000000\r\nabc")
    wait_until(lambda: client.info("stats")["total_net_input_bytes"] > 20 * 36)
    assert client.info("memory")["used_memory"] - before < 4 * MB


def test_a_request_past_the_query_buffer_limit_is_dropped(start_ebb):
    server = start_ebb("--client-query-buffer-limit", "1mb")
    wire = server.wire()
    with pytest.raises(ConnectionError):
        wire.call("SET", "a", "x" * 2 * MB)
    assert server.wire().call("EXISTS", "a") == 0


def test_a_half_closed_client_gets_all_its_replies(wire):
    assert wire.call("SET", "a", "x" * 10000) == OK
    wire.send_bytes(encode("GET", "a") * 2000)
    wire.socket.shutdown(socket.SHUT_WR)
    assert all(wire.read() == b"x" * 10000 for _ in range(2000))
    assert wire.is_closed()


def test_a_client_may_write_a_long_pipeline_before_it_reads(wire):
    key = "k" * 200
    assert wire.call("SET", key, "x" * 500) == OK
    wire.send_bytes(encode("GET", key) * 100000)
    assert all(wire.read() == b"x" * 500 for _ in range(100000))


def test_a_full_cache_takes_a_long_pipeline_of_writes(client, wire):
    fill_to_the_limit(client)
    wire.send_bytes(b"".join(encode("SETEX", f"k{number}", 1000, "x" * 100) for number in range(80000)))
    assert all(wire.read() == OK for _ in range(80000))


def test_unread_replies_cost_no_keys_and_little_memory(client, wire):
    fill_to_the_limit(client)
    before = client.info()
    wire.send_bytes(encode("GET", "hot") * 40000)
    wait_until(lambda: any(int(listed["omem"]) > 0 for listed in client.client_list()))
    assert client.info("memory")["used_memory"] < before["maxmemory"] + 3 * MB
    assert client.info("stats")["evicted_keys"] - before["evicted_keys"] < 10
    assert all(wire.read() == b"h" * 1000 for _ in range(40000))


def test_a_reply_larger_than_the_limit_ends_only_its_client(client, wire):
    fill_to_the_limit(client)
    with pytest.raises(ConnectionError):
        wire.call("MGET", *["hot"] * 80000) and wire.read()
    assert client.get("hot") == b"h" * 1000


def in_one_turn(ebb):
    """The server finds all that is sent during the block in a single wait."""
    assert ebb.wire().call("PING") == PONG
    return ebb.frozen()


@pytest.mark.skipif(bool(IO_THREADS), reason="threads read different clients side by side")
def test_the_short_and_long_requests_of_a_turn_run_in_the_order_of_their_arrival(ebb):
    sizes = [1] * 40 + [2000, 1, 1, 2000, 2000, 1]
    wires = [ebb.wire() for _ in sizes]
    for wire, size in zip(wires, sizes):
        assert wire.call("SET", "key", "x" * size) == OK
    with in_one_turn(ebb):
        for wire, size in zip(wires, sizes):
            wire.send("RPUSH", "list", "x" * size)
    assert [wire.read() for wire in wires] == list(range(1, len(sizes) + 1))


@pytest.mark.skipif(bool(IO_THREADS), reason="threads read different clients side by side")
@pytest.mark.parametrize("padding", [0, 2000])
def test_a_script_can_be_killed_by_a_request_of_the_same_turn(start_ebb, padding):
    ebb = start_ebb("--busy-reply-threshold", 10)
    runner, killer = ebb.wire(), ebb.wire()
    assert runner.call("PING") == PONG and killer.call("SET", "key", "x" * padding) == OK
    with in_one_turn(ebb):
        runner.send("EVAL", "while true do end", 0)
        killer.send("SCRIPT", "KILL")
    assert killer.read() == OK
    assert "killed" in str(runner.read())


@pytest.mark.parametrize("half_closes", [False, True])
def test_a_pipeline_of_slow_requests_lets_others_in_and_loses_nothing(ebb, wire, half_closes):
    other, count = ebb.wire(), 600
    spin = "local start = os.clock() repeat until os.clock() - start > 0.0005 return redis.call('INCR', 'n')"
    request = encode("EVALSHA", wire.call("SCRIPT", "LOAD", spin), 0)
    other.send("BLPOP", "started", 0)
    other.send("GET", "n")
    wire.socket.sendall(encode("RPUSH", "started", 1) + request * count)
    if half_closes:
        wire.socket.shutdown(socket.SHUT_WR)
    assert [wire.read() for _ in range(count + 1)][1:] == list(range(1, count + 1))
    assert other.read() == [b"started", b"1"] and int(other.read() or 0) < count / 2

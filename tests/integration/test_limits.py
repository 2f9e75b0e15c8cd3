"""Past each limit in docs/limits.md comes a refusal, from a server whose memory and processor time are capped."""
import re
import socket
import struct
from pathlib import Path

import pytest

from support import OK, Error, Status, encode, wait_until
from support.programs import is_sanitized

MB = 1 << 20
HUGE = 2**63 - 1
PONG = Status("PONG")
# Passing either cap kills the server, which fails the test. A sanitizer's shadow needs all the addresses.
CAPS = ["prlimit", "--cpu=20", *([] if is_sanitized() else [f"--as={1536 * MB}"])]


@pytest.fixture
def start_capped(start_ebb):
    return lambda *flags: start_ebb("--save", "", *flags, wrapper=CAPS)


@pytest.fixture
def ebb(start_capped):
    return start_capped()


def leave_room(server, room_bytes):
    client = server.client()
    client.config_set("maxmemory", client.info("memory")["used_memory"] + room_bytes)


def refused(reply, start):
    return isinstance(reply, Error) and reply.text.startswith(start)


def test_lengths_past_the_protocol_s_limits(start_capped):
    server = start_capped("--requirepass", "secret")
    for is_member, sent, cause in [
        (True, b"*1\r\n$%d\r\n" % (512 * MB + 1), "invalid bulk length"),
        (True, b"*2147483648\r\n", "invalid multibulk length"),
        (True, b"*" + b"1" * 65536, "too big mbulk count string"),
        (True, b"*1\r\n$" + b"1" * 65536, "too big bulk count string"),
        (False, b"*11\r\n", "unauthenticated multibulk length"),
        (False, b"*1\r\n$16385\r\n", "unauthenticated bulk length"),
    ]:
        wire = server.wire()
        assert not is_member or wire.call("AUTH", "secret") == OK
        wire.send_bytes(sent)
        assert wire.read() == Error(f"ERR Protocol error: {cause}")
        assert wire.is_closed()


def test_a_stranger_that_never_reads_holds_little(start_capped):
    server = start_capped("--requirepass", "secret")
    stranger, client = server.wire(), server.client(password="secret")
    stranger.socket.settimeout(0.3)
    with pytest.raises(socket.timeout):
        while True:
            stranger.send_bytes(b"x\r\n" * 100000)
    assert max(int(listed["tot-mem"]) for listed in client.client_list()) < 256 * 1024


def test_every_command_that_takes_a_pattern_limits_it(wire):
    wire.pipeline([("SET", "a" * MB, 1), ("HSET", "h", "a", 1), ("SADD", "s", "a"), ("ZADD", "z", 1, "a")])
    for pattern in "*" + "a" * 1024 + "b", "a" * 16385, "*[" + "*" * 1024 + "]", "*" + "\\*" * 513, "*" * 16385:
        for command in [("KEYS",), ("SCAN", 0, "MATCH"), ("HSCAN", "h", 0, "MATCH"), ("SSCAN", "s", 0, "MATCH"),
                        ("ZSCAN", "z", 0, "MATCH"), ("PSUBSCRIBE", "a"), ("PUBSUB", "CHANNELS"), ("CONFIG", "GET"),
                        ("PUBSUB", "SHARDCHANNELS"), ("COMMAND", "LIST", "FILTERBY", "PATTERN")]:
            assert refused(wire.call(*command, pattern), "ERR pattern is too long"), command


def test_patterns_at_the_limits_match(wire):
    key = "a" * 16383 + "b"
    assert wire.call("SET", key, 1) == OK
    for pattern in key, "*" + key[-1024:], "a*" * 1000 + "b":
        assert wire.call("KEYS", pattern) == [key.encode()]
    assert wire.pipeline([("KEYS", "a*" * 1000 + "c"), ("KEYS", "*?" * 50000)]) == [[], []]


def test_huge_numbers_cost_nothing(wire):
    wire.pipeline([("SET", "a", "x" * 20000), ("SADD", "s", "a"), ("HSET", "h", "a", 1), ("ZADD", "z", 1, "a"),
                   ("RPUSH", "l", 1)])
    for command in [("SRANDMEMBER", "s", -2**40), ("HRANDFIELD", "h", -2**40, "WITHVALUES"), ("LCS", "a", "a"),
                    ("ZRANDMEMBER", "z", -2**40), ("SETRANGE", "b", 512 * MB, "x"), ("SETBIT", "b", 2**32, 1),
                    ("BITFIELD", "b", "SET", "u8", f"#{2**60}", 1), ("ZUNION", HUGE, "z"), ("SINTERCARD", HUGE, "s"),
                    ("LMPOP", HUGE, "l", "LEFT"), ("EVAL", "return 1", HUGE), ("HTTL", "h", "FIELDS", HUGE, "a"),
                    ("CLIENT", "SETNAME", "x" * 4097)]:
        assert refused(wire.call(*command), "ERR"), command
    for command in [("SRANDMEMBER", "s", 2**62 - 1), ("HRANDFIELD", "h", 2**62 - 1), ("ZRANDMEMBER", "z", 2**62 - 1),
                    ("SORT", "l", "LIMIT", 0, HUGE), ("LPOS", "l", 1, "COUNT", HUGE), ("LRANGE", "l", -HUGE, HUGE),
                    ("SPOP", "s", HUGE), ("LPOP", "l", HUGE)]:
        assert len(wire.call(*command)) == 1, command
    assert wire.call("SCAN", 0, "COUNT", HUGE)[0] == b"0"


def test_small_requests_for_large_results_are_refused(ebb, wire):
    wire.pipeline([("RPUSH", "l", *[1] * 30000), ("SET", "weight:1", "x" * 30000), ("SETBIT", "bits", 2**27, 1)])
    leave_room(ebb, 8 * MB)
    gets = ["GET", "weight:*"] * 20000
    assert refused(wire.call("SORT", "l", "BY", "weight:*", "ALPHA"), "ERR Insufficient memory")
    for command in [("SORT", "l", *gets, "STORE", "b"), ("SETRANGE", "b", 500 * MB, "x"), ("BITOP", "NOT", "b", "bits"),
                    ("SETBIT", "b", 2**32 - 1, 1), ("COPY", "bits", "b")]:
        assert refused(wire.call(*command), "OOM"), command[0]
    assert wire.call("EXISTS", "b") == 0


def test_a_sort_ends_when_its_reply_is_too_large(ebb, wire):
    wire.pipeline([("RPUSH", "l", *[1] * 30000), ("SET", 1, "x" * 1000), ("CONFIG", "SET", "maxmemory", 1)])
    wire.send("SORT_RO", "l", *["GET", "*"] * 20000)
    assert wire.is_closed()
    assert ebb.wire().call("PING") == PONG


def test_a_set_that_is_named_many_times_is_read_once(wire):
    wire.pipeline([("SADD", "s", *range(20000)), ("SADD", "t", 1, "a")])
    many = ["s"] * 50000
    assert wire.pipeline([("SINTERCARD", len(many), *many), ("SUNIONSTORE", "u", *many, "t"), ("SDIFF", "t", *many),
                          ("SDIFF", "t", *many, "t"), ("SINTER", *many, "t")]) == [20000, 20001, [b"a"], [], [b"1"]]


def first_refusal(wire, command):
    """Gives it one long name after another."""
    for number in range(3000):
        reply = wire.call(command, f"{number:010000}")
        if isinstance(reply, Error):
            return number, reply
    return None, None


@pytest.mark.parametrize("command", ["SUBSCRIBE", "PSUBSCRIBE", "SSUBSCRIBE", "WATCH"])
def test_what_a_client_holds_is_limited(start_capped, command):
    server = start_capped("--client-query-buffer-limit", "2mb")
    wire = server.wire()
    count, reply = first_refusal(wire, command)
    assert refused(reply, "ERR too many channels or keys") and 190 < count < 210
    assert wire.call("RESET") == Status("RESET")
    server.client().config_set("maxmemory", 1)
    count, reply = first_refusal(wire, command)
    assert refused(reply, "OOM") and 95 < count < 105


def test_a_wait_for_too_many_keys_is_refused(start_capped):
    wire = start_capped("--client-query-buffer-limit", "2mb").wire()
    assert refused(wire.call("BLPOP", *range(20000), 0), "ERR too many channels or keys")


def test_a_transaction_of_reads_needs_room_too(ebb, wire):
    leave_room(ebb, 4 * MB)
    assert wire.call("MULTI") == OK
    assert refused(first_refusal(wire, "GET")[1], "OOM")
    assert refused(wire.call("EXEC"), "EXECABORT")


def test_a_transaction_past_the_query_buffer_limit_is_dropped(start_capped):
    server = start_capped("--client-query-buffer-limit", "2mb")
    wire = server.wire()
    assert wire.call("MULTI") == OK
    with pytest.raises(ConnectionError):
        first_refusal(wire, "INCR")
    assert server.wire().call("DBSIZE") == 0


def test_scripts_are_limited_in_depth_and_size(start_capped):
    wire = start_capped("--script-memory-limit", "8mb").wire()
    deep = "local t = {} for i = 1, 2000 do t = {t} end "
    wide = "local t = {('x'):rep(1000)} for i = 1, 60 do t = {t, t} end "
    for script in [deep + "return t", deep + "return cjson.encode(t)", "return cjson.decode(('['):rep(100000))",
                   "cjson.decode_max_depth(1e9) return cjson.decode(('['):rep(1000000))",
                   r"return cmsgpack.unpack(('\145'):rep(100000))", r"return cmsgpack.unpack('\221\255\255\255\255')",
                   wide + "return t", wide + "return cjson.encode(t)",
                   "return ('x'):rep(2^30)", "return struct.pack('c2000000000', 'x')", "return unpack({}, 1, 2^31 - 2)",
                   "return " + "(" * 10000 + "1" + ")" * 10000, "return ('a'):rep(10000):match(('a?'):rep(10000))"]:
        assert isinstance(wire.call("EVAL", script, 0), Error), script[:100]
    assert wire.call("EVAL", "return 1", 0) == 1


@pytest.mark.parametrize("script", ["local t = {} for i = 1, 50 do t[i] = t end cmsgpack.pack(t)", "load(os.clock)"])
def test_a_library_call_that_runs_no_lua_can_be_killed(start_capped, script):
    server = start_capped("--busy-reply-threshold", 10)
    wire, other = server.wire(), server.wire()
    wire.send("EVAL", script, 0)
    wait_until(lambda: other.call("SCRIPT", "KILL") == OK)
    assert refused(wire.read(), "ERR Script killed")


def test_clients_that_stop_half_way_harm_nobody(ebb, client, wire):
    assert wire.call("SET", "big", "x" * 8 * MB) == OK
    stalled = [ebb.wire() for _ in range(4)]
    for each, sent in zip(stalled, [encode("SET", "a", "x" * MB)[:-9], encode("GET", "big") * 50,
                                    encode("BLPOP", "l", 0), encode("MULTI") + encode("SET", "a", 1) + b"*1\r\n$4\r"]):
        each.send_bytes(sent)
    wait_until(lambda: client.info("clients")["blocked_clients"] == 1)
    assert wire.call("PING") == PONG
    for each in stalled:
        each.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        each.close()
    wait_until(lambda: client.info("clients")["connected_clients"] == 2)
    assert wire.pipeline([("RPUSH", "l", 1), ("LLEN", "l"), ("EXISTS", "a")]) == [1, 1, 0]
    wait_until(lambda: client.info("memory")["used_memory_buffers"] < MB)


def test_a_peer_that_has_vanished_is_probed(start_capped):
    server = start_capped("--tcp-keepalive", 60)
    wire = server.wire()
    assert wire.call("PING") == PONG
    ends = f"0100007F:{server.port:04X} 0100007F:{wire.socket.getsockname()[1]:04X}"
    keepalive_timer = "02"
    wait_until(lambda: re.search(rf"{ends} \S+ \S+ {keepalive_timer}:", Path("/proc/net/tcp").read_text()))

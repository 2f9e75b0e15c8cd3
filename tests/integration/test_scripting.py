"""Lua scripts: conversions, libraries, the cache, the sandbox and the limits."""
import hashlib
import json
import struct

import pytest

from support import OK, BigNumber, Error, Map, Set, Status, Verbatim, wait_until

BUSY = "BUSY Redis is busy running a script"
MB = 1024 * 1024


def digest(script):
    return hashlib.sha1(script.encode()).hexdigest()


def run(wire, script, *arguments):
    return wire.call("EVAL", script, 0, *arguments)


def failure(wire, script, *arguments):
    reply = run(wire, script, *arguments)
    assert isinstance(reply, Error), (script, reply)
    return reply.text


def test_keys_and_arguments(wire):
    assert wire.call("EVAL", "return {KEYS, ARGV}", 2, "a", "b", b"\0\r\n") == [[b"a", b"b"], [b"\0\r\n"]]
    assert wire.call("EVAL", "return 1", -1) == Error("ERR Number of keys can't be negative")
    assert wire.call("EVAL", "return 1", 1) == Error("ERR Number of keys can't be greater than number of args")


def test_values_become_replies(ebb):
    old, new = ebb.wire(2), ebb.wire(3)
    for value, in_resp2, in_resp3 in [
        ("{-2.9, 'x', true, false, {ok='a\\r\\nb'}, {err='MY fault'}, nil, 1}",
         *[[-2, b"x", 1, None, Status("a  b"), Error("MY fault")]] * 2),
        ("{double=1.5}", b"1.5", 1.5),
        ("{map={a=1}}", [b"a", 1], Map([(b"a", 1)])),
        ("{set={a=true}}", [b"a"], Set([b"a"])),
        ("{big_number='123'}", b"123", BigNumber(123)),
        ("{verbatim_string={format='txt', string='x'}}", b"x", Verbatim("txt:x")),
        ("setmetatable({}, {__index=function() error('ran') end})", [], []),
        ("redis.error_reply('fault')", *[Error("ERR fault")] * 2),
    ]:
        assert [run(old, "return " + value), run(new, "return " + value)] == [in_resp2, in_resp3]
    assert run(new, "redis.setresp(3) return false") is False


def test_replies_become_values(wire):
    wire.pipeline([("HSET", "h", "f", "v"), ("ZADD", "z", 1.5, "m"), ("RPUSH", "l", "x" * 100_000, *range(5000))])
    assert run(wire, "return {redis.call('ping').ok, redis.call('get', 'no') == false}") == [b"PONG", 1]
    assert run(wire, "return redis.call('lrange', 'l', 0, -1)") == wire.call("LRANGE", "l", 0, -1)
    assert run(wire, """redis.setresp(3)
        return {redis.call('hgetall', 'h').map.f, redis.call('zscore', 'z', 'm').double * 2,
                type(redis.call('get', 'no'))}""") == [b"v", 3, b"nil"]
    assert run(wire, "return {redis.call('echo', 2^53 - 1), redis.call('echo', 0.1)}") == [b"9007199254740991", b"0.1"]


def test_errors_name_the_script_and_the_line(wire):
    for script, message in [
        ("\nredis.call('select', 99)", "ERR DB index is out of range script: {}, on @user_script:2."),
        ("error('x')", "ERR user_script:1: x script: {}, on @user_script:1."),
        ("error({err='MY x'})", "MY x script: {}, on @user_script:1."),
        ("return redis.call('nope')", "ERR Unknown Redis command called from script script: {}, on @user_script:1."),
    ]:
        assert failure(wire, script) == message.format(digest(script))
    assert failure(wire, "return (").startswith("ERR Error compiling script (new function): user_script:1:")
    assert "not allowed from script" in failure(wire, "redis.call('eval', 'return 1', 0)")
    assert "must be strings or integers" in failure(wire, "redis.call('get', {})")
    assert run(wire, "return {redis.pcall('select', 99).err, select(2, pcall(redis.call, 'select', 99))}") == [
        b"ERR DB index is out of range"] * 2


def test_an_error_is_counted_once(wire):
    failure(wire, "redis.call('select', 99)")
    assert b"errorstat_ERR:count=1\r\n" in wire.call("INFO", "errorstats")


def test_a_script_has_its_own_session_and_a_still_clock(wire):
    assert run(wire, """redis.call('select', 1)
        redis.call('set', 'k', 1, 'px', 1)
        local start = os.clock() while os.clock() < start + 0.01 do end
        return {redis.call('pttl', 'k'), redis.call('blpop', 'absent', 0)}""") == [1, None]
    wire.call("SET", "here", 1)
    assert run(wire, "return redis.call('get', 'here')") == b"1"


def test_unknown_escapes_read_as_in_lua_5_1(wire):
    script = r"""-- it's \q
        return {'\.\'\\\65', "\-\n", [[\.']], --[=[ " ]] ]=] '\%'}"""
    assert run(wire, script) == [b".'\\A", b"-\n", b"\\.'", b"%"]


def test_cjson(wire):
    value = {"a": [1, 2.5, None, "x/\n"], "b": {"c": True}}
    assert json.loads(run(wire, "return cjson.encode(cjson.decode(ARGV[1]))", json.dumps(value))) == value


def test_cmsgpack(wire):
    for value, packed in [("127", "7f"), ("128", "cc80"), ("-32", "e0"), ("-128", "d080"), ("-129", "d1ff7f"),
                          ("2^32", "cf0000000100000000"), ("0.5", "ca3f000000"), ("0.1", "cb3fb999999999999a"),
                          ("('a'):rep(32)", "d920" + "61" * 32), ("{true, {}}", "92c390"), ("{a=false}", "81a161c2")]:
        assert run(wire, f"return cmsgpack.pack({value})").hex() == packed
        assert run(wire, "return cmsgpack.pack(cmsgpack.unpack(ARGV[1]))", bytes.fromhex(packed)).hex() == packed
    assert run(wire, "return {cmsgpack.unpack_one(cmsgpack.pack(7, 8, 9), 1)}") == [2, 8]
    assert "Missing bytes" in failure(wire, "cmsgpack.unpack(ARGV[1])", b"\xdd\xff\xff\xff\xff")
    assert "nested too deeply" in failure(wire, "cmsgpack.unpack(ARGV[1])", b"\x91" * 100_000)


def test_struct_bit_and_sha1hex(wire):
    packed = struct.pack(">Hhd", 1, -2, 2.0) + b"\2abc\0"
    assert run(wire, "return struct.pack('>Hi2dBc0s', 1, -2, 2, 2, 'ab', 'c')") == packed
    assert run(wire, "return {struct.unpack('>Hi2dBc0s', ARGV[1])}", packed) == [1, -2, 2, b"ab", b"c", 18]
    assert "too short" in failure(wire, "struct.unpack('bc0', ARGV[1])", b"\xff")
    assert run(wire, "return {bit.bxor(5, 3), server.sha1hex('x')}") == [6, digest("x").encode()]


def test_the_cache_keeps_loaded_scripts_and_the_latest_others(wire):
    loaded = wire.call("SCRIPT", "LOAD", "return 'loaded'")
    run(wire, "return 'used'")
    for start in range(0, 900, 300):
        wire.pipeline(("EVAL", f"return {i}", 0) for i in range(start, start + 300))
        assert wire.call("EVALSHA", digest("return 'used'").upper(), 0) == b"used"
    assert wire.call("SCRIPT", "EXISTS", loaded, digest("return 0"), digest("return 899")) == [1, 0, 1]
    assert wire.call("SCRIPT", "FLUSH") == OK
    assert wire.call("EVALSHA", loaded, 0) == Error("NOSCRIPT No matching script. Please use EVAL.")
    assert run(wire, "return 1") == 1


def test_read_only_scripts_and_shebangs(wire):
    write = "return redis.call('set', 'k', 1)"
    assert "not allowed from read-only" in wire.call("EVAL_RO", write, 0).text
    assert "not allowed from read-only" in failure(wire, "#!lua flags=no-writes,allow-stale\r\n" + write)
    assert "with write flag using *_ro" in wire.call("EVAL_RO", "#!lua\nreturn 1", 0).text
    assert failure(wire, "#!lua flags=fast\n") == "ERR Unexpected flag in script shebang: fast"
    assert failure(wire, "#!js\n") == "ERR Unexpected engine in script shebang: #!js"
    assert wire.call("EXISTS", "k") == 0


def test_out_of_memory_refuses_a_first_write_but_lets_a_script_finish(start_ebb):
    wire = start_ebb().wire()
    wire.pipeline([("SET", "k", 1), ("CONFIG", "SET", "maxmemory", 1)])
    assert failure(wire, "redis.call('set', 'k', 2)").startswith("OOM command not allowed")
    assert failure(wire, "#!lua\nreturn 1").startswith("OOM command not allowed")
    assert run(wire, "return redis.call('get', 'k')") == b"1"
    assert run(wire, "redis.call('del', 'k') return redis.call('set', 'k', 3)") == OK
    assert run(wire, "#!lua flags=allow-oom\nreturn redis.call('incr', 'k')") == 4


def test_nothing_outside_is_in_reach(wire):
    for name in ["io", "debug", "package", "require", "module", "ffi", "jit", "dofile", "loadfile", "print", "getfenv",
                 "setfenv", "newproxy"]:
        assert f"nonexistent global variable '{name}'" in failure(wire, f"return loadstring('return {name}')()")
    assert run(wire, "local all = {} for name in pairs(os) do all[#all + 1] = name end return all") == [b"clock"]
    assert run(wire, "return {type(string.dump), type(('').dump)}") == [b"nil", b"nil"]
    for source in b"\x1bLJ\2\0", b"return 1LL", b"return function() return 2i end":
        assert wire.call("EVAL", source, 0).text.startswith("ERR Error compiling")
        assert run(wire, "return type((loadstring(ARGV[1])))", source) == b"nil"
        assert run(wire, "return type((load(function() return table.remove(ARGV) end)))", source) == b"nil"


def test_nothing_shared_can_be_changed(wire):
    for script in ["x = 1", "redis = 1", "_G.KEYS = 1", "redis.call = 1", "string.len = 1", "cjson.encode = 1",
                   "rawset(_G, 'x', 1)", "table.insert(math, 1)", "setmetatable(_G, {})", "loadstring('x = 1')()",
                   "getmetatable(_G).__index = {}", "getmetatable('').__index.len = 1",
                   "coroutine.wrap(function() x = 1 end)()"]:
        assert "Attempt to modify a readonly table" in failure(wire, script)
    run(wire, "local _, members = pairs(math) members.pi = 4")
    assert run(wire, "return rawget(_G, 'math').pi") == 3


def test_recursion_ends_in_an_error(wire):
    for script in ["local function f() return 1 + f() end f()",
                   "local function f() string.gsub('a', 'a', f) end f()",
                   "local function f() coroutine.wrap(f)() end f()",
                   "local function f() table.sort({1, 2}, f) end f()",
                   "local t = {table.sort} t[2] = t table.sort(t, table.sort)",
                   "local function f() pcall(f) end f()",
                   "tostring(setmetatable({}, {__tostring=tostring}))"]:
        assert "stack overflow" in failure(wire, script)
    assert failure(wire, "local t = {} t[1] = t return t") == "ERR reached lua stack limit"
    assert "excessive nesting" in failure(wire, "local t = {} t[1] = t cjson.encode(t)")
    assert run(wire, "return 1") == 1


def test_memory_is_capped_and_comes_back(start_ebb):
    ebb = start_ebb("--script-memory-limit", "8mb")
    wire = ebb.wire()
    doubled = "local t = {('x'):rep(1000)} for i = 1, 15 do t = {t, t, t, t} end "
    for script in ["return #string.rep('x', 1e9)", "local t = {} for i = 1, 1e9 do t[i] = {} end",
                   "while true do pcall(string.rep, 'x', 1e9) end", doubled + "return t", doubled + "cmsgpack.pack(t)",
                   "cjson.decode('[' .. ('[],'):rep(5e5) .. '1]')", "return #cjson.encode(('\\1'):rep(1.4e6))"]:
        assert failure(wire, script).startswith("OOM script")
        assert ebb.client().info("memory")["used_memory_lua"] < MB
    assert failure(wire, doubled + "cjson.encode(t)").startswith("OOM")
    assert failure(wire, "cjson.encode_sparse_array(false, 0) cjson.encode({[2^30] = 1})").startswith("OOM")
    assert run(wire, "local kept = ('k'):rep(2e6) for i = 1, 300 do local s = ('x'):rep(1e5) .. i end return 1") == 1


def test_maxmemory_bounds_a_script_and_its_writes(ebb, wire, client):
    limit = client.info("memory")["used_memory"] + 4 * MB
    client.config_set("maxmemory", limit)
    reserve = max(limit // 8, 8 * MB)
    assert failure(wire, "return #string.rep('x', ARGV[1])", 2 * reserve).startswith("OOM script")
    assert failure(wire, "local v = ('x'):rep(1e4) for i = 1, 1e5 do redis.call('set', i, v) end").startswith("OOM")
    assert wire.call("DBSIZE") * 10_000 < 8 * MB + reserve


def start_busy(ebb, script):
    runner, other = ebb.wire(), ebb.wire()
    runner.send("EVAL", script, 0)
    wait_until(lambda: BUSY in str(other.call("PING")))
    return runner, other


@pytest.mark.parametrize("script", [
    "while true do end",
    "while true do redis.pcall('ping') end",
    "while true do pcall(function() while true do end end) end",
    "local function spin() while true do end end while true do xpcall(spin, spin) end",
    "local function spin() while true do end end xpcall(error, spin)",
    "while true do coroutine.resume(coroutine.create(function() while true do end end)) end",
    "return pcall(function() while true do end end)",
])
def test_script_kill_cannot_be_caught(start_ebb, script):
    runner, other = start_busy(start_ebb("--busy-reply-threshold", 1), script)
    assert other.call("SCRIPT", "KILL") == OK
    assert runner.read().text.startswith("ERR Script killed by user with SCRIPT KILL")
    assert other.call("SCRIPT", "KILL") == Error("NOTBUSY No scripts in execution right now.")
    assert run(runner, "return 1") == 1


def test_a_busy_script_outlives_its_client(start_ebb):
    runner, other = start_busy(start_ebb("--busy-reply-threshold", 1), "while true do end")
    runner.send("PING")
    runner.close()
    for _ in range(20):
        assert BUSY in other.call("GET", "k").text
    assert other.call("SCRIPT", "KILL") == OK
    wait_until(lambda: other.call("PING") == Status("PONG"))


def test_a_script_that_has_written_ends_only_with_the_server(start_ebb):
    ebb = start_ebb("--lua-time-limit", 1)
    _, other = start_busy(ebb, "redis.call('set', 'k', 1) while true do end")
    assert other.call("SCRIPT", "KILL").text.startswith("UNKILLABLE")
    assert BUSY in other.call("SHUTDOWN").text
    other.send("SHUTDOWN", "NOSAVE")
    assert ebb.wait_for_exit() == 0


def test_the_log_gets_effects_with_absolute_deadlines(start_ebb):
    ebb = start_ebb("--appendonly", "yes", "--appendfsync", "always")
    wire = ebb.wire()
    run(wire, """redis.call('set', 'chance', math.random(), 'ex', 1000)
        redis.call('setex', 'a', 2000, 1) redis.call('getex', 'a', 'ex', 3000) redis.call('incrbyfloat', 'a', 0.1)
        redis.set_repl(redis.REPL_REPLICA) redis.call('set', 'unlogged', 1)""")
    wire.pipeline([("SET", "after", 1), ("EXPIRE", "after", 4000)])
    reads = [(command, key) for key in ("chance", "a", "after") for command in ("GET", "PEXPIRETIME")]
    before = wire.pipeline(reads)
    wire = ebb.restart(kill=True).wire()
    assert wire.pipeline(reads) == before
    assert wire.call("EXISTS", "unlogged") == 0

"""Every function and value that a script can reach, with edge arguments, beside Redis 8.8."""
import json
import random
import re
from pathlib import Path

import pytest

from support import Error

DRIVER = (Path(__file__).parent / "data/call_with_everything.lua").read_text()
LIST_NAMES = """local names = {}
    for name, value in pairs(_G) do
        if type(value) ~= 'table' or name == '_G' then names[#names + 1] = name else
            for member in pairs(value) do names[#names + 1] = name .. '.' .. member end end end
    return names"""
ABSENT = {"string.dump", "__redis__err__handler", "cmsgpack._COPYRIGHT", "cmsgpack._DESCRIPTION", "cmsgpack._NAME",
          "cmsgpack._VERSION"}
# They depend on the moment, or have effects that other tests look at.
NOT_CALLED = {"os.clock", "gcinfo", "collectgarbage", "redis.log", "redis.debug", "redis.REDIS_VERSION",
              "redis.REDIS_VERSION_NUM", "cjson._VERSION", "cjson.new", "_G", "coroutine.yield",
              "cjson.encode_keep_buffer"}
TEXTS = "'', 'Hello, World', 'a\\0b', 123456789012345, '(a(b)c)', nil"
PATTERNS = "'', 'l', 'l+', '(l)(.)', '^H', 'd$', '()', '%b()', '%f[%w]%w+', '[^%s,]+', '%z', '%', '[a', '(', '%1', 5"
FORMATS = ("'%d', '%5.2d', '%i', '%u', '%x', '%#X', '%o', '%c', '%e', '%.0f', '%.2f', '%+08.3f', '%g', '%.14g', "
           "'%.3G', '%s', '%-6s|', '%.2s', '%q', '%%', '%', '%a', '%p', '%100d', '%------d', '%d %d', 'a\\0%s'")
JSON = r"""'[]', '{}', '[1,[ ],{"a":[]}]', 'null', '[null]', '1e400', '-0', '0x10', 'nan', '"\\u00e9\\ud83d\\ude00"',
    '"\\ud83d"', '{"a":1,}', '[1', '"]"', ' true ', '{"a":1}x', '123456789012345678'"""
LISTS = "{}, {1, 2.5, 123456789012345, 'x'}, {3, 1, 2}, {1, {}}, 'a'"
ARGUMENTS = {
    "string.sub": [TEXTS, "EVERYTHING", "USUAL"], "string.byte": [TEXTS, "EVERYTHING", "USUAL"],
    "string.rep": ["'', 'ab', 0.5, nil", "nil, -1, 0, 3, 2.9, '2', 2^32 + 2, 2^53, 0/0", "nil, ','"],
    "string.find": [TEXTS, PATTERNS, "nil, -3, 0, 4, 50, 2^32 + 2, -2^53", "true"],
    "string.match": [TEXTS, PATTERNS, "USUAL"],
    "string.gsub": [TEXTS, PATTERNS, "'<%0>', '%1%%', '%2', 0.5, {l = 'L', H = false}, string.upper, true", "1, 2^32"],
    "string.format": [FORMATS, "EVERYTHING, 0.125, 2.5, 1e15, -1 / math.huge, 1e-5, string.rep('x', 120)"],
    "tonumber": ["EVERYTHING, '0b101', '1e', '.5', '5.', '0x', '0x1p4', 'inf', 'nan', '-0', '1LL', '1\\0', 'zz', '-ff'",
                 "nil, 2, 10, 16, 36, 1, 37"],
    "unpack": [LISTS, "USUAL", "USUAL"], "table.concat": [LISTS, "nil, ', ', 0.5, {}", "USUAL", "nil, 2, 9"],
    "table.insert": [LISTS, "nil, 0, 1, 2, 7, -1, 2.5, 2^32 + 2, 'x'", "'new'", "1"],
    "table.sort": ["EVERYTHING", "nil, 1, function(a, b) return a > b end"],
    "bit.tohex": ["EVERYTHING, 65535", "EVERYTHING, -4, 9, 300, -2^31, 2^31"],
    "select": ["EVERYTHING, '#'", "'a'", "nil"],
    "cjson.decode": ["EVERYTHING, " + JSON, "1"],
    "cjson.encode": ["EVERYTHING, {[1] = 1, [20] = 2}, {[0.5] = 1}, {[true] = 1}, {{}}, '/\\127', cjson.null", "1"],
    "cmsgpack.unpack": ["EVERYTHING, '\\147\\1\\192\\3', '\\129\\161a\\1', '\\203\\64', '\\193'", "1"],
    "struct.pack": ["'b', '>H', '<i3', 'L', 'f', 'd', 's', 'c0', 'c2', '!4bi', 'x', 'z', 'i33'", "EVERYTHING"],
    "struct.size": ["nil, '', 'b', '!4bi', '>I3dc5', 's', 'c0', '?'", "1"],
    "getmetatable": ["nil, 1, {}, setmetatable({}, {1}), setmetatable({}, {__metatable = 2})"],
    "loadstring": ["nil, '', 'return 1', 'x x', 'return ...', 1, {}"],
    "next": ["nil, 1, {}, {7}, {x = 7}", "nil"], "pcall": ["EVERYTHING, error, type", "'a', 1"],
    "xpcall": ["EVERYTHING, error", "function(error) return type(error) end"],
    "struct.unpack": ["'b', '>H', '<i3', 'L', 'f', 's', 'bc0', '!4bi'", "'\\2\\255\\0abcdefg', '', 1", "USUAL"],
}
# A name that these hand out needs a call to show anything.
SUBJECTS = {
    "string.gmatch": "function(...) local f = string.gmatch(...) return {f()}, {f()}, {f()} end",
    "math.random": "function(...) math.randomseed(7) return math.random(), (math.random(...)) end",
    "math.randomseed": "function(...) math.randomseed(...) return math.random(1000) end",
    "operators": "function(a, b) return a + b, a % b, a ^ b, -a, a / b end",
    "concatenation": "function(a, b) local t = {b = b} return a .. t.b end",
    "comparison": "function(a, b) return a < b end",
    "marked arrays": "function(text) local json = cjson.new() json.decode_array_with_array_mt(true) "
                     "return json.encode(json.decode(text)) end",
}
ARGUMENTS |= {"string.gmatch": [TEXTS, PATTERNS], "marked arrays": [JSON, "nil"]}


def outcome(line):
    """Where both fail, each may word the error in its own way. Redis's pcall() calls a value left on its stack."""
    line = line.replace(b'true, false, "attempt to call a boolean value"', b"false, ")
    return re.sub(rb'(?s)=> false, .* leaving', b"=> error, leaving", line)


def test_every_function_gives_redis_s_answers(wire, start_peer):
    peer = start_peer("redis", env={"LC_ALL": "C"}).wire()
    names = {name.decode() for name in peer.call("EVAL", LIST_NAMES, 0)}
    assert names - {name.decode() for name in wire.call("EVAL", LIST_NAMES, 0)} == ABSENT
    differences = []
    for name in sorted((names | set(SUBJECTS)) - ABSENT - NOT_CALLED):
        subject = SUBJECTS.get(name, f"type({name}) == 'function' and {name} or function() return {name} end")
        if re.match(r"cjson.*code_", name):
            subject = name.replace("cjson", "cjson.new()")
        for server in wire, peer:
            server.send("EVAL", DRIVER, 0, subject, *ARGUMENTS.get(name, []))
        ours, theirs = wire.read(), peer.read()
        assert isinstance(ours, list) and len(ours) == len(theirs) > 5, (name, ours, theirs)
        differences += [(name, mine, other) for mine, other in zip(ours, theirs) if outcome(mine) != outcome(other)]
    assert differences == []


@pytest.mark.parametrize("protocol", [2, 3])
def test_the_language_is_redis_s(ebb, start_peer, protocol):
    scripts = [
        "return {string.format('%.2f', 0.125), 123456789012345 .. '', 1700000000000050 .. ':' .. -2.5 ^ 2 .. 1e15}",
        "local t, n = {at = 123456789012345}, 0.5 return t.at .. n .. t['at'] .. #t .. (n) .. math.abs(t.at)",
        "local t = setmetatable({}, {__concat = function(a, b) return type(a) .. type(b) end}) return 0.5 .. t",
        "local missing\nreturn 'a' .. missing", "local t = {}\nreturn t.id .. 'a'",
        "local t = {x = false} return 1 .. t.x",
        "local found = redis.call('get', 'absent')\nreturn (function() return 'a' .. found end)()",
        "\n\nreturn redis.call('nonsense')", "\nreturn string.rep()", "\nreturn error('mine')",
        "\nassert(false, 'mine')",
        "\nreturn cjson.decode('{')", "\nreturn cjson.encode({print = type})", "\nfor _ in pairs(nil) do end",
        "local function f(...) return arg.n, arg[2] end return {f(7, 8, nil)}",
        "local function f(...) local t = {...} return #t, arg == nil end return {(f(1, nil, 3))}",
        "local a, b = 1 return {#{1, nil, 3}, #{'x', a, b, 'y',}, #{unpack({1, b, 3})}, #{pcall(next, {})}}",
        "local function down(n) if n == 0 then return 'done' end return down(n - 1) end return down(100000)",
        "return [==[ ]] .. x]==] .. --[[ .. ]] 'a\\'..' -- .. \n .. 0x10 .. 1e+2 .. #{1; 2}",
        "local s = '' for i = 1, 2 do if i > 1 then s = s .. i else repeat s = s .. (function() return i end)() "
        "until true end end return s",
        "local t = {a = 1, b = 2, 3, 4} for k in pairs(t) do t[k] = nil end return next(t) == nil",
        "return {tostring(cjson.null), tostring(1e15), tostring(-0.0 * 1), tostring(2^53), redis.breakpoint()}",
    ]
    commands = [("EVAL", script, 0) for script in scripts]
    assert ebb.wire(protocol).pipeline(commands) == start_peer("redis").wire(protocol).pipeline(commands)


WALKS = """local t = {}
    for i = 1, #ARGV do t[tonumber(ARGV[i]) or ARGV[i]] = 1 end
    local by_pairs, by_next, by_foreach = {}, {}, {}
    for key in pairs(t) do by_pairs[#by_pairs + 1] = key end
    for key in next, t do by_next[#by_next + 1] = key collectgarbage() end
    table.foreach(t, function(key) by_foreach[#by_foreach + 1] = key end)
    return {table.concat(by_pairs, ' '), table.concat(by_next, ' '), table.concat(by_foreach, ' '), cjson.encode(t),
            cmsgpack.pack(t), {set = t}}"""


def test_equal_tables_are_walked_and_encoded_alike(wire):
    keys = "1 2 7 1000 -3 0 0.5 B a ab b".split()
    replies = []
    for turn in range(len(keys)):
        replies.append(wire.call("EVAL", WALKS, 0, *(keys[turn:] + keys[:turn])[::turn % 2 * 2 - 1]))
        wire.call("SCRIPT", "FLUSH")
    assert replies == replies[:1] * len(keys) and replies[0][:3] == [" ".join(keys).encode()] * 3
    assert replies[0][3].decode() == "{" + ",".join(f'"{key}":1' for key in keys) + "}"


@pytest.mark.parametrize("size", [15, 16, 17])
def test_objects_of_any_size_and_depth_are_encoded_in_order(wire, size):
    value = 1
    for _ in range(40):
        value = {f"k{(7 * n) % 19}": n for n in range(1, size)} | {"inner": value}
    encoded = wire.call("EVAL", "return cjson.encode(cjson.decode(ARGV[1]))", 0, json.dumps(value))
    assert encoded.decode() == json.dumps(value, sort_keys=True, separators=(",", ":"))


def test_decimals_are_written_as_by_printf(wire):
    draw = random.Random(1)
    numbers = [draw.choice([1, -1]) * draw.randrange(1, 10 ** draw.randint(1, 16)) / 10 ** draw.randint(0, 8)
               for _ in range(3000)]
    script = "for i, text in ipairs(ARGV) do ARGV[i] = tostring(tonumber(text)) end return ARGV"
    assert wire.call("EVAL", script, 0, *map(repr, numbers)) == [b"%.14g" % number for number in numbers]


def test_next_follows_a_table_that_changes(wire):
    script = """local t, seen = {b = 1, d = 1, f = 1}, {}
        local stopped_at = next(t, next(t))
        t.c = 1
        for outer in next, t do
            for inner in next, t do seen[#seen + 1] = outer .. inner end
            t[outer] = nil
        end
        return stopped_at .. ' ' .. table.concat(seen, ' ')"""
    assert wire.call("EVAL", script, 0) == b"d bb bc bd bf cc cd cf dd df ff"


def test_a_feature_that_is_left_out_is_named_inside_scripts(wire):
    reply = wire.call("EVAL", "return redis.call('module', 'nonsense')", 0)
    assert isinstance(reply, Error) and "does not support modules" in reply.text

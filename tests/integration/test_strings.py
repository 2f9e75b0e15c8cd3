"""String and bit commands."""
import random

import pytest

from support import OK, Error, Map

WRONG_TYPE = Error("WRONGTYPE Operation against a key holding the wrong kind of value")
SYNTAX = Error("ERR syntax error")
NOT_INTEGER = Error("ERR value is not an integer or out of range")
FAR_S = 4_000_000_000


def test_set_conditions(wire):
    assert wire.call("SET", "k", "a", "XX") is None
    assert wire.call("SET", "k", "a", "IFEQ", "") is None
    assert wire.call("SET", "k", "a", "NX") == OK
    assert wire.call("SET", "k", "b", "NX", "GET") == b"a"
    assert wire.call("SET", "k", "b", "IFEQ", "x") is None
    assert wire.call("SET", "k", "b", "IFEQ", "a", "GET") == b"a"
    assert wire.call("GETSET", "k", "c") == b"b"
    assert wire.call("SETNX", "k", "d") == 0
    assert wire.call("DELIFEQ", "k", "d") == 0
    assert wire.call("GETDEL", "k") == b"c"
    assert wire.call("EXISTS", "k") == 0


def test_msetnx_sets_all_or_nothing(wire):
    assert wire.call("MSET", "a", 1, "b", 2, "a", 3) == OK
    assert wire.call("MSETNX", "c", 1, "b", 1) == 0
    assert wire.call("MSETNX", "d", 4, "e", 5) == 1
    wire.call("LPUSH", "list", "x")
    assert wire.call("MGET", *["a", "b", "c", "d", "list"] * 20) == [b"3", b"2", None, b"4", None] * 20


def test_refused_commands_change_nothing(wire):
    wire.call("SET", "k", 2**63 - 1, "EXAT", FAR_S)
    for command, error in [
        (("SET", "k", "v", "NX", "XX"), SYNTAX),
        (("SET", "k", "v", "EX", 1, "KEEPTTL"), SYNTAX),
        (("SET", "k", "v", "EX", 1, "PX", 1), SYNTAX),
        (("SET", "k", "v", "EX"), SYNTAX),
        (("SET", "k", "v", "EX", "1.5"), NOT_INTEGER),
        (("SET", "k", "v", "EX", 0), Error("ERR invalid expire time in 'set' command")),
        (("SETEX", "k", 2**63 // 1000, "v"), Error("ERR invalid expire time in 'setex' command")),
        (("GETEX", "k", "PX", 2**63 - 1), Error("ERR invalid expire time in 'getex' command")),
        (("GETEX", "k", "PERSIST", "EX", 1), SYNTAX),
        (("MSET", "k", "v", "odd"), Error("ERR wrong number of arguments for 'mset' command")),
        (("INCR", "k"), Error("ERR increment or decrement would overflow")),
        (("DECRBY", "k", -2**63), Error("ERR decrement would overflow")),
        (("INCRBYFLOAT", "k", "inf"), Error("ERR increment would produce NaN or Infinity")),
        (("SETRANGE", "k", 2**63 - 1, "v"), Error("ERR string exceeds maximum allowed size (proto-max-bulk-len)")),
        (("SETBIT", "k", 2**32, 1), Error("ERR bit offset is not an integer or out of range")),
        (("BITFIELD", "k", "SET", "u8", 0, 1, "GET", "i64", f"#{2**58}"),
         Error("ERR bit offset is not an integer or out of range")),
        (("BITFIELD_RO", "k", "SET", "u8", 0, 1), Error("ERR BITFIELD_RO only supports the GET subcommand")),
    ]:
        assert wire.call(*command) == error, command
        assert wire.pipeline([("GET", "k"), ("EXPIRETIME", "k")]) == [b"%d" % (2**63 - 1), FAR_S], command


def test_other_types_are_refused(wire):
    wire.call("LPUSH", "k", "x")
    for command in ["GET k", "GETDEL k", "GETEX k", "GETSET k v", "SET k v GET", "SET k v IFEQ x", "APPEND k v",
                    "INCR k", "INCRBYFLOAT k 1", "STRLEN k", "GETRANGE k 0 1", "SETRANGE k 0 v", "SETBIT k 0 1",
                    "BITCOUNT k", "BITPOS k 1", "BITOP OR d k", "BITFIELD k GET u1 0"]:
        assert wire.call(*command.split()) == WRONG_TYPE, command
    assert wire.call("SET", "k", "v") == OK


def test_edits_keep_the_deadline_and_replacements_clear_it(wire):
    for command, keeps in [("APPEND k 1", True), ("INCR k", True), ("INCRBYFLOAT k .5", True), ("SETBIT k 99 1", True),
                           ("SETRANGE k 50000 x", True), ("SET k 2 KEEPTTL", True), ("SET k 2", False),
                           ("GETSET k 2", False), ("MSET k 2", False), ("BITOP NOT k k", False),
                           ("GETEX k PERSIST", False)]:
        wire.call("SET", "k", 1, "EXAT", FAR_S)
        assert not isinstance(wire.call(*command.split()), Error)
        assert wire.call("EXPIRETIME", "k") == (FAR_S if keeps else -1), command


def test_numbers(wire):
    assert wire.pipeline([("INCR", "n"), ("DECRBY", "n", 11), ("INCRBYFLOAT", "n", "10.1")])[:2] == [1, -10]
    assert wire.call("INCR", "n") == NOT_INTEGER
    wire.call("SET", "n", "5.0e3")
    assert wire.call("INCRBYFLOAT", "n", "2.5") == b"5002.5"


def test_edits_match_a_model_from_small_to_large(wire):
    generator = random.Random(1)
    model = bytearray()
    for _ in range(150):
        patch = generator.randbytes(generator.randint(1, 1500))
        offset = generator.choice([len(model), generator.randint(0, len(model) + 500)])
        command = ("APPEND", "k", patch) if offset == len(model) else ("SETRANGE", "k", offset, patch)
        model += bytes(max(0, offset - len(model)))
        model[offset:offset + len(patch)] = patch
        assert wire.call(*command) == len(model)
        assert wire.call("GETRANGE", "k", -700, -2) == model[-700:-1]
    assert len(model) > 40000 and wire.call("GET", "k") == model


def test_a_large_value_is_unshared_before_it_is_edited(wire):
    value = b"v" * 200_000
    wire.call("SET", "k", value)
    wire.call("COPY", "k", "copy")
    assert wire.pipeline([("GET", "k"), ("SETRANGE", "k", 0, "x"), ("GET", "copy")]) == [value, len(value), value]


def test_a_far_offset_takes_no_memory_and_evicts_nothing(start_ebb):
    wire = start_ebb("--maxmemory", "200mb", "--maxmemory-policy", "allkeys-lru").wire()
    wire.call("SET", "other", "v")
    for command in [("SETRANGE", "k", 500_000_000, "x"), ("SETBIT", "k", 2**32 - 1, 1),
                    ("BITFIELD", "k", "SET", "u8", 2**32 - 8, 1)]:
        assert wire.call(*command).text.startswith("OOM")
    assert wire.call("KEYS", "*") == [b"other"]


def bits_of(value):
    return "".join(f"{byte:08b}" for byte in value)


def test_bitcount_and_bitpos_match_a_model(wire):
    generator = random.Random(2)
    for _ in range(300):
        value = b"".join(generator.choice([b"\0" * 17, b"\xff" * 17, generator.randbytes(1)]) for _ in range(4))
        bits = bits_of(value)
        first, last = sorted(generator.choices(range(len(bits)), k=2))
        assert wire.pipeline([
            ("SET", "k", value), ("BITCOUNT", "k"), ("BITCOUNT", "k", first, last, "BIT"),
            ("BITPOS", "k", 1, first, last, "BIT"), ("BITPOS", "k", 0, first // 8, last // 8), ("BITPOS", "k", 0),
        ]) == [OK, bits.count("1"), bits.count("1", first, last + 1), bits.find("1", first, last + 1),
               bits.find("0", first // 8 * 8, last // 8 * 8 + 8), (bits + "0").find("0")]


def test_bitop_pads_shorter_strings_with_zeros(wire):
    generator = random.Random(3)
    long, short = generator.randbytes(70), generator.randbytes(21)
    wire.call("MSET", "long", long, "short", short)
    pairs = list(zip(long, short.ljust(70, b"\0")))
    for operation, expected in [("AND", [a & b for a, b in pairs]), ("OR", [a | b for a, b in pairs]),
                                ("XOR", [a ^ b for a, b in pairs])]:
        for sources in ("long", "short"), ("short", "long"):
            assert wire.pipeline([("BITOP", operation, "out", *sources), ("GET", "out")]) == [70, bytes(expected)]
    assert wire.pipeline([("BITOP", "NOT", "long", "long"), ("GET", "long")]) == [70, bytes(255 - a for a in long)]
    assert wire.pipeline([("BITOP", "OR", "out", "absent"), ("EXISTS", "out")]) == [0, 0]


@pytest.mark.parametrize("kind, least, most", [("u5", 0, 31), ("i13", -4096, 4095), ("i64", -2**63, 2**63 - 1)])
def test_bitfield_overflow(wire, kind, least, most):
    wire.call("SET", "k", b"\xff" * 10)
    assert wire.call("BITFIELD", "k", "SET", kind, 3, most, "INCRBY", kind, 3, 1,
                     "OVERFLOW", "SAT", "INCRBY", kind, 3, -1,
                     "OVERFLOW", "FAIL", "INCRBY", kind, 3, -1, "GET", kind, 3)[1:] == [least, least, None, least]
    width = int(kind[1:])
    assert bits_of(wire.call("GET", "k")) == f"111{least % 2**width:0{width}b}".ljust(80, "1")


def longest_common_subsequence(a, b):
    table = [[0] * (len(b) + 1) for _ in range(len(a) + 1)]
    for i, x in enumerate(a):
        for j, y in enumerate(b):
            table[i + 1][j + 1] = table[i][j] + 1 if x == y else max(table[i][j + 1], table[i + 1][j])
    found, i, j = [], len(a), len(b)
    while i and j:
        if a[i - 1] == b[j - 1]:
            found.append(a[i - 1])
            i, j = i - 1, j - 1
        elif table[i - 1][j] > table[i][j - 1]:
            i -= 1
        else:
            j -= 1
    return bytes(reversed(found))


def test_lcs_matches_the_plain_table(wire):
    generator = random.Random(4)
    for _ in range(40):
        a, b = (bytes(generator.choices(b"ab\0\xff", k=generator.choice([0, 1, 63, 64, 65, 140]))) for _ in "ab")
        expected = longest_common_subsequence(a, b)
        assert wire.pipeline([("MSET", "a", a, "b", b), ("LCS", "a", "b"), ("LCS", "a", "b", "LEN")]) == [
            OK, expected, len(expected)]


def test_lcs_ranges_and_limit(ebb):
    wire = ebb.wire(3)
    wire.call("MSET", "a", "ohmytext", "b", "mynewtext", "big", "x" * 20000)
    assert wire.call("LCS", "a", "b", "IDX", "MINMATCHLEN", 3, "WITHMATCHLEN") == Map(
        [(b"matches", [[[4, 7], [5, 8], 4]]), (b"len", 6)])
    assert "exceeds proto-max-bulk-len" in wire.call("LCS", "big", "big").text

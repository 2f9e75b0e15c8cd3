"""Snapshots and DUMP payloads: Ebb's own, those of the real servers, old encodings and damaged ones."""
import itertools
import os
import random
import re
import shutil
import struct

import pytest

from support import OK, ROOT, Error
from support.datasets import FAR_MS, contents, fill, noise, refusal, run_all

FIXTURES = ROOT / "tests/fixtures/persistence"
NO_SAVES = ("--save", "")


@pytest.fixture
def folder_with(tmp_path_factory):
    def make(image):
        folder = tmp_path_factory.mktemp("image") / "data"
        folder.mkdir()
        (folder / "dump.rdb").write_bytes(image)
        return folder
    return make


def saved(server):
    assert server.wire().call("SAVE") == OK
    return (server.dir / "dump.rdb").read_bytes()


WRITERS = [("redis7", False), ("redis", False), ("redis", True), ("valkey", False), ("valkey", True)]


@pytest.mark.parametrize("name, field_ttls", WRITERS)
def test_loads_what_a_real_server_saves(start_ebb, start_peer, folder_with, name, field_ttls):
    peer = start_peer(name)
    fill(peer, field_ttls=field_ttls)
    assert contents(start_ebb(*NO_SAVES, dir=folder_with(saved(peer)))) == contents(peer)


@pytest.mark.parametrize("name, field_ttls", WRITERS)
def test_a_real_server_loads_what_ebb_saves(start_ebb, start_peer, folder_with, name, field_ttls):
    ebb = start_ebb("--rdb-field-ttl-format", "valkey" if name == "valkey" else "redis")
    fill(ebb, field_ttls=field_ttls)
    image = saved(ebb)
    assert image[:9] == (b"REDIS0010" if not field_ttls else b"VALKEY080" if name == "valkey" else b"REDIS0012")
    assert contents(start_peer(name, dir=folder_with(image))) == contents(ebb)


@pytest.mark.parametrize("name, field_ttls", WRITERS)
def test_payloads_pass_both_ways(start_ebb, start_peer, name, field_ttls):
    ebb, peer = start_ebb("--rdb-field-ttl-format", "valkey" if name == "valkey" else "redis"), start_peer(name)
    fill(peer, field_ttls=field_ttls)
    expected = {place: value for place, value in contents(peer).items() if place[0] == 0}
    for source, target in (peer.wire(), ebb), (ebb.wire(), peer):
        restores = [("RESTORE", key, max(deadline, 0), source.call("DUMP", key), "ABSTTL")
                    for (_, key), (_, deadline, _) in expected.items()]
        run_all(target, [("FLUSHALL",), *restores])
        assert contents(target) == expected


def test_the_plain_version_returns_when_field_ttls_have_gone(ebb, wire):
    fill(ebb)
    for key in "hash:small", "hash:large":
        run_all(ebb, [("HSETEX", key, "EX", 1000, "FIELDS", 1, "f", "v"), ("HPERSIST", key, "FIELDS", 1, "f")])
    assert saved(ebb).startswith(b"REDIS0010")


@pytest.mark.parametrize("name", sorted({path.name for path in FIXTURES.iterdir()} - {"ebb-0.2-member-ttls.rdb"}))
def test_fixtures_still_load(start_ebb, tmp_path, name):
    """Each holds varied_commands(large=130), but for that of test_member_ttls.py. They are never written again."""
    model, folder = start_ebb(*NO_SAVES), tmp_path / "fixture"
    fill(model, field_ttls="plain" not in name, large=130)
    if name.endswith(".rdb"):
        folder.mkdir()
        shutil.copy(FIXTURES / name, folder / "dump.rdb")
    else:
        shutil.copytree(FIXTURES / name, folder / "appendonlydir")
    loaded = start_ebb(*NO_SAVES, "--appendonly", "no" if name.endswith(".rdb") else "yes", dir=folder)
    assert contents(loaded) == contents(model)


def string(data):
    return (bytes([len(data)]) if len(data) < 64 else b"\x80" + struct.pack(">I", len(data))) + data


def ziplist(*entries):
    """Of entries that have their encodings already."""
    body, previous = b"", 0
    for entry in entries:
        entry = (bytes([previous]) if previous < 254 else b"\xfe" + struct.pack("<I", previous)) + entry
        body, previous = body + entry, len(entry)
    return string(struct.pack("<IIH", len(body) + 11, len(body) + 10 - previous, len(entries)) + body + b"\xff")


def image_of(*records, version=b"0006"):
    return b"REDIS" + version + b"\xfe\0" + b"".join(records) + b"\xff" + bytes(8)


ZIPLIST_ENTRIES = {
    b"\x01a": b"a", b"\x41\x2c" + b"b" * 300: b"b" * 300, b"\x80\0\0\x4e\x20" + b"c" * 20000: b"c" * 20000,
    b"\xf1": b"0", b"\xfd": b"12", b"\xfe\x80": b"-128", b"\xc0\x00\x80": b"-32768", b"\xf0\xff\xff\x7f": b"8388607",
    b"\xd0\0\0\0\x80": b"-2147483648", b"\xe0" + b"\xff" * 7 + b"\x7f": b"9223372036854775807",
}
OLD_IMAGE = image_of(
    b"\xfd" + struct.pack("<i", 2**31 - 1) + b"\0" + string(b"seconds") + b"\xc1\x39\x30",
    b"\x03" + string(b"text scores") + b"\x03\x01a\x031.5\x01b\xfe\x01c\xff",
    b"\x09" + string(b"zipmap") + string(b"\x02\x01f\x01\x02v..\x01g\xfe\x2c\x01\0\0\0" + b"w" * 300 + b"\xff"),
    b"\x0a" + string(b"ziplist") + ziplist(*ZIPLIST_ENTRIES),
    b"\x0c" + string(b"zipped zset") + ziplist(b"\x01a", b"\xf2", b"\x01b", b"\x032.5"),
    b"\x0d" + string(b"zipped hash") + ziplist(b"\x01f", b"\xf8"),
    b"\x0e" + string(b"quicklist") + b"\x02" + ziplist(b"\x01a", b"\x01b") + ziplist(b"\xf4"),
    version=b"0007")
OLD_CONTENTS = {
    (0, b"seconds"): ("string", (2**31 - 1) * 1000, b"12345"),
    (0, b"text scores"): ("zset", -1, [(b"c", float("-inf")), (b"a", 1.5), (b"b", float("inf"))]),
    (0, b"zipmap"): ("hash", -1, {b"f": (b"v", -1), b"g": (b"w" * 300, -1)}),
    (0, b"ziplist"): ("list", -1, list(ZIPLIST_ENTRIES.values())),
    (0, b"zipped zset"): ("zset", -1, [(b"a", 1.0), (b"b", 2.5)]),
    (0, b"zipped hash"): ("hash", -1, {b"f": (b"7", -1)}),
    (0, b"quicklist"): ("list", -1, [b"a", b"b", b"3"]),
}


@pytest.mark.parametrize("reader", ["ebb", "valkey"])
def test_old_encodings(start_ebb, start_peer, folder_with, reader):
    """No server at hand writes these, so Valkey vouches for the bytes."""
    folder = folder_with(OLD_IMAGE)
    assert contents(start_ebb(dir=folder) if reader == "ebb" else start_peer(reader, dir=folder)) == OLD_CONTENTS


@pytest.mark.parametrize("version", [b"REDIS%04d" % number for number in range(6, 15)] + [b"VALKEY080"])
def test_every_version_is_read(start_ebb, folder_with, version):
    assert contents(start_ebb(*NO_SAVES, dir=folder_with(version + OLD_IMAGE[9:]))) == OLD_CONTENTS


def test_collections_of_every_size_load_and_can_be_changed(start_ebb):
    """The sizes lie about the bounds of the packed forms, and of the batches in which elements are loaded."""
    ebb, rng = start_ebb(*NO_SAVES, "--enable-debug-command", "yes"), random.Random(6)
    commands, changes = [], []
    for size, longest in itertools.product([1, 2, 127, 128, 129, 511, 512, 513, 1100], [0, 12, 70, 300]):
        members = [b"%d" % (n * 70_000 - 10**7) + b"x" * rng.randrange(longest + 1) for n in range(size)]
        if longest == 300:
            members[rng.randrange(size)] = noise(rng.choice([600, 2049, 17_000]))
        key = f"{size}:{longest}"
        commands += [("RPUSH", f"l{key}", *members), ("SADD", f"s{key}", *members),
                     ("HSET", f"h{key}", *(word for member in members for word in (member, member[:longest]))),
                     ("HPEXPIREAT", f"h{key}", FAR_MS, "FIELDS", 1, rng.choice(members)),
                     ("ZADD", f"z{key}", *(word for member in members for word in (rng.randrange(9) / 3, member)))]
        changes += [("RPOP", f"l{key}"), ("LINDEX", f"l{key}", size // 2), ("SREM", f"s{key}", members[-1]),
                    ("HDEL", f"h{key}", members[-1]), ("ZREM", f"z{key}", members[-1])]
    model = start_ebb(*NO_SAVES)
    run_all(model, commands)
    run_all(ebb, [*commands, ("DEBUG", "RELOAD")])
    assert ebb.wire().pipeline(changes) == model.wire().pipeline(changes)
    assert contents(ebb) == contents(model)


def test_field_ttls_of_the_release_candidates(start_ebb, folder_with):
    image = image_of(b"\x16\x01h\x02\x81" + struct.pack(">Q", FAR_MS) + b"\x01f\x01v\0\x01g\x01w", version=b"0012")
    expected = {(0, b"h"): ("hash", -1, {b"f": (b"v", FAR_MS), b"g": (b"w", -1)})}
    assert contents(start_ebb(dir=folder_with(image))) == expected


def test_what_ebb_cannot_hold_stops_the_load_or_is_reported(start_ebb, start_peer, folder_with):
    peer = start_peer("redis")
    fill(peer, large=130)
    expected = contents(peer)
    run_all(peer, [("ARSET", "array", 0, "a", 5, 3.5, "a rather longer string"), ("ARINSERT", "array", "x"),
                   ("VADD", "vectors", "VALUES", 2, 1, 2, "point")])
    assert "which Ebb cannot hold" in refusal(start_ebb(dir=folder_with(saved(peer)), wait=False))
    ebb = start_ebb("--rdb-skip-unsupported", "yes", dir=folder_with(saved(peer)))
    assert contents(ebb) == expected
    assert ebb.client().info()["rdb_last_load_keys_skipped"] == 2
    assert 'Skipped: the key "array"' in ebb.log()


DAMAGED = {
    "this is not an RDB file": b"a text file, say\n",
    "ends too soon": b"",
    "version REDIS0099 is unknown": image_of(version=b"0099"),
    "checksum is wrong": image_of(b"\0\x01k\x01v")[:-1] + b"\x01",
    "1152921504606846976 bytes are needed": image_of(b"\0\x01k\x81" + struct.pack(">Q", 2**60)),
    "4000000000 bytes are needed": image_of(b"\x01\x01k\x80" + struct.pack(">I", 4 * 10**9)),
    "compressed string is damaged": image_of(b"\0\x01k\xc3\x02\x80" + struct.pack(">I", 2**31) + b"\0a"),
    "packed collection is damaged": image_of(b"\x0d\x01k" + ziplist(b"\x01f")),
    "member comes twice": image_of(b"\x02\x01k\x02\x01a\x01a"),
    'member comes twice, in the key "integers"': image_of(b"\x02\x08integers\x02\xc0\x01\xc0\x01"),
    'member comes twice, in the key "scored"': image_of(b"\x03\x06scored\x02\x01a\x011\x01a\x012"),
    "key comes twice": image_of(b"\0\x01k\x01v" * 2),
    "score is not a number": image_of(b"\x03\x01k\x01\x01a\xfd"),
    "unknown type 99": image_of(b"\x63\x01k"),
    "database 16": image_of(b"\xfe\x10"),
}


@pytest.mark.parametrize("message", DAMAGED)
def test_damage_is_named_with_its_offset(start_ebb, folder_with, message):
    folder = folder_with(DAMAGED[message])
    assert re.search(rf"dump\.rdb: at offset \d+: .*{message}", refusal(start_ebb(dir=folder, wait=False)))
    assert os.listdir(folder) == ["dump.rdb"] and (folder / "dump.rdb").read_bytes() == DAMAGED[message]


def test_restore_checks_its_arguments(wire):
    wire.call("SET", "key", "value")
    payload = wire.call("DUMP", "key")
    for arguments, message in [
        (("key", 0, payload), "BUSYKEY Target key name already exists."),
        (("new", -1, payload), "ERR Invalid TTL value, must be >= 0"),
        (("new", 0, payload, "FREQ", 256), "ERR Invalid FREQ value, must be >= 0 and <= 255"),
        (("new", 0, payload, "IDLETIME", -1), "ERR Invalid IDLETIME value, must be >= 0"),
        (("new", 0, payload, "IDLETIME", 1, "FREQ", 1), "ERR syntax error"),
        (("new", 0, b"x" + payload), "ERR DUMP payload version or checksum are wrong"),
        (("new", 0, ""), "ERR DUMP payload version or checksum are wrong"),
    ]:
        assert wire.call("RESTORE", *arguments) == Error(message)
    assert wire.call("DUMP", "new") is None
    assert wire.call("RESTORE", "new", 100_000, payload, "IDLETIME", 5000) == OK
    assert wire.call("OBJECT", "IDLETIME", "new") >= 4999 and 0 < wire.call("PTTL", "new") <= 100_000
    assert wire.call("RESTORE", "new", 1, payload, "REPLACE", "ABSTTL") == OK
    assert wire.call("DBSIZE") == 1


def test_restore_keeps_the_memory_limit(start_ebb):
    roomy, tight = start_ebb().wire(), start_ebb("--maxmemory", "16mb").wire()
    roomy.call("RPUSH", "list", *[b"x" * 30_000] * 1000)
    payload = roomy.call("DUMP", "list")
    assert len(payload) < 1_000_000
    assert tight.call("RESTORE", "list", 0, payload).text.startswith("OOM")
    assert tight.call("DBSIZE") == 0

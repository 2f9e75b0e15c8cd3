"""What the differential test cannot reach: blocking, time, size, files and replicas."""
import shutil

import pytest

from support import NULL_ARRAY, OK, ROOT, Error, wait_until
from support.datasets import run_all
from support.replicas import NO_DELAY, catch_up, follow
from support.streams import as_dict, fill_streams, stream_contents

PEERS = ["redis7", "redis", "valkey"]
DEBUG = ("--enable-debug-command", "yes")


def block(server, *request):
    client, wire = server.client(), server.wire()
    before = client.info("clients")["blocked_clients"]
    wire.send(*request)
    wait_until(lambda: client.info("clients")["blocked_clients"] == before + 1)
    return wire


def ids_in(reply):
    return [entry[0] for _, entries in reply for entry in entries]


def add_many(wire, key, count):
    script = "for n = 1, ARGV[1] do redis.call('XADD', KEYS[1], n, 'n', n) end"
    assert wire.call("EVAL", script, 1, key, count) is None


def test_each_blocked_reader_waits_for_its_own_id(ebb, wire):
    wire.call("XADD", "s", 1, "f", "v")
    later = block(ebb, "XREAD", "BLOCK", 0, "STREAMS", "s", 5)
    next_one = block(ebb, "XREAD", "BLOCK", 0, "STREAMS", "t", "s", "$", "$")
    wire.pipeline([("MULTI",), ("XADD", "s", 2, "f", "v"), ("XDEL", "s", 2), ("EXEC",), ("XADD", "s", 3, "f", "v")])
    assert next_one.read() == [[b"s", [[b"3-0", [b"f", b"v"]]]]]
    wire.pipeline([("DEL", "s"), ("SET", "s", 1), ("XADD", "t", 6, "f", "v"), ("RENAME", "t", "s")])
    assert ids_in(later.read()) == [b"6-0"]
    assert wire.call("XREAD", "BLOCK", 1, "STREAMS", "s", "$") == NULL_ARRAY


def test_a_group_serves_its_waiters_in_turn_and_tells_them_of_its_end(ebb, wire):
    def waiter(name):
        return block(ebb, "XREADGROUP", "GROUP", "g", name, "BLOCK", 0, "STREAMS", "s", ">")
    wire.call("XGROUP", "CREATE", "s", "g", "$", "MKSTREAM")
    waiters = [waiter(name) for name in "ab"]
    for number, each in enumerate(waiters, 1):
        wire.call("XADD", "s", number, "f", "v")
        assert ids_in(each.read()) == [b"%d-0" % number]
    for ending, code in [("XGROUP DESTROY s g", "NOGROUP"), ("FLUSHALL", "NOGROUP"), ("PEXPIRE s 1", "NOGROUP"),
                         ("SWAPDB 0 1", "NOGROUP"), ("SET s x", "WRONGTYPE")]:
        wire.call("XGROUP", "CREATE", "s", "g", "$", "MKSTREAM")
        last = waiter("c")
        wire.call(*ending.split())
        assert last.read().text.startswith(code)


def test_a_claiming_reader_wakes_when_an_entry_has_been_idle_or_is_released(ebb, wire):
    def claimer(idle_ms):
        return block(ebb, "XREADGROUP", "GROUP", "g", "b", "BLOCK", 0, "CLAIM", idle_ms, "STREAMS", "s", ">")
    wire.call("XGROUP", "CREATE", "s", "g", "$", "MKSTREAM")
    waiting = claimer(30)
    wire.pipeline([("MULTI",), ("XADD", "s", 1, "f", "v"), ("XREADGROUP", "GROUP", "g", "a", "STREAMS", "s", ">"),
                   ("EXEC",)])
    [[_, [[entry_id, _, idle_ms, deliveries]]]] = waiting.read()
    assert (entry_id, deliveries) == (b"1-0", 1) and idle_ms >= 30
    waiting = claimer(10**7)
    assert wire.call("XNACK", "s", "g", "FAIL", "IDS", 1, 1) == 1
    assert ids_in(waiting.read()) == [b"1-0"]


def test_an_idempotent_add_is_made_once_until_it_is_forgotten(wire):
    def add(*words):
        return wire.call("XADD", "s", *words)
    first = add("IDMP", "p", "a", "*", "f", 1)
    assert add("IDMP", "p", "a", "*", "f", 2) == first != add("IDMP", "q", "a", "*", "f", 1)
    automatic = add("IDMPAUTO", "p", "*", "a", 1, "b", 2)
    assert add("IDMPAUTO", "p", "*", "b", 2, "a", 1) == automatic != add("IDMPAUTO", "p", "*", "a", 2, "b", 1)
    assert wire.call("XCFGSET", "s", "IDMP-MAXSIZE", 2) == OK
    ids = [add("IDMP", "p", name, "*", "f", 1) for name in "abcba"]
    assert ids[1] == ids[3] and len(set(ids)) == 4
    wire.pipeline([("XADD", "old", 5, "f", 1), ("XIDMPRECORD", "old", "p", "a", 5)])
    assert wire.call("XADD", "old", "IDMP", "p", "a", "*", "f", 1) != b"5-0"


def test_a_long_read_shows_one_instant(ebb, wire, client):
    count = 150_000
    add_many(wire, "s", count)
    wire.call("XGROUP", "CREATE", "s", "g", 0)
    readers = [ebb.wire() for _ in range(2)]
    readers[0].send("XREVRANGE", "s", "+", "-", "COUNT", 30_000)
    readers[1].send("XREADGROUP", "GROUP", "g", "c", "STREAMS", "s", ">")
    wait_until(lambda: client.info("stats")["long_replies"] == 2)
    assert wire.call("XTRIM", "s", "MAXLEN", 1) == count - 1
    assert readers[0].read() == [[b"%d-0" % n, [b"n", b"%d" % n]] for n in range(count, count - 30_000, -1)]
    assert ids_in(readers[1].read()) == [b"%d-0" % n for n in range(1, 50_001)]
    wire.pipeline([("XGROUP", "DESTROY", "s", "g"), ("RENAME", "s", "t"), ("SWAPDB", 0, 1), ("SELECT", 1)])
    wait_until(lambda: wire.call("MEMORY", "USAGE", "t") < 100_000, "the trimmed pages to be freed")


@pytest.mark.parametrize("name", PEERS)
def test_dump_and_restore_go_both_ways(start_ebb, start_peer, name):
    ebb, peer = start_ebb(), start_peer(name, "--sanitize-dump-payload", "yes")
    for source, target in ((ebb, peer), (peer, ebb)):
        run_all(source, [("FLUSHALL",)])
        fill_streams(source, newer=name == "redis")
        expected, wire = stream_contents(source), source.wire()
        run_all(target, [("FLUSHALL",), *(("RESTORE", key, 0, wire.call("DUMP", key)) for key in expected)])
        assert stream_contents(target) == expected


def work(newer):
    yield from (("XADD", "jobs", "MAXLEN", "~", 150, "*", "n", n) for n in range(400))
    yield "XGROUP", "CREATE", "jobs", "g", 0
    yield "XREADGROUP", "GROUP", "g", "a", "COUNT", 100, "STREAMS", "jobs", ">"
    yield "XREADGROUP", "GROUP", "g", "b", "COUNT", 5, "NOACK", "STREAMS", "jobs", ">"
    yield "XTRIM", "events", "MINID", 4
    yield "XAUTOCLAIM", "events", "mail", "cy", 1000, "-", "COUNT", 30
    yield "XACK", "events", "mail", "50-1", "60-2"
    yield "XGROUP", "DELCONSUMER", "events", "mail", "nobody"
    if newer:
        yield "XACKDEL", "events", "mail", "DELREF", "IDS", 2, "70-1", "71-2"
        yield "XDELEX", "events", "DELREF", "IDS", 1, "72-1"
        yield "XTRIM", "jobs", "MAXLEN", 170, "DELREF"
        yield "XREADGROUP", "GROUP", "g", "c", "COUNT", 90, "CLAIM", 0, "STREAMS", "jobs", ">"


def newest_work():
    yield "XNACK", "events", "mail", "SILENT", "IDS", 1, "80-1"
    yield "XGROUP", "DESTROY", "events", ""
    yield "XTRIM", "events", "MINID", 30, "ACKED"
    yield from (("XADD", "jobs", "IDMP", "p", name, "*", "f", "v") for name in "aab")


@pytest.mark.parametrize("name", PEERS)
def test_a_peer_follows_ebb_and_ebb_follows_it(start_ebb, start_peer, name):
    ebb, peer = start_ebb(*NO_DELAY), start_peer(name, *NO_DELAY, "--propagation-error-behavior", "panic")
    for primary, replica in ((ebb, peer), (peer, ebb)):
        run_all(primary, [("REPLICAOF", "NO", "ONE"), ("FLUSHALL",)])
        fill_streams(primary, newer=name == "redis")
        follow(replica, primary)
        run_all(primary, [*work(primary is ebb or name == "redis"), *(newest_work() if name == "redis" else ())])
        catch_up(primary, replica)
        ours, theirs = stream_contents(ebb), stream_contents(peer)
        if (primary, name) == (peer, "redis7"):  # it does not tell its replicas how many entries a group has read
            ours, theirs = ({key: (*value[:4], [group[:2] + group[3:] for group in value[4]])
                             for key, value in each.items()} for each in (ours, theirs))
        assert ours == theirs


def test_the_log_and_a_snapshot_hold_all_of_a_stream(start_ebb):
    ebb = start_ebb("--appendonly", "yes", *DEBUG)
    fill_streams(ebb, newer=True, large=6000)
    run_all(ebb, [*work(True), *newest_work(), ("XREADGROUP", "GROUP", "mail", "ann", "STREAMS", "events", 0)])
    expected = stream_contents(ebb), ebb.wire().call("DEBUG", "DIGEST")
    ebb = ebb.restart(kill=True) or ebb
    assert (stream_contents(ebb), ebb.wire().call("DEBUG", "DIGEST")) == expected
    assert ebb.wire().call("DEBUG", "RELOAD") == OK
    assert (stream_contents(ebb), ebb.wire().call("DEBUG", "DIGEST")) == expected
    assert as_dict(ebb.wire().call("XINFO", "STREAM", "jobs"))[b"iids-added"] == 2


@pytest.mark.parametrize("name", sorted(path.name for path in (ROOT / "tests/fixtures/streams").glob("*.rdb")))
def test_fixtures_still_load(start_ebb, tmp_path, name):
    """Each holds stream_commands(). They are never written again."""
    model, folder = start_ebb(), tmp_path / "fixture"
    fill_streams(model, newer="newer" in name)
    folder.mkdir()
    shutil.copy(ROOT / "tests/fixtures/streams" / name, folder / "dump.rdb")
    assert stream_contents(start_ebb(dir=folder)) == stream_contents(model)


def test_a_damaged_payload_is_refused_or_gives_a_sound_stream(start_ebb):
    wire = start_ebb(*DEBUG, "--rdbcompression", "no").wire()
    wire.pipeline([("DEBUG", "SET-SKIP-CHECKSUM-VALIDATION", 1), ("XADD", "s", 1, "a", 1), ("XADD", "s", 2, "b", "x"),
                   ("XGROUP", "CREATE", "s", "g", 0), ("XREADGROUP", "GROUP", "g", "c", "STREAMS", "s", ">"),
                   ("XNACK", "s", "g", "FAIL", "IDS", 1, 1), ("XADD", "s", "IDMP", "p", "i", "*", "a", 2)])
    payload = wire.call("DUMP", "s")
    use = [("XINFO", "STREAM", "t", "FULL"), ("XREADGROUP", "GROUP", "g", "d", "CLAIM", 0, "STREAMS", "t", ">"),
           ("XGROUP", "DELCONSUMER", "t", "g", "c"), ("XTRIM", "t", "MAXLEN", 1, "ACKED"), ("DUMP", "t")]
    damaged = [payload[:at] + bytes([payload[at] ^ flip]) + payload[at + 1:]
               for at in range(len(payload) - 10) for flip in (1, 0x82)]
    replies = wire.pipeline(command for each in damaged for command in (("RESTORE", "t", 0, each, "REPLACE"), *use))
    assert {repr(reply) for reply in replies[::len(use) + 1]} == {repr(OK), repr(Error("ERR Bad data format"))}

"""Clients that read late or never, in a full cache: they are served, within the limit, and cost few keys or none."""
import os
import shutil
import socket
from pathlib import Path

import pytest

from support import OK, Push, Status, encode, wait_until
from support.memory import MB, cap, needs_true_pages

pytestmark = needs_true_pages

PONG = Status("PONG")
ROOM = 16 * MB


def fill(server, policy="volatile-lru"):
    """Leaves the cache full, with a key "hot" of 1000 bytes, and returns the limit."""
    limit = cap(server, ROOM, policy)
    wire = server.wire()
    assert wire.call("SET", "hot", "h" * 1000) == OK
    wire.pipeline(("SET", f"filler:{number}", "x" * 10000, "EX", 1000) for number in range(ROOM // 9000))
    return limit


def late_reader(server, protocol=2):
    """One whose socket holds little."""
    wire = server.wire(protocol)
    wire.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
    return wire


def spill_files(server):
    links = Path(f"/proc/{server.pid}/fd").iterdir()
    return [link for link in links if "temp-clients" in os.path.realpath(link)]


def numbered(number, size=1000):
    return b"secret %08d " % number * (size // 16)


def send_echoes(wire, count):
    wire.send_bytes(b"".join(encode("ECHO", numbered(number)) for number in range(count)))


def read_echoes(wire, count):
    assert all(wire.read() == numbered(number) for number in range(count))


def test_a_long_pipeline_waits_on_disk_unreadable_and_costs_no_keys(ebb, client):
    limit, wire = fill(ebb), late_reader(ebb)
    keys = client.dbsize()
    send_echoes(wire, 40000)
    wait_until(lambda: client.info("clients")["client_spilled_bytes"] > 10 * MB)
    assert client.info("memory")["used_memory_buffers"] < 3 * MB
    assert client.dbsize() > keys * 0.85 and client.info("clients")["client_borrowed_bytes"] < limit / 16
    assert max(int(listed["qbuf"]) for listed in client.client_list()) > 10 * MB
    (file,) = spill_files(ebb)
    assert b"secret" not in file.read_bytes() and not list(ebb.dir.glob("temp-*"))
    read_echoes(wire, 40000)
    wait_until(lambda: not spill_files(ebb))
    assert client.info("clients")["client_spilled_bytes"] == 0


def test_large_replies_wait_on_disk_for_readers_that_pause(ebb, client):
    fill(ebb)
    wires = [late_reader(ebb) for _ in range(4)]
    for wire in wires:
        wire.send_bytes(b"".join(encode(*words) for words in [("MULTI",), *[("GET", "hot")] * 8000, ("EXEC",)]))
        wire.send("PING")
    wait_until(lambda: client.info("clients")["client_spilled_bytes"] > 8 * MB)
    wait_until(lambda: client.info("memory")["used_memory_buffers"] < 3 * MB)
    wires.pop().close()
    for wire in wires:
        assert [wire.read() for _ in range(8003)][-2:] == [[b"h" * 1000] * 8000, PONG]
    wait_until(lambda: client.info("clients")["client_spilled_bytes"] == 0)


def test_a_reply_that_is_built_whole_goes_to_disk_as_it_grows(ebb, client):
    limit, wire = fill(ebb), late_reader(ebb)
    values = [numbered(number) for number in range(3)]
    wire.call("MSET", *(word for pair in enumerate(values) for word in pair))
    client.config_resetstat()
    assert wire.call("MGET", *[0, 1, 2] * 10000) == values * 10000
    assert client.info("memory")["used_memory_peak"] < limit + 4 * MB


@pytest.mark.parametrize("limit", ["client-query-buffer-limit", "client-spill-limit"])
def test_a_client_that_never_reads_is_closed_at_a_configured_limit(ebb, client, limit):
    fill(ebb)
    keys, wire = client.dbsize(), late_reader(ebb)
    client.config_set(limit, "8mb")
    with pytest.raises(ConnectionError):
        for _ in range(1000):
            send_echoes(wire, 1000)
    assert client.dbsize() > keys * 0.5
    wait_until(lambda: not spill_files(ebb) and client.info("clients")["client_borrowed_bytes"] == 0)


def test_without_a_disk_buffers_borrow_from_the_keys(start_ebb):
    server = start_ebb("--save", "")
    shutil.rmtree(server.dir)
    limit, wire, client = fill(server), late_reader(server), server.client()
    for count in range(0, 100000, 200):
        if client.info("clients")["client_borrowed_bytes"] > MB:
            break
        send_echoes(wire, 200)
    assert client.info("clients")["client_borrowed_bytes"] <= limit / 4
    assert "cannot be kept in dir" in server.log()
    for _ in range(count // 200):
        read_echoes(wire, 200)
    assert wire.call("PING") == PONG


def test_a_reply_that_is_never_read_does_not_hold_evicted_values(ebb, client):
    cap(ebb, 32 * MB)
    names = [f"large:{number}" for number in range(28)]
    for number, name in enumerate(names):
        client.set(name, numbered(number, MB))
    wire = late_reader(ebb)
    wire.send("MGET", *names)
    wait_until(lambda: any(int(listed["omem"]) for listed in client.client_list()))
    client.flushall()
    ebb.wire().pipeline(("SET", number, "x" * 10000) for number in range(3000))
    wait_until(lambda: client.info("clients")["client_spilled_bytes"] > 16 * MB)
    assert wire.read() == [numbered(number, MB) for number in range(28)]


@pytest.mark.parametrize("size", [16, 20000, 100000])
def test_subscribers_share_one_copy_of_each_message(ebb, client, size):
    fill(ebb)
    kinds = [("SUBSCRIBE", "news"), ("PSUBSCRIBE", "n*"), ("SSUBSCRIBE", "news")]
    audience = [(late_reader(ebb, 2 + number % 2), kinds[number % 3]) for number in range(30)]
    for wire, words in audience:
        wire.call(*words)
    count = min(2 * MB // size, 1500)
    messages = [numbered(number, size) for number in range(count)]
    for command, receivers in ("PUBLISH", 20), ("SPUBLISH", 10):
        assert ebb.wire().pipeline((command, "news", message) for message in messages) == [receivers] * count
    assert client.info("memory")["used_memory_buffers"] < 7 * MB
    for wire, (command, name) in audience:
        start = {"S": [b"message"], "PS": [b"pmessage", b"n*"], "SS": [b"smessage"]}[command[:-8]]
        for message in messages:
            got = wire.read()
            assert (got.items if isinstance(got, Push) else got) == [*start, b"news", message]


def test_a_subscriber_that_falls_behind_loses_nothing_and_holds_up_no_publisher(ebb, client, wire):
    fill(ebb)
    client.config_set("client-output-buffer-limit", "pubsub 0 0 0")
    audience = [late_reader(ebb) for _ in range(5)]
    for subscriber in audience:
        subscriber.call("SUBSCRIBE", "news")
    assert wire.pipeline(("PUBLISH", "news", numbered(number, 10000)) for number in range(2000)) == [5] * 2000
    assert client.info("memory")["used_memory_buffers"] < 8 * MB
    for subscriber in audience:
        assert all(subscriber.read()[2] == numbered(number, 10000) for number in range(2000))


def test_bytes_on_disk_count_against_a_subscriber_s_limit(ebb, client, wire):
    fill(ebb)
    client.config_set("client-output-buffer-limit", "pubsub 12mb 0 0")
    late_reader(ebb).call("SUBSCRIBE", "news")
    assert wire.pipeline(("PUBLISH", "news", "x" * 10000) for _ in range(3000))[-1] == 0
    stats = client.info("stats")
    assert stats["client_output_buffer_limit_disconnections"] == 1 and stats["total_client_spilled_bytes"] > 4 * MB


def test_writes_that_wait_for_room_are_run_though_their_client_has_ended_its_input(ebb):
    fill(ebb)
    wire = ebb.wire()
    wire.send_bytes(encode("SETBIT", "bits", 5 * MB * 8, 1) + encode("INCR", "after"))
    wire.socket.shutdown(socket.SHUT_WR)
    assert [wire.read(), wire.read()] == [0, 1]


def test_a_long_range_of_a_string_is_sent_from_where_it_lies(ebb, client, wire):
    text, reader = os.urandom(16 * MB), late_reader(ebb)
    wire.call("SET", "big", text)
    reader.send("GETRANGE", "big", 5, -6)
    wait_until(lambda: "cmdstat_getrange" in client.info("commandstats"))
    assert client.info("memory")["used_memory_buffers"] < MB
    assert wire.call("SETRANGE", "big", 15 * MB, "changed") == len(text) and reader.read() == text[5:-5]

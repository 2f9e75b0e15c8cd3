"""What must hold when other threads read and write the sockets."""
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import OK, Error, Push, Status, encode, wait_until
from support.clusters import Writer, ask, close_slot, migrate, open_slot, slot_of

pytestmark = pytest.mark.threads

PONG = Status("PONG")
THREADED = "--io-threads", 3, "--io-threads-always-active", "yes"


@pytest.fixture
def start_threaded(start_ebb):
    return lambda *flags: start_ebb(*THREADED, *flags)


@pytest.fixture
def ebb(start_threaded):
    return start_threaded()


def leased(server, count=1):
    """Connections that have gone to a thread."""
    wires = [server.wire() for _ in range(count)]
    assert all(wire.call("PING") == PONG for wire in wires)
    return wires


def thread_names(server):
    names = [(task / "comm").read_text().strip() for task in Path(f"/proc/{server.pid}/task").iterdir()]
    return sorted(name for name in names if name.startswith("ebb-io"))


def test_each_client_gets_its_own_replies_in_order(ebb, client):
    def converse(number, wire):
        values = [bytes([65 + number]) * size for size in (1, 100, 5000, 40000, 300000, 3)] * 4
        for depth in 1, 5, len(values):
            for start in range(0, len(values), depth):
                some = values[start:start + depth]
                wire.send_bytes(b"".join(encode("SET", number, value) + b"INCR n\r\n" + encode("GET", number)
                                         for value in some))
                assert [[wire.read() for _ in range(3)][::2] for _ in some] == [[OK, value] for value in some]

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(converse, range(8), leased(ebb, 8)))
    assert client.get("n") == b"%d" % (8 * 3 * 24)
    stats = client.info("stats")
    assert stats["io_threaded_reads_processed"] > 200 and stats["io_threaded_writes_processed"] > 200
    assert thread_names(ebb) == ["ebb-io-1", "ebb-io-2"]


def test_requests_behind_a_blocked_one_wait_and_a_client_that_leaves_takes_nothing(ebb, client):
    waiter, leaver = leased(ebb, 2)
    leaver.send("BLPOP", "list", 0)
    wait_until(lambda: client.info("clients")["blocked_clients"] == 1)
    waiter.send_bytes(encode("BLPOP", "list", 0) + encode("INCR", "n") * 20000)
    wait_until(lambda: client.info("clients")["blocked_clients"] == 2)
    leaver.close()
    wait_until(lambda: client.info("clients")["blocked_clients"] == 1)
    assert client.get("n") is None and client.rpush("list", "a") == 1
    assert [waiter.read() for _ in range(20001)] == [[b"list", b"a"], *range(1, 20001)]


def test_a_half_closed_client_gets_its_replies_and_a_killed_one_goes_at_once(ebb, client):
    finisher, victim = leased(ebb, 2)
    finisher.send_bytes(encode("ECHO", "x" * 1000) * 300)
    finisher.socket.shutdown(socket.SHUT_WR)
    assert [finisher.read() for _ in range(300)] == [b"x" * 1000] * 300 and finisher.is_closed()
    identity = victim.call("CLIENT", "ID")
    assert client.client_kill_filter(_id=identity) == 1
    assert str(identity) not in [listed["id"] for listed in client.client_list()]
    assert victim.is_closed()


def test_a_busy_script_is_killed_while_its_own_client_goes_on_sending(start_threaded):
    server = start_threaded("--busy-reply-threshold", 10)
    runner, *others = leased(server, 4)
    runner.send_bytes(encode("EVAL", "while true do end", 0) + encode("INCR", "n"))
    wait_until(lambda: isinstance(others[0].call("GET", "n"), Error))
    runner.send_bytes(encode("INCR", "n") * 2000)
    assert all(other.call("GET", "n").text.startswith("BUSY") for other in others * 20)
    assert others[1].call("SCRIPT", "KILL") == OK
    assert "killed" in runner.read().text
    assert [runner.read() for _ in range(2001)] == list(range(1, 2002))


def test_buffers_go_to_disk_and_their_client_back_to_a_thread(ebb, client):
    client.config_set("maxmemory", 1)
    writer, quitter, *audience = leased(ebb, 6)
    messages = [b"%010d" % number * 1000 for number in range(1500)]
    for wire in audience:
        wire.call("SUBSCRIBE", "news")
    for wire in writer, quitter:
        wire.send_bytes(b"".join(encode("ECHO", message) for message in messages))
    assert ebb.wire().pipeline(("PUBLISH", "news", message) for message in messages[:700]) == [4] * 700
    wait_until(lambda: client.info("clients")["client_spilled_bytes"] > 0)
    quitter.close()
    assert all(writer.read() == message for message in messages)
    assert all(wire.read()[2] == message for wire in audience for message in messages[:700])
    assert all(wire.call("PING") for wire in [writer, *audience])
    clients = client.info("clients")
    assert clients["client_spilled_bytes"] == 0 and clients["io_threaded_clients"] >= 6


def test_more_pushes_than_the_threads_take_at_once_all_arrive(ebb):
    publisher, *audience = leased(ebb, 301)
    messages = [b"%d" % number * size for number, size in enumerate([1, 20_000, 10, 9000])]
    for wire in audience:
        wire.call("SUBSCRIBE", "news")
    publisher.send_bytes(b"".join(encode("PUBLISH", "news", message) for message in messages))
    for leaver in audience[::10]:
        leaver.close()
    assert all(wire.read()[2] == message for at, wire in enumerate(audience) if at % 10 for message in messages)


def test_a_reply_waits_for_the_log(start_threaded):
    server = start_threaded("--appendonly", "yes", "--appendfsync", "always")
    wires = leased(server, 6)
    for _ in range(5):
        for wire in wires:
            wire.send("INCR", "n")
        replies = [wire.read() for wire in wires]
    assert server.restart(kill=True).wire().call("GET", "n") == b"%d" % max(replies)


def test_a_pause_holds_writes_and_lets_reads_go(ebb, client):
    reader, *writers = leased(ebb, 4)
    assert reader.call("CLIENT", "PAUSE", 600_000, "WRITE") == OK
    for number, wire in enumerate(writers):
        wire.send_bytes(encode("INCR", number) * 500)
    wait_until(lambda: client.info("clients")["blocked_clients"] == len(writers))
    assert reader.pipeline([("DBSIZE",), ("CLIENT", "UNPAUSE")]) == [0, OK]
    assert all([wire.read() for _ in range(500)] == list(range(1, 501)) for wire in writers)


def test_an_invalidation_never_overtakes_the_value_that_it_is_for(ebb):
    writer, rounds = leased(ebb)[0], 300
    assert writer.call("SET", "n", 0) == OK

    def follow(wire):
        """Reads again only when told to, so a push that is lost or early leaves it waiting."""
        assert wire.call("CLIENT", "TRACKING", "ON") == OK
        while int(wire.call("GET", "n")) < rounds:
            assert wire.read() == Push([b"invalidate", [b"n"]])

    with ThreadPoolExecutor(4) as pool:
        following = pool.map(follow, [ebb.wire(3) for _ in range(4)])
        assert [writer.call("INCR", "n") for _ in range(rounds)][-1] == rounds
        list(following)


def test_long_replies_keep_their_instant_while_threads_send_them(ebb, client):
    writer, leaver, *readers = leased(ebb, 5)
    elements = [b"%d:" % number + b"x" * (100_000 if number % 100 == 7 else 1000) for number in range(4000)]
    writer.pipeline(("RPUSH", "list", element) for element in elements)
    for wire in leaver, *readers:
        wire.send_bytes(encode("LRANGE", "list", 0, -1) + encode("PING"))
    wait_until(lambda: client.info()["long_replies"] == 4)
    leaver.close()
    assert writer.pipeline([("LSET", "list", 3907, "new"), ("LTRIM", "list", 3900, -1), ("DEL", "list")]) == [OK, OK, 1]
    assert all([wire.read(), wire.read()] == [elements, PONG] for wire in readers)


def test_compressed_values_are_sent_whole_while_they_are_replaced(start_threaded):
    server = start_threaded("--value-compression", "yes", "--value-compression-idle-time", 0)
    client, (writer, *readers) = server.client(), leased(server, 4)
    for turn in range(3):
        values = [b"turn %d of key %d; " % (turn, key) * (10 + 1000 * key) for key in range(8)]
        writer.pipeline(("SET", key, value) for key, value in enumerate(values))
        wait_until(lambda: client.info()["compressed_values"] >= 4)
        for wire in readers:
            wire.send_bytes(encode("MGET", *range(8)))
            wire.stream.peek(1)
        assert writer.call("FLUSHALL") == OK
        assert all(wire.read() == values for wire in readers)


def test_a_slot_moves_between_nodes_under_writes(start_cluster):
    source, target = nodes = start_cluster(2, 0, *THREADED)
    with Writer(nodes, keys=20):
        key = next(key for key in (f"written:{index}" for index in range(20)) if slot_of(key) < 8192)
        wait_until(lambda: ask(source, "EXISTS", key) == 1)
        open_slot(slot_of(key), source, target)
        migrate(source, target, key)
        close_slot(slot_of(key), source, target)
    assert ask(target, "EXISTS", key) == 1
    assert all(node.client().info("stats")["io_threaded_reads_processed"] for node in nodes)


def test_the_threads_buffers_count_as_used_memory(start_threaded):
    server = start_threaded("--io-threads", 1)
    client = server.client()
    before = client.info("memory")["used_memory"]
    client.config_set("io-threads", 9)
    leased(server, 8)
    wait_until(lambda: len(thread_names(server)) == 8)
    assert client.info("memory")["used_memory"] - before > 8 * 150 * 1024


def test_the_number_of_threads_changes_under_load(ebb, client):
    wires, stop = leased(ebb, 6), threading.Event()

    def count():
        rounds = 0
        while not stop.is_set():
            rounds += 1
            for number, wire in enumerate(wires):
                wire.send("INCR", number)
            assert [wire.read() for wire in wires] == [rounds] * len(wires)

    with ThreadPoolExecutor(1) as pool:
        counting = pool.submit(count)
        try:
            for threads in 1, 4, 2, 1:
                client.config_set("io-threads", threads)
                wait_until(lambda: (client.info("clients")["io_threaded_clients"] >= 6) == (threads > 1))
        finally:
            stop.set()
        counting.result()


def test_threads_are_for_load_and_at_most_one_for_each_core(start_ebb):
    server = start_ebb("--io-threads", 64, "--io-threads-always-active", "no")
    client = server.client()
    assert client.config_get("io-threads") == {"io-threads": "64"}
    assert 1 <= client.info("server")["io_threads"] <= len(os.sched_getaffinity(0))
    server.wire().pipeline([("PING",)] * 5000)
    assert thread_names(server) == []
    core = min(os.sched_getaffinity(0))
    pinned = start_ebb("--io-threads", "auto", wrapper=["taskset", "-c", core]).client()
    assert pinned.config_get("io-threads") == {"io-threads": "auto"} and pinned.info("server")["io_threads"] == 1
    assert "threads, or auto" in server.wire().call("CONFIG", "SET", "io-threads", "many").text


def test_idle_threads_sleep(ebb):
    leased(ebb, 4)
    tasks = [task for task in Path(f"/proc/{ebb.pid}/task").iterdir() if "ebb-io" in (task / "comm").read_text()]

    def wakings():
        return [(task / "schedstat").read_text().split()[2] for task in tasks]

    def is_still():
        before = wakings()
        threading.Event().wait(0.25)
        return wakings() == before

    wait_until(is_still)

"""Links that break, servers that die, replicas that do not keep up and primaries that talk nonsense."""
import contextlib
import os
import socket

import pytest

from support import OK, Error, encode, wait_until
from support.churn import Churn, assert_converged
from support.datasets import contents, fill, noise, run_all
from support.memory import MB, anonymous_bytes, cap, needs_true_pages
from support.replicas import Relay, catch_up, follow, is_up, status, syncs
from support.waiting import PATIENCE_S

SEEDS = int(os.environ.get("EBB_REPLICATION_SEEDS", 2))
ID = "a" * 40


@pytest.mark.threads
@pytest.mark.parametrize("seed", range(SEEDS))
def test_all_end_equal_after_cuts_kills_and_restarts(start_ebb, cleanup, seed):
    churn = Churn(seed)
    chance = churn.random
    keeping = [("--appendonly", "yes"), ("--save", 3600, 1)]
    primary = start_ebb(*keeping[seed % 2], "--repl-backlog-size", "200kb")
    link = cleanup.enter_context(Relay(primary))
    first = start_ebb(*keeping[1], "--replicaof", "127.0.0.1", link.port)
    second = start_ebb(*keeping[0], "--replicaof", "127.0.0.1", primary.port, "--rdb-key-save-delay", 50)
    chained = start_ebb("--replicaof", "127.0.0.1", first.port)
    limit = cap(primary, MB)

    def restart(server, kill):
        link.allow(None)
        server.restart(kill=kill)
        run_all(primary, [("CONFIG", "SET", "maxmemory", limit, "maxmemory-policy", "allkeys-lru")])

    faults = [link.cut, lambda: link.allow(chance.randrange(20_000)), lambda: catch_up(primary, second),
              lambda: primary.wire().call("BGSAVE"), lambda: first.wire().call("BGSAVE"),
              lambda: primary.wire().call("CLIENT", "KILL", "TYPE", "replica"),
              *(lambda server=server, kill=kill: restart(server, kill)
                for server in (primary, first, second) for kill in (False, True))]
    evicted = 0
    for turn, fault in enumerate(chance.sample(faults * 2, 2 * len(faults)), 1):
        primary.wire().pipeline([*churn.commands(150), *churn.ballast(12, 12_000), *churn.commands(150)])
        evicted += int(status(primary, "stats")["evicted_keys"])
        fault()
        if turn % len(faults) == 0:
            link.cut()
            link.allow(None)
            primary.wire().pipeline(churn.commands(300))
            assert_converged(primary, first, second, chained)
    assert evicted


def test_a_transfer_that_breaks_leaves_the_old_data(start_ebb, cleanup):
    primary, replica = start_ebb(), start_ebb()
    fill(primary)
    wire = replica.wire()
    wire.call("SET", "old", 1)
    link = cleanup.enter_context(Relay(primary))
    link.allow(50_000)
    wire.call("REPLICAOF", "127.0.0.1", link.port)
    wait_until(lambda: int(status(replica).get("master_sync_read_bytes", 0)) > 40_000)
    assert wire.call("KEYS", "*") == [b"old"]
    link.cut()
    wait_until(lambda: "the full sync failed" in replica.log())
    assert wire.call("KEYS", "*") == [b"old"]
    link.allow(None)
    catch_up(primary, replica)
    assert contents(replica) == contents(primary)


class FakePrimary:
    """Greets a replica as a primary would, and then sends what a test tells it to."""

    def __init__(self, cleanup, replica):
        self._cleanup = cleanup
        self._listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
        self._listener.settimeout(PATIENCE_S)
        replica.wire().call("REPLICAOF", "127.0.0.1", self._listener.getsockname()[1])

    def accept(self):
        """Returns the socket once the replica has sent PSYNC."""
        peer = self._cleanup.enter_context(self._listener.accept()[0])
        peer.settimeout(PATIENCE_S)
        lines = self._cleanup.enter_context(peer.makefile("rb"))
        while True:
            words = [lines.readline() for _ in range(2 * int(lines.readline()[1:]))]
            if words[1] == b"PSYNC\r\n":
                return peer
            peer.sendall(b"+OK\r\n")

    def sync(self, image, stream=b""):
        peer = self.accept()
        peer.sendall(b"\n+FULLRESYNC %s 0\r\n\n\n$%d\r\n" % (ID.encode(), len(image)) + image + stream)
        return peer


@pytest.fixture
def image(start_ebb):
    source = start_ebb()
    run_all(source, [*(("SET", n, noise(100, n)) for n in range(1000)), ("SAVE",)])
    return (source.dir / "dump.rdb").read_bytes()


def test_a_damaged_image_is_not_served_saved_or_promoted(start_ebb, cleanup, image):
    replica = start_ebb("--save", 3600, 1)
    run_all(replica, [("SET", "old", 1), ("SAVE",)])
    FakePrimary(cleanup, replica).sync(image[:-5000])
    wait_until(lambda: "master_link_error" in status(replica))
    for command in (("GET", 1), ("DBSIZE",), ("EVAL", "return redis.call('get', 1)", 0)):
        assert replica.wire().call(*command).text.startswith("MASTERDOWN")
    assert status(replica)["slave_priority"] == "0"
    assert replica.restart().wire().call("KEYS", "*") == [b"old"]


@pytest.mark.parametrize("stream, cause", [
    (encode("CONFIG", "SET", "requirepass", "x"), 'cannot apply "CONFIG" "SET"'),
    (encode("SELECT", 99) + encode("SET", "k", "v"), 'cannot apply "SELECT" "99": ERR DB index is out of range'),
    (encode("MULTI") + encode("DEL", 2) + encode("LPUSH", 1, "x") + encode("EXEC"), 'cannot apply "LPUSH" "1": WRONG'),
    (encode("NO\r\nrole:master"), r'cannot apply "NO\r\nrole:master"'),
    (b"*1\r\n$x\r\n", "the stream is damaged"), (b"-ERR what\r\n", "the stream is damaged")],
    ids=["administration", "database", "transaction", "line break", "length", "reply"])
def test_a_stream_that_cannot_be_applied_stops_the_link(start_ebb, cleanup, image, stream, cause):
    replica = start_ebb()
    FakePrimary(cleanup, replica).sync(image, stream + encode("SET", "k", "v"))
    wait_until(lambda: status(replica)["master_link_stopped"] == "1")
    assert status(replica)["master_link_error"].startswith(cause) and cause in replica.log()
    assert replica.wire().pipeline([("GET", "k"), ("GET", 1)]) == [None, noise(100, 1)]


def test_the_offset_counts_every_byte_however_they_come(start_ebb, cleanup, image):
    replica = start_ebb()
    peer = FakePrimary(cleanup, replica).sync(image)
    peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    wait_until(lambda: is_up(replica))
    stream, wire = b"\n" + encode("MULTI") + encode("INCR", "n") + b"\n" + encode("EXEC"), replica.wire()
    for byte in stream:
        peer.sendall(bytes([byte]))
        wire.call("PING")
    large = encode("SET", "k", noise(2 * MB)) + encode("SADD", "s", *range(2000))
    peer.sendall(large)
    wait_until(lambda: status(replica)["slave_repl_offset"] == str(len(stream + large)))
    assert wire.pipeline([("GET", "n"), ("GET", "k"), ("SCARD", "s")]) == [b"1", noise(2 * MB), 2000]


@pytest.mark.parametrize("answer", [b"+CONTINUE\r\n", b"+FULLRESYNC short 0\r\n", b"x" * 100_000,
                                    b"+FULLRESYNC %s 0\r\n$-1\r\n" % ID.encode()],
                         ids=["unasked", "id", "endless", "length"])
def test_a_senseless_answer_to_psync_is_reported_and_tried_again(start_ebb, cleanup, image, answer):
    replica = start_ebb()
    primary = FakePrimary(cleanup, replica)
    with contextlib.suppress(ConnectionError):
        primary.accept().sendall(answer)
    wait_until(lambda: "master_link_error" in status(replica))
    primary.sync(image)
    wait_until(lambda: is_up(replica))


def overwrite(count, start=0):
    return (("SET", n % 3000, noise(4000, n)) for n in range(start, start + count))


def test_what_a_slow_replica_misses_waits_on_disk_and_evicts_nothing(start_ebb):
    primary = start_ebb()
    replica = follow(start_ebb(), primary)
    run_all(primary, [*overwrite(3000), ("WAIT", 1, 0)])
    cap(primary, 8 * MB)
    starts = iter(range(1, 100_000, 1000))
    with replica.frozen():
        while int(status(primary)["repl_spooled_bytes"]) < 12 * MB:
            run_all(primary, overwrite(1000, next(starts)))
        assert int(status(primary, "memory")["mem_clients_slaves"]) < 2 * MB
    run_all(primary, overwrite(500, next(starts)))
    catch_up(primary, replica)
    assert contents(replica) == contents(primary)
    assert status(primary, "stats")["evicted_keys"] == "0" and syncs(primary) == (1, 0)
    assert not list(primary.dir.glob("temp-replica*"))


@pytest.mark.parametrize("flags, wrapper, cause", [
    (("--client-output-buffer-limit", "replica", "1mb", 0, 0), (), "pass client-output-buffer-limit"),
    ((), ("prlimit", "--fsize=500000"), "fits neither in memory nor on disk: File too large")], ids=["limit", "disk"])
def test_a_replica_that_is_too_slow_is_dropped(start_ebb, flags, wrapper, cause):
    primary = start_ebb(*flags, "--save", "", wrapper=wrapper)
    replica = follow(start_ebb(), primary)
    cap(primary, 4 * MB)
    wire, value = primary.wire(), noise(10_000)
    with replica.frozen():
        wait_until(lambda: set(wire.pipeline([("SET", "k", value)] * 300)) == {OK} and cause in primary.log())
    catch_up(primary, replica)
    assert status(primary, "stats")["evicted_keys"] == "0" and syncs(primary) == (2, 0)


@needs_true_pages
def test_a_full_sync_under_writes_stays_inside_maxmemory(start_ebb, cleanup):
    primary, replica = (start_ebb("--save", "", "--enable-debug-command", "yes") for _ in range(2))
    limit = cap(primary, 32 * MB)
    wire, value = primary.wire(), noise(2000)

    def write(turn):
        assert set(wire.pipeline(("SET", (turn * 200 + n) * 7919 % 20_000, value + b"%d" % turn)
                                 for n in range(200))) == {OK}
        return anonymous_bytes(primary)

    assert max(map(write, range(100))) > 0.9 * limit
    link = cleanup.enter_context(Relay(primary))
    link.allow(MB)
    replica.wire().call("REPLICAOF", "127.0.0.1", link.port)
    wait_until(lambda: status(replica)["master_sync_in_progress"] == "1")
    peak = max(map(write, range(100, 200)))
    link.allow(None)
    turns = iter(range(200, 400))
    while not is_up(replica) and (turn := next(turns, None)):
        peak = max(peak, write(turn))
    assert peak <= 1.05 * limit
    catch_up(primary, replica)
    # The primary may still be evicting.
    wait_until(lambda: replica.wire().call("DEBUG", "DIGEST") == wire.call("DEBUG", "DIGEST"), "equal digests")
    assert syncs(primary) == (1, 0)


def test_a_shutdown_waits_for_a_replica_that_is_behind(start_ebb):
    primary = start_ebb("--save", "")
    replica = follow(start_ebb(), primary)
    with replica.frozen():
        run_all(primary, [*overwrite(4000), ("SET", "last", 1)])
        primary.wire().send("SHUTDOWN")
        wait_until(lambda: "requested shutdown" in primary.log())
    assert primary.wait_for_exit() == 0
    assert replica.wire().call("GET", "last") == b"1"


def test_no_client_sees_part_of_a_load(start_ebb):
    primary, replica = start_ebb("--enable-debug-command", "yes", "--save", ""), start_ebb("--save", "")
    primary.wire().call("DEBUG", "POPULATE", 100_000)
    wire = replica.wire()
    wire.call("REPLICAOF", "127.0.0.1", primary.port)
    seen = set()
    while (reply := wire.call("DBSIZE")) != 100_000:
        seen.add(reply)
    assert seen <= {0, Error("LOADING Redis is loading the dataset in memory")}

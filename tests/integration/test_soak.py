"""A primary and its replica at the limit, under every kind of work at once. EBB_SOAK_SECONDS says for how long."""
import contextlib
import os
import random
import re
import statistics
import time
from collections import Counter
from pathlib import Path

from support import OK, Error, Wire, encode, wait_until
from support.memory import MB, anonymous_bytes
from support.programs import is_sanitized
from support.replicas import NO_DELAY, catch_up, follow, status, syncs

SECONDS = float(os.environ.get("EBB_SOAK_SECONDS", 4))
LONG_RUN_SECONDS = 60
LIMIT = (64 if SECONDS >= 60 else 16) * MB
# TTLs end within seconds or outlast the run, so that the data comes to rest and can be compared.
SHORT_TTL_MAX_MS, LONG_TTL_MS = 10000 if SECONDS >= 60 else 1000, 10 ** 9
BATCH, BATCHES_PER_SECOND = 100, 20
# The usual size of a value shifts, so that memory has to move between size classes.
SIZES, BATCHES_PER_SIZE = (3000, 100, 12000, 600), 1200
SCRIPT = "redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2]) return redis.call('STRLEN', KEYS[1]) + %d"
# What a passing client sends before it leaves, without reading.
VISITS = [encode("PING"), encode("SET", "torn", "x" * 100000)[:60000], encode("BLPOP", "never", 0),
          encode("WATCH", "s:1") + encode("MULTI") + encode("SET", "queued", "x" * 5000), encode("SUBSCRIBE", "news"),
          encode("PSUBSCRIBE", "__key*"), encode("CLIENT", "SETNAME", "visitor") + encode("HGETALL", "hash:100"),
          encode("MONITOR"), b"*2\r\n$x\r\n"]


def descriptor_kinds(server):
    """What a server's descriptors refer to, without numbers."""
    kinds = []
    for path in Path(f"/proc/{server.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            kinds.append(re.sub(r"\d", "", os.path.basename(os.readlink(path))))
    return sorted(kinds)


class Soak:
    def __init__(self, primary, replica):
        self.primary, self.replica = primary, replica
        self.wire = primary.wire()
        self.chance = random.Random(1)
        self.noise = self.chance.randbytes(MB)
        self.visitors = []
        self.batches = 0

    def value(self, most_bytes):
        start = self.chance.randrange(MB // 2)
        return self.noise[start:start + self.chance.randint(1, most_bytes)]

    def command(self):
        chance = self.chance
        size = SIZES[self.batches // BATCHES_PER_SIZE % len(SIZES)]
        # Low numbers come often, and their collections grow large.
        number = chance.randrange(1 << chance.randrange(1, 18))
        string = f"s:{chance.randrange(10 ** 6)}"
        ttl_ms = LONG_TTL_MS if chance.random() < 0.4 else chance.randint(1, SHORT_TTL_MAX_MS >> chance.randrange(6))

        def members(count):
            return [self.value(size // 8) for _ in range(count)]
        return chance.choice([
            lambda: ("SET", string, self.value(MB // 2 if chance.random() < 0.005 else 2 * size)),
            lambda: ("SET", string, self.value(2 * size), "PX", ttl_ms),
            lambda: ("APPEND", f"text:{number}", *members(1)),
            lambda: ("GET", string),
            lambda: ("HSET", f"hash:{number}", *members(8)),
            lambda: ("HSETEX", f"hash:{number}", "PX", ttl_ms, "FIELDS", 4, *members(8)),
            lambda: ("RPUSH", f"list:{number}", *members(8)),
            lambda: ("LPOP", f"list:{number}", 3),
            lambda: ("SADD", f"set:{number}", *members(8)),
            lambda: ("SPOP", f"set:{number}", 3),
            lambda: ("ZADD", f"zset:{number}", *(word for member in members(6) for word in (len(member), member))),
            lambda: ("ZPOPMIN", f"zset:{number}", 3),
            lambda: ("PEXPIRE", f"{chance.choice(('hash', 'list', 'set', 'zset'))}:{number + 8}", ttl_ms),
            lambda: ("EVAL", SCRIPT % (number % 50), 1, string, *members(1), ttl_ms),
            lambda: ("PUBLISH", "news", *members(1)),
        ])()

    def churn_connections(self):
        self.visitors.append(Wire(self.primary.port))
        self.visitors[-1].send_bytes(self.chance.choice(VISITS))
        if len(self.visitors) > 4:
            self.visitors.pop(0).close()

    def save(self):
        self.wire.call("BGSAVE", "SCHEDULE")

    def rewrite_log(self):
        self.wire.call("BGREWRITEAOF")

    def cut_link(self):
        self.wire.call("CLIENT", "KILL", "TYPE", "replica")

    def sync_anew(self):
        wire = self.replica.wire()
        for command in (("REPLICAOF", "NO", "ONE"), ("SET", "stray", 1), ("REPLICAOF", "127.0.0.1", self.primary.port)):
            wire.call(*command)
        wire.close()

    def send_batch(self):
        replies = self.wire.pipeline(self.command() for _ in range(BATCH))
        assert not [reply for reply in replies if isinstance(reply, Error)]
        self.churn_connections()
        self.batches += 1

    def fill(self):
        wanted = int(status(self.primary, "stats")["evicted_keys"]) + 100
        while int(status(self.primary, "stats")["evicted_keys"]) < wanted:
            for _ in range(10):
                self.send_batch()
            catch_up(self.primary, self.replica)

    def run(self, seconds):
        """Returns the RSS of both servers after each batch."""
        self.fill()
        upsets = [self.save, self.cut_link, self.rewrite_log, self.sync_anew]
        batches_per_upset = int(min(seconds / len(upsets), 10) * BATCHES_PER_SECOND)
        readings, due = [], time.monotonic()
        end = due + seconds
        while time.monotonic() < end or len(readings) < len(upsets) * batches_per_upset:
            if len(readings) % batches_per_upset == 0:
                upsets[len(readings) // batches_per_upset % len(upsets)]()
            self.send_batch()
            readings.append((anonymous_bytes(self.primary), anonymous_bytes(self.replica)))
            due = max(due + 1 / BATCHES_PER_SECOND, time.monotonic() - 1)
            time.sleep(max(due - time.monotonic(), 0))
        while self.visitors:
            self.visitors.pop().close()
        return readings

    def check_equal(self):
        catch_up(self.primary, self.replica)
        other = self.replica.wire()
        wait_until(lambda: self.wire.call("DEBUG", "DIGEST") == other.call("DEBUG", "DIGEST"), "equal digests")
        assert other.call("DBSIZE") > 0
        other.close()

    def empty(self):
        """Returns the bytes and descriptors that each server is left with, once those have stopped falling."""
        assert self.wire.call("FLUSHALL") == OK
        catch_up(self.primary, self.replica)
        # A link that has once fallen behind keeps a file for as long as it lasts.
        links = sum(syncs(self.primary))
        self.cut_link()
        wait_until(lambda: sum(syncs(self.primary)) > links, "a new link")
        catch_up(self.primary, self.replica)
        servers, history = (self.primary, self.replica), []

        def has_settled():
            busy = any(status(server, "persistence")[field] != "0" for server in servers
                       for field in ("rdb_bgsave_in_progress", "aof_rewrite_in_progress", "aof_rewrite_scheduled"))
            time.sleep(0.2)
            history.append([(anonymous_bytes(server), descriptor_kinds(server)) for server in servers])
            return not busy and len(history) > 4 and all(
                now[0] > then[0] - MB // 16 and now[1] == then[1] for now, then in zip(history[-1], history[-5]))
        wait_until(has_settled, "memory to settle")
        return history[-1]


def test_a_full_server_stays_level_and_leaks_nothing(start_ebb):
    flags = ("--maxmemory-policy", "allkeys-adaptive", "--enable-debug-command", "local", "--save", "")
    primary = start_ebb(*flags, *NO_DELAY, "--appendonly", "yes", "--notify-keyspace-events", "KEA",
                        env={"ASAN_OPTIONS": "quarantine_size_mb=1"})
    soak = Soak(primary, follow(start_ebb(*flags), primary))
    assert soak.wire.call("CONFIG", "SET", "maxmemory", LIMIT) == OK
    # At the limit eviction would hide a leak, which shows in the empty server: before, once warm, and after.
    soak.run(max(SECONDS / 100, 1))
    before = soak.empty()
    readings = soak.run(SECONDS)
    soak.check_equal()
    stats = status(primary, "stats")
    after = soak.empty()

    quarter = len(readings) // 4
    levels = [[statistics.median(sizes[start:start + quarter]) / LIMIT for start in range(0, 4 * quarter, quarter)]
              for sizes in zip(*readings)]
    peaks = [max(sizes) / LIMIT for sizes in zip(*readings)]
    for name, level, peak, *left in zip(("Primary", "Replica"), levels, peaks, before, after):
        print(f"\n{name}: RSS over the limit, by quarter, {' '.join(f'{ratio:.3f}' for ratio in level)}; "
              f"peak {peak:.3f}; bytes and descriptors when empty, before and after, "
              f"{[(size, len(descriptors)) for size, descriptors in left]}")
    print({name: stats[name] for name in ("total_commands_processed", "total_connections_received", "evicted_keys",
                                          "expired_keys", "expired_subkeys", "sync_full", "sync_partial_ok")})

    assert syncs(primary)[0] >= 3 and int(stats["expired_keys"]) and int(stats["expired_subkeys"])
    for (bytes_before, descriptors_before), (bytes_after, descriptors_after) in zip(before, after):
        # Each of the three threads that wait on the disk gets an eventfd when it is first needed, and keeps it.
        gained = Counter(descriptors_after) - Counter(descriptors_before)
        assert gained <= Counter({"anon_inode:[eventfd]": 3}), gained
        assert is_sanitized() or bytes_after <= bytes_before + 2 * MB
    if not is_sanitized():
        assert max(levels[0]) <= 1.02
    # Only a long run shows a trend: a short one on a busy machine may be mostly one sync.
    if SECONDS >= LONG_RUN_SECONDS and not is_sanitized():
        assert max(levels[0]) - min(levels[0]) <= 0.03 and max(levels[1]) <= 1.2

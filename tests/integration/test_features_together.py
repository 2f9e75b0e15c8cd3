"""Random writes of every kind under all of Ebb's own features at once. Every copy of the data must end up the same."""
import os
import random

import pytest

from differential.arguments import KEYS
from differential.dialects import Dialect
from differential.episodes import BLOCKING, Episode
from support import Error, wait_until
from support.datasets import wait_for_background_work
from support.replicas import catch_up, follow, status, syncs

SEEDS = range(int(os.environ.get("EBB_SEEDS", 2)))
BRIEF_MS = 30
RULES = ["string: sliding 1h on-expire gone", "hash: jitter 1h default-ttl 2h on-field-expire gone",
         "set: on-field-expire gone on-expire gone", "zset: on-field-expire gone max-ttl 3h", "list: on-expire gone",
         "doc: quota 300kb policy lru on-evict gone on-expire gone"]
SCRIPT = "for i = 1, #KEYS do redis.pcall('RENAME', KEYS[i], KEYS[i % #KEYS + 1]) end"


def own_command(chance):
    doc, ttl_ms = f"doc:{chance.randrange(400)}", chance.choice([chance.randint(1, BRIEF_MS), 10**7])
    key = chance.choice(chance.choice(list(KEYS.values())))
    members = [chance.randrange(300) for _ in range(chance.choice([1, 4, 300]))]
    return chance.choice([
        ("SET", doc, f'{{"id": {ttl_ms}, "state": "paid"}}' * chance.choice([10, 100, 2000])),
        ("SET", doc, chance.randbytes(3000), "PX", ttl_ms), ("APPEND", doc, "more"), ("GET", doc), ("GET", key),
        ("COPY", key, doc, "REPLACE"), ("PEXPIRE", key, ttl_ms), ("EVAL", SCRIPT, 2, key, doc),
        ("SADD", key, *members), ("SPEXPIRE", key, ttl_ms, "MEMBERS", len(members), *members),
        ("ZADD", key, *members, *members), ("ZPEXPIRE", key, ttl_ms, "MEMBERS", len(members), *members),
        ("HSET", key, *members, *members), ("HPEXPIRE", key, ttl_ms, "FIELDS", len(members), *members),
        ("EBB", "DROP", chance.choice([doc[:6], key])), ("XREADGROUP", "GROUP", "g", "c", "STREAMS", "gone", ">")])


def digest(server):
    reply = server.wire().call("DEBUG", "DIGEST")
    assert not isinstance(reply, Error)
    return reply


@pytest.mark.parametrize("seed", SEEDS)
def test_replicas_the_log_and_a_snapshot_agree(start_ebb, seed):
    chance = random.Random(seed)
    flags = ["--appendonly", "yes", "--value-compression", "yes", "--value-compression-idle-time", 0,
             "--enable-debug-command", "yes", "--repl-diskless-sync-delay", 0, "--io-threads", 1 + seed % 2]
    flags += [word for rule in RULES for word in ("--rule", *rule.split())]
    primary = start_ebb(*flags)
    early, late, wire = follow(start_ebb(*flags), primary), start_ebb(*flags), primary.wire()
    wire.pipeline([("HSET", "h", "a", 1), ("XGROUP", "CREATE", "gone", "g", 0, "MKSTREAM")])
    payloads = [wire.call("DUMP", "h")]
    writes = {row[0].upper() for row in wire.call("COMMAND") if any(flag.text == "write" for flag in row[2])}
    writes -= BLOCKING | {b"FLUSHALL", b"FLUSHDB"}
    for turn in range(30):
        commands = [command.words for step in Episode(seed * 100 + turn, payloads, Dialect().understands).steps
                    for command in step if command.words[0] in writes and b"BLOCK" not in command.capitals]
        commands += [own_command(chance) for _ in range(200)] + [(chance.choice(["BGSAVE", "BGREWRITEAOF"]),)]
        chance.shuffle(commands)
        if turn == 20:
            late.wire().call("REPLICAOF", "127.0.0.1", primary.port)
        wire.pipeline(commands[50:])
        wire.pipeline([("MULTI",), *commands[:50], ("EXEC",)])
    stats = status(primary, "stats")
    assert int(stats["expired_keys"]) and int(stats["expired_subkeys"]) and int(stats["evicted_keys"])

    def settled():
        catch_up(primary, early, late)
        return digest(primary) == digest(early) == digest(late)

    wait_until(settled)
    assert syncs(primary)[0] == 2
    wait_for_background_work(primary.client())
    early.wire().call("SAVE")
    early.restart("--enable-debug-command", "yes")
    late.restart("--enable-debug-command", "yes", "--appendonly", "yes")
    primary.restart("--enable-debug-command", "yes", "--appendonly", "yes", kill=True)
    wait_until(lambda: digest(primary) == digest(early) == digest(late))

"""Snapshots of a full cache that holds large values."""
import os
import random
import select

import pytest

from support import OK, wait_until
from support.memory import MB, cap
from support.wire import encode

DEBUG = ("--enable-debug-command", "yes")


def is_saving(client):
    return client.info("persistence")["rdb_bgsave_in_progress"]


@pytest.mark.parametrize("write", ["RPUSH big", "HSET big {}", "ZADD big {}", "SADD big", "XADD big * f"])
def test_large_elements_are_saved_in_pieces(start_ebb, write):
    ebb = start_ebb(*DEBUG)
    wire, client = ebb.wire(), ebb.client()
    for number in range(4):
        wire.call(*write.format(number).split(), os.urandom(4 * MB))
    digest, before = wire.call("DEBUG", "DIGEST"), client.info()["used_memory_buffers"]
    client.config_set("maxmemory", "64mb")
    client.bgsave()
    most = before
    while is_saving(client):
        most = max(most, client.info()["used_memory_buffers"])
    assert most < before + 2 * MB and ebb.restart().wire().call("DEBUG", "DIGEST") == digest


def test_values_that_wait_for_a_snapshot_are_not_paid_for_with_other_keys(ebb, client, wire):
    wire.pipeline(("SET", number, os.urandom(200_000)) for number in range(100))
    cap(ebb, 0)
    client.config_set("rdb-key-save-delay", 10**6)
    client.bgsave()
    assert wire.call("SET", "new", os.urandom(400_000)) == OK
    assert client.dbsize() > 90
    client.config_set("rdb-key-save-delay", 0)


@pytest.mark.parametrize("write", [("APPEND", "big", "x"), ("SETBIT", "big", 0, 1)])
def test_a_change_to_a_huge_string_waits_until_that_is_saved(start_ebb, write):
    ebb = start_ebb("--save", "")
    wire, text = ebb.wire(), b"a" * (16 * MB)
    wire.call("SET", "big", text)
    limit = cap(ebb, MB, "noeviction")
    started, changed = wire.pipeline([("BGSAVE",), write])
    assert changed in (len(text) + 1, 0) and ebb.client().info("memory")["used_memory_peak"] < limit + 2 * MB
    wait_until(lambda: not is_saving(ebb.client()))
    assert ebb.restart(kill=True).wire().call("GET", "big") == text


def test_writes_beside_a_huge_busy_key_leave_the_image_of_the_cut(start_ebb):
    ebb = start_ebb(*DEBUG, "--save", "")
    wire, busy, client = ebb.wire(), ebb.wire(), ebb.client()
    script = "for i=ARGV[1],ARGV[1]+9999 do redis.call('ZADD','z',i%1000,'player:'..i) end"
    wire.pipeline(("EVAL", script, 0, first) for first in range(0, 300_000, 10_000))
    wire.pipeline(("SET", number, os.urandom(2000)) for number in range(4000))
    cap(ebb, MB // 2, "volatile-lru")
    digest, chance = wire.call("DEBUG", "DIGEST"), random.Random(1)
    busy.send_bytes(encode("BGSAVE") + b"".join(encode("ZINCRBY", "z", 1, f"player:{chance.randrange(300_000)}")
                                                for _ in range(500)))
    select.select([busy.socket], [], [])
    assert set(wire.pipeline(("SET", number, "new") for number in range(4000))) == {OK}
    wait_until(lambda: not is_saving(client))
    assert ebb.restart(*DEBUG, "--maxmemory", 0, kill=True).wire().call("DEBUG", "DIGEST") == digest

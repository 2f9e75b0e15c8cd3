"""The adaptive policies and EBB CAPACITY, as a client sees them."""
import random
import subprocess

import pytest

from support import OK, Error, wait_until
from support.memory import needs_true_pages
from support.waiting import PATIENCE_S

ROOM_BYTES = 2 << 20
VALUE = b"v" * 1000
CAPACITY = ROOM_BYTES // len(VALUE)


@pytest.fixture
def cache(start_ebb):
    """A connection to a server with room for about CAPACITY values."""
    server = start_ebb("--maxmemory-policy", "allkeys-adaptive")
    client = server.client()
    client.config_set("maxmemory", client.info("memory")["used_memory"] + ROOM_BYTES)
    return server


def pairs(reply):
    return dict(zip(reply[::2], reply[1::2]))


def read_through(wire, keys):
    """Stores what is missing, and returns the hit ratio."""
    keys, hits = list(keys), 0
    for start in range(0, len(keys), 50):
        batch = keys[start:start + 50]
        lengths = wire.pipeline([("STRLEN", key) for key in batch])
        hits += sum(map(bool, lengths))
        writes = [("SET", key, VALUE) for key, length in zip(batch, lengths) if not length]
        assert wire.pipeline(writes) == [OK] * len(writes)
    return hits / len(keys)


@needs_true_pages
def test_a_scan_spares_the_hot_set(cache):
    wire, hot = cache.wire(), [f"hot:{i}" for i in range(CAPACITY // 4)]
    read_through(wire, hot * 4)
    read_through(wire, range(10 * CAPACITY))
    assert wire.call("DBSIZE") < 2 * CAPACITY
    assert wire.call("EXISTS", *hot) >= 0.95 * len(hot)


@pytest.mark.parametrize("policy", ["allkeys-adaptive", "volatile-adaptive"])
def test_hot_keys_are_found_by_their_frequency(start_ebb, policy):
    server = start_ebb("--maxmemory-policy", policy, "--lfu-decay-time", "0")
    wire = server.wire()
    read_through(wire, ["cold", "hot"])
    read_through(wire, ["hot"] * 2000)
    assert wire.call("OBJECT", "FREQ", "cold") == 5
    assert wire.call("OBJECT", "FREQ", "hot") > 10
    assert wire.call("OBJECT", "FREQ", "absent") is None
    output = subprocess.run(["redis-cli", "-h", "127.0.0.1", "-p", str(server.port), "--hotkeys"], check=True,
                            capture_output=True, text=True, timeout=PATIENCE_S).stdout
    assert "hot" in next(line for line in output.splitlines() if "keyname:" in line).split("keyname:")[1]


@needs_true_pages
def test_the_curve_runs_from_a_quarter_to_four_times_the_limit(cache):
    wire, client = cache.wire(), cache.client()
    keys = random.Random(1).choices(range(2 * CAPACITY), k=10 * CAPACITY)
    hit_ratio = read_through(wire, keys)
    reply = pairs(wire.call("EBB", "CAPACITY"))
    assert list(pairs(wire.call("EBB", "CAPACITY", "RECENT")))[:-1] == list(reply) and len(reply) == 3
    points = [pairs(point) for point in reply[b"curve"]]
    limit = int(client.config_get("maxmemory")["maxmemory"])
    ratios = [float(point[b"hit_ratio"]) for point in points]
    assert [point[b"maxmemory"] for point in points] == [limit // 4, limit // 2, limit, limit * 2, limit * 4]
    assert 0 < reply[b"sampled_reads"] < reply[b"reads"] == len(keys)
    assert ratios == sorted(ratios) and ratios[2] == pytest.approx(hit_ratio, abs=1e-4)
    assert ratios[0] < hit_ratio - 0.1 and ratios[-1] > hit_ratio + 0.1


@pytest.mark.parametrize("change, reason", [
    (("SET", "capacity-curve", "no"), "switched off"),
    (("SET", "maxmemory", "0"), "maxmemory is not set"),
    (("SET", "maxmemory", "1gb"), "no key has been read"),
    (("SET", "maxmemory-policy", "allkeys-lru"), "no key has been read"),
    (("RESETSTAT",), "no key has been read"),
])
def test_it_says_why_there_is_no_curve(cache, change, reason):
    wire = cache.wire()
    read_through(wire, range(500))
    assert wire.call("EBB", "CAPACITY")[:2] == [b"reads", 500]
    assert wire.call("CONFIG", *change) == OK
    reply = wire.call("EBB", "CAPACITY")
    assert isinstance(reply, Error) and reason in str(reply)
    assert wire.call("CONFIG", "SET", "capacity-curve", "yes", "maxmemory", "2gb") == OK
    read_through(wire, range(100))
    assert wire.call("EBB", "CAPACITY")[:2] == [b"reads", 100]


@needs_true_pages
def test_a_limit_just_above_what_is_used_holds_a_few_keys(start_ebb):
    server = start_ebb("--maxmemory-policy", "allkeys-adaptive")
    client, wire = server.client(), server.wire()
    limit = client.info("memory")["used_memory"] + 400 * len(VALUE)
    client.config_set("maxmemory", limit)
    hot = [f"hot:{i}" for i in range(50)]
    for start in range(0, 5000, 500):
        read_through(wire, [*hot, *hot, *range(start, start + 500)])
    assert wire.call("EXISTS", *hot) >= 47
    wait_until(lambda: client.info("memory")["used_memory"] <= limit)

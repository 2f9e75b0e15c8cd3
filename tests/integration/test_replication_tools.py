"""Failover by a real Sentinel, and sharding by a real twemproxy."""
import itertools
import os
import shutil
import subprocess

import pytest
import redis

from support import OK, ROOT, Wire, wait_until
from support.datasets import contents
from support.replicas import catch_up, follow, is_up

PASSWORD = "sesame"


def start_sentinel(start_peer, tmp_path, primary, name="redis7"):
    config = tmp_path / "sentinel.conf"
    config.write_text(f"sentinel monitor cache 127.0.0.1 {primary.port} 1\n"
                      "sentinel down-after-milliseconds cache 2000\n"
                      "sentinel failover-timeout cache 5000\n")
    return start_peer(name, "--sentinel", config=config)


def test_valkeys_sentinel_coordinates_a_failover(start_ebb, start_peer, tmp_path):
    for name in ("old.conf", "new.conf"):
        (tmp_path / name).write_text("")
    old = start_ebb(config=tmp_path / "old.conf")
    new = follow(start_ebb(config=tmp_path / "new.conf"), old)
    old.wire().call("SET", "k", 1)
    sentinel = start_sentinel(start_peer, tmp_path, old, "valkey").wire()
    wait_until(lambda: sentinel.call("SENTINEL", "FAILOVER", "cache", "COORDINATED") == OK)
    wait_until(lambda: int(sentinel.call("SENTINEL", "GET-MASTER-ADDR-BY-NAME", "cache")[1]) == new.port)
    wait_until(lambda: is_up(old))
    assert new.wire().call("INCR", "k") == 2


def test_sentinel_promotes_a_replica_and_no_confirmed_write_is_lost(start_ebb, start_peer, tmp_path):
    def start(name):
        (tmp_path / name).write_text("")
        return start_ebb(config=tmp_path / name)

    old = start("old.conf")
    replicas = [follow(start(f"replica{n}.conf"), old) for n in range(2)]
    sentinel = start_sentinel(start_peer, tmp_path, old)
    watch = redis.Sentinel([("127.0.0.1", sentinel.port)], socket_timeout=5)
    known = sentinel.client()
    wait_until(lambda: [each["master-link-status"] for each in known.sentinel_slaves("cache")] == ["ok", "ok"])
    client, numbers, confirmed = watch.master_for("cache"), itertools.count(), []

    def write():
        number = next(numbers)
        try:
            _, copies = client.pipeline(transaction=False).set(number, number, ex=3600).wait(1, 1000).execute()
        except (redis.ConnectionError, redis.TimeoutError):
            return False
        if copies:
            confirmed.append(number)
        return copies

    while len(confirmed) < 200:
        write()
    old.kill()
    wait_until(write, "a write to the new primary")
    [new] = [each for each in replicas if each.port == watch.discover_master("cache")[1]]
    [other] = [each for each in replicas if each is not new]
    while len(confirmed) < 400:
        write()
    assert client.mget(confirmed) == [b"%d" % number for number in confirmed]
    catch_up(new, other)
    assert contents(other) == contents(new)
    wait_until(lambda: f"replicaof 127.0.0.1 {new.port}" in other.config.read_text())

    listener = other.wire()
    listener.call("SUBSCRIBE", "__sentinel__:hello")
    assert listener.read()[0] == b"message"
    assert b"name=sentinel-" in other.wire().call("CLIENT", "LIST")

    old.start()
    wait_until(lambda: is_up(old), "Sentinel to make the old primary a replica")
    assert contents(old) == contents(new)


@pytest.fixture
def start_twemproxy(tmp_path, free_port, cleanup):
    program = shutil.which("nutcracker", path=f"{os.environ['PATH']}:{ROOT}/build/peers/debian/usr/sbin")
    if program is None:
        pytest.skip("nutcracker is not installed")

    def connect(port):
        try:
            return Wire(port)
        except ConnectionError:
            return None

    def start(shards):
        port, config = free_port(), tmp_path / "nutcracker.yml"
        config.write_text(f"cache:\n  listen: 127.0.0.1:{port}\n  redis: true\n  redis_auth: {PASSWORD}\n"
                          '  hash: fnv1a_64\n  hash_tag: "{}"\n  distribution: ketama\n  servers:\n'
                          + "".join(f"    - 127.0.0.1:{each.port}:1 shard{n}\n" for n, each in enumerate(shards)))
        process = subprocess.Popen([program, "-c", config, "-a", "127.0.0.1", "-s", str(free_port()),
                                    "-o", tmp_path / "nutcracker.log"])
        cleanup.callback(process.wait)
        cleanup.callback(process.kill)
        wire = wait_until(lambda: connect(port), "twemproxy to listen")
        cleanup.callback(wire.close)
        assert wire.call("AUTH", PASSWORD) == OK
        return wire
    return start


def test_twemproxy_spreads_keys_over_several_servers(start_ebb, start_twemproxy):
    shards = [start_ebb("--requirepass", PASSWORD) for _ in range(3)]
    wire, keys = start_twemproxy(shards), [f"key:{n}" for n in range(600)]
    clients = [shard.client(password=PASSWORD) for shard in shards]
    assert wire.call("MSET", *(word for key in keys for word in (key, key))) == OK
    sizes = [client.dbsize() for client in clients]
    assert sum(sizes) == 600 and min(sizes) > 0
    assert wire.call("MGET", "absent", *keys) == [None, *(key.encode() for key in keys)]
    script = "return redis.call('hincrby', KEYS[1], 'f', 1)"
    assert wire.pipeline([("HSET", "hash", "f", 1), ("HGETALL", "hash"), ("SADD", "{a}1", 1), ("SADD", "{a}2", 1, 2),
                          ("SINTER", "{a}1", "{a}2"), ("EVAL", script, 1, "hash"),
                          ("DEL", "hash", "{a}1", "{a}2", *keys[:100])]) == [1, [b"f", b"1"], 1, 2, [b"1"], 2, 103]
    assert wire.pipeline(("PEXPIRE", key, 20) for key in keys[100:]) == [1] * 500
    wait_until(lambda: not any(client.dbsize() for client in clients))

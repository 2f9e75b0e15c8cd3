"""Real client libraries doing their ordinary work. Those for Node.js are pinned in clients/package.json."""
import time
from concurrent.futures import ThreadPoolExecutor

import django.conf
import django.core.cache
import django.test
import pytest
import redis
from django.contrib.sessions.backends.cache import SessionStore

from support import wait_until
from support.clients import run_client
from support.waiting import PATIENCE_S


def in_threads(count, work):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda _: work(), range(count)))


@pytest.mark.parametrize("transaction", [True, False])
def test_redis_py_pipelines(client, transaction):
    pipeline = client.pipeline(transaction)
    for number in range(1000):
        pipeline.hset(f"user:{number}", mapping={"visits": number}).expire(f"user:{number}", 600)
    assert pipeline.execute() == [1, True] * 1000
    failure, user = pipeline.incr("user:7").hgetall("user:7").execute(raise_on_error=False)
    assert isinstance(failure, redis.ResponseError) and user == {b"visits": b"7"}


def test_redis_py_lock_excludes_extends_and_lapses(client):
    def add_ten():
        for _ in range(10):
            with client.lock("lock", timeout=600, sleep=0.001):
                client.set("count", int(client.get("count") or 0) + 1)

    in_threads(4, add_ten)
    assert client.get("count") == b"40"
    holder, rival = client.lock("lock", timeout=600), client.lock("lock", timeout=600, sleep=0.001)
    assert holder.acquire() and not rival.acquire(blocking=False)
    assert holder.extend(600) and client.ttl("lock") > 1000
    assert holder.extend(0.02, replace_ttl=True) and rival.acquire(blocking_timeout=PATIENCE_S)
    with pytest.raises(redis.exceptions.LockNotOwnedError):
        holder.release()
    assert rival.owned()


def test_redis_py_rebuilds_an_expired_entry_once(client):
    def read_through():
        while (page := client.get("page")) is None:
            if client.set("page:guard", 1, nx=True, ex=600):
                client.set("page", f"build {client.incr('builds')}", ex=600)
            time.sleep(0.001)
        return page

    for build in 1, 2:
        assert in_threads(8, read_through) == [b"build %d" % build] * 8
        client.pipeline().pexpire("page", 5).pexpire("page:guard", 5).execute()
        wait_until(lambda: not client.exists("page", "page:guard"))


def test_redis_py_cleans_up_with_scan_and_unlink(client):
    client.mset({f"{prefix}:{number}": 1 for prefix in ("old", "kept") for number in range(3000)})
    client.sadd("old:set", *range(5000))
    assert sum(client.unlink(key) for key in client.scan_iter("old:*", count=100)) == 3001
    assert client.dbsize() == 3000 and client.keys("old:*") == []


@pytest.fixture
def cache(ebb):
    if not django.conf.settings.configured:
        django.conf.settings.configure(SECRET_KEY="test")
    settings = {"BACKEND": "django_redis.cache.RedisCache", "LOCATION": f"redis://127.0.0.1:{ebb.port}/1"}
    with django.test.override_settings(CACHES={"default": settings}):
        yield django.core.cache.cache
        django.core.cache.cache.client.get_client().connection_pool.disconnect()


def test_django_redis_caches(cache):
    assert cache.add("user", {"name": "Zoë"}, 600) and not cache.add("user", None)
    assert cache.get("user") == {"name": "Zoë"} and 500 < cache.ttl("user") <= 600
    assert cache.touch("user", 6000) and cache.ttl("user") > 5000
    assert cache.persist("user") and cache.ttl("user") is None
    assert cache.incr_version("user") == 2 and cache.get("user") is None and cache.get("user", version=2)
    cache.set_many({f"page:{number}": number for number in range(300)}, 600)
    assert cache.get_many(["page:7", "absent"]) == {"page:7": 7}
    assert cache.incr("page:7", 5) == 12 and cache.ttl("page:7") > 500
    with pytest.raises(ValueError):
        cache.incr("absent")
    assert cache.delete_pattern("page:*") == 300
    with cache.lock("lock", timeout=600):
        assert not cache.lock("lock").acquire(blocking=False)
    assert cache.get_or_set("brief", "value", 600) == "value" and cache.pexpire("brief", 10)
    wait_until(lambda: cache.get("brief") is None)
    cache.clear()
    assert cache.keys("*", version=2) == []


def test_django_redis_holds_sessions(cache):
    session = SessionStore()
    session["user"] = 7
    session.save()
    old_key = session.session_key
    session.cycle_key()
    assert SessionStore(session.session_key)["user"] == 7 and not session.exists(old_key)
    assert cache.ttl(session.cache_key) == pytest.approx(session.get_expiry_age(), abs=100)


@pytest.mark.parametrize("program", ["node_redis", "ioredis", "sessions", "rate_limiter"])
def test_node_library(ebb, program):
    run_client(f"{program}.mjs", ebb)


@pytest.mark.parametrize("program", ["redis_py_cache.py", "node_redis_cache.mjs"])
def test_client_side_cache(ebb, program):
    run_client(program, ebb)

"""Reads through redis-py's client-side cache. The argument is the server's port."""
import sys
import time

from redis import Redis
from redis.cache import CacheConfig


def wait_for(cached: Redis, key: str, value: bytes | None) -> None:
    while cached.get(key) != value:
        time.sleep(0.005)


def main(port: int) -> None:
    plain, cached = Redis("127.0.0.1", port), Redis("127.0.0.1", port, protocol=3, cache_config=CacheConfig())
    plain.set("price", 1)
    assert [cached.get("price") for _ in range(100)] == [b"1"] * 100
    assert plain.info("commandstats")["cmdstat_get"]["calls"] == 1
    plain.set("price", 2)
    wait_for(cached, "price", b"2")

    plain.pexpire("price", 300)
    wait_for(cached, "price", None)

    plain.set("price", 3)
    wait_for(cached, "price", b"3")
    plain.flushall()
    wait_for(cached, "price", None)
    print("done")


if __name__ == "__main__":
    main(int(sys.argv[1]))

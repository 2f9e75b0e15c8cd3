"""A data set that reaches every encoding, and a way to compare what any two servers hold."""
import hashlib

from .waiting import wait_until
from .wire import Error

FAR_MS = 4_102_444_800_000  # the year 2100
INTEGERS = [0, 12, 13, -1, 127, 128, -129, 4095, -4096, 4096, 32767, -32769, 2**23, -2**31, 2**31, 2**63 - 1, -2**63]


def noise(size, seed=0):
    """Bytes that do not compress, and are the same in every run."""
    return hashlib.shake_128(str(seed).encode()).digest(size)


def varied_commands(field_ttls=False, large=600):
    """`large` is the size of the collections that are too large to be packed."""
    texts = [b"", b"007", b"-0", b"1 ", b"\r\n\0\xff", b"z" * 63, noise(64), b"ab" * 150]
    yield from (("SET", f"string:{n}", value) for n, value in enumerate([*texts, *INTEGERS]))
    yield "SET", b"", "the empty key"
    yield "SET", 1234, "a numeric key"
    yield "SET", "timed", "value", "PXAT", FAR_MS
    yield "SET", "long", b"0123456789" * 7 * large
    yield "SET", "noise", noise(120 * large)
    yield "RPUSH", "list:small", *texts, *INTEGERS
    yield "RPUSH", "list:large", *range(5 * large), noise(20 * large), b"y" * 16378, "last"
    yield from (("SADD", f"set:{bits}", 1, -2, 2**bits) for bits in (8, 20, 40))
    yield "SADD", "set:small", "a", "b", 3
    yield "SADD", "set:large", *(f"member:{n}" for n in range(large))
    yield "ZADD", "zset:small", "-inf", "a", 0, "b", 1.5, "c", 7, 8, 1e300, "e", "inf", "f"
    yield "ZADD", "zset:large", *(word for n in range(large) for word in (n / 3, f"member:{n}"))
    yield "HSET", "hash:small", "a", 1, 2, "b", "", ""
    yield "HSET", "hash:large", *(word for n in range(large) for word in (f"field:{n}", "v" * (n % 90)))
    yield "PEXPIREAT", "hash:large", FAR_MS + 1
    if field_ttls:
        yield "HPEXPIREAT", "hash:small", FAR_MS + 2, "FIELDS", 1, "a"
        yield from (("HPEXPIREAT", "hash:large", FAR_MS - 1000 * n, "FIELDS", 1, f"field:{n}") for n in range(0, 99, 3))
    yield "SELECT", 9
    yield "SET", "elsewhere", "nine"
    yield "SELECT", 0


def run_all(server, commands):
    replies = server.wire().pipeline(list(commands))
    assert not [reply for reply in replies if isinstance(reply, Error)]


def fill(server, **options):
    run_all(server, varied_commands(**options))


_READS = {"string": ("GET",), "list": ("LRANGE", 0, -1), "set": ("SMEMBERS",), "hash": ("HGETALL",),
          "zset": ("ZRANGE", 0, -1, "WITHSCORES"), "stream": ("XRANGE", "-", "+"), "none": ("GET",)}


def _value(wire, key, kind, words):
    if kind == "set":
        return sorted(words)
    if kind == "zset":
        return list(zip(words[::2], map(float, words[1::2])))
    if kind != "hash":
        return words
    deadlines = wire.call("HPEXPIRETIME", key, "FIELDS", len(words) // 2, *words[::2])
    if isinstance(deadlines, Error):  # Redis 7.0 has no field TTLs
        deadlines = [-1] * (len(words) // 2)
    return dict(zip(words[::2], zip(words[1::2], deadlines)))


def contents(server):
    """{(database, key): (type, deadline, value)}"""
    wire, found = server.wire(), {}
    listings = wire.pipeline(command for db in range(16) for command in (("SELECT", db), ("KEYS", "*")))[1::2]
    for db, keys in enumerate(listings):
        if not keys:
            continue
        wire.call("SELECT", db)
        kinds = [reply.text for reply in wire.pipeline(("TYPE", key) for key in keys)]
        deadlines = wire.pipeline(("PEXPIRETIME", key) for key in keys)
        replies = wire.pipeline((_READS[kind][0], key, *_READS[kind][1:]) for key, kind in zip(keys, kinds))
        for key, kind, deadline, reply in zip(keys, kinds, deadlines, replies):
            found[db, key] = kind, deadline, _value(wire, key, kind, reply)
    wire.close()
    return found


def wait_for_background_work(client):
    """Returns INFO persistence once no save or rewrite is left."""
    def finished():
        info = client.info("persistence")
        busy = info["rdb_bgsave_in_progress"] or info["aof_rewrite_in_progress"] or info["aof_rewrite_scheduled"]
        return None if busy else info
    return wait_until(finished, "saves and rewrites to end")


def refusal(server):
    """The output of a server, started with wait=False, that must not come up."""
    assert server.wait_for_exit() == 1, server.log()
    return server.log()

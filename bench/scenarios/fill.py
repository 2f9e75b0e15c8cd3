"""Data that several scenarios start from."""
import time

from .. import MIB, BenchError
from ..load import SCATTER, flood, set_command
from ..scenario import Run
from ..server import Server, wait_until

ANY_LONG_TTL_S = "{10000-86400}"
BATCH = 100
# The command that adds to a collection of each type, and one element of it. A member is 16 bytes.
COLLECTIONS = {
    "hash": ("HSET", "m:{next} {bytes:16}"),
    "list": ("RPUSH", "m:{next}"),
    "set": ("SADD", "m:{next}"),
    "sorted set": ("ZADD", "{100000000-999999999} m:{next}"),
}


def limit_bytes(run: Run) -> int:
    return (32 if run.quick else 256) * MIB


def fill_strings(server: Server, count: int, value_bytes: int = 32, ttl_s: str = "", first: int = 0) -> None:
    flood(server, set_command(server, "{next}", value_bytes, ttl_s), count=count, first=first, connections=4)


def fill_collection(server: Server, kind: str, key: str, count: int) -> None:
    verb, element = COLLECTIONS[kind]
    flood(server, f"{verb} {key}" + f" {element}" * BATCH, count=count // BATCH, depth=10, connections=2)


def fill_for_one_deadline(server: Server, count: int, value_bytes: int, tenths_due: int = 10) -> float:
    """Fills, and gives so many of every ten keys the same deadline, a moment ahead. Returns it, in seconds."""
    start_s = time.time()
    fill_strings(server, count, value_bytes, ANY_LONG_TTL_S)
    deadline_ms = int((time.time() + 1.3 * (time.time() - start_s) + 0.5) * 1000)
    flood(server, f"PEXPIREAT k:{{next}} {deadline_ms}", count=count * tenths_due // 10, range=count, stride=SCATTER,
          connections=4)
    if time.time() + 0.1 > deadline_ms / 1000:
        raise BenchError("the deadline came before it was set on every key; is the machine busy?")
    return deadline_ms / 1000


def set_rules(server: Server, prefixes: list[str], *terms: str) -> None:
    """Returns once the server has counted the keys that the new rules cover, which it does only once."""
    for prefix in prefixes:
        server.call("EBB", "RULE", "SET", prefix, *terms)
    wait_until(lambda: not any(rule[rule.index(b"counting") + 1] for rule in server.call("EBB", "RULE", "LIST")))


def sleep_until(wall_s: float) -> None:
    time.sleep(max(wall_s - time.time(), 0))

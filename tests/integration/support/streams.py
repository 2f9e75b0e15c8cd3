"""Streams that reach every part of the format, and a way to compare those of any two servers."""
from .datasets import INTEGERS, noise, run_all

PENDING_SINCE_MS = 1_700_000_000_000


def stream_commands(newer=False, large=450):
    """With `newer`, also what only Redis 8.8 and Ebb can hold."""
    yield from (("XADD", "events", f"{n // 3 + 1}-{n % 3}", "n", n * 37 - 5000, "text", f"event {n}")
                for n in range(large))
    yield from (("XADD", "shapes", f"{n + 1}-{99 - n}", value, value, "", "007") for n, value in enumerate(INTEGERS))
    yield from (("XADD", "shapes", size, "bytes", noise(size)) for size in (63, 64, 126, 4095, 4096, 70000))
    yield "XADD", "shapes", f"{2**64 - 1}-{2**64 - 1}", "last", "possible"
    yield "XDEL", "events", "1-0", "40-1"
    yield "XGROUP", "CREATE", "empty", "idle", "$", "MKSTREAM"
    yield "XGROUP", "CREATE", "events", "mail", 0
    yield "XGROUP", "CREATE", "events", "", "7-7", "ENTRIESREAD", 21
    yield "XGROUP", "CREATECONSUMER", "events", "mail", "nobody"
    for number, consumer in enumerate(("ann", "bob")):
        ids = [f"{n}-{number + 1}" for n in range(2, large // 3)]
        yield ("XCLAIM", "events", "mail", consumer, 0, *ids, "TIME", PENDING_SINCE_MS, "RETRYCOUNT", 3, "FORCE",
               "JUSTID")
    yield "XGROUP", "SETID", "events", "mail", "$", "ENTRIESREAD", large
    yield "XDEL", "events", "9-1"
    if newer:
        yield "XNACK", "events", "mail", "FAIL", "IDS", 3, "5-1", "3-2", "4-1"
        yield "XCFGSET", "shapes", "IDMP-DURATION", 86400, "IDMP-MAXSIZE", 7


def fill_streams(server, **options):
    run_all(server, stream_commands(**options))


def as_dict(reply):
    return dict(zip(reply[::2], reply[1::2]))


def stream_contents(server, db=0):
    """{key: all of the stream that every release reports alike}"""
    wire, found = server.wire(), {}
    wire.call("SELECT", db)
    for key in wire.call("SCAN", 0, "COUNT", 10**6, "TYPE", "stream")[1]:
        full = as_dict(wire.call("XINFO", "STREAM", key, "FULL", "COUNT", 0))
        groups = [(group[b"name"], group[b"last-delivered-id"], group[b"entries-read"], group[b"pending"],
                   [as_dict(consumer)[b"name"] for consumer in group[b"consumers"]])
                  for group in map(as_dict, full[b"groups"])]
        names = b"entries", b"last-generated-id", b"max-deleted-entry-id", b"entries-added"
        found[key] = (*map(full.get, names), groups, full.get(b"idmp-maxsize", 100), full.get(b"iids-tracked", 0))
    wire.close()
    return found

"""What the differential test does not reach: large and damaged HyperLogLogs, replicas, and the edges of the map."""
import random

import pytest

from support import OK, Error
from support.datasets import contents
from support.replicas import NO_DELAY, catch_up, follow

CORRUPT = Error("INVALIDOBJ Corrupted HLL object detected")
STALE_SPARSE = b"HYLL\x01" + bytes(10) + b"\x80"


def test_a_growing_hyperloglog_has_redis_s_bytes(wire, start_peer):
    commands = []
    for start in [*range(0, 2500, 100), *range(2500, 40_000, 7500)]:
        commands += [("PFADD", "h", *range(start, start + (100 if start < 2500 else 7500))), ("GET", "h"),
                     ("PFCOUNT", "h"), ("GET", "h"), ("PFADD", "g", -start), ("PFMERGE", "g", "h"), ("GET", "g")]
    commands += [("PFDEBUG", "GETREG", "g"), ("PFCOUNT", "g", "h", "absent")]
    assert wire.pipeline(commands) == start_peer("redis7").wire().pipeline(commands)
    assert wire.call("PFSELFTEST") == OK


@pytest.mark.parametrize("runs", [b"", b"\x7f", b"\x7f\xfe", b"\x7f\xff\x80", b"\x7f\xff" * 70_000], ids=len)
def test_damaged_runs_are_refused(wire, runs):
    wire.call("SET", "h", STALE_SPARSE + runs)
    commands = [("PFCOUNT", "h"), ("PFCOUNT", "h", "h"), ("PFMERGE", "g", "h"), ("PFDEBUG", "TODENSE", "h"),
                ("PFADD", "h", *range(9000))]
    assert wire.pipeline(commands) == [CORRUPT] * len(commands)
    assert wire.call("GET", "h") == STALE_SPARSE + runs and wire.call("EXISTS", "g") == 0


@pytest.mark.parametrize("ebb_leads", [True, False])
def test_replicas_get_the_same_bytes(ebb, start_peer, ebb_leads):
    peer = start_peer("redis7", *NO_DELAY)
    primary, replica = (ebb, peer) if ebb_leads else (peer, ebb)
    follow(replica, primary)
    primary.wire().pipeline([("PFADD", "h", *range(50)), ("PFCOUNT", "h"), ("PFMERGE", "g", "h"),
                             ("PFDEBUG", "TODENSE", "g"), ("GEOADD", "p", 13.4, 38.1, "a", 15.1, 37.5, "b"),
                             ("GEORADIUS", "p", 15, 37, 200, "km", "STOREDIST", "near")])
    catch_up(primary, replica)
    assert contents(replica) == contents(primary) and len(contents(replica)) == 4
    assert replica.wire().call("PFCOUNT", "g") == 50


def test_searches_at_the_edges_of_the_map_are_redis_s(wire, start_peer):
    draw = random.Random(1)

    def point():
        return (draw.choice([180, -180, draw.uniform(-180, 180), draw.uniform(179, 180), draw.uniform(-180, -179)]),
                draw.choice([draw.uniform(-85, 85), draw.uniform(-1, 1), draw.uniform(84, 85.05)]))
    commands = [("GEOADD", "p", *point(), n) for n in range(1500)]
    for _ in range(150):
        size = [10 ** draw.uniform(0, 4.5) for _ in range(2)]
        area = draw.choice([("BYRADIUS", size[0]), ("BYBOX", *size)])
        commands.append(("GEOSEARCH", "p", "FROMLONLAT", *point(), *area, "km", "COUNT", 40, "ANY", "WITHDIST"))
    assert wire.pipeline(commands) == start_peer("redis").wire().pipeline(commands)


def test_searches_in_polygons_are_valkey_s(wire, start_peer):
    draw = random.Random(1)
    commands = [("GEOADD", "p", draw.uniform(-30, 30), draw.uniform(20, 60), n) for n in range(1500)]
    for _ in range(100):
        reach, count = 10 ** draw.uniform(0, 1.3), draw.randint(2, 8)
        vertices = [middle + draw.uniform(-reach, reach) for middle in (draw.uniform(-9, 9), 40) * count]
        polygon = ("BYPOLYGON", count + (draw.random() < 0.05), *vertices)
        more = draw.choice([(), (), ("ASC",), ("COUNT", 5), ("FROMMEMBER", 1), ("BYRADIUS", 1, "m")])
        commands += [("GEOSEARCH", "p", *polygon, *more, "WITHDIST"), ("GEOSEARCHSTORE", "q", "p", *polygon, *more)]
    assert wire.pipeline(commands) == start_peer("valkey").wire().pipeline(commands)


def test_a_polygon_may_span_the_map_and_redis_gets_its_result(ebb, wire, start_peer):
    replica = follow(start_peer("redis", *NO_DELAY), ebb)
    wire.call("GEOADD", "p", -170, 82, "west", 0, 82, "middle", 170, 82, "east", 0, 0, "outside")
    for edge in 175, 180:
        ring = ("BYPOLYGON", 4, -edge, 80, edge, 80, edge, 85, -edge, 85)
        assert wire.call("GEOSEARCHSTORE", f"north:{edge}", "p", *ring) == 3
    catch_up(ebb, replica)
    assert contents(replica) == contents(ebb)

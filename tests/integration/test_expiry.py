"""Deadlines: their commands, the three strategies that reclaim keys, and steps of the system clock."""
import time

import pytest

from support import OK, Error, wait_until
from support.clocks import faked_clock

FAR_S = 4_000_000_000
HOUR_S = 3600
DAY_S = 24 * HOUR_S


def server_ms(wire):
    seconds, microseconds = wire.call("TIME")
    return int(seconds) * 1000 + int(microseconds) // 1000


def let_pass(wire, duration_ms):
    end_ms = server_ms(wire) + duration_ms
    wait_until(lambda: server_ms(wire) > end_ms)


def test_conditions(wire):
    wire.call("SET", "k", 1)
    for offset, conditions, applies in [(5, "XX", 0), (5, "GT", 0), (5, "LT", 1), (6, "NX", 0), (5, "GT", 0),
                                        (5, "LT", 0), (6, "XX GT", 1), (4, "XX LT", 1)]:
        assert wire.call("EXPIREAT", "k", FAR_S + offset, *conditions.split()) == applies, (offset, conditions)
    assert wire.call("EXPIRETIME", "k") == FAR_S + 4
    assert wire.call("EXPIRE", "k", 1, "NX", "GT") == Error(
        "ERR NX and XX, GT or LT options at the same time are not compatible")
    assert wire.call("EXPIRE", "k", 1, "soon") == Error("ERR Unsupported option soon")


def test_units_and_rounding(wire):
    commands = [("SET", "k", 1, "PX", 1500), ("PTTL", "k"), ("TTL", "k"), ("PEXPIRE", "k", 1499), ("TTL", "k"),
                ("PERSIST", "k"), ("TTL", "k"), ("TTL", "absent"), ("EXPIRE", "absent", 1)]
    assert wire.pipeline([("MULTI",), *commands, ("EXEC",)])[-1] == [OK, 1500, 2, 1, 1, 1, -1, -2, 0]


def test_far_deadlines_are_kept_or_refused_but_never_wrap(wire):
    wire.call("SET", "k", 1)
    for command, amount in ("EXPIRE", 2**63 // 1000), ("EXPIRE", -2**62), ("PEXPIRE", 2**63 - 1), ("EXPIREAT", 2**62):
        assert wire.call(command, "k", amount) == Error(f"ERR invalid expire time in '{command.lower()}' command")
    assert wire.pipeline([("PEXPIREAT", "k", 2**62), ("PEXPIRETIME", "k")]) == [1, 2**62]
    assert wire.call("PEXPIREAT", "k", 2**63 - 1) == 1
    assert wire.call("EXPIRETIME", "k") == 2**63 // 1000 + 1


def test_a_deadline_in_the_past_deletes(wire):
    for command in "EXPIRE k 0", f"PEXPIREAT k {-2**63}", "GETEX k EXAT 1", "SET k 2 PXAT 1":
        assert wire.pipeline([("SET", "k", 1), command.split(), ("DBSIZE",)])[-1] == 0, command


@pytest.mark.parametrize("strategy", ["exact", "sampled"])
def test_untouched_keys_are_reclaimed(start_ebb, strategy):
    ebb = start_ebb("--expire-strategy", strategy, "--notify-keyspace-events", "Ex")
    wire, listener = ebb.wire(), ebb.wire()
    listener.call("SUBSCRIBE", "__keyevent@0__:expired")
    keys = [b"%d" % i for i in range(500)]
    wire.pipeline([("SET", "lasting", 1), *(("SET", key, 1, "PX", 20) for key in keys)])
    assert sorted(listener.read()[2] for _ in keys) == sorted(keys)
    assert wire.call("DBSIZE") == 1
    assert ebb.client().info("stats")["expired_keys"] == len(keys)


def test_exact_finds_the_few_due_keys_among_many(wire):
    wire.pipeline(("SET", i, 1, "EX", HOUR_S) for i in range(20000))
    wire.pipeline(("PEXPIRE", i, 20) for i in range(0, 20000, 1000))
    wait_until(lambda: wire.call("DBSIZE") == 19980)


def test_lazy_keeps_a_due_key_until_it_is_touched_but_never_shows_it(start_ebb):
    wire = start_ebb("--expire-strategy", "lazy").wire()
    probes = [("GET {}", None), ("EXISTS {}", 0), ("TTL {}", -2), ("PERSIST {}", 0), ("EXPIRE {} 100", 0),
              ("DEL {}", 0), ("STRLEN {}", 0), ("MOVE {} 1", 0), ("COPY {} other", 0), ("SET {} 1 XX", None),
              ("RENAME {} other", Error("ERR no such key")), ("OBJECT ENCODING {}", None)]
    wire.pipeline(("SET", i, 5, "PX", 1) for i in range(len(probes) + 1))
    let_pass(wire, 250)
    assert wire.pipeline([("KEYS", "*"), ("RANDOMKEY",)]) == [[], None]
    assert wire.call("DBSIZE") == len(probes) + 1
    for i, (command, reply) in enumerate(probes):
        assert wire.call(*command.format(i).split()) == reply, command
    assert wire.pipeline([("INCR", len(probes)), ("TTL", len(probes)), ("DBSIZE",)]) == [1, -1, 1]


class SteppedServer:
    """A server whose wall clock, and no other, is set off from the machine's by libfaketime."""

    def __init__(self, start_ebb, path, flags):
        self.path = path
        path.write_text("+0")
        self.ebb = start_ebb(*flags, env=faked_clock(FAKETIME_TIMESTAMP_FILE=str(path), FAKETIME_NO_CACHE="1"))
        self.wire = self.ebb.wire()

    def set_offset(self, offset_s):
        draft = self.path.with_suffix(".new")
        draft.write_text(f"{offset_s:+}")
        draft.replace(self.path)
        wait_until(lambda: abs(server_ms(self.wire) / 1000 - time.time() - offset_s) < 60)


@pytest.fixture
def start_stepped(start_ebb, tmp_path):
    return lambda *flags: SteppedServer(start_ebb, tmp_path / "offset", flags)


def test_follow_obeys_the_wall_clock(start_stepped):
    server = start_stepped()
    wire = server.wire
    wire.pipeline([("SET", "hour", 1, "EX", HOUR_S), ("SET", "week", 1, "EX", 7 * DAY_S)])
    deadline_ms = wire.call("PEXPIRETIME", "week")
    server.set_offset(DAY_S)
    wait_until(lambda: wire.call("DBSIZE") == 1)
    assert wire.call("TTL", "week") == pytest.approx(6 * DAY_S, abs=60)
    server.set_offset(-DAY_S)
    wait_until(lambda: wire.call("TTL", "week") == pytest.approx(8 * DAY_S, abs=60))
    assert wire.call("PEXPIRETIME", "week") == deadline_ms
    assert server.ebb.client().info()["clock_steps"] >= 2
    assert "clock" in server.ebb.log()


@pytest.mark.parametrize("strategy", ["exact", "sampled", "lazy"])
def test_no_expired_key_returns_when_the_clock_steps_back(start_stepped, strategy):
    server = start_stepped("--expire-strategy", strategy)
    wire = server.wire
    wire.pipeline(("SET", i, 1, "EX", HOUR_S) for i in range(100))
    server.set_offset(DAY_S)
    server.set_offset(0)
    assert wire.call("EXISTS", *range(100)) == 0
    wire.call("SET", "new", 1, "EX", HOUR_S)
    assert wire.call("TTL", "new") == pytest.approx(HOUR_S, abs=60)


@pytest.mark.parametrize("offset_s", [DAY_S, -DAY_S])
def test_hold_keeps_the_remaining_ttl(start_stepped, offset_s):
    server = start_stepped("--clock-step", "hold")
    wire = server.wire
    wire.call("SET", "k", 1, "EX", HOUR_S)
    server.set_offset(offset_s)
    now_s = server_ms(wire) // 1000
    assert wire.call("TTL", "k") == pytest.approx(HOUR_S, abs=60)
    assert wire.call("EXPIRETIME", "k") == pytest.approx(now_s + HOUR_S, abs=60)
    wire.call("EXPIREAT", "k", now_s + 2 * HOUR_S)
    assert wire.call("TTL", "k") == pytest.approx(2 * HOUR_S, abs=60)
    wire.call("PEXPIRE", "k", 10)
    wait_until(lambda: wire.call("DBSIZE") == 0)

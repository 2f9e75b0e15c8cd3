"""What the tests of rules, the audit and the tool share."""
import json
import shlex

from .wire import Error, OK

NASTY_PREFIX = b"<script>\x1b[2J\r\n\x00\xff\"'\\&*:"


def write_keys(wire, prefix: bytes, count: int, *options, value="v", start: int = 0) -> None:
    """SETs prefix0, prefix1 and so on."""
    for first in range(start, start + count, 1000):
        numbers = range(first, min(first + 1000, start + count))
        replies = wire.pipeline([("SET", prefix + b"%d" % i, value, *options) for i in numbers])
        assert set(replies) == {OK}


def read_deadlines(wire, prefix: bytes, count: int, start: int = 0) -> list:
    return wire.pipeline([("PEXPIRETIME", prefix + b"%d" % i) for i in range(start, start + count)])


def now_ms(wire) -> int:
    seconds, microseconds = wire.call("TIME")
    return int(seconds) * 1000 + int(microseconds) // 1000


def audit(wire, *arguments) -> dict:
    return json.loads(wire.call("EBB", "AUDIT", "JSON", *arguments))


def findings(report: dict, name: str, prefix=None) -> list:
    return [each for each in report["findings"] if each["id"] == name and prefix in (None, each["prefix"])]


def follow(wire, finding: dict) -> None:
    """Sends the finding's command as it is written."""
    wire.send_bytes(finding["command"].encode() + b"\r\n")
    reply = wire.read()
    assert not isinstance(reply, Error), reply


def tool_arguments(finding: dict) -> list:
    program, *arguments = shlex.split(finding["shell"])
    assert program == "ebb"
    return arguments

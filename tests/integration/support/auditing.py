"""What the tests of rules, the audit and the tool share."""
import json
import os
import subprocess

from .programs import EBB_TOOL
from .waiting import PATIENCE_S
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


def paste(line: str, **variables) -> str:
    """Runs a line in a plain shell that has `ebb` on its path, and returns what it printed."""
    environment = os.environ | {"PATH": f"{EBB_TOOL.parent}:{os.environ['PATH']}"} | variables
    result = subprocess.run(["sh", "-c", line], env=environment, stdin=subprocess.DEVNULL, capture_output=True,
                            text=True, timeout=4 * PATIENCE_S)
    assert result.returncode in (0, 3) and not result.stderr, (line, result.stderr)
    return result.stdout


def follow_steps(finding: dict, **variables) -> None:
    """Runs each of the finding's lines as it is printed, with --yes where it would only count."""
    for step in finding["steps"]:
        paste(step["line"] + (" --yes" if step["effect"] == "counts" else ""), **variables)

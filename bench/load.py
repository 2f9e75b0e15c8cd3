"""Drives ebb-load. `ebb-load --help` describes the fields, such as {next}, that a command may hold."""
import contextlib
import json
import os
import shlex
import statistics
import subprocess
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from . import ROOT, BenchError
from .server import Server

PROGRAM = os.environ.get("EBB_LOAD", str(ROOT / "build/ebb-load"))
NAME_BYTES = 14
KEY_BYTES = len("k:") + NAME_BYTES
PROBE_RATE = 5000
# A prime: stepping by it visits every name of a range once, in an order unlike that of their writing.
SCATTER = 1_000_003


@dataclass
class Flood:
    values: int
    misses: int
    errors: int
    elapsed_us: int
    longest_us: int

    @property
    def replies(self) -> int:
        return self.values + self.misses + self.errors


def _command_line(mode: str, server: Server, command: str = "", **options: int) -> list[str]:
    flags = [f"--{name}" if value is True else f"--{name}={value}"
             for name, value in ({"port": server.port} | options).items()]
    return [PROGRAM, mode, *flags, *["--memcached"] * server.is_memcached, *shlex.split(command)]


def _run(command_line: list[str], text: bytes = b"") -> Any:
    result = subprocess.run(command_line, input=text, capture_output=True)
    if result.returncode:
        raise BenchError(result.stderr.decode().strip())
    return json.loads(result.stdout)


def flood(server: Server, command: str, may_fail: bool = False, **options: int) -> Flood:
    result = Flood(**_run(_command_line("flood", server, command, **({"depth": 100} | options))))
    if result.errors and not may_fail:
        raise BenchError(f"{result.errors} requests were refused: {command[:60]}")
    return result


def per_cpu_second(server: Server, command: str, **options: int) -> float:
    """Thousands of requests for each second of the server's CPU time."""
    before_s = server.cpu_s()
    replies = flood(server, command, False, **({"connections": 50, "depth": 32} | options)).replies
    return replies / (server.cpu_s() - before_s) / 1000


def extra_cost(plain: Callable[[int], float], other: Callable[[int], float], turns: int) -> float:
    """By what percentage a request takes more CPU the other way. Each way takes a turn's number, from 1, and returns
    its rate. A shared machine's speed drifts by a third within seconds, so a small difference shows only between short
    turns that follow each other."""
    return 100 * (statistics.median(plain(turn) / other(turn) for turn in range(1, turns + 1)) - 1)


def set_command(server: Server, name: str, value_bytes: int, ttl_s: str = "") -> str:
    if server.is_memcached:
        return f"'set k:{name} 0 {ttl_s or 0} {value_bytes}' {{bytes:{value_bytes}}}"
    return f"SET k:{name} {{bytes:{value_bytes}}}" + (f" EX {ttl_s}" if ttl_s else "")


def get_command(server: Server, name: str) -> str:
    return f"'get k:{name}'" if server.is_memcached else f"GET k:{name}"


def replay(server: Server, accesses: bytes) -> float:
    """The percentage of misses over lines of "SIZE KEY"."""
    result = _run(_command_line("replay", server), accesses)
    return float(100 * result["misses"] / result["reads"])


def percentile(values: Sequence[float], percent: int) -> float:
    if not values:
        raise BenchError("nothing was measured")
    return sorted(values)[min(len(values) * percent // 100, len(values) - 1)]


@dataclass
class Waits:
    """What a reader saw, by the wall-clock time at which each request was due."""
    times_s: list[float] = field(default_factory=list)
    waits_ms: list[float] = field(default_factory=list)

    def between(self, start_s: float, end_s: float) -> list[float]:
        return [wait for at, wait in zip(self.times_s, self.waits_ms) if start_s <= at <= end_s]


@contextlib.contextmanager
def probe(server: Server, command: str = "GET absent", **options: int) -> Iterator[Waits]:
    """Reads at a steady rate during the block. The result is filled in at its end."""
    waits = Waits()
    with subprocess.Popen(_command_line("probe", server, command, rate=PROBE_RATE, **options),
                          stdout=subprocess.PIPE, bufsize=0) as process:
        assert process.stdout
        try:
            first_line = process.stdout.readline()
            yield waits
        except BaseException:
            process.kill()
            raise
        process.terminate()
        rest = process.stdout.read()
    if process.returncode:
        raise BenchError("the probe failed")
    result = json.loads(first_line + rest)
    waits.waits_ms = [wait_us / 1000 for wait_us in result["waits_us"]]
    waits.times_s = [result["start_us"] / 1e6 + index / PROBE_RATE for index in range(len(waits.waits_ms))]

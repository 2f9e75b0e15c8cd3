"""A running server, and what the kernel says of it."""
import contextlib
import ctypes
import os
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import redis

from . import MIB, BenchError
from .contenders import Contender

PATIENCE_S = 300


def wait_until(condition: Callable[[], object], pause_s: float = 0.005, patience_s: float = PATIENCE_S) -> None:
    deadline = time.monotonic() + patience_s
    while not condition():
        if time.monotonic() > deadline:
            raise BenchError(f"gave up waiting after {patience_s} s")
        time.sleep(pause_s)


def free_port() -> int:
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        return int(holder.getsockname()[1])


def private_bytes(pid: str) -> int:
    try:
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    except (FileNotFoundError, ProcessLookupError):
        return 0
    return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith("Private_"))


class Server:
    def __init__(self, contender: Contender, directory: Path, limit_bytes: int, flags: Sequence[object]) -> None:
        self.port = free_port()
        self.is_memcached = contender.product == "memcached"
        self._log = directory / "log"
        options: list[object]
        if self.is_memcached:
            options = ["-l", "127.0.0.1", "-p", self.port, "-t", 1, "-m", limit_bytes // MIB or 4096, "-u", "nobody"]
        else:
            options = ["--bind", "127.0.0.1", "--port", self.port, "--dir", directory, "--save", "",
                       "--maxmemory", limit_bytes, *contender.flags, *flags]
        self._command = [str(word) for word in (contender.program(), *options)]
        self._client = self.connect()

    def connect(self) -> Any:
        return redis.Redis("127.0.0.1", self.port, socket_timeout=PATIENCE_S)

    def launch(self) -> None:
        with open(self._log, "ab") as log:
            self._process = subprocess.Popen(self._command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        wait_until(self._is_ready)

    def _is_ready(self) -> bool:
        if self._process.poll() is not None:
            raise BenchError(f"the server ended: {self._log.read_text(errors='replace')[-500:]}")
        try:
            socket.create_connection(("127.0.0.1", self.port)).close()
            return self.is_memcached or bool(self._client.ping())
        except (ConnectionError, redis.ConnectionError):  # not listening yet, or still loading
            return False

    def kill(self) -> None:
        for child in self._children():
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(child), 9)
        self._client.connection_pool.disconnect()
        self._process.kill()
        self._process.wait()

    def call(self, *words: object) -> Any:
        return self._client.execute_command(*words)

    def log_tail(self) -> str:
        return self._log.read_text(errors="replace")[-1500:]

    def take_peak_bytes(self) -> int:
        """The highest RSS since the last call, without mapped files."""
        lines = Path(f"/proc/{self._process.pid}/status").read_text().splitlines()
        kib = {line.split(":")[0]: int(line.split()[1]) for line in lines if line.endswith("kB")}
        Path(f"/proc/{self._process.pid}/clear_refs").write_text("5")
        return (kib["VmHWM"] - kib["RssFile"]) * 1024

    def info(self, section: str, field: str) -> Any:
        return self._client.info(section)[field]

    def subscribe(self, channel: str) -> Any:
        subscription = self._client.pubsub()
        subscription.subscribe(channel)
        subscription.get_message(timeout=PATIENCE_S)
        return subscription

    def _children(self) -> list[str]:
        pid = self._process.pid
        return Path(f"/proc/{pid}/task/{pid}/children").read_text().split() if self._process.poll() is None else []

    def resident_bytes(self) -> int:
        """RSS, with the pages that a forked child does not share."""
        pages = int(Path(f"/proc/{self._process.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") + sum(map(private_bytes, self._children()))

    def cpu_s(self) -> float:
        """User and system time of all its threads."""
        clock = ctypes.c_int()
        if ctypes.CDLL(None).clock_getcpuclockid(self._process.pid, ctypes.byref(clock)):
            raise BenchError("the server ended")
        return time.clock_gettime(clock.value)

    def main_thread_cpu_s(self) -> float:
        pid = self._process.pid
        return int(Path(f"/proc/{pid}/task/{pid}/schedstat").read_text().split()[0]) / 1e9

    def children_cpu_s(self) -> float:
        """The same of its forked children that have ended."""
        fields = Path(f"/proc/{self._process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")

    @contextlib.contextmanager
    def watch_memory(self) -> Iterator[list[tuple[float, float]]]:
        """Fills a list with (seconds, resident bytes), every 20 ms and at the end."""
        readings: list[tuple[float, float]] = []
        start, done = time.monotonic(), threading.Event()

        def watch() -> None:
            for last in iter(lambda: done.wait(0.02), None):
                readings.append((time.monotonic() - start, self.resident_bytes()))
                if last:
                    return

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            yield readings
        finally:
            done.set()
            watcher.join()


def peak(readings: list[tuple[float, float]]) -> float:
    return max(size for _, size in readings)

"""One server process, Ebb or a peer, on a loopback port of its own."""
import contextlib
import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import redis

from .programs import EBB_SERVER
from .waiting import PATIENCE_S, wait_until
from .wire import Error, Wire

SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|SUMMARY): \w+Sanitizer|: runtime error: ")
# TEST_IO_THREADS=3 runs every test with that many, whatever the load and the cores.
IO_THREADS = os.environ.get("TEST_IO_THREADS")
THREAD_FLAGS = ["--io-threads", IO_THREADS, "--io-threads-always-active", "yes"] if IO_THREADS else []


def reserve_port():
    """A socket that is bound but never listens: the kernel gives its port to nobody else, yet a server can bind it."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder


class Server:
    """Runs `program [config] --port PORT --dir DIR flags...`, with env added to the environment."""

    def __init__(self, program, directory, flags=(), config=None, env=None, wrapper=()):
        self.program = program
        self.dir = directory
        self.flags = list(flags)
        self.config = config
        self.env = env or {}
        self.wrapper = list(wrapper)  # a command that execs the server, such as prlimit
        self.process = None
        self._port_holder = reserve_port()
        self.port = self._port_holder.getsockname()[1]
        self._output = directory.with_name(f"{directory.name}-{self.port}.log")
        self._connections = []

    @property
    def pid(self):
        return self.process.pid

    def start(self, wait=True):
        assert self.process is None
        config = [self.config] if self.config else []
        flags = [*THREAD_FLAGS, *self.flags] if self.program == EBB_SERVER else self.flags
        command = [*self.wrapper, self.program, *config, "--port", self.port, "--dir", self.dir, *flags]
        # The tests' own variables have the prefix of the server's options.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("EBB_")}
        with open(self._output, "ab") as output:
            self.process = subprocess.Popen([str(word) for word in command], cwd=self.dir, env=inherited | self.env,
                                            stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        if wait:
            wait_until(self._is_ready, "the server to answer")
        return self

    def _is_ready(self):
        assert self.process.poll() is None, f"the server ended with status {self.wait_for_exit()}:\n{self.log()}"
        try:
            wire = Wire(self.port)
        except ConnectionError:
            return False
        try:
            reply = wire.call("PING")
            return not (isinstance(reply, Error) and reply.text.startswith("LOADING"))
        except ConnectionError:
            return False
        finally:
            wire.close()

    def client(self, **options):
        """A new redis-py client."""
        client = redis.Redis(host="127.0.0.1", port=self.port, **({"socket_timeout": PATIENCE_S} | options))
        self._connections.append(client.connection_pool.disconnect)
        return client

    def wire(self, protocol=2):
        """A new bare connection."""
        wire = Wire(self.port, protocol)
        self._connections.append(wire.close)
        return wire

    def log(self):
        """All that the process has printed, over every start."""
        return self._output.read_text(errors="replace")

    def wait_for_exit(self):
        """The exit status of a server that was told to end, or is expected to."""
        process, self.process = self.process, None
        try:
            return process.wait(PATIENCE_S)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
            raise AssertionError(f"the server did not end:\n{self.log()}") from None

    def stop(self):
        """Sends SIGTERM, and checks that the server ends cleanly."""
        self.process.terminate()
        status = self.wait_for_exit()
        assert status == 0, f"the server ended with status {status}:\n{self.log()}"

    @contextlib.contextmanager
    def frozen(self):
        """The process is stopped during the block."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            wait_until(lambda: "State:\tT" in Path(f"/proc/{self.pid}/status").read_text())
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def kill(self):
        """Sends SIGKILL, and checks that the server had not already crashed."""
        self.process.kill()
        status = self.wait_for_exit()
        assert status in (0, -signal.SIGKILL), f"the server ended with status {status}:\n{self.log()}"

    def restart(self, *flags, kill=False):
        """Starts again on the same port and directory, with the same flags unless others are given."""
        if self.process is not None:
            self.kill() if kill else self.stop()
        self.flags = list(flags) or self.flags
        return self.start()

    def finish(self, kill=False):
        """Ends the server if it runs, and fails if it crashed or a sanitizer reported."""
        for close in self._connections:
            close()
        try:
            if self.process is not None:
                self.kill() if kill else self.stop()
        finally:
            self._port_holder.close()
        assert not SANITIZER_REPORT.search(self.log()), self.log()

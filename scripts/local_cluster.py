"""Usage: local_cluster.py SERVER DIRECTORY [--name value...]. Runs three primaries and three replicas until Ctrl-C."""
import contextlib
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

PORTS = range(7001, 7007)
PRIMARIES = 3
SLOTS = 16384
DASHBOARD_OFFSET = 1000
PATIENCE_S = 60


def ask(port: int, command: str) -> str:
    """A reply that is one line or one string; empty while the node does not listen."""
    try:
        with socket.create_connection(("127.0.0.1", port), PATIENCE_S) as link, link.makefile("rb") as replies:
            link.sendall(command.encode() + b"\r\n")
            line = replies.readline().strip()
            return (replies.read(int(line[1:])) if line.startswith(b"$") else line).decode()
    except ConnectionError:
        return ""


class LocalCluster:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.processes: dict[int, subprocess.Popen[bytes]] = {}

    def start(self, server: str, port: int, flags: list[str]) -> None:
        home = self.directory / str(port)
        home.mkdir(parents=True, exist_ok=True)
        with open(home / "log", "ab") as log:
            self.processes[port] = subprocess.Popen(
                [server, "--port", str(port), "--http-port", str(port + DASHBOARD_OFFSET), "--dir", str(home),
                 "--cluster-enabled", "yes", "--cluster-node-timeout", "3000", *flags],
                stdout=log, stderr=log, start_new_session=True)
        # By its process id, so that no other server on this port is ever told to join.
        self.wait_until(lambda: f"process_id:{self.processes[port].pid}\r" in ask(port, "INFO server"))

    def wait_until(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            for port, process in self.processes.items():
                if process.poll() is not None:
                    sys.exit(f"The node on port {port} has ended: see {self.directory}/{port}/log")
            if time.monotonic() > deadline:
                sys.exit(f"The cluster has not come up: see the logs in {self.directory}")
            time.sleep(0.1)

    def join(self) -> None:
        for index, port in enumerate(PORTS):
            ask(port, f"CLUSTER SET-CONFIG-EPOCH {index + 1}")
            if index < PRIMARIES:
                ask(port, f"CLUSTER ADDSLOTSRANGE {SLOTS * index // PRIMARIES} {SLOTS * (index + 1) // PRIMARIES - 1}")
            for earlier in PORTS[:index]:
                ask(port, f"CLUSTER MEET 127.0.0.1 {earlier}")
        for primary, replica in zip(PORTS, PORTS[PRIMARIES:]):
            self.wait_until(lambda: ask(replica, f"CLUSTER REPLICATE {ask(primary, 'CLUSTER MYID')}") == "+OK")

    def stop(self) -> None:
        for process in self.processes.values():
            process.terminate()
        for process in self.processes.values():
            process.wait()


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    cluster = LocalCluster(Path(sys.argv[2]))
    try:
        for port in PORTS:
            cluster.start(sys.argv[1], port, sys.argv[3:])
        if "cluster_known_nodes:1\r" in ask(PORTS[0], "CLUSTER INFO"):
            cluster.join()
        cluster.wait_until(lambda: all("cluster_state:ok" in ask(port, "CLUSTER INFO") for port in PORTS))
        print(f"The cluster is up on ports {PORTS[0]} to {PORTS[-1]}. Try: redis-cli -c -p {PORTS[0]}\n"
              f"Its nodes are listed at http://127.0.0.1:{PORTS[0] + DASHBOARD_OFFSET}/. Ctrl-C stops it.", flush=True)
        signal.pause()
    finally:
        cluster.stop()


with contextlib.suppress(KeyboardInterrupt):
    main()

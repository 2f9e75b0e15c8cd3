"""Real processes in network namespaces, cut off and killed. It needs root and a quiet machine, as it checks times:

    EBB_CLUSTER_LONG=1 ./dev test -k partitions -n 0 -s
"""
import contextlib
import ctypes
import os
import shutil
import subprocess
import time

import pytest

from support import EBB_SERVER, OK, Error, Wire, wait_until
from support.clusters import SLOTS

NODE_TIMEOUT_S = 4
PORT = 6379
NETWORK_NAMESPACE = 0x40000000

pytestmark = pytest.mark.skipif(not os.environ.get("EBB_CLUSTER_LONG") or os.geteuid() or not shutil.which("ip"),
                                reason="needs EBB_CLUSTER_LONG, root and iproute2")


def ip(command):
    subprocess.run(["ip", *command.split()], check=True)


@contextlib.contextmanager
def inside(namespace):
    """Sockets that are opened during the block belong to the namespace."""
    def enter(handle):
        assert ctypes.CDLL(None).setns(handle.fileno(), NETWORK_NAMESPACE) == 0

    with open("/proc/thread-self/ns/net") as home, open(f"/run/netns/{namespace}") as away:
        enter(away)
        try:
            yield
        finally:
            enter(home)


class Machine:
    """One node, plugged into the switch. Its clients are on the same machine, and so reach it during a partition."""

    def __init__(self, switch, index, directory, cleanup):
        self.switch, self.name, self.plug = switch, f"{switch}-{index}", f"plug{index}"
        self.address = f"10.0.0.{index + 1}"
        self.dir = directory / str(index)
        self.dir.mkdir()
        ip(f"netns add {self.name}")
        cleanup.callback(ip, f"netns delete {self.name}")
        ip(f"-n {switch} link add {self.plug} type veth peer name wire netns {self.name}")
        ip(f"-n {self.name} address add {self.address}/24 dev wire")
        for device in "lo", "wire":
            ip(f"-n {self.name} link set {device} up")
        self.plug_in()
        self.start()
        cleanup.callback(self.kill)

    def plug_in(self):
        ip(f"-n {self.switch} link set {self.plug} master bridge up")

    def cut_off(self):
        """Packets vanish, and neither side is told."""
        ip(f"-n {self.switch} link set {self.plug} nomaster")

    def start(self):
        with inside(self.name):
            self.process = subprocess.Popen(
                [EBB_SERVER, "--bind", "*", "--protected-mode", "no", "--dir", self.dir, "--logfile", "log",
                 "--save", "", "--cluster-enabled", "yes", "--cluster-node-timeout", str(NODE_TIMEOUT_S * 1000)])
        wait_until(lambda: not isinstance(self.call("PING"), Error))

    def kill(self):
        self.process.kill()
        self.process.wait()

    def call(self, *command):
        try:
            with inside(self.name), contextlib.closing(Wire(PORT)) as wire:
                return wire.call(*command)
        except ConnectionError as error:
            return Error(str(error))


@pytest.fixture
def machines(tmp_path, cleanup):
    switch = f"ebb-{os.getpid()}"
    if subprocess.run(["ip", "netns", "add", switch]).returncode:
        pytest.skip("network namespaces are not permitted here")
    cleanup.callback(ip, f"netns delete {switch}")
    ip(f"-n {switch} link add name bridge up type bridge")
    machines = [Machine(switch, index, tmp_path, cleanup) for index in range(6)]
    for index, machine in enumerate(machines[:3]):
        assert machine.call("CLUSTER", "ADDSLOTSRANGE", SLOTS * index // 3, SLOTS * (index + 1) // 3 - 1) == OK
    for machine in machines[1:]:
        assert machine.call("CLUSTER", "MEET", machines[0].address, PORT) == OK
    for primary, replica in zip(machines, machines[3:]):
        wait_until(lambda: replica.call("CLUSTER", "REPLICATE", primary.call("CLUSTER", "MYID")) == OK)
    return machines


def wait_for_calm(machines):
    def is_calm(machine):
        nodes = machine.call("CLUSTER", "NODES")
        return (b"fail" not in nodes and nodes.count(b"slave") == 3 and b"link_status:down" not in machine.call("INFO")
                and b"cluster_state:ok" in machine.call("CLUSTER", "INFO"))
    wait_until(lambda: all(map(is_calm, machines)))
    time.sleep(2 * NODE_TIMEOUT_S)  # for which voters help no second replica of one primary


def test_failover_after_partitions_and_kills(machines):
    old, heir = machines[0], machines[3]
    for fault in "cut off", "killed", "cut off", "killed":
        wait_for_calm(machines)
        assert old.call("SET", "b", fault) == OK
        wait_until(lambda: heir.call("INFO", "keyspace").count(b"keys=1"))
        start_s = time.monotonic()
        old.cut_off() if fault == "cut off" else old.kill()
        last_write_s = start_s
        while heir.call("SET", "b", "new") != OK:
            if old.call("SET", "b", "stale") == OK:
                last_write_s = time.monotonic()
            assert time.monotonic() - start_s < NODE_TIMEOUT_S + 2
            time.sleep(0.01)
        print(f"{fault}: last write at {last_write_s - start_s:.2f} s, replaced at {time.monotonic() - start_s:.2f} s")
        assert isinstance(old.call("SET", "b", "stale"), Error)
        old.plug_in() if fault == "cut off" else old.start()
        wait_until(lambda: old.call("SET", "b", "stale").text.startswith("MOVED"))
        assert heir.call("GET", "b") == b"new"
        old, heir = heir, old

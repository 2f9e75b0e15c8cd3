"""Clusters of real servers on loopback, and a client that follows their redirections."""
import binascii
import subprocess
import threading
from dataclasses import dataclass

from .programs import PEERS
from .waiting import PATIENCE_S, wait_until
from .wire import OK, Error, Wire

SLOTS = 16384
CLIS = {"redis": PEERS / "redis/bin/redis-cli", "valkey": PEERS / "valkey/bin/valkey-cli"}


def slot_of(key):
    key = key.encode() if isinstance(key, str) else key
    tag, closing, _ = key.partition(b"{")[2].partition(b"}")
    return binascii.crc_hqx(tag if tag and closing else key, 0) % SLOTS


def ask(server, *arguments):
    """One command on a connection of its own, so that it works across restarts."""
    wire = Wire(server.port)
    try:
        return wire.call(*arguments)
    finally:
        wire.close()


def fields_of(server, *command):
    return dict(line.split(":", 1) for line in ask(server, *command).decode().splitlines() if ":" in line)


def id_of(server):
    return ask(server, "CLUSTER", "MYID").decode()


def address_of(server):
    return f"127.0.0.1:{server.port}"


@dataclass
class Member:
    flags: set
    primary: str
    slots: list


def members_of(server):
    """CLUSTER NODES, by id, without the flag `myself`."""
    lines = (line.split() for line in ask(server, "CLUSTER", "NODES").decode().splitlines())
    return {words[0]: Member(set(words[2].split(",")) - {"myself"}, words[3], words[8:]) for words in lines}


def is_primary(server):
    return ask(server, "ROLE")[0] == b"master"


def is_in_sync(replica):
    return fields_of(replica, "INFO", "replication").get("master_link_status") == "up"


def wait_for_agreement(servers):
    """Until each is up, knows the same sound nodes in the same roles, and, if it is a replica, is in sync."""
    def do_agree():
        views = [members_of(server) for server in servers]
        return (all(view == views[0] for view in views) and len(views[0]) == len(servers)
                and all(member.flags <= {"master", "slave"} for member in views[0].values())
                and all(fields_of(server, "CLUSTER", "INFO")["cluster_state"] == "ok" for server in servers)
                and all(is_primary(server) or is_in_sync(server) for server in servers))
    wait_until(do_agree, "the nodes to agree", 2 * PATIENCE_S)


def meet(newcomer, member):
    assert ask(newcomer, "CLUSTER", "MEET", "127.0.0.1", member.port, member.bus_port) == OK


def replicate(replica, primary):
    wait_until(lambda: ask(replica, "CLUSTER", "REPLICATE", id_of(primary)) == OK)


def join(servers, primaries):
    """The first `primaries` share the slots, and the others follow them in turn."""
    for index, server in enumerate(servers):
        assert ask(server, "CLUSTER", "SET-CONFIG-EPOCH", index + 1) == OK
        if index < primaries:
            first, end = SLOTS * index // primaries, SLOTS * (index + 1) // primaries
            assert ask(server, "CLUSTER", "ADDSLOTSRANGE", first, end - 1) == OK
        for earlier in servers[:index]:
            meet(server, earlier)
    for index in range(primaries, len(servers)):
        replicate(servers[index], servers[index % primaries])
    wait_for_agreement(servers)
    return servers


def fail_over(replica):
    """A planned one. It is asked for again if a slow machine lets it time out."""
    def has_succeeded():
        try:
            return wait_until(lambda: is_primary(replica), timeout_s=6)
        except AssertionError:
            return False
    wait_until(lambda: ask(replica, "CLUSTER", "FAILOVER") == OK and has_succeeded(), "the failover")


def open_slot(slot, source, target):
    assert ask(target, "CLUSTER", "SETSLOT", slot, "IMPORTING", id_of(source)) == OK
    assert ask(source, "CLUSTER", "SETSLOT", slot, "MIGRATING", id_of(target)) == OK


def migrate(source, target, *keys):
    return ask(source, "MIGRATE", "127.0.0.1", target.port, "", 0, PATIENCE_S * 1000, "KEYS", *keys)


def close_slot(slot, source, target):
    """Moves the keys that are left, and hands the slot over."""
    while keys := ask(source, "CLUSTER", "GETKEYSINSLOT", slot, 100):
        assert not isinstance(reply := migrate(source, target, *keys), Error), reply
    for server in target, source:
        # A source that hears of the loss of its last slot first is a replica by now.
        assert ask(server, "CLUSTER", "SETSLOT", slot, "NODE", id_of(target)) == OK or not is_primary(server)


def run_cli(name, *arguments, stdin="yes\n"):
    result = subprocess.run([CLIS[name], "--cluster", *map(str, arguments), "--cluster-yes"], input=stdin, text=True,
                            capture_output=True, timeout=4 * PATIENCE_S)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr
    return result.stdout


class Router:
    """Sends each command where its first argument, a key, belongs. `servers` may change meanwhile."""

    def __init__(self, servers):
        self.servers = servers
        self.ports = {}
        self.wires = {}
        self.turn = 0

    def send(self, port, *commands):
        try:
            if port not in self.wires:
                self.wires[port] = Wire(port)
            return self.wires[port].pipeline(commands)[-1]
        except OSError as error:
            if port in self.wires:
                self.wires.pop(port).close()
            return Error(f"LOST {error}")

    def try_call(self, *command):
        """An error that starts with LOST leaves open whether the command ran."""
        slot = slot_of(command[1])
        self.turn += 1
        reply = self.send(self.ports.get(slot) or self.servers[self.turn % len(self.servers)].port, command)
        for _ in range(5):
            if not isinstance(reply, Error) or reply.text.split()[0] not in ("MOVED", "ASK"):
                break
            port = int(reply.text.rsplit(":", 1)[1])
            if reply.text.startswith("MOVED"):
                self.ports[slot] = port
            reply = self.send(port, *([["ASKING"]] if reply.text.startswith("ASK") else []), command)
        if isinstance(reply, Error):
            self.ports.pop(slot, None)
        return reply

    def call(self, *command):
        return wait_until(lambda: not isinstance(reply := self.try_call(*command), Error) and [reply], command)[0]

    def close(self):
        for wire in self.wires.values():
            wire.close()


class Writer(threading.Thread):
    """Adds numbers to sets all over the cluster. On leaving the block it checks that each acknowledged one is there."""

    def __init__(self, servers, keys=300, pause_s=0.002):
        super().__init__()
        self.router = Router(servers)
        self.acknowledged = {f"written:{index}": set() for index in range(keys)}
        self.pause_s = pause_s
        self.done = threading.Event()

    def run(self):
        keys, number = list(self.acknowledged), 0
        while not self.done.wait(self.pause_s) or number < len(keys):
            number += 1
            if self.router.try_call("SADD", keys[number % len(keys)], number) == 1:
                self.acknowledged[keys[number % len(keys)]].add(b"%d" % number)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, kind, *_):
        self.done.set()
        self.join()
        if kind is None:
            assert any(self.acknowledged.values())
            for key, numbers in self.acknowledged.items():
                assert numbers - set(self.router.call("SMEMBERS", key)) == set(), key
        self.router.close()

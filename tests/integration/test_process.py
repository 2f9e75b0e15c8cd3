"""Starting, listening and stopping."""
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys

import pytest
import redis

from support import EBB_SERVER, Error, Status, wait_until

FULL = Error("ERR max number of clients reached")


def test_a_daemon_is_ready_when_its_parent_ends(start_ebb, tmp_path):
    pidfile = tmp_path / "ebb.pid"
    server = start_ebb("--daemonize", "yes", "--pidfile", pidfile, wait=False)
    assert server.wait_for_exit() == 0
    pid = int(pidfile.read_text())
    try:
        assert server.client().info("server")["process_id"] == pid
        second = start_ebb("--daemonize", "yes", "--pidfile", pidfile, "--port", server.port, wait=False)
        assert second.wait_for_exit() == 1 and "Address already in use" in second.log()
        assert int(pidfile.read_text()) == pid
    finally:
        os.kill(pid, signal.SIGTERM)
    wait_until(lambda: not pidfile.exists())


def test_systemd_is_told(start_ebb, tmp_path, cleanup):
    manager = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    manager.bind(str(tmp_path / "notify"))
    manager.settimeout(30)
    server = start_ebb("--supervised", "systemd", "--daemonize", "yes", env={"NOTIFY_SOCKET": manager.getsockname()})
    assert b"READY=1" in manager.recv(200)
    server.stop()
    assert b"STOPPING=1" in manager.recv(200)


def test_shutdown_and_signals(start_ebb):
    server = start_ebb()
    wire = server.wire()
    server.process.send_signal(signal.SIGHUP)
    assert wire.call("SHUTDOWN", "SAVE", "NOSAVE") == Error("ERR syntax error")
    wire.send("SHUTDOWN", "NOSAVE")
    assert wire.is_closed() and server.wait_for_exit() == 0
    server.start().process.send_signal(signal.SIGINT)
    assert server.wait_for_exit() == 0


def test_a_unix_socket_replaces_only_an_abandoned_one(start_ebb, tmp_path):
    path = tmp_path / "ebb.sock"
    server = start_ebb("--unixsocket", path, "--unixsocketperm", "700").restart(kill=True)
    assert start_ebb("--unixsocket", path, wait=False).wait_for_exit() == 1
    assert redis.Redis(unix_socket_path=str(path)).client_list()[-1]["flags"] == "U"
    assert path.stat().st_mode & 0o777 == 0o700
    server.stop()
    assert not path.exists()
    path.write_text("precious")
    assert start_ebb("--unixsocket", path, wait=False).wait_for_exit() == 1
    assert path.read_text() == "precious"


def test_ipv6(ebb):
    if "Listening on ::1" not in ebb.log():
        pytest.skip("the machine has no IPv6 loopback")
    assert redis.Redis(host="::1", port=ebb.port).client_info()["laddr"] == f"[::1]:{ebb.port}"


def test_maxclients(wire, ebb):
    wait_until(lambda: b"connected_clients:1\r" in wire.call("INFO", "clients"))
    wire.call("CONFIG", "SET", "maxclients", 1)
    assert ebb.wire().read() == FULL
    assert b"rejected_connections:1\r" in wire.call("INFO", "stats")


def test_running_out_of_descriptors_harms_nobody(ebb, wire):
    resource.prlimit(ebb.pid, resource.RLIMIT_NOFILE, (40, 40))
    crowd = [ebb.wire() for _ in range(60)]
    assert crowd[-1].read() == FULL
    assert wire.call("PING") == Status("PONG")
    for member in crowd:
        member.close()
    wait_until(lambda: b"connected_clients:1\r" in wire.call("INFO", "clients"))
    assert ebb.client().ping()


# In a network of its own, whose loopback device also has an address that is not a loopback one.
VISIT = """
import fcntl, socket, struct, subprocess, sys
SET_FLAGS, SET_ADDRESS, UP = 0x8914, 0x8916, 1
control = socket.socket()
fcntl.ioctl(control, SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
fcntl.ioctl(control, SET_ADDRESS, struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton("192.0.2.1")))
server = subprocess.Popen([*sys.argv[1:], "--bind", "192.0.2.1", "--port", "7000"], stdout=subprocess.PIPE, text=True)
try:
    next(line for line in server.stdout if "Ready" in line)
    visitor = socket.create_connection(("192.0.2.1", 7000), timeout=30)
    visitor.send(b"PING\\r\\n")
    print(visitor.recv(500).decode())
finally:
    server.kill()
"""


@pytest.mark.parametrize("flags, reply", [
    ([], "-DENIED"), (["--protected-mode", "no"], "+PONG"), (["--requirepass", "word"], "-NOAUTH")])
def test_protected_mode(tmp_path, flags, reply):
    isolate = ["unshare", "--map-root-user", "--net"]
    if not shutil.which("unshare") or subprocess.run([*isolate, "true"], capture_output=True).returncode:
        pytest.skip("network namespaces are not available")
    command = [*isolate, sys.executable, "-c", VISIT, EBB_SERVER, "--dir", tmp_path, *flags]
    assert subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.startswith(reply)

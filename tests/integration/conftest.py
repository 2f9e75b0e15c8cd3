"""Fixtures that start real servers. A test fails if one of its servers crashed or a sanitizer reported."""
import contextlib
import os
import re
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import EBB_SERVER, EBB_TOOL, Server, find_peer
from support.clusters import join
from support.server import SANITIZER_REPORT, reserve_port
from support.waiting import PATIENCE_S


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    """In CI, a peer or a client library that is missing is a failure."""
    report = (yield).get_result()
    if os.environ.get("CI") and report.skipped and re.search("not (installed|on PATH)", str(report.longrepr)):
        report.outcome = "failed"


@pytest.fixture
def cleanup():
    """An ExitStack that unwinds after the test."""
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def start_server(tmp_path, cleanup):
    def start(program, flags, kill, dir=None, wait=True, **options):
        server = Server(program, dir or Path(tempfile.mkdtemp(prefix="data", dir=tmp_path)), flags, **options)
        cleanup.callback(server.finish, kill)
        return server.start(wait)
    return start


@pytest.fixture
def start_ebb(start_server):
    """start_ebb("--maxmemory", "8mb", dir=, config=, env=, wrapper=, wait=) returns a running Server."""
    return lambda *flags, **options: start_server(EBB_SERVER, flags, kill=False, **options)


@pytest.fixture
def start_peer(start_server, tmp_path):
    """start_peer(name, ...) is start_ebb for "valkey", "redis" or "redis7". It skips the test if that is absent."""
    def start(name, *flags, **options):
        program = find_peer(name, tmp_path)
        if program is None:
            pytest.skip(f"{name} is not installed")
        return start_server(program, ("--bind", "127.0.0.1", *flags), kill=True, **options)
    return start


@pytest.fixture
def ebb(start_ebb):
    """A fresh server with default settings."""
    return start_ebb()


@pytest.fixture
def client(ebb):
    return ebb.client()


@pytest.fixture
def wire(ebb):
    return ebb.wire()


@pytest.fixture
def free_port(cleanup):
    """free_port() is a loopback port kept for this test. Its server must set SO_REUSEADDR, as servers do."""
    return lambda: cleanup.enter_context(reserve_port()).getsockname()[1]


@pytest.fixture
def run_tool():
    """run_tool("audit", ...) runs `ebb` to its end, and returns the CompletedProcess with its output as text."""
    def run(*arguments, **options):
        options = {"text": True, "timeout": 4 * PATIENCE_S} | options
        result = subprocess.run([EBB_TOOL, *map(str, arguments)], capture_output=True, **options)
        assert result.returncode >= 0 and not SANITIZER_REPORT.search(str(result.stderr)), result.stderr
        return result
    return run


@pytest.fixture
def start_node(start_ebb, start_peer, free_port):
    """start_node(kind, ...) is an empty node. Its timeout is too long for a slow machine to cause a failover."""
    def start(kind="ebb", *flags, **options):
        bus_port = free_port()
        flags = ("--cluster-enabled", "yes", "--cluster-port", bus_port, "--save", "", "--repl-diskless-sync-delay", 0,
                 "--repl-ping-replica-period", 1, *flags)
        server = start_ebb(*flags, **options) if kind == "ebb" else start_peer(kind, *flags, **options)
        server.bus_port = bus_port
        return server
    return start


@pytest.fixture
def start_cluster(start_node):
    """start_cluster(primaries, replicas in all, flags...) returns the nodes, primaries first."""
    return lambda primaries, replicas=0, *flags, kind="ebb": join(
        [start_node(kind, *flags) for _ in range(primaries + replicas)], primaries)

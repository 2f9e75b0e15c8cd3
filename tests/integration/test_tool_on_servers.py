"""ebb audit, sweep and spread, against Ebb and against the others."""
import collections
import json
import os
import pty
import select
import signal
import socket
import subprocess
import threading
import time

import pytest

from support import EBB_TOOL, wait_until
from support.auditing import NASTY_PREFIX, findings, now_ms, read_deadlines, write_keys
from support.waiting import PATIENCE_S

EXIT_USAGE, EXIT_FINDINGS = 2, 3


@pytest.fixture(params=["ebb", "redis7", "valkey"])
def server(request, start_ebb, start_peer):
    return start_ebb() if request.param == "ebb" else start_peer(request.param, "--save", "")


@pytest.fixture
def run_json(run_tool):
    def run(*arguments, status=0, **options):
        result = run_tool(*arguments, "--json", **options)
        assert (result.returncode, result.stderr) == (status, "")
        return json.loads(result.stdout)
    return run


@pytest.fixture
def interpose(cleanup):
    """interpose(server, word, act) is a port that leads to the server, and calls act() before the first `word`."""
    def start(server, word, act):
        listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
        listener.settimeout(PATIENCE_S)

        def relay():
            pending = [act]
            with listener.accept()[0] as near, socket.create_connection(("127.0.0.1", server.port)) as far:
                while (source := select.select([near, far], [], [])[0][0]) and (data := source.recv(1 << 20)):
                    if source is near and word in data and pending:
                        pending.pop()()
                    (far if source is near else near).sendall(data)
        thread = threading.Thread(target=relay, daemon=True)
        thread.start()
        cleanup.callback(thread.join, PATIENCE_S)
        return listener.getsockname()[1]
    return start


def test_audit_reports_in_each_form_and_its_status_is_a_check(server, run_tool, run_json, tmp_path):
    wire = server.wire()
    audit = ("audit", "-p", server.port, "--observe", "0")
    write_keys(wire, b"otp:", 1500, "PXAT", now_ms(wire) + 600_000, value="SECRET")
    wire.call("SELECT", 2)
    write_keys(wire, NASTY_PREFIX, 50, value="SECRET")
    wire.call("RPUSH", "big:list", *["SECRET" * 20] * 500)
    wire.call("KEYS", "x")
    for way in ([], ["--scan"]):
        report = run_json(*audit, *way, status=EXIT_FINDINGS)
        assert sorted(row["keys"] for row in report["prefixes"]) == [1, 50, 1500]
        assert [report["largest"][0][field] for field in ("key", "type", "db")] == ["big:list", "list", 2]
        assert {each["id"] for each in report["findings"]} == {"no-maxmemory", "batch-ahead", "keys-command"}
        assert findings(report, "batch-ahead", "otp:")
        assert run_json(*audit, *way, "-n", 2, "--fail-on", "never")["keys"] == 51
    wire.call("CONFIG", "SET", "maxmemory", "200mb")
    result = run_tool(*audit, "--html", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert result.returncode == 0 and "otp:" in result.stdout and "otp:" in page
    assert "\x1b" not in result.stdout and "<script" not in page and "SECRET" not in result.stdout + page
    assert run_tool(*audit, "--fail-on", "notice").returncode == EXIT_FINDINGS
    result = run_tool(*audit, "--html", tmp_path / "absent" / "report.html")
    assert result.returncode == 1 and "cannot write" in result.stderr


def test_it_makes_do_with_an_old_or_restricted_server(start_peer, run_json):
    hidden = [word for name in ("PEXPIRETIME", "MEMORY", "INFO") for word in ("--rename-command", name, "")]
    server = start_peer("redis7", "--save", "", *hidden)
    wire = server.wire()
    deadline = now_ms(wire) // 1000 * 1000 + 600_000
    write_keys(wire, b"otp:", 1500, "PXAT", deadline)
    assert [each["id"] for each in run_json("audit", "-p", server.port)["findings"]] == ["batch-ahead"]
    assert run_json("spread", "otp:*", "--over", "1m", "--yes", "-p", server.port)["spread"] > 0
    assert min(wire.pipeline([("PTTL", f"otp:{i}") for i in range(1500)])) + now_ms(wire) >= deadline


def test_sweep_only_counts_until_told_and_then_deletes_just_what_matches(server, run_json):
    wire = server.wire()
    write_keys(wire, b"tmp:", 700)
    write_keys(wire, b"tmp:" + NASTY_PREFIX, 300, "EX", 600)
    write_keys(wire, b"keep:", 100)
    sweep = ("sweep", "tmp:*", "-p", server.port)
    assert run_json(*sweep)["selected"] == 1000
    assert run_json(*sweep, "--no-ttl-only")["selected"] == 700
    assert run_json(*sweep, "--yes", "-n", 1)["deleted"] == 0
    assert wire.call("DBSIZE") == 1100
    assert run_json(*sweep, "--no-ttl-only", "--yes")["deleted"] == 700
    started = time.monotonic()
    assert run_json(*sweep, "--yes", "--rate", 1000)["deleted"] == 300
    assert time.monotonic() - started >= 0.2
    assert wire.call("DBSIZE") == 100


def test_sweep_spares_a_key_that_gets_a_ttl_at_the_last_moment(server, run_json, interpose):
    wire = server.wire()
    write_keys(wire, b"tmp:", 50)
    port = interpose(server, b"UNLINK", lambda: wire.call("EXPIRE", "tmp:7", 600))
    assert run_json("sweep", "tmp:*", "--no-ttl-only", "--yes", "-p", port)["deleted"] == 49
    assert wire.call("KEYS", "*") == [b"tmp:7"]


def test_spread_puts_off_only_bunched_deadlines_and_only_once(server, run_json):
    wire = server.wire()
    deadline = now_ms(wire) + 600_000
    write_keys(wire, b"otp:", 2000, "PXAT", deadline)
    write_keys(wire, b"otp:", 1, start=2000)
    write_keys(wire, b"otp:", 1, "PXAT", deadline + 900_000, start=2001)
    write_keys(wire, b"other:", 10, "PXAT", deadline)
    spread = ("spread", "otp:*", "--over", "100s", "-p", server.port)
    assert run_json(*spread)["bunched"] == 2000
    assert set(read_deadlines(wire, b"otp:", 2000)) == {deadline}
    assert run_json(*spread, "--yes")["spread"] >= 2000
    *after, untimed, alone = read_deadlines(wire, b"otp:", 2002)
    assert deadline <= min(after) and max(after) <= deadline + 100_000
    assert max(collections.Counter(each // 1000 for each in after).values()) < 60
    assert (untimed, alone, set(read_deadlines(wire, b"other:", 10))) == (-1, deadline + 900_000, {deadline})
    assert run_json(*spread, "--yes")["spread"] == 0


def test_spread_undoes_no_concurrent_change(server, run_json, interpose):
    wire = server.wire()
    deadline = now_ms(wire) + 600_000
    write_keys(wire, b"otp:", 50, "PXAT", deadline)
    changes = [("PERSIST", "otp:0"), ("PEXPIREAT", "otp:1", deadline - 9000), ("DEL", "otp:2"),
               ("SET", "otp:3", "new", "PXAT", deadline + 900_000)]
    port = interpose(server, b"PEXPIREAT", lambda: wire.pipeline(changes))
    assert run_json("spread", "otp:*", "--over", "5m", "--yes", "-p", port)["spread"] == 46
    assert read_deadlines(wire, b"otp:", 4) == [-1, deadline - 9000, -2, deadline + 900_000]


def test_it_connects_as_redis_cli_does(start_ebb, run_tool, run_json, tmp_path):
    password = "p@ss:/ %"
    server = start_ebb("--requirepass", password, "--unixsocket", "s")
    server.client(password=password, db=4).set("k", 1)
    url = f"p%40ss%3A%2F%20%25@127.0.0.1:{server.port}/4"
    for way in (["-h", "localhost", "-p", server.port, "-a", password, "-n", 4, "--no-auth-warning"],
                ["-s", "s", "--user", "default", "--pass", password, "-n", 4], ["-u", f"redis://{url}"],
                ["-u", f"redis://:{url}"], ["-u", f"valkey://default:{url}"]):
        assert run_json("sweep", "*", *way, cwd=server.dir)["matched"] == 1
    environment = os.environ | {"REDISCLI_AUTH": password}
    assert run_json("sweep", "*", "-p", server.port, "-n", 4, env=environment)["matched"] == 1
    for command in (["audit"], ["sweep", "*"]):
        for way, cause in (([], "NOAUTH"), (["-a", "wrong"], "WRONGPASS"), (["-a", password, "-n", 99], "SELECT")):
            result = run_tool(*command, "-p", server.port, *way)
            assert (result.returncode, result.stdout) == (1, "") and cause in result.stderr


def test_mistakes_are_named_and_change_nothing(ebb, wire, run_tool, free_port):
    wire.call("SET", "k", 1)
    here = f"127.0.0.1:{ebb.port}"
    for arguments, cause in [
        (["sweep", "--yes"], "pattern"), (["sweep", "k", "j", "--yes"], "quotes"), (["spread", "k"], "--over"),
        (["sweep", "k", "--yes", "--rate", "0"], "--rate"),
        (["sweep", "k", "--yes", "-u", f"redis://:hidden@{here}?db=3"], "query"),
        (["audit", "-u", f"redis://:hidden%@{here}"], "%"),
        (["audit", "--fail-on", "ok"], "--fail-on"), (["audit", "--what"], "--what"),
    ]:
        result = run_tool(*arguments, "-p", ebb.port)
        assert result.returncode == EXIT_USAGE and cause in result.stderr and "hidden" not in result.stderr
    for arguments in ["sweep", "k", "--yes", "--tls", "-p", ebb.port], ["audit", "-u", f"rediss://:hidden@{here}"]:
        result = run_tool(*arguments, "-t", "0.2")
        assert result.returncode == 1 and "TLS" in result.stderr and "hidden" not in result.stderr
    assert wire.call("DBSIZE") == 1
    result = run_tool("audit", "-p", free_port())
    assert result.returncode == 1 and "cannot connect" in result.stderr


def test_a_silent_server_is_given_up_on(run_tool):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = run_tool("audit", "-p", listener.getsockname()[1], "-t", "0.1")
    assert result.returncode == 1 and "did not answer" in result.stderr


def test_ctrl_c_stops_a_sweep_that_shows_progress_and_says_what_it_did(ebb, wire, cleanup):
    write_keys(wire, b"tmp:", 5000)
    screen, terminal = pty.openpty()
    cleanup.callback(os.close, screen)
    cleanup.callback(os.close, terminal)
    process = subprocess.Popen([EBB_TOOL, "sweep", "tmp:*", "--yes", "--rate", "50", "--json", "-p", str(ebb.port)],
                               stdout=subprocess.PIPE, stderr=terminal)
    cleanup.callback(process.kill)
    wait_until(lambda: select.select([screen], [], [], 0)[0])
    assert b"Deleting" in os.read(screen, 1000)
    process.send_signal(signal.SIGINT)
    outcome = json.loads(process.communicate(timeout=PATIENCE_S)[0])
    assert process.returncode == 128 + signal.SIGINT and not outcome["complete"]
    assert 0 < outcome["deleted"] == 5000 - wire.call("DBSIZE") < 5000

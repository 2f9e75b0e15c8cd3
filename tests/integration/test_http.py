"""The HTTP port: who is let in, its limits, /metrics, /healthz and the alert rules."""
import json
import re
import shutil
import socket
import subprocess

import pytest

from support import EBB_SERVER, OK, ROOT, Error, wait_until
from support.auditing import NASTY_PREFIX, write_keys
from support.waiting import PATIENCE_S
from support.web import request

ALERTS = ROOT / "packaging/prometheus/alerts.yml"
PATHS = ["/", "/page.js", "/metrics", "/status.json", "/audit.json", "/absent"]


def scrape(port):
    pairs = [line.rsplit(" ", 1) for line in request(port, "/metrics").text.splitlines() if not line.startswith("#")]
    assert len(dict(pairs)) == len(pairs)
    return {series: float(value) for series, value in pairs}


def scrape_after_audit(port):
    return wait_until(lambda: "ebb_audit_duration_seconds" in (samples := scrape(port)) and samples)


def promtool(*arguments, **options):
    if not shutil.which("promtool"):
        pytest.skip("promtool is not installed")
    result = subprocess.run(["promtool", *arguments], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr


def is_closed(connection):
    try:
        return connection.recv(1, socket.MSG_DONTWAIT) == b""
    except BlockingIOError:
        return False
    except ConnectionError:
        return True


@pytest.fixture
def port(free_port):
    return free_port()


@pytest.fixture
def ebb(start_ebb, port):
    return start_ebb("--http-port", port, "--busy-reply-threshold", 1)


@pytest.fixture
def connect(ebb, port, cleanup):
    return lambda: cleanup.enter_context(socket.create_connection(("127.0.0.1", port)))


def test_it_is_off_until_asked_for_and_follows_the_configuration(start_ebb, port, free_port):
    ebb = start_ebb()
    wire, other_port = ebb.wire(), free_port()
    assert wire.call("CONFIG", "GET", "http-port") == [b"http-port", b"0"]
    assert wire.call("CONFIG", "SET", "http-port", port) == OK
    assert f"The dashboard is at http://127.0.0.1:{port}/" in ebb.log()
    assert "Address already in use" in wire.call("CONFIG", "SET", "http-port", ebb.port).text
    assert request(port, "/healthz").text == "ok\n"
    for change in ("bind", "127.0.0.2"), ("bind", "127.0.0.1", "http-port", other_port):
        assert wire.call("CONFIG", "SET", *change) == OK
        with pytest.raises(ConnectionRefusedError):
            request(port, "/healthz")
    with socket.create_connection(("127.0.0.1", other_port)) as idle:
        assert request(other_port, "/healthz").status == 200
        assert wire.call("CONFIG", "SET", "http-port", 0) == OK
        wait_until(lambda: is_closed(idle))


def test_a_busy_port_is_named(ebb, port, free_port, tmp_path):
    result = subprocess.run([EBB_SERVER, "--port", str(free_port()), "--http-port", str(port)], cwd=tmp_path,
                            capture_output=True, text=True, timeout=PATIENCE_S)
    assert result.returncode == 1 and f"http-port {port}: Address already in use" in result.stderr


def test_it_is_read_only_and_forbids_outside_requests(ebb, port):
    page = request(port, "/")
    assert page.getheader("Content-Type") == "text/html; charset=utf-8"
    assert "default-src 'none'" in page.getheader("Content-Security-Policy")
    assert page.getheader("X-Content-Type-Options") == "nosniff"
    head = request(port, "/", "HEAD")
    assert (head.text, head.getheader("Content-Length")) == ("", page.getheader("Content-Length"))
    assert [request(port, "/metrics", method).status for method in ("POST", "PUT", "DELETE")] == [405] * 3
    assert request(port, "/../dump.rdb").status == 404


def test_it_asks_for_the_password_that_is_set_now(wire, port):
    for password in "first", "zwei: größer":
        assert wire.call("CONFIG", "SET", "requirepass", password) == OK
        for guess in None, "", password[:-1], password + "x":
            assert {request(port, path, password=guess).status for path in PATHS} == {401}
        assert request(port, "/metrics", password=password, Host="cache.test").status == 200
    assert request(port, "/", password="first").getheader("WWW-Authenticate").startswith("Basic ")
    assert request(port, "/", Authorization="Basic ?").status == 401
    assert request(port, "/healthz").status == request(port, "/readyz").status == 200


def test_without_a_password_it_refuses_a_foreign_host(wire, port):
    assert {request(port, path, Host=f"cache.test:{port}").status for path in PATHS + ["/healthz"]} == {403}
    assert request(port, "/", Host=f"localhost:{port}").status == 200
    assert wire.call("CONFIG", "SET", "http-hosts", "ebb cache.test") == OK
    assert request(port, "/", Host=f"cache.test:{port}").status == 200


def test_slow_and_greedy_clients_make_way_for_others(wire, port, connect):
    greedy = connect()
    greedy.sendall(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n" * 500)
    slow = [connect() for _ in range(60)]
    assert request(port, "/healthz").status == 200
    assert wire.call("SET", "k", "v") == OK
    wait_until(lambda: sum(not is_closed(each) for each in slow) <= 24)
    assert request(port, "/", Cookie="x" * 12_000).status == 200
    huge = connect()
    huge.sendall(b"GET / HTTP/1.1\r\nCookie: " + b"x" * 33_000)
    assert huge.recv(12) == b"HTTP/1.1 431"


def test_a_request_that_drips_in_runs_out_of_time(connect):
    dripping = connect()
    dripping.sendall(b"GET / HTTP/1.1\r\nCookie: ")
    with pytest.raises(ConnectionError):
        wait_until(lambda: not dripping.send(b"x"), "the connection to be closed")


def test_every_pipelined_request_of_several_clients_is_answered(connect):
    connections = [connect() for _ in range(8)]
    for connection in connections:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n" * 20 + b"GET /healthz HTTP/1.0\r\n\r\n")
    for connection in connections:
        connection.settimeout(PATIENCE_S)
        assert b"".join(iter(lambda: connection.recv(65536), b"")).count(b"\r\n\r\nok\n") == 21


@pytest.mark.threads
def test_health_tells_of_a_long_script_and_of_a_load(ebb, wire, port):
    wire.send_bytes(b'EVAL "while true do end" 0\r\n')
    wait_until(lambda: request(port, "/healthz").text == "busy\n")
    assert ebb.wire().call("SCRIPT", "KILL") == OK and isinstance(wire.read(), Error)
    write_keys(wire, b"k:", 100)
    assert wire.call("SAVE") == OK
    ebb.stop()
    ebb.flags += ["--key-load-delay", 10**9]
    ebb.start(wait=False)
    wait_until(lambda: ebb.log().count("The dashboard is at http://127") == 2)
    health = request(port, "/healthz")
    assert (health.status, health.text) == (503, "loading\n")
    assert scrape(port)["ebb_loading"] == 1 and json.loads(request(port, "/status.json").text)["is_loading"]


def test_metrics_agree_with_info_and_keep_names_as_text(wire, client, port):
    wire.call("CONFIG", "SET", "maxmemory", "1gb")
    wire.call("EBB", "RULE", "SET", NASTY_PREFIX, "max-ttl", "1h")
    write_keys(wire, NASTY_PREFIX, 30, value="a secret value")
    write_keys(wire, b"brief:", 20, "PX", 1)
    wire.pipeline([("GET", NASTY_PREFIX + b"1"), ("GET", "absent"), ("GET", "absent")])
    wait_until(lambda: client.info()["expired_keys"] == 20)
    samples = scrape_after_audit(port)
    label = r"""{prefix="<script>\\x1b[2J\\r\\n\\x00\\xff\\\"'\\\\&*:"}"""
    expected = {"ebb_keyspace_hits_total": 1, "ebb_keyspace_misses_total": 2, "ebb_expired_keys_total": 20,
                "ebb_maxmemory": 1 << 30, 'ebb_keys{db="0"}': 30, 'ebb_command_calls_total{command="set"}': 50,
                'ebb_maxmemory_policy_info{value="noeviction"}': 1,
                "ebb_expiry_lateness_seconds_total": client.info()["expiry_lateness_total_ms"] / 1000,
                "ebb_prefix_rule_actions_total" + label: 30, "ebb_audit_prefix_keys" + label: 30}
    assert {name: samples.get(name) for name in expected} == expected
    assert not [path for path in PATHS if "secret" in request(port, path).text]
    promtool("check", "metrics", input=request(port, "/metrics").text)


def test_audits_are_started_only_as_often_as_allowed(wire, port):
    def audit_number():
        return json.loads(request(port, "/status.json").text)["audit_number"]

    wire.call("CONFIG", "SET", "http-audit-interval", 0)
    assert {audit_number() for _ in range(5)} == {0} and request(port, "/audit.json").status == 404
    wire.call("CONFIG", "SET", "http-audit-interval", 1000)
    wait_until(audit_number)
    assert {audit_number() for _ in range(5)} == {1}


def test_the_history_adds_up_across_a_reset_of_the_statistics(wire, port):
    def misses(after=0):
        status = json.loads(request(port, f"/status.json?after={after}").text)
        return sum(sample["keyspace_misses"] for sample in status["samples"]), status["last"]

    wait_until(lambda: misses()[1])
    wire.pipeline([("GET", "absent")] * 30)
    wait_until(lambda: misses()[0] == 30)
    last = misses()[1]
    wire.pipeline([("CONFIG", "RESETSTAT")] + [("GET", "absent")] * 4)
    wait_until(lambda: misses(last)[0] == 4)


def test_the_alerts_use_real_metrics_and_pass_their_tests(wire, port):
    wire.call("EBB", "RULE", "SET", "team:", "quota", "1mb")
    wire.call("CONFIG", "SET", "maxmemory", 1)
    assert wire.call("SET", "k", "v").text.startswith("OOM")
    samples = scrape_after_audit(port)
    assert samples["ebb_oom_error_replies_total"] == 1
    assert set(re.findall(r"\bebb_\w+", ALERTS.read_text())) <= {series.split("{")[0] for series in samples}
    promtool("check", "rules", ALERTS)
    promtool("test", "rules", ALERTS.with_name("alerts_test.yml"))

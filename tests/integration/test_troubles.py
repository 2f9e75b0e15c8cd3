"""What the page, the probes and the alerts are told while something is wrong; and hot keys."""
import random
import shutil
import subprocess

import pytest

from support import OK, ROOT, Error, wait_until
from support.auditing import audit, findings, follow_steps, write_keys
from support.replicas import follow
from support.web import get_json, request


@pytest.fixture
def port(free_port):
    return free_port()


@pytest.fixture
def ebb(start_ebb, port):
    return start_ebb("--http-port", port, "--busy-reply-threshold", 1, "--maxmemory", "100mb")


def critical(port):
    return [each["id"] for each in get_json(port, "/status.json")["findings"] if each["severity"] == "critical"]


@pytest.fixture
def readiness(ebb, port, run_tool):
    """What /readyz says, after checking that `ebb ping` agrees."""
    def ask():
        response, result = request(port, "/readyz"), run_tool("ping", "-p", ebb.port)
        reason = response.text.strip()
        assert (response.status, result.returncode) == ((200, 0) if reason == "ok" else (503, 1))
        assert reason in result.stdout + result.stderr
        return reason
    return ask


def test_refused_writes_are_critical_until_they_are_taken_again(ebb, wire, port, readiness):
    assert critical(port) == []
    wire.call("CONFIG", "SET", "maxmemory", 1)
    assert wire.call("SET", "k", "v").text.startswith("OOM")
    assert critical(port) == ["out-of-memory"] and audit(wire)["status"] == "critical" and readiness() == "ok"
    wire.call("CONFIG", "SET", "maxmemory", "100mb", "min-replicas-to-write", 1)
    assert critical(port) == ["too-few-replicas"]
    wire.call("CONFIG", "SET", "min-replicas-to-write", 0)
    (ebb.dir / "dump.rdb").mkdir()
    wire.call("BGSAVE")
    wait_until(lambda: critical(port) == ["cannot-persist"])
    assert wire.call("SET", "k", "v").text.startswith("MISCONF")
    (ebb.dir / "dump.rdb").rmdir()
    assert wire.call("SAVE") == OK and critical(port) == []


def test_a_full_quota_is_not_taken_for_a_full_server(wire, port):
    wire.call("EBB", "RULE", "SET", "team:", "quota", "10kb")
    assert wire.call("SET", "team:1", "x" * 20_000).text.startswith("OOM")
    assert critical(port) == ["quota-reached"]
    assert 'ebb_live_findings{id="quota-reached",level="critical",prefix="team:"} 1' in request(port, "/metrics").text


def test_a_blocking_script_is_critical_and_the_advice_ends_it(wire, port, readiness):
    wire.send("EVAL", "while true do end", 0)
    wait_until(lambda: critical(port) == ["script-busy"])
    assert readiness() == "busy"
    follow_steps(get_json(port, "/status.json")["findings"][0])
    assert isinstance(wire.read(), Error) and critical(port) == [] and readiness() == "ok"


def test_a_replica_is_ready_only_while_it_can_answer_correctly(ebb, wire, port, readiness, start_ebb, free_port):
    wire.call("REPLICAOF", "127.0.0.1", free_port())
    assert (critical(port), readiness()) == (["replica-link-down"], "not synced")
    primary = start_ebb("--databases", 20)
    follow(ebb, primary)
    assert (critical(port), readiness()) == ([], "ok")
    primary.kill()
    wait_until(lambda: critical(port) == ["replica-link-down"])
    assert readiness() == "ok"
    wire.call("CONFIG", "SET", "replica-serve-stale-data", "no")
    assert readiness() == "primary down" and request(port, "/healthz").status == 200
    follow(ebb, primary.start())
    primary.wire().pipeline([("SELECT", 19), ("SET", "k", "v")])
    wait_until(lambda: critical(port) == ["replication-stopped"])
    assert readiness() == "replication stopped"


def test_unknown_commands_are_counted_by_name(wire, client, port):
    wire.pipeline([("FROB", 1)] * 3 + [("CLIENT", "Frob"), ("s3cret",), ("JSON.GET", "k")])
    wire.call("EVAL", "return redis.pcall('frob')", 0)
    counts = client.info("unknowncommands")
    assert counts == {"unknowncmd_frob": 4, "unknowncmd_client|frob": 1, "unknowncmd_other": 1,
                      "unknowncmd_json.get": 1}
    assert "frob (4)" in findings(audit(wire), "unknown-command")[0]["message"]
    assert 'ebb_unknown_command_calls_total{command="frob"} 4' in request(port, "/metrics").text
    wire.pipeline([("x" * length,) for length in range(1, 100)])
    assert len(client.info("unknowncommands")) <= 33
    wire.call("CONFIG", "RESETSTAT")
    assert audit(wire)["status"] == "ok"


def test_hot_keys_stand_out_among_many_others(wire):
    chance = random.Random(1)
    wire.call("SELECT", 2)

    def has_enough_samples():
        wire.pipeline([chance.choices([("GET", "热:1"), ("INCR", "counter:7"), ("GET", f"page:{chance.random()}"),
                                       ("SET", f"log:{chance.random()}", 1)], [2, 1, 6, 3])[0] for _ in range(1000)])
        hot = audit(wire)["hot"]
        expected = {"read_keys": ("热:1", 2), "written_keys": ("counter:7", 2), "read_prefixes": ("page:", None),
                    "written_prefixes": ("log:", None)}
        firsts = [hot[name][0] for name in expected if hot[name]]
        return ([(each["name"], each["db"]) for each in firsts] == list(expected.values())
                and hot["reads"] > 5000 and 0.18 < firsts[0]["count"] / hot["reads"] < 0.32)

    wait_until(has_enough_samples)
    reply = wire.call("EBB", "HOTKEYS")
    assert reply[reply.index(b"read_keys") + 1][0][:2] == [b"key", "热:1".encode()]
    wire.call("CONFIG", "SET", "hot-keys", "no")
    assert isinstance(wire.call("EBB", "HOTKEYS"), Error) and audit(wire)["hot"]["read_keys"] == []


def test_the_first_request_for_the_audit_gets_one(wire, port):
    write_keys(wire, "页:".encode(), 10)
    wait_until(lambda: request(port, "/audit.json").status != 503)
    assert get_json(port, "/audit.json")["keys"] == 10
    assert r'ebb_audit_prefix_keys{prefix="\\xe9\\xa1\\xb5:",prefix_text="页:"} 10' in request(port, "/metrics").text


def test_a_real_prometheus_fires_an_alert(wire, port, free_port, tmp_path, cleanup):
    if not shutil.which("prometheus"):
        pytest.skip("prometheus is not installed")
    web_port = free_port()
    (tmp_path / "prometheus.yml").write_text(f"""
global: {{scrape_interval: 200ms, scrape_timeout: 200ms, evaluation_interval: 200ms}}
rule_files: ["{ROOT}/packaging/prometheus/alerts.yml"]
scrape_configs: [{{job_name: ebb, static_configs: [{{targets: ["127.0.0.1:{port}"]}}]}}]
""")
    process = subprocess.Popen(["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=series",
                                f"--web.listen-address=127.0.0.1:{web_port}"], cwd=tmp_path, stderr=subprocess.DEVNULL)
    cleanup.callback(process.wait)
    cleanup.callback(process.kill)
    wire.call("CONFIG", "SET", "maxmemory", 1)

    def firing():
        assert wire.call("SET", "k", "v").text.startswith("OOM") and process.poll() is None
        try:
            is_ready = request(web_port, "/-/ready").status == 200
            alerts = get_json(web_port, "/api/v1/alerts")["data"]["alerts"] if is_ready else []
        except ConnectionError:
            return []
        return [each for each in alerts if each["state"] == "firing"]

    alert, = wait_until(firing, "an alert", timeout_s=90)
    assert alert["labels"]["alertname"] == "EbbRefusingWrites" and f":{port} refuses" in alert["annotations"]["summary"]

"""Options from the environment, and secrets from files."""
import os
import subprocess

from support import EBB_SERVER, OK

# What Kubernetes sets for the services ebb, ebb-http and ebb-tls.
SERVICE_LINKS = {"EBB_PORT": "tcp://10.0.0.1:6379", "EBB_SERVICE_HOST": "10.0.0.1", "EBB_SERVICE_PORT_REDIS": "6379",
                 "EBB_PORT_6379_TCP": "tcp://10.0.0.1:6379", "EBB_PORT_6379_TCP_PORT": "6379",
                 "EBB_HTTP_PORT": "tcp://10.0.0.2:8379", "EBB_TLS_PORT": "tcp://[fd00::3]:6380"}


def test_the_environment_counts_after_the_file_and_before_the_flags(start_ebb, tmp_path):
    path = tmp_path / "ebb.conf"
    path.write_text("hz 11\ntimeout 11\nmaxmemory-samples 11\n")
    server = start_ebb("--timeout", 33, config=path, env=SERVICE_LINKS | {
        "EBB_HZ": "22", "EBB_TIMEOUT": "22", "EBB_SAVE": "900 1\n60 50", "EBB_MAXMEMORY_POLICY": "allkeys-lru",
        "EBB_MAXMEMROY": "1gb"})
    client = server.client()
    assert client.config_get("hz", "timeout", "maxmemory-samples", "save", "maxmemory-policy", "http-port") == {
        "hz": "22", "timeout": "33", "maxmemory-samples": "11", "save": "900 1 60 50", "http-port": "0",
        "maxmemory-policy": "allkeys-lru"}
    assert "EBB_MAXMEMROY is ignored" in server.log() and server.log().count("EBB_") == 1


def test_secrets_come_from_files_and_are_not_rewritten(start_ebb, tmp_path):
    path, password, users = tmp_path / "ebb.conf", tmp_path / "password", tmp_path / "users"
    path.write_text("requirepass stale\n")
    password.write_bytes(b'\xef\xbb\xbfhush "now" \r\n')
    users.write_text("# Applications\napp on >hush ~app:* +@read\n\nother off\n")
    server = start_ebb(config=path, env={"EBB_REQUIREPASS_FILE": str(password), "EBB_USER_FILE": str(users)})
    for _ in range(2):
        assert server.wire().pipeline([("AUTH", 'hush "now" '), ("CONFIG", "REWRITE"), ("ACL", "USERS"),
                                       ("AUTH", "app", "hush")]) == [OK, OK, [b"app", b"default", b"other"], OK]
        server.restart()
    assert "hush" not in path.read_text() + server.log()


def test_an_empty_variable_lifts_no_password(start_ebb, tmp_path):
    (tmp_path / "ebb.conf").write_text("requirepass sesame\n")
    server = start_ebb(config=tmp_path / "ebb.conf", env={"EBB_REQUIREPASS": ""})
    assert server.wire().call("PING").text.startswith("NOAUTH") and "it is empty" in server.log()


def test_a_bad_variable_is_named_without_its_value(tmp_path):
    (tmp_path / "blank").write_text("\n")
    (tmp_path / "password").write_text("hush")
    for variables, cause in [({"EBB_PORT": "hush"}, "integer"), ({"EBB_REQUIREPASS_FILE": "absent"}, "cannot open"),
                             ({"EBB_REQUIREPASS_FILE": "blank"}, "is empty"), ({"EBB_USER": "app on hush"}, "rule 2"),
                             ({"EBB_MASTERAUTH": "hush", "EBB_PRIMARYAUTH_FILE": "password"}, "another variable")]:
        result = subprocess.run([EBB_SERVER, "--port", "0"], env=os.environ | variables, cwd=tmp_path, text=True,
                                capture_output=True)
        assert result.returncode == 1 and f"{list(variables)[-1]}: " in result.stderr
        assert cause in result.stderr and "hush" not in result.stderr


def test_a_variable_in_a_file_is_taken_literally_with_a_warning(start_ebb, tmp_path):
    path = tmp_path / "ebb.conf"
    path.write_text("masterauth pa$$word\nrequirepass ${REDIS_PASSWORD}\n")
    server = start_ebb(config=path, env={"REDIS_PASSWORD": "sesame"})
    assert server.wire().call("AUTH", "${REDIS_PASSWORD}") == OK
    [warning] = [line for line in server.log().splitlines() if "literally" in line]
    assert "line 2" in warning and "EBB_REQUIREPASS" in warning and "REDIS_PASSWORD" not in warning

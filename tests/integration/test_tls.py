"""TLS for clients, replicas, the dashboard and the tool, and the real clients over it."""
import base64
import contextlib
import http.client
import json
import os
import random
import re
import shutil
import socket
import ssl
import subprocess

import pytest
import redis

from support import EBB_SERVER, OK, ROOT, Error, Status, encode, wait_until
from support.certificates import Authority, SecureWire
from support.datasets import contents, fill
from support.programs import is_sanitized
from support.replicas import NO_DELAY, catch_up, is_up, status
from support.waiting import PATIENCE_S

PONG = Status("PONG")
ALWAYS_ACTIVE = "--io-threads-always-active", "yes"
APP = "--user", "app on >secret ~app:* &* +@all -@dangerous +info"


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="session")
def other_authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("other"))


@pytest.fixture
def start_secure(start_ebb, start_peer, authority, free_port, cleanup):
    """A server with both ports. Its `secure()` is a new connection to `tls_port`."""
    def start(*flags, name="ebb", identity=None, **options):
        port = free_port()
        flags = *authority.server_flags(port, identity), *flags
        server = start_ebb(*flags, **options) if name == "ebb" else start_peer(name, *flags, **options)

        def secure(context=None, session=None):
            wire = SecureWire(port, context or authority.context(), session)
            cleanup.callback(wire.close)
            return wire
        server.tls_port, server.secure = port, secure
        return server
    return start


def is_refused(server, context, session=None):
    try:
        return server.secure(context, session).call("PING") != PONG
    except OSError:
        return True


def tls_bytes(server):
    return int(status(server, "memory")["mem_tls"])


@pytest.mark.threads
@pytest.mark.parametrize("version, threads", [(ssl.TLSVersion.TLSv1_2, 1), (ssl.TLSVersion.TLSv1_3, 1),
                                              (ssl.TLSVersion.TLSv1_3, 3)])
def test_requests_and_replies_of_every_size_arrive_whole(start_secure, authority, version, threads):
    server, context = start_secure("--io-threads", threads, *ALWAYS_ACTIVE), authority.context()
    context.maximum_version = version
    wire, source = server.secure(context), random.Random(1)
    for size in 0, 1, 16_370, 16_384, 16_385, 65_536, 100_000, 6_000_000:
        value = source.randbytes(size)
        replies = wire.pipeline([("SET", size, value), ("GET", size), ("PING",), ("GET", size)])
        assert replies == [OK, value, PONG, value]
    # All is written before any is read, so the server's socket fills.
    wire.send_bytes(encode("GET", 16_385) * 1000 + encode("INCR", "n") * 5000 + encode("QUIT"))
    assert {len(wire.read()) for _ in range(1000)} == {16_385}
    assert [wire.read() for _ in range(5001)] == [*range(1, 5001), OK] and wire.is_closed()


@pytest.mark.threads
def test_connections_move_between_threads_while_certificates_are_reloaded(start_secure):
    server = start_secure("--io-threads", 3, *ALWAYS_ACTIVE)
    admin, wires = server.wire(), [server.secure() for _ in range(4)]
    certificate = admin.call("CONFIG", "GET", "tls-cert-file")[1]
    for turn, threads in enumerate([3, 1, 2, 3, 1, 3]):
        value = b"%d" % turn * 20_000
        for wire in wires:
            wire.send_bytes(encode("ECHO", value) * 10)
        assert admin.call("CONFIG", "SET", "io-threads", threads, "tls-cert-file", certificate) == OK
        assert all(wire.read() == value for wire in wires for _ in range(10))
        wires.pop(0).close()
        wires.append(server.secure())
    assert int(status(server, "stats")["io_threaded_writes_processed"]) > 0


def test_records_that_come_in_pieces_or_with_the_handshake_are_served(start_secure, authority):
    server, incoming, outgoing = start_secure(), ssl.MemoryBIO(), ssl.MemoryBIO()
    session = authority.context().wrap_bio(incoming, outgoing, server_hostname="localhost")
    with socket.create_connection(("127.0.0.1", server.tls_port), PATIENCE_S) as raw:
        def finish(operation):
            while True:
                try:
                    return operation()
                except ssl.SSLWantReadError:
                    raw.sendall(outgoing.read())
                    incoming.write(raw.recv(65536))
        finish(session.do_handshake)
        session.write(b"PING\r\n")
        assert finish(session.read) == b"+PONG\r\n"
        session.write(b"ECHO x\r\n")
        record = outgoing.read()
        raw.sendall(record[:9])
        assert server.wire().call("PING") == PONG
        raw.sendall(record[9:])
        assert finish(session.read) == b"$1\r\nx\r\n"
        raw.sendall(record)  # a second time, which breaks its authentication
        with pytest.raises(ssl.SSLError):
            finish(session.read)


@pytest.mark.threads
def test_each_failed_handshake_is_closed_and_explained(start_secure, authority, other_authority):
    server = start_secure()
    outdated = authority.context()
    outdated.set_ciphers("DEFAULT:@SECLEVEL=0")
    with pytest.warns(DeprecationWarning):
        outdated.minimum_version = outdated.maximum_version = ssl.TLSVersion.TLSv1_1
    for context, cause in [(authority.context(None), "did not return a certificate"),
                           (outdated, "unsupported protocol"),
                           (authority.context(other_authority.client), "its certificate was refused"),
                           (authority.context(authority.issue("old", is_expired=True)), "certificate has expired")]:
        assert is_refused(server, context)
        wait_until(lambda: cause in server.log(), cause)
    server.wire().call("CONFIG", "SET", "tls-handshake-timeout", 100)
    for opening, cause in [(b"", "timed out"), (b"\x16\x03\x01\x02", "timed out"), (b"*", "does not speak TLS")]:
        with socket.create_connection(("127.0.0.1", server.tls_port), PATIENCE_S) as raw:
            raw.sendall(opening)
            with contextlib.suppress(ConnectionResetError):
                assert raw.recv(1) == b""
            wait_until(lambda: re.search(f":{raw.getsockname()[1]} failed: .*{cause}", server.log()), cause)
    assert status(server, "stats")["tls_handshake_failures"] == "7"


def test_client_certificates_can_be_optional_and_can_name_a_user(start_secure, authority, other_authority):
    server = start_secure("--tls-auth-clients", "optional", "--tls-auth-clients-user", "CN", "--requirepass", "sesame",
                          "--user", "client on +acl|whoami", "--user", "former off +@all")
    assert server.secure().call("ACL", "WHOAMI") == b"client"
    for identity in None, authority.issue("former"), authority.server:
        assert server.secure(authority.context(identity)).call("PING").text.startswith("NOAUTH")
    assert is_refused(server, authority.context(other_authority.client))


def test_a_session_without_a_certificate_is_not_resumed_where_one_is_demanded(start_secure, authority):
    server, context = start_secure("--tls-auth-clients", "no"), authority.context(None)
    first = server.secure(context)
    assert first.call("PING") == PONG
    second = server.secure(context, first.socket.session)
    assert second.call("PING") == PONG and second.socket.session_reused
    server.wire().call("CONFIG", "SET", "tls-auth-clients", "yes")
    assert is_refused(server, context, second.socket.session)


@pytest.mark.threads
def test_certificates_are_replaced_live_and_a_bad_one_leaves_the_old(start_secure, authority, tmp_path):
    paths = tmp_path / "live.crt", tmp_path / "live.key"

    def install(identity):
        for source, path in zip(identity, paths):
            shutil.copy(source, tmp_path / "new")
            os.replace(tmp_path / "new", path)
    install(authority.server)
    server = start_secure(identity=paths)
    admin, second = server.secure(), authority.issue("second")
    for identity, cause in [((second[0], authority.server[1]), "does not belong"), ((second[1], second[1]), "live.crt"),
                            (authority.issue("old", is_expired=True), "expired")]:
        install(identity)
        assert cause in admin.call("CONFIG", "SET", "tls-cert-file", paths[0]).text
        assert server.secure().server_name() == "server"
    install(second)
    for name, value in [("tls-ca-cert-file", tmp_path), ("tls-protocols", "SSLv3"), ("tls-ciphers", "none")]:
        assert isinstance(admin.call("CONFIG", "SET", name, value), Error)
    assert admin.call("CONFIG", "SET", "tls-cert-file", paths[0]) == OK and server.secure().server_name() == "second"
    install(authority.server)
    assert admin.call("CONFIG", "SET", "tls-auto-reload-interval", 1) == OK
    wait_until(lambda: server.secure().server_name() == "server")
    assert 29 * 86400 < int(status(server, "server")["tls_server_cert_expires_in_seconds"]) <= 30 * 86400


def test_tls_can_be_turned_on_live_with_an_encrypted_key(ebb, wire, authority, free_port, tmp_path):
    key, port = tmp_path / "locked.key", free_port()
    subprocess.run(["openssl", "pkey", "-in", authority.server[1], "-aes128", "-passout", "pass:hush", "-out", key],
                   check=True)
    assert "tls-cert-file" in wire.call("CONFIG", "SET", "tls-port", port).text
    settings = "tls-port", port, "tls-cert-file", authority.server[0], "tls-key-file", key, "tls-auth-clients", "no"
    assert "password is missing or wrong" in wire.call("CONFIG", "SET", *settings).text
    assert wire.call("CONFIG", "SET", *settings, "tls-key-file-pass", "hush") == OK
    secure = SecureWire(port, authority.context(None))
    assert secure.call("CONFIG", "SET", "port", 0) == OK and f"tcp_port:{port}".encode() in secure.call("INFO")
    assert "hush" not in ebb.log()
    secure.close()


def test_a_server_does_not_start_without_what_tls_needs(authority, tmp_path):
    flags = [*authority.server_flags(0), "--tls-replication", "yes"]
    for more, cause in [(["--tls-key-file", "absent"], "absent"), (["--tls-ca-cert-file", ""], "tls-ca-cert-file")]:
        result = subprocess.run([EBB_SERVER, *map(str, ["--port", 0, *flags, *more])], capture_output=True, text=True,
                                cwd=tmp_path)
        assert result.returncode == 1 and cause in result.stderr


def test_an_idle_connection_holds_no_record_buffers_and_memory_comes_back(start_secure, authority):
    server, context = start_secure("--tls-auth-clients", "no"), authority.context(None)
    assert server.secure(context).call("SET", "k", "x" * 100_000) == OK

    def used_bytes():
        return int(status(server, "memory")["used_memory"])
    before, used_before = tls_bytes(server), used_bytes()
    wires = [server.secure(context) for _ in range(120)]
    assert all(len(wire.call("GET", "k")) == 100_000 for wire in wires)
    # A session takes 17 KB, and each record buffer as much again.
    wait_until(lambda: 5_000 < (tls_bytes(server) - before) / len(wires) < 24_000)
    wait_until(lambda: is_sanitized() or used_bytes() - used_before > 5_000 * len(wires))
    for wire in wires:
        wire.close()
    wait_until(lambda: tls_bytes(server) < before + 100_000)
    wait_until(lambda: is_sanitized() or used_bytes() < used_before + 1_400_000)


@pytest.mark.threads
def test_a_busy_script_can_be_killed_over_a_new_connection(start_secure):
    server = start_secure("--busy-reply-threshold", 1)
    runner = server.secure()
    runner.send("EVAL", "while true do end", 0)
    wait_until(lambda: "still running" in server.log())
    assert server.secure().call("SCRIPT", "KILL") == OK and "killed" in runner.read().text


@pytest.mark.parametrize("primary_name, replica_name", [("ebb", "ebb"), ("ebb", "valkey"), ("valkey", "ebb"),
                                                        ("ebb", "redis"), ("redis", "ebb"), ("redis7", "ebb")])
def test_replication_with_a_user_in_both_directions(start_secure, primary_name, replica_name):
    primary = start_secure(*NO_DELAY, "--user", "copier", "on", ">secret", "+psync", "+replconf", "+ping",
                           name=primary_name)
    fill(primary, field_ttls=False, large=200)
    replica = start_secure("--tls-replication", "yes", "--masteruser", "copier", "--masterauth", "secret",
                           "--replicaof", "127.0.0.1", primary.tls_port, name=replica_name)
    wait_until(lambda: is_up(replica))
    wire = primary.wire()
    wire.pipeline(("SET", f"large:{i}", random.randbytes(100_000)) for i in range(30))
    assert wire.call("WAIT", 1, PATIENCE_S * 1000) == 1
    assert f"port={replica.tls_port}," in status(primary)["slave0"] and contents(replica) == contents(primary)


def test_a_replica_verifies_its_primary(start_secure, authority, other_authority):
    stranger = start_secure(identity=other_authority.server)
    misnamed = start_secure(identity=authority.issue("elsewhere", hosts="DNS:elsewhere.invalid"))
    replica = start_secure("--tls-replication", "yes", "--tls-verify-peer-name", "yes")
    for primary, cause in (stranger, "certificate was refused"), (misnamed, "mismatch"):
        replica.wire().call("REPLICAOF", "127.0.0.1", primary.tls_port)
        wait_until(lambda: cause in status(replica).get("master_link_error", ""), cause)
    replica.wire().call("CONFIG", "SET", "tls-verify-peer-name", "no")
    wait_until(lambda: is_up(replica))
    catch_up(misnamed, replica)


def test_the_dashboard_takes_https_and_any_user_with_the_right(start_secure, authority, free_port):
    port = free_port()
    server = start_secure("--http-port", port, "--tls-http", "yes", "--requirepass", "sesame", *APP,
                          "--user", "watcher on >eyes +@audit")

    def get(connection, path, login=None):
        connection.request("GET", path, headers={"Authorization": b"Basic " + base64.b64encode(login)} if login else {})
        response = connection.getresponse()
        return response.status, response.read()

    def connect(identity):
        return http.client.HTTPSConnection("localhost", port, context=authority.context(identity), timeout=PATIENCE_S)
    browser = connect("client")
    for login, expected in [(None, 401), (b"watcher:eyes", 200), (b"watcher:ears", 401), (b"app:secret", 403),
                            (b"anyone:sesame", 200), (b"anyone:eyes", 401)]:
        assert get(browser, "/metrics", login)[0] == expected, login
    assert get(browser, "/metrics", b"watcher:eyes")[1].count(b"\n") > 200
    with pytest.raises(OSError):
        get(connect(None), "/healthz")
    server.wire().pipeline([("AUTH", "sesame"), ("CONFIG", "SET", "tls-http-auth-clients", "no")])
    probes = [connect(None) for _ in range(40)]
    assert [get(probe, "/healthz") for probe in probes] == [(200, b"ok\n")] * 40
    assert is_refused(server, authority.context(None))


def test_the_tool_verifies_the_servers_name(start_secure, authority, other_authority, run_tool):
    server = start_secure("--user", "operator on >secret ~* +@all", identity=authority.issue("db", "DNS:localhost"))
    server.wire().pipeline(("SET", f"page:{i}", "x" * 100) for i in range(3000))
    flags = *authority.client_flags(), "-p", server.tls_port
    url = f"rediss://operator:secret@localhost:{server.tls_port}"
    result = run_tool("audit", "--json", *flags[1:], "-u", url)
    assert json.loads(result.stdout)["keys"] == 3000, result.stderr
    for more, cause in [((), "mismatch"), (("-h", "localhost", "--cacert", other_authority.ca), "refused"),
                        (("--insecure", "--cert", "", "--key", ""), "client certificate")]:
        result = run_tool("ping", *flags, *more)
        assert result.returncode != 0 and cause in result.stderr, result.stderr
    assert run_tool("ping", *flags, "--insecure").returncode == 0
    assert run_tool("sweep", "page:*", "--yes", *flags, "--sni", "localhost").returncode == 0
    assert server.wire().call("DBSIZE") == 0


def python_options(authority):
    return {"ssl": True, "ssl_ca_certs": authority.ca, "ssl_certfile": authority.client[0],
            "ssl_keyfile": authority.client[1], "socket_timeout": PATIENCE_S}


def test_redis_py_and_redis_cli_work_as_users(start_secure, authority):
    server = start_secure(*APP, "--user", "default off")
    with redis.Redis("localhost", server.tls_port, username="app", password="secret",
                     **python_options(authority)) as app:
        assert app.pipeline().set("app:1", "x").get("app:1").execute() == [True, b"x"]
        with pytest.raises(redis.exceptions.NoPermissionError):
            app.flushall()
    command = ["redis-cli", *authority.client_flags(), "-p", server.tls_port, "--user", "app", "--pass", "secret"]
    assert subprocess.run([*map(str, command), "GET", "app:1"], capture_output=True).stdout == b"x\n"


def test_node_redis_and_ioredis_work_as_users(start_secure, authority):
    folder = ROOT / "tests/integration/clients"
    if not (folder / "node_modules").exists():
        pytest.skip("the clients for Node.js are not installed")
    server = start_secure(*APP, "--user", "default off")
    result = subprocess.run(["node", folder / "secure.mjs", str(server.tls_port), authority.dir], capture_output=True,
                            text=True, timeout=4 * PATIENCE_S)
    assert result.stdout == "done\n", result.stderr


def test_sentinel_fails_over_as_a_user(start_secure, authority, tmp_path):
    def start(name):
        (tmp_path / name).write_text(
            "user sentinel on >watch &__sentinel__:hello +multi +slaveof +ping +exec +subscribe +config|rewrite +role "
            "+publish +info +client|setname +client|kill +script|kill\n"
            "user copier on >copy +psync +replconf +ping\nmasteruser copier\nmasterauth copy\ntls-replication yes\n")
        return start_secure(config=tmp_path / name)

    old, new = start("old.conf"), start("new.conf")
    old.wire().call("SET", "k", "v")
    new.wire().call("REPLICAOF", "127.0.0.1", old.tls_port)
    wait_until(lambda: is_up(new))
    config = tmp_path / "sentinel.conf"
    config.write_text(f"sentinel monitor cache 127.0.0.1 {old.tls_port} 1\nsentinel auth-user cache sentinel\n"
                      "sentinel auth-pass cache watch\nsentinel failover-timeout cache 5000\n")
    sentinel = start_secure("--tls-replication", "yes", "--sentinel", name="redis7", config=config).secure()
    wait_until(lambda: sentinel.call("SENTINEL", "FAILOVER", "cache") == OK)
    wait_until(lambda: sentinel.call("SENTINEL", "GET-MASTER-ADDR-BY-NAME", "cache")[1] == b"%d" % new.tls_port)
    assert new.secure().pipeline([("GET", "k"), ("SET", "k", "w")]) == [b"v", OK]
    assert new.wire().call("ACL", "LOG") == [] and "user sentinel on #" in new.config.read_text()

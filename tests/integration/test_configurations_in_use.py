"""Whole configurations: the hardened one of docs/security.md, and the defaults of products that ship Redis."""
import base64
import http.client
import re
import subprocess

import pytest
import redis

from support import OK, ROOT, wait_until
from support.certificates import Authority, SecureWire
from support.waiting import PATIENCE_S


def block_of_security_page(language, folder):
    text = re.search(rf"^```{language}\n(.*?)^```$", (ROOT / "docs/security.md").read_text(), re.MULTILINE | re.DOTALL)
    return re.sub("/etc/ebb|/var/lib/ebb", str(folder), text[1])


def test_the_hardened_configuration(start_ebb, run_tool, tmp_path, free_port, cleanup):
    (tmp_path / "tls").mkdir()
    authority = Authority(tmp_path / "tls")
    subprocess.run(["sh", "-ec", block_of_security_page("sh", tmp_path)], cwd=tmp_path, check=True)
    (tmp_path / "ebb.conf").write_text(block_of_security_page("conf", tmp_path))
    passwords = {path.stem: path.read_text() for path in tmp_path.glob("*.password")}

    def start(*flags, **options):
        port, http_port = free_port(), free_port()
        server = start_ebb("--bind", "127.0.0.1", "--port", 0, "--tls-port", port, "--http-port", http_port, *flags,
                           config=tmp_path / "ebb.conf", wait=False, **options)
        wait_until(lambda: "Ready to accept" in server.log() or server.process.poll() is not None)
        return server, port, http_port

    def connect(port, name=None):
        wire = SecureWire(port, authority.context())
        cleanup.callback(wire.close)
        assert not name or wire.call("AUTH", name, passwords[name]) == OK
        return wire

    primary, port, http_port = start()
    assert "port 0" in (tmp_path / "ebb.conf").read_text().splitlines()
    assert connect(port).call("PING").text.startswith("NOAUTH")
    shop = connect(port, "shop")
    assert shop.call("EVAL", "return redis.call('SET', KEYS[1], 'v')", 1, "shop:1") == OK
    for request in "FLUSHALL", "GET other", "CONFIG GET *", "PUBLISH other 1", "FUNCTION FLUSH", "EBB CAPACITY":
        assert shop.call(*request.split()).text.startswith("NOPERM"), request
    admin = connect(port, "admin")
    for request in "CONFIG SET dir .", "DEBUG SLEEP 0":
        assert admin.call(*request.split()).text.startswith("ERR"), request
    admin.call("ACL", "LOG", "RESET")

    replica, replica_port, _ = start("--replicaof", "localhost", port,
                                     env={"EBB_MASTERAUTH_FILE": str(tmp_path / "replica.password")})
    reader = connect(replica_port, "shop")
    wait_until(lambda: reader.call("GET", "shop:1") == b"v")

    browser = http.client.HTTPSConnection("localhost", http_port, context=authority.context(None), timeout=PATIENCE_S)
    cleanup.callback(browser.close)
    login = base64.b64encode(f"watcher:{passwords['watcher']}".encode())
    browser.request("GET", "/metrics", headers={"Authorization": b"Basic " + login})
    assert b"tls_server_cert_expires_in_seconds" in browser.getresponse().read()
    for subcommand in "ping", "audit":
        result = run_tool(subcommand, *authority.client_flags(), "-p", port, "--user", "watcher", "-t", PATIENCE_S,
                          "-a", passwords["watcher"])
        assert result.returncode == 0, result.stderr
    assert admin.call("ACL", "LOG") == []
    shown = primary.log() + replica.log() + (tmp_path / "users.acl").read_text()
    assert not any(password in shown for password in passwords.values())


def test_the_defaults_of_bitnamis_chart(start_ebb, tmp_path):
    """Its scripts pass the password as flags, and include a common file and one for the role."""
    disabled = 'rename-command FLUSHDB ""\nrename-command FLUSHALL ""\n'
    (tmp_path / "redis.conf").write_text('appendonly yes\nsave ""')
    (tmp_path / "master.conf").write_text(disabled)
    (tmp_path / "replica.conf").write_text(
        f"slave-read-only yes\n{disabled}\nreplica-announce-port 6379\nreplica-announce-ip redis-replicas-0.invalid")

    def start(role, *flags):
        server = start_ebb(*flags, "--requirepass", "sesame", "--masterauth", "sesame",
                           "--include", tmp_path / "redis.conf", "--include", tmp_path / f"{role}.conf")
        wire = server.wire()
        assert wire.call("AUTH", "sesame") == OK
        return server, wire
    primary, writer = start("master")
    assert writer.call("SET", "k", "v") == OK and writer.call("FLUSHALL").text.startswith("ERR unknown command")
    _, reader = start("replica", "--replicaof", "127.0.0.1", primary.port)
    wait_until(lambda: reader.call("GET", "k") == b"v")
    assert b"ip=redis-replicas-0.invalid,port=6379" in writer.call("INFO", "replication")


GITLAB = """bind 127.0.0.1; tcp-backlog 511; unixsocket redis.socket; unixsocketperm 777; timeout 60; tcp-keepalive 300
    daemonize no; pidfile "unwritable/redis_0.pid"; loglevel notice; logfile ""; databases 16; save 900 1; save 300 10
    save 60 10000; stop-writes-on-bgsave-error yes; rdbcompression yes; rdbchecksum yes; dbfilename "dump.rdb"
    replica-serve-stale-data yes; replica-read-only yes; repl-disable-tcp-nodelay no; replica-priority 100
    rename-command KEYS ""; maxclients 10000; maxmemory 0; maxmemory-policy noeviction; maxmemory-samples 5
    lazyfree-lazy-eviction no; lazyfree-lazy-expire no; lazyfree-lazy-server-del no; replica-lazy-flush no
    io-threads 1; io-threads-do-reads no; appendonly no; appendfsync everysec; no-appendfsync-on-rewrite no
    auto-aof-rewrite-percentage 100; auto-aof-rewrite-min-size 64mb; lua-time-limit 5000; slowlog-log-slower-than 10000
    slowlog-max-len 128; notify-keyspace-events ""; hash-max-ziplist-entries 512; hash-max-ziplist-value 64
    set-max-intset-entries 512; zset-max-ziplist-entries 128; zset-max-ziplist-value 64; activerehashing yes
    client-output-buffer-limit normal 0 0 0; client-output-buffer-limit replica 256mb 64mb 60
    client-output-buffer-limit pubsub 32mb 8mb 60; hz 10; aof-rewrite-incremental-fsync yes"""


def test_the_defaults_of_gitlab(start_ebb, tmp_path, monkeypatch):
    """It listens on a Unix socket alone, and may not write its PID file."""
    (tmp_path / "redis.conf").write_text(GITLAB.replace(";", "\n"))
    server = start_ebb("--port", 0, config=tmp_path / "redis.conf", wait=False)
    wait_until(lambda: "Ready to accept" in server.log() or server.process.poll() is not None)
    monkeypatch.chdir(server.dir)
    with redis.Redis(unix_socket_path="redis.socket", socket_timeout=PATIENCE_S) as client:
        assert client.set("k", "v") and client.scan() == (0, [b"k"])
        with pytest.raises(redis.ResponseError, match="unknown command"):
            client.keys()

"""The configuration file, flags, CONFIG and the generated reference."""
import os
import subprocess
from pathlib import Path

import pytest

from support import EBB_SERVER, OK, ROOT, Error

STOCK = Path(__file__).with_name("data") / "debian-redis.conf"


@pytest.fixture
def conf(tmp_path):
    def write(contents, name="ebb.conf"):
        path = tmp_path / name
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return path
    return write


@pytest.fixture
def refusal(start_ebb):
    """What a server says as it refuses to start."""
    def start(*flags, **options):
        server = start_ebb(*flags, wait=False, **options)
        assert server.wait_for_exit() == 1
        return server.log()
    return start


def page(flag):
    return subprocess.run([EBB_SERVER, flag], capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("start, ending", [("", "\n"), ("\ufeff", "\r\n"), ("", "\r")])
def test_debians_stock_file_starts_it(start_ebb, conf, tmp_path, start, ending):
    text = STOCK.read_text()
    for folder in "/run/redis", "/var/log/redis", "/var/lib/redis":
        text = text.replace(folder, str(tmp_path))
    server = start_ebb("--daemonize", "no", config=conf(start + text.replace("\n", ending)))
    assert server.client().config_get("hash-max-*-entries") == {
        "hash-max-listpack-entries": "512", "hash-max-ziplist-entries": "512"}
    assert int((tmp_path / "redis-server.pid").read_text()) == server.pid
    assert "Ready to accept connections" in (tmp_path / "redis-server.log").read_text()


def test_later_lines_includes_and_flags_override(start_ebb, conf, tmp_path):
    conf("timeout 200\nhz 30\n", "a.part")
    path = conf(f"\ufeff  # remark\n\nTIMEOUT 100\nMaxMemory 1GB\ninclude {tmp_path}/*.part\nmaxclients '77'")
    client = start_ebb("--hz", "40", "--lfu-decay-time=3", "--lfu-log-factor 4", config=path).client()
    wanted = {"timeout": "200", "maxmemory": str(2**30), "maxclients": "77", "hz": "40", "lfu-decay-time": "3",
              "lfu-log-factor": "4"}
    assert client.config_get(*wanted) == wanted


@pytest.mark.parametrize("line, cause", [
    ("maxmemory 17592186044480mb", "memory value"), ("maxmemory 101%", "1 to 100"), ("port 65536", "between"),
    ("hz 1 2", "wrong number"), ("timeout", "wrong number"), ("maxmemry 1", "no such option"),
    ('requirepass "s3cret', "unbalanced"), ("requirepass s3cret too", "wrong number"),
    ("include nowhere.conf", "cannot open nowhere.conf"), ("user alice on s3cret", "Syntax error"),
    ("rename-command FLUSHALL", "new name"),
])
def test_a_bad_line_is_named(refusal, conf, line, cause):
    path = conf(f"hz 10\n# remark\n{line}\n")
    message = refusal(config=path)
    assert f"{path}, line 3: " in message and cause in message and "s3cret" not in message


def test_bad_files_and_flags_are_named(refusal, conf, tmp_path):
    assert "UTF-16" in refusal(config=conf("hz 10\n".encode("utf-16")))
    assert "include itself" in refusal(config=conf(f"include {tmp_path}/ebb.conf"))
    assert "Is a directory" in refusal(config=tmp_path)
    assert 'command line: "hz"' in refusal("--hz", "often")
    assert "log file" in refusal("--logfile", tmp_path / "absent" / "log")


def test_what_redis_rewrote_is_accepted(start_ebb, conf):
    path = conf("user default on nopass sanitize-payload ~* &* +@all\ntls-port 0\ncluster-enabled no\n"
                "latency-tracking-info-percentiles 50 99 99.9\n")
    assert start_ebb(config=path).client().ping()


def test_set_changes_all_or_nothing(wire, client):
    assert wire.call("CONFIG", "SET", "timeout", 500, "list-max-ziplist-size", -5) == OK
    for name, value, cause in [("hz", "x", "parsed"), ("databases", 2, "immutable"), ("timeout", 1, "duplicate"),
                               ("nothing", 1, "Unknown option"), ("maxmemory-policy", "x", "one of")]:
        assert cause in wire.call("CONFIG", "SET", "timeout", 900, name, value).text
    assert client.config_get("timeout", "list-max-listpack-size") == {"timeout": "500", "list-max-listpack-size": "-5"}


def test_a_client_cannot_redirect_files_unless_allowed(start_ebb, wire, tmp_path):
    allowed = start_ebb("--enable-protected-configs", "local").wire()
    for name, value in ("dir", tmp_path), ("dbfilename", "other.rdb"):
        assert "can't set protected config" in wire.call("CONFIG", "SET", name, value).text
        assert allowed.call("CONFIG", "SET", name, value) == OK


def test_every_value_can_be_set_as_it_is_read(wire, client):
    before = client.config_get("*")
    for name, value in before.items():
        reply = wire.call("CONFIG", "SET", name, value)
        assert reply == OK or "can't set" in reply.text, name
    assert client.config_get("*") == before


def test_a_port_that_is_taken_leaves_the_old_one_open(start_ebb, ebb, wire, free_port):
    assert "Failed to bind" in wire.call("CONFIG", "SET", "port", start_ebb().port).text
    assert ebb.client().ping()
    ebb.port = free_port()
    assert wire.call("CONFIG", "SET", "port", ebb.port) == OK
    assert ebb.client().ping()


def test_maxmemory_takes_a_share(start_ebb):
    client = start_ebb("--maxmemory", "100%").client()
    whole = client.info("memory")["maxmemory"]
    assert 0 < whole <= os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    client.config_set("maxmemory", "25%")
    assert client.config_get("maxmemory") == {"maxmemory": str(whole // 4)}


def test_rewrite_keeps_comments_and_survives_a_restart(start_ebb, conf):
    included = conf("hz 20\nrule old: pin\n", "more.conf")
    path = conf(f"# mine\nhz 15\ntimeout 100\ntimeout 200\nmaxmemory 50%\ninclude {included}\nrule a: max-ttl 1h\n")
    path.chmod(0o640)
    server = start_ebb(config=path)
    client = server.client()
    client.config_set("hz", 10, "timeout", 300, "availability-zone", 'x"\nport 1\n\xe9',
                      "client-output-buffer-limit", "pubsub 1mb 0 0")
    before = client.config_get("*")
    client.config_rewrite()
    text = path.read_text()
    assert text.startswith("# mine\ntimeout 300\nmaxmemory 50%\ninclude") and path.stat().st_mode & 0o777 == 0o640
    client = server.restart().client()
    assert client.config_get("*") == before
    client.config_rewrite()
    assert sorted(path.read_text().splitlines()) == sorted(text.splitlines())


def test_rewrite_needs_a_file(wire):
    assert wire.call("CONFIG", "REWRITE") == Error("ERR The server is running without a config file")


def test_help_and_version():
    assert "--maxmemory-policy noeviction" in page("--help")
    assert page("--version").startswith("ebb-server ")


@pytest.mark.parametrize("flag, name", [("--options-markdown", "configuration"), ("--commands-markdown", "commands")])
def test_the_reference_is_current(flag, name):
    assert (ROOT / "docs" / f"{name}.md").read_text() == page(flag), f"run: ebb-server {flag} > docs/{name}.md"

"""Users' text stays text wherever it is shown, and passwords are shown nowhere."""
import os
import re
import subprocess
import urllib.request
from base64 import b64encode

from support import EBB_SERVER, OK, Error, wait_until

FORGED = "x\r\n+forged:1\n\x1b[2J%s%n\"'\\"
ENDS_THE_SESSION = {b"quit", b"shutdown", b"monitor", b"sync", b"psync", b"replconf", b"subscribe", b"psubscribe",
                    b"ssubscribe", b"multi", b"reset", b"client|reply", b"replicaof", b"slaveof", b"failover"}


def assert_no_forged_line(text):
    assert not re.search(r"^\+?forged", text, re.MULTILINE), text


def test_each_command_answers_once_whatever_its_arguments_hold(start_ebb):
    server = start_ebb("--enable-debug-command", "yes", "--loglevel", "debug")
    wire = server.wire()
    for name in set(wire.call("COMMAND", "LIST")) - ENDS_THE_SESSION:
        if b"unsubscribe" in name:
            continue
        for arguments in [FORGED], [FORGED] * 2, ["k", 1, FORGED], ["k", 1, 1, FORGED], [0, FORGED, FORGED]:
            replies = wire.pipeline([(*name.split(b"|"), *arguments), ("ECHO", "end")])
            assert replies[1] == b"end", (name, replies)
    assert_no_forged_line(wire.call("INFO", "everything").decode())
    assert "DEBUG LOG: x\\r\\n+forged" in server.log() and "\x1b" not in server.log()
    assert_no_forged_line(server.log())


def test_a_script_cannot_forge_replies_statistics_or_the_log(ebb, wire):
    for script in ["return {ok = ARGV[1]}", "return {err = ARGV[1]}", "return redis.error_reply(ARGV[1])",
                   "error(ARGV[1])", "error({err = ARGV[1]})", "redis.log(redis.LOG_WARNING, ARGV[1])",
                   "return {big_number = ARGV[1]}", "return {verbatim_string = {format = ARGV[1], string = 'a'}}",
                   "return {{err = ARGV[1]}}", "return loadstring('error(1)', '@' .. ARGV[1])()"]:
        for each in wire, ebb.wire(3):
            each.send("EVAL", script, 0, FORGED)
            each.send("ECHO", "end")
            lines = list(iter(each.stream.readline, b"end\r\n"))
            assert lines[0][:1] in b"$=" or len(lines) == 2 + lines[0].startswith(b"*"), (script, lines)
    wire.pipeline(("EVAL", "return {err = ARGV[1]}", 0, f"CODE{number} a") for number in range(300))
    lines = wire.call("INFO", "errorstats", "commandstats").decode().splitlines()
    assert len(lines) < 150
    assert all(re.fullmatch(r"|# \w+|(errorstat|cmdstat)_[\w|]+:[\w=,.]+", line) for line in lines), lines
    assert_no_forged_line(ebb.log())


def test_what_lists_show_cannot_hold_separators(wire):
    for command in [("CLIENT", "SETNAME"), ("CLIENT", "SETINFO", "LIB-NAME"), ("CLIENT", "SETINFO", "LIB-VER"),
                    ("HELLO", 2, "SETNAME"), ("REPLCONF", "ip-address")]:
        for text in "a\nid=9", "a flags=M", "a\0b", "a\x1b", "a\u2028b":
            assert isinstance(wire.call(*command, text), Error), (command, text)
    assert wire.call("CLIENT", "LIST").count(b"\n") == 1


def test_options_come_back_from_a_rewrite_as_they_were(start_ebb, tmp_path):
    config = tmp_path / "ebb.conf"
    config.write_text("")
    server = start_ebb(config=config)
    wire = server.wire()
    text = "x\nenable-debug-command yes\r# \"'\\"
    names = ["availability-zone", "masteruser", "masterauth", "replica-announce-ip", "proc-title-template"]
    assert wire.call("CONFIG", "SET", *(part for name in names for part in (name, text))) == OK
    assert wire.call("EBB", "RULE", "SET", text, "PIN") == OK
    before = wire.pipeline([("CONFIG", "GET", "*"), ("CONFIG", "REWRITE")])
    assert b"\nenable-debug" not in wire.call("INFO", "everything")
    assert server.restart().wire().pipeline([("CONFIG", "GET", "*"), ("CONFIG", "REWRITE")]) == before


def test_passwords_are_shown_nowhere(start_ebb, free_port):
    http_port = free_port()
    primary = start_ebb("--requirepass", "hush0", "--loglevel", "debug")
    server = start_ebb("--requirepass", "hush1", "--masterauth", "hush2", "--replicaof", "127.0.0.1", primary.port,
                       "--loglevel", "debug", "--slowlog-log-slower-than", 0, "--http-port", http_port)
    monitor, wire = server.wire(), server.wire()
    assert monitor.pipeline([("AUTH", "hush1"), ("MONITOR",)]) == [OK, OK]
    wait_until(lambda: "WRONGPASS" in server.log())
    commands = [("AUTH", "hush1"), ("AUTH", "default", "hush3"), ("AUTH", "a", "b", "hush3"),
                ("HELLO", 2, "SETNAME", "a", "AUTH", "default", "hush1"), ("HELLO", 9, "AUTH", "default", "hush3"),
                ("CONFIG", "SET", "hz", 10, "masterauth", "hush4"), ("CONFIG", "SET", "primaryauth", "hush4"),
                ("CONFIG", "SET", "requirpass", "hush3"), ("CONFIG", "SET", "requirepass", "hush3", "more"),
                ("CONFIG", "SET", "requirepass", "hush1"), ("ACL", "SETUSER", "a", ">hush3"),
                ("MIGRATE", "", 0, "k", 0, 0, "AUTH", "hush3")]
    wire.pipeline([*commands, ("MULTI",), *commands[:-2], ("EXEC",), ("ECHO", "end")])
    shown = [monitor.read().text]
    while '"end"' not in shown[-1]:
        shown.append(monitor.read().text)
    request = urllib.request.Request(f"http://127.0.0.1:{http_port}/metrics",
                                     headers={"Authorization": b"Basic " + b64encode(b":hush1")})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        shown.append(response.read())
    shown += wire.pipeline([("SLOWLOG", "GET", -1), ("INFO", "everything"), ("CLIENT", "LIST"), ("EBB", "AUDIT")])
    assert "(redacted)" in str(shown) and "hush" not in str(shown) + server.log() + primary.log()


def test_a_mistyped_line_does_not_show_its_password(tmp_path):
    for line in "requirepass=hush", "requirepass: hush", "requirepass hush more", 'masterauth "hush', "requirpass hush":
        result = subprocess.run([EBB_SERVER, "-", "--port", "0"], input=line, text=True, capture_output=True,
                                cwd=tmp_path)
        assert result.returncode == 1 and "line 1" in result.stderr and "hush" not in result.stderr + result.stdout


def test_no_option_that_names_a_file_can_be_set(wire, tmp_path):
    for name in "dir", "dbfilename", "appenddirname", "appendfilename", "logfile", "pidfile", "unixsocket":
        assert re.search("can't set (protected|immutable) config", wire.call("CONFIG", "SET", name, tmp_path).text)
    assert isinstance(wire.call("CONFIG", "SET", "include", tmp_path), Error)


def test_http_on_the_main_port_is_dropped_with_one_warning(ebb):
    for request in b"POST / HTTP/1.1\r\n", b"GET / HTTP/1.1\r\nhost: a\r\n", b"PUT / HTTP/1.1\r\nHost: a\r\n":
        wire = ebb.wire()
        wire.send_bytes(request + b"\r\nSET a 1\r\n")
        wire.stream.read()
    assert ebb.wire().call("EXISTS", "a") == 0
    assert ebb.log().count("it speaks HTTP") == 1


def test_the_log_never_takes_over_a_closed_standard_descriptor(start_ebb):
    server = start_ebb(wrapper=["sh", "-c", 'exec "$@" <&- >&-', "sh"])
    assert [os.readlink(f"/proc/{server.pid}/fd/{fd}") for fd in (0, 1)] == ["/dev/null"] * 2

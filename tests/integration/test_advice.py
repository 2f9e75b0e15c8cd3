"""Advice is tested by following it: each line runs in a shell as it is printed, the finding must clear, and no key
outside the finding's group may change."""
import json
import os
import pty
import random
import re
import subprocess
import time

import pytest

from support import EBB_TOOL, OK, Error, wait_until
from support.auditing import NASTY_PREFIX, audit, findings, follow_steps, now_ms, paste, read_deadlines, write_keys
from support.waiting import PATIENCE_S


def contents(wire, *databases):
    """{(database, key): deadline}"""
    found = {}
    for db in databases or [0]:
        _, keys = wire.pipeline([("SELECT", db), ("SCAN", 0, "COUNT", 1_000_000)])[1]
        found.update(zip(((db, key) for key in keys), wire.pipeline([("PEXPIRETIME", key) for key in keys])))
    wire.call("SELECT", 0)
    return found


def changed_keys(before, after):
    assert before.keys() == after.keys()
    return {key for key in before if before[key] != after[key]}


def write_mixed(wire, prefix, timed, untimed):
    """Returns the names of those without a TTL."""
    wire.pipeline([("SET", prefix + b"%d" % i, "v", "EX", 1000 + i % 2000) for i in range(timed)])
    write_keys(wire, prefix, untimed, start=timed)
    return [prefix + b"%d" % i for i in range(timed, timed + untimed)]


@pytest.fixture
def ebb(start_ebb):
    return start_ebb("--maxmemory", "200mb", "--save", "")


@pytest.fixture
def report_of(run_tool):
    def run(server, *options, **more):
        result = run_tool("audit", "-p", server.port, "--json", "--observe", 0, "--fail-on", "never", *options, **more)
        assert (result.returncode, result.stderr) == (0, "")
        return json.loads(result.stdout)
    return run


@pytest.mark.parametrize("way", [(), ("--scan",)])
def test_lines_reach_the_same_server_and_database_and_hold_no_password(start_ebb, report_of, way):
    ebb = start_ebb("--requirepass", "hunter2")
    wire = ebb.wire()
    wire.call("AUTH", "hunter2")
    write_keys(wire, b"page:", 50)
    wire.call("SELECT", 3)
    forgotten = write_mixed(wire, b"page:", 60, 40)
    before = contents(wire, 0, 3)
    report = report_of(ebb, "-a", "hunter2", "-n", 3, *way)
    assert "hunter2" not in json.dumps(report)
    finding, = findings(report, "missing-ttl")
    assert {key.encode() for key in finding["examples"]} < set(forgotten)
    assert [step["effect"] for step in finding["steps"]] == ["counts", "changes-settings"]
    printed = paste(finding["shell"], REDISCLI_AUTH="hunter2")
    assert f"at 127.0.0.1:{ebb.port}, database 3" in printed and "add --yes" in printed
    assert contents(wire, 0, 3) == before
    for each in report["findings"]:
        follow_steps(each, REDISCLI_AUTH="hunter2")
    assert changed_keys(before, contents(wire, 0, 3)) == {(3, key) for key in forgotten}
    assert not report_of(ebb, "-a", "hunter2", "-n", 3, *way)["findings"]


def test_a_pasted_line_asks_for_the_password_on_a_terminal(start_ebb, cleanup):
    ebb = start_ebb("--requirepass", "hunter2")
    keyboard, terminal = pty.openpty()
    cleanup.callback(os.close, keyboard)
    cleanup.callback(os.close, terminal)
    process = subprocess.Popen([EBB_TOOL, "call", "-p", str(ebb.port), "PING"], stdin=terminal, stdout=subprocess.PIPE,
                               stderr=subprocess.PIPE, start_new_session=True)
    cleanup.callback(process.kill)
    assert process.stderr.read(10) == b"Password: "
    os.write(keyboard, b"hunter2\n")
    assert b"PONG" in process.communicate(timeout=PATIENCE_S)[0]


@pytest.mark.parametrize("term", ["pin", "none"])
def test_keys_that_a_rule_pins_or_exempts_are_spared(ebb, wire, run_tool, term):
    wire.call("EBB", "RULE", "SET", "session:config", term)
    write_keys(wire, b"session:config", 200)
    forgotten = write_mixed(wire, b"session:", 1000, 1000)
    before = contents(wire)
    finding, = audit(wire)["findings"]
    follow_steps(finding)
    assert changed_keys(before, contents(wire)) == {(0, key) for key in forgotten}
    assert not audit(wire)["findings"]
    result = run_tool("sweep", "session:*", "--no-ttl-only", "--spare-pinned", "--yes", "-p", ebb.port)
    assert "Deleted 0" in result.stdout
    assert "pins or exempts 200" in run_tool("sweep", "session:*", "-p", ebb.port).stdout


def test_a_small_group_without_ttls_is_spared_even_without_a_rule(wire):
    write_keys(wire, b"session:config:", 20)
    forgotten = write_mixed(wire, b"session:", 2000, 2000)
    before = contents(wire)
    finding, = audit(wire)["findings"]
    follow_steps(finding)
    assert changed_keys(before, contents(wire)) == {(0, key) for key in forgotten} and not finding["directive"]


def test_records_and_their_tokens_are_two_groups(wire):
    wire.pipeline([("HSET", f"user:{i}", "name", "x") for i in range(2000)])
    wire.pipeline([("SET", f"user:{i}:reset-token", "t", "EX", 900) for i in range(300)])
    report = audit(wire)
    assert {row["prefix"]: row["keys"] for row in report["prefixes"]} == {"user:": 2000, "user:*:reset-token": 300}
    assert not [each for each in report["findings"] if each["directive"] or each["severity"] != "notice"]
    wire.pipeline([("PERSIST", f"user:{i}:reset-token") for i in range(100)])
    before = contents(wire)
    follow_steps(*findings(audit(wire), "missing-ttl", "user:*:reset-token"))
    assert changed_keys(before, contents(wire)) == {(0, b"user:%d:reset-token" % i) for i in range(100)}
    assert wire.call("EBB", "RULE", "LIST") == []


@pytest.mark.parametrize("name, tenants", [(b"shop%d", 20), (b"shop%d", 70), (b"%d", 20)])
def test_every_tenant_gets_advice_and_can_be_looked_at(ebb, wire, report_of, name, tenants):
    forgotten = [key for i in range(tenants) for key in write_mixed(wire, b"tenant:" + name % i + b":", 15, 15)]
    write_keys(wire, b"tenant:plans:", 12)
    if tenants < 50:
        assert len(report_of(ebb, "--prefix", "tenant:")["prefixes"]) == tenants + 1
    before = contents(wire)
    for _ in range(3):
        for finding in audit(wire)["findings"]:
            follow_steps(finding)
    assert changed_keys(before, contents(wire)) == {(0, key) for key in forgotten}
    assert not audit(wire)["findings"]


@pytest.mark.parametrize("seed", range(3))
def test_on_seeded_keyspaces_advice_clears_its_finding_and_changes_nothing_else(wire, seed):
    chance = random.Random(seed)
    words = [b"cart", b"page", "用户".encode(), b"it's $HOME `x`", b"a*b[c]", b"-x", b"%s", NASTY_PREFIX[:9], b"\xff\0"]
    groups = {b"".join(word + b":" for word in chance.sample(words[:4] + words[6:], chance.randint(1, 2)))
              for _ in range(10)} | {words[4] + b":", words[5] + b":"}
    forgotten = set()
    for prefix in sorted(groups):
        db, kind = chance.choice([0, 5]), chance.choice(["mixed", "mixed", "timed", "permanent", "pinned"])
        wire.call("SELECT", db)
        names = write_mixed(wire, prefix, 0 if kind == "permanent" else 30, 0 if kind == "timed" else 25)
        if kind == "pinned":
            wire.call("EBB", "RULE", "SET", prefix, "pin")
        forgotten |= {(db, key) for key in names if kind == "mixed"}
    pins = tuple(rule[1] for rule in wire.call("EBB", "RULE", "LIST"))
    before = contents(wire, 0, 5)
    for finding in audit(wire)["findings"]:
        follow_steps(finding)
    assert changed_keys(before, contents(wire, 0, 5)) == {each for each in forgotten if not each[1].startswith(pins)}
    assert not audit(wire)["findings"]


def test_names_in_utf8_are_shown_as_written(ebb, wire, run_tool):
    write_mixed(wire, "用户:".encode(), 20, 20)
    wire.call("RPUSH", "用户:张三\u202e", *range(2000))
    wire.call("EXPIRE", "用户:张三\u202e", 2000)
    wire.call("SET", "长" * 100, "x" * 1000)
    printed = run_tool("audit", "-p", ebb.port).stdout
    assert r"用户:张三\xe2\x80\xae" in printed and "长" * 40 + "..." in printed and r"\xe7" not in printed
    report = audit(wire)
    finding, = report["findings"]
    assert (finding["prefix"], finding["prefix_text"]) == (r"\xe7\x94\xa8\xe6\x88\xb7:", "用户:")
    assert finding["directive_text"] == 'rule "用户:" default-ttl 1h' and finding["directive"].isascii()
    assert report["largest"][0]["elements"] == 2000
    paste(re.search(r".* expire .*", printed)[0] + " --yes")
    assert min(read_deadlines(wire, "用户:".encode(), 40)) > 0


def test_advice_for_redis_works_there(start_peer, report_of):
    server = start_peer("redis7", "--save", "")
    wire = server.wire()
    write_mixed(wire, b"page:", 60, 40)
    write_keys(wire, b"otp:", 1200, "PXAT", now_ms(wire) + 900_000)
    wire.call("HSET", "big", *range(600))
    report = report_of(server)
    assert {each["id"] for each in report["findings"]} == {"no-maxmemory", "missing-ttl", "batch-ahead"}
    assert report["largest"][0]["elements"] == 300
    for finding in report["findings"]:
        follow_steps(finding)
    assert not report_of(server)["findings"]


def test_expire_gives_jittered_ttls_and_shortens_none(ebb, wire, run_tool):
    write_keys(wire, b"k:", 300)
    wire.call("EXPIRE", "k:0", 99_999)
    start_ms = now_ms(wire)
    result = run_tool("expire", "k:*", "--except", "k:1", "--ttl", "1h", "--yes", "--json", "-p", ebb.port)
    assert json.loads(result.stdout)["changed"] == 298
    kept, excepted, *given = read_deadlines(wire, b"k:", 300)
    assert kept > start_ms + 99_000_000 and excepted == -1
    assert start_ms + 3_600_000 <= min(given) < max(given) - 180_000 and max(given) <= now_ms(wire) + 3_960_000
    for arguments in ([], ["--ttl", "0"], ["--ttl", "1h", "--jitter", "200%"],
                      ["--ttl", "1h", "-n", 1, "--all-databases"]):
        assert run_tool("expire", "k:*", "--yes", "-p", ebb.port, *arguments).returncode == 2


def test_the_tools_lookups_count_as_neither_hits_nor_use(start_ebb, run_tool):
    ebb = start_ebb("--maxmemory-policy", "allkeys-lfu", "--lfu-log-factor", 0, "--lfu-decay-time", 0)
    wire = ebb.wire()
    write_mixed(wire, b"k:", 20, 20)
    write_keys(wire, b"doc:", 300, value="some text " * 100)
    wire.pipeline([("HSET", f"row:{i}", "name", "x" * 60, "city", "y" * 60, "note", "z" * 60) for i in range(300)])
    frequencies = [("OBJECT", "FREQ", f"k:{i}") for i in range(40)]
    before = wire.pipeline(frequencies)
    wire.call("CONFIG", "RESETSTAT")
    for arguments in (["audit", "--scan", "--observe", 0], ["sweep", "*", "--no-ttl-only"],
                      ["spread", "*", "--over", "1m"], ["expire", "*", "--ttl", "1h", "--yes"]):
        assert not run_tool(*arguments, "-p", ebb.port).stderr
    stats = ebb.client().info("stats")
    assert (stats["keyspace_hits"], stats["keyspace_misses"]) == (0, 0)
    assert audit(wire)["hot"]["reads"] == 0 and wire.pipeline(frequencies) == before


def make_small_cache(wire, client, megabytes):
    limit = ((client.info()["used_memory"] >> 20) + megabytes) << 20
    assert wire.call("CONFIG", "SET", "maxmemory", limit, "maxmemory-policy", "allkeys-lru") == OK
    return limit


def test_following_every_pin_leaves_room_to_evict(wire, client):
    def write_all():
        return [reply for prefix in "abcdefgh" for reply in
                wire.pipeline([("SET", f"{prefix}:{i}", "x" * 4000) for i in range(200)])]

    make_small_cache(wire, client, 5)
    for _ in range(4):
        assert not [reply for reply in write_all() if isinstance(reply, Error)]
        for finding in findings(audit(wire), "prefix-evicted"):
            follow_steps(finding)
    assert 0 < len(wire.call("EBB", "RULE", "LIST")) < 4


@pytest.mark.parametrize("is_reread", [True, False])
def test_memory_advice_follows_the_curve(ebb, wire, client, run_tool, is_reread):
    limit = make_small_cache(wire, client, 3)
    chance, fresh = random.Random(1), iter(range(10**9))

    def is_warm():
        keys = [f"k:{chance.randrange(limit // 1000) if is_reread else next(fresh)}" for _ in range(5000)]
        missed = [key for key, value in zip(keys, wire.call("MGET", *keys)) if value is None]
        wire.pipeline([("SET", key, "x" * 1000) for key in missed[:len(missed) // (1 if is_reread else 4)]])
        return not json.loads(run_tool("capacity", "--json", "-p", ebb.port).stdout)["is_warming"]

    assert "no key has been read" in run_tool("capacity", "-p", ebb.port).stderr
    wait_until(is_warm)
    printed = run_tool("capacity", "-p", ebb.port).stdout
    growth = [each for each in audit(wire)["findings"] if "maxmemory" in (each["directive"] or "")]
    assert bool(growth) == is_reread == ("Raise maxmemory" in printed) != ("Keep maxmemory" in printed)
    if is_reread:
        paste(printed.splitlines()[-1])
        assert client.info()["maxmemory"] == int(growth[0]["directive"].split()[1][:-2]) << 20 > limit


@pytest.mark.parametrize("way", [(), ("--scan",)])
def test_queues_and_orders_get_no_ttl(ebb, wire, report_of, run_tool, way):
    wire.call("EBB", "RULE", "SET", "shop:order", "on-expire", "shop:unpaid")
    write_mixed(wire, b"shop:order", 30, 30)
    wire.pipeline([("XADD", "shop:jobs", "*", "task", i) for i in range(500)])
    forgotten = write_mixed(wire, b"shop:", 30, 30)
    before = contents(wire)
    report = report_of(ebb, *way)
    assert (report["largest"][0]["type"], report["largest"][0]["elements"]) == ("stream", 500)
    finding, = report["findings"]
    follow_steps(finding)
    assert changed_keys(before, contents(wire)) == {(0, key) for key in forgotten} and not finding["directive"]
    assert not report_of(ebb, *way)["findings"]
    assert "Left out 1 stream" in run_tool("expire", "shop:j*", "--ttl", "1h", "-p", ebb.port).stdout
    run_tool("expire", "shop:j*", "--ttl", "1h", "--include-streams", "--yes", "-p", ebb.port)
    assert wire.call("TTL", "shop:jobs") > 0


def test_a_stream_that_is_never_trimmed_is_named(wire):
    wire.call("SELECT", 2)
    wire.call("XGROUP", "CREATE", "events", "slow-reader", 0, "MKSTREAM")
    wire.call("EVAL", "for i = 1, 100000 do redis.call('XADD', KEYS[1], '*', 'n', i) end", 1, "events")
    finding, = audit(wire)["findings"]
    assert finding["id"] == "long-stream" and "slow-reader" in paste(finding["steps"][0]["line"])


def test_a_prefix_at_its_quota_is_told_neither_to_pin_nor_to_grow(wire):
    wire.call("EBB", "RULE", "SET", "search:", "quota", "200kb", "policy", "lru")
    write_keys(wire, b"search:", 90, value="x" * 5000)
    finding, = audit(wire)["findings"]
    assert "at its quota" in finding["message"] and [step["effect"] for step in finding["steps"]] == ["reads"]


def test_a_replica_gets_no_line_that_it_would_refuse(wire, free_port):
    write_mixed(wire, b"page:", 30, 30)
    wire.call("REPLICAOF", "127.0.0.1", free_port())
    finding, = findings(audit(wire), "missing-ttl")
    assert "audit its primary" in finding["message"] and not finding["shell"]
    follow_steps(finding)


def test_a_stampede_is_told_from_a_key_that_stays_absent(ebb, wire):
    readers = [ebb.wire() for _ in range(6)]

    def is_seen():
        wire.call("DEL", "page:home")
        assert {reader.call("GET", key) for key in ("page:home", "banned:7") for reader in readers} == {None}
        wire.call("SET", "page:home", "v", "EX", 100)
        time.sleep(0.2)
        return audit(wire)["findings"]

    wire.call("EBB", "RULE", "SET", "page:", "jitter", "10%")
    finding, = wait_until(is_seen)
    assert (finding["id"], finding["examples"]) == ("stampede", ["page:home"])
    assert re.fullmatch(r"rule page: jitter 10% single-flight \d+s", finding["directive"])
    follow_steps(finding)
    assert not audit(wire)["findings"]


@pytest.mark.parametrize("record, token, tokens", [
    ("cart_{number}", "cart_{number}_lock", 200), ("user:{name}", "user:{name}:token", 200),
    ("user:{name}", "user:{name}:token", 30), ("user:{name}:profile", "user:{name}:otp", 200),
    ("user:{name}:profile", "user:{name}:{name}", 200)])
def test_records_are_not_taken_for_their_tokens_however_they_are_named(wire, record, token, tokens):
    chance = random.Random(1)
    users = [{"number": i, "name": "".join(chance.choices("abcdefghijklmnop", k=7))} for i in range(400)]
    wire.pipeline([("SET", record.format(**user), "v") for user in users])
    wire.pipeline([("SET", token.format(**user), "v", "EX", 900) for user in users[:tokens]])
    finding, = audit(wire)["findings"]
    assert finding["severity"] == "notice" and [step["effect"] for step in finding["steps"]] == ["reads"]


def test_a_counter_among_forgotten_keys_is_spared(wire):
    wire.call("MSET", "session:counter", 7, "session:v2:5", 1)
    forgotten = write_mixed(wire, b"session:", 500, 500)
    before = contents(wire)
    finding, = audit(wire)["findings"]
    follow_steps(finding)
    assert changed_keys(before, contents(wire)) == {(0, key) for key in forgotten} and not finding["directive"]
    assert not audit(wire)["findings"]


def test_keys_that_end_in_names_get_advice(wire):
    chance = random.Random(1)
    wire.pipeline([("SET", "page:" + "".join(chance.choices("abcdefghijklmnop", k=7)), "v", *(["EX", 900] * (i % 2)))
                   for i in range(60)])
    follow_steps(*audit(wire)["findings"])
    assert -1 not in contents(wire).values()


def test_one_advised_rule_does_not_replace_another(wire):
    write_keys(wire, b"otp:", 1200, "PXAT", now_ms(wire) + 900_000)
    write_keys(wire, b"otp:", 500, start=1200)
    for finding in audit(wire)["findings"]:
        follow_steps(finding)
    assert b"default-ttl" in wire.call("EBB", "RULE", "LIST")[0][3] and not audit(wire)["findings"]

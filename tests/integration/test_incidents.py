"""The five usual incidents. Each is staged; the audit names it; its advice is applied; and staging it again fails."""
import collections

from support import OK
from support.auditing import audit, findings, follow, follow_steps, now_ms, paste, read_deadlines, write_keys


def test_a_forgotten_ttl(wire):
    def stage():
        write_keys(wire, b"page:", 600, "EX", 500)
        wire.pipeline([("HSET", f"page:{i}", "body", "x") for i in range(600, 1000)])
        return read_deadlines(wire, b"page:", 1000).count(-1)

    assert stage() == 400
    finding, = findings(audit(wire), "missing-ttl", "page:")
    assert (finding["severity"], finding["directive"]) == ("warning", "rule page: default-ttl 10m")
    follow_steps(finding)
    assert min(read_deadlines(wire, b"page:", 1000)) > 0
    wire.call("FLUSHALL")
    assert stage() == 0
    assert not findings(audit(wire), "missing-ttl")


def test_a_plain_set_that_wipes_a_ttl(wire):
    def stage():
        write_keys(wire, b"session:", 100, "EX", 1800)
        write_keys(wire, b"session:", 30, "KEEPTTL")
        write_keys(wire, b"session:", 20)
        return read_deadlines(wire, b"session:", 100).count(-1)

    assert wire.call("EBB", "RULE", "SET", "session:", "jitter", "5s") == OK
    assert stage() == 20
    report = audit(wire)
    assert [(row["prefix"], row["keys"]) for row in report["wiped"]] == [("session:", 20)]
    finding, = findings(report, "ttl-wiped", "session:")
    assert finding["directive"] == "rule session: jitter 5s default-ttl 1h"
    follow(wire, finding)
    assert stage() == 0
    report = audit(wire)
    assert report["wiped"][0]["keys"] == 20 and not findings(report, "ttl-wiped")


def test_a_batch_due_in_the_same_second(wire):
    count = 12_000

    def busiest_second():
        return max(collections.Counter(each // 1000 for each in read_deadlines(wire, b"otp:", count)).values())

    def stage():
        commands = [("SET", f"otp:{i}", 1, "EX", 300) for i in range(count)]
        wire.pipeline([("MULTI",), *commands, ("EXEC",)])
        return busiest_second()

    write_keys(wire, b"other:", 500, "PXAT", now_ms(wire) + 900_000)
    assert stage() == count
    report = audit(wire)
    batch, = report["forecast"]["batches"]
    assert (batch["keys"], batch["unix_s"]) == (count, wire.call("PEXPIRETIME", "otp:0") // 1000)
    finding, = findings(report, "batch-ahead", "otp:")
    paste(finding["shell"] + " --yes")
    assert busiest_second() < count / 30
    follow(wire, finding)
    assert stage() < count / 30
    assert not findings(audit(wire), "batch-ahead")


def test_core_data_that_got_a_ttl_and_was_evicted(wire, client):
    def stage():
        write_keys(wire, b"account:", 500)
        wire.pipeline([("EXPIRE", f"account:{i}", 86400) for i in range(50)])
        write_keys(wire, b"cache:", 4000, "EX", 600, value="x" * 4000)
        return read_deadlines(wire, b"account:", 500).count(-2)

    limit = client.info()["used_memory"] + (3 << 20)
    wire.call("CONFIG", "SET", "maxmemory", limit, "maxmemory-policy", "volatile-lru")
    lost = stage()
    report = audit(wire)
    assert lost > 0 and {row["prefix"]: row["keys"] for row in report["evicted"]}["account:"] == lost
    finding, = findings(report, "stray-ttl")
    assert finding["directive"] == "rule account: pin"
    follow(wire, finding)
    assert stage() == 0
    assert not [each for each in audit(wire)["findings"] if each["prefix"] == "account:"]


def test_a_clean_up_with_keys(ebb, wire, run_tool):
    write_keys(wire, b"keep:", 100)
    write_keys(wire, b"tmp:", 2000)
    assert wire.call("DEL", *wire.call("KEYS", "tmp:*")) == 2000
    finding, = findings(audit(wire), "keys-command")
    wire.call("CONFIG", "RESETSTAT")
    write_keys(wire, b"tmp:", 2000)
    assert "ebb sweep" in finding["message"]
    assert run_tool("sweep", "tmp:*", "-p", ebb.port, "--yes").returncode == 0
    assert wire.call("DBSIZE") == 100
    assert not findings(audit(wire), "keys-command")

"""EBB AUDIT: its figures and its findings."""
import html.parser
import json

from support import Error, OK, Status, wait_until
from support.auditing import NASTY_PREFIX, audit, findings, follow, follow_steps, now_ms, read_deadlines, write_keys


def test_it_counts_keys_ttls_and_sizes_by_prefix(wire):
    write_keys(wire, b"session:", 300, "EX", 1800)
    write_keys(wire, b"app:page:", 200, "EX", 90)
    write_keys(wire, b"app:page:", 50, start=200)
    wire.pipeline([("SELECT", 3), ("RPUSH", "queue:mail", *["x" * 100] * 500)])
    report = audit(wire)
    rows = {row["prefix"]: (row["keys"], row["keys_without_ttl"]) for row in report["prefixes"]}
    assert rows == {"session:": (300, 0), "app:page:": (250, 50), "queue:": (1, 1)}
    assert report["ttls"] == {"1m": 0, "10m": 200, "1h": 300, "1d": 0, "7d": 0, "longer": 0, "none": 51}
    assert sum(row["bytes"] for row in report["prefixes"]) == report["bytes"]
    assert (report["forecast"]["minutes"][1], report["forecast"]["hours"][0]) == (200, 500)
    largest = report["largest"][0]
    assert (largest["key"], largest["db"], largest["type"], largest["ttl_ms"]) == ("queue:mail", 3, "list", None)
    assert largest["bytes"] > 50_000
    assert audit(wire, "DB", 3)["keys"] == 1


class Page(html.parser.HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def test_names_stay_text_and_values_are_never_shown(wire):
    write_keys(wire, NASTY_PREFIX, 200, "EX", 600, value="SECRET")
    write_keys(wire, NASTY_PREFIX, 100, start=200)
    wire.call("SET", NASTY_PREFIX * 100, "SECRET", "EX", 600)
    text, as_json, page = wire.call("EBB", "AUDIT", "TEXT", "JSON", "HTML")
    for form in (text, as_json, page):
        assert b"SECRET" not in form and set(form) <= {10, *range(32, 127)}
    shown = r"""<script>\x1b[2J\r\n\x00\xff\"'\\&*:"""
    page = Page(page.decode())
    assert shown in text.decode() and shown in page.text
    assert "script" not in page.tags and not page.attributes & {"src", "href"}
    finding, = findings(json.loads(as_json), "missing-ttl", shown)
    follow(wire, finding)
    assert wire.call("EBB", "RULE", "LIST")[0][1] == NASTY_PREFIX


def test_it_answers_in_lines_keeps_the_order_of_a_pipeline_and_refuses_what_cannot_wait(wire):
    _, lines, last = wire.pipeline([("SET", "a:1", 1), ("EBB", "AUDIT"), ("PING",)])
    assert lines[0] == Status("Audit: warning") and last == Status("PONG")
    for arguments in (["XML"], ["DB"], ["DB", 99], ["TEXT"] * 9):
        assert isinstance(wire.call("EBB", "AUDIT", *arguments), Error)
    assert isinstance(wire.pipeline([("MULTI",), ("EBB", "AUDIT"), ("EXEC",)])[1], Error)
    wire.send("CLIENT", "REPLY", "SKIP")
    wire.send("EBB", "AUDIT")
    assert wire.call("PING") == Status("PONG")


def test_several_may_ask_at_once_and_some_may_leave(ebb, wire):
    write_keys(wire, b"k:", 20_000)
    others = [ebb.wire() for _ in range(6)]
    for i, other in enumerate(others):
        other.send("EBB", "AUDIT", "JSON", *(["DB", 1] if i % 2 else []))
    for other in others[:2]:
        other.close()
    assert [json.loads(other.read())["keys"] for other in others[2:]] == [20_000, 0, 20_000, 0]


def assert_cured(wire, name):
    finding, = findings(audit(wire), name)
    follow(wire, finding)
    assert not findings(audit(wire), name)


def test_findings_about_the_limit_go_once_their_advice_is_followed(wire):
    assert_cured(wire, "no-maxmemory")
    assert audit(wire)["status"] == "ok"
    wire.call("CONFIG", "SET", "maxmemory", "99%")
    assert_cured(wire, "limit-near-container")
    write_keys(wire, b"k:", 2000, value="x" * 5000)
    wire.call("CONFIG", "SET", "maxmemory", audit(wire)["server"]["used_bytes"] * 33 // 32)
    assert_cured(wire, "noeviction-nearly-full")
    wire.call("CONFIG", "SET", "maxmemory-policy", "volatile-lru")
    finding, = findings(audit(wire), "little-to-evict")
    assert not finding["steps"]


def test_it_notices_steady_eviction_until_the_statistics_are_reset(wire, client):
    wire.call("CONFIG", "SET", "maxmemory", client.info()["used_memory"] + (2 << 20), "maxmemory-policy", "allkeys-lru")
    wire.call("CONFIG", "RESETSTAT")

    def evicts_steadily():
        write_keys(wire, b"k:", 1000, value="x" * 4000)
        return findings(audit(wire), "steady-eviction")
    wait_until(evicts_steadily)
    assert audit(wire)["evicted"][0]["prefix"] == "k:"
    assert wire.call("CONFIG", "RESETSTAT") == OK
    assert not findings(audit(wire), "steady-eviction")


def test_it_notices_a_falling_hit_ratio(wire):
    wire.call("SET", "k", 1)
    until_ms = now_ms(wire) + 300
    wait_until(lambda: wire.call("MGET", *["k"] * 2000) and now_ms(wire) > until_ms)
    assert not findings(audit(wire), "falling-hit-ratio")
    wait_until(lambda: wire.call("MGET", *["absent"] * 5000) and findings(audit(wire), "falling-hit-ratio"))


def test_no_advice_would_expire_or_delete_core_data(wire):
    write_keys(wire, b"shop:", 100, "EX", 600)
    write_keys(wire, b"shop:", 30)
    write_keys(wire, b"shop:orders:", 500)
    write_keys(wire, b"account:", 500)
    wire.call("EXPIRE", "account:1", 600)
    wire.call("SET", "account:1", "v")
    report = audit(wire)
    for name, prefix in ("missing-ttl", "shop:"), ("ttl-wiped", "shop:"), ("ttl-wiped", "account:"):
        finding, = findings(report, name, prefix)
        assert (finding["directive"], finding["command"]) == (None, None)
        follow_steps(finding)
    assert -1 not in read_deadlines(wire, b"shop:", 100)
    assert set(read_deadlines(wire, b"shop:orders:", 500) + read_deadlines(wire, b"account:", 500)) == {-1}


def test_it_does_not_advise_pinning_the_cache_itself(wire, client):
    wire.call("EBB", "RULE", "SET", "ruled:", "default-ttl", "1h")
    wire.call("CONFIG", "SET", "maxmemory", client.info()["used_memory"] + (3 << 20), "maxmemory-policy", "allkeys-lru")
    for prefix, count in (b"ruled:", 300), (b"small:", 100), (b"bulk:", 3000):
        write_keys(wire, prefix, count, "EX", 600, value="x" * 4000)
    report = audit(wire)
    assert {row["prefix"] for row in report["evicted"]} == {"ruled:", "small:", "bulk:"}
    assert [each["prefix"] for each in findings(report, "prefix-evicted")] == ["small:"]


def test_it_tells_core_data_with_stray_ttls_from_a_cache_whose_ttls_were_wiped(wire):
    write_keys(wire, b"account:", 20, "EX", 600)
    write_keys(wire, b"account:", 480, start=20)
    write_keys(wire, b"session:", 500, "EX", 600)
    write_keys(wire, b"session:", 480)
    named = {(each["prefix"], each["id"]) for each in audit(wire)["findings"] if each["prefix"]}
    assert named == {("account:", "stray-ttl"), ("session:", "ttl-wiped"), ("session:", "missing-ttl")}

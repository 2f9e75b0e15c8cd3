"""The dashboard's page, in headless Chromium."""
import os
import re
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.keys import Keys

from support import ROOT, wait_until
from support.auditing import NASTY_PREFIX, now_ms, paste, write_keys

MARKUP = b"<img src=x onerror=alert(1)>"


class Page:
    def __init__(self, browser):
        self.browser = browser
        self.run = browser.execute_script

    def text(self, selector):
        return self.run("return document.querySelector(arguments[0]).innerText", selector)

    def count(self, selector):
        return self.run("return document.querySelectorAll(arguments[0]).length", selector)

    def wait_for(self, selector, words):
        wait_until(lambda: words in self.text(selector), f"{words!r} in {selector}")

    def element(self, selector):
        return self.browser.find_element("css selector", selector)

    def overflowing(self):
        """What is wider than its place."""
        return self.run("""return [...document.querySelectorAll("html, .card, .scroll, .figure, .finding")]
            .filter(each => each.scrollWidth > each.clientWidth + 1).map(each => each.outerHTML.slice(0, 80))""")

    def view(self, width, scheme):
        self.browser.execute_cdp_cmd("Emulation.setEmulatedMedia",
                                     {"features": [{"name": "prefers-color-scheme", "value": scheme}]})
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride",
                                     {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False})


@pytest.fixture
def page(cleanup):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ("headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync "
                 "disable-component-update disable-dev-shm-usage no-proxy-server").split():
        options.add_argument("--" + flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    return Page(cleanup.enter_context(webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)))


def check_empty_server(page):
    page.wait_for("#link", "Live")
    page.wait_for("#findings", "There is no maxmemory")
    page.wait_for("#hits", "No key was read")
    assert f"redis-cli -h 127.0.0.1 -p {page.port}" in page.text("#welcome")
    assert "Set maxmemory" in page.text("#capacity") and "There are no keys" in page.text("#largest")


def make_trouble(wire, client):
    limit = client.info()["used_memory"] + (4 << 20)
    wire.call("CONFIG", "SET", "maxmemory", limit, "maxmemory-policy", "volatile-ttl")
    wire.call("EBB", "RULE", "SET", MARKUP, "pin")
    wire.call("SET", MARKUP + b"x" * 300, "a secret value" * 2000)
    write_keys(wire, NASTY_PREFIX, 20, "EX", 7000)
    write_keys(wire, NASTY_PREFIX, 5)
    write_keys(wire, b"coupon:", 2000, "PXAT", now_ms(wire) + 1_830_000)
    write_keys(wire, b"page:", 800, "EX", 600, value="x" * 8000)  # too few to be a batch


def check_live_charts(page, wire):
    def are_drawn():
        write_keys(wire, b"otp:", 50, "PX", 1)
        write_keys(wire, b"page:", 50, "EX", 500, value="x" * 8000)
        wire.pipeline([("GET", "coupon:1")] * 3 + [("GET", "absent")])
        return (page.text("#hits strong") == "75%" and "ms" in page.text("#lateness strong")
                and "0" not in (page.text("#expiries strong"), page.text("#evictions strong")))

    wait_until(are_drawn, "the traffic to show")
    assert "limit" in page.text("#memory .figure")
    assert page.count("#live .line[d^=M]") == 6 and page.count("#capacity .dot") == 5


def check_audit(page):
    page.wait_for("#evicted", "page:")
    assert "coupon: 2,000 keys in one second" in page.text("#batches") and page.count("#forecast .bar.marked") == 1
    for card in "#prefixes", "#wiped", "#findings":
        assert r"<script>\x1b[2J\r\n\x00\xff" in page.text(card)
    assert MARKUP.decode() in page.text("#largest") and MARKUP.decode() in page.text("#rules")
    assert page.count("main img, main script") == 0 and "secret" not in page.browser.page_source


def check_rules(page, wire):
    wire.pipeline([("EBB", "RULE", "SET", "team:", "quota", "100kb", "policy", "noeviction"),
                   ("EBB", "RULE", "SET", "order:", "on-expire", "unpaid"),
                   ("EBB", "RULE", "SET", "view:", "single-flight", "1s", "sliding", "1h"),
                   ("SET", "order:1", "v"), ("EXPIRE", "order:1", -1), ("GET", "view:1"), ("SET", "view:1", "v"),
                   ("SADD", "online", "a", "b"), ("SPEXPIRE", "online", 1, "MEMBERS", 1, "a"),
                   ("SET", "team:1", "x" * 20_000)])
    for words in "1 waiting for", "rebuilds let through 1", "1 renewed", "1 expired":
        page.wait_for("#features", words)
    page.wait_for("#usage", "% of 100 KiB")


def check_controls_and_views(page):
    page.browser.find_element("css selector", "#scale label:last-child").click()
    page.wait_for("#forecast", "within 60 h")
    page.browser.find_element("css selector", "#capacity .chart").send_keys(*[Keys.ARROW_LEFT] * 3)
    page.wait_for("#capacity", "hits at the present")
    backgrounds = set()
    for width, scheme in (1400, "light"), (800, "dark"), (320, "light"):
        page.view(width, scheme)
        wait_until(lambda: not page.overflowing(), "the page to fit")
        backgrounds.add(page.run("return getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def check_a_tap_reads_a_chart(page):
    page.browser.execute_cdp_cmd("Emulation.setTouchEmulationEnabled", {"enabled": True})
    box = page.run("""const chart = document.querySelector("#memory .chart");
        chart.scrollIntoView(); return chart.getBoundingClientRect()""")
    for kind, points in ("touchStart", [{"x": box["right"] - 10, "y": box["top"] + 20}]), ("touchEnd", []):
        page.browser.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    page.wait_for("#moment", "at ")


def check_advice_is_copied_by_keyboard(page):
    page.browser.execute_cdp_cmd("Browser.grantPermissions", {"permissions": ["clipboardReadWrite"]})
    page.wait_for("#findings", " spread ")
    button = next(each for each in page.browser.find_elements("css selector", "#findings button")
                  if " spread " in each.get_attribute("aria-label"))
    button.send_keys(Keys.ENTER)
    line = page.browser.execute_async_script("navigator.clipboard.readText().then(arguments[0])")
    assert "2000 fall due together" in paste(line, REDISCLI_AUTH="pw")


def check_an_outage_in_chinese(page, wire):
    page.browser.execute_cdp_cmd("Emulation.setUserAgentOverride", {"userAgent": "test", "acceptLanguage": "zh-CN"})
    page.browser.refresh()
    page.wait_for("#findings", "集中到期")
    write_keys(wire, "用户:".encode(), 1)
    page.wait_for("#written_prefixes", "page:")
    wire.call("CONFIG", "SET", "maxmemory-policy", "noeviction", "maxmemory", 1)
    page.wait_for("#urgent", "写入正被拒绝（OOM）")
    page.wait_for("#prefixes", "用户:")
    assert "项严重" in page.text("#verdict") and "项提示" in page.text("#verdict") and page.text("#link") == "有故障"
    sentences = page.run("""return [...document.querySelectorAll(".finding p, h2, h3, th, dt, .counts, .figure")]
        .map(each => each.innerText)""")
    assert not [each for each in sentences if re.search(r"[A-Za-z]+ [a-z]+ [a-z]+", each)] and not page.overflowing()
    page.browser.execute_cdp_cmd("Emulation.setUserAgentOverride", {"userAgent": "test", "acceptLanguage": "en-US"})
    page.browser.refresh()


def test_the_page_follows_a_server_through_its_life(start_ebb, free_port, page):
    port = free_port()
    ebb = start_ebb("--http-port", port, "--http-audit-interval", 1, "--requirepass", "pw", "--save", "")
    wire = ebb.wire()
    wire.call("AUTH", "pw")
    page.port = ebb.port
    page.browser.get(f"http://default:pw@127.0.0.1:{port}/")
    check_empty_server(page)
    make_trouble(wire, ebb.client(password="pw"))
    check_live_charts(page, wire)
    check_audit(page)
    check_rules(page, wire)
    check_controls_and_views(page)
    check_a_tap_reads_a_chart(page)
    check_advice_is_copied_by_keyboard(page)
    check_an_outage_in_chinese(page, wire)
    addresses = page.run("return performance.getEntriesByType('resource').map(entry => new URL(entry.name).host)")
    assert set(addresses) == {f"127.0.0.1:{port}"}
    assert page.browser.get_log("browser") == []

    ebb.stop()
    page.wait_for("#trouble", "does not answer")
    ebb.start()
    check_empty_server(page)
    ebb.client(password="pw").config_set("requirepass", "another")
    page.wait_for("#trouble", "password")
    assert page.element("#log-in button").is_displayed()


def test_each_translated_sentence_is_one_that_the_server_says():
    def joined(source):
        source = re.sub(r'" [A-Z_]{4,} "', "%s", source)
        return re.sub(r'"\s*\+?\s*"', "", source).replace("%.0f", "%s").replace("%%", "%")

    sources = joined("".join(path.read_text() for path in (ROOT / "src").rglob("*.c")))
    table = joined((ROOT / "src/dashboard/page/chinese.js").read_text().split("CHINESE_SENTENCES")[1])
    sentences = re.findall(r'^    \[?"(.*?)"\]?:', table, re.MULTILINE)
    with_any_place = [re.sub(r'under \\"%s\\"|with no common prefix', "%s", each) for each in sentences]
    assert len(sentences) > 50
    assert [forms[0] for forms in zip(sentences, with_any_place) if not any(each in sources for each in forms)] == []

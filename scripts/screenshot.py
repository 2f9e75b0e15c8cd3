"""Takes the picture of the dashboard for the docs: a server under a shop's traffic, in headless Chromium."""
import argparse
import os
import random
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import redis
from selenium import webdriver
from selenium.webdriver.chrome.service import Service

ROOT = Path(__file__).resolve().parents[1]
ROUNDS_PER_SECOND = 50


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def fill(client: redis.Redis, chance: random.Random) -> None:
    pipe = client.pipeline(transaction=False)
    for i in range(4000):
        pipe.set(f"session:{i}", "s" * 300, ex=chance.randint(60, 3500) if i % 5 else None)
        pipe.hset(f"account:{i}", mapping={"name": f"customer {i}", "plan": "basic"})
    for i in range(3000):
        pipe.set(f"coupon:{i}", "c", exat=int(time.time()) // 60 * 60 + 1500)
    pipe.zadd("leaderboard:weekly", {f"player:{i}": i for i in range(20000)})
    pipe.execute()


def serve_shop(client: redis.Redis, chance: random.Random, seconds: float) -> None:
    """Pages are read through the cache, a few of them often, and one-time codes expire all the while."""
    end = time.monotonic() + seconds
    while (start := time.monotonic()) < end:
        pipe = client.pipeline(transaction=False)
        keys = [f"page:{int(30000 ** chance.random())}" for _ in range(chance.randint(100, 140))]
        for key, value in zip(keys, client.mget(keys)):
            if value is None:
                pipe.set(key, "p" * 3000, ex=chance.randint(600, 3000))
        for _ in range(chance.randint(3, 6)):
            pipe.set(f"otp:{chance.getrandbits(32)}", 1, px=chance.randint(500, 3000))
        pipe.execute()
        time.sleep(max(0.0, start + 1 / ROUNDS_PER_SECOND - time.monotonic()))


def open_browser(language: str) -> webdriver.Chrome:
    options = webdriver.ChromeOptions()
    options.binary_location = str(shutil.which("chromium"))
    for flag in ("headless", "hide-scrollbars", "disable-gpu", "disable-background-networking", "no-proxy-server",
                 "disable-component-update", "disable-dev-shm-usage", f"accept-lang={language}"):
        options.arguments.append("--" + flag)
    if os.geteuid() == 0:
        options.arguments.append("--no-sandbox")
    return webdriver.Chrome(service=Service(str(shutil.which("chromedriver"))), options=options)


def take_picture(arguments: argparse.Namespace, client: redis.Redis, http_port: int) -> None:
    chance = random.Random(1)
    # The browser starts first, so that its start does not show in the charts.
    with open_browser(arguments.language) as browser:
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": arguments.width, "height": arguments.height, "deviceScaleFactor": 1, "mobile": False})
        fill(client, chance)
        serve_shop(client, chance, arguments.seconds)
        browser.get(f"http://127.0.0.1:{http_port}/")
        serve_shop(client, chance, 3)
        browser.save_screenshot(str(arguments.output))


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev screenshot", description=__doc__)
    parser.add_argument("--server", type=Path, default=ROOT / "build/ebb-server")
    parser.add_argument("--output", type=Path, default=ROOT / "docs/dashboard.png")
    parser.add_argument("--language", default="en-US")
    parser.add_argument("--width", type=int, default=1400)
    parser.add_argument("--height", type=int, default=1120)
    parser.add_argument("--seconds", type=float, default=65, help="of traffic before the picture")
    arguments = parser.parse_args()
    port, http_port = free_port(), free_port()
    with tempfile.TemporaryDirectory() as directory, subprocess.Popen(
            [arguments.server.resolve(), "--port", str(port), "--http-port", str(http_port), "--dir", directory,
             "--save", "", "--maxmemory", "32mb", "--maxmemory-policy", "allkeys-adaptive", "--rule", "account:", "pin",
             "--rule", "otp:", "jitter", "10%", "--rule", "leaderboard:", "pin"],
            stdout=subprocess.DEVNULL) as server:
        try:
            take_picture(arguments, redis.Redis(port=port), http_port)
        finally:
            server.terminate()


if __name__ == "__main__":
    main()

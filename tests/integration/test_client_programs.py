"""redis-cli, redis-benchmark and Prometheus's exporter, as operators use them."""
import csv
import os
import pty
import re
import select
import shutil
import subprocess
import termios
import urllib.request

import pytest

from support import PEERS, encode, wait_until
from support.waiting import PATIENCE_S

CLIS = {"redis7": "/usr/bin/redis-cli", "redis": PEERS / "redis/bin/redis-cli",
        "valkey": PEERS / "valkey/bin/valkey-cli"}


def address_of(server):
    return ["-h", "127.0.0.1", "-p", str(server.port)]


def output_of(*command, stdin=b""):
    result = subprocess.run(command, input=stdin, capture_output=True, timeout=4 * PATIENCE_S)
    assert (result.returncode, result.stderr) == (0, b""), result.stdout
    return result.stdout.decode()


@pytest.fixture(params=CLIS)
def cli(request, ebb):
    """The start of a command line."""
    if not os.path.exists(CLIS[request.param]):
        pytest.skip(f"{request.param} is not installed")
    return [CLIS[request.param], *address_of(ebb)]


class Terminal:
    def __init__(self, command, home, cleanup):
        self.screen, device = pty.openpty()
        termios.tcsetwinsize(device, (50, 200))
        self.process = subprocess.Popen(command, stdin=device, stdout=device, stderr=device,
                                        env={"TERM": "xterm", "HOME": str(home)})
        os.close(device)
        for undo in lambda: os.close(self.screen), self.process.wait, self.process.kill:
            cleanup.callback(undo)
        self.unread = ""

    def type(self, text):
        os.write(self.screen, text.encode())

    def expect(self, pattern):
        while not (found := re.search(pattern, self.unread)):
            assert select.select([self.screen], [], [], PATIENCE_S)[0], f"no {pattern} in {self.unread[-500:]!r}"
            self.unread += os.read(self.screen, 65536).decode(errors="replace")
        self.unread = self.unread[found.end():]


def test_cli_loads_lists_and_surveys_keys(cli, client):
    commands = [("SET", f"k:{number}", "x" * number) for number in range(1000)]
    commands += [("RPUSH", "list", *range(700)), ("SADD", "set", *range(600)), ("HSET", "hash", *range(1000)),
                 ("ZADD", "zset", *range(800))]
    client.config_set("maxmemory-policy", "allkeys-lfu")
    assert "errors: 0, replies: 1004" in output_of(*cli, "--pipe", stdin=b"".join(encode(*each) for each in commands))
    assert sorted(output_of(*cli, "--scan", "--pattern", "k:99?").split()) == [f"k:{n}" for n in range(990, 1000)]

    def biggest(mode):
        found = re.findall(r"Biggest +(\w+) found \W+([\w:]+)\W+ has (\d+)", output_of(*cli, mode))
        return {kind: (key, int(size)) for kind, key, size in found}

    assert biggest("--bigkeys") == {"string": ("k:999", 999), "list": ("list", 700), "set": ("set", 600),
                                    "hash": ("hash", 500), "zset": ("zset", 400)}
    assert biggest("--memkeys")["hash"] == ("hash", client.memory_usage("hash"))
    client.mget(["k:7"] * 5000)
    assert re.search(r"hot key found with counter: \d+\s+keyname: (\S+)", output_of(*cli, "--hotkeys"))[1] == '"k:7"'


def test_cli_shows_running_statistics(cli, client, tmp_path, cleanup):
    client.mset({number: 1 for number in range(123)})
    terminal = Terminal([*cli, "--stat", "-i", "0.01"], tmp_path, cleanup)
    terminal.expect(r"\n123 +[\d.]+[KMG] +2 +0 +\d+ \(\+\d+\) +\d+")


def test_cli_converses_with_hints_and_help(cli, client, tmp_path, cleanup):
    terminal = Terminal(cli, tmp_path, cleanup)
    terminal.expect(r"\d> ")
    terminal.type("expire ")
    terminal.expect(r"key seconds \[NX\|XX\|GT\|LT\]")
    for line, answer, prompt in [("absent 1", r"\(integer\) 0", r"\d> "), ("select 2", "OK", r"\[2\]> "),
                                 ("help getdel", r"summary:.*\r\n", r"\[2\]> "), ("multi", "OK", r"\(TX\)> "),
                                 ('set k "a\\nb"', "QUEUED", r"\(TX\)> "), ("exec", r"1\) OK", r"\[2\]> "),
                                 ("get k", r'"a\\nb"', r"\[2\]> ")]:
        terminal.type(line + "\r")
        terminal.expect(answer)
        terminal.expect(prompt)
    terminal.type("quit\r")
    assert terminal.process.wait(PATIENCE_S) == 0


@pytest.mark.parametrize("options", ["-c 10", "-P 16 -r 100 -d 100 -3"])
def test_benchmark_runs_its_tests(ebb, client, options):
    tests = "ping set get incr lpush rpush lpop rpop sadd hset spop zadd zpopmin lrange_100 mset".split()
    output = output_of("/usr/bin/redis-benchmark", *address_of(ebb), "-t", ",".join(tests), "-n", "320", "--csv",
                       *options.split())
    ran = {row["test"].split()[0].lower() for row in csv.DictReader(output.splitlines())}
    assert ran == {*tests[1:], "ping_inline", "ping_mbulk"}
    assert client.info("commandstats")["cmdstat_incr"]["calls"] >= 320 and client.info("errorstats") == {}


def test_the_exporter_scrapes(ebb, client, free_port, cleanup):
    program = shutil.which("prometheus-redis-exporter")
    if program is None:
        pytest.skip("prometheus-redis-exporter is not on PATH")
    client.config_set("maxmemory", "100mb")
    client.pipeline().set("a", 1, ex=600).rpush("queue", 1, 2, 3).get("a").get("absent").execute()
    listening = f"127.0.0.1:{free_port()}"
    exporter = cleanup.enter_context(subprocess.Popen(
        [program, "-redis.addr", f"redis://127.0.0.1:{ebb.port}", "-web.listen-address", listening, "-check-keys",
         "db0=queue", "-export-client-list", "-include-config-metrics"], env={}, stderr=subprocess.PIPE, text=True))
    cleanup.callback(exporter.kill)

    def scrape():
        try:
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            return direct.open(f"http://{listening}/metrics", timeout=PATIENCE_S).read().decode()
        except OSError:
            return None

    samples = dict(line.rsplit(" ", 1) for line in wait_until(scrape).splitlines() if line.startswith("redis_"))
    expected = {"up": 1, 'exporter_last_scrape_error{err=""}': 0, 'db_keys{db="db0"}': 2, "connected_clients": 2,
                "memory_max_bytes": 100 * 2**20, "keyspace_misses_total": 1, 'commands_total{cmd="rpush"}': 1,
                'key_size{db="db0",key="queue"}': 3, "evicted_keys_total": 0, "expired_keys_total": 0,
                'db_keys_expiring{db="db0"}': 1}
    assert {name: float(samples[f"redis_{name}"]) for name in expected} == expected
    assert float(samples["redis_memory_used_bytes"]) > 0
    exporter.kill()
    assert "level=error" not in exporter.stderr.read()

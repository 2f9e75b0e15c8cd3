"""The benchmark's figures are only as good as ebb-load's counting."""
import json
import subprocess
import time

from support import EBB_SERVER
from support.certificates import Authority


def command_line(server, mode, *words):
    return [EBB_SERVER.with_name("ebb-load"), mode, f"--port={server.port}", *words]


def load(server, mode, arguments="", text=None):
    result = subprocess.run(command_line(server, mode, *arguments.split()), input=text, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_names_are_distinct_and_a_stride_finds_them_again(ebb, client):
    load(ebb, "flood", "--count=1000 --depth=7 --connections=3 SET k:{next} {bytes:5} EX {1000-2000}")
    keys = client.keys()
    assert len(keys) == 1000 and {len(key) for key in keys} == {16}
    assert 900 < client.ttl(keys[0]) <= 2000 and len(client.get(keys[0])) == 5
    load(ebb, "flood", "--count=900 --depth=50 --range=1000 --stride=1000003 DEL k:{next}")
    assert client.dbsize() == 100


def test_replies_are_counted_whatever_their_shape_and_size(ebb):
    commands = "SET {next} {bytes:200000} ; MGET {same} absent {same} ; GET absent ; INCR {same} ; SCAN 0 ; KEYS none"
    result = load(ebb, "flood", f"--count=10 --depth=4 {commands}")
    assert (result["values"], result["misses"], result["errors"]) == (40, 10, 10)


def test_replay_fills_each_missing_key_once(ebb, client):
    accesses = "".join(f"{10 + index % 20} key {index % 20}\n" for index in range(100))
    assert load(ebb, "replay", text=accesses) == {"reads": 100, "misses": 20}
    assert client.strlen("key 7") == 17


def test_a_stall_counts_against_every_request_that_fell_due_in_it(ebb, client):
    with subprocess.Popen(command_line(ebb, "probe", "--rate=1000", "--duration=100", "BLPOP", "gate", "0"),
                          stdout=subprocess.PIPE, bufsize=0) as probe:
        first_line = probe.stdout.readline()
        time.sleep(0.5)
        client.rpush("gate", *range(101))
        waits_us = json.loads(first_line + probe.stdout.read())["waits_us"]
    assert len(waits_us) == 101 and min(waits_us) > 300_000


def test_a_flood_over_tls_loses_no_reply(start_ebb, free_port, tmp_path):
    port = free_port()
    server = start_ebb(*Authority(tmp_path).server_flags(port), "--tls-auth-clients", "no")
    commands = "SET {next} {bytes:1000000} ; GET {same} ; GET absent"
    result = load(server, "flood", f"--port={port} --tls --count=20 --depth=8 --connections=2 {commands}")
    assert (result["values"], result["misses"], result["errors"]) == (40, 20, 0)

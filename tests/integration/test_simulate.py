"""ebb simulate."""
import bz2
import csv
import datetime
import gzip
import io
import lzma
import os
import pty
import random
import re
import select
import subprocess
from xml.etree import ElementTree

import pytest

from support import EBB_TOOL, wait_until
from support.waiting import PATIENCE_S

EXIT_USAGE = 2
ONE_RUN = ("--policy", "allkeys-lru", "--memory", "1mb", "--format", "csv")
# "a" expires before its third read, and "big" can never be stored.
TABLE = "key,size,ttl,time\na,10,5,100\nb,10,0,101\na,10,5,102\nbig,2000000,0,103\na,10,5,110\nb,10,0,111\n"
TABLE_OUTCOME = {"reads": 6, "misses": 4, "expired_keys": 1, "refused_writes": 1, "keys": 2}


@pytest.fixture
def save(tmp_path):
    def write(content):
        path = tmp_path / "trace"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path
    return write


@pytest.fixture
def simulate(run_tool, save):
    def run(content, *options):
        result = run_tool("simulate", save(content), *options)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout
    return run


def rows_of(output):
    return list(csv.DictReader(io.StringIO(output)))


def counts_of(output, names=TABLE_OUTCOME):
    (row,) = rows_of(output)
    return {name: int(row[name]) for name in names}


def lines(keys):
    return "".join(f"{key}\n" for key in keys)


def dated(form):
    """TABLE, with its times just before and after a midnight."""
    start = datetime.datetime(2025, 1, 31, 23, 58, 15)
    return re.sub(r"1\d\d$", lambda match: (start + datetime.timedelta(seconds=int(match[0]))).strftime(form), TABLE,
                  flags=re.MULTILINE)


@pytest.mark.parametrize("content", [
    TABLE,
    TABLE.replace("\n", "\r\n"),
    TABLE.replace("\n", "\r"),
    TABLE.rstrip(),
    "\ufeff" + TABLE,
    TABLE.encode("utf-16"),
    TABLE.replace(",", ";"),
    TABLE.replace(",", "\t"),
    TABLE.replace(",", " , "),
    TABLE.replace("\n", ",,\n"),
    TABLE.replace("\n", "\n\n,,,\n"),
    "Cache trace\n\n" + TABLE,
    "sep=;\n" + TABLE.replace(",", ";"),
    TABLE + "key,size,ttl,time\n",
    TABLE + "Total,2000050,15,\n",
    TABLE.replace("key,size,ttl,time", '"Key",Size (bytes),TTL (s),Timestamp'),
    TABLE.replace("a,", '"a,""\n1",'),
    TABLE.replace("ttl", "ttl_ms").replace(",5,", ",5000,"),
    TABLE.replace(",1", ",2025-01-31T23:59:").replace("2025-01-31T23:59:0,", "10,"),
    *(dated(form) for form in ("%Y/%m/%d %H:%M:%S", "%d.%m.%Y %H:%M:%S", "%d %b %Y %H:%M:%S", "%d-%b-%Y %I:%M:%S %p",
                               '"%B %d, %Y %H:%M:%S UTC"')),
    lines(",".join(row.split(",")[::-1]) for row in TABLE.split()) + "Total,15,2000050,\n",
    gzip.compress(TABLE.encode()),
    gzip.compress((TABLE + "\n" * 500_000).encode()) + bytes(100),
    gzip.compress(TABLE[:30].encode()) + gzip.compress(TABLE[30:].encode()),
    bz2.compress(TABLE.encode()),
    lzma.compress(TABLE.encode()),
], ids=lambda content: "")
def test_a_table_gives_the_same_however_it_was_saved(simulate, content):
    assert counts_of(simulate(content, *ONE_RUN)) == TABLE_OUTCOME


@pytest.mark.parametrize("content, options, reads, misses", [
    ("a\nb\na\nA\n", (), 4, 3),
    ("\ufeffa\r\n\r\nb \r\na", (), 3, 2),
    ("Key\na\nb\na\n", (), 3, 2),
    ("key\na,1\na,2\nkey\n", ("--input", "keys"), 4, 3),
    ("op,key\nset,a\nget,a\nDEL,a\nget,a\nget,a\n", (), 3, 1),
    ("key,ttl\na,2\na,2\nb,\nb,\na,2\n", ("--rate", "1"), 5, 3),
    ("a\na\n", ("--value-size", "2mb"), 2, 2),
])
def test_small_traces(simulate, content, options, reads, misses):
    assert counts_of(simulate(content, *ONE_RUN, *options), ["reads", "misses"]) == {"reads": reads, "misses": misses}


def test_it_reads_what_redis_cli_monitor_prints(ebb, simulate, cleanup, tmp_path):
    path, wire = tmp_path / "monitor.txt", ebb.wire()
    monitor = subprocess.Popen(["redis-cli", "-h", "127.0.0.1", "-p", str(ebb.port), "monitor"],
                               stdout=cleanup.enter_context(path.open("wb")))
    cleanup.callback(monitor.wait)
    cleanup.callback(monitor.kill)
    wait_until(path.read_bytes)
    odd = b'a "b"\n\x00\xff'
    wire.pipeline([("SET", odd, "v", "EX", 1000), ("GET", odd), ("MSET", "x", 1, "y", 2), ("MGET", "x", "y", "z"),
                   ("DEL", "x"), ("GET", "x"), ("HSET", "h", "f", "v"), ("HGET", "h", "f"), ("SELECT", 1),
                   ("GET", "y"), ("FLUSHALL",), ("GET", odd), ("ECHO", "the end")])
    wait_until(lambda: b"the end" in path.read_bytes())
    capture = path.read_bytes()
    for content in (capture, capture + b'1700000000.000000 [0 127.0.0.1:1] "GET" "cut sh'):
        assert counts_of(simulate(content, *ONE_RUN), ["reads", "misses"]) == {"reads": 8, "misses": 4}


def test_a_key_that_is_stored_again_has_the_ttl_of_its_last_write(simulate):
    commands = [(0, '"SETEX" "k" "10" "v"'), (5, '"GET" "k"'), (11, '"GET" "k"'), (12, '"GET" "k"'), (22, '"GET" "k"')]
    content = lines(f"{1700000000 + second}.000000 [0 [::1]:5000] {words}" for second, words in commands)
    assert counts_of(simulate(content, *ONE_RUN), ["reads", "misses"]) == {"reads": 4, "misses": 2}


@pytest.mark.parametrize("content, message", [
    ("", "there are no reads"),
    ("a,1\nb,2\n", "line 1: this looks like a table"),
    ("a\nkey\nb\n", "line 2: this may be a header or a key"),
    ("key,size\na,1\nb,many\n", 'line 3: the size "many" is not a whole number'),
    ("key;size\na;1.500\n", 'line 2: the size "1.500" may have thousands or decimals'),
    ("key,size\na,1,500\n", "line 2: the header has 2 fields, but this row has 3"),
    ("key,size (kb)\na,1\n", "line 1: the column \"size (kb)\" has an unknown unit"),
    (gzip.compress(TABLE.encode(), mtime=0)[:-8] + bytes(4) + len(TABLE).to_bytes(4, "little"), "checksum is wrong"),
    ("key,time\na,01/02/2025 10:00:00\n", "is neither"),
    ("key,time\na,30.02.2025 10:00:00\n", "is neither"),
    ("key,time\na,01/02/2025\n", 'line 2: the time "01/02/2025" is neither'),
    ("key,time\na,45670.41667\n", "line 2: the time \"45670.41667\" may be a spreadsheet's count of days"),
    ("key,ttl\na,-5\n", 'line 2: the TTL "-5"'),
    ("key,size\n,1\n", "line 2: the key is empty"),
    ('key,size\n"a,1\nb,2\n', "line 2: a quotation mark is never closed"),
    ('1.5 [0 lua] "GET" "k"\nnoise\n', "line 2: this is not a line of 'redis-cli monitor'"),
    ("a\nb\0\n", "line 2: it has a NUL byte"),
    (lzma.compress(lines(range(5000)).encode())[:-100], "cannot be read"),
    (gzip.compress(lines(range(5000)).encode())[:-100], "cannot be read"),
], ids=lambda value: "")
def test_a_bad_trace_gets_its_line_and_cause(run_tool, save, content, message):
    result = run_tool("simulate", save(content), *ONE_RUN)
    assert (result.returncode, result.stdout) == (1, "") and message in result.stderr


@pytest.mark.parametrize("arguments, status, message", [
    ((), EXIT_USAGE, "give one trace"),
    (("-",), EXIT_USAGE, "needs --memory"),
    (("-", "--policy", "lru"), EXIT_USAGE, "'lru' is not one of"),
    (("-", "--memory", "1kb"), EXIT_USAGE, "'1kb' is not a size"),
    (("-", "--memory", "1mb", "--sample", "100"), 1, "under 64kb"),
    (("absent.txt",), 1, "absent.txt: No such file"),
])
def test_bad_arguments(run_tool, tmp_path, arguments, status, message):
    result = run_tool("simulate", *arguments, input="", cwd=tmp_path)
    assert result.returncode == status and message in result.stderr


def test_the_table_the_csv_and_the_plot_agree(simulate):
    loop = lines(list(range(3000)) * 6)
    options = ("--policy", "allkeys-adaptive,allkeys-lru", "--memory", "1mb,256kb")
    rows = rows_of(simulate(loop, *options, "--format", "csv"))
    ratios = {(row["policy"], int(row["memory_bytes"]) // 1024): float(row["hit_ratio"]) for row in rows}
    assert ratios["allkeys-adaptive", 1024] == ratios["allkeys-lru", 1024] == pytest.approx(5 / 6, abs=1e-5)
    assert ratios["allkeys-adaptive", 256] > ratios["allkeys-lru", 256] + 0.15
    assert [line.split() for line in simulate(loop, *options).splitlines()[2:]] == [
        ["memory", "allkeys-adaptive", "allkeys-lru"],
        ["256kb", f"{ratios['allkeys-adaptive', 256]:.2%}", f"{ratios['allkeys-lru', 256]:.2%}"],
        ["1mb", "83.33%", "83.33%"]]
    plot = ElementTree.fromstring(simulate(loop, *options, "--format", "svg"))
    assert [title.text for title in plot.iterfind(".//{*}circle/{*}title")] == [
        f"{float(row['miss_ratio']):.2%}" for row in rows]


def test_without_sizes_it_goes_up_to_one_that_holds_nearly_all(simulate):
    rows = rows_of(simulate(lines(list(range(6000)) * 2), "--policy", "allkeys-lru", "--format", "csv"))
    assert float(rows[0]["hit_ratio"]) < 0.01 and float(rows[-1]["hit_ratio"]) == 0.5


def test_a_sample_gives_about_the_same(simulate):
    trace = lines(random.Random(1).choices(range(20000), k=60000))
    whole, sampled = (float(rows_of(simulate(trace, *ONE_RUN, "--sample", n))[0]["hit_ratio"]) for n in (1, 2))
    assert sampled == pytest.approx(whole, abs=0.04)


def test_a_long_stream_takes_no_more_memory_and_shows_progress(cleanup):
    screen, terminal = pty.openpty()
    cleanup.callback(os.close, screen)
    cleanup.callback(os.close, terminal)
    process = subprocess.Popen([EBB_TOOL, "simulate", "-", "--policy", "allkeys-adaptive", *ONE_RUN[2:]],
                               stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=terminal, text=True)
    cleanup.callback(process.kill)
    sent, shown, peaks_kib = 0, b"", []
    while len(peaks_kib) < 8 or b"Simulating" not in shown:
        process.stdin.write(lines(f"{key:0200}" for key in range(sent, sent + 20000)))
        sent += 20000
        with open(f"/proc/{process.pid}/status") as status:
            peaks_kib += [int(line.split()[1]) for line in status if line.startswith("VmHWM")]
        while select.select([screen], [], [], 0)[0]:
            shown += os.read(screen, 4096)
        assert sent < 10 ** 7
    assert counts_of(process.communicate(timeout=PATIENCE_S)[0], ["reads"]) == {"reads": sent}
    assert peaks_kib[-1] - peaks_kib[1] < 8 * 1024

"""Every command and option that the real servers have, and what is newest among them."""
import re

import pytest

from support import OK, PEERS, Error, wait_until
from support.datasets import contents, refusal
from support.replicas import NO_DELAY, catch_up, follow, status, syncs

# CONFIG GET shows these only when they are named.
HIDDEN = """aof-disable-auto-gc cluster-message-gossip-perc cluster-ping-interval debug-context enable-debug-assert
    cluster-slot-migration-max-archived-tasks cluster-slot-migration-sync-buffer-drain-timeout io-threads-always-active
    key-load-delay lazyexpire-nested-arbitrary-keys loading-process-events-interval-bytes lua-enable-deprecated-api
    lua-enable-insecure-api min-io-threads-avoid-copy-reply min-string-size-avoid-copy-reply prefetch-batch-max-size
    min-string-size-avoid-copy-reply-threaded rdb-key-save-delay repl-rdb-channel use-exit-on-panic
    watchdog-period""".split()
SEVERAL_WORDS = {b"save", b"bind", b"client-output-buffer-limit", b"oom-score-adj-values",
                 b"latency-tracking-info-percentiles"}


def test_every_command_that_both_peers_have_is_there(wire, start_peer):
    redis, valkey = (set(start_peer(name).wire().call("COMMAND", "LIST")) for name in ("redis", "valkey"))
    ours = set(wire.call("COMMAND", "LIST"))
    assert redis & valkey - ours <= {b"cluster|slot-stats", b"cluster|syncslots"}
    for name in redis - valkey - ours:
        if re.fullmatch(rb"ar[a-z]+|V[A-Z]+", name):
            feature = "arrays" if name.islower() else "vector sets"
            assert wire.call(name).text.endswith(f"Ebb does not support {feature}")
            assert feature in wire.call("EVAL", "return redis.call(ARGV[1])", 0, name).text
    for request in ("MODULE", "LOAD", "x.so"), ("JSON.GET", "k"), ("ft.search", "index", "*"):
        assert "Ebb does not support modules" in wire.call(*request).text


@pytest.mark.parametrize("name", ["redis7", "redis", "valkey"])
def test_a_file_with_every_option_of_a_peer_starts(start_ebb, start_peer, tmp_path, name):
    rewritten, complete = tmp_path / "rewritten.conf", tmp_path / "complete.conf"
    rewritten.write_text("slowlog-max-len 7\n")
    peer = start_peer(name, config=rewritten).wire()
    listed = peer.call("CONFIG", "GET", "*", *HIDDEN)
    complete.write_bytes(b"".join(b"%s %s\n" % (option, value if option in SEVERAL_WORDS else b'"%s"' % value)
                                  for option, value in zip(listed[::2], listed[1::2])
                                  if value or option not in (b"replicaof", b"slaveof")))
    assert peer.call("CONFIG", "REWRITE") == OK
    for config in rewritten, complete:
        wire = start_ebb(config=config).wire()
        assert wire.call("CONFIG", "GET", "slowlog-max-len") == [b"slowlog-max-len", b"7"]
    assert set(listed[::2]) - set(wire.call("CONFIG", "GET", "*")[::2]) == set()


def test_redis_s_stock_file_starts_and_a_misspelt_option_does_not(start_ebb, tmp_path):
    stock = PEERS / "redis/etc/redis.conf"
    if not stock.exists():
        pytest.skip("redis is not installed")
    # The package has put paths of its own into these.
    (tmp_path / "redis.conf").write_text(re.sub(r"(?m)^(dir|pidfile|logfile) .*", "", stock.read_text()))
    start_ebb(config=tmp_path / "redis.conf")
    assert "array-slize-size" in refusal(start_ebb("--array-slize-size", 1, wait=False))


@pytest.mark.parametrize("name", ["redis7", "valkey"])
def test_an_older_replica_gets_the_results_of_newer_commands(ebb, wire, start_peer, name):
    replica = follow(start_peer(name, *NO_DELAY), ebb)
    replies = wire.pipeline([
        ("INCREX", "n", "BYINT", 9, "UBOUND", 5, "SATURATE", "EX", 1000), ("INCREX", "n", "BYFLOAT", 0.5),
        ("MSET", "a", "abc", "b", "de", "gone", 1), ("BITOP", "DIFF", "diff", "a", "b"), ("BITOP", "ONE", "gone", "x"),
        ("ZADD", "z", *range(60_000)), ("SADD", "s", 1, 3, 4), ("ZUNIONSTORE", "u", 2, "z", "s", "AGGREGATE", "COUNT"),
        ("ZINTERSTORE", "i", 2, "z", "s", "WEIGHTS", 0.1, 2, "AGGREGATE", "COUNT")])
    assert not any(isinstance(reply, Error) for reply in replies)
    catch_up(ebb, replica)
    assert contents(replica) == contents(ebb) and syncs(ebb)[0] == 1


def test_latencies_are_counted_for_each_command(start_ebb):
    ebb = start_ebb("--enable-debug-command", "yes", "--latency-tracking-info-percentiles", 0, 50, 100)
    wire = ebb.wire()
    wire.pipeline([("DEBUG", "SLEEP", 0)] * 9 + [("DEBUG", "SLEEP", 0.02), ("CLIENT", "ID")])
    line, = (value for name, value in status(ebb, "latencystats").items() if "_usec_debug" in name)
    least, median, most = map(float, re.fullmatch(r"p0=(.*),p50=(.*),p100=(.*)", line).groups())
    assert 0 < least <= median <= most and most >= 19_000
    name, (_, calls, _, buckets) = wire.call("LATENCY", "HISTOGRAM", "debug", "nonsense")
    assert calls == buckets[-1] == 10 and buckets[-2] >= 2**15 and buckets[1::2] == sorted(set(buckets[1::2]))
    assert wire.call("LATENCY", "HISTOGRAM", "CLIENT")[0] == b"client|id" and b"latency_perc" not in wire.call("INFO")
    wire.pipeline([("CONFIG", "SET", "latency-tracking", "no"), ("PING",)])
    assert wire.call("LATENCY", "HISTOGRAM") == []


def test_the_doctors_say_what_they_find(start_ebb):
    wire = start_ebb("--enable-debug-command", "yes", "--maxmemory", "32mb").wire()
    assert b"latency-monitor-threshold" in wire.call("LATENCY", "DOCTOR")
    wire.pipeline([("CONFIG", "SET", "latency-monitor-threshold", 5), ("DEBUG", "SLEEP", 0.02)])
    assert re.search(rb"command: 1 spike", wire.call("LATENCY", "DOCTOR"))
    assert re.match(rb"command - high \d+ ms, low \d+ ms", wire.call("LATENCY", "GRAPH", "command"))
    wire.pipeline(("SET", n, "x" * 20_000) for n in range(1800))
    assert b"writes will get OOM" in wire.call("MEMORY", "DOCTOR") and b"objects" in wire.call("MEMORY", "MALLOC-STATS")


@pytest.mark.parametrize("scan", ["'SCAN'", "'HSCAN', 'h'", "'SSCAN', 's'", "'ZSCAN', 'z'"])
def test_cursors_survive_lua_s_numbers(wire, scan):
    wire.pipeline([("MSET", *range(5994)), ("HSET", "h", *range(6000)), ("SADD", "s", *(f"m{n}" for n in range(3000))),
                   ("ZADD", "z", *range(6000))])
    script = f"""local at, seen = 0, 0
        repeat local page = redis.call({scan}, tostring(at)) at, seen = tonumber(page[1]), seen + #page[2] until at == 0
        return seen"""
    assert wire.call("EVAL", script, 0) == (6000 if scan[1] in "HZ" else 3000)


def test_the_server_s_library_has_each_peer_s_errors_under_that_peer_s_name(wire, start_peer):
    mistakes = ["call()", "call({})", "call('nothing')", "call('get')", "log(1)", "log(9, 'x')", "set_repl()",
                "acl_check_cmd('nothing')", "setresp()"]
    for name, table in ("redis", "redis"), ("valkey", "server"):
        commands = [("EVAL", f"return select(2, pcall(function() {table}.{each} end))", 0) for each in mistakes]
        commands += [("FUNCTION", "LOAD", f"#!lua name=a\n{table}.register_function({arguments})")
                     for arguments in ("", "{}", "'f', 1", "'f', function() end", "'f', function() end")]
        assert wire.pipeline(commands) == start_peer(name).wire().pipeline(commands)
        wire.call("FUNCTION", "FLUSH")


def test_keys_that_are_waited_for_are_counted_once(ebb, wire):
    wire.call("XGROUP", "CREATE", "s", "g", "$", "MKSTREAM")
    for command in "BLPOP k 0", "BZPOPMIN k 0", "XREAD BLOCK 0 STREAMS k $", "XREADGROUP GROUP g c BLOCK 0 STREAMS s >":
        ebb.wire().send(*command.split())
    counts = wait_until(lambda: (found := status(ebb, "clients"))["blocked_clients"] == "4" and found)
    assert (counts["total_blocking_keys"], counts["total_blocking_keys_on_nokey"]) == ("2", "1")


def test_debug_can_let_scripts_ask_for_samples(start_ebb):
    wire, sample = start_ebb("--enable-debug-command", "yes").wire(), "return redis.call('DEBUG', 'PROTOCOL', 'true')"
    assert wire.pipeline([("DEBUG", "SET-DISABLE-DENY-SCRIPTS", 1), ("EVAL", sample, 0)]) == [OK, 1]
    assert wire.call("EVAL", "redis.setresp(3) " + sample.replace("true", "attrib"), 0).startswith(b"Some real reply")
    assert "not allowed" in wire.call("EVAL", "return redis.call('MULTI')", 0).text
    assert wire.call("DEBUG", "SET-DISABLE-DENY-SCRIPTS", 0) == OK
    assert "not allowed" in wire.call("EVAL", sample, 0).text


def test_options_are_listed_in_order_with_their_aliases(wire):
    names = wire.call("CONFIG", "GET", "*")[::2]
    assert names == sorted(names) and {b"replicaof", b"slaveof"} <= set(names)


def test_debug_object_leaves_a_due_key(start_ebb):
    wire = start_ebb("--enable-debug-command", "yes", "--expire-strategy", "lazy").wire()
    wire.pipeline([("SET", "k", 1, "PX", 1), ("DEBUG", "SLEEP", 0.01)])
    assert "encoding:int" in wire.call("DEBUG", "OBJECT", "k").text
    assert wire.pipeline([("DBSIZE",), ("EXISTS", "k"), ("DBSIZE",)]) == [1, 0, 0]


def test_a_slow_command_does_not_move_a_script_s_time_but_a_wait_for_it_ends(start_ebb):
    wire = start_ebb("--busy-reply-threshold", 1, "--enable-debug-command", "yes").wire()
    wire.call("DEBUG", "SET-DISABLE-DENY-SCRIPTS", 1)
    start = "local first = redis.call('TIME')[2] "
    assert wire.call("EVAL", start + "redis.call('DEBUG', 'SLEEP', 0.01) return first == redis.call('TIME')[2]", 0) == 1
    assert wire.call("EVAL", start + "while first == redis.call('TIME')[2] do end return 1", 0) == 1


def test_a_client_s_totals_are_valkey_s(ebb, start_peer):
    def totals(server):
        wire = server.wire()
        wire.call("CLIENT", "SETNAME", "counted")
        wire.call("BLPOP", "absent", 0.01)
        wire.call("EVAL", "redis.call('SET', 'k', 1) return redis.call('GET', 'k')", 0)
        return re.findall(rb"tot-(?:net|cmds)\S+", server.wire().call("CLIENT", "LIST", "NAME", "counted"))
    assert totals(ebb) == totals(start_peer("valkey")) != []

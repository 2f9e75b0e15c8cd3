"""Where users meet the other features: each way in which a request waits, or reaches keys that it does not name."""
import pytest

from support import OK, Error, Push, Status, wait_until
from support.replicas import status
from support.users import KEY_REFUSAL, fields, log_in

EVERYTHING = "~*", "&*", "+@all"


def await_blocked(server, count=1):
    wait_until(lambda: status(server, "clients")["blocked_clients"] == str(count))


@pytest.mark.parametrize("is_cluster", [False, True])
def test_a_large_request_is_judged_by_its_name_while_it_arrives(start_ebb, start_cluster, is_cluster):
    flags = "--maxmemory", "24mb", "--maxmemory-policy", "allkeys-lru"
    server = start_cluster(1, 0, *flags)[0] if is_cluster else start_ebb(*flags)
    admin, writer, reader = server.wire(), log_in(server, "w", "~mine:*", "+@all"), log_in(server, "r", "~*", "+get")
    for i in range(30):
        assert admin.call("SET", i, b"x" * 1_000_000) == OK
    keys, large, too_large = admin.call("DBSIZE"), b"x" * 6_000_000, b"x" * 30_000_000
    assert reader.call("SET", "k", large).text == "NOPERM User r has no permissions to run the 'set' command"
    assert admin.call("DBSIZE") == keys and [fields(entry)["count"] for entry in admin.call("ACL", "LOG")] == [1]
    assert writer.call("SET", "mine:1", large) == OK and writer.call("SET", "theirs", large) == KEY_REFUSAL
    for request in ("SET", "mine:2"), ("PUBLISH", "news"), ("SELECT",), ("SWAPDB", 0), ("EBB", "DROP"):
        assert writer.call(*request, too_large).text.startswith("OOM"), request


def test_a_rule_needs_the_rights_to_all_that_it_can_do(ebb, wire):
    assert wire.call("EBB", "RULE", "SET", "theirs:", "PIN") == OK
    user = log_in(ebb, "a", "~mine:*", "%W~inbox:*", "%R~shared:*", "~done", "+ebb|rule")
    for terms in ["SET theirs: MAX-TTL 1s", "SET mine MAX-TTL 1s", "SET shared: PIN", "DEL mine: theirs:",
                  "SET theirs: ON-EXPIRE done", "SET inbox: ON-EVICT done", "SET mine: ON-EXPIRE shared:log"]:
        assert user.call("EBB", "RULE", *terms.split()) == KEY_REFUSAL, terms
    assert fields(wire.call("ACL", "LOG", 1)[0])["object"] == b"shared:log"
    assert user.pipeline([("EBB", "RULE", "SET", "mine:", "ON-EXPIRE", "done"), ("EBB", "RULE", "SET", "inbox:", "PIN"),
                          ("EBB", "RULE", "DEL", "inbox:")]) == [OK, OK, 1]
    assert [fields(rule)["prefix"] for rule in user.call("EBB", "RULE", "LIST")] == [b"mine:"]
    assert len(log_in(ebb, "watcher", "+@audit", "+ebb|rule").call("EBB", "RULE", "LIST")) == 2
    assert "database" in log_in(ebb, "b", *EVERYTHING, "db=0").call("EBB", "RULE", "SET", "mine:", "PIN").text


def test_a_drop_is_judged_by_its_prefix_wherever_it_is_asked_about(ebb, wire):
    user = log_in(ebb, "a", "~mine:*", "+@all")
    assert wire.call("ACL", "DRYRUN", "a", "EBB", "DROP", "mine:old:") == OK
    assert b"'mine' key" in wire.call("ACL", "DRYRUN", "a", "EBB", "DROP", "mine")
    assert user.call("EVAL", "return redis.acl_check_cmd('EBB', 'DROP', 'theirs:')", 0) is None
    assert user.pipeline([("MULTI",), ("EBB", "DROP", "theirs:"), ("DISCARD",)]) == [OK, KEY_REFUSAL, OK]


def test_reports_on_all_keys_are_dangerous(ebb):
    user = log_in(ebb, "a", "~mine:*", "+@all", "-@dangerous")
    for request in "EBB HOTKEYS", "EBB RULE LIST", "SLOWLOG GET", "MONITOR", "CLIENT LIST", "ACL LOG", "INFO", "SYNC":
        assert user.call(*request.split()).text.startswith("NOPERM"), request


def test_notifications_tell_a_user_only_of_its_keys(start_ebb):
    server = start_ebb("--notify-keyspace-events", "KEA")
    listeners = [log_in(server, "a", "%R~mine:*", "&*", "+@all", "db=0"), *(server.wire() for _ in range(3))]
    for listener in listeners:
        listener.call("PSUBSCRIBE", "__key*")
    server.wire().pipeline([("SET", "theirs", 1), ("SELECT", 1), ("SET", "mine:1", 1), ("SELECT", 0),
                            ("SET", "mine:2", 1)])
    assert [listeners[0].read()[2:] for _ in range(2)] == [[b"__keyspace@0__:mine:2", b"set"],
                                                           [b"__keyevent@0__:set", b"mine:2"]]
    assert listeners[1].read()[2] == b"__keyspace@0__:theirs"


def test_tracking_tells_a_user_only_of_its_keys(ebb, wire):
    user = log_in(ebb, "a", "~mine:*", "+@all", protocol=3)
    for prefix in [], ["PREFIX", "mine"], ["PREFIX", "mine:", "PREFIX", "theirs:"]:
        assert user.call("CLIENT", "TRACKING", "ON", "BCAST", *prefix) == KEY_REFUSAL
    assert user.call("CLIENT", "TRACKING", "ON", "BCAST", "PREFIX", "mine:") == OK
    wire.pipeline([("ACL", "SETUSER", "a", "resetkeys", "~mine:2"), ("SET", "mine:1", 1), ("SET", "mine:2", 1)])
    assert user.read() == Push([b"invalidate", [b"mine:2"]])


def test_a_long_list_of_keys_keeps_the_rights_of_its_instant(ebb, wire):
    names = [b"%s:%0200d" % (owner, i) for owner in (b"mine", b"ours", b"theirs") for i in range(12_000)]
    wire.pipeline(("SET", name, 1) for name in names)
    user = log_in(ebb, "a", "~mine:*", "+@all", "(%W~ours:*)", "(~theirs:* db=1)")
    user.send("KEYS", "*")
    assert user.stream.peek(1)
    assert wire.call("ACL", "SETUSER", "a", "resetkeys", "clearselectors") == OK
    assert sorted(user.read()) == names[:24_000] and user.call("KEYS", "*") == []


def test_a_reader_of_a_stream_is_checked_on_waking_and_takes_nothing(ebb, wire):
    wire.call("XGROUP", "CREATE", "s", "g", "$", "MKSTREAM")
    plain, member = log_in(ebb, "a", *EVERYTHING), log_in(ebb, "a")
    plain.send("XREAD", "BLOCK", 0, "STREAMS", "s", "$")
    member.send("XREADGROUP", "GROUP", "g", "c", "BLOCK", 0, "STREAMS", "s", ">")
    await_blocked(ebb, 2)
    wire.pipeline([("ACL", "SETUSER", "a", "resetkeys"), ("XADD", "s", "*", "f", "v")])
    assert plain.read() == member.read() == KEY_REFUSAL and wire.call("XPENDING", "s", "g")[0] == 0


def test_a_waiter_for_a_rebuild_is_checked_on_waking(start_ebb):
    server = start_ebb("--rule", "page: single-flight 1h")
    leader, waiter = server.wire(), log_in(server, "a", *EVERYTHING)
    assert leader.call("GET", "page:1") is None
    waiter.send("GET", "page:1")
    wait_until(lambda: fields(leader.call("EBB", "RULE", "LIST")[0])["waited"] == 1)
    leader.pipeline([("ACL", "SETUSER", "a", "resetkeys"), ("SET", "page:1", "secret")])
    assert waiter.read() == KEY_REFUSAL


def test_a_user_that_cannot_write_a_key_is_not_chosen_to_rebuild_it(start_ebb):
    server = start_ebb("--rule", "page: single-flight 1h refresh-ahead 1h")
    writer, reader = server.wire(), log_in(server, "a", "%R~*", "+@read")
    assert reader.call("GET", "page:1") is None and writer.call("GET", "page:1") is None
    writer.call("SET", "page:1", "v", "EX", 1000)
    assert reader.call("GET", "page:1") == b"v" and writer.call("GET", "page:1") is None


def test_a_function_has_its_callers_rights_even_after_it_has_written(ebb, wire):
    wire.call("FUNCTION", "LOAD", "#!lua name=l\nredis.register_function('f', function(keys, words) "
                                  "redis.call('SET', 'mine:1', 1) return redis.call(unpack(words)) end)")
    user = log_in(ebb, "a", "~mine:*", "+@all")
    for request in "GET theirs", "XADD theirs * f v", "SEXPIRE theirs 1 MEMBERS 1 m", "EBB DROP theirs":
        assert "No permissions to access a key" in user.call("FCALL", "f", 0, *request.split()).text, request
    assert user.call("FCALL", "f", 0, "GET", "mine:1") == b"1"


def test_the_keys_of_a_slot_are_listed_within_the_users_rights(start_cluster):
    [node] = start_cluster(1)
    node.wire().call("MSET", "mine:{t}", 1, "theirs:{t}", 1)
    user = log_in(node, "a", "~mine:*", "+@all", "-@dangerous")
    slot = user.call("CLUSTER", "KEYSLOT", "t")
    assert user.call("CLUSTER", "GETKEYSINSLOT", slot, 10) == [b"mine:{t}"]
    assert user.call("CLUSTER", "DELSLOTS", slot).text.startswith("NOPERM")


def test_migrate_logs_in_as_a_user_and_a_refusal_loses_nothing(ebb, wire, start_ebb):
    target = start_ebb("--user", "default off", "--user", "mover on >hush ~mine:* +select +restore +get")
    wire.call("MSET", "mine:1", 1, "theirs", 2)
    migrate = "MIGRATE", "127.0.0.1", target.port, "", 0, 10_000, "AUTH2", "mover", "hush", "KEYS"
    assert "NOPERM" in wire.call(*migrate, "theirs").text and wire.call(*migrate, "mine:1") == OK
    assert wire.call("KEYS", "*") == [b"theirs"]
    assert target.wire().pipeline([("AUTH", "mover", "hush"), ("GET", "mine:1")]) == [OK, b"1"]


def test_no_log_or_report_shows_a_password(start_ebb, free_port):
    server = start_ebb("--slowlog-log-slower-than", 0, "--loglevel", "debug", "--appendonly", "yes")
    wire, monitor = server.wire(), server.wire()
    monitor.call("MONITOR")
    migrate = f"MIGRATE 127.0.0.1 {free_port()} k 0 1000"
    requests = [line.split() for line in f"""SET k v
        ACL SETUSER a on >hush ~* +@all
        ACL SETUSER a <hush1
        ACL DRYRUN a AUTH a hush
        AUTH a hush1
        AUTH hush
        HELLO 2 AUTH a hush1
        HELLO 9 AUTH a hush
        HELLO 2 SETNAME x AUTH a hush
        CONFIG SET hz 10 masterauth hush
        CONFIG SET tls-key-file-pass hush tls-client-key-file-pass hush
        CONFIG SET requirepasss hush
        {migrate} AUTH hush
        {migrate} COPY AUTH2 a hush
        {migrate} AUTH2 hush""".splitlines()]
    wire.pipeline([*requests, ("MULTI",), *requests, ("EXEC",), ("CONFIG", "SET", "requirepass", "hush"),
                   ("ECHO", "end")])
    lines = []
    while not lines or "end" not in lines[-1]:
        lines.append(monitor.read().text)
    reports = wire.pipeline([("SLOWLOG", "GET", -1), ("ACL", "LOG"), ("ACL", "LIST"), ("INFO", "everything"),
                             ("CLIENT", "LIST"), ("LATENCY", "DOCTOR"), ("EBB", "AUDIT"), ("EBB", "HOTKEYS")])
    assert not any(isinstance(report, Error) for report in reports) and "(redacted)" in str(reports[0])
    stored = [path.read_bytes() for path in server.dir.rglob("*.aof")]
    assert "hush" not in str([lines, reports, stored, server.log()])


@pytest.mark.threads
def test_requests_that_a_thread_has_read_ahead_get_the_rights_of_their_turn(start_ebb):
    server = start_ebb("--io-threads", 3, "--io-threads-always-active", "yes", "--requirepass", "sesame")
    replies = server.wire().pipeline([
        ("GET", "k"), ("AUTH", "sesame"), ("ACL", "SETUSER", "a", "on", "nopass", *EVERYTHING), ("AUTH", "a", ""),
        ("SET", "k", "x" * 100_000), ("ACL", "SETUSER", "a", "resetkeys"), ("GET", "k"), ("RESET",), ("GET", "k")])
    assert replies[1:8] == [OK] * 5 + [KEY_REFUSAL, Status("RESET")]
    assert replies[0] == replies[8] == Error("NOAUTH Authentication required.")

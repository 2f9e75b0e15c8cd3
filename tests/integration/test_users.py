"""ACL users, their files, and renamed commands."""
import hashlib
import subprocess

import pytest

from support import EBB_SERVER, OK, Error, Status, wait_until
from support.replicas import catch_up, follow, status
from support.users import KEY_REFUSAL, fields, log_in
from support.waiting import PATIENCE_S


def digest(password):
    return hashlib.sha256(password.encode()).hexdigest()


def refusal(tmp_path, text):
    result = subprocess.run([EBB_SERVER, "-", "--port", "0", "--unixsocket", "socket"], input=text, text=True,
                            capture_output=True, cwd=tmp_path, timeout=PATIENCE_S)
    assert result.returncode == 1
    return result.stderr + result.stdout


def every_command(wire):
    for command in wire.call("COMMAND"):
        yield from command[9] or [command]


def requests_for(command):
    """Requests of the command's arity. Each word could be a key's name, but for those that lead to keys."""
    name, arity, specs = command[0].decode(), command[1], [fields(spec) for spec in command[8]]
    words = name.split("|")
    for extra in range(5 if arity < 0 and specs else 1):
        request = words + [f"k{i}" for i in range(len(words), abs(arity) + extra)]
        for spec in specs:
            begin = fields(fields(spec["begin_search"])["spec"])
            if fields(spec["find_keys"])["type"] == b"keynum":
                request[begin["index"]] = max(1, len(request) - begin["index"] - 3)
        yield request
        for spec in specs:
            if keyword := fields(fields(spec["begin_search"])["spec"]).get("keyword"):
                yield request[:-3] + [keyword, "k90", "k91"] if len(request) > 3 else request
                yield request + [keyword, "k90"]


def test_every_command_is_refused_to_a_user_without_it_or_one_of_its_keys(start_ebb):
    server = start_ebb("--enable-debug-command", "yes")
    admin, user = server.wire(), log_in(server, "u")
    admin.call("MSET", *[word for i in range(1, 100, 2) for word in (f"k{i}", 1)])
    before = admin.call("DEBUG", "DIGEST"), status(server, "persistence")["rdb_changes_since_last_save"]
    keyless = []
    for command in every_command(admin):
        name = command[0].decode()
        if Status("no_auth") in command[2]:
            continue
        assert admin.call("ACL", "SETUSER", "u", "~*", "&*", "+@all", f"-{name}") == OK
        assert user.call(*next(requests_for(command))).text.endswith(
            f"NOPERM User u has no permissions to run the '{name}' command")
        tried = 0
        for request in requests_for(command) if command[8] else []:
            found = admin.call("COMMAND", "GETKEYSANDFLAGS", *request)
            found = found if isinstance(found, list) else []
            keys = {key.decode(): {flag.text for flag in flags} for key, flags in found}
            for key, flags in keys.items():
                halves = ["%W"] * ("access" in flags) + ["%R"] * bool(flags & {"update", "insert", "delete"})
                for own in [[]] + [[f"{half}~{key}*"] for half in halves]:
                    others = [f"~{other}" for other in keys if other != key]
                    assert admin.call("ACL", "SETUSER", "u", "resetkeys", "+@all", *others, *own) == OK
                    assert user.call(*request) == KEY_REFUSAL, (request, key, own)
                    tried += 1
        is_about_channels = Status("@pubsub") in command[6]
        assert tried or not command[8] or is_about_channels, f"no request with keys was found for {name}"
        if not command[8] and Status("write") in command[2]:
            keyless.append(name)
    assert (admin.call("DEBUG", "DIGEST"), status(server, "persistence")["rdb_changes_since_last_save"]) == before
    # A write that names no key escapes key patterns, so it must be one that -@dangerous -@scripting takes away.
    admin.call("ACL", "SETUSER", "u", "+@all", "-@dangerous", "-@scripting")
    for command in every_command(admin):
        if command[0].decode() in keyless:
            assert admin.call("ACL", "DRYRUN", "u", *next(requests_for(command))) != OK, command[0]


def test_passwords_are_hashed_and_can_be_rotated(ebb, wire):
    assert wire.call("ACL", "SETUSER", "a", ">old", f"#{digest('new')}", "+acl|whoami") == OK
    assert ebb.wire().call("AUTH", "a", "old").text.startswith("WRONGPASS")
    wire.call("ACL", "SETUSER", "a", "on")
    assert fields(wire.call("ACL", "GETUSER", "a"))["passwords"] == [digest("old").encode(), digest("new").encode()]
    assert ebb.wire().pipeline([("AUTH", "a", "old"), ("ACL", "WHOAMI")]) == [OK, b"a"]
    wire.call("ACL", "SETUSER", "a", "<old")
    assert [ebb.wire().call("AUTH", "a", guess) == OK for guess in ("old", "new", "", "new\0")] == [0, 1, 0, 0]
    assert ebb.client(username="a", password="new").acl_whoami() == "a"
    assert len({wire.call("ACL", "GENPASS") for _ in range(5)}) == 5 and len(wire.call("ACL", "GENPASS", 5)) == 2


def test_a_bad_rule_changes_nothing(wire):
    wire.call("ACL", "SETUSER", "a", "~k", "+get")
    before = wire.call("ACL", "LIST")
    for rules in (["+nothing"], ["(+set"], ["~a b"], ["db=x"], ["~*" + "a" * 2000], ["(~a))"], ["+select|a\nuser b"],
                  [f"~{i}" for i in range(10_001)], ["()"] * 1001, [f">{i}" for i in range(1001)]):
        assert wire.call("ACL", "SETUSER", "a", "on", *rules).text.startswith("ERR "), rules[0]
    assert "Usernames" in wire.call("ACL", "SETUSER", "").text + wire.call("ACL", "SETUSER", "a\nb").text
    assert wire.call("ACL", "LIST") == before


def test_a_script_has_its_callers_rights_even_after_it_has_written(ebb, wire):
    user = log_in(ebb, "a", "~mine:*", "+@all", "-del")
    script = "redis.call('SET', 'mine:1', 1) return redis.call(unpack(ARGV))"
    assert "ACL failure in script: No permissions to access a key" in user.call("EVAL", script, 0, "SET", "x", 1).text
    assert "to run the 'del' command" in user.call("EVAL", script, 0, "DEL", "mine:1").text
    assert wire.call("KEYS", "*") == [b"mine:1"]
    check = "return redis.acl_check_cmd(unpack(ARGV)) and 1 or 0"
    assert [user.call("EVAL", check, 0, *words.split()) for words in ("GET mine:1", "GET x", "DEL mine:1")] == [1, 0, 0]
    entry = fields(wire.call("ACL", "LOG", 1)[0])
    assert [entry[name] for name in ("reason", "context", "object", "username")] == [b"command", b"lua", b"del", b"a"]


def test_rights_are_checked_again_at_exec_and_on_waking(ebb, wire):
    user = log_in(ebb, "a", "~*", "+@all")
    user.pipeline([("MULTI",), ("SET", "a", 1), ("SET", "b", 1)])
    wire.call("ACL", "SETUSER", "a", "resetkeys", "~b")
    first, second = user.call("EXEC")
    assert first.text.startswith("NOPERM ACLs rules changed") and second == OK
    wire.call("DEL", "b")
    user.send("BLPOP", "b", 0)
    wait_until(lambda: status(ebb, "clients")["blocked_clients"] == "1")
    wire.pipeline([("ACL", "SETUSER", "a", "resetkeys"), ("RPUSH", "b", 1)])
    assert user.read() == KEY_REFUSAL and wire.call("LLEN", "b") == 1


def test_connections_that_a_user_may_no_longer_have_are_closed(start_ebb, ebb, wire):
    kept, dropped, monitor = (log_in(ebb, "a", "resetchannels", "&news", "&sport", "+@all") for _ in range(3))
    kept.call("SUBSCRIBE", "news")
    dropped.call("SUBSCRIBE", "sport")
    monitor.call("MONITOR")
    wire.call("ACL", "SETUSER", "a", "resetchannels", "&news", "-monitor")
    assert dropped.is_closed() and monitor.is_closed()
    assert wire.call("PUBLISH", "news", 1) == 1 and kept.read()[0] == b"message"
    assert wire.call("CLIENT", "LIST", "USER", "a").count(b"user=a ") == 1
    assert wire.call("ACL", "DELUSER", "a", "nobody") == 1 and kept.is_closed()

    wire.call("ACL", "SETUSER", "copier", "on", ">secret", "+psync", "+replconf", "+ping")
    replica = follow(start_ebb("--masteruser", "copier", "--masterauth", "secret"), ebb)
    wire.call("ACL", "SETUSER", "copier", "-psync")
    wait_until(lambda: "NOPERM" in status(replica).get("master_link_error", ""))


def test_a_user_that_deletes_itself_can_do_no_more(ebb, wire):
    user = log_in(ebb, "a", "~*", "&*", "+@all")
    replies = user.pipeline([("MULTI",), ("ACL", "DELUSER", "a"), ("SET", "k", 1), ("EXEC",)])[-1]
    assert replies[0] == 1 and replies[1].text.startswith("NOPERM") and user.is_closed()
    assert wire.call("DBSIZE") == 0


@pytest.mark.parametrize("others", [10, 3000])
def test_a_user_learns_of_no_key_that_is_not_its_own(ebb, wire, others):
    wire.call("MSET", "mine:1", 1, "mine:2", 2, *[word for i in range(others) for word in (f"theirs:{i}", 1)])
    user = log_in(ebb, "a", "~mine:*", "+@all")
    assert sorted(user.call("KEYS", "*")) == sorted(user.call("KEYS", "mine:*")) == [b"mine:1", b"mine:2"]
    assert sorted(user.call("SCAN", 0, "COUNT", 10_000)[1]) == [b"mine:1", b"mine:2"]
    assert {user.call("RANDOMKEY") for _ in range(20)} <= {b"mine:1", b"mine:2", None}
    user.call("RPUSH", "mine:list", 1)
    assert "GET option of SORT denied" in user.call("SORT", "mine:list", "GET", "theirs:*").text
    assert "BY option of SORT denied" in user.call("SORT_RO", "mine:list", "BY", "theirs:*").text
    assert user.call("SORT", "mine:list", "BY", "nosort", "GET", "#") == [b"1"]
    wire.call("ACL", "SETUSER", "a", "%R~*")
    assert user.call("SORT", "mine:list", "GET", "theirs:*") == [b"1"]


def test_a_user_keeps_to_its_databases(ebb):
    user = log_in(ebb, "a", "~*", "+@all", "db=1,2")
    for request in "GET k", "SELECT 3", "FLUSHDB", "KEYS *", "MOVE k 1":
        assert user.call(*request.split()) == Error("NOPERM No permissions to access database"), request
    assert user.pipeline([("MULTI",), ("SELECT", 1), ("SET", "k", 1), ("EXEC",)])[-1] == [OK, OK]
    for request in "MOVE k 0", "COPY k l DB 0", "SWAPDB 1 0", "FLUSHALL":
        assert user.call(*request.split()).text.startswith("NOPERM"), request
    assert "database" in user.call("EVAL", "redis.call('SELECT', 0)", 0).text
    assert user.call("MOVE", "k", 2) == 1


def test_ebbs_own_commands_have_categories(ebb, wire):
    own = {name for name in wire.call("COMMAND", "LIST") if name.startswith(b"ebb|")}
    assert set(wire.call("ACL", "CAT", "ebb")) == own and b"ebb|audit" in wire.call("ACL", "CAT", "audit")
    assert log_in(ebb, "app", "~*", "+@all", "-@dangerous").call("EBB", "AUDIT").text.startswith("NOPERM")
    watcher = log_in(ebb, "watcher", "+@audit")
    assert not isinstance(watcher.call("EBB", "AUDIT"), Error)
    assert watcher.call("EBB", "RULE", "SET", "a:", "PIN").text.startswith("NOPERM")


def test_users_survive_a_rewrite_without_their_passwords(start_ebb, tmp_path):
    path = tmp_path / "ebb.conf"
    path.write_text('requirepass first\nuser app on ">two words" ~app:* +@read (+set ~"tmp:*")\n')
    server = start_ebb(config=path)
    wire = server.wire()
    wire.call("AUTH", "first")
    assert wire.call("ACL", "SETUSER", 'odd"name', "~\xe9'", "%R~*", "%W~*", "db=3") == OK
    assert wire.pipeline([("ACL", "SETUSER", "default", "-flushall"), ("CONFIG", "REWRITE")]) == [OK, OK]
    users = wire.call("ACL", "LIST")
    assert "two words" not in path.read_text() and wire.call("CONFIG", "GET", "user") == []
    assert server.restart().wire().pipeline([("AUTH", "first"), ("ACL", "LIST")]) == [OK, users]

    path.write_text(path.read_text().replace("requirepass first", "requirepass second"))
    wire = server.restart().wire()
    assert wire.call("AUTH", "first") != OK and wire.call("AUTH", "second") == OK
    wire.pipeline([("ACL", "SETUSER", "default", "resetpass", ">third"), ("CONFIG", "REWRITE")])
    assert [server.restart().wire().call("AUTH", guess) == OK for guess in ("second", "third")] == [False, True]


@pytest.mark.parametrize("name", ["redis7", "redis", "valkey"])
def test_a_file_that_a_peer_rewrote_gives_the_same_users(start_ebb, start_peer, tmp_path, name):
    path = tmp_path / "peer.conf"
    path.write_text("requirepass sesame\n")
    peer = start_peer(name, config=path)
    assert peer.wire().pipeline([("AUTH", "sesame"), ("ACL", "SETUSER", "app", "on", ">secret", "~app:*", "+@read"),
                                 ("CONFIG", "REWRITE")]) == [OK] * 3
    wire = start_ebb(config=path).wire()
    assert wire.call("PING").text.startswith("NOAUTH") and wire.call("AUTH", "sesame") == OK
    assert wire.pipeline([("AUTH", "app", "secret"), ("GET", "app:1"), ("GET", "x")]) == [OK, None, KEY_REFUSAL]


def test_requirepass_holds_beside_a_default_user_without_a_password(start_ebb, tmp_path):
    (tmp_path / "users.acl").write_text("user app on >secret\n")
    for flags in ("--user", "default on nopass ~* &* +@all"), ("--aclfile", tmp_path / "users.acl"):
        wire = start_ebb("--requirepass", "sesame", *flags).wire()
        assert wire.call("PING").text.startswith("NOAUTH") and wire.call("AUTH", "sesame") == OK


def test_an_acl_file_is_loaded_whole_or_not_at_all(start_ebb, tmp_path):
    path = tmp_path / "users.acl"
    path.write_bytes(b"\xef\xbb\xbf# The shop\r\n\r\nuser a\ton >hush ~a:*  +@all\r\nUSER b on nopass +ping\r\n")
    server = start_ebb("--aclfile", path)
    wire, a, b = server.wire(), server.wire(), server.wire()
    assert [a.call("AUTH", "a", "hush"), b.call("AUTH", "b", ""), wire.call("ACL", "SAVE")] == [OK] * 3
    saved, users = path.read_text(), wire.call("ACL", "LIST")
    assert saved.encode().splitlines() == users and "hush" not in saved
    for line, cause in [("user c +nothing", "'+nothing'"), ("user a", "Duplicate"), ("user c on hush", "rule 2")]:
        path.write_text(saved + line)
        message = wire.call("ACL", "LOAD").text
        assert "line 4" in message and cause in message and "hush" not in message
        assert wire.call("ACL", "LIST") == users
    path.write_text("user a on >hush ~other:* +@all\n")
    assert wire.call("ACL", "LOAD") == OK
    assert a.call("GET", "a:1") == KEY_REFUSAL and b.is_closed()


def test_mistakes_in_the_configuration_stop_the_start_and_show_no_secret(tmp_path):
    for text, cause in [("user a on hush", "line 1"), ("user a on <hush", "does not exist"),
                        ("user a (>hush", "Unmatched"), ("user a\nuser a", "Duplicate"),
                        ("user a\naclfile x", "not in both"),
                        ("aclfile absent", "cannot open absent"), ("rename-command NOTHING hush", "no such command"),
                        ("rename-command GET hush\nrename-command SET HUSH", "another command")]:
        message = refusal(tmp_path, text)
        assert cause in message and "hush" not in message.lower(), text


def test_renamed_commands_reach_the_log_and_replicas_under_their_real_names(start_ebb, tmp_path):
    path = tmp_path / "ebb.conf"
    path.write_text('appendonly yes\nrename-command FLUSHALL ""\nrename-command DEL erase\nrename-command CONFIG hush\n'
                    "rename-command INCR tmp\nrename-command DECR incr\nrename-command tmp decr\n"
                    'rename-command BLPOP take\nrename-command KEYS ""\n')
    primary = start_ebb(config=path)
    replica = follow(start_ebb("--rename-command", "SET", "", "--rename-command", "DEL", ""), primary)
    wire = primary.wire()
    for request in "FLUSHALL", "DEL a", "CONFIG GET hz":
        assert wire.call(*request.split()).text.startswith("ERR unknown command")
    assert "Unknown" in wire.call("EVAL", "redis.call('FLUSHALL')", 0).text
    assert wire.pipeline([("SET", "a", 1), ("SET", "b", 1), ("ERASE", "a"), ("EVAL", "redis.call('erase', 'b')", 0),
                          ("DECR", "n"), ("RPUSH", "l", 1), ("TAKE", "l", 0)])[2:] == [1, None, 1, 1, [b"l", b"1"]]
    assert not isinstance(wire.call("EBB", "AUDIT"), Error)
    assert b"hush" not in wire.call("HUSH", "GET", "*") and wire.call("HUSH", "REWRITE") == OK
    catch_up(primary, replica)
    assert replica.wire().pipeline([("KEYS", "*"), ("GET", "n")]) == [[b"n"], b"1"]
    assert primary.restart().wire().pipeline([("DBSIZE",), ("GET", "n"), ("ERASE", "x")]) == [1, b"1", 0]
    assert b"erase" not in b"".join(file.read_bytes() for file in primary.dir.rglob("*.aof")).lower()


def test_a_replica_can_have_a_password_of_any_bytes(start_ebb, ebb, wire):
    replica, password = start_ebb(), b"a\0\xff \n"
    assert wire.call("ACL", "SETUSER", "copier", "on", b">" + password, "+psync", "+replconf", "+ping") == OK
    assert replica.wire().call("CONFIG", "SET", "masteruser", "copier", "masterauth", password) == OK
    assert status(follow(replica, ebb))["master_link_status"] == "up"

"""Where the real servers differ from Ebb, as they do from each other. What one is excused, another checks."""
import re

from support import Error

from .episodes import BLOCKING
from .replies import stream_view

FIELD_COMMANDS = set(b"HEXPIRE HPEXPIRE HEXPIREAT HPEXPIREAT HTTL HPTTL HEXPIRETIME HPEXPIRETIME HPERSIST HGETDEL "
                     b"HGETEX HSETEX".split())
ONLY_IN_REDIS = {b"DELEX", b"DIGEST", b"IFNE", b"IFDEQ", b"IFDNE", b"INCREX", b"DIFF", b"DIFF1", b"ANDOR", b"ONE"}
NEWER_STREAM_WORDS = set(b"XDELEX XACKDEL XNACK XCFGSET XIDMPRECORD KEEPREF DELREF ACKED CLAIM".split())
NEWER_STREAM_FIELDS = b"idmp-duration idmp-maxsize iids-added iids-duplicates nacked-count"
ONCE = {b"NX", b"XX", b"GT", b"LT", b"FNX", b"FXX", b"PERSIST", b"KEEPTTL"}  # Valkey lets them be repeated


def _are_errors(*replies):
    return all(isinstance(reply, Error) for reply in replies)


def _as_numbers(reply):
    if isinstance(reply, list):
        return list(map(_as_numbers, reply))
    is_number = isinstance(reply, float) or isinstance(reply, bytes) and re.fullmatch(rb"-?\d+\.\d+(e-\d+)?", reply)
    return round(float(reply), 12) if is_number else reply


def _are_alike_but_for_counters(command, ours, theirs, *more):
    """Only Redis 8 has the newer fields, and each release estimates a group's lag in a way of its own."""
    hidden = [*NEWER_STREAM_FIELDS.split(), b"lag", b"entries-read", *more]
    return command.words[0] == b"XINFO" and stream_view(b"XINFO", ours, hidden) == stream_view(b"XINFO", theirs, hidden)


def _counts_sources(words):
    """Only Redis 8.8 has it."""
    return (b"AGGREGATE", b"COUNT") in zip(words, words[1:])


def _is_due(words):
    """Some releases store a key whose deadline has passed, and announce its end whenever that is noticed."""
    return any(unit in (b"EXAT", b"PXAT") and len(moment) < 10 + 3 * (unit == b"PXAT")
               for unit, moment in zip(words, words[1:]))


def _differs_on_purpose(words):
    """Ebb differs on purpose here: see docs/compatibility.md."""
    if words[0] == b"RESTORE":  # a TTL that overflows is taken, and the key is due at once
        return words[2:3] == [b"%d" % (2**63 - 1)]
    if words[0] == b"CLIENT":  # a name of any length is kept
        return any(len(word) > 4096 for word in words)
    if words[0] in (b"XADD", b"XTRIM"):  # a deleted entry keeps a node from being trimmed
        return {b"MINID", b"~"} <= set(words)
    if words[0] == b"MSETEX":
        return _is_due(words)
    if words[0] == b"LSET":  # the index into a small list is cut down to 32 bits
        return len(words) > 2 and len(words[2]) > 9
    if words[0] == b"BITFIELD":
        # A value near -2^63 is taken for a large one, and a string that only grows is not announced.
        is_extreme = any(word.startswith(b"-922") for word in words) and {b"SAT", b"FAIL"} & set(words)
        return is_extreme or b"FAIL" in words and not {b"SET", b"INCRBY"} & set(words[:words.index(b"FAIL")])
    return words[0].endswith(b"SUBSCRIBE") and b"" in words  # "*" does not match an empty name


def _has_plain_fields(words):
    """Valkey never reads the word FIELDS and takes no option after the fields, which Redis does."""
    at = words.index(b"FIELDS") if b"FIELDS" in words else 0
    count = (len(words) - at - 2) / (1 + (words[0] == b"HSETEX"))
    return at > 1 and words[at + 1:at + 2] == [b"%g" % count] and words[1] not in (b"NX", b"XX", b"FNX", b"FXX")


class Dialect:
    has_field_deadlines = True

    def understands(self, command):
        """Whether the command may be sent at all."""
        words = command.capitals
        if words[0] == b"XINFO" and "setresp" in command.caller:  # its maps would lose their order and their nulls
            return False
        return not _differs_on_purpose(words) and (words[0] not in FIELD_COMMANDS or _has_plain_fields(words))

    def view(self, reply):
        """What is compared of a reply. A score of -0 keeps its sign only in a large or a computed set."""
        if isinstance(reply, list):
            return list(map(self.view, reply))
        return b"0" if reply == b"-0" else reply + 0.0 if isinstance(reply, float) else reply

    def events(self, events):
        """What is compared of a step's notifications, each a channel and a key."""
        return events

    def excuses(self, command, ours, theirs):
        """Whether replies that differ may, the data being left alike."""
        if any(isinstance(reply, Error) and "unknown type name" in reply.text for reply in (ours, theirs)):
            return True  # SCAN refuses a misspelt type only in Valkey
        if command.words[0].startswith(b"GEO"):  # Redis 8 writes coordinates with fewer digits
            return _as_numbers(ours) == _as_numbers(theirs)
        # A map that passes through a Lua table comes back in any order.
        return command.words[0] == b"LCS" and bool(command.caller) and not isinstance(ours, Error) and (
            sorted(map(repr, getattr(ours, "pairs", ours))) == sorted(map(repr, getattr(theirs, "pairs", theirs))))


class Valkey(Dialect):
    """Errors are compared word for word, but for those of scripts, where Ebb keeps Redis's words."""

    _REWORDED = [(r"(Lua redis lib c|C)ommand arg", "arg"), (r"(Redis|Valkey) ", ""), (r"\w{40}, on", "on"),
                 (r" Please use EVAL\.", ""), (r", '\+',", ""),
                 (r"(?s)member .* does not exist", "member does not exist")]

    def understands(self, command):
        words = command.capitals
        if (ONLY_IN_REDIS | NEWER_STREAM_WORDS) & set(words) or _counts_sources(words):
            return False
        if words[0] == b"XREAD" and b"+" in words:  # it gives nothing if the newest entry was deleted
            return False
        if b"RANGE" in words[0] and b"LIMIT -" in b" ".join(words):  # a negative offset selects from a large set
            return False
        if words[0] in FIELD_COMMANDS:  # it takes deadlines past the year 4199, and Redis does not
            timing = b" ".join([words[0], *words[2:]]).split(b" FIELDS")[0]
            if re.search(rb"\d{14}|(\bEX|HEXPIRE)(AT)? \d{11}", timing):
                return False
        return super().understands(command)

    def view(self, reply):
        if not isinstance(reply, Error):
            return super().view(reply)
        text = reply.text
        for pattern, replacement in self._REWORDED:
            text = re.sub(pattern, replacement, text)
        return Error(text)

    def excuses(self, command, ours, theirs):
        name = command.words[0]
        if name == b"HEXPIRETIME" and isinstance(ours, list):  # it rounds to the nearest second, and Redis up
            return isinstance(theirs, list)
        if name == b"HSETEX" and theirs == 0:  # it reads the TTL only if the conditions hold
            return isinstance(ours, Error)
        if _are_errors(ours, theirs):  # of several faults in one command, each server may name another
            return name in {*FIELD_COMMANDS, b"BITCOUNT", b"BITPOS", b"SCAN"} or (
                bool(command.caller) and "unknown subcommand" in theirs.text)
        return _are_alike_but_for_counters(command, ours, theirs) or super().excuses(command, ours, theirs)


class Redis(Dialect):
    """Any error matches any other: each release checks arguments in an order of its own."""

    def understands(self, command):
        words = command.capitals
        is_valkeys = (words[0] == b"DELIFEQ" or b"NOSCORES" in words or words[:2] == [b"SCRIPT", b"SHOW"]
                      or words[0] == b"HSETEX" and {b"NX", b"XX"} & set(words)
                      or words[0] == b"BITCOUNT" and len(words) == 3
                      or words[0] in FIELD_COMMANDS and len(set(words) & ONCE) < sum(word in ONCE for word in words))
        is_unanswered = words[0] == b"AUTH" and len(words) == 3  # 8.8 sends no reply to some of these
        is_reordered = words[0] == b"MSETEX" and {b"EX", b"PX", b"EXAT", b"PXAT"} & set(words)  # expire, then set
        return not (is_valkeys or is_unanswered or is_reordered) and super().understands(command)

    def view(self, reply):
        return Error("") if isinstance(reply, Error) else super().view(reply)

    def events(self, events):
        """It takes a deadline in the past for a deletion, and Valkey for an expiry."""
        events = [[name.replace(b":expired", b":del").replace(b":hexpired", b":hdel"), key] for name, key in events]
        return [[channel, key] for (channel, key), following in zip(events, [*events[1:], None])
                if following != [channel.replace(b":hexpire", b":hdel"), key] or not channel.endswith(b":hexpire")]

    def excuses(self, command, ours, theirs):
        if command.words[0] == b"GETEX" and theirs is None:  # it reads the TTL after the key, and Valkey before
            return isinstance(ours, Error)
        return super().excuses(command, ours, theirs)


class Redis7(Redis):
    has_field_deadlines = False
    _NEWER = {*FIELD_COMMANDS, *ONLY_IN_REDIS, b"MSETEX", b"IFEQ", b"NOVALUES", b"WITHSCORE", b"SETINFO", b"NO-TOUCH"}

    def understands(self, command):
        words = command.capitals
        name = words[0]
        if _counts_sources(words):
            return False
        is_newer = ((self._NEWER | NEWER_STREAM_WORDS) & set(words) or name == b"XREAD" and b"+" in words
                    or name == b"XSETID"
                    or name in BLOCKING and command.caller
                    or name == b"LREM" and b"%d" % -2**63 in words
                    or name in (b"ZRANK", b"ZREVRANK") and len(words) != 3)
        # It takes "" and " 1" for numbers.
        stores_numbers = name == b"SORT" and b"STORE" in words and not {b"ALPHA", b"BY"} & set(words)
        return not (is_newer or stores_numbers or name == b"SET" and _is_due(words)) and super().understands(command)

    def events(self, events):
        return [event for event in super().events(events) if not event[0].endswith(b"consumer")]

    def view(self, reply):
        """It writes a score with 17 digits, where later releases use the fewest."""
        if isinstance(reply, bytes) and re.fullmatch(rb"-?\d\.\d+e\+\d+|-?\d{17,}|-?\d+\.\d{10,}", reply):
            return repr(float(reply)).encode()
        return super().view(reply)

    def excuses(self, command, ours, theirs):
        """Later releases refuse more: any arguments of an absent key, -2^63 as a count, an empty cursor or number."""
        reads = (b"BITCOUNT", b"BITPOS", b"LPOS", b"SORT", b"SORT_RO", b"SCAN", b"SSCAN", b"HSCAN", b"ZSCAN")
        # It creates a consumer only when that gets something.
        if command.capitals[:2] in ([b"XINFO", b"CONSUMERS"], [b"XGROUP", b"CREATECONSUMER"]):
            return isinstance(ours, Error) == isinstance(theirs, Error)
        if _are_alike_but_for_counters(command, ours, theirs, b"consumers"):
            return True
        return command.words[0] in reads and isinstance(ours, Error) or super().excuses(command, ours, theirs)


DIALECTS = {"valkey": Valkey(), "redis": Redis(), "redis7": Redis7()}

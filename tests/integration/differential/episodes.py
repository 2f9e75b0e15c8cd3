"""An episode starts from an empty server, fills it, and takes some hundreds of steps within a few families."""
from dataclasses import dataclass

from .arguments import ALL_KEYS, KEYS, NONSENSE, Arguments
from .forms import FAMILIES, PUBSUB
from .grammar import compile_form

STEPS = 250
VARIETIES = [6, 6, 20, 20, 200, 1500]
CALLERS = ["return redis.call(unpack(ARGV))", "return redis.pcall(unpack(ARGV))",
           "redis.setresp(3) return redis.pcall(unpack(ARGV))"]
BLOCKING = {b"BLPOP", b"BRPOP", b"BLMPOP", b"BLMOVE", b"BRPOPLPUSH", b"BZPOPMIN", b"BZPOPMAX", b"BZMPOP"}
NEVER_QUEUED = {b"EXEC", b"DISCARD", b"WATCH"}
TTL_AT = dict.fromkeys([b"EXPIRE", b"PEXPIRE", b"SETEX", b"PSETEX", b"HEXPIRE", b"HPEXPIRE", b"RESTORE"], 2)


def _compile_lines(text):
    return [(compile_form(line.lstrip(" !")), "!" not in line) for line in text.strip().splitlines()]


_FORMS = {family: _compile_lines(text) for family, text in FAMILIES.items()}
_PUBSUB_FORMS = _compile_lines(PUBSUB)


@dataclass
class Command:
    words: list  # of bytes; the first is in capitals
    caller: str = ""  # the script that it runs in

    @property
    def capitals(self):
        return [word.upper() for word in self.words]

    def request(self):
        return [b"EVAL", self.caller.encode(), b"0", *self.words] if self.caller else self.words


def command_of(*words):
    return Command([word if isinstance(word, bytes) else str(word).encode() for word in words])


def _is_between(word, least, most):
    return word.isdigit() and least <= int(word) <= most


def _has_one_outcome(words):
    """False for what turns on chance or on the clock, or would take gigabytes. Garbling leads to these."""
    name, capitals = words[0], [word.upper() for word in words]
    ttls = [word for before, word in zip(capitals, words[1:]) if before in (b"EX", b"PX")]
    ttls += words[TTL_AT[name]:][:1] if name in TTL_AT and b"ABSTTL" not in capitals else []
    if any(_is_between(ttl, 1, 10**5 - 1) for ttl in ttls):
        return False
    if name.startswith(b"Z") and b"LEX" in name or b"BYLEX" in capitals:
        return words[1 + (name == b"ZRANGESTORE"):][:1] == [b"names"]
    if name in (b"SPOP", b"ZRANGESTORE"):
        return (words[1:2] == [b"scratch"]) if name == b"SPOP" else words[1:2] != [b"names"]
    if name.startswith(b"SORT") and b"BY" in capitals:  # equal weights leave a set's order, or any under ALPHA, open
        pattern = [word for before, word in zip(capitals, words[1:]) if before == b"BY"]
        return words[1] == b"numbers" if pattern in ([b"weight:*"], [b"object:*->f"]) else (
            pattern == [b"nosort"] and words[1] in (b"ordered", b"names"))
    if name.endswith(b"UNSUBSCRIBE") or capitals[:2] == [b"COMMAND", b"LIST"]:
        return len(words) > 1 + (name == b"COMMAND")
    if name.startswith(b"X"):  # nothing may turn on how long an entry has been pending
        idle = [word for before, word in zip(capitals, words[1:]) if before in (b"IDLE", b"CLAIM")]
        idle += words[4:5] if name.endswith(b"CLAIM") else []
        return not any(_is_between(word, name != b"XREADGROUP", 10**7) for word in idle)
    if b"RAND" in name:
        return not any(word.startswith(b"-") and _is_between(word[1:], 10**6, 2**63 - 1) for word in words)
    if name in (b"SETRANGE", b"SETBIT", b"BITFIELD"):
        offsets = [words[at + 2] for at, word in enumerate(capitals[:-2]) if word in (b"SET", b"INCRBY")]
        return not any(_is_between(word, 10**6, 2**32) for word in offsets + words[2:3])
    return True


class Episode:
    """`steps` is a list of lists of commands. `understood(command)` says whether the peer can be asked."""

    def __init__(self, seed, payloads, understood):
        self.source = source = Arguments(seed, VARIETIES[seed % len(VARIETIES)], payloads)
        self.understood = understood
        self.protocol = source.pick([2, 3])
        self.families = source.random.sample(sorted(FAMILIES), source.pick([1, 2, 3]))
        self.forms = [form for family in self.families for form in _FORMS[family]]
        self.steps = [self._opening(), *(self._step() for _ in range(STEPS))]

    def _opening(self):
        source, size = self.source, self.source.variety // 2
        commands = [["RESET"], ["HELLO", self.protocol], ["FLUSHALL"], ["SCRIPT", "FLUSH"]]
        for number in range(2):
            members = [source.member() for _ in range(size)]
            commands += [["SET", KEYS["string"][number], source.text()], ["RPUSH", KEYS["list"][number], *members],
                         ["SADD", KEYS["set"][number], *members],
                         ["HSET", KEYS["hash"][number], *(word for each in members for word in (each, source.text()))],
                         ["ZADD", KEYS["zset"][number], *(word for each in members for word in (source.score(), each))]]
        commands.append(["ZADD", "names", *(word for _ in range(size) for word in (0, source.member()))])
        if "sorting" in self.families:
            numbers = source.random.sample(range(-9, 300), min(size, 200))
            commands += [[source.pick(["RPUSH", "SADD"]), "numbers", *numbers], ["RPUSH", "ordered", *numbers]]
            for weight, number in enumerate(numbers):
                commands += [["SET", f"weight:{number}", weight / 4], ["HSET", f"object:{number}", "f", -weight]]
        if "streams" in self.families:
            commands += [["XADD", "events", source.new_id(), "f", number] for number in range(min(size, 350))]
            commands += [["XGROUP", "CREATE", key, "g1", 0, "MKSTREAM"] for key in ("events", "jobs")]
        return [command_of(*words) for words in commands]

    def _garble(self, words, forms):
        """Drops, replaces or adds an argument. The new one may be any option of a related command."""
        source = self.source
        options = [word for word in source.pick(forms)[0](source)[1:] if isinstance(word, str) and word.isupper()]
        options += [word for word in words if isinstance(word, str) and word.isupper()]
        at = 1 + source.below(len(words))
        words[at:at + source.below(2)] = [source.pick(source.pick([NONSENSE, options]))] * source.below(2)

    def _command(self, forms, may_block=False, caller=""):
        source = self.source
        for _ in range(100):
            draw, may_garble = source.pick(forms)
            words = draw(source)
            if may_garble and not (may_block and words[0].encode() in BLOCKING):
                while source.chance(0.15):
                    self._garble(words, forms)
            if source.chance(0.1):
                words[1:] = [word.lower() if isinstance(word, str) and word.isupper() else word for word in words[1:]]
            command = Command(command_of(*words).words, caller)
            if _has_one_outcome(command.words) and self.understood(command):
                return command
        return command_of("PING")

    def _scripted(self):
        return self._command(self.forms, caller=self.source.pick(CALLERS))

    def _transaction(self):
        source = self.source
        body = [self._scripted() if source.chance(0.1) else self._command(self.forms) for _ in range(source.below(5))]
        body = [command for command in body if command.caller or command.words[0] not in NEVER_QUEUED]
        return [command_of("MULTI"), *body, command_of("DISCARD" if source.chance(0.1) else "EXEC")]

    def _watched_change(self):
        change = self._command(self.forms, may_block=True)
        if change.words[0] in (b"LTRIM", b"HSETEX"):  # one without effect may count as a change, but not in Valkey
            return self._watched_change()
        return [command_of("UNWATCH"), command_of("WATCH", *self.source.random.sample(ALL_KEYS, 8)), change]

    def _step(self):
        source = self.source
        kind = source.random.random()
        if kind < 0.07:
            return [command_of("UNWATCH"), *self._transaction()]
        if kind < 0.11:
            return [*self._watched_change(), *self._transaction()]
        if kind < 0.18:
            return [self._scripted()]
        if kind < 0.19:
            body = [self._command(_PUBSUB_FORMS) for _ in range(6)]
            return [*body, command_of("RESET"), command_of("HELLO", self.protocol)]
        if kind < 0.2:
            return [command_of("COMMAND", "GETKEYS", *self._command(self.forms).words)]
        return [self._command(self.forms, may_block=True)]

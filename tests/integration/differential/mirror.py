"""Plays an episode to Ebb and to a real server, and finds the first difference."""
import io
from dataclasses import dataclass

from support import OK, Status, encode
from support.wire import read_reply

from .episodes import BLOCKING, command_of
from .replies import are_alike, subscription_view

MARK = b"__key-end-of-step__"
END_OF_STEP = encode("PUBLISH", MARK, "") + encode("ECHO", MARK)
END_OF_REPLIES = b":1\r\n$%d\r\n%s\r\n" % (len(MARK), MARK)
END_OF_EVENTS = encode("pmessage", "__key*", MARK, "")
QUEUED = Status("QUEUED")
READERS = {"string": ["GET"], "list": ["LRANGE", 0, -1], "set": ["SMEMBERS"], "hash": ["HGETALL"],
           "zset": ["ZRANGE", 0, -1, "WITHSCORES"], "stream": ["XRANGE", "-", "+"]}


@dataclass
class Difference:
    step: list
    command: object  # None for the step's notifications
    ours: object
    theirs: object

    def __str__(self):
        lines = [f"{'>' if each is self.command else ' '} {each.request()!r:.600}" for each in self.step]
        return "\n".join([*lines, f"Ebb:  {self.ours!r:.1000}", f"Peer: {self.theirs!r:.1000}"])


def _receive(wire, end, steps):
    """Splits without parsing, as nearly all replies are equal byte for byte."""
    parts, rest = [], b""
    while len(parts) < len(steps):
        try:
            data = wire.stream.read1(1 << 20)
        except OSError:
            data = b""
        assert data, f"{wire.socket} got no further than {rest[-200:]} in {steps[len(parts)]!r:.2000}"
        *whole, rest = (rest + data).split(end)
        parts += whole
    return parts


def _parse(data):
    stream, replies = io.BytesIO(data), []
    while stream.tell() < len(data):
        replies.append(read_reply(stream))
    return replies


class Side:
    def __init__(self, server):
        self.wire, self.listener = server.wire(), server.wire()
        assert self.wire.call("CONFIG", "SET", "notify-keyspace-events", "EAn") == OK
        self.listener.call("PSUBSCRIBE", "__key*")

    def receive(self, steps):
        return zip(_receive(self.wire, END_OF_REPLIES, steps), _receive(self.listener, END_OF_EVENTS, steps))


def _answers(step, ours, theirs):
    """(command, our reply, their reply), with the reply to EXEC shared out among the commands that were queued."""
    queued = []
    for command, mine, other in zip(step, ours, theirs):
        if QUEUED in (mine, other):
            queued.append(command)
            yield step[0], mine, other
        elif queued and isinstance(mine, list) and isinstance(other, list) and len(mine) == len(other) == len(queued):
            yield from zip(queued, mine, other)
        else:
            yield command, mine, other


class Mirror:
    def __init__(self, ebb, peer, dialect):
        self.sides = Side(ebb), Side(peer)
        self.dialect = dialect
        self.commands = self.steps = self.refusals = 0

    def _compare_replies(self, step, ours, theirs):
        view = self.dialect.view
        if step[-1].words[0] == b"HELLO":  # a subscription, in which a command may have several replies
            ours, theirs = (subscription_view(map(view, replies[:-1])) for replies in (ours, theirs))
            return None if ours == theirs else Difference(step, step[0], ours, theirs)
        if not len(ours) == len(theirs) == len(step):
            return Difference(step, step[0], ours, theirs)
        for command, mine, other in _answers(step, ours, theirs):
            if not (are_alike(command.words, view(mine), view(other)) or self.dialect.excuses(command, mine, other)):
                return Difference(step, command, mine, other)

    def differences(self, steps):
        requests = b"".join(b"".join(encode(*each.request()) for each in step) + END_OF_STEP for step in steps)
        for side in self.sides:
            side.wire.send_bytes(requests)
        results = [side.receive(steps) for side in self.sides]
        for step, (our_replies, our_events), (their_replies, their_events) in zip(steps, *results):
            self.refusals += our_replies.startswith(b"-")
            if our_replies != their_replies:
                if difference := self._compare_replies(step, _parse(our_replies), _parse(their_replies)):
                    yield difference
            if our_events != their_events:
                ours, theirs = (self.dialect.events([event[2:] for event in _parse(data)])
                                for data in (our_events, their_events))
                if ours != theirs:
                    yield Difference(step, None, ours, theirs)

    def _inspection(self):
        """Steps that read all that the peer holds."""
        wire, steps = self.sides[1].wire, [[command_of("RESET")]]
        wire.call("RESET")
        for db in range(3):
            wire.call("SELECT", db)
            steps.append([command_of("SELECT", db), command_of("KEYS", "*")])
            keys = sorted(set(wire.call("KEYS", "*")) - {b"scratch"})
            for key, kind in zip(keys, wire.pipeline(("TYPE", key) for key in keys)):
                name, *arguments = READERS[kind.text]
                steps.append([command_of(name, key, *arguments), command_of("PEXPIRETIME", key)])
                if kind.text == "hash" and self.dialect.has_field_deadlines:
                    fields = wire.call("HKEYS", key)
                    steps.append([command_of("HPEXPIRETIME", key, "FIELDS", len(fields), *fields)])
        return steps

    def play(self, episode):
        """Yields each difference in replies, in notifications and in what is left at the end."""
        self.steps += len(episode.steps)
        self.commands += sum(map(len, episode.steps[1:]))
        # Valkey 9.1 forgets the rest of a long pipeline that a blocking command has held up.
        batch = []
        for step in episode.steps:
            batch.append(step)
            if step is episode.steps[-1] or any(command.words[0] in BLOCKING for command in step):
                yield from self.differences(batch)
                batch = []
        yield from self.differences(self._inspection())

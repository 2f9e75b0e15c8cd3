"""Sends the same commands to Ebb and to a real server, and checks that they answer and notify alike."""
import itertools

from .wire import OK, Error


def _drain_events(server, listener):
    server.wire().call("PUBLISH", "__keyevent@0__:end", "")
    return list(iter(lambda: tuple(listener.read()[2:]), (b"__keyevent@0__:end", b"")))


def assert_alike(ebb, peer, protocol, commands):
    """Returns the share of the commands that succeeded."""
    replies, events = [], []
    for server in (ebb, peer):
        wire, listener = server.wire(protocol), server.wire()
        assert wire.call("CONFIG", "SET", "notify-keyspace-events", "EA") == OK
        listener.call("PSUBSCRIBE", "__keyevent@0__:*")
        replies.append(wire.pipeline(commands))
        events.append(_drain_events(server, listener))
    for command, ours, theirs in zip(commands, *replies):
        assert ours == theirs, f"{command!r:.500}: {ours!r:.500} instead of {theirs!r:.500}"
    for ours, theirs in itertools.zip_longest(*events):
        assert ours == theirs, f"notified {ours} instead of {theirs}"
    return sum(not isinstance(reply, Error) for reply in replies[0]) / len(commands)


def garble(random, command, words):
    """Now and then drops, replaces or adds an argument."""
    command = list(command)
    if random.random() < 0.15:
        at = random.randrange(1, len(command) + 1)
        command[at:at + random.randrange(2)] = random.choices(words, k=random.randrange(2))
    return command

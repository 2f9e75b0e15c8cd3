"""Sends the same commands to Ebb and to a real server, and checks that they answer and notify alike."""
from .wire import Error


def _drain_events(server, listener):
    server.wire().call("PUBLISH", "__keyevent@0__:end", "")
    return list(iter(lambda: tuple(listener.read()[2:]), (b"__keyevent@0__:end", b"")))


def assert_alike(ebb, peer, protocol, commands):
    """Returns the share of the commands that succeeded."""
    replies, events = [], []
    for server in (ebb, peer):
        wire, listener = server.wire(protocol), server.wire()
        wire.call("CONFIG", "SET", "notify-keyspace-events", "EA")
        listener.call("PSUBSCRIBE", "__keyevent@0__:*")
        replies.append(wire.pipeline(commands))
        events.append(_drain_events(server, listener))
    for command, ours, theirs in zip(commands, *replies):
        assert ours == theirs, command
    assert events[0] == events[1]
    return sum(not isinstance(reply, Error) for reply in replies[0]) / len(commands)


def garble(random, command, words):
    """Now and then drops, replaces or adds an argument."""
    command = list(command)
    if random.random() < 0.15:
        at = random.randrange(1, len(command) + 1)
        command[at:at + random.randrange(2)] = random.choices(words, k=random.randrange(2))
    return command

"""A bare RESP2 and RESP3 client, for tests that care about the exact type of a reply.

Bulk strings are bytes, arrays lists, nulls None; integers, doubles and booleans are Python's. Every other type has a
class below, whose values equal only those of the same class. Errors are returned, not raised.
"""
import socket
from dataclasses import dataclass

from .waiting import PATIENCE_S


@dataclass(frozen=True)
class Status:
    text: str


@dataclass(frozen=True)
class Error:
    text: str


@dataclass(frozen=True)
class Verbatim:
    text: str  # with its format prefix, such as "txt:"


@dataclass(frozen=True)
class BigNumber:
    value: int


@dataclass
class Map:
    pairs: list  # of (key, value), in the order sent; dict(reply.pairs) to look up


@dataclass
class Set:
    items: list


@dataclass
class Push:
    items: list


@dataclass(frozen=True)
class NullArray:
    """RESP2's *-1, as opposed to $-1."""


OK = Status("OK")
NULL_ARRAY = NullArray()


def encode(*arguments):
    """One request. Arguments that are not bytes are sent as their text."""
    parts = [argument if isinstance(argument, bytes) else str(argument).encode() for argument in arguments]
    return b"*%d\r\n" % len(parts) + b"".join(b"$%d\r\n%s\r\n" % (len(part), part) for part in parts)


def _text(data):
    return data.decode(errors="backslashreplace")


_LINE_TYPES = {
    b"+": lambda line: Status(_text(line)),
    b"-": lambda line: Error(_text(line)),
    b":": int,
    b",": float,
    b"#": lambda line: line == b"t",
    b"(": lambda line: BigNumber(int(line)),
    b"_": lambda line: None,
}
_BLOB_TYPES = {b"$": bytes, b"=": lambda data: Verbatim(_text(data)), b"!": lambda data: Error(_text(data))}
_SEQUENCE_TYPES = {b"*": list, b"~": Set, b">": Push}


def read_reply(stream):
    """The next reply. Raises ConnectionError if the server has closed the connection."""
    line = stream.readline()
    if not line.endswith(b"\r\n"):
        raise ConnectionError(f"connection closed after {line!r}")
    kind, rest = line[:1], line[1:-2]
    if kind in _LINE_TYPES:
        return _LINE_TYPES[kind](rest)
    length = int(rest)
    if length < 0:
        return NULL_ARRAY if kind == b"*" else None
    if kind in _BLOB_TYPES:
        data = stream.read(length + 2)
        if data[length:] != b"\r\n":
            raise ConnectionError(f"a string of {length} bytes ended with {data[-20:]!r}")
        return _BLOB_TYPES[kind](data[:length])
    if kind == b"%":
        return Map([(read_reply(stream), read_reply(stream)) for _ in range(length)])
    return _SEQUENCE_TYPES[kind]([read_reply(stream) for _ in range(length)])


class Wire:
    def __init__(self, port, protocol=2, timeout_s=PATIENCE_S):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=timeout_s)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.stream = self.socket.makefile("rb")
        if protocol == 3:
            assert isinstance(self.call("HELLO", 3), Map)

    def send_bytes(self, data):
        self.socket.sendall(data)

    def send(self, *arguments):
        self.send_bytes(encode(*arguments))

    def call(self, *arguments):
        self.send(*arguments)
        return self.read()

    def pipeline(self, commands):
        """The replies to many commands, sent in batches so that neither side's buffers fill."""
        commands = list(commands)
        replies = []
        for start in range(0, len(commands), 500):
            batch = commands[start:start + 500]
            self.send_bytes(b"".join(encode(*command) for command in batch))
            replies += [self.read() for _ in batch]
        return replies

    def read(self):
        return read_reply(self.stream)

    def is_closed(self):
        """Waits for the next byte, and says whether the connection ended instead."""
        try:
            return self.stream.peek(1) == b""
        except ConnectionResetError:
            return True

    def close(self):
        self.stream.close()
        self.socket.close()

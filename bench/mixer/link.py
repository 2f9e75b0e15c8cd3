"""A connection that keeps up with replies of any size, by not parsing them."""
import select
import socket
import ssl
from collections.abc import Iterable, Sequence

from .. import BenchError
from ..server import PATIENCE_S

Command = Sequence[object]
END = b"the end of the replies"
BATCH_BYTES = 1 << 20


def encode(command: Command) -> bytes:
    words = [word if isinstance(word, bytes) else str(word).encode() for word in command]
    return b"".join([b"*%d\r\n" % len(words), *(b"$%d\r\n%b\r\n" % (len(word), word) for word in words)])


class Link:
    def __init__(self, port: int, tls: ssl.SSLContext | None = None) -> None:
        self._socket = socket.create_connection(("127.0.0.1", port), timeout=PATIENCE_S)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            self._socket = tls.wrap_socket(self._socket)
            self.run()  # session tickets would make the socket readable with no reply to read

    def post(self, *commands: Command) -> None:
        """Sends, and reads nothing."""
        self._socket.sendall(b"".join(map(encode, commands)))

    def run(self, commands: Iterable[Command] = ()) -> None:
        """Sends, and drops all replies, also those that were left unread before."""
        batch = bytearray()
        for command in commands:
            batch += encode(command)
            if len(batch) > BATCH_BYTES:
                self._exchange(batch)
                batch = bytearray()
        self._exchange(batch)

    def _exchange(self, batch: bytearray) -> None:
        unsent, latest = memoryview(batch + encode(("ECHO", END))), b""
        while END not in latest:  # pushes may follow it
            readable, writable, _ = select.select([self._socket], [self._socket] if unsent else [], [], PATIENCE_S)
            if writable:
                unsent = unsent[self._socket.send(unsent[:BATCH_BYTES]):]
            if readable:
                received = self._socket.recv(BATCH_BYTES)
                if not received:
                    raise BenchError("an ordinary client was closed")
                latest = latest[-len(END):] + received
            elif not writable:
                raise BenchError("the server stopped answering")

    def close(self) -> None:
        self._socket.close()

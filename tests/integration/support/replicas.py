"""Linking servers, waiting for them to agree, and a link that a test can cut."""
import contextlib
import socket
import threading

from .waiting import wait_until

NO_DELAY = ("--repl-diskless-sync-delay", 0)


def status(server, section="replication"):
    """One section of INFO, with every value as text."""
    wire = server.wire()
    try:
        lines = wire.call("INFO", section).decode().splitlines()
    finally:
        wire.close()
    return dict(line.split(":", 1) for line in lines if ":" in line)


def is_up(replica):
    return status(replica).get("master_link_status") == "up"


def follow(replica, primary):
    """`primary` is a server or a relay."""
    replica.wire().call("REPLICAOF", "127.0.0.1", primary.port)
    wait_until(lambda: is_up(replica), "the link to be up")
    return replica


def catch_up(primary, *replicas):
    """Waits until the replicas have all that the primary had sent when it was called."""
    wanted = status(primary)

    def has_caught_up(replica):
        found = status(replica)
        assert found.get("master_link_stopped", "0") == "0", found["master_link_error"]
        return (found["master_link_status"] == "up" and found["master_replid"] == status(primary)["master_replid"]
                and int(found["slave_repl_offset"]) >= int(wanted["master_repl_offset"]))
    for replica in replicas:
        wait_until(lambda: has_caught_up(replica), "a replica to catch up")


def syncs(primary):
    """How many full and partial syncs it has served."""
    stats = status(primary, "stats")
    return int(stats["sync_full"]), int(stats["sync_partial_ok"])


class Relay:
    """Passes connections on to a server. `allowance`, if set, is how many more of its bytes get through."""

    def __init__(self, server):
        self._target = server.port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.allowance = None
        self._sockets = []
        self._changed = threading.Condition()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                try:
                    far = socket.create_connection(("127.0.0.1", self._target))
                except OSError:
                    near.close()
                    continue
                with self._changed:
                    self._sockets += [near, far]
                for end in (near, far):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                for arguments in ((near, far, False), (far, near, True)):
                    threading.Thread(target=self._copy, args=arguments, daemon=True).start()

    def _take(self, source, size):
        with self._changed:
            self._changed.wait_for(lambda: self.allowance != 0 or source not in self._sockets)
            if source not in self._sockets:
                raise ConnectionAbortedError
            if self.allowance is not None:
                size = min(size, self.allowance)
                self.allowance -= size
            return size

    def _copy(self, source, sink, is_rationed):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                while data:
                    size = self._take(source, len(data)) if is_rationed else len(data)
                    sink.sendall(data[:size])
                    data = data[size:]
        for end in (source, sink):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def allow(self, size):
        with self._changed:
            self.allowance = size
            self._changed.notify_all()

    def cut(self):
        """Ends the present connections, with whatever they have yet to deliver."""
        with self._changed:
            ends, self._sockets = self._sockets, []
            self._changed.notify_all()
        for end in ends:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()

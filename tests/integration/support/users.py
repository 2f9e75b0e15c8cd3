"""Connections that are logged in as users with limits."""
from .wire import OK, Error

KEY_REFUSAL = Error("NOPERM No permissions to access a key")


def log_in(server, name, *rules, protocol=2):
    """Adds the rules to the user, which needs no password, and returns a new connection of that user."""
    assert server.wire().call("ACL", "SETUSER", name, "on", "nopass", *rules) == OK
    wire = server.wire(protocol)
    assert wire.call("AUTH", name, "") == OK
    return wire


def fields(reply):
    return {name.decode(): value for name, value in zip(reply[::2], reply[1::2])}

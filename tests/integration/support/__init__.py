"""What the integration tests share. Servers come from the fixtures in conftest.py."""
from .programs import EBB_SERVER, EBB_TOOL, PEERS, ROOT, find_peer
from .server import Server
from .waiting import wait_until
from .wire import OK, BigNumber, Error, Map, NULL_ARRAY, Push, Set, Status, Verbatim, Wire, encode

__all__ = ["EBB_SERVER", "EBB_TOOL", "PEERS", "ROOT", "find_peer", "Server", "wait_until", "OK", "BigNumber", "Error",
           "Map", "NULL_ARRAY", "Push", "Set", "Status", "Verbatim", "Wire", "encode"]

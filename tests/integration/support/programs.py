"""Where the programs under test, and the real servers to compare them with, are found."""
import functools
import os
import re
import shutil
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
EBB_SERVER = Path(os.environ.get("EBB_SERVER", ROOT / "build/debug/ebb-server")).resolve()
EBB_TOOL = Path(os.environ.get("EBB_TOOL", EBB_SERVER.with_name("ebb"))).resolve()
PEERS = Path(os.environ.get("EBB_PEERS", ROOT / "build/peers")).resolve()


def find_peer(name, link_directory):
    """The server binary of "valkey" (9.1), "redis" (8.8) or "redis7" (Debian's), or None if it is not installed."""
    if name != "redis7":
        program = PEERS / name / "bin" / f"{name}-server"
        return program if program.exists() else None
    # redis-tools holds the whole server, which picks its role from the name that it is run under.
    checker = shutil.which("redis-check-rdb", path="/usr/bin")
    if checker is None:
        return None
    link = link_directory / "redis-server"
    if not link.exists():
        link.symlink_to(checker)
    return link


@functools.cache
def is_sanitized():
    """A sanitizer's shadow is resident too, so RSS says nothing about the server."""
    return re.search(rb"__[at]san_init", EBB_SERVER.read_bytes()) is not None

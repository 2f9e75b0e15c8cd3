"""What the kernel says that a server holds."""
import re
from pathlib import Path

import pytest

from .programs import is_sanitized

MB = 1 << 20

needs_true_pages = pytest.mark.skipif(is_sanitized(), reason="a sanitizer's shadow is resident too")


def anonymous_bytes(server):
    status = Path(f"/proc/{server.pid}/smaps_rollup").read_text()
    return int(re.search(r"Anonymous:\s+(\d+)", status)[1]) * 1024


def cap(server, room_bytes, policy="allkeys-lru"):
    """Sets maxmemory that far above what the server holds now, which depends on the build, and returns it."""
    client = server.client()
    limit = client.info("memory")["used_memory"] + room_bytes
    client.config_set("maxmemory-policy", policy)
    client.config_set("maxmemory", limit)
    return limit

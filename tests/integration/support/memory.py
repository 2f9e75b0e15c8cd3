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

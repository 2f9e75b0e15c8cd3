"""What the kernel says that a server holds."""
import contextlib
import os
import re
from pathlib import Path


def anonymous_bytes(server):
    status = Path(f"/proc/{server.pid}/smaps_rollup").read_text()
    return int(re.search(r"Anonymous:\s+(\d+)", status)[1]) * 1024


def descriptor_kinds(server):
    """What its descriptors refer to, without numbers."""
    kinds = []
    for path in Path(f"/proc/{server.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            kinds.append(re.sub(r"\d", "", os.path.basename(os.readlink(path))))
    return sorted(kinds)

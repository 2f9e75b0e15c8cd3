"""The programs in ../clients, each of which uses a real library against a server and checks its own results."""
import subprocess

import pytest

from .programs import PEERS, ROOT
from .waiting import PATIENCE_S

CLIENTS = ROOT / "tests/integration/clients"


def run_client(program, server):
    python = PEERS / "python/bin/python"
    is_python = program.endswith(".py")
    if not (python if is_python else CLIENTS / "node_modules/.package-lock.json").exists():
        pytest.skip(f"what {program} needs is not installed")
    result = subprocess.run([*([python, "-B"] if is_python else ["node"]), program, str(server.port)], cwd=CLIENTS,
                            capture_output=True, text=True, timeout=4 * PATIENCE_S)
    assert (result.returncode, result.stdout) == (0, "done\n"), result.stderr

"""Libraries that need streams, scripts and blocking reads together, unchanged. Each program checks its own results."""
import subprocess

import pytest

from support import PEERS, ROOT
from support.waiting import PATIENCE_S

CLIENTS = ROOT / "tests/integration/clients"


@pytest.mark.parametrize("program", ["rq_jobs.py", "celery_tasks.py", "bullmq.mjs", "socket_io.mjs"])
def test_a_job_runs_from_end_to_end(start_ebb, program):
    python = PEERS / "python/bin/python"
    is_python = program.endswith(".py")
    if not (python if is_python else CLIENTS / "node_modules/bullmq").exists():
        pytest.skip(f"what {program} needs is not installed")
    ebb = start_ebb("--maxmemory-policy", "noeviction")
    result = subprocess.run([*([python, "-B"] if is_python else ["node"]), program, str(ebb.port)], cwd=CLIENTS,
                            capture_output=True, text=True, timeout=4 * PATIENCE_S)
    assert (result.returncode, result.stdout) == (0, "done\n"), result.stderr
    assert not [name for name in ebb.client().info("errorstats") if name != "errorstat_NOSCRIPT"]

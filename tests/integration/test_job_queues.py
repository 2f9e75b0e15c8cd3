"""Libraries that need streams, scripts and blocking reads together, unchanged. Each program checks its own results."""
import pytest

from support.clients import run_client


@pytest.mark.parametrize("program", ["rq_jobs.py", "celery_tasks.py", "bullmq.mjs", "socket_io.mjs"])
def test_a_job_runs_from_end_to_end(start_ebb, program):
    ebb = start_ebb("--maxmemory-policy", "noeviction")
    run_client(program, ebb)
    assert not [name for name in ebb.client().info("errorstats") if name != "errorstat_NOSCRIPT"]

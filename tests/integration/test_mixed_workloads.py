"""A short run of the workloads of `./dev bench mix`, which fails if the primary passes maxmemory by 5%."""
import os
import subprocess
import sys
from pathlib import Path

from support import EBB_SERVER
from support.memory import needs_true_pages


@needs_true_pages
def test_the_limit_holds_under_a_mixed_workload():
    result = subprocess.run([sys.executable, "-m", "bench.mixer", "--seed", "1", "--actions", "16", "--limit", "64"],
                            cwd=Path(__file__).parents[2], env=os.environ | {"EBB_SERVER": str(EBB_SERVER)},
                            capture_output=True, text=True, timeout=300)
    assert result.returncode == 0 and result.stdout.startswith("16 actions"), result.stdout + result.stderr

"""Runs seeded workloads at the memory limit, and reports the peak, the longest step and what caused each."""
import argparse
import signal
import sys

from .. import MIB
from .run import Findings, run_for, run_seed


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench mix", description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="how long to go on, seed after seed")
    parser.add_argument("--seed", type=int, default=1, help="the first seed")
    parser.add_argument("--actions", type=int, help="run only this many actions, of the first seed")
    parser.add_argument("--limit", type=int, default=128, metavar="MB", help="maxmemory")
    parser.add_argument("--bound", type=float, default=1.05, help="the primary's peak, over the limit, that fails")
    arguments = parser.parse_args()
    if arguments.actions:
        findings = Findings(list(run_seed(arguments.seed, arguments.limit * MIB, arguments.actions)))
    else:
        findings = run_for(arguments.seconds, arguments.seed, arguments.limit * MIB)
    print(findings.report())
    return int(findings.peak("primary") > arguments.bound)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped too
    sys.exit(main())

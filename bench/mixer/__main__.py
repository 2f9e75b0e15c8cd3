"""Runs seeded workloads at the memory limit, and reports the peak, the longest step and what caused each."""
import argparse
import signal
import sys

from .. import MIB
from .run import Findings, Reading, run_for, run_seed


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench mix", description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="how long to go on, seed after seed")
    parser.add_argument("--seed", type=int, default=1, help="the first seed")
    parser.add_argument("--actions", type=int, help="run only this many actions, of the first seed")
    parser.add_argument("--limit", type=int, default=128, metavar="MB", help="maxmemory")
    parser.add_argument("--bound", type=float, default=1.05, help="the peak, over the limit, that fails")
    parser.add_argument("--verbose", action="store_true", help="print each reading as it is taken")
    arguments = parser.parse_args()

    def show(reading: Reading) -> Reading:
        if arguments.verbose:
            print(f"{reading.peak:6.3f} {reading.step_ms:6.1f} ms  {reading.cause}; {reading}", flush=True)
        return reading

    if arguments.actions:
        findings = Findings(list(map(show, run_seed(arguments.seed, arguments.limit * MIB, arguments.actions))))
    else:
        findings = run_for(arguments.seconds, arguments.seed, arguments.limit * MIB, show)
    print(findings.report())
    return int(bool(findings.failures) or max(findings.peak("primary"), findings.peak("replica")) > arguments.bound)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped too
    sys.exit(main())

"""Measures Ebb beside the peers that are installed, and writes docs/performance.md."""
import argparse
import os
import signal
import sys
import time
from pathlib import Path

import redis

from . import ROOT, BenchError, page
from .contenders import EBB
from .results import Result, describe_machine, stolen_s
from .scenario import Run, Scenario
from .scenarios import SCENARIOS


def parse_arguments() -> argparse.Namespace:
    listing = "\n".join(f"  {name:17} {scenario.title}" + f" (with --{scenario.needs})" * bool(scenario.needs)
                        for name, scenario in SCENARIOS.items())
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__, epilog=f"scenarios:\n{listing}",
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help="run only these; others keep their results")
    parser.add_argument("--quick", action="store_true", help="a smoke test at a twentieth of the size, in build/bench")
    parser.add_argument("--large", action="store_true", help="add the scenarios that need 6 GB and several minutes")
    parser.add_argument("--traces", type=Path, metavar="FOLDER", help="add the recorded traces in this folder")
    parser.add_argument("--runs", type=int, metavar="N", help="run every server N times, whatever the scenario asks")
    parser.add_argument("--only-ebb", action="store_true", help="leave out the peers, and write under build/bench")
    parser.add_argument("--page-only", action="store_true", help="write the page from the kept results")
    arguments = parser.parse_args()
    for name in arguments.scenarios:
        if name not in SCENARIOS:
            parser.error(f"no scenario is called {name}; there are {', '.join(SCENARIOS)}")
    if arguments.runs is not None and arguments.runs < 1:
        parser.error("--runs takes a number from 1 up")
    if not arguments.page_only and not EBB.program():
        parser.error("ebb-server is not built")
    return arguments


def measure(scenario: Scenario, arguments: argparse.Namespace) -> Result:
    wanted = [contender for contender in scenario.runs if contender.product == "ebb" or not arguments.only_ebb]
    for contender in wanted:
        if not contender.program():
            print(f"{contender.name} is not installed")
    runs = {contender: arguments.runs or (1 if arguments.quick else scenario.runs[contender])
            for contender in wanted if contender.program()}
    result = Result(describe_machine(), list(dict.fromkeys(contender.version() for contender in runs)),
                    [contender.name for contender in runs])
    start_s, stolen_before_s = time.monotonic(), stolen_s()
    for turn in range(max(runs.values())):
        for contender in (contender for contender, count in runs.items() if turn < count):
            try:
                scenario.measure(Run(contender, result, arguments.quick, arguments.traces))
            except (BenchError, OSError, redis.RedisError) as error:
                result.failures.append(f"{contender.name}: {' '.join(str(error).split())}")
    core_s = (time.monotonic() - start_s) * len(os.sched_getaffinity(0))
    result.stolen_percent = round(100 * (stolen_s() - stolen_before_s) / core_s, 1)
    return result


def show(result: Result) -> None:
    for figure in result.figures:
        cells = "; ".join(f"{name} {page.cell(runs)}" for name, runs in figure.runs.items())
        print(f"  {page.heading(figure)}: {cells}")
    for failure in result.failures:
        print(f"  FAILED {failure}")


def main() -> int:
    arguments = parse_arguments()
    results, documents = ROOT / "bench/results", ROOT / "docs"
    if arguments.quick or arguments.only_ebb:
        results, documents = ROOT / "build/bench/results", ROOT / "build/bench"
    names = arguments.scenarios or [name for name, scenario in SCENARIOS.items()
                                    if not scenario.needs or getattr(arguments, scenario.needs)]
    failed = False
    for name in [] if arguments.page_only else names:
        print(f"== {name}", flush=True)
        start_s = time.monotonic()
        result = measure(SCENARIOS[name], arguments)
        result.save(results / f"{name}.json")
        show(result)
        print(f"  took {time.monotonic() - start_s:.0f} s, of which the host took {result.stolen_percent}%", flush=True)
        failed |= bool(result.failures)
    kept = [(scenario, Result.load(path)) for name, scenario in SCENARIOS.items()
            if (path := results / f"{name}.json").exists()]
    if not kept:
        sys.exit("There are no results yet.")
    print(f"Wrote {page.write(kept, documents).relative_to(ROOT)}")
    return int(failed)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped too
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)

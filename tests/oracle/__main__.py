"""A long run: every compiler and level, on many seeds. It prints a table of counts."""

import argparse
import sys
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from itertools import product

from tests.oracle import scores
from tests.oracle.judge import WRONG
from tests.oracle.running import forbidden_faults, run_name, run_oracle
from tests.support.building import GHC_SERIES


def one(job):
    verdict = run_oracle(*job)
    return verdict.folder, verdict.counts, verdict.faults, forbidden_faults(verdict)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.oracle", description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(7))
    parser.add_argument("--ghc", nargs="+", default=GHC_SERIES)
    parser.add_argument("--levels", nargs="+", default=["O0", "O1", "O2"])
    parser.add_argument(
        "--show", nargs="*", help="the kinds of fault to list, if not the forbidden"
    )
    parser.add_argument("--flags", default="", help="more flags for GHC")
    parser.add_argument(
        "--mode",
        choices=("ghc", "fun-ghc", "variables", "variables-at-lines"),
        default="ghc",
        help="check frames and steps, as built by one of two compilers, or else variables",
    )
    parser.add_argument("--record", action="store_true", help="store the scores in scores.json")
    options = parser.parse_args()
    jobs = list(
        product(options.seeds, options.ghc, options.levels, [options.flags], [options.mode])
    )
    totals, by_run, has_failed = defaultdict(Counter), {}, False
    with ProcessPoolExecutor() as pool:
        for job, (folder, counts, faults, forbidden) in zip(jobs, pool.map(one, jobs), strict=True):
            has_failed |= bool(forbidden)
            totals[job[2]] += counts
            by_run[run_name(*job)] = counts
            for drop in () if options.record else scores.drops(run_name(*job), counts):
                print(f"{run_name(*job)}: {drop}", flush=True)
                has_failed = True
            listed = forbidden
            if options.show is not None:
                listed = [fault for fault in faults if fault[0] in options.show]
            if listed:
                print(*job, folder)
                for fault in dict.fromkeys(" ".join(map(str, each)) for each in listed):
                    print("   ", fault, flush=True)
    print(f"{'':28}", *(f"{level:>7}" for level in totals))
    for kind in sorted({*WRONG, *(kind for counts in totals.values() for kind in counts)}):
        print(f"{kind:28}", *(f"{counts[kind]:7}" for counts in totals.values()))
    if options.record:
        scores.record(by_run)
    return has_failed


if __name__ == "__main__":
    sys.exit(main())

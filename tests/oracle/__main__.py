"""A long run: every compiler and level, on many seeds. It prints a table of counts."""

import argparse
import sys
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from itertools import product

from tests.oracle.judge import WRONG
from tests.oracle.running import judge, judge_variables
from tests.support.building import GHC_SERIES


def one(job):
    seed, series, level, more, mode = job
    if mode == "variables":
        verdict = judge_variables(seed, series, f"-{level} {more}".strip())
    else:
        # From GHC 9.2 on, only -g3 writes source notes, so the seeds take turns.
        flags = f"{'-g3' if seed % 2 else '-g'} -{level} {more}".strip()
        verdict = judge(seed, series, flags, with_variables=mode == "fun-ghc")
    return verdict.folder, verdict.counts, verdict.faults


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.oracle", description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(7))
    parser.add_argument("--ghc", nargs="+", default=GHC_SERIES)
    parser.add_argument("--levels", nargs="+", default=["O0", "O1", "O2"])
    parser.add_argument("--show", nargs="*", default=WRONG, help="the kinds of fault to list")
    parser.add_argument("--flags", default="", help="more flags for GHC")
    parser.add_argument(
        "--mode",
        choices=("ghc", "fun-ghc", "variables"),
        default="ghc",
        help="check frames and steps, as built by one of two compilers, or else variables",
    )
    options = parser.parse_args()
    jobs = list(
        product(options.seeds, options.ghc, options.levels, [options.flags], [options.mode])
    )
    totals = defaultdict(Counter)
    with ProcessPoolExecutor() as pool:
        for job, (folder, counts, faults) in zip(jobs, pool.map(one, jobs), strict=True):
            totals[job[2]] += counts
            if listed := [each for each in faults if each[0] in options.show]:
                print(*job, folder)
                for fault in dict.fromkeys(" ".join(map(str, each)) for each in listed):
                    print("   ", fault, flush=True)
    print(f"{'':28}", *(f"{level:>7}" for level in totals))
    for kind in sorted({*WRONG, *(kind for counts in totals.values() for kind in counts)}):
        print(f"{kind:28}", *(f"{counts[kind]:7}" for counts in totals.values()))
    return any(counts[kind] for counts in totals.values() for kind in WRONG)


if __name__ == "__main__":
    sys.exit(main())

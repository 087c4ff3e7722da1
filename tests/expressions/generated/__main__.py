"""Checks generated expressions against the program's own results, and prints the counts."""

import argparse
import sys
from collections import Counter
from itertools import cycle, product

from tests.expressions.generated.checking import results
from tests.expressions.generated.writing import write
from tests.support.building import GHC_SERIES

BATCH = 500  # The expressions for one build and one run of gdb.


def main():
    parser = argparse.ArgumentParser(prog=f"python -m {__package__}", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=5000, help="the number of expressions")
    options = parser.parse_args()
    expressions, totals = write(options.seed, options.count), Counter()
    builds = cycle(product(("-O0", "-O0 -threaded"), GHC_SERIES))
    for start in range(0, options.count, BATCH):
        flags, series = next(builds)
        print(f"from {start}: GHC {series} {flags}", flush=True)
        for result in results(expressions[start : start + BATCH], series, flags, timeout=900):
            kind = "expressions" if result.command.startswith("hs eval") else "tests of conditions"
            totals[kind] += 1
            totals[f"{kind} that raise an exception"] += result.raises
            totals["wrong"] += not result.is_right
            if not result.is_right:
                print(f"  {result.place}: {result.command}")
                print(f"    is    {result.truth}\n    gives {result.printed}", flush=True)
    for what, count in sorted(totals.items()):
        print(f"{count:7,} {what}")
    return totals["wrong"] > 0


if __name__ == "__main__":
    sys.exit(main())

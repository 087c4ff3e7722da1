"""Checks generated expressions against the program's own results, and prints the counts."""

import argparse
import sys
from collections import Counter

from tests.expressions.generated.checking import results
from tests.expressions.generated.writing import write
from tests.support.building import GHC_SERIES


def main():
    parser = argparse.ArgumentParser(prog=f"python -m {__package__}", description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(1, 11))
    parser.add_argument("--count", type=int, default=500, help="the expressions for each seed")
    options = parser.parse_args()
    totals = Counter()
    for seed in options.seeds:
        series = GHC_SERIES[seed % len(GHC_SERIES)]
        flags = "-O0" if seed % 2 else "-O0 -threaded"
        print(f"seed {seed}: GHC {series} {flags}", flush=True)
        for result in results(write(seed, options.count), series, flags, timeout=900):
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

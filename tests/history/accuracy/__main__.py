"""Runs the long comparison, and prints the figures of docs/accuracy.md."""

import argparse
import sys
from itertools import product

from tests.history.accuracy.judge import Verdict
from tests.history.accuracy.running import judge_stops_and_trace, judge_whole_history
from tests.support.building import BUILDS, GHC_SERIES

COLLECTORS = {"default": "", "compacting": "-c", "one-generation": "-G1", "non-moving": "-xn"}
PARTS = {"whole": judge_whole_history, "stops": judge_stops_and_trace}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.history.accuracy", description=__doc__)
    parser.add_argument("--series", nargs="+", choices=GHC_SERIES, default=GHC_SERIES)
    parser.add_argument("--collectors", nargs="+", choices=COLLECTORS, default=list(COLLECTORS))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--seed", type=int, default=1, help="that of the first run")
    parser.add_argument("--tasks", type=int, default=63, help="for each of three threads")
    parser.add_argument("--show", type=int, default=5, help="the faults to list for each run")
    options, total = parser.parse_args(), Verdict()
    runs = product(options.series, options.collectors)
    for seed, (series, collector) in enumerate(runs, start=options.seed):
        for part in options.parts:
            folder = BUILDS / "history" / f"{series}-{collector}-{part}"
            folder.mkdir(parents=True, exist_ok=True)
            verdict = PARTS[part](series, seed, options.tasks, COLLECTORS[collector], folder)
            print(f"{folder}, seed {seed}: {len(verdict.faults)} faults", flush=True)
            for fault in verdict.faults[: options.show]:
                print(f"    {fault}")
            total.add(verdict)
    for question in sorted({question for question, _ in total.counts}):
        counts = sorted(total.counts.items(), key=lambda item: -item[1])
        answers = (f"{count:,} {answer}" for (asked, answer), count in counts if asked == question)
        print(f"{question:32}", ", ".join(answers))
    return bool(total.faults)


sys.exit(main())

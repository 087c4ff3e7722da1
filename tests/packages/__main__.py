"""Checks the debug build on real packages, and prints the figures of docs/accuracy.md."""

import argparse
import statistics
import sys
from collections import Counter, defaultdict
from itertools import product

from tests.packages import behaviour, expressions, retracing
from tests.packages.building import FailureError
from tests.packages.catalogue import PACKAGES
from tests.packages.judge import WRONG
from tests.packages.sampling import sample

PARTS = ("behaviour", "costs", "debugging", "expressions", "history")


def check_behaviour(packages):
    has_failed = False
    for package in packages:
        try:
            differences = list(behaviour.check(package))
        except FailureError as failure:
            differences = [str(failure)]
        print(f"{package.name}:", "\n".join(differences) or "the same with probes", flush=True)
        has_failed |= bool(differences)
    return has_failed


def measure_costs(packages):
    ratios = defaultdict(list)
    for package in packages:
        print(f"{package.name}:", flush=True)
        for task, (plain, probed) in behaviour.costs(package).items():
            print(f"    {task:26} {plain:6.2f} s {probed:6.2f} s {probed / plain:5.2f}×")
            if plain >= 0.05:  # A shorter time is mostly the start of the process.
                ratios[task].append(probed / plain)
    for task, found in ratios.items():
        spread = f"{min(found):.2f} to {max(found):.2f}, of {len(found)}"
        print(f"{task:30} median {statistics.median(found):.2f}× ({spread})")


def check_debugging(packages, options):
    totals, has_failed = Counter(), False
    for seed, package in product(options.seeds, packages):
        try:
            verdict = sample(package, seed, options.judge_again)
        except FailureError as failure:
            print(f"{package.name}: {failure}", flush=True)
            has_failed = True
            continue
        totals += verdict.counts
        clock, cpu = (
            statistics.median(times) * 1000 for times in zip(*verdict.step_seconds, strict=True)
        )
        print(f"{package.name}: {verdict.folder}")
        print(f"  a step takes {clock:.1f} ms, and {cpu:.1f} ms of gdb's CPU time", flush=True)
        for fault, count in Counter(verdict.faults).items():
            text = f"{fault[0]}: {fault[1]}"
            if any(word in text for word in options.show):
                print(f"    {text}: {fault[2]}" + (f" ({count} times)" if count > 1 else ""))
    print_totals(totals)
    return has_failed or any(totals[question, "no"] for question in WRONG)


def tally(judgements, packages, options):
    """Count each question's answers, and say whether any package could not be judged."""
    totals, has_failed = Counter(), False
    for seed, package in product(options.seeds, packages):
        print(f"{package.name}:", flush=True)
        try:
            judged = list(judgements(package, seed, options.judge_again))
        except FailureError as failure:
            print(failure, flush=True)
            has_failed = True
            continue
        for question, answer, detail in judged:
            totals[question, answer] += 1
            if any(word in f"{question}: {answer}" for word in options.show):
                print(f"    {question}: {answer}: {detail}", flush=True)
    return totals, has_failed


def check_expressions(packages, options):
    totals, has_failed = tally(expressions.judgements, packages, options)
    print_totals(totals)
    return has_failed or totals[expressions.SAME, "no"] > 0


def check_history(packages, options):
    totals, has_failed = tally(retracing.judgements, packages, options)
    reaches = [answer for question, answer in totals.elements() if question == retracing.REACH]
    print_totals({key: count for key, count in totals.items() if key[0] != retracing.REACH})
    if reaches:
        spread = f"{min(reaches)} to {max(reaches)}, of {len(reaches)} that are full"
        print(f"{retracing.REACH:40} median {statistics.median(reaches):.0f} ({spread})")
    return has_failed or any(answer == "no" for _, answer in totals)


def print_totals(totals):
    for question in dict.fromkeys(question for question, _ in totals):
        answers = {answer: count for (asked, answer), count in totals.items() if asked == question}
        print(f"{question:40}", ", ".join(f"{count:,} {word}" for word, count in answers.items()))


def main():
    names = [package.name for package in PACKAGES]
    parser = argparse.ArgumentParser(prog="python -m tests.packages", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="PACKAGE")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2])
    parser.add_argument(
        "--show", nargs="*", default=[": no"], help="list the answers that hold these words"
    )
    parser.add_argument(
        "--judge-again", action="store_true", help="judge what gdb printed last time"
    )
    options = parser.parse_args()
    packages = [package for package in PACKAGES if package.name in options.only]
    has_failed = "behaviour" in options.parts and check_behaviour(packages)
    if "costs" in options.parts:
        measure_costs(packages)
    if "debugging" in options.parts:
        has_failed |= check_debugging(packages, options)
    if "expressions" in options.parts:
        has_failed |= check_expressions(packages, options)
    if "history" in options.parts:
        has_failed |= check_history(packages, options)
    return has_failed


if __name__ == "__main__":
    try:
        sys.exit(main())
    except FailureError as failure:
        sys.exit(str(failure))

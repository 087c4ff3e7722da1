"""Work whose cost must not grow with the size of the problem faster than its peer's."""

import time

from bench.measuring import command_seconds, gdb_command, medians, report, seconds
from tests.support.building import haskell
from tests.support.debugging import inspect, running

STACKS = 50_000


def catching():
    for series in ("9.0", "9.6"):
        target = [haskell("allocating", series, "-g -O1").binary]
        ours, plain = medians(
            lambda target=target: command_seconds(target, ("start", "hs catch"), "continue"),
            lambda target=target: command_seconds(target, ("start",), "continue", load=False),
            runs=7,
        )
        report(f"a run under hs catch, GHC {series}; peer: under gdb alone", ours, plain, 1.05)


def c_overflow():
    target, setup = [haskell("c_overflow", flags="-g -O1 -optc-O0").binary], ("run 100000000",)
    ours, stock = medians(
        lambda: command_seconds(target, setup, "hs bt"),
        lambda: command_seconds(target, setup, "bt -1", load=False),
        runs=3,
    )
    report("hs bt, a C stack that is used up; peer: bt -1", ours, stock, at_most=1)


def distinct_stacks():
    with running(haskell("distinct_stacks", flags="-g -O1"), str(STACKS), "calm") as process:
        target, totals = ["-p", process.pid], []

        def pause():
            start = time.perf_counter()
            last_line = inspect("stacks", *target).stdout.splitlines()[-1]
            totals.append(time.perf_counter() - start)
            return float(last_line.split()[-2]) / 1000

        paused, attach = medians(
            pause, lambda: seconds(gdb_command(target, load=False), "detached"), runs=3
        )
    report(f"pause of stacks, {STACKS:,} distinct; peer: bare attach", paused, attach, at_most=3)
    report("the whole command; peer: 3 s", sorted(totals)[1], 3, at_most=1)


def deep_next():
    program = haskell("steps", flags="-g -O0")

    def under(depth):
        setup = (f"tbreak {program.at('sunk')}", f"run sink {depth}")
        return lambda: command_seconds([program.binary], setup, "next", times=2)

    report("next under a million frames; peer: under ten", *medians(under(10**6), under(10)), 3)


def run():
    catching()
    c_overflow()
    distinct_stacks()
    deep_next()

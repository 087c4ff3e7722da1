"""How much a program slows down when it is sampled at 100 Hz.

The program times itself, so the figure leaves out the profiler's start and the naming of frames
afterwards. The last row, the whole command, includes them.
"""

import re
import subprocess
from functools import partial

from bench.measuring import medians, report, seconds
from tests.support.building import ROOT, haskell
from tests.support.debugging import environment, inspect_command

# What it is, the compiler's flags, the depth of the stack, and the rounds of work.
CASES = (
    ("-O1, 10 frames", "-g -O1", 10, 500),
    ("-O1 -threaded, 200 frames", "-g -O1 -threaded", 200, 500),
    ("-O1, a million frames", "-g -O1", 1_000_000, 500),
    ("-O0, 200 frames", "-g -O0", 200, 200),
)
RUNS = 15  # The effect is smaller than the variation of a shared machine's speed.


def run() -> None:
    for what, flags, depth, rounds in CASES:
        command = [haskell("profile_cost", flags=flags).binary, depth, rounds]
        rates: list[float] = []
        profiled = partial(_own_seconds, inspect_command("profile", "--", *command), rates)
        profiled()  # To fill the cache.
        ours, peer = medians(profiled, partial(_own_seconds, command, []), runs=RUNS)
        report(f"profile, {what} ({min(rates[1:]):.0f} samples/s)", ours, peer, at_most=1.15)
    command = [haskell("profile_cost", flags=CASES[0][1]).binary, 10, 2000]
    whole = partial(seconds, inspect_command("profile", "--", *command), "self", PYTHONPATH=ROOT)
    ours, peer = medians(whole, partial(seconds, command), runs=3)
    report("profile, the whole command, with start and summary", ours, peer, at_most=1.15)


def _own_seconds(command: list[object], rates: list[float]) -> float:
    words, variables = [str(word) for word in command], environment(PYTHONPATH=ROOT)
    done = subprocess.run(words, capture_output=True, text=True, env=variables, check=True)
    elapsed = float(done.stdout)
    if taken := re.search(r"^([\d,]+) samples in", done.stderr, re.M):
        rates.append(int(taken[1].replace(",", "")) / elapsed)
    return elapsed

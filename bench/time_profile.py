"""How much a program slows down when it is sampled at 100 Hz.

The program times itself, so the figure leaves out the profiler's start and the naming of frames
afterwards. The last row, the whole command, includes them.
"""

import re
import statistics
import subprocess
from functools import partial
from typing import NamedTuple

from bench.measuring import medians, report, seconds
from tests.support.building import ROOT, haskell
from tests.support.debugging import environment, inspect_command

# What it is, the compiler's flags, the depth of the stack, and the rounds of work.
CASES = (
    ("-O1, 10 frames", "-g -O1", 10, 350),
    ("-O1 -threaded, 200 frames", "-g -O1 -threaded", 200, 350),
    ("-O1, a million frames", "-g -O1", 1_000_000, 350),
    ("-O0, 200 frames", "-g -O0", 200, 130),
)
RUNS = 15  # The effect is smaller than the variation of a shared machine's speed.


def run() -> None:
    for what, flags, depth, rounds in CASES:
        command = [haskell("profile_cost", flags=flags).binary, depth, rounds]
        profiled = inspect_command("profile", "--", *command)
        _measure(profiled)  # To fill the cache.
        pairs = [(_measure(profiled), _measure(command)) for _ in range(RUNS)]
        ours, peer = (
            _Run(*map(statistics.median, zip(*runs, strict=True)))
            for runs in zip(*pairs, strict=True)
        )
        report(f"profile, {what} ({ours.rate:.0f} samples/s)", ours.wall, peer.wall, at_most=1.03)
        report(
            "  the same, per second of the program's own processor time", ours.stretch, peer.stretch
        )
    command = [haskell("profile_cost", flags=CASES[0][1]).binary, 10, 1500]
    whole = partial(seconds, inspect_command("profile", "--", *command), "self", PYTHONPATH=ROOT)
    ours, peer = medians(whole, partial(seconds, command), runs=7)
    report("profile, the whole command, with start and summary", ours, peer)


class _Run(NamedTuple):
    wall: float
    stretch: float  # Wall time over processor time, which the machine's speed does not affect.
    rate: float  # Samples for each second of processor time.


def _measure(command: list[object]) -> _Run:
    words, variables = [str(word) for word in command], environment(PYTHONPATH=ROOT)
    done = subprocess.run(words, capture_output=True, text=True, env=variables, check=True)
    wall, processor = map(float, done.stdout.split())
    taken = re.search(r"^([\d,]+) samples in \d+\.", done.stderr, re.M)
    return _Run(wall, wall / processor, int(taken[1].replace(",", "")) / processor if taken else 0)

"""How much a program slows down when it is sampled at 100 Hz.

The effect is smaller than the drift of a shared machine's speed. So a sampled process and a plain
one take turns at the same work, for some 40 ms each, and the ratio is the median over those turns.
The program times itself, which leaves out the profiler's start and its naming of frames afterwards.
"""

import contextlib
import statistics
import subprocess
from collections.abc import Iterator
from typing import NamedTuple

from bench.measuring import report
from tests.support.building import ROOT, haskell
from tests.support.debugging import environment, inspect_command

# What it is, the compiler's flags, the depth of the stack, and the rounds of work in a turn.
CASES = (
    ("-O1, 10 frames", "-g -O1", 10, 10),
    ("-O1 -threaded, 200 frames", "-g -O1 -threaded", 200, 10),
    ("-O1, a million frames", "-g -O1", 1_000_000, 10),
    ("-O0, 200 frames", "-g -O0", 200, 4),
)
# Where a process lies in memory changes its speed too, so each case has several pairs of them.
PAIRS, TURNS, TURNS_TO_SETTLE = 3, 20, 4


class _Turn(NamedTuple):
    wall: float
    processor: float


def run() -> None:
    for number, (what, flags, depth, rounds) in enumerate(CASES):
        plain = [str(haskell("profile_cost", flags=flags).binary), str(depth)]
        profiled = inspect_command("profile", "-q", "--", *plain)
        if not number:
            _report("the noise: no profiler on either side", _turns(plain, plain, rounds))
        turns = _turns(profiled, plain, rounds)
        _report(f"profile, {what}", turns, at_most=1.02)
        # Wall time over processor time counts just the pauses, whatever the machine's speed.
        ours, peer = (
            statistics.median(turn.wall / turn.processor for turn in side)
            for side in zip(*turns, strict=True)
        )
        report("  the same, per second of the program's own processor time", ours, peer)


def _report(work: str, turns: list[tuple[_Turn, _Turn]], at_most: float | None = None) -> None:
    peer = statistics.median(plain.wall for _, plain in turns)
    ratio = statistics.median(ours.wall / plain.wall for ours, plain in turns)
    report(work, ratio * peer, peer, at_most)


def _turns(ours: list[str], peer: list[str], rounds: int) -> list[tuple[_Turn, _Turn]]:
    turns = []
    for _ in range(PAIRS):
        with _started(ours) as first, _started(peer) as second:
            taken = [
                (_turn(first, rounds), _turn(second, rounds))
                for _ in range(TURNS_TO_SETTLE + TURNS)
            ]
        turns += taken[TURNS_TO_SETTLE:]
    return turns


@contextlib.contextmanager
def _started(command: list[str]) -> Iterator[subprocess.Popen[str]]:
    pipe, variables = subprocess.PIPE, environment(PYTHONPATH=ROOT)
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=pipe, text=True, env=variables
    ) as process:
        yield process
        _, summary = process.communicate()
    if process.returncode or ("profile" in command and "Main.beneath" not in summary):
        raise RuntimeError(f"{command} failed:\n{summary}")


def _turn(process: subprocess.Popen[str], rounds: int) -> _Turn:
    assert process.stdin and process.stdout
    print(rounds, file=process.stdin, flush=True)
    return _Turn(*map(float, process.stdout.readline().split()))

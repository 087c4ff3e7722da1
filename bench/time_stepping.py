"""`step` and `next` in programs built by plain `ghc -g`, against gdb's own `next` in C."""

import json
import statistics
import subprocess
import tempfile

from bench.measuring import command_seconds, gdb_command, medians, report
from bench.time_frames import c_program
from bench.time_start import MODULES, large_program
from tests.support.alex import build_alex
from tests.support.debugging import environment

STEPS = 40
TARGET = 20


def next_in_c():
    setup = ("break main", "run")
    return command_seconds([c_program().binary], setup, "next", load=False, times=STEPS)


def _each_step(program, setup, times):
    """The time of each `step` after `setup`."""
    timing = (
        "python import time; "
        "stamps = [time.perf_counter()]; "
        "stamps += (gdb.execute('step', to_string=True) and time.perf_counter() "
        f"for _ in range({times})); "
        "print('\\ntimes', [end - start for start, end in zip(stamps, stamps[1:])])"
    )
    words = [str(word) for word in gdb_command([program.binary], *setup, timing)]
    done = subprocess.run(
        words, stdin=subprocess.DEVNULL, capture_output=True, text=True, env=environment()
    )
    _, found, rest = done.stdout.rpartition("\ntimes ")
    if not found:
        raise RuntimeError(f"step failed:\n{done.stderr}")
    return json.loads(rest.splitlines()[0])


def _report_steps(work, program, setup, times=STEPS):
    runs, peers = [], []
    for _ in range(3):
        peers.append(next_in_c())
        runs.append(_each_step(program, setup, times))
    in_c = statistics.median(peers)
    steps = [statistics.median(step) for step in zip(*runs, strict=True)]
    report(f"step, {work}: mean; peer: next in C", statistics.mean(steps), in_c, at_most=TARGET)
    report("  median", statistics.median(steps), in_c)
    report("  the first", steps[0], in_c)
    report("  the slowest other", max(steps[1:]), in_c)


def run():
    large = large_program("9.0", MODULES["9.0"])  # More than 10,000 lines.
    _report_steps("10,000 lines, GHC 9.0", large, ("tbreak M3.f49", "run"))
    in_c, next_line = medians(
        next_in_c,
        lambda: command_seconds([large.binary], ("tbreak M3.f0", "run"), "next", times=STEPS),
        runs=3,
    )
    report("next, 10,000 lines, GHC 9.0; peer: next in C", next_line, in_c)
    for modules, lines in ((MODULES["9.6"], "27,000"), (10 * MODULES["9.6"], "270,000")):
        setup = (f"tbreak M{modules - 1}.f49", "run")
        _report_steps(f"{lines} lines, GHC 9.6", large_program("9.6", modules), setup)
    with tempfile.TemporaryDirectory() as folder:
        for series, level in (("9.6", "-O0"), ("9.0", "-O1")):
            alex = build_alex(series, level)
            start = f"run {alex.folder}/examples/haskell.x -o {folder}/out.hs"
            setup = (f"cd {alex.folder}", "tbreak DFAMin.minimizeDFA", start)
            _report_steps(f"alex, GHC {series} {level}", alex, setup, times=100)

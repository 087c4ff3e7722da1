"""Start-up at ten times the size, against the same at the usual size."""

import os
import subprocess
import tempfile
import time

from bench.measuring import gdb_command, report
from bench.time_start import MODULES, large_program
from tests.support.debugging import environment


def _measure(program, cache):
    """Seconds, and the most megabytes that any one process held."""
    command = [str(word) for word in gdb_command([program.binary], "break M3.f0", "run", "bt")]
    start = time.perf_counter()
    process = subprocess.Popen(
        command,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=environment(XDG_CACHE_HOME=cache),
    )
    usage = os.wait4(process.pid, 0)[2]
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def run():
    small, large = (large_program("9.0", MODULES["9.0"] * factor) for factor in (1, 10))
    with tempfile.TemporaryDirectory() as cache:
        for state in ("cold", "warm"):
            (small_time, small_memory), (large_time, large_memory) = (
                _measure(small, cache),
                _measure(large, cache),
            )
            work = f"ten times the size, {state} ({large_memory:.0f} MB against {small_memory:.0f})"
            report(work, large_time, small_time, at_most=10)

"""Start-up at ten times the size, against stock gdb on that program."""

import os
import subprocess
import tempfile
import time

from bench.measuring import gdb_command, report
from bench.time_start import MODULES, large_program
from tests.support.debugging import environment


def _measure(command, cache):
    """Seconds, and the most megabytes that any one process held."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [str(word) for word in command],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=environment(XDG_CACHE_HOME=cache),
    )
    usage = os.wait4(process.pid, 0)[2]
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def run():
    target = [large_program("9.6", MODULES["9.6"] * 10).binary]
    ours = gdb_command(target, "break M3.f0", "run", "bt")
    stock = gdb_command(target, "break M3_f0_info", "run", "bt", load=False)
    with tempfile.TemporaryDirectory() as cache:
        for state, at_most in (("cold", 3), ("warm", 1.2)):
            (seconds, memory), (peer, its) = _measure(ours, cache), _measure(stock, cache)
            work = f"ten times the size, {state} ({memory:.0f} MB against {its:.0f})"
            report(work, seconds, peer, at_most)

"""Attach to large programs that have no debug data and print backtraces, against stock gdb."""

import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from bench.measuring import gdb_command, medians, report, seconds
from tests.support.building import toolchain
from tests.support.compiling import held_compiler
from tests.support.debugging import environment, eventually, inspect_command


def run():
    with tempfile.TemporaryDirectory() as folder, held_compiler(Path(folder)) as compiler:
        target = ["-p", compiler.pid]
        ours = gdb_command(target, "hs thread apply all bt 40")
        stock = gdb_command(target, "thread apply all bt 40", load=False)

        def cold():
            with tempfile.TemporaryDirectory() as cache:
                return seconds(ours, "GHC.Tc.", XDG_CACHE_HOME=cache)

        seconds(ours)
        first, warm, peer = medians(
            cold, lambda: seconds(ours, "GHC.Tc."), lambda: seconds(stock, "#0")
        )
    report("attach to ghc, and every thread's stack, warm", warm, peer, at_most=3)
    report("attach to ghc, and every thread's stack, cold", first, peer)
    _first_stacks()


def _first_stacks():
    """The first `stacks` of a program with half a million symbols, against gdb's backtraces."""
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
    with subprocess.Popen([toolchain("pandoc-3.1.3")], **streams) as pandoc:
        try:
            eventually(lambda: len(os.listdir(f"/proc/{pandoc.pid}/task")), lambda count: count > 2)
            runs = [_time_and_memory(inspect_command("stacks", "-p", pandoc.pid)) for _ in range(5)]
            stock = gdb_command(["-p", pandoc.pid], "thread apply all bt 40", load=False)
            (peer,) = medians(lambda: seconds(stock, "#0"), runs=3)
        finally:
            pandoc.kill()
    elapsed, megabytes = map(statistics.median, zip(*runs, strict=True))
    report(f"first `stacks` of pandoc 3.1.3, in {megabytes:.0f} MB", elapsed, peer)


def _time_and_memory(command):
    with tempfile.TemporaryDirectory() as cache:
        start = time.perf_counter()
        words, variables = list(map(str, command)), environment(XDG_CACHE_HOME=cache)
        child = subprocess.Popen(words, stdout=subprocess.DEVNULL, env=variables)
        _, status, usage = os.wait4(child.pid, 0)
        assert not status
        return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6

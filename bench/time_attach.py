"""Attach to Debian's `ghc` as it compiles and print a backtrace, against stock gdb."""

import tempfile
from pathlib import Path

from bench.measuring import gdb_command, medians, report, seconds
from tests.support.compiling import held_compiler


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

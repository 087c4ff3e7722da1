"""`fun-ghc` against `ghc -g` on alex, gdb's warm start on that, and the size of a map."""

import shutil
import tempfile
from pathlib import Path

from bench.measuring import gdb_command, medians, report, seconds
from tests.support.alex import BUILD, PATHS_MODULE
from tests.support.building import fun_ghc, toolchain
from tests.support.building import run as execute

TARGETS = {"-O0": 2.5, "-O1": 2}


def _build(folder, compiler, level):
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(toolchain("alex"), folder)
    script = f"cd {folder} && {BUILD.replace('exec ', '')}".rstrip() + " && echo built"
    return seconds(["sh", "-c", script, PATHS_MODULE, *compiler, level], "built")


def _measure(ours, theirs, level):
    times = medians(
        lambda: _build(ours, fun_ghc("9.6"), level),
        lambda: _build(theirs, [toolchain("ghc-9.6")], level),
        runs=1,
    )
    report(f"compile alex, GHC 9.6 {level}", *times, at_most=TARGETS[level])
    # alex deletes its output if it fails, so that must be a file of our own.
    target, run = [ours / "main"], (f"cd {ours}", "run examples/haskell.x -o scanner.hs")
    start = gdb_command(target, "break Main.main", *run, "bt")
    stock = gdb_command(target, "break ZCMain_main_info", *run, "bt", load=False)
    seconds(start)
    times = medians(lambda: seconds(start, "#1"), lambda: seconds(stock, "#0"), runs=9)
    report("start, break, bt on that, warm", *times, at_most=1.5)


def _stripped_size(folder, *flags):
    _build(folder, [toolchain("ghc-9.6"), *flags], "-O1")
    execute(["strip", folder / "main"])
    return (folder / "main").stat().st_size / 1e6


def run():
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "ours"), Path(folder, "theirs")
        for level in TARGETS:
            _measure(ours, theirs, level)
        mapped, plain = _stripped_size(ours, "-finfo-table-map"), _stripped_size(theirs)
        print(f"alex, stripped: {mapped:.2f} MB with -finfo-table-map, {plain:.2f} MB without")

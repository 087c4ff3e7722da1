"""`fun-ghc` against `ghc -g` on alex: compiling, running and gdb's start. The size of a map."""

import shutil
import tempfile
from pathlib import Path

from bench.measuring import gdb_command, medians, report, seconds
from tests.support.alex import BUILD, PATHS_MODULE
from tests.support.building import fun_ghc, toolchain
from tests.support.building import run as execute

TARGETS = {"-O0": 1.5, "-O1": 2}
# alex deletes its output if it fails, so that must be a file of our own.
SCAN = "examples/haskell.x -o scanner.hs"


def _in(folder, script, *arguments):
    return seconds(["sh", "-c", f"cd {folder} && {script} && echo done", *arguments], "done")


def _compile(folder, compiler, level, script=BUILD):
    # Writing this module again would count as a change.
    script = script.replace("printf", "test -e src/Paths_alex.hs || printf").replace("exec ", "")
    return _in(folder, script.rstrip(), PATHS_MODULE, *compiler, level)


def build_alex(folder, compiler, level, script=BUILD):
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(toolchain("alex"), folder)
    return _compile(folder, compiler, level, script)


def _measure(ours, theirs, level):
    fun, ghc = fun_ghc("9.6"), [toolchain("ghc-9.6")]
    times = medians(
        lambda: build_alex(ours, fun, level), lambda: build_alex(theirs, ghc, level), runs=3
    )
    report(f"compile alex, GHC 9.6 {level}", *times, at_most=TARGETS[level])
    times = medians(
        lambda: _compile(ours, fun, level), lambda: _compile(theirs, ghc, level), runs=9
    )
    report("compile it again, with no change", *times, at_most=1.5)
    target, run = [ours / "main"], (f"cd {ours}", f"run {SCAN}")
    start = gdb_command(target, "break Main.main", *run, "bt")
    stock = gdb_command(target, "break ZCMain_main_info", *run, "bt", load=False)
    seconds(start)
    times = medians(lambda: seconds(start, "#0"), lambda: seconds(stock, "#0"), runs=9)
    report("start, break, bt on that, warm", *times, at_most=1.5)
    if level == "-O0":
        build_alex(theirs, ghc, level, BUILD.replace(" -g ", " "))
        times = medians(lambda: _in(ours, f"./main {SCAN}"), lambda: _in(theirs, f"./main {SCAN}"))
        report("run it, against plain -O0", *times, at_most=2)


def _stripped_size(folder, *flags):
    build_alex(folder, [toolchain("ghc-9.6"), *flags], "-O1")
    execute(["strip", folder / "main"])
    return (folder / "main").stat().st_size / 1e6


def run():
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "ours"), Path(folder, "theirs")
        Path(folder, "Empty.hs").write_text("module Empty where\n")
        execute([*fun_ghc("9.6"), "-c", "Empty.hs"], folder)  # This builds the plugin.
        for level in TARGETS:
            _measure(ours, theirs, level)
        mapped, plain = _stripped_size(ours, "-finfo-table-map"), _stripped_size(theirs)
        print(f"alex, stripped: {mapped:.2f} MB with -finfo-table-map, {plain:.2f} MB without")

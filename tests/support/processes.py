"""The program that forks, execs and waits, in two sizes."""

import shutil

import pytest

from tests.support.building import BUILDS, PROGRAMS, build, ghc_command, locked

PADDING = 450  # Functions. A step sets single breakpoints for at most 400 lines.
both_sizes = pytest.mark.parametrize("size", ["small", "large"])


def processes(size, series="9.0", flags="-g -O0"):
    """A step traps nearby lines in a small one, and every line, in bulk, in a large one."""
    sources = BUILDS / "sources" / f"processes-{size}"
    padding = "module Padding where\npadded :: Int -> Int\npadded n = n\n"
    for number in range(PADDING if size == "large" else 0):
        padding += f"pad{number} :: Int -> Int\npad{number} n = n * {number} + length (show n)\n"
    with locked(sources):
        shutil.copytree(PROGRAMS / "processes", sources, dirs_exist_ok=True)
        (sources / "Padding.hs").write_text(padding)
        command = ghc_command(sources, series, flags)
        if size == "large":  # Without this symbol, the heap cannot be searched for what may run.
            command = ["sh", "-c", '"$@" && objcopy --strip-symbol=SPT_size main', "sh", *command]
        return build(sources, command)

"""The program that forks, execs and waits, in two sizes."""

import shutil

import pytest

from tests.support.building import BUILDS, PROGRAMS, build, ghc_command, locked

PADDING = 450  # Functions. A step sets single breakpoints for at most 400 lines.
both_sizes = pytest.mark.parametrize("size", ["small", "large"])


def processes(size, series="9.0", flags="-g -O0"):
    """A large one has more lines than a step sets single breakpoints for."""
    sources = BUILDS / "sources" / f"processes-{size}"
    padding = "module Padding where\npadded :: Int -> Int\npadded n = n\n"
    for number in range(PADDING if size == "large" else 0):
        padding += f"pad{number} :: Int -> Int\npad{number} n = n * {number} + length (show n)\n"
    with locked(sources):
        shutil.copytree(PROGRAMS / "processes", sources, dirs_exist_ok=True)
        (sources / "Padding.hs").write_text(padding)
        return build(sources, ghc_command(sources, series, flags))

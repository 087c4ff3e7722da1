"""A breakpoint in a debug build stops once for each time that its line or function runs."""

import re
import subprocess

import pytest

from tests.support.building import PROGRAMS, haskell, run, runnable, with_variables
from tests.support.debugging import debug
from tests.support.matrix import every_ghc

pytestmark = pytest.mark.gdb
SOURCE = (PROGRAMS / "probed_counts/Main.hs").read_text().splitlines()


def stops(built, locations):
    """How often a breakpoint at each location stops. A timer signal would add to gdb's counts."""
    commands = [f"break {location}" for location in locations]
    commands += [f"ignore {number} 1000" for number in range(1, len(locations) + 1)]
    listing = "python print([breakpoint.hit_count for breakpoint in gdb.breakpoints()])"
    outputs = debug(built, *commands, "run +RTS -V0", listing)
    for location, output in zip(locations, outputs, strict=False):
        assert re.fullmatch(r"Breakpoint \d+ at .*", output), (location, output)
    return dict(zip(locations, map(int, re.findall(r"\d+", outputs[-1])), strict=True))


@every_ghc
def test_lines_and_functions(series):
    expected = {}
    for number, line in enumerate(SOURCE, start=1):
        if count := re.search(r"-- =(\d+)$", line):
            expected[f"Main.hs:{number}"] = int(count[1])
        if calls := re.search(r"-- calls (\w+) (\d+)$", line):
            expected[calls[1]] = int(calls[2])
    assert len(expected) > 80
    assert stops(with_variables("probed_counts", series), list(expected)) == expected


@every_ghc
def test_sharing_and_laziness_are_kept(series):
    programs = with_variables("probed_counts", series), haskell("probed_counts", series, "-O0")
    commands = (runnable([built.binary]) for built in programs)
    probed, plain = (subprocess.run(command, capture_output=True) for command in commands)
    assert (probed.stdout, probed.stderr) == (plain.stdout, plain.stderr)
    assert probed.stderr == b"built once\n"
    assert probed.stdout.endswith(b"still undefined\n")


def test_coverage_is_that_of_a_plain_build(tmp_path):
    counts = []
    for builder in (with_variables, haskell):
        built, folder = builder("probed_counts", "9.6", "-O0 -fhpc"), tmp_path / builder.__name__
        folder.mkdir()
        run([built.binary], folder)
        counts.append(re.search(r"\[([\d,]+)\]", (folder / "main.tix").read_text())[1])
    assert counts[0] == counts[1]

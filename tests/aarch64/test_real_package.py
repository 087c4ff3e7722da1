"""A debug build of alex shows the same on AArch64 as on x86-64, at lines drawn at random."""

import random
import re

import pytest

from tests.support import arm
from tests.support.alex import BUILD, PATHS_MODULE
from tests.support.building import build, fun_ghc, toolchain
from tests.support.debugging import debug

pytestmark = [pytest.mark.aarch64, pytest.mark.gdb, pytest.mark.once]

MODULES = ("DFA", "DFAMin", "NFA", "Output", "Main", "AbsSyn", "CharSet", "UTF8")
LINES, STOPS = 150, 40
AT_EACH_STOP = ("bt 4", "info args", "info locals", "next", "hs history 5", "continue")
INCIDENTAL = re.compile(r"0x[0-9a-f]+( in )?|Thread \d+ (\"\w+\" )?hit |process \d+")


def outputs(folder):
    alex = build(toolchain("alex"), ["sh", "-c", BUILD, PATHS_MODULE, *fun_ghc("9.6")])
    lines = [
        f"{name}.hs:{number}"
        for name in MODULES
        for number, line in enumerate((alex.folder / f"src/{name}.hs").open(), start=1)
        if " = " in line and "--" not in line
    ]
    setup = [f"tbreak {line}" for line in random.Random(1).sample(lines, LINES)]
    setup += ["set print elements 20", f"cd {alex.folder}"]
    # Without the timer, both processes collect at the same points, and so lose the same values.
    start = f"run examples/words.x -o {folder}/out.hs +RTS -V0 -A64m"
    shown = debug(alex, *setup, start, *AT_EACH_STOP * STOPS)[len(setup) :]
    return [INCIDENTAL.sub("", output) for output in shown]


def test_frames_variables_steps_and_history(tmp_path):
    expected = outputs(tmp_path)
    assert "".join(expected).count("Temporary breakpoint") > STOPS
    with arm.emulating():
        assert outputs(tmp_path) == expected

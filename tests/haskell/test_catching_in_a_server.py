"""Catchpoints under warp, which catches everything and throws exceptions of its own."""

import re

import pytest

from tests.support.building import haskell, libraries
from tests.support.debugging import debug
from tests.support.matrix import both_levels

pytestmark = pytest.mark.gdb


def stops(argument, level="-O0"):
    built = haskell("server", "9.0", f"-g {level} -threaded {libraries('9.0')}")
    outputs = debug(built, "set hs force on", f"hs catch {argument}", "run", *["continue"] * 30)
    assert "exited normally" in "".join(outputs)
    return re.findall(r"Haskell thread \d+ (?:raises|is sent) (\w+)", "\n".join(outputs))


def test_several_types_and_all_but_some():
    everything = stops("")
    assert set(everything) > {"Missing", "Broken"}
    assert stops("Missing Broken") == ["Missing", "Missing", "Broken"]
    others = set(everything) - {"Missing", "Broken"}
    assert stops(f"-except Missing {' '.join(others)}") == ["Broken"]


@both_levels
def test_only_what_leaves_the_programs_code(level):
    assert stops("-escaping", level) == ["Broken"]

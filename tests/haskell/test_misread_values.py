"""Values that are easy to misread: results of `finish`, lazy spines and narrow numbers."""

import os
import re
import shutil

import pytest

from tests.support.building import PROGRAMS, ghc_command, haskell, run
from tests.support.debugging import debug
from tests.support.matrix import every_ghc, flags

pytestmark = pytest.mark.gdb


def returned(output):
    return re.search(r"Value returned is (?:\$\d+ = )?(.*)", output)[1]


def numbers(text):
    return [int(number) for number in re.findall(r"(?<![\w-])-?\d+", text)]


@every_ghc
def test_finish_shows_the_functions_own_result(series):
    """Each is selected from, or applied, before a frame that is shown gets it."""
    breakpoints = [f"break Main.{name}" for name in ("measure", "split", "choose")]
    commands = ["run results 20", "finish", "continue", "finish", "continue", "finish"]
    outputs = debug(haskell("lazy_results", series), *breakpoints, *commands)
    selected, matched, applied = map(returned, outputs[4::2])
    assert re.fullmatch(r"\((41|<thunk.*>),<thunk.*>\)", selected)
    assert re.fullmatch(r"\((19|<thunk.*>),(21|<thunk.*>)\)", matched)
    assert applied.startswith("<function ")


@every_ghc
def test_an_unevaluated_spine_is_no_element(series):
    commands = ["break Main.inspect", "run spines 20", *["hs print value", "continue"] * 4]
    outputs = debug(haskell("lazy_results", series), *commands)
    bounded, empty, queue, sequence = (output.partition(" = ")[2] for output in outputs[2::2])
    assert re.fullmatch(r"<TBQueue of 5 <thunk[^<>]*>>", bounded)
    assert re.fullmatch(r"<TQueue <thunk[^<>]*>>", empty)
    assert re.fullmatch(r"<TQueue \(\['b'\] \+\+ <thunk[^<>]*> \+\+ \['c','d'\]\)>", queue)
    assert re.fullmatch(r"fromList \[.*\] <> <thunk[^<>]*> <> fromList \[.*\]", sequence)


@every_ghc
def test_a_narrow_number_is_among_its_readings_and_an_int_has_one(series):
    functions = ("describe", "weigh", "bump", "lower", "double")
    commands = ["run narrow 20", "info args", "continue", "info args"]
    commands += ["continue", "finish"] * 3
    outputs = debug(
        haskell("lazy_results", series, flags("-O1")),
        *(f"break Main.{name}" for name in functions),
        *commands,
    )
    level, sample, bumped, lowered, doubled = outputs[len(functions) + 1 :: 2]
    assert 44 in numbers(level)
    assert 4 in numbers(sample.splitlines()[0])
    assert sample.splitlines()[1] == "arg2 = 20000#"
    assert 44 in numbers(returned(bumped))
    assert 5536 in numbers(returned(lowered))
    assert returned(doubled) == "40000#"


def test_a_field_whose_type_was_edited_is_marked_though_the_source_seems_older(tmp_path):
    folder = shutil.copytree(PROGRAMS / "braces", tmp_path / "braces")
    run(ghc_command(folder, "9.6", "-g -O1 -fno-worker-wrapper"), folder)
    source = folder / "Main.hs"
    source.write_text(source.read_text().replace("notes :: !Int", "notes :: !Double"))
    os.utime(source, (1, 1))
    *_, value = debug(folder / "main", "break count", "run", "print arg1")
    assert value.startswith("$1 = Till <field types inferred> {clerk = 'a', coins = 10, ")

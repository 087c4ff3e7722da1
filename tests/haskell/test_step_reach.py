"""`step` traps only the code that can run next, and must still miss no line."""

import re
from itertools import groupby

import pytest

from tests.support.building import ROOT, haskell
from tests.support.debugging import debug
from tests.support.matrix import both_levels, every_ghc, flags
from tests.support.stepping import marks

pytestmark = pytest.mark.gdb

DRIVER = f"source {ROOT / 'tests/drivers/every_line.py'}"
# A small heap is traced, a larger one is read whole, and for one yet larger every line is trapped.
TRACED, READ_WHOLE, TOO_LARGE = 10, 20_000, 600_000


def reached(series="9.6", level="-O0"):
    return haskell("reached", series, flags(level, "" if series == "9.0" else "-threaded"))


def assert_steps_miss_no_line(program, series, arguments):
    last, id_offset = repr(program.at("end")), 56 if series == "9.10" else 48
    expected = lines_run(program, arguments, f"by_breakpoints({last}, {id_offset})")
    assert lines_run(program, arguments, f"by_stepping({last})") == expected
    assert {program.at(mark) for mark in ("compared", "scaled", "sent", "called")} < set(expected)


def lines_run(program, arguments, call):
    """The lines that a function of the driver lists, without repeats."""
    start = ("tbreak Main.start", f"run {arguments}", DRIVER)
    *_, output = debug(program, *start, f"python {call}")
    return [line for line, _ in groupby(re.search(r"(?m)^lines (.*)", output)[1].split())]


@pytest.mark.once
@every_ghc
@both_levels
@pytest.mark.parametrize("size", [TRACED, READ_WHOLE])
def test_steps_visit_the_lines_that_breakpoints_do(series, level, size):
    # Without a timer the threads take the same turns, and a small nursery is collected often.
    assert_steps_miss_no_line(reached(series, level), series, f"{size} +RTS -V0 -A32k")


@pytest.mark.once
@pytest.mark.parametrize(
    ("size", "options"), [(TRACED, "-xn"), (READ_WHOLE, "-xn"), (TRACED, "-G1"), (TRACED, "-N2")]
)
def test_steps_miss_no_line_under_other_runtime_options(size, options):
    assert_steps_miss_no_line(reached(), "9.6", f"{size} +RTS -V0 {options}")


@pytest.mark.parametrize("size", [TRACED, READ_WHOLE, TOO_LARGE])
def test_lines_out_of_reach_have_no_trap(size):
    program = reached()
    start = ("tbreak Main.start", f"run {size} +RTS -A32k")
    # The listings are made at the stops within the steps.
    listing = "python gdb.events.stop.connect(lambda _: gdb.execute('maint info breakpoints'))"
    *_, output = debug(program, *start, listing, "step 2")
    assert (f"{program.at('first')} " in output.replace("\n", " ")) == (size == TOO_LARGE)


def test_a_function_that_the_user_stores_between_steps_is_stepped_into():
    """Nothing in the program refers to `unused`, so the last step's traps do not cover it."""
    program = reached()
    start = ("tbreak Lines.viaLineless", "run 10", "step")
    swap = "set var *(long *) &Lines_viaLineless_closure = *(long *) &Lines_unused_closure"
    *_, output = debug(program, *start, swap, "step 5")
    assert "unused" in marks(output)

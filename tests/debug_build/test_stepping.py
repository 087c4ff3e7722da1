"""`step`, `next`, `until` and `finish` follow the source of a debug build."""

import re

import pytest

from tests.support.building import with_variables
from tests.support.debugging import debug, frames
from tests.support.matrix import every_ghc
from tests.support.stepping import marks, walk

pytestmark = pytest.mark.gdb

# From each first line, `next` must go to the others.
NEXT = [
    "steps-1 steps-2 steps-3 steps-4 loop-1 loop-2 loop-1 loop-2 steps-5 steps-6 steps-7 steps-8"
    " steps-then steps-9 steps-10",
    "fib fib-small fib-large steps-2",
    "split steps-3",
    "count count-1 count-2 count count-1 count-2 count-zero steps-4",
    "bump bump-1 bump-2 bump-3 bump-4 twice-2 twice-3 steps-6",
    "term-1 term-2 sums-2 sums-3 sums-4",
    "checked-1 checked-2 checked-3 steps-8",
    "failing-1 failing-2 guarded handler steps-10",
]


@every_ghc
def test_next(series):
    built = with_variables("probed_steps", series)
    for expected in NEXT:
        start, *others = expected.split()
        assert walk(built, "steps", start, ";".join(["next"] * len(others))) == expected


def test_next_passes_over_an_action_that_calls_itself():
    built = with_variables("probed_steps")
    outputs = debug(built, f"tbreak {built.at('nested-2')}", "run nested", "next", "print n")
    assert (marks(outputs[2]), outputs[3]) == (["nested-3"], "$1 = 2")


@every_ghc
def test_step_goes_in_the_order_of_evaluation(series):
    expected = "print-total total net tax part print-fee fee fee-guard limit fee-otherwise fee"
    commands = ";".join(["step"] * (len(expected.split()) - 1))
    assert walk(with_variables("probed_steps", series), "variables", "print-total", commands) == (
        expected
    )


@every_ghc
def test_a_monad_of_the_programs_own(series):
    built = with_variables("probed_steps", series)
    assert walk(built, "reads", "pair-1", "next;next") == "pair-1 pair-2 pair-3"
    for location in (built.at("item"), "item"):
        commands = "set hs force on", f"break {location}", "run reads", *["p input", "c"] * 2
        *_, first, _, second, end = debug(built, *commands)
        assert (first, second) == ('$1 = "abc"', '$2 = "bc"') and "exited normally" in end


def test_until_leaves_a_loop():
    built = with_variables("probed_steps")
    assert walk(built, "steps", "loop-1", "until;until") == "loop-1 loop-2 steps-5"


@every_ghc
def test_after_finish_a_binding_has_its_value(series):
    built = with_variables("probed_steps", series)
    commands = f"tbreak {built.at('net')}", "run variables", "finish", "print net + 1", "continue"
    outputs = debug(built, *commands)
    assert outputs[3] == "$2 = 101" and "exited normally" in outputs[4]


def test_until_and_advance():
    built = with_variables("probed_steps")
    commands = f"until {built.at('steps-5')};advance {built.at('bump-3')};until {built.at('fib')}"
    assert walk(built, "steps", "steps-3", commands) == "steps-3 steps-5 bump-3 twice-1"


FINISHES = [
    ("variables", "total", "print-total", "Cents 110"),
    ("variables", "unboxed", "print-others", "7#"),
    ("variables", "net", "total", "100"),
    ("variables", "work-3", None, "3"),
    ("steps", "fib", "steps-1", "46368"),
    ("steps", "count-1", "steps-3", "()"),
    ("steps", "checked-2", "steps-7", "Right 5"),
    ("steps", "bump-2", "twice-1", "(1,1)"),  # The result, and the state.
    ("steps", "term-1", "sums-2", None),  # A parser of continuations returns nothing of its own.
]


@every_ghc
def test_finish_shows_the_result_in_the_caller(series):
    built = with_variables("probed_steps", series)
    commands = []
    for scene, start, *_ in FINISHES:
        commands += (f"tbreak {built.at(start)}", f"run {scene} >{built.folder}/out", "finish")
    outputs = debug(built, *commands)[2::3]
    for output, (_, start, caller, value) in zip(outputs, FINISHES, strict=True):
        returned = re.search(r"Value returned is (?:\$\d+ = )?(.*)", output)
        assert (returned and returned[1]) == value, start
        assert caller is None or marks(output) == [caller], start


def test_finish_from_a_caller_in_recursion():
    built = with_variables("probed_steps")
    stop = f"tbreak {built.at('fib-small')} if n == 20"
    outputs = debug(built, "set hs force on", stop, "run steps", "finish", "up 2", "finish")
    assert "Value returned is $1 = 6765" in outputs[3]
    assert "Main.fib (n=21)" in outputs[4]
    assert "Value returned is $2 = 10946" in outputs[5]


def test_next_at_a_raise_goes_to_the_handler():
    outputs = debug(with_variables("probed_steps"), "hs catch", "run steps", "next")
    assert marks(outputs[-1]) == ["guarded"]


@pytest.mark.parametrize("way", ["", "-threaded"])
def test_steps_cross_c_optimised_code_and_threads(way):
    built = with_variables("probed_mixed", flags=f"-O0 {way}")
    assert walk(built, "", "to-c", "step;step;step") == "to-c in-c end-of-c to-library"
    assert walk(built, "", "callback", "finish") == "callback each"
    assert walk(built, "", "to-library", "step;finish") == "to-library 5 to-library"
    assert walk(built, "", "callback", "next;next;next") == "callback each each-done to-threads"
    assert walk(built, "", "wait", "next;next") == "wait after end"
    trace = debug(built, f"break {built.at('callback')}", "run", "bt")[-1]
    own = [built.mark_of(place) for _, place in frames(trace) if ".hs:" in place]
    assert own == ["callback", "each", "to-library"]


def test_a_step_shows_its_line_at_a_breakpoint_that_does_not_stop():
    built = with_variables("probed_steps")
    first, second, third = (built.at(f"steps-{number}") for number in (1, 2, 3))
    setup = [f"break {first}", f"break {second} if 0", f"break {third}", "ignore 3 1"]
    *_, failed, ignored = debug(built, *setup, "run steps", "next", "next")
    assert "@steps-2" in failed and "@steps-3" in ignored

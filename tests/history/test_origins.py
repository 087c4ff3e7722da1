"""`hs origin`, and the thunk that an exception comes out of."""

import re

import pytest

from tests.history.scenes import outputs, program
from tests.support.matrix import every_ghc

pytestmark = pytest.mark.gdb
BUILDER = "built by Main.plan (total=540, people=0)"


@every_ghc
def test_a_thunk_names_the_call_that_built_it(series):
    built = program(series)
    origin, evaluated = outputs(
        built, "break @force", "run thunk", "hs origin share", "hs origin people"
    )[2:]
    assert origin.startswith(f"share is a thunk of Main.plan.share at {built.at('share')}:")
    steps = re.search(rf"  {re.escape(BUILDER)}; `(hs back \d+)` goes there$", origin)[1]
    assert "Main.plan (total=540" in outputs(built, "break @force", "run thunk", steps)[2]
    assert evaluated == "people is evaluated, and so it no longer says who built it"


@every_ghc
def test_an_exception_names_the_builder_and_the_forcer(series):
    built = program(series)
    for option in ("", "-uncaught"):  # The second stops at a rethrow.
        *_, thunk, builder, forcer = outputs(built, f"hs catch {option}", "run thunk")[
            1
        ].splitlines()
        assert thunk.startswith(
            f"  it comes out of a thunk of Main.plan.share at {built.at('share')}"
        )
        assert builder == f"    {BUILDER}"
        assert re.fullmatch(rf"    forced by Main.report \(.*\) at {built.at('force')}", forcer)


def test_a_thunk_that_is_under_evaluation():
    pause = "run thunk +RTS -A8k -C0"
    commands = ["break @share", pause, "frame function Main.report", "hs origin share"]
    assert BUILDER in outputs(program(), *commands)[-1]


def test_what_has_no_origin():
    built = program()
    commands = ["hs origin", "hs origin items", "break @collected", "run collect", "hs back 5"]
    shown = outputs(built, *commands, "hs origin items", "hs origin Main.fib")
    assert shown[0] == "Argument required: a variable, an address or a top-level name."
    assert shown[1] == "There is no process or core."
    assert shown[-2] == "That value is <collected>."
    assert shown[-1] == "Main.fib is a top-level function, which no call has built"


def test_the_source_of_a_raise_is_its_callers():
    assert "@share" in outputs(program(), "hs catch", "run thunk", "list")[2]

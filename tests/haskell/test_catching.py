"""`hs catch`."""

import re

import pytest

from tests.support.building import haskell
from tests.support.debugging import debug, fast_frames, frames, names
from tests.support.matrix import both_levels, every_ghc, flags

pytestmark = pytest.mark.gdb

# How the exception is raised, and what the stop must say of it.
STOPS = {
    "error": r'raises ErrorCall: .*"too big"',
    "computed": r'raises ErrorCall: not evaluated yet; it is made from "bad size: "',
    "throwIO": r'raises Refusal: .*"no"',
    "throw": r'raises Refusal: .*"never"',
    "pattern": r'raises PatternMatchFail: "Main.hs:\d+:1-20: no match in function partial"',
    "divide": r"raises ArithException: DivideByZero",
    "overflow": r"(?s)is sent AsyncException: StackOverflow.*Main.bottomless.*repeats",
    "head": r'raises ErrorCall: .*"head", ": empty list"',
    "blocked": r"(?s)is sent BlockedIndefinitelyOnMVar.*Main.await",
    "kill": r"(?s)is sent AsyncException: ThreadKilled.*Main.await",
}


def raising(series="9.6", level="-O0"):
    return haskell("raising", series, flags(level))


@every_ghc
@both_levels
def test_each_way_of_raising(series, level):
    _, *stops = debug(
        raising(series, level), "hs catch", *(f"run {way} +RTS -K1m" for way in STOPS)
    )
    for stop, expected in zip(stops, STOPS.values(), strict=True):
        assert re.search(expected, stop), stop


@every_ghc
def test_the_stack_is_intact(series):
    program = raising(series)
    *_, trace, value, _, blocked = debug(
        program,
        "hs catch",
        "run throwIO",
        "bt",
        "hs print -captured $hs_exception",
        "run blocked",
        "hs bt",
    )
    assert ("Main.refuse", program.at("throwIO")) in frames(trace)
    assert "Refusal 1" in value
    assert ("Main.await", program.at("await")) in fast_frames(blocked)


@every_ghc
@pytest.mark.parametrize(
    ("way", "thunks"),
    [
        ("loop", {"invoice.gross": "gross", "invoice.fee": "fee"}),
        ("top-loop", {"price": "price", "tax": "tax"}),
    ],
)
def test_a_loop_names_its_thunks(series, way, thunks):
    program = raising(series)
    _, stop = debug(program, "hs catch NonTermination", f"run {way}")
    (line,) = (line for line in stop.splitlines() if "need each other" in line)
    assert set(re.findall(r"Main\.(\S+) at (Main.hs:\d+)", line)) == {
        (name, program.at(mark)) for name, mark in thunks.items()
    }


@every_ghc
def test_the_call_site_of_head(series):
    program = raising(series)
    _, stop = debug(program, "hs catch", "run head")
    if series == "9.0":  # Its `head` has no CallStack.
        assert "the call site itself may be gone from the stack" in stop
    else:
        assert f"from its CallStack: head at {program.at('head')}:" in stop


@every_ghc
@both_levels
def test_by_type_once_and_uncaught(series, level):
    _, first, second, end, _, _, by_type, _, _, uncaught, exiting = debug(
        raising(series, level),
        *("hs catch", "run tidy", "continue", "continue"),
        *("delete", "hs catch Main.Refusal", "run tidy"),
        *("delete", "hs catch -uncaught", "run tidy", "run exit"),
    )
    assert re.search(r"raises IOException: .*: getEnv: does not exist", first)
    assert "raises Refusal" in second
    assert "exited with code 01" in end  # The rethrow by `bracket` is not news.
    assert "raises Refusal" in by_type
    assert "first raised here" in uncaught
    assert "<catch>" in names(fast_frames(uncaught))  # That of `bracket`, which is gone by now.
    assert "exited with code 01" in exiting


def test_it_is_a_breakpoint_like_any_other():
    _, listing, _, quiet, _, stop, _, deleted, bad = debug(
        raising(),
        *("hs catch", "info breakpoints", "disable 1", "run error", "enable 1", "run error"),
        *("delete 1", "run error", "hs catch lowercase"),
    )
    assert re.search(r"^1 +breakpoint +keep y", listing, re.M)
    assert ["raises" in output for output in (quiet, stop, deleted)] == [False, True, False]
    assert bad.startswith("Usage: hs catch")


def test_deleting_a_catchpoint_and_making_another():
    commands = (
        "hs catch NonTermination",
        "delete",
        "run head",
        "hs catch NonTermination",
        "run loop",
        "delete",
    )
    _, _, uncaught, _, caught, _ = debug(haskell("raising"), *commands)
    assert "exited with code 01" in uncaught
    assert "these thunks need each other" in caught

"""A backtrace has the exact line of each caller, with tail calls and thunks marked."""

import re

import pytest

from tests.support.building import with_variables
from tests.support.debugging import debug, frames
from tests.support.matrix import every_ghc

pytestmark = pytest.mark.gdb

RAISES = [
    ["firstOf raise-head"],
    ["price.found [thunk] raise-lookup", "price price"],
    ["later [thunk] raise-maximum"],
    ["afterReturn raise-index"],
    ["classy raise-classy"],
    ["reject raise-division", "check [tail call] check"],
]


def own_frames(built, backtrace):
    """The name and the mark of each frame above the scene's own."""
    own = [frame for frame in frames(backtrace) if frame.name.startswith("Main.")]
    last = next(n for n, frame in enumerate(own) if frame.name.startswith("Main.raises"))
    return [f"{name.removeprefix('Main.')} {built.mark_of(place)}" for name, place in own[:last]]


@every_ghc
def test_the_top_frame_is_the_expression_that_raised(series):
    built = with_variables("probed_steps", series)
    outputs = debug(built, "hs catch", "run raises", *["bt", "continue"] * len(RAISES), "bt")
    *traces, spun = outputs[2::2]
    assert [own_frames(built, trace) for trace in traces] == RAISES

    # A loop keeps its first calls and its last, and says where the others were.
    calls = re.findall(r"Main\.spin(?: \[(.*)\])? \(\w+=(\d+)\)", spun)
    gap = [note for note, _ in calls].index("tail calls omitted")
    numbers = [int(number) for _, number in calls]
    assert gap >= 3
    assert numbers == [*range(gap), *range(1001 - len(calls) + gap, 1001)]
    assert {note for note, _ in calls[1:]} == {"tail call", "tail calls omitted"}


def test_callers_in_a_monad_that_is_a_type_variable():
    built = with_variables("probed_steps")
    *_, trace = debug(built, f"break {built.at('bump-3')}", "run steps", "continue", "bt")
    own = [frame for frame in frames(trace) if frame.name.startswith("Main.")]
    assert [built.mark_of(place) for _, place in own[:3]] == ["bump-3", "twice-2", "steps-5"]


def test_a_core_has_the_same_frames_and_variables(tmp_path):
    built, core = with_variables("probed_steps"), tmp_path / "core"
    *_, live, _ = debug(
        built, f"break {built.at('part')}", "run variables", "bt full 4", f"gcore {core}"
    )
    assert "whole=100" in live
    assert debug([built.binary, core], "bt full 4") == [live]


@pytest.mark.parametrize("flags", ["-O0", "-O0 -threaded"])
def test_every_deadlocked_thread_is_listed_while_the_runtime_wakes_them(flags):
    built = with_variables("probed_steps", flags=flags)
    *_, listing, why = debug(built, "hs catch", "run deadlock", "hs threads", "hs why")
    assert listing.count("Main.deadlock") == 2 and built.at("deadlock-forked") in listing
    assert "the runtime has found a deadlock" in why.lower()

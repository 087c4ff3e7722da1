"""Stepping through MLton programs, in real gdb."""

import pytest

from tests.support.debugging import debug, frames
from tests.support.sml import EXACT, marked, run, sml

pytestmark = pytest.mark.gdb


def walk(built, start, *commands, arguments=()):
    """Where each command leaves the program, as `name@mark`, and what each printed."""
    script = [step for command in commands for step in (command, "bt 1")]
    outputs = debug(built, f"tbreak {start}", *run(built, *arguments), *script)[3:]
    places = [" ".join(marked(built, frames(trace))) for trace in outputs[1::2]]
    return places, outputs[0::2]


@pytest.mark.parametrize("kind", EXACT)
@pytest.mark.parametrize("step", ["step", "sml step"])
def test_step_follows_calls_and_branches(kind, step):
    built = sml("queens", kind)
    places, outputs = walk(built, "Board.place.try", *[step] * 5)
    assert places == [
        *("Board.place.try@trying", "Board.safe.clear@clear", "Board.place.try@descend"),
        *("Board.place@placing", "Board.place@search"),
    ]
    assert "place (size, row + 1" in outputs[2]


def test_step_in_a_build_that_counts_calls():
    places, _ = walk(sml("queens", "count"), "fib", "step", "step", arguments=["fib", 3])
    assert places == ["fib@fib_body", "fib@fib"]


@pytest.mark.parametrize("kind", [*EXACT, "count"])
def test_next_passes_over_a_million_recursive_calls(kind):
    places, _ = walk(sml("queens", kind), "fib", "next", "next", arguments=["fib", 29])
    assert places == ["fib@fib_body", "main@fibbing"]


@pytest.mark.parametrize("kind", EXACT)
def test_next_says_when_its_line_starts_with_an_inlined_call(kind):
    built = sml("queens", kind)
    places, outputs = walk(built, "Board.place.try", "next", "next", "next")
    assert places == ["Board.place.try@trying", "Board.safe.clear@clear", "Board.place.try@descend"]
    assert f"Reached {built.at('checking')}, which starts with an inlined call" in outputs[1]


@pytest.mark.parametrize("kind", [*EXACT, "history", "plain"])
def test_finish_returns_from_the_selected_call_and_no_deeper_one(kind):
    built = sml("queens", kind)
    commands = ["break fib", *run(built, "fib", 28), "continue 3", "delete", "up", "finish", "bt"]
    trace = frames(debug(built, *commands)[-1])
    assert [frame.name for frame in trace].count("fib") == 2


@pytest.mark.parametrize("kind", EXACT)
def test_finish_leaves_an_inlined_function(kind):
    places, _ = walk(sml("queens", kind), "Board.safe", "up", "finish")
    assert places[1] == "Board.place.try@descend"


@pytest.mark.parametrize("kind", EXACT)
def test_an_exception_ends_the_step_in_its_handler(kind):
    places, outputs = walk(sml("queens", kind), "Board.place.try", "finish")
    assert places == ["solve@caught"]
    assert "An exception left the frame." in outputs[0]


@pytest.mark.parametrize("kind", EXACT)
def test_finish_survives_collections_that_move_the_stack(kind):
    built = sml("queens", kind)
    commands = ["break churn", *run(built, "churn"), "continue 2", "delete", "finish", "bt"]
    assert [frame.name for frame in frames(debug(built, *commands)[-1])].count("churn") == 2


@pytest.mark.parametrize("kind", EXACT)
def test_step_enters_c_and_finish_comes_back(kind):
    built = sml("queens", kind)
    commands = ["tbreak Board.announce", *run(built), "step", "bt 1", "finish", "bt 1"]
    outputs = debug(built, *commands)
    assert frames(outputs[-3])[0].name == "report"
    assert marked(built, frames(outputs[-1])) == ["Board.announce@reporting"]


def test_advance_runs_to_a_line():
    built = sml("queens")
    places, _ = walk(built, "Board.place.try", f"advance {built.at('skip')}")
    assert places == ["Board.place.try@skip"]


def test_a_build_without_marks_says_what_stepping_needs():
    _, outputs = walk(sml("queens", "plain"), "fib", "sml step", "next", arguments=["fib", 3])
    assert all("-profile time -profile-branch true" in output for output in outputs)


def test_finish_stays_in_its_own_sml_thread():
    built = sml("threads")
    commands = ["break descend", *run(built), "continue 5", "delete", "bt", "finish", "bt"]
    outputs = debug(built, *commands)
    before, after = ([frame.name for frame in frames(outputs[at])] for at in (-3, -1))
    assert before.count("descend") == 6 and after == before[1:]


@pytest.mark.parametrize("command", ["next", "finish"])
def test_a_raise_that_became_a_jump_is_still_an_exception(command):
    built = sml("local_raise")
    raised = debug(built, "tbreak check", "run large", command)[-1]
    assert raised.startswith("An exception left the frame.") and "@caught" in raised
    assert "exception" not in debug(built, "tbreak check", "run", command)[-1]

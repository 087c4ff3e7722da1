"""`sml catch`, and stops on the way out. The truth is what the program's handlers print."""

import re

import pytest

from tests.support.debugging import debug, fast_frames, names
from tests.support.sml import EXACT, marked, run, slots, sml

pytestmark = pytest.mark.gdb
RAISED = re.compile(r"^Standard ML code raises (.*)$", re.M)


@pytest.mark.parametrize("kind", ["time", "raise", "plain", "history"])
def test_each_raise_stops_once_and_has_the_name_that_its_handler_prints(kind):
    built = sml("raising", kind)
    output = "\n".join(debug(built, "sml catch", *run(built), *["continue"] * 4))
    caught = re.findall(r"^caught (\w+)$", output, re.M)
    assert RAISED.findall(output) == caught == ["Late", "Gone", "Fail", "Subscript"]
    assert output.count("a handler will get it") == 4 and "exited normally" in output


def test_a_name_passes_over_other_exceptions():
    built = sml("raising")
    *_, stop, trace, end = debug(built, "sml catch Late", *run(built), "sml bt", "continue")
    assert RAISED.findall(stop) == ["Late"] and "exited normally" in end
    assert marked(built, fast_frames(trace))[:3] == ["book@late", "book@deeper", "book@deeper"]


def test_an_uncaught_exception_stops_in_its_own_frames_though_the_same_raise_was_caught_before():
    built = sml("raising")
    *_, stop, trace, end = debug(built, "sml catch -uncaught", *run(built, 23), "sml bt", "c")
    assert "caught Subscript" in stop and "nothing will catch it" in stop
    assert marked(built, fast_frames(trace))[1:4] == ["Table.width@width", *["book@deeper"] * 2]
    assert names(fast_frames(trace))[0] == "Table.cell"
    assert f"unhandled exception: {RAISED.search(stop)[1]}\n" in end and "code 01" in end


def test_a_build_whose_raises_cannot_be_found_names_the_flag_and_stops_at_the_report():
    built = sml("raising", "c-time")
    made, _, stop = debug(built, "sml catch -uncaught", *run(built, 22))
    assert "only uncaught exceptions" in made and "keepHistory" in made
    assert RAISED.findall(stop) == ["Fail: no seats"] and "frames of the raise are gone" in stop


@pytest.mark.parametrize("kind", ["time", "raise"])
def test_an_overflow_that_jumps_to_its_handler_stops_in_its_own_frames(kind):
    built = sml("jumps", kind)
    *_, stop, trace, end = debug(built, "sml catch", *run(built), "sml bt", "continue")
    assert RAISED.findall(stop) == ["Overflow"] and "nothing will catch it" in stop
    assert "big 22 digits" in stop  # The overflows into a big integer did not stop.
    assert marked(built, fast_frames(trace))[:3] == ["hash.fn@step", "hash@hash", "slot@slot"]
    assert "unhandled exception: Overflow" in end and "code 01" in end


@pytest.mark.once
@pytest.mark.parametrize("kind", ["raise", "history"])
@pytest.mark.parametrize(
    ("argument", "function"), [("index", "pick"), ("zero", "share"), ("own", "check")]
)
def test_a_raise_that_became_a_jump_stops_in_its_own_frames(kind, argument, function):
    built = sml("jumps", kind)
    made, _, stop, trace, end = debug(
        built, "sml catch -uncaught", *run(built, argument), "sml bt", "continue"
    )
    assert "build" not in made + stop and "nothing will catch it" in stop
    assert f"unhandled exception: {RAISED.search(stop)[1]}\n" in end and "code 01" in end
    ours = [frame for frame in fast_frames(trace) if frame.place.startswith("main.sml")][:2]
    assert marked(built, ours) == [f"{function}@{function}", "measure@measure"]
    if kind == "history":
        assert re.findall(r"^\t(\w+) main.sml", end, re.M) == names(ours)


def test_a_jump_in_a_build_without_marks_stops_and_says_what_its_frames_lack():
    built = sml("jumps", "plain")
    *_, stop, end = debug(built, "sml catch -uncaught", *run(built, "zero"), "continue")
    assert RAISED.findall(stop) == ["Div"] and "inlined here are missing" in stop
    assert "keepHistory true'` has them" in stop and "unhandled exception: Div" in end


@pytest.mark.once
def test_with_history_a_jump_into_a_handlers_clause_stops_each_time():
    advice = debug(sml("jumps"), "sml catch")[0]
    assert "keepHistory true'` in place of the `-profile` flags stops at every raise" in advice
    built = sml("jumps", "history")
    output = "\n".join(debug(built, "sml catch", *run(built, "caught"), "continue", "continue"))
    assert len(RAISED.findall(output)) == output.count("\ncaught Div") == 2
    assert output.count("a handler will get it") == 2 and "exited normally" in output


def test_a_bad_argument_gets_the_usage():
    assert debug(sml("raising"), "sml catch -caught")[0].startswith("Usage: sml catch")


def test_running_out_of_memory_stops_with_frames_and_values():
    built = sml("out_of_memory")
    start = run(built, "@MLton max-heap 20m --")
    *_, stop, trace, full, end = debug(built, "sml catch", *start, "sml bt", "bt full", "continue")
    assert re.search("about to end the process: (.*)", stop)[1] in end
    assert {"Graph.walk", "reachable"} <= set(names(fast_frames(trace)))
    assert any(value.startswith('["') for value in slots(full))


@pytest.mark.parametrize("kind", EXACT)
def test_a_stop_in_exit_has_the_stack_that_the_runtime_has_freed(kind):
    built = sml("raising", kind)
    setup = ["set breakpoint pending on", "break MLton_halt", "break exit", *run(built, "exit")]
    before, _, after = debug(built, *setup, "sml bt", "continue", "sml bt")[-3:]
    assert "missing" not in after and "<main>@exit" in marked(built, fast_frames(after))
    assert fast_frames(after)[2:] == fast_frames(before)[1:]

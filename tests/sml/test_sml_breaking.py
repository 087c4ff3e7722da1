"""Breakpoints in MLton programs, in real gdb."""

import re

import pytest

from tests.support.debugging import debug, frames
from tests.support.sml import EXACT, marked, run, sml

pytestmark = pytest.mark.gdb

MARKED = [*EXACT, "count"]


def hits(built, places, *arguments):
    setup = [f"break {place}" for place in places]
    setup += [f"ignore {number} 1000000" for number in range(1, len(places) + 1)]
    report = "python print([each.hit_count for each in gdb.breakpoints() if each.visible])"
    return [
        int(each)
        for each in re.findall(r"\d+", debug(built, *setup, *run(built, *arguments), report)[-1])
    ]


def queens_counts(size=4):
    """How often the fixture calls `place`, `try` and `safe`, and takes the branch that skips."""
    counts = dict.fromkeys(("place", "try", "safe", "skip"), 0)

    def place(queens):
        counts["place"] += 1
        if len(queens) == size:
            return True
        for column in range(1, size + 1):
            counts["try"] += 1
            counts["safe"] += 1
            if any(abs(queen - column) in (0, far) for far, queen in enumerate(queens, start=1)):
                counts["skip"] += 1
            elif place([column, *queens]):
                return True
        counts["try"] += 1
        return False

    place([])
    return counts


@pytest.mark.parametrize("kind", MARKED)
def test_a_breakpoint_fires_once_for_each_call_even_if_inlined(kind):
    built, counts = sml("queens", kind), queens_counts()
    places = ["Board.place", "Board.safe", built.at("skip"), built.at("solved"), built.at("caught")]
    assert hits(built, places) == [counts["place"], counts["safe"], counts["skip"], 1, 1]


@pytest.mark.parametrize("kind", MARKED)
def test_a_breakpoint_fires_when_a_function_calls_itself_in_tail_position(kind):
    built = sml("queens", kind)
    assert hits(built, ["Board.place.try"]) == [queens_counts()["try"]]
    outputs = debug(built, "break spin", *run(built, "spin"), "continue 3", "info breakpoints")
    assert "already hit 4 times" in outputs[-1]


@pytest.mark.parametrize("kind", [*MARKED, "history", "plain"])
def test_a_breakpoint_on_a_recursive_function(kind):
    assert hits(sml("queens", kind), ["fib"], "fib", 6) == [25]


@pytest.mark.parametrize("kind", MARKED)
def test_a_line_with_several_branches_fires_once(kind):
    built = sml("queens", kind)
    assert hits(built, [built.at("fib_body")], "fib", 6) == [25]


@pytest.mark.parametrize("kind", EXACT)
def test_a_branch_that_is_reached_through_a_jump_table(kind):
    built = sml("values", kind)
    trace = debug(built, f"break {built.at('one')}", *run(built), "bt")[-1]
    assert marked(built, frames(trace))[0] == "spell@one"


@pytest.mark.parametrize("kind", MARKED)
def test_a_breakpoint_traps_nowhere_else(kind):
    built = sml("queens", kind)
    outputs = debug(built, "break Board.announce", "set debug infrun on", *run(built, "fib", 20))
    assert "6766" in outputs[-1]
    assert outputs[-1].count("GDB_SIGNAL_TRAP") < 30  # The loader's own.


def test_sml_break_completes_names_and_takes_a_condition():
    built = sml("queens")
    outputs = debug(built, "sml break try if 0", "sml break announce", *run(built), "bt 1")
    assert marked(built, frames(outputs[-1])) == ["Board.announce@reporting"]


def test_sml_break_says_why_it_cannot_stop():
    built = sml("queens")
    blank = built.line("announce") - 1
    outputs = debug(
        built,
        "sml break",
        "sml break fn",
        "sml break absent",
        f"sml break board.sml:{blank}",
        "sml break no.sml:1",
    )
    assert outputs[0].startswith("Usage:")
    assert "could be" in outputs[1] and "main.fn" in outputs[1]
    assert 'No SML function "absent"' in outputs[2]
    assert f"or {blank + 1}" in outputs[3]
    assert "No SML line in no.sml" in outputs[4]


def test_a_build_without_marks_offers_no_breakpoint_that_could_miss_a_call():
    native, explicit = debug(sml("queens", "history"), "break Board.place", "sml break place")
    assert 'Function "Board.place" not defined' in native
    assert "does not mark every start" in explicit and "-profile time" in explicit


def test_a_signal_at_a_breakpoint_changes_no_register():
    built = sml("queens")
    registers = "info registers rax rbx rcx rdx rsi rdi"
    signal = "python import os, signal; os.kill(gdb.selected_inferior().pid, signal.SIGPROF)"
    commands = [registers, signal, "tbreak *$pc + 10", "continue", registers]
    outputs = debug(built, "break fib", *run(built, "fib", 1), *commands)
    assert "rcx" in outputs[-1] and outputs[-1] == outputs[3]

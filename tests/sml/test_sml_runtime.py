"""Stacks and values while MLton's runtime is at work on them, in real gdb."""

import re

import pytest

from gdb_ext.sml.rts import layout
from gdb_ext.sml.rts.layout import State
from gdb_ext.sml.x86_64 import stubs
from tests.support.debugging import debug, fast_frames, names
from tests.support.sml import EXACT, marked, run, slots, sml, state_word

pytestmark = pytest.mark.gdb


def paused(kind, task, *commands):
    built = sml("runtime", kind)
    setup = ["handle SIGUSR1 nostop", "break pause_here", *run(built, task)]
    return debug(built, *setup, *commands)[len(setup) :]


def at_each_copy():
    """Runs `sml bt` before compaction slides each object, and once it has slid them all."""
    loop = (
        "python while gdb.execute('continue', to_string=True) is not None "
        "and gdb.selected_frame().name() != 'pause_here': "
        "print('@@', gdb.execute('sml bt', to_string=True), '@@')"
    )
    return ["break 'memmove@plt'", "break setGCStateCurrentHeap", loop]


@pytest.mark.parametrize("kind", EXACT)
def test_weak_pointers_sequences_and_huge_integers(kind):
    values = slots(paused(kind, "objects", "bt full")[0])
    expected = [
        '[<weak pointer to (ref "1")>, <weak pointer, cleared>]',
        "[|~1, 0|]",
        "[|1065353216, 1073741824|] (* or 32-bit reals, or packed tuples *)",
        "#[1, 258] (* or pairs of bytes *)",
        "<negative integer of 20001 bits> (* or a vector of 314 words *)",
    ]
    assert [each for each in expected if each not in values] == []


@pytest.mark.parametrize("kind", EXACT)
def test_the_stack_is_whole_while_compaction_slides_it_over_itself(kind):
    bottom = f"output/x {state_word(kind, State.STACK_BOTTOM)}"
    before, _, _, output, after = paused(kind, "compact", bottom, *at_each_copy(), bottom)
    assert 0 < int(before, 16) - int(after, 16) < 1000 * 2 * layout.WORD
    traces = output.split("@@")[1::2]
    assert len(traces) > 5
    for trace in traces:
        assert "repeats 999 more times" in trace and "missing" not in trace
        assert names(fast_frames(trace)).count("compact") == 1


def test_c_code_that_ends_in_a_call_is_not_taken_for_the_chunk_after_it():
    """gcc sees that MLton_main never returns, and leaves no instruction for it to return to."""
    (trace,) = paused("c-time", "compact", "sml bt")
    assert names(fast_frames(trace))[-2:] == ["MLton_main", "main"]


def test_a_header_that_compaction_left_in_a_slot_is_not_shown_as_a_value():
    """Compaction swaps a pointer with the header that it leads to, and a header looks unboxed."""
    found = paused("time", "compact", "frame 1002", "info locals")[1]
    name = re.search(r'(slot\d+) = .*"3"', found)[1]
    watch = [
        "frame 1002",
        f"set $slot = (long *) &{name}",
        "watch *$slot if *$slot & 1",
        "continue",
    ]
    word, output = paused("time", "compact", *watch, "output *$slot & 1", "bt full")[-2:]
    assert word == "1"
    assert set(slots(output)) == {"<unreadable: the collector is moving objects>"}


@pytest.mark.parametrize("kind", EXACT)
@pytest.mark.parametrize("task", ["size", "sizeAll", "share"])
def test_no_value_is_shown_while_pointers_are_reversed_outside_a_collection(kind, task):
    commands = ["bt full", "tbreak dfsMark", "continue", "stepi 150", "bt full", "continue"]
    before, _, _, _, during, _, after = paused(kind, task, *commands, "bt full")
    assert set(slots(during)) == {"<unreadable: MLton.size or MLton.share is marking objects>"}
    assert "holding" in during and "missing" not in during
    for output in (before, after):
        assert any('"3"' in value for value in slots(output))


@pytest.mark.parametrize("kind", EXACT)
def test_a_signal_handler_runs_on_a_stack_of_its_own(kind):
    (trace,) = paused(kind, "signal", "sml bt")
    frames = marked(sml("runtime", kind), fast_frames(trace))
    assert frames[-3:] == ["descend@deeper", "descend@deeper", "handler@handler"]
    assert "signalled" not in trace and "missing" not in trace


@pytest.mark.parametrize("kind", EXACT)
@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        # Each leaves the stack's ends on the edges of frames.
        ("{bottom} = $start", "no SML stack starts at"),
        ("*(long *)({bottom} - 16) = 8", "is not in the current stack"),
        ("*(long *)($start - 8) = *(long *)({top} - 8)", "which is not an SML call"),
    ],
)
def test_a_stack_that_only_looks_right_is_not_passed_off_as_whole(kind, damage, reason):
    bottom, top = (state_word(kind, each) for each in (State.STACK_BOTTOM, State.STACK_TOP))
    commands = ["tbreak GC_collect", "continue", "frame 9", "set $start = (long) $rbp"]
    damage = damage.format(bottom=bottom, top=top)
    trace = paused(kind, "compact", *commands, f"set var {damage}", "sml bt")[-1]
    assert re.search(f"Some frames are missing: .*{reason}", trace)
    assert "compact" not in names(fast_frames(trace))


def test_an_sml_address_on_the_c_stack_does_not_lead_round_in_a_circle():
    return_address = f"*(long *)(*(long *) &c_stackP + {stubs.C_FRAME_SIZE})"
    commands = ["up 2", f"set var {return_address} = (long) $pc", "sml bt 100"]
    trace = paused("time", "objects", *commands)[-1]
    assert "objects" in trace and "More stack frames" not in trace

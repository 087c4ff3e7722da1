"""gdb's own features keep working with the extension loaded."""

import re

import pytest

from tests.support.building import haskell
from tests.support.debugging import debug, fast_frames, frames, names
from tests.support.matrix import both_levels, flags
from tests.support.processes import both_sizes, processes
from tests.support.stepping import marks

pytestmark = pytest.mark.gdb

INTERRUPT_WHILE_UNWINDING = """
import signal, gdb.unwinder
class Interrupter(gdb.unwinder.Unwinder):
    def __call__(self, frame):
        if frame.level() == 500:
            self.enabled = False
            signal.raise_signal(signal.SIGINT)
gdb.unwinder.register_unwinder(None, Interrupter("interrupter"))
gdb.invalidate_cached_frames()
"""


@both_sizes
def test_a_breakpoint_in_a_followed_child(size):
    program = processes(size)
    start = ("set follow-fork-mode child", f"break {program.at('child-1')}", "run fork")
    *_, trace, threads, step = debug(program, *start, "bt", "hs threads", "next")
    assert names(frames(trace))[0] == "Main.child"
    assert names(frames(trace))[-1] == "main"
    assert "in Main.child" in threads
    assert marks(step) == ["child-2"]


@both_sizes
@pytest.mark.parametrize("command", ["step", "next"])
def test_a_step_follows_the_child(size, command):
    program = processes(size)
    start = ("set follow-fork-mode child", f"tbreak {program.at('fork')}", "run fork")
    *_, first, second, trace = debug(program, *start, command, command, "bt 1")
    assert "The child of forkProcess" in first + second
    assert "forked" not in marks(first + "\n" + second)
    assert names(frames(trace))[0] in ("Main.child", "Main.forking")


@both_sizes
def test_both_sides_of_a_fork(size):
    program = processes(size)
    start = ("set detach-on-fork off", f"tbreak {program.at('fork')}", "run fork")
    in_child = ("inferior 2", f"tbreak {program.at('child-1')}", "continue", "hs bt", "step")
    *_, parent, _, _, _, trace, step = debug(program, *start, "next", *in_child)
    assert marks(parent) == ["forked"]
    assert names(fast_frames(trace))[0] == "Main.child"
    assert marks(step) == ["child-2"]


@pytest.mark.parametrize("mode", ["same", "new"])
def test_the_program_after_an_exec_is_debugged(mode):
    other = processes("small", "9.6")
    start = (f"set follow-exec-mode {mode}", "catch exec", f"run exec {other.binary}")
    *_, trace = debug(processes("small"), *start, "break Padding.padded", "continue", "bt")
    assert names(frames(trace))[0] == "Padding.padded"
    assert names(frames(trace))[-1] == "main"


def test_saved_catchpoints_come_back(tmp_path):
    program, saved = haskell("raising"), tmp_path / "saved"
    made = ("hs catch -uncaught ErrorCall", "hs catch NonTermination", "hs catch", "disable 3")
    *_, listed, _ = debug(program, *made, "info breakpoints", f"save breakpoints {saved}")
    runs = ("run loop", "run head")
    _, again, *stops = debug(program, f"source {saved}", "info breakpoints", *runs)
    assert again == listed
    assert "Breakpoint 2" in stops[0] and "these thunks need each other" in stops[0]
    assert "Breakpoint 1" in stops[1] and "raises ErrorCall" in stops[1]


def test_a_catchpoint_that_an_earlier_release_saved(tmp_path):
    (tmp_path / "saved").write_text("break haskell_exception\n")
    *_, stop = debug(haskell("raising"), f"source {tmp_path / 'saved'}", "run head")
    assert re.search(r"Breakpoint 1(\.\d)?, ", stop)


def test_a_condition_joins_that_of_a_catchpoint():
    start = ("hs catch ErrorCall", "set $armed = 0", "condition 1 $armed", "run head")
    *_, passed, _, stop = debug(haskell("raising"), *start, "set $armed = 1", "run head")
    assert "exited with code 01" in passed
    assert "raises ErrorCall" in stop


def test_only_a_catchpoint_for_loops_watches_pauses():
    listing = "maintenance info breakpoints"
    commands = ("hs catch", listing, "run loop", "hs catch NonTermination", listing)
    _, plain, stop, _, watching = debug(haskell("raising"), *commands)
    assert "stg_returnToSched" not in plain and "stg_returnToSched" in watching
    assert "a catchpoint that names this type" in stop


@both_levels
def test_frames_by_their_functions_name(level):
    program = haskell("frames", flags=flags(level))
    commands = ("frame function Main.descend", "select-frame function main", "frame")
    commands += ("info frame function descend", "frame function nowhere")
    _, _, trace, found, _, in_c, details, missing = debug(
        program, "break bottom", "run deep 3", "bt", *commands
    )
    listed = names(frames(trace))
    assert found.startswith(f"#{listed.index('Main.descend')} ")
    assert in_c.startswith(f"#{len(listed) - 1} ")
    assert re.search(r"rip = \w+ in Main.descend ", details)
    assert missing == 'No frame for function "nowhere".'


def test_hook_stop_runs_once_for_each_command(tmp_path):
    (tmp_path / "hook").write_text("define hook-stop\necho hooked\\n\nbt 1\nend\n")
    program = haskell("steps")
    start = (f"source {tmp_path / 'hook'}", "tbreak block", "run block 7")
    steps = ("next", "step", "step", "finish", "next 2", "hs next", "stepi", "continue")
    outputs = debug(program, *start, *steps)[2:]
    assert [output.count("hooked") for output in outputs] == [1] * len(outputs)
    assert frames(outputs[1])[0].place == program.at("block-1")


def test_reverse_finish_is_left_to_gdb():
    start = ("break bottom", "run deep 3 +RTS -V0", "print/x $pc", "delete", "record", "stepi 2")
    _, _, before, *_, back, after = debug(
        haskell("frames"), *start, "reverse-finish", "print/x $pc"
    )
    assert re.search("reverse-execution history|end of recorded history", back)
    assert before.split()[-1] == after.split()[-1]


def test_an_interrupted_backtrace_is_not_kept(tmp_path):
    (tmp_path / "interrupt.py").write_text(INTERRUPT_WHILE_UNWINDING)
    commands = ("bt -1", f"source {tmp_path / 'interrupt.py'}", "bt -1", "bt -1")
    program = haskell("frames", flags="-g -O1")
    _, _, whole, _, cut, again = debug(program, "break bottom", "run deep 2000", *commands)
    assert "Quit" in cut
    assert again == whole


@pytest.mark.parametrize("way", ["", "-threaded"])
def test_a_c_stack_that_is_used_up(way):
    program = haskell("c_overflow", flags=flags("-O0 -optc-O0", way))
    _, trace, _, null = debug(program, "run 100000000", "hs bt", "run 5000", "hs bt")
    assert trace.startswith("The C stack is used up.")
    assert "used up" not in null
    for shown in (trace, null):
        assert len(shown.splitlines()) < 20
        assert "Main.descend" in names(fast_frames(shown))
        assert names(fast_frames(shown))[-1] == "main"
    assert re.search(r"(?m)^#5001 +Main.descend", null)

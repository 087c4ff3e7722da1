"""A frame names only a function that is running, at a line that it is waiting in."""

import pytest

from tests.support.building import haskell, with_variables
from tests.support.debugging import debug, fast_frames, frames, names
from tests.support.matrix import both_levels, every_ghc, flags
from tests.support.stepping import marks

pytestmark = pytest.mark.gdb

# For each mode of the program, the marked lines that are under way when it calls `mark`.
RUNNING = {
    "named": {"gated", "main-named"},
    "listed": {"gated", "main-listed"},
    "returned": {"main-returned"},
    "block": {"gated", "main-block"},
    "pair": {"latter", "twoActions", "main-pair"},
    "pair-in-state": {"latter", "twoActions", "main-pair-in-state"},
    "evaluated": {"latter", "again", "main-evaluated"},
    "after-let": {"afterLet", "main-after-let"},
    "mapped": {"mapped", "main-mapped"},
    "bound": {"bound", "main-bound"},
}
NOT_RUNNING = {"Main.wipe", "Main.save", "Main.prepare", "Main.shutdown", "Main.flush", "Main.tick"}


def traces_at_mark(program):
    """Return each mode's frames of the program's own, as `bt` and `hs bt` agree on them."""
    commands = [command for mode in RUNNING for command in (f"run {mode}", "bt", "hs bt")]
    outputs = debug(program, "break Main.mark", *commands)
    return {
        mode: [frame for frame in frames(plain) + fast_frames(fast) if "Main." in frame.name]
        for mode, plain, fast in zip(RUNNING, outputs[2::3], outputs[3::3], strict=True)
    }


@every_ghc
@both_levels
def test_an_action_that_has_not_started_is_no_caller(series, level):
    program = haskell("pending_actions", series, flags(level))
    source = (program.folder / "Main.hs").read_text().split("\n")
    traces = traces_at_mark(program)
    for mode, trace in traces.items():
        assert not NOT_RUNNING & set(names(trace)), (mode, trace)
        for name, place in trace:
            text = source[int(place.partition(":")[2]) - 1]
            is_head = text.startswith(name.removeprefix("Main."))
            assert is_head or program.mark_of(place) in RUNNING[mode], (mode, name, text)
    # These do wait for the action, although they have no return address at -O0.
    assert ("Main.main", program.at("main-mapped")) in traces["mapped"]
    assert ("Main.bound", program.at("bound")) in traces["bound"]
    assert "Main.afterLet" in names(traces["after-let"])


def test_an_info_table_map_tells_continuations_from_other_actions():
    traces = traces_at_mark(haskell("pending_actions", "9.6", "-O0 -finfo-table-map"))
    assert not NOT_RUNNING & {name for trace in traces.values() for name in names(trace)}
    assert "Main.afterLet" in names(traces["after-let"])


@every_ghc
def test_a_caller_is_not_shown_in_a_loop_that_has_finished(series):
    program = haskell("after_loop", series, flags("-O1"))
    *_, plain, fast = debug(program, "hs catch -uncaught", "run", "bt", "hs bt")
    for trace in (frames(plain), fast_frames(fast)):
        assert {place for name, place in trace if name == "Main.main"} == {program.at("load")}
    assert "<code in Main> [inlined into]" not in fast


def test_a_call_whose_line_is_unknown_is_marked():
    program = haskell("after_loop", "9.6", "-g -O1")
    # The first `putStrLn` passes nothing that has a position.
    *_, trace = debug(program, "break GHC.IO.Handle.Text.hPutStr2", "run", "hs bt")
    (shown,) = (line for line in trace.splitlines() if "Main.main" in line)
    assert shown.endswith(f"Main.main at {program.at('main')}:1 [line unknown]")


@every_ghc
def test_a_value_is_not_inlined_into_the_selector_that_it_uses(series):
    program = haskell("inlined_selector", series, flags("-O1"))
    *_, trace = debug(program, "hs catch -uncaught", "run", "hs bt")
    assert ("Main.ship.cost", program.at("cost")) in fast_frames(trace)
    assert "Main.grams" not in trace


@every_ghc
def test_leaving_an_inlined_clause_stops_at_its_callers_next_statement(series):
    program = haskell("inlined_in_loop", series, flags("-O1"))
    to_clause = f"tbreak {program.at('empty')}", "run"
    outputs = debug(program, *to_clause, "finish", *to_clause, "next")
    assert marks(outputs[2]) == marks(outputs[5]) == ["use"]


@every_ghc
def test_finish_returns_although_a_tail_call_pops_a_mask_frame(series):
    program = haskell("masked_tail_call", series, flags("-O1"))
    *_, finished = debug(program, "break Main.report", "run", "delete", "finish")
    assert "Main.main ()" in finished and "exited" not in finished


def test_an_inlined_function_is_not_said_to_lack_the_arguments_that_it_shows():
    built = with_variables("inlined_step", "9.0", "-O1 -fignore-interface-pragmas -fno-strictness")
    notice, stop = debug(built, "break add", "run")
    assert "Main.total.add (acc=0, x=1)" in stop
    assert "GHC inlined" in notice and "no arguments" not in notice


def test_a_name_from_a_symbol_that_ghc_may_have_made_up_is_marked():
    program = haskell("inlined_selector", "9.6", "-O1")
    *_, trace = debug(program, "break Main.fromList", "run", "hs bt")
    assert "#0  Main.fromList [name may be generated]" in trace


def test_a_breakpoint_on_a_merged_line_says_that_it_comes_early():
    program = haskell("after_loop", "9.0", "-g -O1")
    (notice,) = debug(program, f"break {program.at('last')}")
    assert "the lines before it may not have run" in notice

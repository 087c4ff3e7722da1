"""Frames, breakpoints, steps and exceptions in code that GHC is free to inline."""

import os
import re
import shutil

import pytest

from tests.support.building import PROGRAMS, ghc_command, haskell, run
from tests.support.debugging import debug, fast_frames, frames, names
from tests.support.matrix import both_levels, both_ways, every_ghc, flags
from tests.support.stepping import marks, walk

pytestmark = pytest.mark.gdb


def ordinary(series="9.6", *more):
    return haskell("ordinary", series, flags(*more or ["-O0"]))


def own(trace):
    return [name for name in names(trace) if name.startswith("Main.")]


@every_ghc
def test_a_function_that_is_used_once_is_still_a_function(series):
    program = ordinary(series)
    set_, stop, trace, *steps = debug(program, "tbreak postage", "run ship", "bt", *["next"] * 6)
    assert "GHC inlined Main.postage into Main.ship" in set_
    assert "Main.postage ()" in stop
    assert own(frames(trace))[:2] == ["Main.postage", "Main.ship"]
    visited = [each for each in marks("\n".join(steps)) if not each.isdigit()]
    assert visited[:2] == ["postage-1", "postage-2"]


@every_ghc
def test_a_caller_in_a_transformer_is_shown_and_finished_into(series):
    program = ordinary(series)
    _, _, trace, finished = debug(
        program, f"tbreak {program.at('postage-1')}", "run ship", "hs bt", "finish"
    )
    assert fast_frames(trace)[1] == ("Main.ship", program.at("ship-1"))
    assert marks(finished) == ["ship-2"]
    assert re.search(r"Value returned is \$1 = Right 14$", finished)


@every_ghc
def test_an_action_stops_before_its_first_statement(series):
    set_, stop, arguments = debug(ordinary(series), "break launch", "run launch", "info args")
    assert "fires only at its first use" in set_
    assert marks(stop) == ["launch"] and "launched" not in stop
    assert arguments == "No arguments."


@every_ghc
@both_levels
def test_a_function_that_has_returned_is_no_caller(series, level):
    _, stop, _, _, trace = debug(
        ordinary(series, level), "break prepare", "run tidy", "break GarbageCollect", "c", "bt"
    )
    assert "Main.prepare ()" in stop and "held" not in stop
    assert "Main.countdown" in own(frames(trace))
    assert "Main.prepare" not in own(frames(trace))


def test_a_breakpoint_that_cannot_fire_says_so():
    dropped, inlined, used = debug(ordinary(), "break unused", "break rebate", "break ship")
    assert "can never fire" in dropped
    assert "can never fire" not in inlined and "GHC inlined Main.rebate" in inlined
    assert "fun-gdb" not in used


def test_finish_returns_to_library_code_if_nothing_else_waits():
    *_, finished, trace = debug(ordinary(), "break rebate", "run rebate", "finish", "bt 1")
    assert "exited" not in finished
    assert names(frames(trace)) == ["GHC.Num.(Num Int).-"]


@every_ghc
def test_until_ends_when_its_frame_returns(series):
    program = ordinary(series)
    assert walk(program, "ticks", "tick-2", f"until {program.line('tick-1')}") == "tick-2 ticks-2"


def test_the_parameter_of_a_bind_is_not_an_argument():
    program = ordinary()
    *_, arguments, others = debug(
        program, f"break {program.at('tick-2')}", "run ticks", "info args", "info locals"
    )
    assert arguments == "No arguments."
    assert "param1 = 0" in others


@every_ghc
@both_ways
def test_a_stop_in_the_collector_shows_the_paused_thread(series, way):
    program = ordinary(series, "-O1", way)
    *_, trace, fast = debug(
        program,
        *("break churn", "run threads", "delete", "break GarbageCollect", "c", "bt", "hs bt"),
    )
    shown = names(frames(trace))
    (paused,) = (number for number, name in enumerate(shown) if "paused for a collection" in name)
    assert "Main.churn" in shown[paused:] or "Main.main" in shown[paused:]
    assert names(fast_frames(fast))[paused] == shown[paused]


def test_the_frames_of_orig_thunk_info_name_thunks_after_a_collection():
    program = ordinary("9.10", "-O0", "-forig-thunk-info")
    *_, trace = debug(program, "break GarbageCollect", "run depth", "bt")
    assert frames(trace).count(("Main.depth", program.at("depth"))) == 3
    assert walk(program, "ship", "postage-1", "next") == "postage-1 postage-2"


def test_a_profiling_build_shows_its_tail_calls():
    program = ordinary("9.0", "-O0", "-prof", "-fprof-auto")
    *_, trace = debug(program, "break GarbageCollect", "run depth", "hs bt")
    centres = re.findall(r"^    (\S+) at Main.hs", trace.partition("Cost-centre")[2], re.M)
    assert centres == ["Main.bottom", "Main.viaTail", "Main.depth", "Main.main"]


def test_code_that_two_functions_share_is_not_named_after_one():
    program = haskell("shared_throw", "9.6", "-g -O1")
    for mark in ("first", "second"):
        *_, trace = debug(program, f"break {program.at(mark)}", "run", "bt 1")
        assert names(frames(trace)) == ["<merged code of Main.notHeavy or Main.notNegative>"]


@every_ghc
@both_levels
def test_a_guessed_exception_is_marked_and_never_passed_over(series, level):
    _, stop = debug(ordinary(series, level), "hs catch Closed", "run either")
    assert re.search("raises (Closed:|an exception that is inferred to be [^:]*Closed)", stop), stop


@every_ghc
@both_levels
def test_catching_by_constructor(series, level):
    _, made, _, _, other, _, _, killed, missing = debug(
        ordinary(series, level),
        *("hs catch Lost", "run made", "delete", "hs catch Lost", "run twice"),
        *("delete", "hs catch ThreadKilled", "run twice", "hs catch Absent"),
    )
    assert re.search("raises Failure: (Lost |not evaluated yet)", made), made
    assert "exited normally" in other
    assert "raises AsyncException: ThreadKilled" in killed
    assert "no exception type or constructor named Absent" in missing


@every_ghc
@both_levels
def test_raising_a_constant_again_is_not_a_rethrow(series, level):
    _, *stops = debug(ordinary(series, level), "hs catch Closed", "run twice", "c", "c")
    assert ["raises Closed" in each for each in stops] == [True, True, False]


def test_explicit_braces_read_like_layout():
    program = haskell("braces")
    _, stop, *steps, _, method = debug(
        program, "break count", "run", "next", "next", f"break {program.at('worth')}", "c"
    )
    shown = re.search("^Till.*", stop, re.M)[0]
    assert f"Main.count (till={shown})" in stop
    assert marks("\n".join(steps)) == ["count-1", "count-2"]
    assert "Main.(Worth Till).worth" in method


def test_labels_come_only_from_source_that_matches_the_binary(tmp_path):
    folder = shutil.copytree(PROGRAMS / "braces", tmp_path / "braces")
    run(ghc_command(folder, "9.6", "-g -O1 -fno-worker-wrapper"), folder)

    def shown():
        return debug(folder / "main", "break count", "run", "print arg1")[-1]

    assert shown() == "$1 = Till {clerk = 'a', coins = 10, notes = 99}"
    source = folder / "Main.hs"
    source.write_text(source.read_text().replace("coins :: !Int, notes", "notes :: !Int, coins"))
    os.utime(source, (1, 1))
    assert shown() == "$1 = Till 'a' <raw 10> <raw 99> <field order uncertain>"

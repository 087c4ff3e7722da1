"""Native `bt` and `hs bt` on every supported compiler, level and runtime."""

import re

import pytest

from tests.support.building import haskell
from tests.support.debugging import Frame, debug, fast_frames, frames, names
from tests.support.matrix import (
    both_levels,
    both_ways,
    every_ghc_and_simulated,
    every_level,
    flags,
)
from tests.support.tracing import DRIVER, traces

pytestmark = pytest.mark.gdb


def own(trace):
    """The program's own frames, with a function's neighbouring frames counted once."""
    mine = [frame for frame in trace if frame.place.partition(":")[0].endswith((".hs", "codec.c"))]
    return [f for i, f in enumerate(mine) if i == 0 or mine[i - 1].name != f.name]


@every_ghc_and_simulated
@every_level
@both_ways
def test_call_chain(series, level, way):
    shop = haskell("shop", series, flags(level, way))
    _, stop, native, fast, up, frame = debug(
        shop, "break Shop.Cart.prüfe", "run", "bt", "hs bt", "up", "frame 0"
    )
    trace = frames(native)
    assert names(own(trace)) == [
        "Shop.Cart.prüfe",
        "Shop.Cart.(Priced Item).price",
        "Shop.Cart.<+>",
        "Shop.Cart.total'.go",
        "Shop.Cart.total'",
        "Main.checkout",
        "Main.serve",
        "Main.main",
    ]
    if level == "-O0":
        assert [shop.mark_of(frame.place) for frame in own(trace)] == [
            *("prüfe", "price-call", "operator", "go-call", "total"),
            *("checkout-call", "serve-call", "main-call"),
        ]
    assert names(trace)[-2:] == ["hs_main", "main"]
    assert "??" not in native
    assert fast_frames(fast) == trace
    assert re.search(rf"Breakpoint [\d.]+, Shop.Cart.prüfe \(.*\) at {shop.at('prüfe')}", stop)
    assert frames(up) == trace[1:2]
    assert frames(frame) == trace[:1]


@every_ghc_and_simulated
@every_level
@both_ways
def test_mixed_with_c(series, level, way):
    program = haskell("ffi", series, flags(level, way))
    runs = [(f"run {mode} +RTS -A16k", "bt", "hs bt") for mode in ("safe", "unsafe", "callback")]
    outputs = debug(program, *(command for run in runs for command in run))
    callers = [
        ["Main.checkSafe", "Main.verify", "Main.main"],
        ["Main.checkUnsafe", "Main.verify", "Main.main"],
        [
            "Main.checkSafe",
            "Main.verify",
            "Main.onChannel",
            "each_channel",
            "Main.scan",
            "Main.main",
        ],
    ]
    for native, fast, expected in zip(outputs[1::3], outputs[2::3], callers, strict=True):
        trace = frames(native)
        assert trace[0] == Frame("frame_checksum", program.at("crash"))
        assert names(trace)[-2:] == ["hs_main", "main"]
        assert "??" not in native
        assert fast_frames(fast) == trace
        found = own(trace)[1:]
        if level == "-O0":
            assert names(found) == expected
            for frame in found[:-1]:
                mark = "visit" if frame.name == "each_channel" else frame.name.removeprefix("Main.")
                assert frame.place == program.at(mark)
        else:  # Code that was inlined brings its lexical callers along.
            remaining = iter(names(found))
            assert all(name in remaining for name in expected), found


@every_ghc_and_simulated
@both_levels
def test_labelled_and_big_frames(series, level):
    program = haskell("frames", series, flags(level))
    _, _, stm, _, guarded, _, wide = debug(
        program, "break bottom", "run stm 1", "bt", "run catch 1", "bt", "run wide 1", "bt"
    )
    labels = [[n for n in names(frames(t)) if re.fullmatch(r"<\w+>", n)] for t in (stm, guarded)]
    assert labels == [["<orElse>", "<catchSTM>", "<atomically>"], ["<mask>", "<catch>"]]
    assert names(own(frames(wide))) == ["Main.bottom", "Main.wide", "Main.main"]
    assert all(names(frames(trace))[-1] == "main" for trace in (stm, guarded, wide))


@every_ghc_and_simulated
@both_levels
def test_deep_stack_crosses_chunks_and_folds(series, level):
    program = haskell("frames", series, flags(level))
    _, _, native, fast, inner, outer, _, cycle = debug(
        program,
        *("break bottom", "run deep 20000", "bt", "hs bt", "hs bt 2", "hs bt -2"),
        *("run cycle 5000", "hs bt"),
    )
    trace = frames(native)
    assert names(trace).count("Main.descend") == 20000
    assert "    ... #1 repeats 19,999 more times, to #20000" in fast.splitlines()
    assert fast.splitlines()[-1] == f"#{len(trace) - 1} main at {trace[-1].place}"
    assert fast_frames(inner) == trace[:2]
    assert inner.endswith("(More stack frames follow...)")
    assert fast_frames(outer) == trace[-2:]
    assert re.search(r"#\d to #\d repeat 4,999 more times", cycle)
    assert {"Main.ping", "Main.pong", "Main.main"} <= set(names(fast_frames(cycle)))
    assert len(cycle.splitlines()) < 12


@every_ghc_and_simulated
def test_function_frame_of_a_collection(series):
    program = haskell("frames", series, flags("-O1"))
    *_, native = debug(
        program,
        *(
            "break Main.allocate",
            "run allocate 100000 +RTS -A16k",
            "delete",
            "break threadPaused",
            "continue",
            "bt",
        ),
    )
    assert "Main.allocate" in names(frames(native))
    assert names(frames(native))[-1] == "main"


def test_runtime_frames_on_request():
    program = haskell("shop")
    *_, hidden, _, shown, fast = debug(
        program, "break prüfe", "run", "bt", "set hs runtime-frames on", "bt", "hs bt"
    )
    runtime_frames = {"stg_upd_frame_info", "stg_stop_thread_info", "scheduleWaitThread"}
    assert runtime_frames.isdisjoint(names(frames(hidden)))
    assert runtime_frames <= set(names(frames(shown)))
    assert own(frames(shown)) == own(frames(hidden))
    assert fast_frames(fast) == frames(shown)


def test_fast_form_needs_no_unwinder():
    program = haskell("ffi")
    _, before, _, native, after = debug(
        program, "run callback", "hs bt", "disable unwinder global fun-gdb", "bt 9", "hs bt"
    )
    assert "each_channel" not in native
    assert "each_channel" in after
    assert after == before


@pytest.mark.parametrize(("series", "debug_flag"), [("9.0", "-g"), ("9.6", "-g3"), ("9.10", "-g3")])
def test_exact_spans(series, debug_flag):
    program = haskell("shop", series, debug_flag)
    *_, full = debug(program, "break prüfe", "run", "hs bt full symbols")
    lines = full.splitlines()
    at = next(i for i, line in enumerate(lines) if "Main.serve at" in line)
    assert re.search(rf"{program.at('serve-call')}:12-48 \[continuation\] <\w+_info>$", lines[at])
    source, marks = (line.partition("\t")[2] for line in lines[at + 1 : at + 3])
    assert source[marks.index("^") : len(marks)] == 'checkout [Item "tea" n, Item "jam" 4]'


@every_ghc_and_simulated
@both_levels
def test_callers_hold_at_every_instruction(series, level):
    """Whatever `prüfe` is doing, its callers are the same until it returns."""
    program = haskell("shop", series, flags(level))
    *_, steps = debug(
        program, "break total'", "run +RTS -V0", "delete", DRIVER, "python single_step(600)"
    )
    seen = traces(steps)
    assert len(seen) == 600
    last_inside = max(i for i, trace in enumerate(seen) if trace[0].startswith("Shop."))
    for trace in seen[:last_inside]:
        assert "??" not in trace
        assert trace[-3:] == ["Main.main", "hs_main", "main"]
        assert "Main.serve" in trace
        if trace[0] == "Shop.Cart.prüfe":
            assert trace.count("Shop.Cart.prüfe") == 1
            assert "Shop.Cart.<+>" in trace
    assert any(trace[0] == "Shop.Cart.prüfe" for trace in seen)


@every_ghc_and_simulated
@both_ways
def test_through_the_scheduler_and_a_safe_call(series, way):
    program = haskell("ffi", series, flags("-O0", way))
    outputs = debug(
        program,
        *(DRIVER, "set args safe +RTS -V0"),
        *("tbreak *StgRun", "run", "python single_step(40)"),
        *("tbreak *StgReturn", "run safe +RTS -V0 -A16k", "python single_step(15)"),
        *("tbreak checkSafe", "run", "tbreak suspendThread", "continue", "python single_step(200)"),
        *("tbreak resumeThread", "continue", "python single_step(150)"),
    )
    seen = traces("\n".join(outputs))
    assert len(seen) == 405
    for trace in seen:
        assert "??" not in trace
        assert trace[-1] == "main"
    # For a few instructions the thread is neither current nor suspended, and the trace says so.
    in_call = [trace for trace in seen if {"suspendThread", "resumeThread"} & set(trace)]
    readable = [trace for trace in in_call if "<unreadable Haskell frames>" not in trace]
    assert all("Main.verify" in trace for trace in readable)
    assert len(readable) > len(in_call) * 0.8


@every_ghc_and_simulated
def test_a_statement_that_is_followed_by_a_named_function(series):
    """No closure is made for the rest of the block, so only the place that passes it tells."""
    program = haskell("named_rest", series)
    _, _, first, _, second = debug(
        program, f"break {program.at('work')}", "run", "bt", "continue", "bt"
    )
    assert names(own(frames(first))) == ["Main.work", "Main.main"]
    assert own(frames(second))[1:] == [("Main.serve", program.at("serve"))]

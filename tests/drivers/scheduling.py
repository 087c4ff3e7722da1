"""Steps by instruction between runs of Haskell threads, and judges the backtrace at each stop.

The truth comes from Haskell code: the stack with which the last thread left, and the one with which
the next thread resumes. Run in gdb as `python survey(STOPS)`.
"""

import json
from collections import Counter

import gdb


def _frames():
    frame = gdb.newest_frame()
    while frame is not None:
        yield frame
        frame = frame.older()


def _haskell_frames():
    """The return addresses in the program's own code, and whether a thread is shown at all."""
    names = [(frame.name() or "", frame.pc()) for frame in _frames()]
    is_shown = any(name.startswith("<Haskell thread") for name, _ in names)
    is_damaged = any("unreadable" in name for name, _ in names)
    return [pc for name, pc in names if name.startswith("Main.") or is_damaged], is_shown


def _address(name):
    return int(gdb.parse_and_eval(f"(long) &{name}"))


def _run_to(address):
    thread = gdb.selected_thread().global_num
    gdb.execute(f"tbreak *{address} thread {thread}", to_string=True)
    gdb.execute("continue", to_string=True)


def survey(stops):
    leave, resume = _address("StgReturn"), _address("stg_returnToStackTop")
    counts, wrong = Counter(), []
    _run_to(resume)
    while counts["stops"] < stops:
        _run_to(_address("threadPaused"))
        last, _ = _haskell_frames()
        _run_to(leave)
        seen = []
        while gdb.newest_frame().pc() != resume and len(seen) < stops:
            seen.append((gdb.newest_frame().name(), *_haskell_frames()))
            gdb.execute("stepi", to_string=True)
        if gdb.newest_frame().pc() != resume:
            _run_to(resume)
        following, _ = _haskell_frames()
        for function, frames, is_shown in seen:
            counts["stops"] += 1
            if not (is_shown or frames):
                counts["without"] += 1
                counts[f"without in {function}"] += 1
            elif frames not in (last, following):
                wrong.append((function, len(frames), len(last), len(following)))
        counts["empty"] += not last
        counts["switches"] += 1
    print(json.dumps({**counts, "wrong": wrong}))

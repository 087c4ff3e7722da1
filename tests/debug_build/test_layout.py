"""The runtime's header, and the copies of its numbers in Python, say the same."""

import re
from pathlib import Path

from gdb_ext.haskell.recorder import probes
from gdb_ext.haskell.recorder.site_analysis import Action
from gdb_ext.haskell.rts import events, marks
from gdb_ext.haskell.rts.layout import WORD

HEADER = Path(probes.__file__).with_name("runtime") / "layout.h"
DEFINED = {
    name: int(value) for name, value in re.findall(r"(?m)^#define (\w+) +(\d+)", HEADER.read_text())
}


def test_marks():
    copied = {
        "MARK_BYTES": marks.MARK_WORDS * WORD,
        "STAGE_MASK": marks.STAGE_MASK,
        "STAGE_BUILT": marks.BUILT,
        "STAGE_APPLIED": marks.APPLIED,
        "STAGE_RUNNING": marks.RUNNING,
        "STATE_HAS_GAP": marks.HAS_GAP,
        "STATE_IS_COPY": marks.IS_COPY,
        "STATE_STEP_SHIFT": marks.STEP_SHIFT,
        "STATE_HEIGHT_SHIFT": marks.HEIGHT_SHIFT,
        "STATE_BENEATH": marks.BENEATH,
        "STATE_HAS_DROPPED": marks.HAS_DROPPED,
        "STATE_IS_TRACED": marks.IS_TRACED,
        "STATE_IS_URGENT": marks.IS_URGENT,
        "STATE_HAS_EXITED": marks.HAS_EXITED,
    }
    assert copied == {name: DEFINED[name] for name in copied}


def test_flags_of_sites():
    copied = {
        "SITE_IS_STEP": probes._IS_STEP,
        "SITE_STARTS_CALL": probes._STARTS_CALL,
        "SITE_IS_ENTRY": probes._IS_ENTRY,
        "SITE_IS_KEPT": probes._IS_KEPT,
        "SITE_TAKES_POINTER": probes._ACTION_FLAGS[Action.TAKES_POINTER],
        "SITE_MAY_ACT": probes._ACTION_FLAGS[Action.MAY_ACT],
        "SITE_IS_TRACED": marks.TRACED,
        "SITE_IS_URGENT": marks.URGENT,
        "SITE_GIVES_POINTER": marks.GIVES_POINTER,
        "SITE_RUNS_TO_POINTER": marks.RUNS_TO_POINTER,
        "SITE_RUNS_TO_UNKNOWN": marks.RUNS_TO_UNKNOWN,
        "SITE_TAKES_WORLD": probes._ACTION_FLAGS[Action.TAKES_WORLD],
    }
    assert copied == {name: DEFINED[name] for name in copied}


def test_events():
    names = "EVENT_BYTES RECORD_BYTES RECORD_COUNT CAPABILITY_BYTES RUN_COUNTS UNKNOWN_HEIGHT"
    copied = {name: getattr(events, name) for name in names.split()}
    copied |= {f"EVENT_{kind.name}": kind for kind in events.Kind}
    copied |= {"EVENT_IS_FIRST_RUN": events.IS_FIRST_RUN}
    copied |= {"EVENT_SITE": marks.MARK_SITE, "EVENT_NODE": marks.MARK_NODE}
    assert copied == {name: DEFINED[name] for name in copied}


def test_hooks():
    assert HEADER.with_name("wrapped.txt").read_text().split() == marks.HOOKED

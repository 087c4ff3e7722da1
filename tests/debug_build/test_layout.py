"""The runtime's header, and the copies of its numbers in Python, say the same."""

import re
from pathlib import Path

from gdb_ext.haskell.recorder import probes
from gdb_ext.haskell.recorder.site_analysis import Action
from gdb_ext.haskell.rts import marks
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
        "SITE_TAKES_WORLD": probes._ACTION_FLAGS[Action.TAKES_WORLD],
    }
    assert copied == {name: DEFINED[name] for name in copied}

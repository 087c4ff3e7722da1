"""A stack that takes much of the heap."""

from __future__ import annotations

from collections.abc import Iterator

from gdb_ext.haskell.heap import naming
from gdb_ext.haskell.heap.evidence import FRAMES_READ, Evidence
from gdb_ext.haskell.rts.layout import BLOCK
from gdb_ext.haskell.rts.thread_list import thread_id
from gdb_ext.model.heap_report import HeapFinding, amount


def find(evidence: Evidence) -> Iterator[HeapFinding]:
    analysis, rows = evidence.analysis, evidence.rows(naming.STACK)
    stacks = analysis.groups_of(rows, analysis.tree)
    group = max(stacks, key=lambda group: group.shallow, default=None)
    if (
        group is None
        or not evidence.matters(group.shallow)
        or group.shallow < 16 * BLOCK // 4 * group.count
    ):
        return
    thread = evidence.traced.address(evidence.nodes.parents[group.example])
    places = evidence.places([thread], FRAMES_READ).most_common(1)
    number = thread_id(evidence.traced.inspector.heap, thread)
    text = f"the stack of thread {number} takes {amount(group.shallow)}"
    text += f", and is mostly frames of {places[0][0]}." if places else "."
    cure = "make that recursion a tail call, with a strict accumulator"
    yield HeapFinding("stack", text, cure, group.retained)

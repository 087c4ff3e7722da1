"""Long chains of thunks, each of which waits for the one before."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from gdb_ext.haskell.heap.evidence import STRICTNESS, Evidence
from gdb_ext.haskell.rts.layout import WORD
from gdb_ext.haskell.values import references
from gdb_ext.haskell.values.closure import Closure
from gdb_ext.heap import array_routines
from gdb_ext.heap.graph import MAX_ROW
from gdb_ext.index.schema import Origin
from gdb_ext.model.heap_report import HeapFinding, ObjectKind, amount
from gdb_ext.model.values import Limits
from gdb_ext.render.value import show
from gdb_ext.text import listed

_LONG_CHAIN = 50
# Healthy programs build shorter chains all the time, and then evaluate them.
_LEAKING_CHAIN, _LEAKING_BYTES = 20_000, 32 << 20
_HELD_SEARCHED = 12


def find(evidence: Evidence) -> Iterator[HeapFinding]:
    analysis, engine, nodes = evidence.analysis, evidence.engine, evidence.nodes
    lazy = [row for row in analysis.totals if analysis.row(row).kind is ObjectKind.THUNK]
    if not evidence.matters(sum(analysis.totals[row][1] for row in lazy)):
        return
    is_thunk = engine.array("B", MAX_ROW + 1)
    depths, totals = analysis.array(), engine.array("q", 2)
    for row in lazy:
        is_thunk[row] = 1
    count = analysis.heap.count
    counted = engine.array("B", count, is_dense=False)
    end = engine.run(
        array_routines.deepest_run, nodes, count, is_thunk, depths, _LONG_CHAIN, counted, totals
    )
    chains, size, length = totals[0], WORD * totals[1], depths[end]
    start = engine.run(array_routines.start_of_run, nodes, end, depths)
    engine.release(depths)
    is_leak = length >= _LEAKING_CHAIN or size >= _LEAKING_BYTES  # Not what they merely point to.
    size = max(size, analysis.retained_by(start))
    if chains and evidence.matters(size):
        what = (
            f"a chain of {length:,} thunks holds"
            if chains == 1
            else f"{chains:,} chains of up to {length:,} thunks hold"
        )
        text = f"{what} {amount(size)}, as each waits for the one before."
        text += f" They are {_makers(evidence, end)}."
        path = analysis.path_to(start)
        yield HeapFinding("thunk chain", text, STRICTNESS, size, path, is_problem=is_leak)


def _makers(evidence: Evidence, node: int) -> str:
    texts: Counter[str] = Counter()
    for _ in range(_LONG_CHAIN):
        texts[_described(evidence.traced.inspector.closure(evidence.traced.address(node)))] += 1
        node = evidence.nodes.parents[node]
    return listed([text for text, _ in texts.most_common(3)])


def _described(thunk: Closure) -> str:
    """Describe a thunk. For a library's, add the nearest code of the program's that it holds."""
    pending, maker = [thunk], thunk
    for closure in islice(pending, _HELD_SEARCHED):
        place = thunk.inspector.program.place(closure.table.address)
        if place and place.origin >= Origin.PROGRAM and references.has_code(closure):
            maker = closure
            break
        pending += references.held_by(closure)
    text = show(thunk, Limits(elements=1))
    name = thunk.inspector.code_text(maker.table.address)
    return text if name in text else f"{text} with code of{name}"

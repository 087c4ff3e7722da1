"""Stable pointers that are never freed."""

from __future__ import annotations

from collections.abc import Iterator

from gdb_ext.haskell.heap.evidence import Evidence
from gdb_ext.haskell.heap.roots import STABLE_POINTERS
from gdb_ext.model.heap_report import HeapFinding, amount

_MANY = 1000


def find(evidence: Evidence) -> Iterator[HeapFinding]:
    analysis, count = evidence.analysis, len(evidence.traced.finder.stable)
    node = evidence.traced.root_node(STABLE_POINTERS)
    if count >= _MANY:
        size = analysis.retained_by(node)
        group = next(child for child in analysis.tree.children if child.example == node)
        names = " and ".join(analysis.row(row).name for row in analysis.contents(group))
        text = f"{count:,} stable pointers hold {amount(size)}"
        text += f", mostly {names}." if names else "."
        cure = "call freeStablePtr for each, or freeHaskellFunPtr for each callback"
        yield HeapFinding("stable pointers", text, cure, size)

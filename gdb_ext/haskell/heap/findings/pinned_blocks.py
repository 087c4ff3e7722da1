"""Pinned blocks that a few small objects keep from being freed."""

from __future__ import annotations

from collections.abc import Iterator

from gdb_ext.haskell.heap import naming, tracing
from gdb_ext.haskell.heap.evidence import Evidence
from gdb_ext.haskell.rts.layout import BLOCK, WORD
from gdb_ext.model.heap_report import HeapFinding, ObjectKind, amount


def find(evidence: Evidence) -> Iterator[HeapFinding]:
    engine, space = evidence.engine, evidence.traced.snapshot.space
    for row in evidence.rows(naming.BYTES):
        live = engine.array("i", space.heap_words * WORD // BLOCK + 1)
        totals = engine.array("q", 2)
        example = engine.run(
            tracing.survey_pinned,
            space,
            evidence.nodes,
            evidence.analysis.heap.count,
            row,
            live,
            totals,
        )
        size = BLOCK * totals[0]
        if evidence.matters(size):
            text = (
                f"{amount(size)} is in {totals[0]:,} pinned blocks that are nearly empty. "
                f"The {amount(WORD * totals[1])} that lives in them keeps them from being freed"
            )
            cure = "keep small, long-lived ByteStrings as ShortByteString, which is not pinned"
            yield HeapFinding(
                "pinned blocks",
                f"{text}{_owner(evidence, example)}.",
                cure,
                size,
                evidence.analysis.path_to(example),
            )


def _owner(evidence: Evidence, node: int) -> str:
    """Name the nearest constructor above some bytes that is no part of a ForeignPtr."""
    for _ in range(3):
        node = evidence.nodes.parents[node]
        number = evidence.nodes.rows[node]
        row = evidence.analysis.row(number) if number else None
        if row and row.kind is ObjectKind.CONSTRUCTOR and not row.name.startswith("GHC.ForeignPtr"):
            places = evidence.analysis.heap.made_in(number)
            made = places and f", which the program's code makes in {places}"
            return f". It belongs to {row.name}{made}"
    return ""

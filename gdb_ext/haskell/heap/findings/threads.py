"""Threads that pile up."""

from __future__ import annotations

from collections.abc import Iterator

from gdb_ext.haskell.heap import naming
from gdb_ext.haskell.heap.evidence import Evidence
from gdb_ext.model.heap_report import HeapFinding, amount

_MANY = 1000
_SAMPLED = 50


def find(evidence: Evidence) -> Iterator[HeapFinding]:
    analysis, threads = evidence.analysis, evidence.traced.finder.threads
    rows = evidence.rows(naming.THREAD)
    size = sum(group.retained for group in analysis.groups_of(rows, analysis.tree))
    if len(threads) >= _MANY and evidence.matters(size):
        places = evidence.places(threads[:: len(threads) // _SAMPLED], 1).most_common(1)
        where = f" Most of those that were looked at are in {places[0][0]}." if places else ""
        cure = "see in `fun-inspect stacks` what they wait for; end them, or bound their number"
        yield HeapFinding(
            "threads", f"{len(threads):,} threads hold {amount(size)}.{where}", cure, size
        )

"""Copies and traces a heap, and does so once more if the first try finds damage."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from gdb_ext.heap.access import HeapAccess
from gdb_ext.heap.analysis import Analysis
from gdb_ext.heap.engines import Engine
from gdb_ext.heap.reporting import report_on
from gdb_ext.model.heap_report import Footprint, HeapReport, amount
from gdb_ext.model.values import Value
from gdb_ext.render.progress import announced
from gdb_ext.targets.heap_copy import HeapCopy


class HeapSurvey(NamedTuple):
    analysis: Analysis
    access: HeapAccess
    footprint: Footprint
    problems: list[str]

    def report(self, only_census: bool = False) -> HeapReport:
        access = None if only_census else self.access
        return report_on(self.analysis, access, self.footprint, self.problems)


def survey(
    engine: Engine,
    access: HeapAccess,
    take: Callable[[bool], HeapCopy],
    say: Callable[[str], object],
    wanted: Value | None = None,
) -> HeapSurvey:
    """Return the traced heap. `take(is_thorough)` copies it, thoroughly only on the second try."""
    for is_thorough in (False, True):
        snapshot, os_threads, trust, footprint = take(is_thorough)
        with announced(f"tracing {amount(footprint.heap)}", say):
            heap = access.trace(engine, snapshot, os_threads, wanted)
        if is_thorough or trust.is_broken or not heap.damaged:
            break
        engine.release(snapshot.space.words, *heap.nodes)
    doubts = [trust.doubt] if trust.is_broken or (trust.doubt and heap.damaged) else []
    return HeapSurvey(Analysis(engine, snapshot, heap), access, footprint, doubts)

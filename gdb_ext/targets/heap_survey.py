"""Copies and traces a heap, and does so once more if the first try finds damage."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from gdb_ext.heap.access import HeapAccess
from gdb_ext.heap.analysis import Analysis
from gdb_ext.heap.engines import Engine
from gdb_ext.heap.outside.accounting import account
from gdb_ext.heap.reporting import report_on, with_outside
from gdb_ext.model.heap_report import HeapReport, amount
from gdb_ext.model.values import Value
from gdb_ext.render.progress import announced
from gdb_ext.targets.heap_copy import HeapCopy


class HeapSurvey(NamedTuple):
    analysis: Analysis
    access: HeapAccess
    copy: HeapCopy
    problems: list[str]

    def report(self, only_census: bool, allocations_command: str) -> HeapReport:
        """Return the report, which may advise the command that traces allocations."""
        snapshot, os_threads, _, footprint, space = self.copy
        if only_census:
            return report_on(self.analysis, None, footprint, self.problems)
        outside = account(space, snapshot, self.analysis, os_threads)
        report = report_on(self.analysis, self.access, footprint, self.problems)
        return with_outside(report, outside, allocations_command)


def survey(
    engine: Engine,
    access: HeapAccess,
    take: Callable[[bool], HeapCopy],
    say: Callable[[str], object],
    wanted: Value | None = None,
) -> HeapSurvey:
    """Return the traced heap. `take(is_thorough)` copies it, thoroughly only on the second try."""
    for is_thorough in (False, True):
        copy = take(is_thorough)
        snapshot, os_threads, trust, footprint, _ = copy
        with announced(f"tracing {amount(footprint.heap)}", say):
            heap = access.trace(engine, snapshot, os_threads, wanted)
        if is_thorough or trust.is_broken or not heap.damaged:
            break
        engine.release(snapshot.space.words, *heap.nodes)
    doubts = [trust.doubt] if trust.is_broken or (trust.doubt and heap.damaged) else []
    return HeapSurvey(Analysis(engine, snapshot, heap), access, copy, doubts)

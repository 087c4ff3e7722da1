"""Lays the known stretches of code side by side, and makes a routine of each gap between them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gdb_ext.haskell.names import demangle
from gdb_ext.haskell.names.labels import UNKNOWN_CODE, code_in
from gdb_ext.index.builder import Routine
from gdb_ext.index.schema import Origin

_PACKAGE_ORIGINS: dict[str | None, Origin] = {"rts": Origin.RUNTIME, "": Origin.PROGRAM}
# Anything less between two routines is just padding and the second one's info table.
SMALLEST_GAP = 32


class Extent(NamedTuple):
    """A range of code whose owner is known; C code has no routine."""

    start: int
    end: int
    routine: Routine | None = None
    package: str | None = None
    module: str = ""
    leading: Sequence[Routine] = ()  # The routines that lead up to `routine` without a gap.


def fill_gaps(extents: list[Extent], runtime_after: int) -> Iterator[Routine]:
    """Yield the routines of sorted extents without overlaps, and a routine for each gap.

    The first and the last extent only mark the bounds.
    """
    before = extents[0]
    pending: Routine | None = None
    for extent in extents[1:]:
        if pending is not None:
            if extent.start <= pending.entry and extent is not extents[-1]:
                continue
            gap = extent.start - pending.end
            if gap < 0:
                pending.line_ranges = [
                    line_range for line_range in pending.line_ranges if line_range[0] < extent.start
                ]
            if gap < 0 or (gap < SMALLEST_GAP and extent.routine is not None):
                pending.end = extent.start
            yield from before.leading
            yield pending
        elif extent.routine is None and extent.end <= before.end:
            continue  # This extent is within the previous C function.
        reached = pending.end if pending is not None else before.end
        if extent.start - reached >= SMALLEST_GAP:
            yield _gap(reached, before, extent, is_runtime=reached > runtime_after)
        before, pending = extent, extent.routine


def _gap(start: int, before: Extent, after: Extent, is_runtime: bool) -> Routine:
    """Return a routine for code without symbols.

    The routine is named only after its module or package, whose code the linker keeps together.
    """
    package = before.package if before.package == after.package else None
    if is_runtime:
        package = "rts"
    if package is not None and before.module and before.module == after.module:
        name = code_in(demangle.familiar_module(before.module))
    else:
        name = code_in(f"package {package}") if package else UNKNOWN_CODE
    routine = Routine(start, start, after.start, _PACKAGE_ORIGINS.get(package, Origin.LIBRARY))
    routine.line_ranges.append((start, name, 0, 0))
    if before.routine and after.routine and before.routine.group == after.routine.group:
        routine.group = before.routine.group
    return routine

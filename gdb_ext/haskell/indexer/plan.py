"""Cuts a binary's code into parts, without reading the debug data of any procedure.

A module with debug data gets a part of its own, unless the linker has mixed it with others. The
remaining code is cut between modules, by its symbols.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

from gdb_ext.binary import dwarf_units as dwarf
from gdb_ext.binary.elf import SHF_EXECINSTR
from gdb_ext.haskell.indexer.binary import Binary
from gdb_ext.haskell.indexer.folded_code import unfolded_ranges
from gdb_ext.haskell.indexer.other_code import Kind, Stretch
from gdb_ext.haskell.indexer.records import ModuleRecord
from gdb_ext.haskell.indexer.unit_headers import Header, package_of_unit

_SMALLEST_TABLE = 16


@dataclass
class PartPlan:
    """What goes into one part. A module that has no code gets a plan with an empty range."""

    start: int
    package: str | None = None  # Of the routine that starts it; None at the start of a section.
    end: int = 0
    following: str | None = None  # Likewise, for the next part.
    section_end: int = 0
    headers: list[Header] = field(default_factory=list)
    probed: list[ModuleRecord] = field(default_factory=list)
    stretches: list[Stretch] = field(default_factory=list)
    folded: Container[int] = ()  # The entries of folded procedures, anywhere in the binary.

    @property
    def code(self) -> range:
        return range(self.start, self.end)

    @property
    def has_modules(self) -> bool:
        return bool(self.headers or self.probed)


class _Module(NamedTuple):
    start: int  # Of its first routine; zero if it has no code.
    last: int  # An address in its last routine.
    package: str
    debug_data: Header | ModuleRecord


def plan_parts(binary: Binary) -> list[PartPlan]:
    """Return the parts in order of address, and then the modules that have no code."""
    stretches = list(binary.other_code.stretches)
    listed = dwarf.listed_ranges(binary.debug) if binary.headers else {}
    if binary.symbols.sharers or any(header.unit.offset not in listed for header in binary.headers):
        listed, folded = unfolded_ranges(binary)
        stretches += folded
    modules = [_of_unit(binary, header, listed[header.unit.offset]) for header in binary.headers]
    modules += (_of_probed(binary, record) for record in binary.records.probed)
    modules.sort(key=attrgetter("start"))
    stretches.sort()
    barred = {stretch.start + is_folded(stretch) for stretch in stretches}.union(binary.mapped)
    c_starts = [stretch.start for stretch in stretches if stretch.kind is Kind.C_WITH_ROWS]
    plans: list[PartPlan] = []
    for code in _text_sections(binary):
        inside = [module for module in modules if module.start in code]
        modules = [module for module in modules if module.start not in code]
        plans += _of_section(binary, code, inside, c_starts, barred)
    starts = [stretch.start for stretch in stretches]
    for plan in plans:
        plan.stretches = stretches[bisect_left(starts, plan.start) : bisect_left(starts, plan.end)]
    for module in modules:
        plans.append(PartPlan(0))
        _add(plans[-1], module)
    entries = {stretch.start + 1 for stretch in stretches if is_folded(stretch)}
    for plan in plans:
        plan.folded = entries
    return plans


def is_folded(stretch: Stretch) -> bool:
    return stretch.kind in (Kind.FOLDED_OWN, Kind.FOLDED_LIBRARY)


def _text_sections(binary: Binary) -> Iterator[range]:
    """Yield each section's range, with the byte before it, at which a routine may start."""
    reached = 1
    for section in sorted(binary.image.elf.all_sections, key=attrgetter("address")):
        if section.flags & SHF_EXECINSTR and section.name.startswith(".text"):
            start, end = max(section.address - 1, reached), section.address + section.size
            if start < end < 1 << 62:
                reached = end
                yield range(start, end)


def _of_unit(binary: Binary, header: Header, ranges: list[tuple[int, int]]) -> _Module:
    # The gold linker leaves discarded code in the debug data, just above address zero.
    live = [extent for extent in ranges if binary.code.start - 1 <= extent[0] < binary.code.end]
    if not live:
        return _Module(0, 0, header.package, header)
    low = min(live)[0]
    is_early = (low + 1) % binary.alignment == 0  # Since 9.2, a range starts before its entry.
    last = max(end for _, end in live) - 1
    return _Module(low + is_early - 1, last, header.package, header)


def _of_probed(binary: Binary, record: ModuleRecord) -> _Module:
    stubs, *bounds = record.addresses or (0,)
    code = range(binary.code.start, binary.code.end)
    pairs = zip(bounds[::2], bounds[1::2], strict=False)
    starts = [entry - 1 for entry, end in pairs if entry < end and entry in code]
    if record.label.has_sites and stubs in code:
        starts.append(stubs)
    package = package_of_unit(record.label.unit)
    return _Module(min(starts, default=0), max(starts, default=0) + 1, package, record)


def _add(plan: PartPlan, module: _Module) -> None:
    if isinstance(module.debug_data, Header):
        plan.headers.append(module.debug_data)
    else:
        plan.probed.append(module.debug_data)


def _of_section(
    binary: Binary, code: range, modules: list[_Module], c_starts: list[int], barred: set[int]
) -> list[PartPlan]:
    plans, reached = [PartPlan(code.start)], code.start

    def cut_until(end: int) -> None:
        for entry, package in binary.symbols.cuts(reached + 1, end, c_starts, barred):
            plans.append(PartPlan(entry - 1, package))

    for module in modules:
        if module.start > reached:
            cut_until(module.start)
            plans.append(PartPlan(module.start, module.package))
        _add(plans[-1], module)
        reached = max(reached, module.last)
    cut_until(code.stop)
    for plan, following in zip(plans, [*plans[1:], PartPlan(code.stop)], strict=True):
        plan.end, plan.following, plan.section_end = following.start, following.package, code.stop
        # The order of modules changes from link to link. A part must not depend on the size of
        # the next one's first info table, so it ends as though that were of the smallest kind.
        entry = following.start + 1
        if following.package is not None and not entry % binary.alignment:
            plan.end = max(binary.table_start(entry) + _SMALLEST_TABLE - 1, plan.start + 1)
    return plans

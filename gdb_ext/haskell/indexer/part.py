"""Builds one part of the index, from the debug data, symbols and other stretches in its range."""

from __future__ import annotations

from collections.abc import Iterator
from operator import attrgetter, itemgetter
from typing import TYPE_CHECKING

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.index_schema import (
    ADDRESS_COLUMNS,
    Continuations,
    MappedSpans,
    ProbeSites,
    Procedures,
    UnplacedCalls,
)
from gdb_ext.haskell.indexer.binary import Binary
from gdb_ext.haskell.indexer.code_symbols import Symbols
from gdb_ext.haskell.indexer.contents import PartContents
from gdb_ext.haskell.indexer.gaps import Extent, fill_gaps
from gdb_ext.haskell.indexer.mapped_code import MappedCode
from gdb_ext.haskell.indexer.other_code import Kind, Stretch
from gdb_ext.haskell.indexer.plan import PartPlan, is_folded
from gdb_ext.haskell.indexer.summary import ModuleSummary, PartSummary
from gdb_ext.haskell.indexer.symbol_table import SymbolReader, named_c_extent, runtime_extent
from gdb_ext.haskell.indexer.targets import Claims, joined
from gdb_ext.haskell.names import demangle
from gdb_ext.haskell.names.frameworks import LANDMARK
from gdb_ext.haskell.names.labels import FAILURE_TARGET, TYPED_TYPE
from gdb_ext.index.builder import Routine
from gdb_ext.index.reuse import Inquiry
from gdb_ext.index.schema import Origin

if TYPE_CHECKING:
    from gdb_ext.haskell.indexer.records import ModuleRecord
    from gdb_ext.haskell.indexer.unit_headers import Header

_ORIGINS = {
    Kind.FOLDED_OWN: Origin.PROGRAM,
    Kind.FOLDED_LIBRARY: Origin.LIBRARY,
    Kind.RUNTIME_PC: Origin.RUNTIME,
    Kind.FOREIGN_PC: Origin.FOREIGN,
}


class PartIndexer(PartContents):
    def __init__(self, binary: Binary, plan: PartPlan, symbols: Symbols, inquiry: Inquiry) -> None:
        super().__init__(binary, plan, inquiry)
        self.extents += map(_folded_extent, filter(is_folded, plan.stretches))
        if plan.headers or symbols.addresses:
            last = plan.end if plan.headers else symbols.addresses[-1]
            binary.code.hold(plan.start if plan.headers else symbols.addresses[0], last)
        c_starts = {stretch.start for stretch in plan.stretches if stretch.kind is Kind.C_WITH_ROWS}
        self.symbols = SymbolReader(binary, symbols, c_starts, inquiry)

    def build(self) -> tuple[bytes, PartSummary]:
        plan, out, files = self.plan, self.out, self.binary.sources.files
        units = [self._add_unit(header, number) for number, header in enumerate(plan.headers)]
        probed = list(map(self._add_probed, plan.probed))
        if entries := self.binary.mapped_between(plan.start, plan.end):
            mapped = MappedCode(self.binary, entries, self.symbols, self.inquiry)
            self.extents += list(mapped.extents(self.extents, plan.end))
            self.span_ends = mapped.span_ends | self.span_ends
        routines = sorted([*self._routines(), *self._synthetic_pcs()], key=attrgetter("start"))
        claims = self._add_targets(routines)
        self._add_columns()
        out.type_names.add(TYPED_TYPE)
        data = out.finish(plan.start, routines, files, Procedures._fields, ADDRESS_COLUMNS)
        origins = set(map(attrgetter("origin"), routines))
        return data, PartSummary(
            units=units,
            probed=probed,
            claims=claims[:],
            type_names=sorted(out.type_names),
            stop_count=len(out.stops),
            has_lines=any(routine.group >= 0 for routine in routines),
            has_own_code=any(origin >= Origin.PROGRAM for origin in origins),
            has_source=Origin.SOURCE in origins,
        )

    def _add_unit(self, header: Header, number: int) -> ModuleSummary | str:
        """Index a unit, or return how its debug data is damaged."""
        from gdb_ext.haskell.indexer.module import add_unit

        self.unit_references.append([])
        try:
            return add_unit(self, header, number)
        except BadDataError as error:
            return str(error)

    def _add_probed(self, record: ModuleRecord) -> ModuleSummary | str:
        from gdb_ext.haskell.indexer.probed_modules import add_probed

        try:
            return add_probed(self, record)
        except BadDataError as error:
            return str(error)

    def _stretches(self, *kinds: Kind) -> Iterator[Stretch]:
        return (stretch for stretch in self.plan.stretches if stretch.kind in kinds)

    def _routines(self) -> Iterator[Routine]:
        plan, stretches = self.plan, self._stretches
        # The sort is stable, so at one address the extent that is listed first wins.
        extents = [
            *self.extents,
            *(named_c_extent(name, at, end) for at, _, end, name in stretches(Kind.RECOGNISED_C)),
            *self.symbols.wrappers,
            *(Extent(at, end) for at, _, end, _ in stretches(Kind.C_WITH_ROWS, Kind.OTHER_C)),
            *self.symbols.extents,
            *(runtime_extent(name, at, end) for at, _, end, name in stretches(Kind.RECOGNISED_CMM)),
        ]
        inside = sorted(
            (extent for extent in extents if extent.start in plan.code), key=itemgetter(0)
        )
        # A section's part starts a byte before the section.
        first = plan.start + (plan.package is None)
        following = Extent(plan.end, plan.end)
        if plan.following is not None:
            unknown = Routine(plan.end, plan.end, plan.end, Origin.LIBRARY)
            following = Extent(plan.end, plan.end, unknown, plan.following)
        runtime_after = self.binary.runtime.after or plan.section_end
        return fill_gaps([Extent(first, first), *inside, following], runtime_after)

    def _synthetic_pcs(self) -> Iterator[Routine]:
        for start, kind, end, name in self._stretches(Kind.RUNTIME_PC, Kind.FOREIGN_PC):
            routine = Routine(start, start, end, _ORIGINS[kind])
            routine.line_ranges.append((start, name, 0, 0))
            yield routine

    def _add_targets(self, routines: list[Routine]) -> Claims:
        """Add every target that the part lays claim to. targets.py has the terms."""
        out, aliases = self.out, self.aliases
        out.targets += [(start, name) for start, _, _, name in self._stretches(Kind.TARGET)]
        out.targets += [(at, FAILURE_TARGET) for at in self.symbols.matching(LANDMARK)]
        certain = {name: addresses for name, addresses in self.targets.items() if addresses}
        lost = [(name, sorted(aliases[name])) for name in sorted(self.targets.keys() - certain)]
        short = set()
        for name, addresses in certain.items():
            if _is_breakable(name):
                short |= aliases[name]
                for address in addresses:
                    out.targets.append((address, name))
                    out.conditional_targets += [(address, alias, alias) for alias in aliases[name]]
        by_symbol, symbol_aliases = set(), set()
        for routine in routines:
            if (stop := self.symbols.targets.get(routine.entry)) is None:
                continue
            name = routine.line_ranges[0][1]
            if name in certain or name in short or not _is_breakable(name):
                continue
            by_symbol.add(name)
            out.conditional_targets.append((stop, name, name))
            for alias in aliases.get(name, set()) | _bare_alias(routine, name):
                symbol_aliases.add((name, alias))
                out.conditional_targets.append((stop, alias, name))
        return Claims(
            joined(certain), joined(short), joined(by_symbol), sorted(symbol_aliases), lost
        )

    def _add_columns(self) -> None:
        actions: dict[int, int] = {}
        for entry, action in self.continuations:
            # A closure that follows two different actions cannot tell us which one is running.
            actions[entry] = 0 if entry in actions else action
        for kind, rows in (
            (Continuations, [pair for pair in actions.items() if pair[1]]),
            (MappedSpans, self.span_ends.items()),
            (ProbeSites, self.sites),
            (UnplacedCalls, [(address,) for address in self.unplaced]),
        ):
            self.out.add_fields(sorted(rows), *kind._fields)


def _is_breakable(name: str) -> bool:
    return not name.startswith(("<", ":"))


def _bare_alias(routine: Routine, name: str) -> set[str]:
    """Return the short name of the program's own binding, which is known by its symbol."""
    symbol = demangle.parse_symbol(routine.symbol) if routine.origin >= Origin.PROGRAM else None
    if symbol is None:
        return set()
    return {demangle.bare_name(name.removeprefix(demangle.qualified(symbol.module, "")))}


def _folded_extent(stretch: Stretch) -> Extent:
    routine = Routine(stretch.start, stretch.start + 1, stretch.end, _ORIGINS[stretch.kind])
    routine.line_ranges.append((stretch.start, stretch.name, 0, 0))
    return Extent(routine.start, routine.end, routine)

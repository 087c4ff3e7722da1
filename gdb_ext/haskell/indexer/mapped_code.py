"""Routines for the code that has an info table map, but no debug data.

The map lists every table of a module. A procedure starts at each table that is not a frame's, and
has the frames' tables within it.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence

from gdb_ext.binary.dwarf_lines import position
from gdb_ext.haskell.indexer.binary import Binary
from gdb_ext.haskell.indexer.gaps import Extent
from gdb_ext.haskell.indexer.source_files import mapped_file
from gdb_ext.haskell.indexer.symbol_table import SymbolReader
from gdb_ext.haskell.indexer.unit_headers import is_library
from gdb_ext.haskell.names import demangle
from gdb_ext.haskell.names.labels import code_in
from gdb_ext.haskell.rts.info_table_map import Provenance
from gdb_ext.haskell.rts.layout import CONSTRUCTORS, FRAMES
from gdb_ext.index.builder import Routine
from gdb_ext.index.reuse import Inquiry
from gdb_ext.index.schema import Origin

_MAX_CODE = 1 << 16  # After a procedure's last table.


class MappedCode:
    def __init__(
        self,
        binary: Binary,
        entries: Mapping[int, Provenance],
        symbols: SymbolReader,
        inquiry: Inquiry,
    ) -> None:
        self._entries = entries
        self._code = binary.code
        self._files = binary.sources.numbers
        self._symbols = symbols
        self._inquiry = inquiry
        self.span_ends: dict[int, int] = {}

    def extents(self, known: Sequence[Extent], end: int) -> Iterator[Extent]:
        """Yield the routines that lie outside the `known` ones, in a part that ends at `end`."""
        covered = sorted(extent[:2] for extent in known)
        groups: list[list[int]] = []
        for table in sorted(self._entries):
            number = bisect_right(covered, (table, 0))
            if number and table < covered[number - 1][1]:
                continue
            if self._code.closure_type(table) not in FRAMES:
                groups.append([table])
            elif groups and self._entries[groups[-1][0]].module == self._entries[table].module:
                groups[-1].append(table)
        for tables, following in zip(groups, [*groups[1:], [end + 1]], strict=False):
            if self._code.closure_type(tables[0]) not in CONSTRUCTORS:
                yield self._extent(tables, min(following[0] - 1, tables[-1] + _MAX_CODE))

    def _extent(self, tables: list[int], limit: int) -> Extent:
        entry, *returns = tables
        provenance = self._entries[entry]
        symbol, name = self._symbols.named_at(entry)
        if not name or (provenance.label and provenance.span):
            name = self._name(provenance)
        origin = Origin.LIBRARY if is_library(provenance.unit) else Origin.PROGRAM
        end = max(self._code.end_of_code(tables[-1], limit), tables[-1] + 1)
        routine = Routine(entry - 1, entry, end, origin, symbol)
        self._add_line_range(routine, entry - 1, name, provenance)
        for table in returns:
            call = self._entries[table]
            self._add_line_range(routine, table - 1, self._name(call) if call.label else name, call)
            self._add_line_range(routine, table, name, provenance)
        package = provenance.unit if origin is Origin.LIBRARY else ""
        return Extent(routine.start, end, routine, package, provenance.module)

    def _name(self, entry: Provenance) -> str:
        if not entry.label:
            return code_in(demangle.familiar_module(entry.module))
        # Inlined code has the file and the binding that it came from, but not the module.
        module = self._inquiry.ask("mapped module", entry.file)
        return demangle.qualified(module, demangle.binding_name(entry.label))

    def _add_line_range(self, routine: Routine, address: int, name: str, entry: Provenance) -> None:
        start = 0
        if entry.file and (bounds := entry.bounds):
            file = self._files[mapped_file(entry.file)]
            start = position(file, *bounds[:2])
            self.span_ends[address] = position(0, bounds[2], bounds[3] + 1)
            if routine.group < 0:
                routine.group = file
        routine.line_ranges.append((address, name, start, 0))

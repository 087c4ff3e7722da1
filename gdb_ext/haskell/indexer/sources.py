"""Finds and parses the source files that match one unit's debug data.

Whatever this looks at outside the unit goes through an inquiry: see index/reuse.py.
"""

from __future__ import annotations

from functools import cache

from gdb_ext.binary.dwarf_lines import FILE_SHIFT
from gdb_ext.haskell.indexer.binary import Binary
from gdb_ext.haskell.indexer.block_names import source_fits
from gdb_ext.haskell.indexer.blocks import Unit
from gdb_ext.haskell.indexer.line_ranges.mentions import Callee
from gdb_ext.haskell.indexer.records import ModuleRecord
from gdb_ext.haskell.indexer.unit_headers import Header
from gdb_ext.haskell.names import demangle
from gdb_ext.haskell.readers.recorded_bindings import RecordedBindings
from gdb_ext.haskell.source.parsed import ParsedSource
from gdb_ext.index.reuse import Inquiry


class UnitSources:
    def __init__(self, binary: Binary, header: Header, inquiry: Inquiry) -> None:
        self.own_file = binary.sources.numbers[header.file]
        self.paths: dict[int, str] = {}  # Where each parsed file was found.
        self.doubtful: list[str] = []  # As in `ModuleSummary`.
        # The files that are newer than the binary, and agree with it only as far as it can tell.
        self.unchecked: set[int] = set()
        self.file_number = cache(self._file_number)
        self.callee_at = cache(self._callee_at)
        self._binary = binary
        self._files = binary.sources
        self._directory = header.file.directory
        self._inquiry = inquiry
        inquiry.ask("file", header.file.name, self._directory)

    def _file_number(self, name: str) -> int:
        self._inquiry.ask("file", name, self._directory)
        return self._files.number_of(name, self._directory)

    def parse_files(
        self, unit: Unit, unit_record: ModuleRecord | None
    ) -> tuple[dict[int, ParsedSource], dict[int, RecordedBindings]]:
        """Return each of a unit's files parsed or, failing that, its recorded bindings."""
        parsed_files, recorded = {}, {}
        files = {self.own_file}
        for procedure in unit.procedures:
            files.update(block.position >> FILE_SHIFT for block in procedure.blocks)
        for file in sorted(files & self._files.modules.keys()):
            record = unit_record if unit_record and file == self.own_file else self._record_of(file)
            if record and record.parsed_source:
                parsed_files[file] = record.parsed_source
            elif parsed := self._parse_file(file, unit, record):
                parsed_files[file] = parsed
            elif record:
                recorded[file] = record.bindings
        return parsed_files, recorded

    def _callee_at(self, address: int) -> Callee:
        """Return the function at an address, if the source of its module is here."""
        symbol = demangle.parse_symbol(self._binary.symbols.procedure_at(address))
        # A numbered piece may serve other functions too.
        if symbol is None or symbol.name[-1:].isdigit():
            return Callee()
        module = symbol.package, symbol.module
        if self._binary.answer(("callee module", *module)) is None:
            self._inquiry.ask("callee module", *module)
            return Callee()
        # Most edits of that module leave the answer as it is.
        found = self._inquiry.ask_costly(
            ("callees", *module, symbol.name), unless_same=("callee module", *module)
        )
        return next((Callee(name, frozenset(callers)) for name, callers in found), Callee())

    def _record_of(self, number: int) -> ModuleRecord | None:
        file = self._files.files[number]
        self._inquiry.ask("record", file[:])
        return self._files.record_of(file)

    def _parse_file(
        self, number: int, unit: Unit, record: ModuleRecord | None
    ) -> ParsedSource | None:
        file, tried = self._files.files[number], 0
        while candidate := self._inquiry.ask("source", file[:], tried):
            path, _, is_newer = candidate
            raw, parsed = self._files.contents(path), self._files.parsed(path)
            if raw and parsed:
                if record:
                    fits = record.was_compiled_from(path, raw)
                else:  # Inlined code has too few positions to check a changed source against.
                    is_checkable = number == self.own_file or not is_newer
                    fits = is_checkable and source_fits(parsed, unit, number, is_newer)
                if fits:
                    self.paths[number] = path
                    if is_newer and not record:
                        self.unchecked.add(number)
                        self.doubtful.append(path)
                    return parsed
            self.doubtful.append(path)
            tried += 1
        return None

"""Numbers the source files of a binary, and finds and parses those that match its debug data."""

from __future__ import annotations

import contextlib
import os
from collections import defaultdict
from collections.abc import Container
from functools import cached_property

from gdb_ext.binary import dwarf_units as dwarf
from gdb_ext.binary.dwarf_lines import (
    FILE_SHIFT,
    read_file_names,
)
from gdb_ext.binary.elf import SYMBOL, string_at
from gdb_ext.errors import BadDataError
from gdb_ext.haskell.indexer.block_names import source_fits
from gdb_ext.haskell.indexer.blocks import Unit
from gdb_ext.haskell.indexer.line_ranges.mentions import Callee, Mentions
from gdb_ext.haskell.indexer.records import ModuleRecord, Records
from gdb_ext.haskell.indexer.unit_headers import Header
from gdb_ext.haskell.names import demangle
from gdb_ext.haskell.readers.ghc_paths import LineTablePaths
from gdb_ext.haskell.readers.recorded_bindings import RecordedBindings
from gdb_ext.haskell.source.parsed import ParsedSource, parse_source
from gdb_ext.index.schema import SourceFile
from gdb_ext.model.image import Image


class UnitSources:
    def __init__(
        self, image: Image, headers: list[Header], records: Records, classes: Container[str]
    ) -> None:
        self.files: dict[SourceFile, int] = {SourceFile("", ""): 0}  # The number of each file.
        self.modules: dict[int, str] = {}  # The module of each file that has a unit.
        self.paths: dict[int, str] = {}  # Where each parsed file was found.
        self._image = image
        self._debug = image.debug
        self._records = records
        self._classes = classes
        self._line_table_paths = LineTablePaths(
            (header.unit.text(dwarf.AT_NAME), header.file.directory) for header in headers
        )
        self._module_files = {(header.package, header.module): header.file for header in headers}
        self._callees: dict[int, Callee] = {}
        self._mentions: dict[int, Mentions | None] = {}
        self._by_name: dict[str, list[SourceFile]] = defaultdict(list)
        self._parsed: dict[str, ParsedSource | None] = {}  # By path.
        for header in headers:
            self.modules[self.files.setdefault(header.file, len(self.files))] = header.module
            self._by_name[header.file.name].append(header.file)
        for header in headers:
            lines_at = header.unit.number(dwarf.AT_STMT_LIST) or 0
            with contextlib.suppress(BadDataError):  # Reading the unit reports the damage.
                for name in read_file_names(image.debug, lines_at):
                    self.files.setdefault(self._locate(name, header.file), len(self.files))
        self._file_list = list(self.files)

    def file_number(self, name: str, header: Header) -> int:
        """Return the number of a file that a unit names; zero if no line table has the file."""
        return self.files.get(self._locate(name, header.file), 0)

    def _locate(self, name: str, unit_file: SourceFile) -> SourceFile:
        """Find a source file.

        Code inlined from another package names it relative to that package.
        """
        file = SourceFile(
            self._line_table_paths.real(name, unit_file.directory), unit_file.directory
        )
        known = self._by_name.get(file.name, ())
        return known[0] if known and file not in known else file

    def parse_files(
        self, unit: Unit, unit_file: int, unit_record: ModuleRecord | None, unusable: list[str]
    ) -> tuple[dict[int, ParsedSource], dict[int, RecordedBindings]]:
        """Return each of a unit's files parsed or, failing that, its recorded bindings.

        The paths that are missing, or do not match, are added to `unusable`.
        """
        parsed_files, recorded = {}, {}
        files = {unit_file}
        for procedure in unit.procedures:
            files.update(block.position >> FILE_SHIFT for block in procedure.blocks)
        for file in files & self.modules.keys():
            record = unit_record if unit_record and file == unit_file else self._record_of(file)
            if record and record.parsed_source:
                parsed_files[file] = record.parsed_source
            elif parsed := self._parse_file(file, unit, file == unit_file, record, unusable):
                parsed_files[file] = parsed
            elif record:
                recorded[file] = record.bindings
        return parsed_files, recorded

    def callee_at(self, unit: Unit, address: int) -> Callee:
        """Return the function at an address, if the source of its module is here."""
        if address not in self._callees:
            name = string_at(self._debug.symbol_tables()[1], self._symbol_names.get(address, 0))
            symbol, callee = demangle.parse_symbol(name), Callee()
            file = self._module_files.get((symbol.package, symbol.module)) if symbol else None
            # A numbered piece may serve other functions too.
            if symbol and file and not symbol.name[-1:].isdigit():
                number = self.files[file]
                if number not in self._mentions:
                    parsed = self._parse_file(number, unit, False, self._record_of(number), [])
                    self._mentions[number] = Mentions({number: parsed}) if parsed else None
                if mentions := self._mentions[number]:
                    bare = demangle.bare_name(demangle.binding_name(symbol.name, self._classes))
                    callee = Callee(bare, frozenset(mentions.leads_to(bare)))
            self._callees[address] = callee
        return self._callees[address]

    @cached_property
    def _symbol_names(self) -> dict[int, int]:
        """Where the name of the symbol at each address is in the string table."""
        rows = SYMBOL.iter_unpack(self._debug.symbol_tables()[0])
        return {row[4]: row[0] for row in rows}

    def _record_of(self, file: int) -> ModuleRecord | None:
        name = self._file_list[file].name
        return self._records.only_of(name) if len(self._by_name[name]) == 1 else None

    def _parse_file(
        self,
        number: int,
        unit: Unit,
        is_own: bool,
        record: ModuleRecord | None,
        unusable: list[str],
    ) -> ParsedSource | None:
        file = self._file_list[number]
        beside = os.path.join(os.path.dirname(self._image.elf.path), file.name)
        for path in dict.fromkeys(
            (file.path, os.path.abspath(beside), *self._image.search.paths(*file))
        ):
            if path not in self._parsed:
                self._parsed[path] = parse_source(path)
            if parsed := self._parsed[path]:
                is_newer = not self._image.is_newer_than(path)
                if record:
                    fits = record.was_compiled_from(path)
                else:  # Inlined code has too few positions to check a changed source against.
                    is_checkable = is_own or not is_newer
                    fits = is_checkable and source_fits(parsed, unit, number, is_newer)
                if fits:
                    self.paths[number] = path
                    return parsed
            unusable.append(path)
        return None

"""Numbers the source files of a binary, and reads them.

The methods named `describe_*` answer a cached part's questions, with plain data.
"""

from __future__ import annotations

import contextlib
import os
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING

from gdb_ext.binary import dwarf_units as dwarf
from gdb_ext.binary.dwarf_lines import read_file_names
from gdb_ext.errors import BadDataError
from gdb_ext.haskell.indexer.records import ModuleRecord, Records
from gdb_ext.haskell.indexer.unit_headers import Header
from gdb_ext.haskell.names import demangle
from gdb_ext.haskell.readers.ghc_paths import LineTablePaths
from gdb_ext.haskell.rts.info_table_map import Provenance
from gdb_ext.index import reuse
from gdb_ext.index.schema import SourceFile
from gdb_ext.index.source_files import read_bytes
from gdb_ext.model.image import Image

if TYPE_CHECKING:
    from gdb_ext.haskell.indexer.line_ranges.mentions import Mentions
    from gdb_ext.haskell.source.parsed import ParsedSource

_File = tuple[str, str]  # The fields of a `SourceFile`.


def mapped_file(name: str) -> SourceFile:
    """Return the file that an info table map names."""
    return SourceFile(os.path.normpath(name), "")


class SourceFiles:
    def __init__(
        self,
        image: Image,
        numbers: dict[SourceFile, int],
        headers: list[Header],
        records: Records,
        mapped: Mapping[int, Provenance],
    ) -> None:
        """Add every file that the binary names to `numbers`."""
        self.numbers = numbers
        # Each file is read once, so that its digest is of the text that was parsed.
        self.contents = cache(read_bytes)
        self.parsed = cache(self._parse)
        self.candidates = cache(self._candidates)
        self._locate = cache(self._find)
        self._mentions = cache(self._mentions_in)
        self._image = image
        self._records = records
        self._line_table_paths = LineTablePaths(
            (header.unit.text(dwarf.AT_NAME), header.file.directory) for header in headers
        )
        self._module_files = {(header.package, header.module): header.file for header in headers}
        self._by_name: dict[str, list[SourceFile]] = defaultdict(list)
        for header in headers:
            self._by_name[header.file.name].append(header.file)
        named = [header.file for header in headers]
        for header in headers:
            lines_at = header.unit.number(dwarf.AT_STMT_LIST) or 0
            with contextlib.suppress(BadDataError):  # Reading the unit reports the damage.
                names = read_file_names(image.debug, lines_at)
                named += (self._locate(name, header.file.directory) for name in names)
        # Positions are compared by their files' numbers, which must not go by the order of linking.
        for file in sorted(set(named)):
            numbers.setdefault(file, len(numbers))
        # The module of each file that has a unit.
        self.modules = {numbers[header.file]: header.module for header in headers}
        self._in_line_tables = len(numbers)
        named = [file for record in records.probed for file in record.files]
        named += map(mapped_file, sorted({entry.file for entry in mapped.values()} - {""}))
        for file in named:
            numbers.setdefault(file, len(numbers))
        self.files = list(numbers)

    def number_of(self, name: str, directory: str) -> int:
        """Return the number of a file that a unit names; zero if no line table has the file."""
        number = self.numbers.get(self._locate(name, directory), 0)
        return number if number < self._in_line_tables else 0

    def describe_named(self, name: str, directory: str) -> tuple[_File, str | None]:
        number = self.number_of(name, directory)
        return self.files[number][:], self.modules.get(number)

    def _find(self, name: str, directory: str) -> SourceFile:
        """Code that was inlined from another package names its file relative to that package."""
        file = SourceFile(self._line_table_paths.real(name, directory), directory)
        known = self._by_name.get(file.name, ())
        return known[0] if known and file not in known else file

    def _candidates(self, file: SourceFile) -> list[str]:
        """Return the paths at which to look for a file."""
        beside = os.path.abspath(os.path.join(os.path.dirname(self._image.elf.path), file.name))
        return list(dict.fromkeys((file.path, beside, *self._image.search.paths(*file))))

    def describe_candidate(self, file: _File, number: int) -> tuple[str, str, bool] | None:
        """Return a path, a digest of what is there, and whether that is newer than the binary."""
        paths = self.candidates(SourceFile(*file))
        if number >= len(paths):
            return None
        path = paths[number]
        return path, reuse.digest(self.contents(path)), not self._image.is_newer_than(path)

    def _parse(self, path: str) -> ParsedSource | None:
        from gdb_ext.haskell.source.parsed import ParsedSource
        from gdb_ext.haskell.source.text import is_literate, split_haskell

        raw, literate = self.contents(path), is_literate(path)
        return ParsedSource(split_haskell(raw, literate), literate) if raw else None

    def record_of(self, file: SourceFile) -> ModuleRecord | None:
        """Return the record of a unit's file, unless several have its name."""
        records = self._records.of_file(file.name)
        return records[0] if len(records) == len(self._by_name[file.name]) == 1 else None

    def record_digest(self, file: _File) -> str:
        record = self.record_of(SourceFile(*file))
        return record.digest if record else ""

    def describe_module(self, package: str, module: str) -> object:
        """Return all that `describe_callees` reads of a module; None if that has no unit."""
        file = self._module_files.get((package, module))
        if file is None:
            return None
        paths = enumerate(self.candidates(file))
        found = (self.describe_candidate(file, n) for n, path in paths if self.contents(path))
        return self.record_digest(file), *found

    def describe_callees(
        self, package: str, module: str, *names: str, classes: Container[str]
    ) -> Sequence[tuple[str, Sequence[str]]]:
        """For each of a module's functions, return its bare name and those that lead to it there.

        There are none unless the module's source is here.
        """
        file = self._module_files.get((package, module))
        mentions = self._mentions(file) if file else None
        if mentions is None:
            return ()
        bare_names = [demangle.bare_name(demangle.binding_name(name, classes)) for name in names]
        return [(bare, sorted(mentions.leads_to(bare))) for bare in bare_names]

    def _mentions_in(self, file: SourceFile) -> Mentions | None:
        from gdb_ext.haskell.indexer.line_ranges.mentions import Mentions

        record = self.record_of(file)
        for path in self.candidates(file):
            if raw := self.contents(path):
                is_old = self._image.is_newer_than(path)
                fits = record.was_compiled_from(path, raw) if record else is_old
                if fits and (parsed := self.parsed(path)):
                    return Mentions({self.numbers[file]: parsed})
        return None

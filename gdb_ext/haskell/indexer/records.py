"""Finds the record in `.debug_fun` that belongs to each unit."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property

from gdb_ext.binary.elf import Elf
from gdb_ext.errors import BadDataError
from gdb_ext.haskell.readers import debug_fun
from gdb_ext.haskell.readers.debug_fun import Summary
from gdb_ext.haskell.readers.recorded_bindings import RecordedBindings
from gdb_ext.haskell.source.parsed import ParsedSource
from gdb_ext.haskell.source.text import code_digest, is_literate, read_haskell


class ModuleRecord:
    def __init__(self, offset: int, size: int, summary: Summary) -> None:
        self.offset = offset
        self.size = size
        self.summary = summary
        self._verdicts: dict[str, bool] = {}

    @cached_property
    def bindings(self) -> RecordedBindings:
        return RecordedBindings(self.summary.bindings)

    @cached_property
    def parsed_source(self) -> ParsedSource | None:
        """The parsed source. Only version 1 of the format stores it."""
        skeleton = self.summary.skeleton
        return ParsedSource(skeleton.split("\n"), False) if skeleton else None

    def was_compiled_from(self, path: str) -> bool:
        """Return whether a file has the code that was compiled, at the same positions."""
        if path not in self._verdicts:
            digest = code_digest(read_haskell(path) or [], is_literate(path))
            self._verdicts[path] = digest == self.summary.digest
        return self._verdicts[path]


class Records:
    def __init__(self, debug: Elf, warn: Callable[[str], None]) -> None:
        self.all: list[ModuleRecord] = []
        self._by_file: dict[str, list[ModuleRecord]] = defaultdict(list)
        try:
            self._section = section = debug.data(debug_fun.SECTION)
            for offset, size in debug_fun.record_extents(section):
                summary = debug_fun.read_summary(section[offset : offset + size])
                self.all.append(ModuleRecord(offset, size, summary))
                self._by_file[summary.file].append(self.all[-1])
        except BadDataError as error:
            warn(f"{error}; variables go without their source names")

    def data_of(self, record: ModuleRecord) -> bytes:
        return self._section[record.offset : record.offset + record.size]

    def of_unit(self, file: str, entries: set[int]) -> ModuleRecord | None:
        """Return a unit's record, given its source and the entries of its procedures."""
        for record in self._by_file.get(file, ()):
            if not entries.isdisjoint(debug_fun.addresses_in(self.data_of(record))):
                return record
        return None

    def only_of(self, file: str) -> ModuleRecord | None:
        """Return the record of a source file, unless several have its name."""
        records = self._by_file.get(file, [])
        return records[0] if len(records) == 1 else None

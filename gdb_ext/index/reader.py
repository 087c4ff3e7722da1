"""The index of one binary: its facts, and the way to each part. schema.py defines the terms."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cached_property

from gdb_ext.index import cache
from gdb_ext.index.part import IndexPart, PartRoutine
from gdb_ext.index.schema import FOR_LIBRARY_STEP, FOR_STEP, IndexFacts, PartEntry, SourceFile
from gdb_ext.index.source_files import SourceSearch, source_stamp


class Index:
    def __init__(self, facts: IndexFacts, build_part: Callable[[int, str], bytes]) -> None:
        """`build_part` makes a part that the cache lacks, given its number and its name."""
        self.facts = facts
        self.part_entries = [PartEntry(*entry) for entry in facts["parts"]]
        # Called before a part is built, which takes tens of milliseconds.
        self.before_building: Callable[[], None] = lambda: None
        self._build_part = build_part
        self._starts = [entry.start for entry in self.part_entries]
        self._parts: dict[int, IndexPart] = {}

    @cached_property
    def files(self) -> list[SourceFile]:
        return [SourceFile(*file) for file in self.facts["files"]]

    @cached_property
    def _file_numbers(self) -> dict[SourceFile, int]:
        return {file: number for number, file in enumerate(self.files)}

    def is_current(self, search: SourceSearch) -> bool:
        """Return False if a source file has gone, or a better one may now be found.

        An edit to a file that matched the binary does not count: the index has what was compiled.
        """
        if not all(map(source_stamp, self.facts["used_sources"])):
            return False
        stamps = self.facts["doubtful_sources"]
        further = (path for file in self.facts["missing_files"] for path in search.paths(*file))
        return all(source_stamp(path) == stamps.get(path, 0) for path in (*stamps, *further))

    def part(self, number: int) -> IndexPart:
        if number not in self._parts:
            self._parts[number] = self.read_part(number)
        return self._parts[number]

    def read_part(self, number: int) -> IndexPart:
        """Return a part without keeping it in memory."""
        entry = self.part_entries[number]
        data: bytes | memoryview | None = cache.load(entry.name) if entry.name else None
        if data is None:
            self.before_building()
            data = self._build_part(number, entry.name)
        return IndexPart(data, entry, self.facts, self.files, self._file_numbers)

    def part_number_at(self, address: int) -> int:
        """Return the last part that starts by an address, or -1."""
        return bisect_right(self._starts, address) - 1

    def part_at(self, address: int) -> IndexPart | None:
        number = self.part_number_at(address)
        return (
            self.part(number) if number >= 0 and address < self.part_entries[number].end else None
        )

    def has_routine_at(self, address: int) -> bool:
        """Return whether an address is in the language's code. That seldom takes reading a part."""
        number = self.part_number_at(address)
        if number < 0 or address >= self.part_entries[number].end:
            return False
        return (
            not self.part_entries[number].has_c or self.part(number).routine_at(address) is not None
        )

    def routines_back_from(self, address: int) -> Iterator[PartRoutine]:
        """Yield the routines that start at or before an address, the nearest first."""
        for part in map(self.part, range(self.part_number_at(address), -1, -1)):
            for routine in reversed(range(bisect_right(part.starts, address))):
                yield PartRoutine(part, routine)

    def routines_after(self, address: int) -> Iterator[PartRoutine]:
        """Yield the routines that start beyond an address, in order."""
        numbers = range(max(self.part_number_at(address), 0), len(self.part_entries))
        for part in map(self.part, numbers):
            for routine in range(bisect_right(part.starts, address), len(part.starts)):
                yield PartRoutine(part, routine)

    def parts(self) -> Iterator[IndexPart]:
        """Yield every part, in order of address. That may build them all."""
        return map(self.part, range(len(self.part_entries)))

    def parts_with_lines(self) -> Iterator[IndexPart]:
        return (self.part(n) for n, entry in enumerate(self.part_entries) if entry.has_lines)

    def own_parts(self) -> Iterator[IndexPart]:
        """Yield the parts that may have the program's own code."""
        return (self.part(n) for n, entry in enumerate(self.part_entries) if entry.may_be_own)

    def foreign_name(self, address: int) -> str:
        """Return the name that a language gives to a whole C function; empty if it gives none."""
        part = self.part_at(address)
        return part.foreign_name(address) if part else ""

    @cached_property
    def steps_by_name(self) -> dict[str, list[int]]:
        """The addresses of the stops for stepping, by the binding that they are in."""
        steps: dict[str, list[int]] = {}
        for part in self.parts_with_lines():
            for address, purpose in zip(part.stop_addresses, part.stop_purposes, strict=True):
                if purpose & (FOR_STEP | FOR_LIBRARY_STEP):
                    name = part.line_range_name(part.line_range_at(address))
                    steps.setdefault(name, []).append(address)
        return steps

    def targets(self) -> Iterator[tuple[int, str]]:
        """Yield the address and the name of each target."""
        for part in self.parts():
            yield from part.targets()

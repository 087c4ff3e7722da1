"""The records in `.debug_fun`. One is decoded only if its module has to be indexed afresh."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from gdb_ext.binary.elf import Elf
from gdb_ext.errors import BadDataError
from gdb_ext.haskell.readers import debug_fun
from gdb_ext.index import reuse
from gdb_ext.index.schema import SourceFile
from gdb_ext.text import printable

if TYPE_CHECKING:
    from gdb_ext.haskell.readers.recorded_bindings import RecordedBindings
    from gdb_ext.haskell.readers.site_table import SiteTable
    from gdb_ext.haskell.source.parsed import ParsedSource


class Label(NamedTuple):
    """What has to be known of every record, whether or not its module has changed. It is cached."""

    module: str
    file: str
    types: str  # A digest of its declarations.
    has_probes: bool
    # The rest is from the site table, if there is one.
    damage: str = ""
    directory: str = ""
    unit: str = ""
    files: tuple[str, ...] = ()
    has_sites: bool = False


class ModuleRecord:
    def __init__(self, offset: int, data: bytes) -> None:
        self.offset = offset
        self.data = data
        self.digest = reuse.digest(debug_fun.without_addresses(data))
        self._verdicts: dict[str, bool] = {}

    @cached_property
    def label(self) -> Label:
        name = reuse.name_for("label", self.digest)
        if known := reuse.recall(name):
            return Label._make(known)
        summary = self.summary
        types = reuse.digest(repr(summary.declarations))
        label = Label(summary.module, summary.file, types, summary.has_probes)
        if summary.has_probes:
            try:
                table = self.site_table
                label = label._replace(directory=table.directory, unit=table.unit)
                label = label._replace(files=tuple(table.files), has_sites=bool(table.sites))
            except BadDataError as error:
                label = label._replace(damage=str(error))
        reuse.remember(name, label[:])
        return label

    @cached_property
    def summary(self) -> debug_fun.Summary:
        return debug_fun.read_summary(self.data)

    @cached_property
    def site_table(self) -> SiteTable:
        from gdb_ext.haskell.readers.site_table import read_site_table

        return read_site_table(self.data)

    @property
    def addresses(self) -> tuple[int, ...]:
        return debug_fun.addresses_in(self.data)

    @property
    def files(self) -> list[SourceFile]:
        """A probed module's own file, and then those of its site table."""
        names = self.label.file, *map(os.path.normpath, self.label.files)
        return [SourceFile(name, self.label.directory) for name in names]

    @cached_property
    def bindings(self) -> RecordedBindings:
        from gdb_ext.haskell.readers.recorded_bindings import RecordedBindings

        return RecordedBindings(self.summary.bindings)

    @cached_property
    def parsed_source(self) -> ParsedSource | None:
        """The parsed source. Only version 1 of the format stores it."""
        from gdb_ext.haskell.source.parsed import ParsedSource

        skeleton = self.summary.skeleton
        return ParsedSource(skeleton.split("\n"), False) if skeleton else None

    def was_compiled_from(self, path: str, contents: bytes) -> bool:
        """Return whether a file has the code that was compiled, at the same positions."""
        from gdb_ext.haskell.source.text import code_digest, is_literate, split_haskell

        if path not in self._verdicts:
            digest = code_digest(split_haskell(contents, is_literate(path)), is_literate(path))
            self._verdicts[path] = digest == self.summary.digest
        return self._verdicts[path]


def without_lines(record: ModuleRecord, damage: str) -> str:
    """Return the warning for a probed module whose record is damaged."""
    return f"{damage}; {printable(record.label.module)} goes without its lines"


class Records:
    def __init__(self, debug: Elf, warn: Callable[[str], None]) -> None:
        self.all: list[ModuleRecord] = []
        self.probed: list[ModuleRecord] = []
        self._by_file: dict[str, list[ModuleRecord]] = defaultdict(list)
        try:
            section = debug.data(debug_fun.SECTION)
            for offset, size in debug_fun.record_extents(section):
                record = ModuleRecord(offset, section[offset : offset + size])
                self._by_file[record.label.file].append(record)
                self.all.append(record)
                if record.label.damage:
                    warn(without_lines(record, record.label.damage))
                elif record.label.has_probes:
                    self.probed.append(record)
        except BadDataError as error:
            warn(f"{error}; variables go without their source names")

    def of_file(self, file: str) -> list[ModuleRecord]:
        """Return the records whose source has a name. Each package may have one."""
        return self._by_file.get(file, [])

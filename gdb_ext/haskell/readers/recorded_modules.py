"""What `fun-ghc` recorded about the modules of one file. Each is decoded when first needed."""

from __future__ import annotations

from bisect import bisect_right
from functools import cache

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.index_schema import ProbedModule, facts_of
from gdb_ext.haskell.readers import debug_fun
from gdb_ext.haskell.readers.debug_fun import LocationRow, Places, RowKind, TypeDeclaration
from gdb_ext.haskell.readers.site_table import SiteTable, read_site_table
from gdb_ext.model.image import Image


class ModulePlaces:
    """A module's variables, and where they are. Addresses are as at link time."""

    def __init__(self, places: Places) -> None:
        self.variables = places.variables
        self.numbered_captures = places.captures
        self.captures = {captures.address: captures for captures in places.captures}
        # A waiting frame is looked up at the byte before its return address, in an info table.
        waiting = {row.address - 1: row for row in places.rows if row.kind is RowKind.RETURN}
        running = {row.address: row for row in places.rows if row.kind is RowKind.RUNNING}
        self._rows = running | waiting
        self.row_addresses = sorted(self._rows)

    def row_at(self, address: int, entry: int) -> LocationRow | None:
        """Return the row that applies at an address, in the procedure that starts at `entry`."""
        number = bisect_right(self.row_addresses, address) - 1
        if number < 0 or self.row_addresses[number] < entry:
            return None
        row = self._rows[self.row_addresses[number]]
        return row if row.kind is RowKind.RUNNING or row.address == address + 1 else None


class RecordedModules:
    def __init__(self, image: Image) -> None:
        assert image.index is not None
        self._image = image
        self._records = facts_of(image.index)["records"]
        self.places = cache(self._places)

    def declarations(self, module: str) -> list[list[TypeDeclaration]]:
        """Return the types of each module with that name. Two packages may both have one."""
        return [
            debug_fun.read_summary(self._read(offset, size)).declarations
            for name, offset, size, _ in self._records
            if name == module
        ]

    def summary(self, offset: int, size: int) -> debug_fun.Summary:
        return debug_fun.read_summary(self._read(offset, size))

    def site_table(self, module: ProbedModule) -> SiteTable:
        return read_site_table(self._read(*module[1:3]))

    def _places(self, file: int) -> ModulePlaces | None:
        """Return the variables of the module with a source file, given that file's number."""
        for _, offset, size, file_number in self._records:
            if file_number == file:
                try:
                    return ModulePlaces(debug_fun.read_places(self._read(offset, size)))
                except BadDataError:  # The indexer has already warned of the damage.
                    return None
        return None

    def _read(self, offset: int, size: int) -> bytes:
        return self._image.debug.part(debug_fun.SECTION, offset, size)

"""The function symbols of a file, by the addresses that they cover."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from itertools import compress, count

from gdb_ext.binary.elf import STT_FUNC, Elf, SymbolColumns, string_at

_STT_INDIRECT_FUNC = 10
_LOCAL = 0
# By st_info, whose low bits are the type.
_IS_FUNCTION = bytes(kind & 15 in (STT_FUNC, _STT_INDIRECT_FUNC) for kind in range(256))


class FunctionSymbols:
    """Maps addresses to symbols.

    Only symbols with a size are used, because an address need not belong to the nearest symbol
    before it.
    """

    def __init__(self, elf: Elf) -> None:
        table, self._names = elf.symbol_tables()
        self._table = columns = SymbolColumns(table)
        rows = compress(count(), columns.kinds.translate(_IS_FUNCTION))
        self._rows = [row for row in rows if columns.sizes[row] and columns.sections[row]]
        self._rows.sort(key=columns.addresses.__getitem__)
        self._starts: list[int] = list(map(columns.addresses.__getitem__, self._rows))
        self._added: dict[int, tuple[int, str]] = {}  # The size and name, by address.

    def add(self, name: str, address: int, size: int) -> None:
        """Add a function that was recognised by other means, unless a symbol starts there."""
        number = bisect_left(self._starts, address)
        if self._starts[number : number + 1] != [address]:
            self._added[address] = size, name
            self._starts.insert(number, address)
            self._rows.insert(number, -1)

    def boundaries(self) -> set[int]:
        """Return every address at which the answer of `name_at` may change."""
        ends = (start + self._symbol(number)[0] for number, start in enumerate(self._starts))
        return {*self._starts, *ends}

    def _symbol(self, number: int) -> tuple[int, bool, str]:
        """Return a symbol's size, whether it is local, and its name."""
        row, table = self._rows[number], self._table
        if row < 0:
            size, name = self._added[self._starts[number]]
            return size, True, name
        name = string_at(self._names, table.name_offsets[row]).partition("@")[0]
        return table.sizes[row], table.kinds[row] >> 4 == _LOCAL, name

    def name_at(self, address: int) -> str:
        """Return the most public name of the function at an address; empty if there is none."""
        after = bisect_right(self._starts, address)
        if not after:
            return ""
        start = self._starts[after - 1]
        aliases = map(self._symbol, range(bisect_left(self._starts, start), after))
        names = [(is_local, name) for size, is_local, name in aliases if address < start + size]
        return min(names, key=_obscurity)[1] if names else ""


def _obscurity(symbol: tuple[bool, str]) -> tuple[bool, bool, int]:
    is_local, name = symbol
    return is_local, name.startswith("_"), len(name)

"""The function symbols of a file, by the addresses that they cover."""

from __future__ import annotations

from bisect import bisect_right, insort

from gdb_ext.binary.elf import STT_FUNC, SYMBOL, Elf, string_at

_STT_INDIRECT_FUNC = 10
_LOCAL = 0


class FunctionSymbols:
    """Maps addresses to symbols.

    Only symbols with a size are used, because an address need not belong to the nearest symbol
    before it.
    """

    def __init__(self, elf: Elf) -> None:
        table, self._names = elf.symbol_tables()
        # By address: each symbol's size, whether it is local, and the offset of its name.
        self._symbols: dict[int, list[tuple[int, bool, int]]] = {}
        for name_at, kind, _, section, address, size in SYMBOL.iter_unpack(table):
            if size and section and kind & 15 in (STT_FUNC, _STT_INDIRECT_FUNC):
                self._symbols.setdefault(address, []).append((size, kind >> 4 == _LOCAL, name_at))
        self._starts = sorted(self._symbols)

    def add(self, name: str, address: int, size: int) -> None:
        """Add a function that was recognised by other means, unless a symbol starts there."""
        if address not in self._symbols:
            self._symbols[address] = [(size, True, len(self._names))]
            self._names += name.encode() + b"\0"
            insort(self._starts, address)

    def boundaries(self) -> set[int]:
        """Return every address at which the answer of `name_at` may change."""
        boundaries = set(self._starts)
        for start, aliases in self._symbols.items():
            for size, _, _ in aliases:
                boundaries.add(start + size)
        return boundaries

    def name_at(self, address: int) -> str:
        """Return the most public name of the function at an address; empty if there is none."""
        number = bisect_right(self._starts, address) - 1
        if number < 0:
            return ""
        start = self._starts[number]
        names = [
            (is_local, string_at(self._names, name_at).partition("@")[0])
            for size, is_local, name_at in self._symbols[start]
            if address < start + size
        ]
        return min(names, key=_obscurity)[1] if names else ""


def _obscurity(symbol: tuple[bool, str]) -> tuple[bool, bool, int]:
    is_local, name = symbol
    return is_local, name.startswith("_"), len(name)

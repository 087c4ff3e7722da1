"""A binary's code symbols in order of address. Names are read only when they are asked for."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Container, Iterator, Sequence
from functools import cached_property
from itertools import compress, count, islice, repeat
from operator import eq
from typing import NamedTuple

from gdb_ext.binary.elf import SHF_EXECINSTR, Elf, SymbolColumns
from gdb_ext.haskell.names import demangle

CODE_SUFFIXES = ("_info", "_slow")  # Of the symbols of procedures.
# A part without debug data has at least so many symbols, and then about as many again.
_FEWEST, _SPREAD, _MOST = 500, 509, 4000
_LOOK_BACK = 16  # Other symbols, such as labels of blocks, may lie between those of a module.


class Symbols(NamedTuple):
    addresses: list[int]
    sizes: list[int]
    kinds: bytes  # st_info.
    names: list[str]


class CodeSymbols:
    def __init__(self, elf: Elf) -> None:
        table, self.strings = elf.symbol_tables()
        columns = SymbolColumns(table)
        self._name_offsets, self._kinds = columns.name_offsets, columns.kinds
        sections, addresses, self._sizes = columns.sections, columns.addresses, columns.sizes
        executable = {n for n, each in enumerate(elf.all_sections) if each.flags & SHF_EXECINSTR}
        self._rows = list(compress(count(), map(executable.__contains__, sections)))
        self._rows.sort(key=addresses.__getitem__)
        self.addresses: list[int] = list(map(addresses.__getitem__, self._rows))
        self._procedures: dict[int, str] = {}

    def _name(self, number: int) -> str:
        at = self._name_offsets[self._rows[number]]
        return self.strings[at : self.strings.find(b"\0", at)].decode("latin-1")

    def _numbers(self, start: int, end: int) -> range:
        return range(bisect_left(self.addresses, start), bisect_left(self.addresses, end))

    def between(self, start: int, end: int) -> Symbols:
        numbers = self._numbers(start, end)
        rows = self._rows[numbers.start : numbers.stop]
        offsets, strings = list(map(self._name_offsets.__getitem__, rows)), self.strings
        extents = map(slice, offsets, map(strings.find, repeat(b"\0"), offsets))
        names = b"\0".join(map(strings.__getitem__, extents)).decode("latin-1")
        return Symbols(
            self.addresses[numbers.start : numbers.stop],
            list(map(self._sizes.__getitem__, rows)),
            bytes(map(self._kinds.__getitem__, rows)),
            names.split("\0") if rows else [],
        )

    def procedure_at(self, address: int) -> str:
        """Return the symbol of the procedure that starts at an address; empty if it has none."""
        if address not in self._procedures:
            names = map(self._name, reversed(self._numbers(address, address + 1)))
            self._procedures[address] = next((n for n in names if n.endswith(CODE_SUFFIXES)), "")
        return self._procedures[address]

    def may_have_own_code(self, start: int, end: int) -> bool:
        """Return False if no symbol in a range starts with a module's name, and not a package's."""
        numbers = self._numbers(start, end)
        offsets = map(self._name_offsets.__getitem__, self._rows[numbers.start : numbers.stop])
        initials = b"".join([self.strings[at : at + 1] for at in offsets])
        return initials != initials.lower()

    @cached_property
    def sharers(self) -> dict[int, set[str]]:
        """The names of the functions that a linker has folded together, by their address."""
        repeats = map(eq, self.addresses, islice(self.addresses, 1, None))
        sharers = {}
        for address in set(compress(self.addresses, repeats)):
            numbers = self._numbers(address, address + 1)
            names = (self._name(number) for number in numbers if self._sizes[self._rows[number]])
            procedures = (demangle.demangle(name) for name in names if name.endswith(CODE_SUFFIXES))
            if len(found := list(filter(None, procedures))) > 1:
                sharers[address] = set(found)
        return sharers

    def all_names(self) -> set[str]:
        """Return the name of every symbol, of code or not, without any version."""
        strings = self.strings.replace(b"@", b"\0").decode("latin-1")
        # The linker may store one name as the tail of another.
        tails = [at for at in self._name_offsets if strings[at - 1 : at] != "\0"]
        return {*strings.split("\0"), *(strings[at : strings.find("\0", at)] for at in tails)}

    def cuts(
        self, after: int, end: int, c_starts: Sequence[int], barred: Container[int]
    ) -> Iterator[tuple[int, str]]:
        """Yield the procedures at which to cut a range into parts, and their packages.

        Each starts a module. The choice goes by the sizes of nearby symbols, so a change elsewhere
        leaves it alone. C code is aligned more widely, so the padding before it changes from link
        to link: it gets a small part, with just the module that it follows.
        """
        number, stop = bisect_right(self.addresses, after), bisect_left(self.addresses, end)
        inside = c_starts[bisect_left(c_starts, after) : bisect_left(c_starts, end)]
        forced = sorted({stop, *self._around_c(inside, number)})
        sizes, rows = self._sizes, self._rows
        while found := self._next_module(number, stop, barred):
            number, symbol = found
            yield self.addresses[number], symbol.package
            limit = min(number + _MOST, forced[bisect_right(forced, number)])
            choices = range(number + _FEWEST, limit - 1)
            drawn = (n for n in choices if not (31 * sizes[rows[n]] + sizes[rows[n + 1]]) % _SPREAD)
            number = next(drawn, limit)

    def _around_c(self, c_starts: Sequence[int], first: int) -> Iterator[int]:
        """For each C function that follows a module, yield the first symbol of both."""
        for address in c_starts:
            number = bisect_left(self.addresses, address)
            name = self._name(number - 1) if number > first else ""
            if name.endswith("_info") and (symbol := demangle.parse_symbol(name)):
                yield number
                prefix = demangle.module_prefix(name, symbol).encode()
                while number > first and self._starts_with(number - 1, prefix):
                    number -= 1
                yield number

    def _starts_with(self, number: int, prefix: bytes) -> bool:
        return self.strings.startswith(prefix, self._name_offsets[self._rows[number]])

    def _next_module(
        self, first: int, stop: int, barred: Container[int]
    ) -> tuple[int, demangle.Symbol] | None:
        """Return the first symbol from a number on whose module is not that of the one before."""
        prefix = b"\0"
        for number in range(max(first - _LOOK_BACK, 0), stop):
            if self._starts_with(number, prefix):
                continue
            name, address = self._name(number), self.addresses[number]
            if name.endswith(CODE_SUFFIXES) and (symbol := demangle.parse_symbol(name)):
                prefix = demangle.module_prefix(name, symbol).encode()
                is_alone = len(self._numbers(address, address + 1)) == 1
                has_table = name.endswith("_info") and self._sizes[self._rows[number]]
                if number >= first and is_alone and has_table and address not in barred:
                    return number, symbol
        return None

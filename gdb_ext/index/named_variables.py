"""Collects the source variables of one unit of the symbol file, and writes their entries.

A function's code lies in many pieces. gdb keeps a `display` only within the block that declares its
variable, so each scope is one block, with all the ranges at which it is the same.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from gdb_ext.binary import dwarf_expressions, leb128
from gdb_ext.index.entries import OFFSET, RANGE, AddressTable, EntryKind, string
from gdb_ext.index.schema import IndexedVariable

_END_OF_LIST = bytes(RANGE.size)
_EVERYWHERE = RANGE.pack(0, 1 << 40)
_LENGTH = struct.Struct("<H")


class DeclaredVariable(NamedTuple):
    name: str
    type: int  # The offset of the type's entry in the unit.
    elsewhere: bytes = b""  # The location at all addresses for which no other is given.


class Stamping(NamedTuple):
    """How a language's pointers get the stamp that says when they were read."""

    pointer_types: frozenset[str]
    code: bytes  # A DWARF expression that stamps the word on top of the stack.


class Lists(NamedTuple):
    """A unit's part of a section, and where its entries hold offsets into that part."""

    data: bytearray
    references: list[int]


class _Block:
    __slots__ = ("children", "locations", "ranges", "variables")

    def __init__(self, variables: Sequence[DeclaredVariable]) -> None:
        self.variables = variables
        self.ranges: list[list[int]] = []
        self.locations: list[list[tuple[int, int, bytes]]] = [[] for _ in variables]
        self.children: dict[object, _Block] = {}

    def child(
        self, key: object, variables: Sequence[DeclaredVariable], start: int, end: int
    ) -> _Block:
        """Return the inner block with a key, made if need be, and extended over a range."""
        block = self.children.get(key) or self.children.setdefault(key, _Block(variables))
        if block.ranges and block.ranges[-1][1] == start:
            block.ranges[-1][1] = end
        else:
            block.ranges.append([start, end])
        return block

    def locate(self, start: int, end: int, locations: Mapping[DeclaredVariable, bytes]) -> None:
        """Record where this block's variables are, over a range of addresses."""
        for variable, known in zip(self.variables, self.locations, strict=True):
            if location := locations.get(variable):
                if known and known[-1][1:] == (start, location):
                    known[-1] = known[-1][0], end, location
                else:
                    known.append((start, end, location))


class NamedVariables:
    def __init__(
        self,
        addresses: AddressTable,
        types_at: int,
        word_types: Mapping[str, int],
        break_stops: set[int],
        stamping: Stamping | None,
        has_inner_blocks: bool,
    ) -> None:
        """`addresses` starts with the unit's own. `types_at` is the offset that `types` gets."""
        self.word_types = word_types  # The offsets of the `IndexedVariable`s' types, by name.
        self.types = bytearray()  # The entries of the types, and of the procedures.
        self.locations = Lists(bytearray(), [])
        self.ranges = Lists(bytearray(), [])
        self.starts: set[int] = set()  # The first address of each range that was added.
        self.break_stops = break_stops  # Each of these addresses needs a block of its own.
        # Whether to give every range an inner block: gdb 18 picks the block that starts last.
        self._has_inner_blocks = has_inner_blocks
        self._stamping = stamping
        self._addresses = addresses
        self._base = addresses.first
        self._types_at = types_at
        self._known: dict[bytes, int] = {}
        self._root = _Block(())
        self._unlisted: dict[DeclaredVariable, list[tuple[int, int, bytes]]] = {}

    def _entry(self, kind: EntryKind, fields: bytes) -> int:
        """Add an entry to `types` unless it is there. Returns its offset in the unit."""
        entry = bytes([kind]) + fields
        if entry not in self._known:
            self._known[entry] = self._types_at + len(self.types)
            self.types += entry
        return self._known[entry]

    def number(self, name: str, encoding: int, size: int) -> int:
        """Add a base type, and return its offset."""
        return self._entry(EntryKind.NAMED_NUMBER, string(name) + bytes([size, encoding]))

    def typedef(self, name: str, target: int) -> int:
        """Add a name for the type at an offset, and return the new type's offset."""
        return self._entry(EntryKind.TYPEDEF, string(name) + OFFSET.pack(target))

    def structure(self, members: Iterable[tuple[str, int, int]]) -> int:
        """Add a structure, given each member's name, type and size. Returns its offset."""
        body, at = b"", 0
        for name, member_type, size in members:
            body += bytes([EntryKind.MEMBER]) + string(name)
            body += OFFSET.pack(member_type) + _LENGTH.pack(at)
            at += size
        return self._entry(EntryKind.STRUCTURE, _LENGTH.pack(at) + body + b"\0")

    def procedure(self, code: bytes) -> bytes:
        """Store a DWARF expression once, and return an expression that calls it."""
        entry = self._entry(EntryKind.PROCEDURE, leb128.encode_unsigned(len(code)) + code)
        return dwarf_expressions.call(entry)

    @cached_property
    def stamp(self) -> bytes:
        """An expression that stamps the pointer on top of the stack."""
        return self.procedure(self._stamping.code) if self._stamping else b""

    def location_of(self, variable: IndexedVariable) -> bytes:
        """Return the location of a variable from the index, such as `arg1`.

        A language that stamps its pointers gets a copy of the word, which cannot be assigned.
        """
        if self._stamping is None:
            return variable.location()
        stamp = self.stamp  # The first use adds its procedure to `types`.
        word = variable.word()
        if variable.type_name in self._stamping.pointer_types:
            word += stamp
        return word + dwarf_expressions.STACK_VALUE

    def add(
        self,
        extent: tuple[int, int],
        function: str,
        scopes: Sequence[tuple[DeclaredVariable, ...]],
        locations: Mapping[DeclaredVariable, bytes],
    ) -> None:
        """Add a range of code, after any earlier ranges. The first scope has the arguments."""
        start, end = extent
        self.starts.add(start)
        block = self._root
        for depth, variables in enumerate(scopes):
            block = block.child(variables if depth else (function, variables), variables, *extent)
            block.locate(start, end, locations)
        if self._has_inner_blocks:
            block.child(start, (), start, end)
        elif start in self.break_stops:
            block.child(start, (), start, start + 1)

    def add_unlisted(
        self, variable: DeclaredVariable, extent: tuple[int, int], location: bytes
    ) -> None:
        """Add a variable that can be printed, but is in no list of arguments or locals."""
        self._unlisted.setdefault(variable, []).append((*extent, location))

    def scatter(self) -> bool:
        """Give some function more than one range, if any is long enough. Return whether it did."""
        for block in self._root.children.values():
            start, end = block.ranges[0]
            if len(block.ranges) == 1 and end - start > 1:
                block.ranges = [[start, start + 1], [start + 1, end]]
            if len(block.ranges) > 1:
                return True
        return False

    def write_unlisted(self, unit: bytearray) -> None:
        for variable, locations in self._unlisted.items():
            self._write_variable(unit, EntryKind.MOVING_LOCAL, variable, locations)

    def write_placeholder(self, unit: bytearray) -> None:
        """Write a variable whose list of locations is empty."""
        variable = DeclaredVariable("<none>", next(iter(self.word_types.values())))
        self._write_variable(unit, EntryKind.MOVING_LOCAL, variable, [])

    def write_functions(self, unit: bytearray) -> None:
        for key, block in self._root.children.items():
            assert isinstance(key, tuple)
            self._write_block(unit, block, string(key[0]))

    def _write_block(self, unit: bytearray, block: _Block, name: bytes = b"") -> None:
        """Write a block and all within it. A block with a name is a function."""
        if len(block.ranges) == 1:
            kind = EntryKind.SCOPE if name else EntryKind.BLOCK
            unit += bytes([kind]) + name + self._addresses.bounds(*block.ranges[0])
        else:
            kind = EntryKind.SCATTERED_SCOPE if name else EntryKind.SCATTERED_BLOCK
            unit += bytes([kind]) + name
            _refer(unit, self.ranges, [self._range(start, end) for start, end in block.ranges])
        kind = EntryKind.MOVING_ARGUMENT if name else EntryKind.MOVING_LOCAL
        for variable, locations in zip(block.variables, block.locations, strict=True):
            self._write_variable(unit, kind, variable, locations)
        if not name and not block.variables:  # gdb drops a block that declares nothing.
            unit += bytes([EntryKind.TYPEDEF]) + string("<stop>")
            unit += OFFSET.pack(next(iter(self.word_types.values())))
        for child in block.children.values():
            self._write_block(unit, child)
        unit.append(0)

    def _write_variable(
        self,
        unit: bytearray,
        kind: EntryKind,
        variable: DeclaredVariable,
        locations: list[tuple[int, int, bytes]],
    ) -> None:
        listed = [self._range(start, end) + _counted(code) for start, end, code in locations]
        if variable.elsewhere:  # gdb takes the first location whose range has the pc.
            listed.append(_EVERYWHERE + _counted(variable.elsewhere))
        unit += bytes([kind]) + string(variable.name) + OFFSET.pack(variable.type)
        _refer(unit, self.locations, listed)

    def _range(self, start: int, end: int) -> bytes:
        return RANGE.pack(start - self._base, end - self._base)


def _counted(code: bytes) -> bytes:
    return _LENGTH.pack(len(code)) + code


def _refer(unit: bytearray, lists: Lists, items: list[bytes]) -> None:
    """Append a list to a section, and its offset to the unit."""
    lists.references.append(len(unit))
    unit += OFFSET.pack(len(lists.data))
    lists.data.extend(b"".join(items) + _END_OF_LIST)

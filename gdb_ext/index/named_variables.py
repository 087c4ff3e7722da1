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
from gdb_ext.index.entries import OFFSET, RANGE, Abbreviation, string
from gdb_ext.index.schema import IndexedVariable

_END_OF_LIST = bytes(RANGE.size)
_EVERYWHERE = RANGE.pack(0, 1 << 40)
_LENGTH = struct.Struct("<H")


class DeclaredVariable(NamedTuple):
    name: str
    type: int  # The offset of its entry in the unit.
    elsewhere: bytes = b""  # Its location wherever no other is given.


class Stamping(NamedTuple):
    """How a language's pointers get the stamp that says when they were read."""

    pointer_types: frozenset[str]
    code: bytes  # A DWARF expression that stamps the word on top.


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
        block = self.children.get(key) or self.children.setdefault(key, _Block(variables))
        if block.ranges and block.ranges[-1][1] == start:
            block.ranges[-1][1] = end
        else:
            block.ranges.append([start, end])
        return block

    def locate(self, start: int, end: int, locations: Mapping[DeclaredVariable, bytes]) -> None:
        for variable, known in zip(self.variables, self.locations, strict=True):
            if location := locations.get(variable):
                is_same = known and known[-1][1:] == (start, location)
                known.append((known.pop()[0] if is_same else start, end, location))


class NamedVariables:
    def __init__(
        self,
        base: int,
        types_at: int,
        word_types: Mapping[str, int],
        break_stops: set[int],
        stamping: Stamping | None,
    ) -> None:
        """`base` is the unit's first address, and `types_at` the offset that `types` will have."""
        self.word_types = word_types  # Those of the index's own variables, by name.
        self.types = bytearray()  # The entries of the types, and of the procedures.
        self.locations = Lists(bytearray(), [])
        self.ranges = Lists(bytearray(), [])
        self.starts: set[int] = set()  # Of the stretches that were added.
        self.break_stops = break_stops  # Each needs a block of its own.
        self.has_leaves = False  # Whether each stretch does, so that it starts last of all there.
        self._stamping = stamping
        self._base = base
        self._types_at = types_at
        self._known: dict[bytes, int] = {}
        self._root = _Block(())
        self._unlisted: dict[DeclaredVariable, list[tuple[int, int, bytes]]] = {}

    def _entry(self, kind: Abbreviation, fields: bytes) -> int:
        entry = bytes([kind]) + fields
        if entry not in self._known:
            self._known[entry] = self._types_at + len(self.types)
            self.types += entry
        return self._known[entry]

    def number(self, name: str, encoding: int, size: int) -> int:
        return self._entry(Abbreviation.NAMED_NUMBER, string(name) + bytes([size, encoding]))

    def typedef(self, name: str, target: int) -> int:
        return self._entry(Abbreviation.TYPEDEF, string(name) + OFFSET.pack(target))

    def structure(self, members: Iterable[tuple[str, int, int]]) -> int:
        """Add a structure, given the name, type and size of each member."""
        body, at = b"", 0
        for name, of, size in members:
            body += bytes([Abbreviation.MEMBER]) + string(name) + OFFSET.pack(of) + _LENGTH.pack(at)
            at += size
        return self._entry(Abbreviation.STRUCTURE, _LENGTH.pack(at) + body + b"\0")

    def procedure(self, code: bytes) -> bytes:
        """Store an expression once. Return one that calls it."""
        entry = self._entry(Abbreviation.PROCEDURE, leb128.encode_unsigned(len(code)) + code)
        return dwarf_expressions.call(entry)

    @cached_property
    def stamp(self) -> bytes:
        """An expression that stamps the pointer on top."""
        return self.procedure(self._stamping.code) if self._stamping else b""

    def location_of(self, variable: IndexedVariable) -> bytes:
        """Return the location of one of the index's own variables.

        A language that stamps its pointers gets a copy of the word, which cannot be assigned.
        """
        if self._stamping is None:
            return variable.location()
        is_pointer = variable.type_name in self._stamping.pointer_types
        return variable.word() + self.stamp * is_pointer + dwarf_expressions.STACK_VALUE

    def add(
        self,
        extent: tuple[int, int],
        function: str,
        scopes: Sequence[tuple[DeclaredVariable, ...]],
        locations: Mapping[DeclaredVariable, bytes],
    ) -> None:
        """Add a stretch of code, after any earlier ones. The first scope has the arguments."""
        start, end = extent
        self.starts.add(start)
        block = self._root
        for depth, variables in enumerate(scopes):
            block = block.child(variables if depth else (function, variables), variables, *extent)
            block.locate(start, end, locations)
        if self.has_leaves or start in self.break_stops:
            block.child(start, (), start, end if self.has_leaves else start + 1)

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
            self._write_variable(unit, Abbreviation.MOVING_LOCAL, variable, locations)

    def write_functions(self, unit: bytearray) -> None:
        for key, block in self._root.children.items():
            assert isinstance(key, tuple)
            self._write_block(unit, block, string(key[0]))

    def _write_block(self, unit: bytearray, block: _Block, name: bytes = b"") -> None:
        if len(block.ranges) == 1:
            unit += bytes([Abbreviation.SCOPE if name else Abbreviation.BLOCK]) + name
            unit += RANGE.pack(*block.ranges[0])
        else:
            unit += (
                bytes([Abbreviation.SCATTERED_SCOPE if name else Abbreviation.SCATTERED_BLOCK])
                + name
            )
            _refer(unit, self.ranges, [self._range(*each) for each in block.ranges])
        kind = Abbreviation.MOVING_ARGUMENT if name else Abbreviation.MOVING_LOCAL
        for variable, locations in zip(block.variables, block.locations, strict=True):
            self._write_variable(unit, kind, variable, locations)
        if not name and not block.variables:  # gdb drops a block that declares nothing.
            unit += bytes([Abbreviation.TYPEDEF]) + string("<stop>")
            unit += OFFSET.pack(next(iter(self.word_types.values())))
        for child in block.children.values():
            self._write_block(unit, child)
        unit.append(0)

    def _write_variable(
        self,
        unit: bytearray,
        kind: Abbreviation,
        variable: DeclaredVariable,
        locations: list[tuple[int, int, bytes]],
    ) -> None:
        listed = [self._range(start, end) + _counted(code) for start, end, code in locations]
        if variable.elsewhere:  # gdb takes the first that fits.
            listed.append(_EVERYWHERE + _counted(variable.elsewhere))
        unit += bytes([kind]) + string(variable.name) + OFFSET.pack(variable.type)
        _refer(unit, self.locations, listed)

    def _range(self, start: int, end: int) -> bytes:
        return RANGE.pack(start - self._base, end - self._base)


def _counted(code: bytes) -> bytes:
    return _LENGTH.pack(len(code)) + code


def _refer(unit: bytearray, lists: Lists, items: list[bytes]) -> None:
    lists.references.append(len(unit))
    unit += OFFSET.pack(len(lists.data))
    lists.data.extend(b"".join(items) + _END_OF_LIST)

"""The functions of C units, and the calls inlined in them. Tested against llvm-symbolizer.

Most entries describe types and variables, so the time goes to passing over them. Each abbreviation
is turned once into a plan for that.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple

from gdb_ext.binary import dwarf_units as dwarf
from gdb_ext.binary import leb128
from gdb_ext.binary.elf import Elf, string_at
from gdb_ext.binary.reading import byte_at, string_end, unpack_at
from gdb_ext.errors import BadDataError

_AT_ABSTRACT_ORIGIN, _AT_SPECIFICATION = 0x31, 0x47
_AT_CALL_POSITION = (0x58, 0x59, 0x57)  # File, line and column.
_AT_LINKAGE_NAMES = (0x6E, 0x2007)
_AT_STR_OFFSETS_BASE, _AT_ADDR_BASE, _AT_RNGLISTS_BASE = 0x72, 0x73, 0x74
_FORM_REF_ADDR, _FORM_RNGLISTX = 0x10, 0x23
_UNIT_REFERENCES = range(0x11, 0x16)
_INDEXED_ADDRESSES = (0x1B, 0x29, 0x2A, 0x2B, 0x2C)
_INDEXED_STRINGS = (0x1A, 0x25, 0x26, 0x27, 0x28)
_SCOPES = (dwarf.TAG_SUBPROGRAM, dwarf.TAG_INLINED_SUBROUTINE)
# Arrays, enumerations, function types and call sites have no code within them.
_CODELESS = (0x01, 0x04, 0x15, 0x48, 0x4109)
_MAX_ORIGINS = 8
# The operands of each kind of range list entry, by its DW_RLE constant: `a` is an address, `x` the
# index of an address, `o` an offset from the base, and `l` a length.
_RANGE_OPERANDS = {1: "x", 2: "xx", 3: "xl", 4: "oo", 5: "a", 6: "aa", 7: "al"}
_NUMBER = rb"[\x80-\xff]*[\0-\x7f]"
# A code; then a tag, a flag, and pairs of a name and a form, one form having a value too.
_ABBREVIATION = re.compile(
    rb"([\x80-\xff]+[\0-\x7f]|[^\0])(%s.(?:(?!\0)%s(?:\x21%s|%s))*\0\0)|.+" % ((_NUMBER,) * 4),
    re.DOTALL,
)


class Scope(NamedTuple):
    """A function, or an inlined call of one."""

    name: str
    linkage_name: str
    ranges: list[tuple[int, int]]
    caller: Scope | None  # The scope that this one was inlined into.
    call: tuple[int, ...]  # File number, line and column of that call.


class _Plan(NamedTuple):
    """How to pass over an entry that has a given abbreviation."""

    steps: tuple[tuple[int, int], ...]  # Bytes to pass, and then a form of variable size.
    tail: int  # The bytes after the last step.
    has_children: bool
    has_code: bool
    skips_children: bool  # Whether to jump to the sibling, which the last attribute gives.
    abbreviation: dwarf.Abbreviation
    forms: dict[int, int]


@lru_cache(maxsize=1 << 14)
def _plan(declaration: bytes) -> _Plan:
    (abbreviation,) = dwarf.read_abbreviations(b"\1" + declaration + b"\0", 0).values()
    steps, fixed = [], 0
    for _, form, _ in abbreviation.attributes:
        if form in dwarf.FIXED_SIZES:
            fixed += dwarf.FIXED_SIZES[form]
        else:
            steps.append((fixed, form))
            fixed = 0
    forms = {name: form for name, form, _ in abbreviation.attributes}
    has_addresses = dwarf.AT_LOW_PC in forms or dwarf.AT_RANGES in forms
    has_code = abbreviation.tag in _SCOPES and has_addresses
    ends_in_sibling = abbreviation.attributes[-1:] == ((dwarf.AT_SIBLING, dwarf.FORM_REF4, 0),)
    skips = ends_in_sibling and abbreviation.tag in _CODELESS
    return _Plan(
        tuple(steps), fixed, abbreviation.has_children, has_code, skips, abbreviation, forms
    )


class ScopeReader:
    """Reads the units of one file."""

    def __init__(self, elf: Elf) -> None:
        self.elf = elf
        self._units: dict[int, UnitReader] = {}
        self._names: dict[int, tuple[str, str]] = {}

    def unit(self, offset: int) -> UnitReader:
        """Return the reader of the unit at an offset in .debug_info."""
        if offset not in self._units:
            self._units[offset] = UnitReader(self, dwarf.unit_at(self.elf, offset))
        return self._units[offset]

    @cached_property
    def _offsets(self) -> list[int]:
        return [offset for offset, _ in dwarf.unit_extents(self.elf, lambda message: None)]

    def names_at(self, offset: int, within: UnitReader | None, depth: int) -> tuple[str, str]:
        """Return the name and linkage name of the entry at an offset, which may be in any unit."""
        if offset not in self._names:
            within = within or self.unit(self._offsets[bisect_right(self._offsets, offset) - 1])
            self._names[offset] = within.names_at(offset, depth)
        return self._names[offset]


class UnitReader:
    """Reads the scopes of one unit."""

    def __init__(self, reader: ScopeReader, unit: dwarf.CompilationUnit) -> None:
        self.header = unit
        self._reader = reader
        self._elf = reader.elf
        self._data = reader.elf.data(".debug_info")
        self._base = self._address(unit.root, unit.forms, dwarf.AT_LOW_PC)
        self.directory = self._text(unit.root, unit.forms, dwarf.AT_COMP_DIR)

    @cached_property
    def _plans(self) -> dict[int, _Plan]:
        """The plan of each abbreviation, by its code."""
        plans = {}
        table = self._elf.data(".debug_abbrev")
        for match in _ABBREVIATION.finditer(table, self.header.abbreviations_at):
            code, declaration = match.groups()
            if code is None:
                break
            number = code[0] if len(code) == 1 else leb128.unsigned(code, 0)[0]
            plans[number] = _plan(declaration)
        return plans

    def ranges(self) -> list[tuple[int, int]]:
        """Return the start and end of each range of addresses that the unit covers."""
        return self._ranges(self.header.root, self.header.forms)

    def scopes(self) -> list[Scope]:
        """Return the unit's functions and inlined calls, each after the one that contains it."""
        scopes: list[Scope] = []
        enclosing: list[Scope | None] = [None]
        elf, data, plans, unit = self._elf, self._data, self._plans, self.header
        at, end = unit.children_at, unit.end
        while at < end:
            code = data[at]
            at += 1
            if not code:
                if len(enclosing) > 1:
                    enclosing.pop()
                continue
            if code > 0x7F:
                code, at = leb128.unsigned(data, at - 1)
            if code not in plans:
                raise BadDataError(f"unknown abbreviation {code}")
            steps, tail, has_children, has_code, skips_children, abbreviation, forms = plans[code]
            scope = enclosing[-1]
            if has_code:
                values, at = dwarf.read_attributes(elf, data, at, abbreviation)
                if ranges := self._ranges(values, forms):
                    caller = scope if abbreviation.tag == dwarf.TAG_INLINED_SUBROUTINE else None
                    call = tuple([_number(values, name) for name in _AT_CALL_POSITION])
                    scope = Scope(*self._names(values, forms, 0), ranges, caller, call)
                    scopes.append(scope)
            else:
                for fixed, form in steps:
                    if form == dwarf.FORM_STRING:
                        at = string_end(data, at + fixed) + 1
                    else:
                        _, at = dwarf.read_value(elf, data, at + fixed, form)
                at += tail
                if skips_children:
                    at = max(at, unit.offset + int.from_bytes(data[at - 4 : at], "little"))
                    continue
            if has_children:
                enclosing.append(scope)
        return scopes

    def names_at(self, offset: int, depth: int) -> tuple[str, str]:
        """Return an entry's name and linkage name. `depth` counts the references followed."""
        code, at = leb128.unsigned(self._data, offset)
        if code not in self._plans:
            raise BadDataError(f"unknown abbreviation {code}")
        plan = self._plans[code]
        values, _ = dwarf.read_attributes(self._elf, self._data, at, plan.abbreviation)
        return self._names(values, plan.forms, depth)

    def _names(self, values: dwarf.Values, forms: dict[int, int], depth: int) -> tuple[str, str]:
        """An inlined call or an optimised copy has its names on the entry that it refers to."""
        name = self._text(values, forms, dwarf.AT_NAME)
        linkage_name = ""
        for attribute in _AT_LINKAGE_NAMES:
            if attribute in values:
                linkage_name = self._text(values, forms, attribute)
                break
        origin = _AT_ABSTRACT_ORIGIN if _AT_ABSTRACT_ORIGIN in values else _AT_SPECIFICATION
        form, offset = forms.get(origin), _number(values, origin)
        inherited = "", ""
        if depth < _MAX_ORIGINS and form in _UNIT_REFERENCES:
            inherited = self._reader.names_at(self.header.offset + offset, self, depth + 1)
        elif depth < _MAX_ORIGINS and form == _FORM_REF_ADDR:
            inherited = self._reader.names_at(offset, None, depth + 1)
        return name or inherited[0], linkage_name or inherited[1]

    def _text(self, values: dwarf.Values, forms: dict[int, int], name: int) -> str:
        value = values.get(name, "")
        if isinstance(value, int) and forms[name] in _INDEXED_STRINGS:
            offset = self._indexed(".debug_str_offsets", _AT_STR_OFFSETS_BASE, value, "<I", 4)
            return string_at(self._elf.data(".debug_str"), offset)
        return value if isinstance(value, str) else ""

    def _indexed(self, section: str, base: int, number: int, shape: str, size: int) -> int:
        """Return an entry of the unit's table in `section`, whose start is the attribute `base`."""
        start = _number(self.header.root, base)
        value: int = unpack_at(shape, self._elf.data(section), start + size * number)[0]
        return value

    def _address_number(self, number: int) -> int:
        return self._indexed(".debug_addr", _AT_ADDR_BASE, number, "<Q", 8)

    def _address(self, values: dwarf.Values, forms: dict[int, int], name: int) -> int:
        value = _number(values, name)
        return self._address_number(value) if forms.get(name) in _INDEXED_ADDRESSES else value

    def _ranges(self, values: dwarf.Values, forms: dict[int, int]) -> list[tuple[int, int]]:
        if dwarf.AT_RANGES in values:
            at = _number(values, dwarf.AT_RANGES)
            if forms[dwarf.AT_RANGES] == _FORM_RNGLISTX:
                at = self._indexed(".debug_rnglists", _AT_RNGLISTS_BASE, at, "<I", 4)
                at += _number(self.header.root, _AT_RNGLISTS_BASE)
            return list(self._range_list(at) if self.header.version >= 5 else self._pairs(at))
        if dwarf.AT_HIGH_PC not in values:
            return []
        low = self._address(values, forms, dwarf.AT_LOW_PC)
        high = self._address(values, forms, dwarf.AT_HIGH_PC)
        is_address = forms[dwarf.AT_HIGH_PC] in (dwarf.FORM_ADDR, *_INDEXED_ADDRESSES)
        return [(low, high if is_address else low + high)]

    def _pairs(self, at: int) -> Iterator[tuple[int, int]]:
        """Yield the ranges of a list in the format before DWARF 5."""
        data, base = self._elf.data(".debug_ranges"), self._base
        while (pair := unpack_at("<QQ", data, at)) != (0, 0):
            at += 16
            if pair[0] == (1 << 64) - 1:
                base = pair[1]
            else:
                yield base + pair[0], base + pair[1]

    def _range_list(self, at: int) -> Iterator[tuple[int, int]]:
        data, base = self._elf.data(".debug_rnglists"), self._base
        while kind := byte_at(data, at):
            at += 1
            if kind not in _RANGE_OPERANDS:
                raise BadDataError(f"unknown kind of range {kind}")
            operands: list[int] = []
            for operand in _RANGE_OPERANDS[kind]:
                if operand == "a":
                    (value,), at = unpack_at("<Q", data, at), at + 8
                else:
                    value, at = leb128.unsigned(data, at)
                if operand == "x":
                    value = self._address_number(value)
                elif operand == "o":
                    value += base
                elif operand == "l":
                    value += operands[0]
                operands.append(value)
            if len(operands) == 1:
                base = operands[0]
            else:
                yield operands[0], operands[1]


def _number(values: dwarf.Values, name: int) -> int:
    value = values.get(name)
    return value if isinstance(value, int) else 0

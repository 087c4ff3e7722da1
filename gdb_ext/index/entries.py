"""The kinds of DWARF entry that the symbol file has, and how their fields are written."""

from __future__ import annotations

import struct
from array import array
from enum import IntEnum, auto

from gdb_ext.binary import dwarf_units as dwarf
from gdb_ext.errors import BadDataError
from gdb_ext.text import encode, printable

RANGE, OFFSET = struct.Struct("<QQ"), struct.Struct("<I")
_ROW_AND_SIZE = struct.Struct("<II")


class EntryKind(IntEnum):
    """The abbreviation codes. A *scattered* entry has several ranges of addresses."""

    UNIT = auto()
    BARE_UNIT = auto()
    MARKER = auto()  # A function that hides the functions within it from `break`.
    FUNCTION = auto()
    TARGET = auto()  # A function that gdb finds by name, and must not call as if it were C.
    SCOPE = auto()  # A function with variables.
    SCATTERED_SCOPE = auto()
    BLOCK = auto()
    SCATTERED_BLOCK = auto()
    ARGUMENT = auto()
    LOCAL = auto()
    MOVING_ARGUMENT = auto()  # An argument with a list of locations.
    MOVING_LOCAL = auto()
    NUMBER = auto()
    NARROW_NUMBER = auto()  # A number of which only the low bits count.
    NAMED_NUMBER = auto()
    TYPEDEF = auto()
    STRUCTURE = auto()
    MEMBER = auto()
    PROCEDURE = auto()


_NAME, _TYPE = (dwarf.AT_NAME, dwarf.FORM_STRING), (dwarf.AT_TYPE, dwarf.FORM_REF4)
_BOUNDS = (dwarf.AT_LOW_PC, dwarf.FORM_ADDRX), (dwarf.AT_HIGH_PC, dwarf.FORM_DATA4)
_RANGES = (dwarf.AT_RANGES, dwarf.FORM_SEC_OFFSET)
_TABLE = (dwarf.AT_ADDR_BASE, dwarf.FORM_SEC_OFFSET)
_PRODUCER = (dwarf.AT_PRODUCER, dwarf.FORM_STRING)
_UNIT = (_TABLE, _NAME, _PRODUCER, *_BOUNDS, (dwarf.AT_LANGUAGE, dwarf.FORM_DATA2))
_LINES = (dwarf.AT_STMT_LIST, dwarf.FORM_SEC_OFFSET), (dwarf.AT_COMP_DIR, dwarf.FORM_STRING)
_SKIPPABLE = (dwarf.AT_SIBLING, dwarf.FORM_REF4), (dwarf.AT_EXTERNAL, dwarf.FORM_FLAG_PRESENT)
_LOCATION = (dwarf.AT_LOCATION, dwarf.FORM_EXPRLOC)
_LOCATIONS = (dwarf.AT_LOCATION, dwarf.FORM_SEC_OFFSET)
_SIZE = (dwarf.AT_BYTE_SIZE, dwarf.FORM_DATA1)
_NUMBER = _SIZE, (dwarf.AT_ENCODING, dwarf.FORM_DATA1)
_BITS = (dwarf.AT_BIT_SIZE, dwarf.FORM_DATA1)
_CONVENTION = (dwarf.AT_CALLING_CONVENTION, dwarf.FORM_DATA1)
_POSITION = (dwarf.AT_DATA_MEMBER_LOCATION, dwarf.FORM_DATA2)
# Each abbreviation's tag, whether it has children, and its attributes.
_SHAPES = {
    EntryKind.UNIT: (dwarf.TAG_COMPILE_UNIT, True, (*_UNIT, *_LINES)),
    EntryKind.BARE_UNIT: (dwarf.TAG_COMPILE_UNIT, True, _UNIT),
    EntryKind.MARKER: (dwarf.TAG_SUBPROGRAM, True, (_NAME, *_BOUNDS, *_SKIPPABLE)),
    EntryKind.FUNCTION: (dwarf.TAG_SUBPROGRAM, False, (_NAME, *_BOUNDS)),
    EntryKind.TARGET: (dwarf.TAG_SUBPROGRAM, False, (_NAME, *_BOUNDS, _CONVENTION)),
    EntryKind.SCOPE: (dwarf.TAG_SUBPROGRAM, True, (_NAME, *_BOUNDS)),
    EntryKind.SCATTERED_SCOPE: (dwarf.TAG_SUBPROGRAM, True, (_NAME, _RANGES)),
    EntryKind.BLOCK: (dwarf.TAG_LEXICAL_BLOCK, True, _BOUNDS),
    EntryKind.SCATTERED_BLOCK: (dwarf.TAG_LEXICAL_BLOCK, True, (_RANGES,)),
    EntryKind.ARGUMENT: (dwarf.TAG_FORMAL_PARAMETER, False, (_NAME, _TYPE, _LOCATION)),
    EntryKind.LOCAL: (dwarf.TAG_VARIABLE, False, (_NAME, _TYPE, _LOCATION)),
    EntryKind.MOVING_ARGUMENT: (dwarf.TAG_FORMAL_PARAMETER, False, (_NAME, _TYPE, _LOCATIONS)),
    EntryKind.MOVING_LOCAL: (dwarf.TAG_VARIABLE, False, (_NAME, _TYPE, _LOCATIONS)),
    EntryKind.NUMBER: (dwarf.TAG_BASE_TYPE, False, _NUMBER),
    EntryKind.NARROW_NUMBER: (dwarf.TAG_BASE_TYPE, False, (*_NUMBER, _BITS)),
    EntryKind.NAMED_NUMBER: (dwarf.TAG_BASE_TYPE, False, (_NAME, *_NUMBER)),
    EntryKind.TYPEDEF: (dwarf.TAG_TYPEDEF, False, (_NAME, _TYPE)),
    EntryKind.STRUCTURE: (
        dwarf.TAG_STRUCTURE_TYPE,
        True,
        ((dwarf.AT_BYTE_SIZE, dwarf.FORM_DATA2),),
    ),
    EntryKind.MEMBER: (dwarf.TAG_MEMBER, False, (_NAME, _TYPE, _POSITION)),
    EntryKind.PROCEDURE: (dwarf.TAG_DWARF_PROCEDURE, False, (_LOCATION,)),
}


class AddressTable:
    """A unit's piece of .debug_addr. Its entries hold no address, so only this has to be moved."""

    def __init__(self) -> None:
        self._addresses: list[int] = []

    @property
    def first(self) -> int:
        return self._addresses[0]

    def bounds(self, start: int, end: int) -> bytes:
        """Return the two attributes of an entry that covers a range."""
        row = len(self._addresses)
        self._addresses.append(start)
        # The row is a LEB128 number, padded to four bytes.
        spread = row & 0x7F | row << 1 & 0x7F00 | row << 2 & 0x7F0000 | row << 3 & 0x7F000000
        if not 0 <= end - start < 1 << 32:
            raise BadDataError("a routine has an impossible size")
        return _ROW_AND_SIZE.pack(spread | 0x808080, end - start)

    def to_bytes(self) -> bytes:
        return array("q", self._addresses).tobytes()


def abbreviations() -> bytes:
    """Return the contents of .debug_abbrev."""
    section = bytearray()
    for code, (tag, has_children, attributes) in _SHAPES.items():
        section.extend((code, tag, has_children))
        for name_and_form in (*attributes, (0, 0)):
            section.extend(name_and_form)
    return bytes(section) + b"\0"


def string(text: str) -> bytes:
    """Return a DW_FORM_string that is safe for gdb to print."""
    return encode(printable(text)) + b"\0"

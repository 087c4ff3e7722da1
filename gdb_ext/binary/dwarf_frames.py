"""Call frame information: the unwind rows of .eh_frame and .debug_frame.

pyelftools decodes a whole section to give one entry, which costs more than a backtrace may.
This module decodes just the entry asked for, and is tested against it.
"""

from __future__ import annotations

import contextlib
import struct
from array import array
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gdb_ext.binary import leb128
from gdb_ext.binary.elf import Elf
from gdb_ext.binary.reading import byte_at, string_end, unpack_at
from gdb_ext.errors import BadDataError

# How a caller's register is found.
UNDEFINED, SAME, AT_OFFSET, IS_OFFSET, IN_REGISTER, AT_EXPRESSION, IS_EXPRESSION = range(7)
Rule = tuple[int, int | bytes]

_POINTER_FORMATS = {0: "<Q", 2: "<H", 3: "<I", 4: "<Q", 10: "<h", 11: "<i", 12: "<q"}
_PC_RELATIVE = 0x10
_NEARBY, _SMALLEST_ENTRY = 1 << 18, 20
_CIE_ID = b"\xff" * 4  # In .debug_frame.
_SEARCH_TABLE_HEADER = b"\x01\x1b\x03\x3b"  # What every linker writes.
_NEGATE_RA_STATE = 0x2D  # The return address is signed from here on, or no longer is.
_MAX_REMEMBERED = 100

# The DW_CFA instructions. The first three have an operand in their low six bits.
_ADVANCE_LOC, _OFFSET, _RESTORE = 0x40, 0x80, 0xC0
_ADVANCE_SIZES = {0x02: 1, 0x03: 2, 0x04: 4}  # advance_loc1, advance_loc2 and advance_loc4.
_SET_LOC, _REMEMBER_STATE, _RESTORE_STATE, _GNU_ARGS_SIZE = 0x01, 0x0A, 0x0B, 0x2E
_OFFSET_EXTENDED, _RESTORE_EXTENDED, _UNDEFINED, _SAME_VALUE, _REGISTER = range(0x05, 0x0A)
_DEF_CFA, _DEF_CFA_REGISTER, _DEF_CFA_OFFSET, _DEF_CFA_EXPRESSION = range(0x0C, 0x10)
_EXPRESSION, _OFFSET_EXTENDED_SF, _DEF_CFA_SF, _DEF_CFA_OFFSET_SF = range(0x10, 0x14)
_VAL_OFFSET, _VAL_OFFSET_SF, _VAL_EXPRESSION = range(0x14, 0x17)
_CFA_DEFINITIONS = {*range(_DEF_CFA, _DEF_CFA_EXPRESSION + 1), _DEF_CFA_SF, _DEF_CFA_OFFSET_SF}


class UnwindRow(NamedTuple):
    address: int
    cfa: tuple[int, int] | bytes  # A register and an offset, or an expression.
    rules: dict[int, Rule]


class FrameDescription(NamedTuple):
    """An FDE: the unwind rows of one range of code."""

    start: int
    end: int
    rows: list[UnwindRow]
    is_signal_frame: bool

    def row_at(self, address: int) -> UnwindRow:
        return self.rows[max(bisect_right(self.rows, address, key=lambda row: row[0]) - 1, 0)]


class _Common(NamedTuple):
    """A CIE: what several entries share."""

    code_factor: int
    data_factor: int
    encoding: int
    augmentation: bytes
    instructions: bytes


class CallFrames:
    """The .eh_frame of one file: it covers all C code, and no code that keeps its own stack."""

    def __init__(self, elf: Elf) -> None:
        self._elf = elf
        self._entries: dict[int, FrameDescription] = {}
        section = elf.sections.get(".eh_frame")
        self._address = section.address if section else 0
        header = elf.data(".eh_frame_hdr")
        if header.startswith(_SEARCH_TABLE_HEADER):
            base = elf.sections[".eh_frame_hdr"].address
            room = max(len(header) - 12, 0) // 8
            count = min(int.from_bytes(header[8:12], "little"), room)
            table = array("i", header[12 : 12 + 8 * count])
            self._starts = [base + start for start in table[0::2]]
            self._offsets = [base + entry - self._address for entry in table[1::2]]
        else:
            entries = sorted(self._scan())
            self._starts = [start for start, _ in entries]
            self._offsets = [offset for _, offset in entries]

    def _scan(self) -> Iterator[tuple[int, int]]:
        """Yield the start address and the offset of each entry, for a file with no search table."""
        data = self._elf.data(".eh_frame")
        for offset, common in _records(data):
            if common:
                yield _bounds(data, offset, self._common(offset), self._address)[0], offset

    def _common(self, offset: int) -> _Common:
        data = self._elf.data(".eh_frame")
        return _read_common(data, offset + 4 - unpack_at("<I", data, offset + 4)[0])

    def ranges(self) -> Iterator[tuple[int, int]]:
        """Yield the address ranges that have unwind rows."""
        data = self._elf.data(".eh_frame")
        commons: dict[int, _Common] = {}
        for offset in self._offsets:
            key = offset - unpack_at("<I", data, offset + 4)[0]
            if key not in commons:
                commons[key] = self._common(offset)
            yield _bounds(data, offset, commons[key], self._address)[:2]

    def entry_at(self, address: int) -> FrameDescription | None:
        index = bisect_right(self._starts, address) - 1
        if index < 0:
            return None
        offset = self._offsets[index]
        if offset not in self._entries:
            data = self._elf.data(".eh_frame")
            self._entries[offset] = _read_entry(data, offset, self._common(offset), self._address)
        entry = self._entries[offset]
        return entry if address < entry.end else None


class DebugFrames:
    """Finds entries in .debug_frame, which has no search table. Each CIE starts a module's."""

    def __init__(self, elf: Elf) -> None:
        self._elf = elf
        self._offsets: dict[int, int] = {}  # By start address; zero if there is no such entry.
        self._last_found = 0
        self._prefers_last = False  # Whether the last of the addresses was the one that fitted.

    def offset_of(self, starts: Sequence[int]) -> int:
        """Return the offset of the entry that starts at any of some addresses, or zero."""
        for start in starts:
            if offset := self._offsets.get(start):
                return offset
        for start in reversed(starts) if self._prefers_last else starts:
            if start not in self._offsets:
                with contextlib.suppress(BadDataError):  # The section cannot be decompressed.
                    self._search(start, max(self._last_found - _NEARBY, 0))
                    self._search(start, 0)
                if offset := self._offsets.setdefault(start, 0):
                    self._last_found, self._prefers_last = offset, start == starts[-1]
                    return offset
        return 0

    def _search(self, start: int, first: int) -> None:
        """Note the entry for an address, and those that follow it in its module."""
        data, at = self._elf.data(".debug_frame"), first + 7
        while start not in self._offsets:
            if (at := data.find(start.to_bytes(8, "little"), at + 1)) < 0:
                return
            length, common_at = struct.unpack_from("<II", data, at - 8)
            has_common = common_at < at and data[common_at + 4 : common_at + 8] == _CIE_ID
            if has_common and _SMALLEST_ENTRY <= length <= len(data) - at + 4:
                for offset, common in _records(data, at - 8):
                    if common == 0xFFFFFFFF:
                        break
                    self._offsets[int.from_bytes(data[offset + 8 : offset + 16], "little")] = offset


def as_debug_frame(eh_frame: bytes) -> bytearray:
    """Convert .eh_frame to .debug_frame. They differ only in how an entry refers to its CIE."""
    converted = bytearray(eh_frame)
    for offset, distance in _records(eh_frame):
        common = offset + 4 - distance if distance else -1
        struct.pack_into("<I", converted, offset + 4, common & 0xFFFFFFFF)
    return converted


def debug_frame_entry(elf: Elf, offset: int) -> FrameDescription:
    """Return one entry with all its rows, even those beyond the length that it claims."""
    length, common_at = unpack_at("<II", elf.part(".debug_frame", offset, 8), 0)
    (common_length,) = unpack_at("<I", elf.part(".debug_frame", common_at, 4), 0)
    common = _read_common(elf.part(".debug_frame", common_at, 4 + common_length), 0)
    return _read_entry(elf.part(".debug_frame", offset, 4 + length), 0, common, 0)


def _records(data: bytes, offset: int = 0) -> Iterator[tuple[int, int]]:
    """Yield the offset of each CIE and FDE, and its second field, which tells the two apart."""
    last = len(data) - 8
    unpack = struct.Struct("<II").unpack_from
    while offset <= last:
        length, common = unpack(data, offset)
        if length:
            yield offset, common
        offset += 4 + length


def _read_common(data: bytes, offset: int) -> _Common:
    length, _, version = unpack_at("<IIB", data, offset)
    at = string_end(data, offset + 9) + 1
    augmentation = data[offset + 9 : at - 1]
    if version >= 4:
        at += 2
    code_factor, at = leb128.unsigned(data, at)
    data_factor, at = leb128.signed(data, at)
    _, at = leb128.unsigned(data, at)
    encoding = 0
    if augmentation.startswith(b"z"):
        size, field = leb128.unsigned(data, at)
        at = field + size
        for letter in augmentation[1:].decode("latin-1"):
            if letter == "R":
                encoding = byte_at(data, field)
            if letter == "P":
                field += struct.calcsize(_pointer_format(byte_at(data, field)))
            if letter in "RPL":  # Each has one byte for an encoding.
                field += 1
    return _Common(code_factor, data_factor, encoding, augmentation, data[at : offset + 4 + length])


def _pointer_format(encoding: int) -> str:
    if encoding & 15 not in _POINTER_FORMATS:
        raise BadDataError(f"unknown pointer encoding {encoding:#x} in the unwind rows")
    return _POINTER_FORMATS[encoding & 15]


def _bounds(data: bytes, offset: int, common: _Common, base: int) -> tuple[int, int, int]:
    """Return an entry's start and end, and the position after them."""
    shape = _pointer_format(common.encoding)
    start, size = unpack_at(shape + shape[1], data, offset + 8)
    if common.encoding & 0x70 == _PC_RELATIVE:
        start += base + offset + 8
    return start, start + size, offset + 8 + 2 * struct.calcsize(shape)


def _read_entry(data: bytes, offset: int, common: _Common, base: int) -> FrameDescription:
    start, end, at = _bounds(data, offset, common, base)
    if common.augmentation.startswith(b"z"):
        size, at = leb128.unsigned(data, at)
        at += size
    machine = _Machine(common, start)
    machine.run(common.instructions)
    machine.initial = dict(machine.rules)
    machine.run(data[at : offset + 4 + unpack_at("<I", data, offset)[0]])
    machine.move_to(end)
    return FrameDescription(start, end, machine.rows, b"S" in common.augmentation)


class _Machine:
    """Runs call frame instructions, collecting a row at each change of address."""

    def __init__(self, common: _Common, start: int) -> None:
        self.rows: list[UnwindRow] = []
        self.rules: dict[int, Rule] = {}
        self.initial: dict[int, Rule] = {}
        self._common = common
        self._address = start
        self._cfa: tuple[int, int] | bytes = (0, 0)
        self._remembered: list[UnwindRow] = []
        self._data, self._at = b"", 0

    def move_to(self, address: int) -> None:
        self.rows.append(UnwindRow(self._address, self._cfa, dict(self.rules)))
        self._address = address

    def run(self, data: bytes) -> None:
        self._data, self._at = data, 0
        while self._at < len(data):
            opcode = self._take(1)[0]
            if opcode >= _RESTORE:
                self._restore(opcode & 0x3F)
            elif opcode >= _OFFSET:
                self.rules[opcode & 0x3F] = AT_OFFSET, self._unsigned() * self._common.data_factor
            elif opcode >= _ADVANCE_LOC:
                self.move_to(self._address + (opcode & 0x3F) * self._common.code_factor)
            elif opcode in _ADVANCE_SIZES:
                advance = int.from_bytes(self._take(_ADVANCE_SIZES[opcode]), "little")
                self.move_to(self._address + advance * self._common.code_factor)
            elif opcode == _SET_LOC:
                self.move_to(int.from_bytes(self._take(8), "little"))
            elif opcode in _CFA_DEFINITIONS:
                self._define_cfa(opcode)
            elif opcode == _REMEMBER_STATE and len(self._remembered) < _MAX_REMEMBERED:
                self._remembered.append(UnwindRow(0, self._cfa, dict(self.rules)))
            elif opcode == _RESTORE_STATE:
                if not self._remembered:
                    raise BadDataError("the unwind rows restore a state that they never saved")
                _, self._cfa, self.rules = self._remembered.pop()
            elif opcode not in (0, _NEGATE_RA_STATE):  # Signatures are taken off every address.
                self._define_register(opcode, self._unsigned())

    def _define_cfa(self, opcode: int) -> None:
        if opcode == _DEF_CFA_EXPRESSION:
            self._cfa = self._take(self._unsigned())
            return
        register, offset = self._cfa if isinstance(self._cfa, tuple) else (0, 0)
        if opcode in (_DEF_CFA, _DEF_CFA_REGISTER, _DEF_CFA_SF):
            register = self._unsigned()
        if opcode in (_DEF_CFA, _DEF_CFA_OFFSET):
            offset = self._unsigned()
        elif opcode in (_DEF_CFA_SF, _DEF_CFA_OFFSET_SF):
            offset = self._signed() * self._common.data_factor
        self._cfa = register, offset

    def _define_register(self, opcode: int, register: int) -> None:
        if opcode in (_OFFSET_EXTENDED, _VAL_OFFSET):
            kind = AT_OFFSET if opcode == _OFFSET_EXTENDED else IS_OFFSET
            self.rules[register] = kind, self._unsigned() * self._common.data_factor
        elif opcode in (_OFFSET_EXTENDED_SF, _VAL_OFFSET_SF):
            kind = AT_OFFSET if opcode == _OFFSET_EXTENDED_SF else IS_OFFSET
            self.rules[register] = kind, self._signed() * self._common.data_factor
        elif opcode == _RESTORE_EXTENDED:
            self._restore(register)
        elif opcode in (_UNDEFINED, _SAME_VALUE):
            self.rules[register] = UNDEFINED if opcode == _UNDEFINED else SAME, 0
        elif opcode == _REGISTER:
            self.rules[register] = IN_REGISTER, self._unsigned()
        elif opcode in (_EXPRESSION, _VAL_EXPRESSION):
            kind = AT_EXPRESSION if opcode == _EXPRESSION else IS_EXPRESSION
            self.rules[register] = kind, self._take(self._unsigned())
        elif opcode != _GNU_ARGS_SIZE:  # That size matters only to exception handling.
            raise BadDataError(f"unknown call frame instruction {opcode:#x}")

    def _restore(self, register: int) -> None:
        self.rules.pop(register, None)
        if register in self.initial:
            self.rules[register] = self.initial[register]

    def _take(self, size: int) -> bytes:
        self._at += size
        return self._data[self._at - size : self._at]

    def _unsigned(self) -> int:
        value, self._at = leb128.unsigned(self._data, self._at)
        return value

    def _signed(self) -> int:
        value, self._at = leb128.signed(self._data, self._at)
        return value

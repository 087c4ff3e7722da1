"""Recognises the few instruction sequences of GHC's x86-64 code that the debugger relies on."""

from __future__ import annotations

import re
import struct
from bisect import bisect_right

from gdb_ext.binary.elf import SHF_EXECINSTR, Elf


def _modrm() -> bytes:
    """A pattern for a ModRM byte and the index and displacement bytes that it calls for."""
    by_length: dict[int, list[int]] = {}
    for byte in range(256):
        mode, register = byte >> 6, byte & 7
        length = (4 if register == 5 else 0, 1, 4, 0)[mode] + (register == 4 and mode != 3)
        by_length.setdefault(length, []).append(byte)
    options = [b"[%s].{%d}" % (re.escape(bytes(found)), n) for n, found in by_length.items()]
    return b"(?:%s)" % b"|".join(options)


_MOVE = rb"[\xf2\xf3\x66]?[\x40-\x4f]?(?:[\x89\x8b\x8d\x63]|\x0f[\x10\x11\x28\xb6\xb7])" + _modrm()
_BUMP_HEAP = rb"\x49\x83\xc4.|\x49\x81\xc4...."
_COMPARE_LIMIT = (
    rb"\x4c\x39[\xf8\xfb\xf9\xfa\xfd]|\x4d\x3b\xa5\x58\x03\0\0|\x49\x83\xbd\x58\x03\0\0\0"
)
_CHECK = re.compile(
    rb"((?:%s|%s){0,24}?)(?:%s)(?:([\x72-\x77])(.)|\x0f([\x82-\x87])(....))"
    % (_MOVE, _BUMP_HEAP, _COMPARE_LIMIT),
    re.DOTALL,
)
_JUMPS_IF_ROOM = (0x3, 0x5, 0x6)  # The conditions of jae, jne and jbe.
_LOAD_ADDRESS = re.compile(rb"[\x48\x4c]\x8d[\x05\x0d\x15\x1d\x25\x2d\x35\x3d](....)", re.DOTALL)
_STORE_CONSTANT = re.compile(
    rb"(?:\x49\xc7(?:\x04\x24|\x44\x24.|\x84\x24....)|\x48\xc7(?:\x45.|\x85....))\Z", re.DOTALL
)


class Code:
    """The executable sections of a binary."""

    def __init__(self, elf: Elf) -> None:
        self._elf = elf
        sections = (each for each in elf.all_sections if each.flags & SHF_EXECINSTR)
        self._sections = sorted(sections, key=lambda section: section.address)
        self._starts = [section.address for section in self._sections]

    def bytes_between(self, start: int, end: int) -> bytes:
        number = bisect_right(self._starts, start) - 1
        if number < 0:
            return b""
        base = self._starts[number]
        return self._elf.data(self._sections[number].name)[start - base : end - base]

    def closure_type(self, entry: int) -> int:
        return int.from_bytes(self.bytes_between(entry - 8, entry - 4), "little")

    def after_checks(self, address: int, start: int, end: int) -> int:
        """The first address past the stack and heap checks at `address`, within a procedure.

        A failed check collects garbage and starts again, so only code beyond runs just once. At
        the entry a jump is followed too: it leads to where a self tail call loops back.
        """
        is_entry = address == start
        for _ in range(4):
            window = self.bytes_between(address, min(address + 160, end))
            if check := _CHECK.match(window):
                after = address + check.end()
                if (check[2] or check[4])[0] & 15 in _JUMPS_IF_ROOM:
                    after += int.from_bytes(check[3] or check[5], "little", signed=True)
            else:
                after = self.jump_target(address) if is_entry else 0
            if not start < after < end:
                break
            address = after
        return address

    def jump_target(self, address: int) -> int:
        """Where the unconditional jump at `address` leads; zero for any other instruction."""
        code = self.bytes_between(address, address + 5)
        size = {b"\xeb": 2, b"\xe9": 5}.get(code[:1])
        return address + size + int.from_bytes(code[1:size], "little", signed=True) if size else 0

    def store_of(self, label: int, start: int, end: int) -> int:
        """The instruction in a range that pushes or allocates `label`; zero if there is none."""
        code = self.bytes_between(start, end)
        if label < 1 << 31:
            at = code.find(struct.pack("<I", label))
            if at >= 0 and (store := _STORE_CONSTANT.search(code, max(at - 8, 0), at)):
                return start + store.start()
        for load in _LOAD_ADDRESS.finditer(code):
            if start + load.end() + int.from_bytes(load[1], "little", signed=True) == label:
                return start + load.start()
        return 0

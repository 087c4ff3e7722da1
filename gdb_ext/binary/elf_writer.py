"""Writes an ELF file that has only sections, as a debugger needs no more."""

from __future__ import annotations

import struct
from collections.abc import Iterable
from typing import NamedTuple

from gdb_ext.text import encode

SHT_PROGBITS, SHT_STRTAB, SHT_NOTE = 1, 3, 7
_HEADER_SIZE = 64


class NewSection(NamedTuple):
    name: str
    data: bytes | bytearray = b""
    kind: int = SHT_PROGBITS
    flags: int = 0
    address: int = 0
    size: int = 0  # For a section that has no data in the file.
    alignment: int = 1


def write_elf(file_type: int, machine: int, sections: Iterable[NewSection]) -> bytes:
    """Return the bytes of a 64-bit, little-endian file with these sections."""
    listed = [*sections, NewSection(".shstrtab", kind=SHT_STRTAB)]
    names = b"\0" + b"".join(encode(section.name) + b"\0" for section in listed)
    listed[-1] = listed[-1]._replace(data=names)
    headers, body, end, name_at = [bytes(_HEADER_SIZE)], [], _HEADER_SIZE, 1
    for name, data, kind, flags, address, size, alignment in listed:
        fields = (name_at, kind, flags, address, end, size or len(data))
        headers.append(struct.pack("<IIQQQQIIQQ", *fields, 0, 0, alignment, 0))
        name_at += len(encode(name)) + 1
        body.append(data)
        end += len(data)
    padding = bytes(-end % 8)
    header = b"\x7fELF\2\1\1" + bytes(9)
    header += struct.pack("<HHIQQQ", file_type, machine, 1, 0, 0, end + len(padding))
    header += struct.pack("<IHHHHHH", 0, 64, 0, 0, 64, len(headers), len(headers) - 1)
    return b"".join([header, *body, padding, *headers])

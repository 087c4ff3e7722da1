"""Copies a debug file, with the DWARF units of one language emptied."""

from __future__ import annotations

import struct

from gdb_ext.binary.dwarf_units import AT_LANGUAGE, read_units
from gdb_ext.binary.elf import SHF_COMPRESSED, Elf

_SECTION_TABLE_AT, _SECTION_SIZE = 0x28, 64  # e_shoff, and the size of Elf64_Shdr.
_NAME, _FLAGS, _EXTENT = 0, 8, 24  # sh_name, sh_flags, and sh_offset with sh_size.
# These sections would lead a debugger to the emptied units, and are optional.
_INDEXES = (".debug_aranges", ".debug_names", ".gdb_index")


def without_units(debug: Elf, language: int) -> bytes | None:
    """Return the copy, or None if there is nothing to empty.

    A unit whose first entry is null has no contents, and every other unit keeps its offset.
    """
    units = read_units(debug, warn=lambda _: None)
    hidden = [unit for unit in units if unit.number(AT_LANGUAGE) == language]
    if not hidden or not debug.has(".debug_info"):
        return None
    entries = bytearray(debug.data(".debug_info"))
    for unit in hidden:
        first = unit.offset + (11 if unit.version < 5 else 12)  # After the unit's header.
        entries[first : unit.end] = bytes(unit.end - first)
    copy = bytearray(debug.read_file(0, debug.stat.st_size))
    (table,) = struct.unpack_from("<Q", copy, _SECTION_TABLE_AT)
    for number, section in enumerate(debug.all_sections):
        header = table + number * _SECTION_SIZE
        if section.name == ".debug_info":
            # The section may have been compressed, so its new contents go at the file's end.
            struct.pack_into("<Q", copy, header + _FLAGS, section.flags & ~SHF_COMPRESSED)
            struct.pack_into("<QQ", copy, header + _EXTENT, len(copy), len(entries))
        elif section.name in _INDEXES:
            struct.pack_into("<I", copy, header + _NAME, 0)
    return bytes(copy + entries)

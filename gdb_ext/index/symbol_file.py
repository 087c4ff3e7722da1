"""Writes an index as an ELF debug file, which is how gdb comes to use source names everywhere.

symbol_units.py writes the units of each part, and they are cached. This file joins them, as a
linker would: it moves their addresses, and their offsets into each section.
"""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import Any

from gdb_ext.binary import dwarf_frames as cfi
from gdb_ext.binary.elf import SHF_ALLOC, SHT_NOBITS, Elf
from gdb_ext.binary.elf_writer import NewSection, write_elf
from gdb_ext.index import reuse
from gdb_ext.index.entries import OFFSET, abbreviations
from gdb_ext.index.named_variables import Stamping
from gdb_ext.index.reader import Index
from gdb_ext.index.schema import WORTH_SHARING, marker_name
from gdb_ext.index.symbol_schema import REFERRED_SECTIONS, Dialect, SymbolUnit
from gdb_ext.parallel import map_forked

_KEPT_FLAGS = 0x407  # SHF_WRITE, SHF_ALLOC, SHF_EXECINSTR and SHF_TLS refer to no other section.
_WORD = struct.Struct("<Q")


def write_symbol_file(
    elf: Elf,
    index: Index,
    dialect: Dialect,
    with_unwind_rows: bool = False,
    progress: Callable[[float], None] = lambda fraction: None,
) -> bytes:
    """Return the ELF file."""
    units = [
        (SymbolUnit._make(unit), entry.start - start)
        for entry, (start, of_part) in zip(
            index.part_entries, _units_by_part(index, dialect, progress), strict=True
        )
        for unit in of_part
    ]
    # gdb takes the last unit for the one that `list` and `break LINE` mean at first.
    if (main := next((n for n, (unit, _) in enumerate(units) if unit.is_main), None)) is not None:
        units.append(units.pop(main))
    sections = {name: bytearray() for name in (".debug_info", *REFERRED_SECTIONS)}
    for unit, distance in units:
        _append(sections, unit, distance, dialect.stamping)
    sections[".debug_abbrev"] = bytearray(abbreviations())
    if with_unwind_rows and elf.has(".eh_frame"):
        sections[".debug_frame"] = cfi.as_debug_frame(elf.data(".eh_frame"))
    return _debug_elf(elf, sections)


# Where the part started when its units were written, and the fields of each unit.
_PartUnits = tuple[int, list[Any]]


def _units_by_part(
    index: Index, dialect: Dialect, progress: Callable[[float], None]
) -> list[_PartUnits]:
    answer = dialect.variables.answer if dialect.variables else lambda question: None
    stamping_size = len(dialect.stamping.code) if dialect.stamping else 0
    names, found = [], {}
    for number, entry in enumerate(index.part_entries):
        added = [(address - entry.start, name) for address, name in entry.added_targets]
        inputs = entry.name, entry.dropped_targets, added, stamping_size, dialect.orders_by_start
        names.append(reuse.name_for("units", *inputs))
        if (known := reuse.recall(names[-1])) and reuse.still_hold(known[0], answer):
            found[number] = known[1]
    missing = [number for number in range(len(names)) if number not in found]
    if missing:
        from gdb_ext.index.symbol_units import units_of

        def write(job: int) -> _PartUnits:
            part, inquiry = index.read_part(missing[job]), reuse.Inquiry(answer)
            namer = dialect.variables.of_part(part, inquiry) if dialect.variables else None
            written = part.entry.start, [unit[:] for unit in units_of(part, dialect, namer)]
            reuse.remember(names[missing[job]], (inquiry.answers, written))
            return written

        size = sum(
            index.part_entries[number].end - index.part_entries[number].start for number in missing
        )
        written = map_forked(write, len(missing), progress, is_worth_sharing=size > WORTH_SHARING)
        found.update(zip(missing, written, strict=True))
    return [found[number] for number in range(len(names))]


def _append(
    sections: dict[str, bytearray], unit: SymbolUnit, distance: int, stamping: Stamping | None
) -> None:
    """Add a unit to the sections, given how far its code has moved since it was written."""
    info, base = sections[".debug_info"], len(sections[".debug_info"])
    info += unit.entries
    unpack, pack = OFFSET.unpack_from, OFFSET.pack_into
    for name, piece, references in zip(
        REFERRED_SECTIONS, unit.pieces, unit.references, strict=True
    ):
        section, piece_at = sections[name], len(sections[name])
        for at in references:
            pack(info, base + at, unpack(info, base + at)[0] + piece_at)
        section += _moved(piece, distance) if name == ".debug_addr" else piece
        if name == ".debug_line":
            for at in unit.sequences:
                _WORD.pack_into(section, piece_at + at, _WORD.unpack_from(piece, at)[0] + distance)
    marker = marker_name(unit.start + distance).encode()
    for at in unit.markers:
        info[base + at : base + at + len(marker)] = marker
    if stamping and unit.stamping_at >= 0:
        at = base + unit.stamping_at
        info[at : at + len(stamping.code)] = stamping.code


def _moved(addresses: bytes, distance: int) -> bytes:
    """Add a distance to each word of a table. As one long number, that takes a single sum."""
    if not distance:
        return addresses
    steps = int.from_bytes(_WORD.pack(abs(distance)) * (len(addresses) // _WORD.size), "little")
    table = int.from_bytes(addresses, "little")
    return (table + steps if distance > 0 else table - steps).to_bytes(len(addresses), "little")


def _debug_elf(original: Elf, contents: dict[str, bytearray]) -> bytes:
    """Return an ELF file that mirrors the original's sections, which gdb needs to relocate it."""
    sections = []
    for old in original.all_sections:
        if old.flags & SHF_ALLOC:
            flags = old.flags & _KEPT_FLAGS
            sections.append(
                NewSection(old.name, b"", SHT_NOBITS, flags, old.address, old.size, old.alignment)
            )
    for name, data in contents.items():
        # Unwind rows give addresses relative to their own.
        address = original.sections[".eh_frame"].address if name == ".debug_frame" else 0
        sections.append(NewSection(name, data, address=address))
    return write_elf(original.type, original.machine, sections)

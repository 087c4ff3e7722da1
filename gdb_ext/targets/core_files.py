"""Finds the files that a core's process had mapped, and checks that they are the very same."""

from __future__ import annotations

import contextlib
import glob
import os
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from gdb_ext.binary import debuginfod
from gdb_ext.binary.debug_file import DEFAULT_DIRECTORIES
from gdb_ext.binary.elf import PT_LOAD, PT_NOTE, Elf, notes
from gdb_ext.binary.linked_data import LinkedData
from gdb_ext.binary.reading import unpack_at
from gdb_ext.errors import BadDataError, InspectError
from gdb_ext.model.image import Mapping

PAGE = 4096
_SEGMENT = "<IIQQQQQQ"
_NT_BUILD_ID = 3
_MAX_DATA = 1 << 20
# A process points its data at a few routines, as when it evaluates a top-level thunk. In another
# build, most pointers differ.
_MAX_NEW_POINTERS = 8
# Returns as many of the bytes at an address as the core holds.
Dumped = Callable[[int, int], bytes]


class FileRegion(NamedTuple):
    start: int
    end: int
    offset: int


def dumped_build_id(dumped: Dumped, start: int) -> str:
    """Return the build id in the first page of a mapped file; empty if that was not dumped."""
    page = dumped(start, PAGE)
    with contextlib.suppress(BadDataError):
        table, count = unpack_at("<Q16xH", page, 32)
        for number in range(count if page.startswith(b"\x7fELF") else 0):
            kind, _, offset, _, _, size, _, _ = unpack_at(
                _SEGMENT, page, table + number * struct.calcsize(_SEGMENT)
            )
            for owner, note_kind, note in notes(page[offset : offset + size] * (kind == PT_NOTE)):
                if (owner, note_kind) == (b"GNU", _NT_BUILD_ID):
                    return note.hex()
    return ""


def path_by_build_id(path: str, build_id: str, sysroot: str) -> str:
    """Return a file with this build id, from the usual places; empty if none has it."""
    for candidate in _candidates(path, build_id, sysroot):
        with contextlib.suppress(InspectError):
            elf = Elf(candidate)
            if elf.build_id() == build_id and elf.has(".text"):
                return candidate
    return ""


def _candidates(path: str, build_id: str, sysroot: str) -> Iterator[str]:
    for root in dict.fromkeys((sysroot, "")):
        yield root + path
        # An upgrade may have left the old one beside it, under a longer name.
        folder, name = os.path.split(root + path)
        yield from sorted(glob.glob(glob.escape(f"{folder}/{name.partition('.so')[0]}") + "*"))
        for directory in DEFAULT_DIRECTORIES:
            yield f"{root}{directory}/.build-id/{build_id[:2]}/{build_id[2:]}"
    yield debuginfod.find("executable", build_id)


def is_same_file(mapping: Mapping, regions: Sequence[FileRegion], dumped: Dumped) -> bool:
    """Return whether a file is the one that was mapped in `regions`, which may be unknown.

    A coredump_filter may leave out the build id, so the layout and the data are compared too.
    """
    elf = mapping.image.elf
    if section := elf.sections.get(".note.gnu.build-id"):
        if held := dumped(section.address + mapping.bias, section.size):
            return elf.data(section.name).startswith(held)
    return _has_layout(mapping, regions) and _has_code_pointers(mapping, dumped)


def _has_layout(mapping: Mapping, regions: Sequence[FileRegion]) -> bool:
    loads = [each for each in mapping.image.elf.segments() if each[0] == PT_LOAD and each[5]]
    for _, _, offset, address, _, size, _, _ in loads if regions else ():
        for into in (0, size - 1):
            at = address + mapping.bias + into
            if not any(a <= at < b and first + at - a == offset + into for a, b, first in regions):
                return False
    return True


def _has_code_pointers(mapping: Mapping, dumped: Dumped) -> bool:
    elf, bias = mapping.image.elf, mapping.bias
    data, text = elf.sections.get(".data"), elf.sections.get(".text")
    if data is None or text is None:
        return True
    held = dumped(data.address + bias, min(data.size, _MAX_DATA))
    linked = LinkedData(elf).read(data.address, len(held))
    size = min(len(held), len(linked)) // 8 * 8
    code = range(text.address, text.address + text.size)
    pairs = zip(*(memoryview(each)[:size].cast("Q") for each in (linked, held)), strict=True)
    changed = {
        now for was, now in pairs if was in code and now != was + bias and now - bias in code
    }
    return len(changed) <= _MAX_NEW_POINTERS

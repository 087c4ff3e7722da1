"""Finds the files that a core's process had mapped, and checks that they are the very same."""

from __future__ import annotations

import contextlib
import glob
import os
from collections.abc import Callable, Iterator, Sequence

from gdb_ext.binary import debuginfod
from gdb_ext.binary.debug_file import DEFAULT_DIRECTORIES
from gdb_ext.binary.elf import PT_LOAD, Elf
from gdb_ext.binary.linked_data import LinkedData
from gdb_ext.errors import InspectError
from gdb_ext.model.image import Mapping
from gdb_ext.targets.core_notes import FileRegion

_MAX_DATA = 1 << 20
# A process points its data at a few routines, as when it evaluates a top-level thunk. In another
# build, most pointers differ.
_MAX_NEW_POINTERS = 8
# Returns as many of the bytes at an address as the core holds.
Dumped = Callable[[int, int], bytes]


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
        # An upgrade may have left the old file beside the new, under a longer name.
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
        if dumped_note := dumped(section.address + mapping.bias, section.size):
            return elf.data(section.name).startswith(dumped_note)
    return _has_layout(mapping, regions) and _has_code_pointers(mapping, dumped)


def _has_layout(mapping: Mapping, regions: Sequence[FileRegion]) -> bool:
    """Return whether each segment's first and last byte were mapped from their file offsets."""
    if not regions:
        return True
    for segment in mapping.image.elf.segments():
        if segment.type == PT_LOAD and segment.file_size:
            for into in (0, segment.file_size - 1):
                address = segment.address + mapping.bias + into
                if not _maps(regions, address, segment.offset + into):
                    return False
    return True


def _maps(regions: Sequence[FileRegion], address: int, offset: int) -> bool:
    return any(
        region.start <= address < region.end and region.offset + address - region.start == offset
        for region in regions
    )


def _has_code_pointers(mapping: Mapping, dumped: Dumped) -> bool:
    """Return whether the pointers to code in the dumped .data are, nearly all, the file's."""
    elf, bias = mapping.image.elf, mapping.bias
    data, text = elf.sections.get(".data"), elf.sections.get(".text")
    if data is None or text is None:
        return True
    in_core = dumped(data.address + bias, min(data.size, _MAX_DATA))
    linked = LinkedData(elf).read(data.address, len(in_core))
    size = min(len(in_core), len(linked)) // 8 * 8
    code = range(text.address, text.address + text.size)
    pairs = zip(
        memoryview(linked)[:size].cast("Q"), memoryview(in_core)[:size].cast("Q"), strict=True
    )
    changed = {
        now for was, now in pairs if was in code and now != was + bias and now - bias in code
    }
    return len(changed) <= _MAX_NEW_POINTERS

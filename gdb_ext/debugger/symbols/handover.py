"""Gives gdb our symbol file, and sees that gdb prefers it to the compiler's debug data."""

from __future__ import annotations

import ctypes
import os
from bisect import bisect_right
from typing import BinaryIO, NamedTuple

import gdb

from gdb_ext import index_loader
from gdb_ext.debugger.host.errors import say
from gdb_ext.debugger.host.objfiles import loaded_with
from gdb_ext.errors import InspectError
from gdb_ext.index import cache
from gdb_ext.index.schema import Origin, marker_name
from gdb_ext.model.image import Image, Place
from gdb_ext.render.progress import Progress

_CLOSE_ON_EXEC = 1  # MFD_CLOEXEC in linux/memfd.h.


class _SymbolFile(NamedTuple):
    objfile: gdb.Objfile
    copy: BinaryIO
    expanded: set[int]  # The starts of the units that gdb has read.


class Handover:
    def __init__(self) -> None:
        self._files: dict[Image, _SymbolFile] = {}

    def hand_over(self, objfile: gdb.Objfile, image: Image) -> None:
        assert image.index is not None
        if not image.index.part_entries:
            return
        name = index_loader.symbol_file_name(image)
        contents: bytes | memoryview | None = cache.load(name)
        if contents is None:
            contents = index_loader.symbol_file(image, Progress(f"indexing {image.name}", say))
            cache.store(name, contents)
        copy = _private_copy(contents, image)
        earlier = loaded_with(objfile)
        objfile.add_separate_debug_file(f"/proc/self/fd/{copy.fileno()}")
        symbol_file = next(file for file in loaded_with(objfile) if file not in earlier)
        for other, entry in list(self._files.items()):
            if not entry.objfile.is_valid():
                self._files.pop(other).copy.close()
        self._files[image] = _SymbolFile(symbol_file, copy, set())
        gdb.invalidate_cached_frames()

    def prefer_ours(self, place: Place) -> None:
        """Have gdb read our unit for a place, or it may use the compiler's unit instead."""
        # GHC's data also covers code that the linker has folded, for which we have no position.
        is_contested = place.has_debug_data or place.origin == Origin.PROGRAM
        if not is_contested or place.image not in self._files:
            return
        symbol_file, _, expanded = self._files[place.image]
        firsts = place.part.unit_starts
        start = place.part.starts[firsts[bisect_right(firsts, place.routine) - 1]]
        if start not in expanded and symbol_file.is_valid():
            expanded.add(start)
            symbol_file.lookup_global_symbol(marker_name(start))


def _private_copy(contents: bytes | memoryview, image: Image) -> BinaryIO:
    """Return a file in memory. gdb maps and reopens its files, and cache entries may go."""
    # conda-forge's Python has no os.memfd_create.
    descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(b"fun-gdb", _CLOSE_ON_EXEC)
    if descriptor < 0:
        raise InspectError(f"cannot hold the symbol file: {os.strerror(ctypes.get_errno())}")
    copy = os.fdopen(descriptor, "wb")
    copy.write(contents)
    copy.flush()
    # gdb warns of a source that is newer than the file with its symbols.
    os.utime(copy.fileno(), ns=(image.elf.stat.st_atime_ns, image.elf.stat.st_mtime_ns))
    return copy

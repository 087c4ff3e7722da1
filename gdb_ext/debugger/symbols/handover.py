"""Gives gdb our symbol file, and sees that gdb prefers it to the compiler's debug data."""

from __future__ import annotations

from bisect import bisect_right

import gdb

from gdb_ext import index_loader
from gdb_ext.debugger.host.errors import say
from gdb_ext.debugger.host.objfiles import loaded_with, temporary_file
from gdb_ext.index import cache
from gdb_ext.index.schema import Origin, marker_name
from gdb_ext.model.image import Image, Place
from gdb_ext.render.progress import Progress


class Handover:
    def __init__(self) -> None:
        # For each image: our symbol file as gdb has it, and the units of it that gdb has read.
        self._files: dict[Image, tuple[gdb.Objfile, set[int]]] = {}

    def hand_over(self, objfile: gdb.Objfile, image: Image) -> None:
        assert image.index is not None
        if not image.index.part_entries:
            return
        name = index_loader.symbol_file_name(image)
        path = cache.path_of(name)
        if cache.load(name) is None:
            contents = index_loader.symbol_file(image, Progress(f"indexing {image.name}", say))
            if not cache.store(name, contents):
                path = temporary_file(contents, ".debug")
        earlier = loaded_with(objfile)
        objfile.add_separate_debug_file(path)
        symbol_file = next(file for file in loaded_with(objfile) if file not in earlier)
        self._files = {other: entry for other, entry in self._files.items() if entry[0].is_valid()}
        self._files[image] = symbol_file, set()
        gdb.invalidate_cached_frames()

    def prefer_ours(self, place: Place) -> None:
        """Have gdb read our unit for a place, or it may use the compiler's unit instead."""
        # GHC's data also covers code that the linker has folded, for which we have no position.
        is_contested = place.has_debug_data or place.origin == Origin.PROGRAM
        if not is_contested or place.image not in self._files:
            return
        symbol_file, expanded = self._files[place.image]
        firsts = place.part.unit_starts
        start = place.part.starts[firsts[bisect_right(firsts, place.routine) - 1]]
        if start not in expanded and symbol_file.is_valid():
            expanded.add(start)
            symbol_file.lookup_global_symbol(marker_name(start))

"""Gives gdb the generated symbol file, and sees that gdb prefers it to GHC's own debug data."""

from __future__ import annotations

import atexit
import os
from bisect import bisect_right

import gdb

from gdb_ext.index import cache
from gdb_ext.index.reader import Origin, marker_name
from gdb_ext.model.image import Image, Place


class _Handed:
    def __init__(self, objfile: gdb.Objfile) -> None:
        self.objfile = objfile
        self.expanded: set[int] = set()


_handed: dict[Image, _Handed] = {}


def hand_over(objfile: gdb.Objfile, image: Image) -> None:
    assert image.index is not None
    if not image.index.starts:
        return
    name = image.symbol_file_name
    path = cache.path_of(name)
    if cache.load(name) is None:
        contents = image.symbol_file()
        if not cache.store(name, contents):
            path = _temporary_file(contents)
    earlier = gdb.objfiles()
    objfile.add_separate_debug_file(path)
    for stale in [each for each, handed in _handed.items() if not handed.objfile.is_valid()]:
        del _handed[stale]
    _handed[image] = _Handed(next(each for each in gdb.objfiles() if each not in earlier))
    gdb.invalidate_cached_frames()


def prefer_ours(place: Place) -> None:
    """Have gdb read our unit for a place. It would otherwise use GHC's, if it had read that."""
    handed = _handed.get(place.image)
    if handed is None or place.origin != Origin.SOURCE or not handed.objfile.is_valid():
        return
    firsts = place.index.column("unit_start")
    first = firsts[bisect_right(firsts, place.routine) - 1]
    if first not in handed.expanded:
        handed.expanded.add(first)
        handed.objfile.lookup_global_symbol(marker_name(first))


def _temporary_file(contents: bytes) -> str:
    import tempfile

    descriptor, path = tempfile.mkstemp(prefix="fun-gdb-", suffix=".debug")
    atexit.register(os.unlink, path)
    with open(descriptor, "wb") as file:
        file.write(contents)
    return path

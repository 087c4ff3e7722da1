"""Finds a binary's separate debug file, in the places where gdb looks."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator, Sequence

from gdb_ext.binary.elf import Elf, string_at
from gdb_ext.errors import InspectError

DEFAULT_DIRECTORIES = ("/usr/lib/debug",)


def has_dwarf(elf: Elf) -> bool:
    return elf.has(".debug_info") or elf.has(".zdebug_info")


def find_debug_file(
    elf: Elf, directories: Sequence[str] = DEFAULT_DIRECTORIES, preferred_path: str = ""
) -> Elf:
    """Return the separate debug file of `elf`, or else `elf` itself.

    `preferred_path` is tried before the usual places.
    """
    if has_dwarf(elf):
        return elf
    for path in filter(None, (preferred_path, *_candidates(elf, directories))):
        try:
            candidate = Elf(path)
        except InspectError:
            continue
        if not os.path.samestat(candidate.stat, elf.stat) and _belongs(candidate, elf):
            return candidate
    return elf


def _candidates(elf: Elf, directories: Sequence[str]) -> Iterator[str]:
    if build_id := elf.build_id():
        for directory in directories:
            yield os.path.join(directory, ".build-id", build_id[:2], build_id[2:] + ".debug")
    if name := string_at(elf.data(".gnu_debuglink"), 0):
        beside = os.path.dirname(os.path.realpath(elf.path))
        for directory in (beside, beside + "/.debug", *(top + beside for top in directories)):
            yield os.path.join(directory, name)


def _belongs(candidate: Elf, elf: Elf) -> bool:
    """Return whether a debug file matches `elf`, by build id or else by the link's checksum."""
    if elf.build_id():
        return candidate.build_id() == elf.build_id()
    checksum = zlib.crc32(candidate.read_file(0, candidate.stat.st_size))
    return elf.data(".gnu_debuglink")[-4:] == checksum.to_bytes(4, "little")

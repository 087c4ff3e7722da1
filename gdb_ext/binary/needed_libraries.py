"""Finds the shared libraries that a program names, before the dynamic loader has run.

The dynamic section is not left to pyelftools, because it is read as gdb starts.
"""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator

from gdb_ext.binary.elf import Elf, string_at
from gdb_ext.binary.reading import whole_rows

_ENTRY = struct.Struct("<qQ")  # Elf64_Dyn.
_NEEDED, _RPATH, _RUNPATH = 1, 15, 29
_SYSTEM_FOLDERS = ("/usr/local/lib", "/usr/lib64", "/usr/lib")


def needed_libraries(program: Elf) -> Iterator[str]:
    """Yield the likely path of each library. Those that only ld.so.cache lists are missed."""
    strings, entries = program.data(".dynstr"), list(whole_rows(_ENTRY, program.data(".dynamic")))

    def texts(wanted: int) -> list[str]:
        return [string_at(strings, offset) for tag, offset in entries if tag == wanted]

    origin = os.path.dirname(os.path.realpath(program.path))
    lists = [*texts(_RPATH), os.environ.get("LD_LIBRARY_PATH", ""), *texts(_RUNPATH)]
    joined = ":".join(lists).replace("${ORIGIN}", origin).replace("$ORIGIN", origin)
    folders = [*filter(None, joined.split(":")), *_SYSTEM_FOLDERS]
    for name in texts(_NEEDED):
        paths = (os.path.join(folder, name) for folder in folders)
        if path := next(filter(os.path.isfile, paths), None):
            yield path

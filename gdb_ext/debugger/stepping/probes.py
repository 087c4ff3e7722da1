"""Gives one breakpoint thousands of addresses.

gdb takes quadratic time to make a breakpoint for objfile, and has no location that lists addresses.
But it breaks on every SystemTap probe of one name, so we hand it a file that holds only probes.
The file is never unloaded, because that would make gdb forget the user's `display`s.
"""

from __future__ import annotations

import shlex
import struct
from collections.abc import Collection

import gdb

from gdb_ext.binary.elf import ET_EXEC
from gdb_ext.binary.elf_writer import SHT_NOTE, NewSection, write_elf
from gdb_ext.debugger.host import queries
from gdb_ext.debugger.host.objfiles import temporary_file

_NT_STAPSDT = 3
_PER_BREAKPOINT = 10_000  # gdb also takes quadratic time to sort the locations of one.


class ProbeFile:
    """The probes at some addresses of the current program space."""

    def __init__(self, addresses: Collection[int], machine: int) -> None:
        earlier, ordered = gdb.objfiles(), sorted(addresses)
        provider = f"fun_gdb_{hash(frozenset(addresses)) % (1 << 64):x}"
        groups = range(0, len(ordered), _PER_BREAKPOINT)
        self.locations = [f"-probe-stap {provider}:from_{first}" for first in groups]
        notes = b"".join(
            _note(address, provider, f"from_{first}")
            for first in groups
            for address in ordered[first : first + _PER_BREAKPOINT]
        )
        sections = [
            NewSection(".note.stapsdt", notes, SHT_NOTE, alignment=4),
            NewSection(".stapsdt.base", b"\0"),
        ]
        path = temporary_file(write_elf(ET_EXEC, machine, sections), ".probes")
        queries.run_quietly(f"add-symbol-file {shlex.quote(path)}")
        (self._objfile,) = (objfile for objfile in gdb.objfiles() if objfile not in earlier)

    def is_loaded(self) -> bool:
        return self._objfile.is_valid() and self._objfile.progspace == gdb.current_progspace()


def _note(address: int, provider: str, name: str) -> bytes:
    """Return a probe: its address, no base, no semaphore, its two names and no arguments."""
    body = struct.pack("<QQQ", address, 0, 0) + f"{provider}\0{name}\0\0".encode()
    return (
        struct.pack("<III8s", 8, len(body), _NT_STAPSDT, b"stapsdt") + body + bytes(-len(body) % 4)
    )

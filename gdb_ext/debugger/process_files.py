"""Sees that the files read for an attached process are those that it runs.

gdb opens files by their paths, which a rebuild or an upgrade may have given to other files since
the process started.
"""

from __future__ import annotations

import os

import gdb

from gdb_ext.binary.elf import Elf
from gdb_ext.debugger.host import queries
from gdb_ext.debugger.host.errors import say
from gdb_ext.debugger.host.objfiles import given_path_of, path_of
from gdb_ext.errors import InspectError
from gdb_ext.languages import DECLARATIONS
from gdb_ext.targets import procfs

_BUILD_ID = ".note.gnu.build-id"


def load_running_executable() -> None:
    """Load the file that the process runs, if it is supported and its path leads elsewhere now."""
    if not queries.is_native():
        return
    link, is_deleted = procfs.executable(gdb.selected_inferior().pid)
    executable = _open(link)
    if executable is None or not any(language.detects(executable) for language in DECLARATIONS):
        return
    path = queries.executable_path()
    # After any other mismatch, gdb has asked the user which file to keep.
    is_lost = is_deleted or not path or path.startswith("target:")
    is_chosen = bool(path) and gdb.parameter("exec-file-mismatch") != "ask"
    if not is_lost or is_chosen:
        return
    if not _is_same_build(executable, _open(path.removeprefix("target:"))):
        say(f"the program's path no longer leads to the file that it runs, so {link} is read")
        queries.load("file", link)


def is_in_process(objfile: gdb.Objfile, elf: Elf) -> bool:
    """Return whether a file is the same build as one that the process has mapped."""
    inferior = gdb.selected_inferior()
    if not inferior.was_attached or not inferior.pid or not queries.is_native():
        return True
    mapped = procfs.mapped_paths(inferior.pid)
    is_local = not path_of(objfile).startswith("target:")
    if not mapped or (is_local and os.path.realpath(elf.path) in mapped):
        return True
    if _is_same_build(elf, _open(procfs.executable(inferior.pid)[0])):
        return True
    addresses = queries.text_addresses()
    loaded_at = addresses.get(given_path_of(objfile)) or addresses.get(path_of(objfile))
    if loaded_at is None or not elf.has(".text"):
        return False
    section = elf.sections[_identifying_section(elf)]
    address = section.address + loaded_at - elf.sections[".text"].address
    try:
        in_memory = bytes(inferior.read_memory(address, section.size))
    except gdb.MemoryError:
        return False
    return in_memory == elf.part(section.name, 0, section.size)


def _open(path: str) -> Elf | None:
    try:
        return Elf(path)
    except InspectError:
        return None


def _identifying_section(elf: Elf) -> str:
    return _BUILD_ID if elf.has(_BUILD_ID) else ".text"


def _is_same_build(elf: Elf, other: Elf | None) -> bool:
    """Return whether two files are one build. A stripped copy counts as the same."""
    if other is None:
        return False
    if os.path.samestat(elf.stat, other.stat):
        return True
    name = _identifying_section(elf)
    return elf.has(name) and elf.data(name) == other.data(name)

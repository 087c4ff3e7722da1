"""The paths and contents of the files that gdb has loaded."""

from __future__ import annotations

import atexit
import os
from collections.abc import Callable, Sequence

import gdb

from gdb_ext.binary.elf import Elf
from gdb_ext.errors import InspectError
from gdb_ext.text import decode


def path_of(file: gdb.Objfile | gdb.Progspace) -> str:
    """Return a file's path, even one that is not in the locale's character set."""
    try:
        return _for_file_system(file.filename or "")
    except UnicodeDecodeError as error:
        return os.fsdecode(error.object)


def given_path_of(objfile: gdb.Objfile) -> str:
    """Return the path by which a file was loaded, with its symbolic links."""
    try:
        return _for_file_system(objfile.username or "")
    except UnicodeDecodeError as error:
        return os.fsdecode(error.object)


def _for_file_system(path: str) -> str:
    """gdb decodes a path in its `host-charset`, which may be wider than Python's for files."""
    try:
        os.fsencode(path)
    except UnicodeEncodeError:
        return os.fsdecode(path.encode(gdb.host_charset()))
    return path


def source_name_of(symtab: gdb.Symtab) -> str:
    """Return a source file's path as the debug data has it."""
    return _any_bytes(lambda: symtab.filename)


def source_path_of(symtab: gdb.Symtab) -> str:
    """Return the path at which gdb reads a source file."""
    return _any_bytes(symtab.fullname)


def _any_bytes(read: Callable[[], str]) -> str:
    """Read a path that may be any bytes, though gdb decodes it strictly in its `host-charset`."""
    try:
        path = read()
    except UnicodeDecodeError as error:
        return decode(error.object)
    return path if path.isascii() else decode(path.encode(gdb.host_charset()))


def line_of(location: gdb.BreakpointLocation) -> int:
    """Return the line of a breakpoint's location, or zero. gdb gives it only with the path."""
    try:
        source = location.source
    except UnicodeDecodeError:
        with gdb.with_parameter("host-charset", "ISO-8859-1"):  # Latin-1 decodes any bytes.
            source = location.source
    return source[1] if source else 0


def loaded_with(objfile: gdb.Objfile) -> Sequence[gdb.Objfile]:
    """Return the files of the same program, which during a fork is not the current one."""
    assert objfile.progspace is not None
    return objfile.progspace.objfiles()


def debug_file_of(objfile: gdb.Objfile) -> gdb.Objfile | None:
    """Return the separate debug file that gdb found. Call this before ours is handed over."""
    return next((file for file in loaded_with(objfile) if file.owner == objfile), None)


def open_elf(objfile: gdb.Objfile) -> Elf | None:
    """Open an objfile.

    Return None for a separate debug file, the vDSO, or anything else that is not a local ELF file.
    """
    if not objfile.is_valid() or objfile.owner is not None:
        return None
    try:
        # With gdbserver on this same machine, the `target:` path is a local file.
        elf = Elf(path_of(objfile).removeprefix("target:"))
        return elf if elf.has(".text") or ".text" not in elf.sections else _executable(elf)
    except InspectError:
        return None


def _executable(debug: Elf) -> Elf | None:
    """Return the executable of a debug file that `symbol-file` has loaded in its place."""
    from gdb_ext.debugger.host.queries import executable_path

    elf = Elf(executable_path().removeprefix("target:"))
    return elf if elf.build_id() == debug.build_id() and elf.has(".text") else None


def temporary_file(contents: bytes, suffix: str) -> str:
    """Return the path of a new file, which lasts until gdb exits."""
    import tempfile

    descriptor, path = tempfile.mkstemp(prefix="fun-gdb-", suffix=suffix)
    atexit.register(os.unlink, path)
    with open(descriptor, "wb") as file:
        file.write(contents)
    return path

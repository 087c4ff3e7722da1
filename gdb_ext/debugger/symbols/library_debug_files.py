"""Makes our names win over those of a shared library's separate debug file.

gdb asks that file before ours, and a library's cannot be loaded in its place. So gdb is made to
find a copy of it by build id, in which the compiler's units are empty and those of C remain.
"""

from __future__ import annotations

import atexit
import os
from functools import cached_property

import gdb

from gdb_ext.binary.debug_file import find_debug_file
from gdb_ext.binary.elf import Elf
from gdb_ext.binary.needed_libraries import needed_libraries
from gdb_ext.debugger.host import queries
from gdb_ext.errors import InspectError
from gdb_ext.model.language import Language

_SETTING = "debug-file-directory"


def debug_directories() -> list[str]:
    return str(gdb.parameter(_SETTING) or "").split(os.pathsep)


class LibraryDebugFiles:
    def __init__(self) -> None:
        self._originals: dict[str, str] = {}  # By the path of the copy.
        self.needs_reloading = False

    @cached_property
    def _folder(self) -> str:
        import shutil
        import tempfile

        folder = os.path.realpath(tempfile.mkdtemp(prefix="fun-gdb-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        return folder

    def original_of(self, path: str) -> str:
        """Return the debug file that one of our copies was made from; empty for any other file."""
        return self._originals.get(path, "")

    def prepare_for(self, program: Elf, language: Language) -> None:
        """Copy the debug files of the libraries that a program names, before gdb loads them."""
        for path in needed_libraries(program):
            try:
                library = Elf(path)
                debug = find_debug_file(library, debug_directories())
                if debug is not library and not self.original_of(debug.path):
                    self.substitute(debug, language)
            except InspectError:
                continue  # gdb says what is wrong with it, if it is loaded.

    def substitute(self, debug: Elf, language: Language) -> bool:
        """Have gdb find a copy of a debug file from now on. Return whether that could be done."""
        from gdb_ext.binary.hidden_units import without_units

        build_id = debug.build_id()
        contents = without_units(debug, language.dwarf_language) if build_id else None
        if contents is None:
            return False
        try:
            path = os.path.join(self._folder, ".build-id", build_id[:2], f"{build_id[2:]}.debug")
            if path not in self._originals:
                os.makedirs(os.path.dirname(path), exist_ok=True)
                with open(path, "wb") as file:
                    file.write(contents)
        except OSError:
            return False
        self._originals[path] = debug.path
        others = [folder for folder in debug_directories() if folder != self._folder]
        gdb.set_parameter(_SETTING, os.pathsep.join([self._folder, *others]))
        return True

    def reload(self) -> None:
        """Have gdb load the libraries again, if it found a debug file before there was a copy."""
        if self.needs_reloading and gdb.selected_thread() is not None:
            self.needs_reloading = False
            queries.run_quietly("nosharedlibrary")
            queries.run_quietly("sharedlibrary")

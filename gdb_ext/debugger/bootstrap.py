"""Registers with gdb. Until a supported program is loaded, as little as possible is imported."""

from __future__ import annotations

import sys

import gdb

from gdb_ext.debugger.host.version import MAJOR, OLDEST_GDB

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gdb_ext.binary.elf import Elf
    from gdb_ext.debugger.extension import Extension
    from gdb_ext.model.language import Language

OLDEST_PYTHON = (3, 10)
loader: Loader | None = None  # The root of all our state in gdb.


def install() -> None:
    """Register the extension. A second call does nothing."""
    global loader
    if MAJOR < OLDEST_GDB or sys.version_info < OLDEST_PYTHON:
        needs = "gdb {} or later, with Python {}.{} or later".format(OLDEST_GDB, *OLDEST_PYTHON)
        gdb.write(f"fun-gdb: not loaded; it needs {needs}\n")
    elif loader is None:
        loader = Loader()


class Loader:
    """Looks at each file that gdb loads, and makes the `Extension` when it is first needed."""

    def __init__(self) -> None:
        # The imports wait for the check of versions, because an older Python cannot compile them.
        from gdb_ext.debugger.commands import table
        from gdb_ext.debugger.host import settings
        from gdb_ext.debugger.host.errors import Errors
        from gdb_ext.debugger.preloading import preload_for_command_line
        from gdb_ext.garbage import without_collections
        from gdb_ext.languages import DECLARATIONS

        self._errors = Errors()
        self._extension: Extension | None = None
        self._attached: set[int] = set()  # The processes whose executables have been checked.
        # The files that were not read, because the attached process has mapped other builds.
        self._refused: list[tuple[gdb.Objfile, Elf, Language]] = []
        table.register(self.extension)
        settings.register(DECLARATIONS)
        if "gdb.dap.server" in sys.modules:
            from gdb_ext.debugger.editors.dap_requests import DapRequests
            from gdb_ext.debugger.editors.launch import Launches

            Launches(self.extension, self._errors)  # The handlers that are added later run first.
            DapRequests(self.extension, self._errors)
        examine = self._errors.contained(without_collections()(self._examine))
        gdb.events.new_objfile.connect(lambda event: examine(event.new_objfile))
        gdb.events.stop.connect(self._errors.contained(self._check_executable))
        gdb.events.exited.connect(self._errors.contained(self._process_gone))
        for objfile in gdb.objfiles():
            examine(objfile)
        if not gdb.objfiles():
            preload_for_command_line()

    def extension(self) -> Extension:
        if self._extension is None:
            from gdb_ext.debugger.extension import Extension

            self._extension = Extension(self._errors)
        return self._extension

    def _examine(self, objfile: gdb.Objfile) -> None:
        from gdb_ext.debugger.host.objfiles import open_elf
        from gdb_ext.languages import language_of

        elf = open_elf(objfile)
        if elf is None or (objfile.build_id or "") != elf.build_id():
            return
        if (language := language_of(elf)) is None:
            return
        from gdb_ext.debugger.host.errors import say
        from gdb_ext.debugger.process_files import is_in_process

        if not is_in_process(objfile, elf):
            self._refused.append((objfile, elf, language))
            say(f"{elf.path} is not the file that the process has mapped, so it is not read")
            return
        try:
            self.extension().adopt(objfile, elf, language)
        except KeyboardInterrupt:
            say(f"{elf.path}: indexing was interrupted; to get its source names, load it again")

    def _check_executable(self, event: gdb.StopEvent) -> None:
        """At the first stop after `attach`, check that gdb has read the process's executable."""
        inferior = gdb.selected_inferior()
        if inferior.was_attached and inferior.pid not in self._attached:
            from gdb_ext.debugger.process_files import load_running_executable

            self._attached.add(inferior.pid)
            load_running_executable()

    def _process_gone(self, event: gdb.ExitedEvent) -> None:
        """Adopt the files that were refused for the process, as the next run will use them."""
        self._attached.clear()
        waiting, self._refused = self._refused, []
        for objfile, elf, language in waiting:
            if objfile.is_valid() and objfile.progspace == gdb.current_progspace():
                self.extension().adopt(objfile, elf, language)

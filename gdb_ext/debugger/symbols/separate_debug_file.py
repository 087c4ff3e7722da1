"""Makes our names win over those of a separate debug file.

gdb asks debug files in the order in which it got them, and it finds the separate one before we are
called. Once a program's debug file is loaded in the program's place, ours is asked first. That
*swap* cannot be done from the event that announces the program, so it waits for a prompt, or for a
command that needs it. So does the reloading of a library: see library_debug_files.py.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import gdb

from gdb_ext.binary.elf import ET_DYN, SHF_ALLOC, Elf
from gdb_ext.debugger.host import queries
from gdb_ext.debugger.host.errors import say
from gdb_ext.debugger.host.hooks import Hooks
from gdb_ext.debugger.host.objfiles import debug_file_of, path_of
from gdb_ext.debugger.host.version import ABORTS_ON_UNLOADING
from gdb_ext.debugger.session import Session
from gdb_ext.debugger.symbols.breakpoints import any_by_name
from gdb_ext.debugger.symbols.library_debug_files import LibraryDebugFiles
from gdb_ext.debugger.symbols.pausing import PausedBreakpoints
from gdb_ext.debugger.symbols.rebuilds import STARTING_COMMANDS
from gdb_ext.index.source_files import source_stamp
from gdb_ext.languages import declaration_named
from gdb_ext.model.image import Image
from gdb_ext.model.language import Language

_DELAYED = "its source names take effect once the program has stopped, and on later runs"
_JOINING = ("attach", "core-file")
# A script has no prompt, so these commands make the swap too.
_COMMANDS = (
    *STARTING_COMMANDS,
    *_JOINING,
    *"break tbreak hbreak rbreak dprintf continue backtrace frame up down list thread".split(),
    *"step next finish until advance".split(),
)
_SECTION_NAME = re.compile(r"[\w.-]+", re.ASCII)


class _Swap(NamedTuple):
    """A program whose debug file is to be loaded in its place."""

    program: Elf
    stamp: int  # Of the program's file, to notice a rebuild.
    debug_file: str
    outranking: gdb.Objfile  # The debug file as gdb found it. The swap makes this invalid.
    has_our_names: bool  # Whether gdb was given our symbol file before the swap.
    language: str


class SeparateDebugFiles:
    def __init__(
        self,
        session: Session,
        hooks: Hooks,
        breakpoints: PausedBreakpoints,
        is_stepping: Callable[[], bool],
    ) -> None:
        self._session = session
        self._hooks = hooks
        self._breakpoints = breakpoints
        self._is_stepping = is_stepping
        self._libraries = LibraryDebugFiles()
        self._swaps: dict[gdb.Progspace, _Swap] = {}
        self._relocated: dict[gdb.Progspace, int] = {}  # The process that `_relocate` last handled.
        self._lacks_libraries = False
        self._explained: set[str] = set()
        self._is_listening = False
        self._try_settle = session.errors.contained(self._settle)

    def path_for(self, objfile: gdb.Objfile) -> str:
        """Return the file in which gdb found debug data. It has more ways, such as debuginfod."""
        path = path_of(debug_file_of(objfile) or objfile)
        return self._libraries.original_of(path) or path

    def arrange(self, objfile: gdb.Objfile, image: Image, language: Language) -> bool:
        """See that our names will win for a file. Return whether gdb may have them right now.

        Until they win, a breakpoint can get its function from ours and its line from the other.
        """
        space, debug_file = gdb.current_progspace(), debug_file_of(objfile)
        is_program = space is not None and path_of(objfile) == path_of(space)
        if is_program:
            self._breakpoints.release()
            self._libraries.prepare_for(image.elf, language)
        if debug_file is None or self._libraries.original_of(path_of(debug_file)):
            return True
        path = path_of(debug_file)
        # The paths go into gdb commands, where a newline would start another command.
        if space and is_program and (image.elf.path + path).isprintable():
            must_wait = ABORTS_ON_UNLOADING and not _is_running() and self._breakpoints.hold()
            stamp = source_stamp(image.elf.path)
            self._swaps[space] = _Swap(
                image.elf, stamp, path, debug_file, not must_wait, language.name
            )
            self._listen()
            return not must_wait
        assert image.index is not None
        if not image.index.facts["has_source"]:
            return True
        if not is_program and self._libraries.substitute(image.debug, language):
            self._libraries.needs_reloading = True
            self._listen()
            if ABORTS_ON_UNLOADING:
                self._explain(image.name, _DELAYED)
        else:
            self._explain(image.name, _outranked_text(language.name))
        return not ABORTS_ON_UNLOADING

    def _listen(self) -> None:
        if not self._is_listening:
            self._is_listening = True
            gdb.events.before_prompt.connect(lambda *_: self._try_settle())
            gdb.events.stop.connect(self._settle_soon)
            gdb.events.new_objfile.connect(self._session.errors.contained(self._relocate))
            for command in _COMMANDS:
                self._hooks.before(command, partial(self._try_settle, command))
        self._settle_soon()

    def _settle_soon(self, event: object = None) -> None:
        # Only a front end needs this, and in batch mode gdb 13 crashes if an event is left pending.
        if self._session.console.front_end:
            gdb.post_event(self._try_settle)

    def _settle(self, command: str = "") -> None:
        """Do the swaps and reloads that have waited, at a prompt or just before a command."""
        if self._is_stepping() or _is_running():
            return
        if command in (*STARTING_COMMANDS, *_JOINING):
            self._libraries.needs_reloading = self._lacks_libraries = False
        self._libraries.reload()
        if self._lacks_libraries:
            self._lacks_libraries = False
            queries.run_quietly("sharedlibrary")
        if (space := gdb.current_progspace()) in self._swaps:
            self._swap(space, command)

    def _swap(self, space: gdb.Progspace, command: str) -> None:
        program, stamp, debug_file, *_ = self._swaps[space]
        # gdb finds the libraries of a process that is under way before `_relocate` is called.
        must_keep_program = program.type == ET_DYN and command in _JOINING
        if command in (*STARTING_COMMANDS, *_JOINING) and path_of(space) == debug_file:
            # After a rebuild, gdb would keep the old debug file for the new program.
            if must_keep_program or source_stamp(program.path) != stamp:
                queries.load("file", program.path)
        swap = self._swaps[space]  # Loading the program has scheduled it afresh.
        if must_keep_program or not swap.outranking.is_valid():
            return
        if ABORTS_ON_UNLOADING and swap.has_our_names and any_by_name(self._session.program):
            self._explain(os.path.basename(program.path), _outranked_text(swap.language))
        else:
            self._relocated[space] = gdb.selected_inferior().pid
            queries.load("symbol-file", swap.debug_file)

    def _relocate(self, event: gdb.NewObjFileEvent) -> None:
        """Move a position-independent program's sections to where a new process has them.

        gdb moves only the file with the symbols, and needs the program's to find its libraries.
        The first file that it loads for a process is the dynamic loader, or the vDSO.
        """
        space, pid = gdb.current_progspace(), gdb.selected_inferior().pid
        swap = self._swaps.get(space) if space else None
        if not space or not swap or not pid or self._relocated.get(space) == pid:
            return
        if swap.program.type != ET_DYN or path_of(space) != swap.debug_file:
            return
        self._relocated[space] = pid
        if entry := queries.entry_address():
            bias = entry - swap.program.entry
            for section in swap.program.all_sections:
                if section.flags & SHF_ALLOC and _SECTION_NAME.fullmatch(section.name):
                    queries.run_quietly(f"section {section.name} {section.address + bias:#x}")
            self._lacks_libraries = True

    def _explain(self, name: str, text: str) -> None:
        if name not in self._explained:
            self._explained.add(name)
            say(f"{name}: {text}")


def _outranked_text(name: str) -> str:
    language = declaration_named(name)
    return (
        f"gdb prefers its separate debug file, so `bt` has {language.compiler}'s names and lines; "
        f"use `{language.prefix} bt`"
    )


def _is_running() -> bool:
    return any(thread.is_running() for thread in gdb.selected_inferior().threads())

"""Makes our names win over those of a program's separate debug file.

gdb asks debug files in the order in which it got them, and it finds that one before we are called.
Once the debug file is loaded in the program's place, ours is asked first. That cannot be done from
the event that announces the program, so it waits for a prompt, or for a command that needs it.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import gdb

from gdb_ext.binary.elf import ET_DYN, Elf
from gdb_ext.debugger.host import queries
from gdb_ext.debugger.host.errors import say
from gdb_ext.debugger.host.hooks import Hooks
from gdb_ext.debugger.host.objfiles import path_of
from gdb_ext.debugger.host.version import ABORTS_ON_UNLOADING
from gdb_ext.debugger.session import Session
from gdb_ext.debugger.symbols.breakpoints import any_by_name
from gdb_ext.index.source_files import source_stamp

OUTRANKED = "gdb prefers its separate debug file to our names and lines, so `bt` can be wrong"
_STARTING = ("run", "start", "attach", "core-file")
# A script has no prompt, so these commands make the swap too.
_COMMANDS = (
    *_STARTING,
    *"break tbreak continue backtrace frame up down list thread".split(),
    *"step next finish until advance".split(),
)


class _Swap(NamedTuple):
    program: str
    stamp: int
    is_relocated: bool  # gdb relocates a program only if it is loaded in its own place.
    debug_file: str
    outranking: gdb.Objfile


class SeparateDebugFiles:
    def __init__(self, session: Session, hooks: Hooks, is_stepping: Callable[[], bool]) -> None:
        self._session = session
        self._hooks = hooks
        self._is_stepping = is_stepping
        self._swaps: dict[gdb.Progspace, _Swap] = {}
        self._explained: set[str] = set()
        self._try_swap = session.errors.contained(self._swap)

    def schedule(self, objfile: gdb.Objfile, elf: Elf, debug_file: gdb.Objfile) -> bool:
        """Arrange the swap. Returns False for a library, or a path that a command cannot hold."""
        space, program, path = gdb.current_progspace(), elf.path, path_of(debug_file)
        if not space or path_of(objfile) != path_of(space) or not (program + path).isprintable():
            return False
        if not self._swaps:
            gdb.events.before_prompt.connect(lambda *_: self._try_swap())
            gdb.events.stop.connect(self._swap_soon)
            for command in _COMMANDS:
                self._hooks.before(command, partial(self._try_swap, command in _STARTING))
        is_relocated = elf.type == ET_DYN
        self._swaps[space] = _Swap(program, source_stamp(program), is_relocated, path, debug_file)
        self._swap_soon()
        return True

    def _swap_soon(self, event: object = None) -> None:
        # Only a front end needs this, and in batch mode gdb 13 crashes if an event is left pending.
        if self._session.console.front_end:
            gdb.post_event(self._try_swap)

    def _swap(self, is_starting: bool = False) -> None:
        space, threads = gdb.current_progspace(), gdb.selected_inferior().threads()
        is_running = self._is_stepping() or any(each.is_running() for each in threads)
        if space not in self._swaps or is_running:
            return
        program, stamp, is_relocated, debug_file, _ = self._swaps[space]
        # After a rebuild, gdb would keep the old debug file for the new program.
        if is_starting and path_of(space) == debug_file:
            if is_relocated or source_stamp(program) != stamp:
                _load("file", program)
        swap = self._swaps[space]  # Loading the program has scheduled it afresh.
        is_placed = not is_relocated or (threads and not is_starting)
        if not is_placed or not swap.outranking.is_valid():
            return
        if not (ABORTS_ON_UNLOADING and any_by_name(self._session.program)):
            _load("symbol-file", swap.debug_file)
        elif (name := os.path.basename(program)) not in self._explained:
            self._explained.add(name)
            say(f"{name}: {OUTRANKED}; `hs bt` is not affected")


def _load(command: str, path: str) -> None:
    import shlex

    with gdb.with_parameter("confirm", False):
        queries.run_quietly(f"{command} {shlex.quote(path)}")

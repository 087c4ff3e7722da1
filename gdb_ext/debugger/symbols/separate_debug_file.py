"""Makes our names win over those of a program's separate debug file.

gdb asks debug files in the order in which it got them, and it finds that one before we are called.
Once the debug file is loaded in the program's place, ours is asked first. That cannot be done from
the event that announces the program, so it waits for a prompt, or for a command that needs it.
"""

from __future__ import annotations

import os
import shlex
from functools import cache
from typing import NamedTuple

import gdb

from gdb_ext.binary.elf import ET_DYN, Elf
from gdb_ext.debugger import session
from gdb_ext.debugger.bootstrap import major_version
from gdb_ext.debugger.host import console, hooks
from gdb_ext.debugger.host.errors import contained, say
from gdb_ext.debugger.host.objfiles import path_of
from gdb_ext.debugger.symbols import breakpoints
from gdb_ext.index.reader import source_stamp

OUTRANKED = "gdb prefers its separate debug file to our names and lines, so `bt` can be wrong"
_STARTING = ("run", "start", "attach", "core-file")
# In a script there is no prompt.
_COMMANDS = (*_STARTING, *"break tbreak continue backtrace frame up down list thread".split())


class _Swap(NamedTuple):
    program: str
    stamp: int
    is_relocated: bool  # gdb relocates a program only if it is loaded in its own place.
    debug_file: str
    outranking: gdb.Objfile


_swaps: dict[gdb.Progspace, _Swap] = {}


def schedule(objfile: gdb.Objfile, elf: Elf, debug_file: gdb.Objfile) -> bool:
    """False for a shared library, and for a path that a command cannot hold."""
    space, program, path = gdb.current_progspace(), elf.path, path_of(debug_file)
    if not space or path_of(objfile) != path_of(space) or not (program + path).isprintable():
        return False
    if not _swaps:
        gdb.events.before_prompt.connect(lambda *_: swap())
        gdb.events.stop.connect(_swap_soon)
        for command in _COMMANDS:
            hooks.extend(f"hook-{command}", f"swap {command}", at_end=True)
    _swaps[space] = _Swap(program, source_stamp(program), elf.type == ET_DYN, path, debug_file)
    _swap_soon()
    return True


def _swap_soon(event: object = None) -> None:
    if console.has_front_end():  # In batch mode, gdb 13 crashes at its exit over a pending event.
        gdb.post_event(swap)


@contained
def swap(command: str = "") -> None:
    """`command` is the one that is about to run."""
    space, threads = gdb.current_progspace(), gdb.selected_inferior().threads()
    if space not in _swaps or session.is_stepping or any(each.is_running() for each in threads):
        return
    program, stamp, is_relocated, debug_file, _ = _swaps[space]
    is_starting = command in _STARTING
    # After a rebuild, gdb would keep the old debug file for the new program.
    if is_starting and path_of(space) == debug_file:
        if is_relocated or source_stamp(program) != stamp:
            _load("file", program)
    is_placed = not is_relocated or (threads and not is_starting)
    if not is_placed or not _swaps[space].outranking.is_valid():
        return
    if is_unloading_unsafe() and breakpoints.any_by_name():
        _explain(os.path.basename(program))
    else:
        _load("symbol-file", _swaps[space].debug_file)


def is_unloading_unsafe() -> bool:
    """Later gdbs abort on unloading a file, if a breakpoint has our function but another's line."""
    return major_version() >= 16


@cache
def _explain(name: str) -> None:
    say(f"{name}: {OUTRANKED}; `hs bt` is not affected")


def _load(command: str, path: str) -> None:
    with gdb.with_parameter("confirm", False):
        gdb.execute(f"{command} {shlex.quote(path)}", to_string=True)

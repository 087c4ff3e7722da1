"""Tells the user where the Haskell stacks are, when a stop lands in the runtime instead."""

from __future__ import annotations

import gdb

from gdb_ext.debugger import session
from gdb_ext.debugger.host.errors import contained, say
from gdb_ext.model import c_unwinder
from gdb_ext.model.language import Schedules

_MAX_FRAMES = 40
_told: set[int] = set()  # Processes, until they next stop in the program's own code.


def watch() -> None:
    gdb.events.stop.connect(_check_stop)
    # Opening a core is not a stop.
    gdb.events.before_prompt.connect(lambda *_: _check_core())


def _check_stop(event: gdb.StopEvent) -> None:
    if not any(hasattr(each, "explains_its_stop") for each in getattr(event, "breakpoints", ())):
        _check()


def _check_core() -> None:
    connection = gdb.selected_inferior().connection
    if (
        connection is not None
        and connection.type == "core"
        and -gdb.selected_inferior().pid not in _told
    ):
        _told.add(-gdb.selected_inferior().pid)
        _check()


@contained
def _check() -> None:
    thread, pid = gdb.selected_thread(), gdb.selected_inferior().pid
    if thread is None or not thread.is_stopped() or session.is_stepping:
        return
    program, _, runtimes = session.loaded()
    schedulers = [runtime for runtime in runtimes if isinstance(runtime, Schedules)]
    registers = session.registers(gdb.newest_frame().read_register)
    memory, interrupted = session.memory(), True
    for _ in range(_MAX_FRAMES if schedulers and "rsp" in registers else 0):
        if program.place(registers["rip"]):
            _told.discard(pid)
            return
        if any(runtime.is_scheduling(registers["rip"]) for runtime in schedulers):
            if pid not in _told:
                _told.add(pid)
                say(
                    "stopped in the scheduler or the collector; "
                    "the Haskell stacks are under `hs threads`"
                )
            return
        older = c_unwinder.caller_of(program, memory, registers, interrupted)
        if older is None:
            return
        registers, interrupted = older

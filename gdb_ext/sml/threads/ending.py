"""Makes a catchpoint stop where a CML program is about to end in a deadlock."""

from __future__ import annotations

from gdb_ext.errors import BadDataError
from gdb_ext.model.exceptions import Raise, fatal_error
from gdb_ext.model.memory import Memory
from gdb_ext.model.sandbox import Trials
from gdb_ext.sml.rts import layout
from gdb_ext.sml.rts.instance import Instance
from gdb_ext.sml.threads import deadlock
from gdb_ext.sml.threads.listing import SmlThreads
from gdb_ext.sml.unwinder import SmlUnwinder


class EndWatcher:
    """Looks where the scheduler finds no ready thread or, if no mark shows that, at the exit."""

    def __init__(self, unwinder: SmlUnwinder, instance: Instance, start_copy: Trials) -> None:
        self._unwinder = unwinder
        self._instance = instance
        self._start_copy = start_copy
        self._idle = {address + instance.bias for address in instance.facts["idle_marks"]}
        self._halt = instance.symbol(layout.HALT)
        self._has_stopped = False

    def is_watching(self, pc: int) -> bool:
        return pc in self._idle or pc == self._halt

    def observe(self, memory: Memory) -> Raise | None:
        registers = memory.registers()
        is_at_exit = registers[self._unwinder.program.arch.pc] == self._halt
        if is_at_exit and self._has_stopped:
            return None
        if not is_at_exit and not self._is_about_to_end():
            return None
        try:
            threads = SmlThreads(self._unwinder, self._instance, memory, {0: registers})
        except BadDataError:
            return None
        if not any(cause.is_problem for cause in deadlock.findings(threads)):
            return None
        self._has_stopped = True
        return fatal_error("no CML thread can run")

    def _is_about_to_end(self) -> bool:
        """Rule out a mere wait for a timeout or for I/O, which is cheaper than a heap search."""
        with self._start_copy([self._instance.symbol(layout.SET_TIMER)]) as (copy, registers):
            return bool(copy.run(registers).registers)

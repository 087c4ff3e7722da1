"""SML's threads for the front ends. Each diagnosis is a module with a `findings` function."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from gdb_ext.arch.architecture import Registers
from gdb_ext.errors import BadDataError
from gdb_ext.model.frames import Site
from gdb_ext.model.memory import Memory
from gdb_ext.model.threads import Cause, Surroundings, ThreadList
from gdb_ext.sml.rts.instance import Instance
from gdb_ext.sml.threads import deadlock, waiters
from gdb_ext.sml.threads.listing import SmlThreads
from gdb_ext.sml.unwinder import SmlUnwinder

_DIAGNOSES = (deadlock.findings, waiters.findings)


class SmlThreadAccess:
    def __init__(self, unwinder: SmlUnwinder, instance: Instance) -> None:
        self._unwinder = unwinder
        self._instance = instance

    def is_scheduling(self, pc: int) -> bool:
        return False  # The scheduler is SML code, which runs on a thread's own stack.

    def prepare(self) -> None:
        """Do nothing, as this module has imported all that is needed."""

    def id_on(self, memory: Memory, registers: Registers) -> int | None:
        try:  # A thread's number depends on the others.
            current = SmlThreads(self._unwinder, self._instance, memory, {0: registers}).current
        except BadDataError:
            return None
        return current.id if current.running else None

    def read(
        self,
        memory: Memory,
        os_threads: Mapping[int, Registers],
        around: Surroundings,
        runtime_frames: bool = False,
    ) -> SmlThreads:
        return SmlThreads(self._unwinder, self._instance, memory, os_threads)

    def explain(self, threads: ThreadList) -> list[Cause]:
        assert isinstance(threads, SmlThreads)
        return [cause for findings in _DIAGNOSES for cause in findings(threads)]

    def sender(self, threads: ThreadList, target: int, os_thread: int) -> str:
        return ""  # No thread can raise an exception in another.

    def is_idle(self, sites: Sequence[Site]) -> bool:
        return False

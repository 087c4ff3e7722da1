"""Finds out whether a thread that has been asked to pause goes on without pausing.

One look cannot tell that: the thread may only be waiting for a processor, or stand at a breakpoint.
So a running process is watched, and of any other a copy is run. Each function returns None if it
cannot tell.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable

from gdb_ext.arch.architecture import Registers
from gdb_ext.arch.processors import NATIVE
from gdb_ext.errors import InspectError, MemoryFaultError
from gdb_ext.model.memory import Memory
from gdb_ext.model.sandbox import Allowance
from gdb_ext.model.threads import STALL_SECONDS, Stall
from gdb_ext.targets.live import LiveProcess
from gdb_ext.targets.x86_64.system_calls import was_asleep

_PATIENCE = 8.0  # Seconds for which a thread that gets no processor is waited for.
_BETWEEN_LOOKS = 0.002
_MOST_FOR_A_LOOK = 0.01  # So that many looks are needed, even if we are kept waiting ourselves.
_TRIAL = Allowance(STALL_SECONDS, memory=256 << 20)


def _has_paused(stall: Stall, read: Callable[[int, int], bytes]) -> bool:
    return any(read(address, len(data)) != data for address, data in stall.unchanging)


def lasts_in_process(process: LiveProcess, stall: Stall) -> bool | None:
    """Watch a thread, without stopping it. Time spent waiting for a processor does not count."""
    tasks, thread = process.tasks, stall.os_thread
    start = before = time.monotonic()
    used_before, spent = tasks.processor_seconds(thread), 0.0
    while spent < STALL_SECONDS:
        time.sleep(_BETWEEN_LOOKS)
        now, used, state = time.monotonic(), tasks.processor_seconds(thread), tasks.state(thread)
        try:
            if _has_paused(stall, process.read_memory):
                return False
        except MemoryFaultError:  # The process has ended.
            return False
        if state not in ("R", "S", "D") or now > start + _PATIENCE:
            return None
        if state != "R" or used is None or used_before is None:
            spent += min(now - before, _MOST_FOR_A_LOOK)
        else:
            spent += min(used - used_before, _MOST_FOR_A_LOOK)
        before, used_before = now, used
    return True


def lasts_in_copy(memory: Memory, registers: Registers, stall: Stall) -> bool | None:
    """Run a copy of a thread, given all its registers. One that sleeps in the kernel needs none."""
    from gdb_ext.targets.sandbox.process import SandboxProcess

    with contextlib.suppress(InspectError):  # This machine may not allow a sandbox.
        if was_asleep(memory, registers):
            return True
        sandbox = SandboxProcess(
            memory, _TRIAL, registers.get(NATIVE.thread_pointer, 0), [stall.exit]
        )
        with contextlib.closing(sandbox):
            if sandbox.run(registers).registers or _has_paused(stall, sandbox.read):
                return False
            if sandbox.is_out_of_time:
                return True
    return None

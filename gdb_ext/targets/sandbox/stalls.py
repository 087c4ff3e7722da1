"""Finds out whether a thread that has been asked to pause goes on without pausing.

One look is not enough: the thread may only be waiting for a processor, or stand at a breakpoint. So
a running process is watched, and a stopped process or a core is run in a sandbox. Each public
function returns whether the stall lasts, or None if it cannot tell.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable

from gdb_ext.arch.architecture import Architecture, Registers
from gdb_ext.errors import InspectError, MemoryFaultError
from gdb_ext.model.memory import Memory
from gdb_ext.model.sandbox import Allowance
from gdb_ext.model.threads import STALL_SECONDS, Stall
from gdb_ext.targets.backend import backend_for
from gdb_ext.targets.live import LiveProcess

_PATIENCE = 8.0  # Seconds for which a thread that gets no processor is waited for.
_BETWEEN_LOOKS = 0.002
_MOST_FOR_A_LOOK = 0.01  # So that many looks are needed, even if we are kept waiting ourselves.
_ALLOWANCE = Allowance(STALL_SECONDS, memory=256 << 20)
_INTERRUPTED = (-4, -512, -513, -514, -516)  # EINTR, and the ERESTART codes of linux/errno.h.


def _was_asleep(arch: Architecture, memory: Memory, registers: Registers) -> bool:
    """Return whether the stop, or the dump of a core, woke a thread from a system call."""
    backend = backend_for(arch)
    if backend.call_result(registers, memory.read) not in _INTERRUPTED:
        return False
    return backend.is_by_call(registers, memory.read)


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


def lasts_in_copy(
    arch: Architecture, memory: Memory, registers: Registers, stall: Stall
) -> bool | None:
    """Run a copy of a thread, given all its registers. A sleep in the kernel always lasts."""
    from gdb_ext.targets.sandbox.process import SandboxProcess

    with contextlib.suppress(InspectError):  # This machine may be unable to run a sandbox.
        if _was_asleep(arch, memory, registers):
            return True
        sandbox = SandboxProcess(
            arch, memory, _ALLOWANCE, registers.get(arch.thread_pointer, 0), [stall.exit]
        )
        with contextlib.closing(sandbox):
            if sandbox.run(registers).registers or _has_paused(stall, sandbox.read):
                return False
            if sandbox.is_out_of_time:
                return True
    return None

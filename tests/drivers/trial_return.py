"""Sourced into gdb: prints whether a sandbox can return from the innermost frame to its caller."""

import contextlib

import gdb

from gdb_ext.arch.processors import NATIVE
from gdb_ext.debugger.host.inferior import read_memory, read_registers
from gdb_ext.model.sandbox import Allowance
from gdb_ext.targets.sandbox.process import SandboxProcess

frame = gdb.newest_frame()
registers, caller = read_registers(frame, NATIVE.general), frame.older().pc()
sandbox = SandboxProcess(
    NATIVE, read_memory(), Allowance(10, 64 << 20), registers[NATIVE.thread_pointer], [caller]
)
with contextlib.closing(sandbox):
    print("returned:", sandbox.run(registers).registers.get(NATIVE.pc) == caller)

"""Tells whether the collector is at work, from where the OS threads are."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice

from gdb_ext.arch.architecture import Registers
from gdb_ext.haskell.frames.unwinder import HaskellUnwinder
from gdb_ext.model.certainty import Certainty
from gdb_ext.model.memory import Memory
from gdb_ext.model.trace import Tracer

_MAX_FRAMES = 64


def is_collecting(
    unwinder: HaskellUnwinder, memory: Memory, os_threads: Iterable[Registers]
) -> Certainty:
    """Return how sure it is that a collection is under way. UNKNOWN means that none is seen."""
    program, found = unwinder.program, Certainty.UNKNOWN
    collector = program.symbol_extent("GarbageCollect")
    runtime = program.mapping_at(unwinder.stg_run)
    for registers in os_threads:
        if program.arch.sp not in registers:
            continue
        levels = islice(Tracer(program, (), memory).levels(registers, True), _MAX_FRAMES)
        addresses = [level.site.address for level in levels]
        if any(address in collector for address in addresses):
            return Certainty.KNOWN
        # Without that symbol: it runs the runtime's C code, and no Haskell code has called that.
        if not collector and program.mapping_at(addresses[0]) == runtime:
            if not unwinder.c_stack_base(memory, registers[program.arch.sp]) and not any(
                program.place(each) and runtime and runtime.image.is_code(each - runtime.bias)
                for each in addresses
            ):
                found = Certainty.INFERRED
    return found

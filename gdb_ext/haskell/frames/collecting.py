"""Tells whether the collector is at work, from where the OS threads are."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice

from gdb_ext.arch.architecture import Registers
from gdb_ext.haskell.frames.unwinder import HaskellUnwinder
from gdb_ext.model.memory import Memory
from gdb_ext.model.trace import Tracer

_MAX_FRAMES = 64


def _c_stacks(
    unwinder: HaskellUnwinder, memory: Memory, os_threads: Iterable[Registers]
) -> Iterator[list[int]]:
    tracer = Tracer(unwinder.program, (), memory)
    for registers in os_threads:
        if unwinder.arch.sp in registers:
            yield [
                each.site.address for each in islice(tracer.levels(registers, True), _MAX_FRAMES)
            ]


def is_collecting(
    unwinder: HaskellUnwinder, memory: Memory, os_threads: Iterable[Registers]
) -> bool:
    """Without the collector's symbol, any work of the runtime's own is taken for a collection."""
    program = unwinder.program
    collector, runtime = (
        program.symbol_extent("GarbageCollect"),
        program.mapping_at(unwinder.stg_run),
    )
    for addresses in _c_stacks(unwinder, memory, os_threads):
        if any(each in collector for each in addresses):
            return True
        if not collector and program.mapping_at(addresses[0]) == runtime:
            if not any(map(program.place, addresses)):
                return True
    return False


def is_compacting(
    unwinder: HaskellUnwinder, memory: Memory, os_threads: Iterable[Registers]
) -> bool:
    compactor = unwinder.program.symbol_extent("compact")
    return any(
        each in compactor for stack in _c_stacks(unwinder, memory, os_threads) for each in stack
    )

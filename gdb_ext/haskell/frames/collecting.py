"""Tells whether the runtime is collecting or aborting, from where the OS threads are."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from gdb_ext.arch.architecture import Registers
from gdb_ext.haskell.frames.unwinder import HaskellUnwinder
from gdb_ext.haskell.rts import layout
from gdb_ext.model.frames import Site
from gdb_ext.model.image import Program
from gdb_ext.model.memory import Memory
from gdb_ext.model.trace import Tracer

_MAX_FRAMES = 64


def _c_stacks(
    unwinder: HaskellUnwinder, memory: Memory, os_threads: Iterable[Registers]
) -> Iterator[list[int]]:
    tracer = Tracer(unwinder.program, [unwinder], memory, runtime_frames=True)
    for registers in os_threads:
        if unwinder.arch.sp in registers:
            levels = islice(tracer.levels(registers, True), _MAX_FRAMES)
            yield [level.site.address for level in levels]


def is_collecting(
    unwinder: HaskellUnwinder, memory: Memory, os_threads: Iterable[Registers]
) -> bool:
    """Return whether some OS thread is in the collector.

    Without the collector's symbol, any work of the runtime's own is taken for a collection.
    """
    program = unwinder.program
    collector = program.symbol_extent(layout.COLLECTOR)
    runtime = program.mapping_at(unwinder.stg_run)
    for addresses in _c_stacks(unwinder, memory, os_threads):
        if any(address in collector for address in addresses):
            return True
        if not collector and program.mapping_at(addresses[0]) == runtime:
            if not any(map(program.place, addresses)):
                return True
    return False


def is_compacting(
    unwinder: HaskellUnwinder, memory: Memory, os_threads: Iterable[Registers]
) -> bool:
    compactor = unwinder.program.symbol_extent("compact")
    stacks = _c_stacks(unwinder, memory, os_threads)
    return any(address in compactor for stack in stacks for address in stack)


def gives_up(program: Program, sites: Sequence[Site]) -> bool:
    """Return whether C frames show the runtime ending a process that did not ask to end."""
    if program.is_within(sites, ["barf"]):
        return True
    # Finalizers run during an orderly exit too.
    is_orderly = program.is_within(sites, layout.ORDERLY_EXITS)
    is_orderly = is_orderly and not program.is_within(sites, layout.FINALIZER_RUNNERS)
    return program.is_within(sites, ["stg_exit"]) and not is_orderly

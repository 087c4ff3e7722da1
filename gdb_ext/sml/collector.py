"""Tells when MLton's objects can be believed. Much of a collection moves none."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice

from gdb_ext.arch.architecture import Registers
from gdb_ext.errors import BadDataError
from gdb_ext.model.image import Program
from gdb_ext.model.memory import Memory
from gdb_ext.model.trace import Tracer
from gdb_ext.sml.rts.instance import Instance

# The functions of gc/heap.c that only plan or map memory, and the way out when that fails.
_AT_REST = {"sizeofHeapDesired", "createHeap", "shrinkHeap", "resizeHeapSecondary", "die", "diee"}
_MOVING = ("forward", "dfsMark", "translate", "remapHeap", "minorCheney")
_MAX_FRAMES = 32


def require_heap_at_rest(
    program: Program, instance: Instance, memory: Memory, registers: Callable[[], Registers]
) -> None:
    """Raise while objects are marked or moved: a pointer's place may hold a header or a link."""
    instance.check_layout(memory)
    if instance.is_collecting(memory):
        names = set(_c_functions(program, memory, registers()))
        if names.isdisjoint(_AT_REST) or any(name.startswith(_MOVING) for name in names):
            raise BadDataError("the collector is moving objects")
    elif instance.is_marking(memory):
        raise BadDataError("MLton.size or MLton.share is marking objects")


def _c_functions(program: Program, memory: Memory, registers: Registers) -> Iterator[str]:
    """Yield the names of the innermost C functions, without suffixes such as `.cold`."""
    if program.arch.sp not in registers:
        return
    levels = Tracer(program, (), memory).levels(registers, True)
    for level in islice(levels, _MAX_FRAMES):
        mapping = program.mapping_at(level.site.address)
        if mapping and mapping.image.index:
            symbol = mapping.image.c_code.symbols.name_at(level.site.address - mapping.bias)
            yield symbol.partition(".")[0]

"""Standard ML's part in a profile: which C functions are the runtime's."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from gdb_ext.arch.architecture import MIN_PAGE_SIZE, Registers
from gdb_ext.model.frames import Segment
from gdb_ext.model.image import Image, Program
from gdb_ext.model.memory import Memory
from gdb_ext.model.profile import Activity, ProfileStack, SampledMemory
from gdb_ext.sml.index_schema import Top
from gdb_ext.sml.rts import layout, stack
from gdb_ext.sml.rts.layout import WORD, State
from gdb_ext.sml.unwinder import SmlUnwinder

_COLLECTOR_ENTRY = "GC_collect"
_BYTES_PER_FRAME = 96  # This much of the stack is copied for each frame that is wanted.
_RUNTIME = re.compile(r"MLton_\w+|GC_\w+")


class _EagerUnwinder(SmlUnwinder):
    """Decodes the top of a stack at once, since that needs nothing else from the heap."""

    def __init__(self, program: Program, depth: int) -> None:
        super().__init__(program)
        self._depth = depth

    def copy_ahead(self, memory: SampledMemory, registers: Registers, c_stack: bytes) -> bool:
        if len(self.instances) != 1:
            return False
        (instance,) = self.instances.values()
        state, pc = instance.state, registers[self.program.arch.pc]
        for field in (min(State), max(State)):
            memory.copy_part(state + field, WORD)
        if instance.is_native:  # Such code keeps its C stack pointer in a variable.
            (base,) = memory.copy_words(instance.symbol("c_stackP"), 1)
            memory.copy_pages((base, base + MIN_PAGE_SIZE))
        bottom, top = stack.saved_stack(instance, memory)
        if self.program.place(pc):
            row = instance.row_at(pc)
            if row.top in (Top.IN_REGISTER, Top.UNSAVED_CALL):
                top = registers[self.program.arch.dwarf_registers[row.register]] + row.offset
        elif instance.is_collecting(memory):
            bottom, top = stack.collected_stack(instance, memory)
        else:
            return False  # Only unwinding the C frames tells where the stack's top is.
        if top < bottom:
            return False
        header = bottom - layout.STACK_FRAMES - WORD
        memory.copy_words(header, (bottom - header) // WORD)
        memory.copy(max(header, top - self._depth * _BYTES_PER_FRAME), top)
        return True

    def segment(
        self, memory: Memory, registers: Registers, interrupted: bool, runtime_frames: bool
    ) -> Segment | None:
        segment = super().segment(memory, registers, interrupted, runtime_frames)
        if segment is None:
            return None
        batches, count = [], 0
        for batch in segment.batches:
            batches.append(batch)
            count += len(batch.sites)
            if count > self._depth:
                break
        return segment._replace(batches=batches)


class SmlProfiling:
    def __init__(self, depth: int) -> None:
        self._depth = depth

    def unwinder(self, program: Program) -> _EagerUnwinder:
        return _EagerUnwinder(program, self._depth)

    def activity_of(self, image: Image, function: str, address: int) -> Activity:
        if function in (_COLLECTOR_ENTRY, "performGC"):
            return Activity.COLLECTOR
        return Activity.RUNTIME if _RUNTIME.fullmatch(function) else Activity.FOREIGN

    def hooked_by(self, function: str) -> str:
        return ""

    def knows_collector(self, image: Image) -> bool:
        return image.symbol(_COLLECTOR_ENTRY) is not None

    def advice(self, stacks: Mapping[ProfileStack, int]) -> Iterator[str]:
        return iter(())

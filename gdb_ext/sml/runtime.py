"""MLton's runtime within one program: joins frames, values, breakpoints and steps."""

from __future__ import annotations

from functools import cache, cached_property
from typing import TYPE_CHECKING

from gdb_ext.arch.architecture import Registers
from gdb_ext.errors import BadDataError, InspectError
from gdb_ext.model.frames import Frame, Segment
from gdb_ext.model.image import Program
from gdb_ext.model.language import LocationAccess
from gdb_ext.model.memory import Memory
from gdb_ext.sml.collector import require_heap_at_rest
from gdb_ext.sml.rts import layout
from gdb_ext.sml.rts.heap import is_pointer
from gdb_ext.sml.rts.instance import Instance
from gdb_ext.sml.rts.stack import saved_stack
from gdb_ext.sml.unwinder import SmlUnwinder

if TYPE_CHECKING:
    from gdb_ext.heap.access import HeapAccess
    from gdb_ext.model.exceptions import ExceptionAccess
    from gdb_ext.model.stepping import Mode, Step
    from gdb_ext.model.threads import ThreadAccess
    from gdb_ext.model.values import Value


class SmlRuntime:
    failure_watcher = None  # No test framework is known.
    names = history = past = variables = watching = None
    caveats = None  # `break` stops only at a start that every call reaches.

    def __init__(self, program: Program) -> None:
        self.unwinder = SmlUnwinder(program)
        self._program = program

    def segment(
        self, memory: Memory, registers: Registers, interrupted: bool, runtime_frames: bool
    ) -> Segment | None:
        return self.unwinder.segment(memory, registers, interrupted, runtime_frames)

    def begin_step(self, mode: Mode, memory: Memory, registers: Registers, frame: Frame) -> Step:
        from gdb_ext.sml.stepping import begin

        place = self._program.place(frame.site.address)
        instance = self.unwinder.instances.get(place.image) if place else None
        if instance is None:
            raise InspectError("The selected frame is not an SML frame.")
        return begin(self.unwinder, instance, mode, memory, registers, frame)

    def value(self, memory: Memory, type_name: str, word: int) -> Value | None:
        if type_name != layout.VALUE_TYPE:
            return None
        from gdb_ext.sml.values import Objects

        instances = self._instances("values")
        owners = (instance for instance in instances if _is_in_heap(instance, memory, word))
        instance = next(owners, instances[0])
        check = cache(
            lambda: require_heap_at_rest(self._program, instance, memory, memory.registers)
        )
        return Objects(instance.heap(memory), check).value(word)

    def freed_stacks(self, memory: Memory) -> list[range]:
        stacks = (saved_stack(instance, memory) for instance in self.unwinder.instances.values())
        return [range(bottom - layout.STACK_FRAMES - layout.WORD, top) for bottom, top in stacks]

    def heap_access(self) -> HeapAccess:
        from gdb_ext.sml.heap.access import SmlHeap

        return SmlHeap(self.unwinder, self._instances("heap")[0])

    @cached_property
    def threads(self) -> ThreadAccess | None:
        for instance in self.unwinder.instances.values():
            if instance.facts["has_threads"]:
                from gdb_ext.sml.threads.access import SmlThreadAccess

                return SmlThreadAccess(self.unwinder, instance)
        return None

    @property
    def locations(self) -> LocationAccess:
        from gdb_ext.sml.break_locations import Locations

        return Locations([instance.index for instance in self._instances("code")])

    @property
    def exceptions(self) -> ExceptionAccess:
        from gdb_ext.sml.raises import Exceptions

        return Exceptions(self.unwinder, self._instances("exceptions")[0])

    def _instances(self, wanted: str) -> list[Instance]:
        if not self.unwinder.instances:
            raise InspectError(f"This program's SML {wanted} cannot be read; `sml info` says why.")
        return list(self.unwinder.instances.values())


def _is_in_heap(instance: Instance, memory: Memory, word: int) -> bool:
    try:
        return is_pointer(word) and instance.heap(memory).room(word) >= 0
    except BadDataError:
        return False

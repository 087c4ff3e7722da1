"""From the registers of an OS thread to the SML frames that it runs."""

from __future__ import annotations

from collections.abc import Iterator

from gdb_ext.arch.architecture import Registers
from gdb_ext.errors import BadDataError
from gdb_ext.index.schema import Origin
from gdb_ext.model import c_unwinder
from gdb_ext.model.frames import Batch, FrameKind, Segment, Site
from gdb_ext.model.image import Program
from gdb_ext.model.memory import Memory
from gdb_ext.sml.backend import backend_for
from gdb_ext.sml.index_schema import LANGUAGE_NAME, Top, facts_of
from gdb_ext.sml.rts import stack
from gdb_ext.sml.rts.instance import Instance
from gdb_ext.sml.rts.layout import WORD, State
from gdb_ext.sml.rts.stack import SWITCHING, MltonStack

_MAX_C_STACK = 1 << 30


class SmlUnwinder:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.backend = backend_for(program.arch)
        self.instances = {
            image: Instance(index.part(0), bias)
            for image, index, bias in program.indexed()
            if image.language and image.language.name == LANGUAGE_NAME and facts_of(index)["state"]
        }

    def segment(
        self, memory: Memory, registers: Registers, interrupted: bool, runtime_frames: bool
    ) -> Segment | None:
        """Return the SML frames that start at some registers, or None if those are not in SML."""
        arch = self.program.arch
        if arch.sp not in registers:
            return None
        pc, c_stack = registers[arch.pc], registers[arch.sp]
        # A call that never returns can be the last instruction of its function, in C or in SML.
        place = self.program.place(pc if interrupted else pc - 1)
        instance = self.instances.get(place.image) if place else None
        if instance and not interrupted and not instance.follows_call(pc):
            # Beneath a signal handler a frame is interrupted, whatever the caller believes.
            place, interrupted = self.program.place(pc), True
            if instance.is_native and self._has_climbed_past(instance, memory, c_stack):
                return None
        if place is None or instance is None:
            return None
        if place.origin == Origin.RUNTIME:
            return self.backend.stub_segment(instance, memory, registers, place)
        site = Site(pc, FrameKind.RUNNING if interrupted else FrameKind.RETURN)
        if instance.is_native:
            base = self.backend.c_stack_base(instance, memory, 0 if interrupted else c_stack)
            caller = self.backend.caller_of_sml(memory, registers, base)
        else:
            older = c_unwinder.caller_of(self.program, memory, registers, interrupted)
            caller = older[0] if older else None
            base = caller[arch.sp] - WORD if caller else c_stack
        batches = self._batches(instance, memory, registers, site, base)
        return Segment(base, batches, caller, instance.facts["unreadable"] + instance.bias)

    def _has_climbed_past(self, instance: Instance, memory: Memory, c_stack: int) -> bool:
        """Return whether the walk has passed the running SML code.

        A stray address could otherwise lead round to that code again.
        """
        return 0 < c_stack - self.backend.c_stack_base(instance, memory) < _MAX_C_STACK

    def _batches(
        self, instance: Instance, memory: Memory, registers: Registers, site: Site, base: int
    ) -> Iterator[Batch]:
        sites = list(instance.sites(site))
        try:
            callers = self.callers(instance, memory, registers, site, base)
        except BadDataError as error:
            yield Batch(sites, [0] * len(sites), 0, str(error))
        else:
            yield Batch(sites, [callers.top] * len(sites), callers.bottom)
            yield from stack.batches(instance, memory, callers)

    def callers(
        self, instance: Instance, memory: Memory, registers: Registers, site: Site, base: int
    ) -> MltonStack:
        """Return the stack up to the start of the frame whose code has these registers."""
        instance.check_layout(memory)
        row, current = instance.row_at(site.address), stack.saved_stack(instance, memory)
        if row.top in (Top.IN_REGISTER, Top.UNSAVED_CALL):
            name = self.program.arch.dwarf_registers[row.register]
            if name not in registers:
                raise BadDataError(f"the stack top is in {name}, which has not been saved")
            current = MltonStack(current.bottom, registers[name] + row.offset)
        elif row.top == Top.SAVED_CALL:
            current = _calling_stack(instance, memory, current, row.word, base)
        elif row.top != Top.SAVED:
            raise BadDataError(_why_unknown(instance, row.top))
        if row.top in (Top.SAVED_CALL, Top.UNSAVED_CALL):
            if not current.ends_with(memory, row.word):
                raise BadDataError(SWITCHING)
            current = MltonStack(current.bottom, current.top - instance.shape(row.word).size)
        stack.check_bounds(instance, memory, current)
        return current


def _why_unknown(instance: Instance, top: int) -> str:
    if top == Top.RAISING:
        return "an exception is discarding them at this instruction"
    if instance.is_native:
        return SWITCHING
    return "the C generator does not save the stack top here; build with `-profile time`"


def _calling_stack(
    instance: Instance, memory: Memory, saved: MltonStack, word: int, base: int
) -> MltonStack:
    """Return the stack of a call to C.

    If C has called back, the current stack is another thread's.
    """
    if instance.is_collecting(memory):
        saved = stack.collected_stack(instance, memory)
    if instance.is_native:
        may_be_inner = base == memory.word(instance.symbol("c_stackP"))
        may_be_outer = not may_be_inner or not saved.ends_with(memory, word)
    else:
        # The latest callback's arguments are on the C stack, and nothing clears the pointer.
        may_be_inner = True
        may_be_outer = 0 < instance.field(memory, State.CALLBACK_ARGUMENTS) < base
    stacks = [saved] if may_be_inner else []
    if may_be_outer:
        stacks += stack.waiting_for_callbacks(instance, instance.heap(memory), saved)
    stacks = [candidate for candidate in dict.fromkeys(stacks) if candidate.ends_with(memory, word)]
    if len(stacks) > 1:
        raise BadDataError("several SML threads wait in this call, and any could be this one")
    if not stacks:
        raise BadDataError(SWITCHING)
    return stacks[0]

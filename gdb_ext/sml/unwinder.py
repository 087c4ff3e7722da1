"""MLton's runtime within one program: from a thread's registers to its SML frames."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from gdb_ext.errors import BadDataError, InspectError
from gdb_ext.index.reader import Origin
from gdb_ext.model import c_unwinder
from gdb_ext.model.c_unwinder import Registers
from gdb_ext.model.frames import Batch, Frame, Kind, Segment, Site
from gdb_ext.model.image import Place, Program
from gdb_ext.model.memory import Memory
from gdb_ext.sml.rts import layout, stack
from gdb_ext.sml.rts.heap import is_pointer
from gdb_ext.sml.rts.instance import Unit
from gdb_ext.sml.rts.layout import WORD, State
from gdb_ext.sml.rts.stack import SWITCHING, Stack
from gdb_ext.sml.rts.stack_top import REGISTER_NAMES, Top

if TYPE_CHECKING:
    from gdb_ext.model.stepping import Mode, Step
    from gdb_ext.model.values import Value

_MAX_CALLBACK_DEPTH = 10_000
_MAX_C_STACK = 1 << 30


class SmlRuntime:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.units = {
            image: Unit(index, bias)
            for image, index, bias in program.indexed()
            if index.facts.get("state")
        }

    def segment(
        self, memory: Memory, registers: Registers, interrupted: bool, plumbing: bool
    ) -> Segment | None:
        pc = registers["rip"]
        # A call that never returns can be the last instruction of its function, in C or in SML.
        place = self.program.place(pc - (not interrupted))
        unit = self.units.get(place.image) if place else None
        if unit and not interrupted and not unit.follows_call(pc):
            # Beneath a signal handler a frame is interrupted, whatever the caller believes.
            place, interrupted = self.program.place(pc), True
            if unit.is_native and _has_climbed_past(unit, memory, registers["rsp"]):
                return None
        if place is None or unit is None:
            return None
        if place.origin == Origin.RUNTIME:
            return _stub_segment(unit, memory, registers, place)
        site = Site(pc, Kind.RUNNING if interrupted else Kind.RETURN)
        if unit.is_native:
            base = _c_stack_base(unit, memory, 0 if interrupted else registers["rsp"])
            caller = _caller_of_sml(memory, registers, base, has_saved=True)
        else:
            older = c_unwinder.caller_of(self.program, memory, registers, interrupted)
            caller = older[0] if older else None
            base = caller["rsp"] - WORD if caller else registers["rsp"]
        batches = self._batches(unit, memory, registers, site, base)
        return Segment(base, batches, caller, unit.index.facts["unreadable"] + unit.bias)

    def _batches(
        self, unit: Unit, memory: Memory, registers: Registers, site: Site, base: int
    ) -> Iterator[Batch]:
        sites = list(unit.sites(site))
        try:
            callers = self.callers(unit, memory, registers, site, base)
        except BadDataError as error:
            yield Batch(sites, [0] * len(sites), 0, str(error))
        else:
            yield Batch(sites, [callers.top] * len(sites), callers.bottom)
            yield from stack.batches(unit, memory, callers)

    def callers(
        self, unit: Unit, memory: Memory, registers: Registers, site: Site, base: int
    ) -> Stack:
        """The stack up to the start of the frame whose code has these registers."""
        unit.check_layout(memory)
        row, found = unit.row_at(site.address), stack.saved_stack(unit, memory)
        if row.top in (Top.IN_REGISTER, Top.UNSAVED_CALL):
            name = REGISTER_NAMES[row.register]
            if name not in registers:
                raise BadDataError(f"the stack top is in {name}, which has not been saved")
            found = Stack(found.bottom, registers[name] + row.offset)
        elif row.top == Top.SAVED_CALL:
            found = _calling_stack(unit, memory, found, row.word, base)
        elif row.top != Top.SAVED:
            raise BadDataError(_why_unknown(unit, row.top))
        if row.top in (Top.SAVED_CALL, Top.UNSAVED_CALL):
            if not found.ends_with(memory, row.word):
                raise BadDataError(SWITCHING)
            found = Stack(found.bottom, found.top - unit.shape(row.word).size)
        stack.check_bounds(unit, memory, found)
        return found

    def begin_step(self, mode: Mode, memory: Memory, registers: Registers, frame: Frame) -> Step:
        from gdb_ext.sml.stepping import begin

        place = self.program.place(frame.site.address)
        if place is None or place.image not in self.units:
            raise InspectError("The selected frame is not an SML frame.")
        return begin(self, self.units[place.image], mode, memory, registers, frame)

    def value(self, memory: Memory, type_name: str, word: int) -> Value | None:
        if type_name != layout.VALUE_TYPE:
            return None
        from gdb_ext.sml.values import Objects

        units = list(self.units.values())
        if not units:
            raise InspectError("This program's SML values cannot be read; `sml info` says why.")
        unit = next((each for each in units if _holds(each, memory, word)), units[0])
        return Objects(unit.heap(memory), lambda: unit.check_heap(memory)).value(word)


def _holds(unit: Unit, memory: Memory, word: int) -> bool:
    try:
        return is_pointer(word) and unit.heap(memory).room(word) >= 0
    except BadDataError:
        return False


def _why_unknown(unit: Unit, top: int) -> str:
    if top == Top.RAISING:
        return "an exception is discarding them at this instruction"
    if unit.is_native:
        return SWITCHING
    return "the C generator does not save the stack top here; build with `-profile time`"


def _calling_stack(unit: Unit, memory: Memory, saved: Stack, word: int, base: int) -> Stack:
    """The stack of a call to C. If that has called back, the current one is another thread's."""
    if unit.is_collecting(memory):
        saved = stack.collected_stack(unit, memory)
    if unit.is_native:
        may_be_inner = base == memory.word(unit.symbol("c_stackP"))
        may_be_outer = not may_be_inner or not saved.ends_with(memory, word)
    else:
        # The latest callback's arguments are on the C stack, and nothing clears the pointer.
        may_be_inner, may_be_outer = True, 0 < unit.field(memory, State.CALLBACK_ARGUMENTS) < base
    stacks = [saved] if may_be_inner else []
    if may_be_outer:
        stacks += stack.waiting_for_callbacks(unit, unit.heap(memory), saved)
    stacks = [each for each in dict.fromkeys(stacks) if each.ends_with(memory, word)]
    if len(stacks) > 1:
        raise BadDataError("several SML threads wait in this call, and any could be this one")
    if not stacks:
        raise BadDataError(SWITCHING)
    return stacks[0]


def _c_stack_base(unit: Unit, memory: Memory, rsp: int) -> int:
    """The rsp that MLton_jumpToSML left. Native code has other uses for it, except in a call."""
    try:
        base = memory.word(unit.symbol("c_stackP"))
        for _ in range(_MAX_CALLBACK_DEPTH):
            if base >= rsp:
                return base
            base = memory.word(base + layout.OUTER_C_STACK)
    except BadDataError:
        pass
    return rsp


def _has_climbed_past(unit: Unit, memory: Memory, rsp: int) -> bool:
    """Whether the running SML code is behind us. A stray address would lead round to it again."""
    return 0 < rsp - _c_stack_base(unit, memory, 0) < _MAX_C_STACK


def _caller_of_sml(
    memory: Memory, registers: Registers, base: int, has_saved: bool
) -> Registers | None:
    caller = {name: registers[name] for name in c_unwinder.PRESERVED if name in registers}
    try:
        if has_saved:
            for name, offset in layout.SAVED_REGISTERS.items():
                caller[name] = memory.word(base + offset)
        caller["rip"] = memory.word(base + layout.C_FRAME_SIZE)
    except BadDataError:
        return None
    caller["rsp"] = base + layout.C_FRAME_SIZE + WORD
    return caller


def _stub_segment(unit: Unit, memory: Memory, registers: Registers, place: Place) -> Segment:
    pc, base = registers["rip"], registers["rsp"]
    offset = pc - place.entry
    if place.symbol == layout.JUMP_TO_SML:
        has_frame, has_saved = offset > 0, offset >= layout.JUMP_HAS_SAVED
    else:
        has_frame = has_saved = offset < layout.RETURN_HAS_POPPED
        if offset < layout.RETURN_HAS_FRAME:
            base = _c_stack_base(unit, memory, 0)
    base -= 0 if has_frame else layout.C_FRAME_SIZE
    caller = _caller_of_sml(memory, registers, base, has_saved)
    return Segment(base, [Batch([Site(pc, Kind.RUNNING)], [0], 0)], caller)

"""Steps through SML by function and branch, with breakpoints on their marks.

A frame is known by its nest and by its height: the C stack beneath it, which tells a callback from
its caller, and its distance from the bottom of the SML stack, which the collector does not change.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from gdb_ext.arch.architecture import Registers
from gdb_ext.errors import BadDataError, InspectError
from gdb_ext.index.source_files import read_lines
from gdb_ext.model.frames import Frame, FrameKind, Site
from gdb_ext.model.memory import Memory
from gdb_ext.model.stepping import Arrival, Mode, Step, Wait
from gdb_ext.sml.doctor import BEST_FLAGS
from gdb_ext.sml.index_schema import Marks
from gdb_ext.sml.readers.source_nests import NOWHERE, common_nest, is_handler
from gdb_ext.sml.rts.instance import Instance
from gdb_ext.sml.rts.layout import THREAD_TYPE, WORD, MltonFrameKind, State
from gdb_ext.sml.unwinder import SmlUnwinder

_RAISED = "An exception left the frame."
_ADJACENT = 16  # Marks with no more bytes than this between them have no other code between them.
_FRAMES_WITH_HANDLERS = 2000  # Only so many callers have breakpoints put on their handlers.


class _Height(NamedTuple):
    callbacks: int  # Greater within a callback.
    bytes: int


def begin(
    unwinder: SmlUnwinder,
    instance: Instance,
    mode: Mode,
    memory: Memory,
    registers: Registers,
    frame: Frame,
) -> Step:
    """Return the plan for a step from the selected frame."""
    if mode is not Mode.FINISH and not instance.facts["has_marks"]:
        raise InspectError(f"This build does not mark its SML lines; build with {BEST_FLAGS}.")
    if mode is Mode.STEP:
        return _StepIn(unwinder, instance)
    return _StepOver(unwinder, instance, mode, memory, registers, frame)


class _StepIn:
    seek = reach = None

    def __init__(self, unwinder: SmlUnwinder, instance: Instance) -> None:
        self.wait = Wait(any_line=True)
        self._program = unwinder.program
        self._instance = instance

    def observe(self, memory: Memory, registers: Registers, watched: bool) -> Arrival | None:
        pc = registers[self._program.arch.pc]
        if self._program.place(pc) is None:
            return None if pc == self._program.symbol("GC_profileInc") else Arrival()
        return Arrival() if self._program.starts_line(pc) else None

    def c_callees(self) -> frozenset[int]:
        return frozenset(at + self._instance.bias for at in self._instance.calls.c_callee)


class _NestTree:
    """The nests of an instance, and the code that enters and leaves them."""

    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self._nests = instance.nests
        self._parents = self._nests.nest_parent
        self.functions = self._nests.nest_function
        self.is_users = self._nests.nest_is_users

    def contains(self, outer: int, inner: int) -> bool:
        return common_nest(self._parents, outer, inner) == outer

    def outermost(self, nest: int) -> int:
        while self._parents[nest]:
            nest = self._parents[nest]
        return nest

    def is_inlined(self, function: int) -> bool:
        return self._parents[function] != NOWHERE

    def _marks(self) -> Iterator[tuple[int, int, int]]:
        for address, before, after in zip(*self._instance.index.read(Marks), strict=True):
            yield address + self._instance.bias, before, after

    def lines(self, functions: set[int]) -> frozenset[int]:
        """Return the addresses at which a line of one of the functions starts."""
        starts_line, addresses = self._nests.nest_starts_line, set()
        for address, before, nest in self._marks():
            kept = common_nest(self._parents, before, nest)
            while nest != kept:
                if self.functions[nest] in functions and starts_line[nest]:
                    addresses.add(address)
                nest = self._parents[nest]
        return frozenset(addresses)

    def outlined_branches(self, function: int) -> set[int]:
        """Return the branches of a function that the compiler made into functions of their own."""
        names, is_part = self._nests.nest_name, self._nests.nest_is_part
        return {
            nest
            for nest, name in enumerate(names)
            if name == names[function] and is_part[nest] and not self._parents[nest]
        }

    def exits(self, function: int) -> frozenset[int]:
        """Return the addresses at which the code goes on after an inlined function."""
        root = self.outermost(function)
        return frozenset(
            address
            for address, before, after in self._marks()
            if self.contains(root, after)
            and not self.contains(function, after)
            and (self.contains(function, before) or self.contains(before, function))
        )

    def handlers(self, roots: set[int]) -> frozenset[int]:
        """Return the handlers in the compiled functions that have these outermost nests."""
        bias = self._instance.bias
        return frozenset(
            address + bias
            for _, _, kind, site, address in zip(*self._instance.returns, strict=True)
            if kind == MltonFrameKind.HANDLER
            and address
            and self.outermost(self._instance.nest_at(site + bias - 1)) in {NOWHERE, *roots}
        )


class _StepOver:
    """Runs until a frame is left or, for `next`, reaches another line.

    Recursion would hit the same breakpoints in every deeper call. So after the first such hit, they
    give way to a watch on the word through which those calls return.
    """

    c_callees = reach = None

    def __init__(
        self,
        unwinder: SmlUnwinder,
        instance: Instance,
        mode: Mode,
        memory: Memory,
        registers: Registers,
        frame: Frame,
    ) -> None:
        self._unwinder, self._instance, self._mode = unwinder, instance, mode
        self._tree = tree = _NestTree(instance)
        callbacks, frames = self._frames(memory, registers)
        if not frame.slot:
            raise InspectError("The SML stack cannot be read at this instruction; try `stepi`.")
        self._height = _Height(callbacks, -frame.depth)
        self._thread = instance.field(memory, State.CURRENT_THREAD)
        self._function = tree.functions[instance.nest_at(frame.site.address)]
        self._is_inlined = tree.is_inlined(self._function)
        self._return = self._return_point(memory, frame)
        callers = (caller for caller in frames if caller.slot <= frame.slot)
        nearest = islice(callers, _FRAMES_WITH_HANDLERS)
        nests = {instance.nest_at(caller.site.address) for caller in nearest}
        self._handlers = tree.handlers({tree.outermost(nest) for nest in nests})
        self._exits = tree.exits(self._function) if self._is_inlined else frozenset()
        if self._is_inlined and not instance.facts["has_marks"]:
            raise InspectError(
                "This function was inlined, and the build does not mark where it ends; "
                "select its outermost caller at this address, or build with `-profile time`."
            )
        self._lines = self._branch_lines = self._goals = frozenset[int]()
        if mode in (Mode.NEXT, Mode.UNTIL):
            self._lines = tree.lines({self._function})
            self._branch_lines = tree.lines(tree.outlined_branches(self._function))
        # Set once the frame is gone. From then on, any line ends the step.
        self._note: str | None = None
        self.wait = self._everything()

    def seek(self, goals: frozenset[int]) -> None:
        if goals:
            self._goals, self._lines, self._branch_lines = goals, frozenset(), frozenset()
        self.wait = self._everything()

    def _return_point(self, memory: Memory, frame: Frame) -> frozenset[int]:
        if not frame.depth:
            if self._mode is Mode.FINISH and not self._is_inlined:
                raise InspectError('"finish" not meaningful in the outermost SML frame.')
            return frozenset()
        address = self._instance.shape(memory.word(frame.slot - WORD)).resumes_at
        if not address:
            raise InspectError(
                "This build does not show where a call returns; use `-profile time`."
            )
        return frozenset([address])

    def _everything(self) -> Wait:
        lines = self._lines | self._branch_lines | self._goals
        return Wait(lines | self._exits | self._return | self._handlers)

    def _frames(self, memory: Memory, registers: Registers) -> tuple[int, Iterator[Frame]]:
        """Return the first part of the current height, and the SML frames from the top."""
        segment = self._unwinder.segment(memory, registers, interrupted=False, runtime_frames=False)
        if segment is None:
            return 0, iter(())
        return -segment.base, (frame for batch in segment.batches for frame in batch.frames())

    def observe(self, memory: Memory, registers: Registers, watched: bool) -> Arrival | None:
        pc = registers[self._unwinder.program.arch.pc]
        if self._note is not None:
            return Arrival(self._note) if self._unwinder.program.starts_line(pc) else None
        if pc in self._goals and self._mode is Mode.ADVANCE:
            return Arrival()
        if watched:
            self.wait = self._everything()
        if pc not in self.wait.addresses or self._is_other_thread(memory):
            return None
        callbacks, frames = self._frames(memory, registers)
        top = next(frames, None)
        if top is None or not top.slot:
            return None
        height = _Height(callbacks, -top.depth)
        if height <= self._height:
            self.wait = self._everything()
            return self._arrival(pc, is_lower=height < self._height)
        if callbacks == self._height.callbacks and pc not in self._handlers:
            return self._observe_deeper(pc, top, frames)
        return None

    def _is_other_thread(self, memory: Memory) -> bool:
        """Return whether another SML thread is running.

        A thread is known only by its address, so if the collector has moved ours, the running one
        is assumed to be ours.
        """
        if self._instance.field(memory, State.CURRENT_THREAD) == self._thread:
            return False
        try:
            return self._instance.heap(memory).type_number(self._thread) == THREAD_TYPE
        except BadDataError:
            return False

    def _observe_deeper(self, pc: int, top: Frame, frames: Iterator[Frame]) -> Arrival | None:
        """Handle a hit in a deeper call, by watching the word through which that returns."""
        start = top.slot + top.depth + self._height.bytes
        if self._mode is Mode.FINISH and not self._is_inlined:
            callee = start
        else:
            callee = top.slot
            for frame in frames:
                if frame.slot <= start:
                    break
                callee = frame.slot
            if pc in self._branch_lines and callee == top.slot:
                return Arrival()
        always = self._handlers | (self._goals if self._mode is Mode.ADVANCE else frozenset())
        self.wait = Wait(always, watch=callee - WORD, unless_watched=self._everything().addresses)
        return None

    def _arrival(self, pc: int, is_lower: bool) -> Arrival | None:
        """Handle a hit in the frame itself or, if `is_lower`, in a caller."""
        nest = self._instance.nest_at(pc)
        if pc in self._goals:
            return Arrival()
        if pc in self._handlers:
            is_outside = self._is_inlined and not self._tree.contains(self._function, nest)
            return self._go_on(_RAISED) if is_lower or is_outside else None
        if (is_lower or pc in self._exits) and self._enters_handler(pc):
            # The compiler has turned a raise whose handler it could see into a jump.
            is_there = self._unwinder.program.starts_line(pc)
            return Arrival(_RAISED) if is_there else self._go_on(_RAISED)
        if is_lower or pc in self._exits:
            is_shown = self._mode is Mode.FINISH or self._tree.is_users[nest]
            return Arrival() if is_shown else self._go_on("")
        if pc in self._lines or pc in self._branch_lines:
            return Arrival(self._line_beneath(pc))
        return None

    def _enters_handler(self, pc: int) -> bool:
        """Return whether the mark at a pc, or one that follows it at once, starts a handler."""
        instance, program = self._instance, self._unwinder.program
        marks = instance.index.read(Marks)
        first = bisect_left(marks.mark_address, pc - instance.bias)
        for number in range(first, min(first + 2, len(marks.mark_address))):
            address, nest = marks.mark_address[number] + instance.bias, marks.mark_after[number]
            place = program.place(address) if address - pc <= _ADJACENT else None
            is_entered = not self._tree.contains(nest, marks.mark_before[number])
            if place and place.location and is_entered and instance.nests.nest_is_part[nest]:
                return is_handler(read_lines(place.location.file.path) or (), place.location.line)
        return False

    def _line_beneath(self, pc: int) -> str:
        """Return a note about the line that starts with the inlined call at a pc, if any.

        Such a line has no instruction of its own.
        """
        for site in self._instance.sites(Site(pc, FrameKind.RUNNING))[1:]:
            place = self._unwinder.program.place(site.address)
            function = self._tree.functions[self._instance.nest_at(site.address)]
            if place and function == self._function:
                return f"Reached {place.location}, which starts with an inlined call."
        return ""

    def _go_on(self, note: str) -> Arrival | None:
        """Run on to the user's next line, or end the step if the build marks no lines."""
        if not self._instance.facts["has_marks"]:
            return Arrival(note)
        self._note, self.wait = note, Wait(any_line=True)
        return None

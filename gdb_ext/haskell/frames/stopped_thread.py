"""One Haskell thread at one stop of a step, and ids for its frames that outlast collections."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from gdb_ext.arch.architecture import Registers
from gdb_ext.errors import InspectError
from gdb_ext.haskell.frames.unwinder import HaskellUnwinder
from gdb_ext.haskell.frames.visible_frames import NOTHING, Shown
from gdb_ext.haskell.rts.layout import WORD, ClosureType
from gdb_ext.haskell.rts.stack import Stack, saved_stack, top_chunk
from gdb_ext.haskell.rts.thread_list import all_threads, thread_id
from gdb_ext.model import c_unwinder
from gdb_ext.model.frames import Frame, FrameKind, Site
from gdb_ext.model.memory import Memory
from gdb_ext.model.stepping import Wait

_TRANSIENT = (ClosureType.UPDATE_FRAME, ClosureType.UNDERFLOW_FRAME)
# A tail call that changes the mask pops one of these, as in stg_maskAsyncExceptionszh.
_MASK_FRAMES = (
    "stg_maskAsyncExceptionszh_ret_info",
    "stg_maskUninterruptiblezh_ret_info",
    "stg_unmaskAsyncExceptionszh_ret_info",
)
_REJECTIONS_BEFORE_WATCHING = 2
# These runtime functions read a stack in place. Any other may be moving the stack.
_READERS = ("scavenge_stack", "scavenge_stack1", "threadPaused")


class FrameId(NamedTuple):
    """Identifies a frame by its distance in words from the start of a stack chunk.

    The runtime may remove update and mask frames and add underflow frames, so those are not
    counted. The older chunks do not change while the frame lives, so their frames are not read.
    """

    height: int
    return_address: int
    floor: int = 0  # The bytes in those older chunks.


STACK_BOTTOM = FrameId(0, 0)


class LocatedFrame(NamedTuple):
    id: FrameId
    slot: int  # The frame's address at this stop.
    depth: int  # In bytes from the stack's bottom.


class StoppedThread:
    def __init__(
        self, unwinder: HaskellUnwinder, memory: Memory, registers: Registers, watched: bool = False
    ) -> None:
        self.unwinder = unwinder
        self.memory = memory
        self.heap = unwinder.heap(memory)
        self.pc = registers[unwinder.arch.pc]
        self.watched = watched
        self.is_in_c = unwinder.program.place(self.pc) is None
        self.raw_registers = registers
        # The registers of the Haskell code. At the start of a C function, that is its caller.
        self.registers = registers
        if self.is_in_c and (
            caller := c_unwinder.caller_of(unwinder.program, memory, registers, True)
        ):
            self.registers = caller[0]
        self._haskell_pc = self.registers[unwinder.arch.pc]
        self._c_stack = self.registers[unwinder.arch.sp]

    def c_argument(self, number: int) -> int:
        """Return an argument, counted from 0, at the first instruction of a C function."""
        return self.raw_registers[self.unwinder.arch.c_arguments[number]]

    @property
    def sp(self) -> int:
        """The Haskell stack pointer."""
        return self.registers[self.unwinder.stg.sp]

    @property
    def os_thread(self) -> int | None:
        return self.raw_registers.get(self.unwinder.arch.thread_pointer)

    @property
    def sent_exception(self) -> tuple[int, int]:
        """At `raiseAsync(cap, tso, exception, ...)`: the thread and the exception, or zeros."""
        return self.heap.find(self.c_argument(1), ClosureType.TSO), self.c_argument(2)

    @cached_property
    def _base(self) -> int:
        """The C stack pointer that StgRun gave to the Haskell code; zero if there is none."""
        is_haskell = self.unwinder.program.place(self._haskell_pc) is not None
        return self.unwinder.c_stack_base(self.memory, self._c_stack) if is_haskell else 0

    @property
    def _is_running(self) -> bool:
        """Whether Haskell code is running. Such code lowers the C stack pointer only to call C."""
        return self._c_stack == self._base

    @cached_property
    def thread(self) -> int:
        """The running Haskell thread; zero in the scheduler or the collector."""
        if not self._base:
            return 0
        try:
            return self.unwinder.thread_at(self.memory, self.registers, self._base)[0]
        except InspectError:
            return 0

    @cached_property
    def thread_id(self) -> int:
        return thread_id(self.heap, self.thread) if self.thread else -1

    @cached_property
    def stack(self) -> Stack:
        """The stack, from the frame being returned to or else from the running code's caller."""
        sp = self.sp
        if self._is_running and self.memory.word(sp) == self.pc:
            return Stack(self.heap, top_chunk(self.heap, self.thread), sp)
        return self.unwinder.callers(self.memory, self.registers, self._base)

    def frames(self) -> Iterator[Frame]:
        """Yield the visible frames from the running code's on, without those of thunks."""
        site = Site(self._haskell_pc, FrameKind.RUNNING if self._is_running else FrameKind.RETURN)
        callers = self.unwinder.callers(self.memory, self.registers, self._base)
        return self.frames_of(callers, self.unwinder.namer.code(site))

    def frames_of(self, within: Stack, first: Shown = NOTHING) -> Iterator[Frame]:
        namer = self.unwinder.namer
        for batch in namer.batches(self.heap, within.runs(), first, within.sp, False, True):
            yield from batch.frames()

    def frame_id(self, slot: int, within: Stack | None = None) -> FrameId:
        """Return the id of the frame at `slot`.

        If the runtime may remove that frame, use the nearest one beneath it.
        """
        within = within or self.stack
        for floor in within.floors_from(slot):
            last = None
            for address, located in self._upwards(within, floor):
                last = located or last
                if address == slot:
                    break
            if last:
                return last.id
        return STACK_BOTTOM

    def locate(self, wanted: FrameId, within: Stack | None = None) -> LocatedFrame | None:
        """Return where a frame is now; None if it has left the stack."""
        located = self._reaching(wanted, within or self.stack)
        return located if located and located.id == wanted else None

    def is_above(self, slot: int, other: FrameId, within: Stack) -> bool:
        """Return whether the frame at a slot is newer than the place where `other` is or was."""
        floor = next(within.floors_from(slot), 0)
        if floor < other.floor:
            return False
        if not other.return_address:  # `other` is the stack's bottom.
            return bool(floor) or self.frame_id(slot, within).height > other.height
        for address, located in self._upwards(within, other.floor):
            if located and located.id.height > other.height:
                return True
            if address == slot:
                return False
        return True

    def _reaching(self, wanted: FrameId, within: Stack) -> LocatedFrame | None:
        """Return the oldest frame that reaches the height of `wanted`."""
        for _, located in self._upwards(within, wanted.floor):
            if located and located.id.height >= wanted.height:
                return located
        return None

    def _upwards(self, within: Stack, floor: int) -> Iterator[tuple[int, LocatedFrame | None]]:
        """Yield the frames above `floor`, oldest first. A frame that ids do not count has None."""
        height, masks = 0, set(map(self.unwinder.program.symbol, _MASK_FRAMES))
        for run in within.runs_upwards(floor):
            end = len(run.words)
            for offset in reversed(run.offsets):
                slot = run.sp + WORD * offset
                table = self.heap.tables.table(self.memory, run.words[offset])
                if table is None or table.type in _TRANSIENT or table.address in masks:
                    yield slot, None
                else:
                    height += end - offset
                    frame_id = FrameId(height, table.address, floor)
                    yield slot, LocatedFrame(frame_id, slot, run.bottom - slot)
                end = offset

    def stack_of(self, wanted: int) -> Stack | None:
        """Return the stack of the thread with an id.

        That stack is stale if another capability runs the thread.
        """
        if wanted == self.thread_id:
            return self.stack
        for thread in all_threads(self.unwinder.program, self.heap):
            if thread_id(self.heap, thread) == wanted:
                return saved_stack(self.heap, thread)
        return None


class AwaitedReturn:
    """Waits for a thread to return to one frame.

    A breakpoint on the return address is free until other frames share that address, as in
    recursion. From then on the frame's own word is watched, until the runtime moves it.
    """

    def __init__(self, frame: FrameId, thread: int) -> None:
        self._frame = frame
        self._thread = thread
        self._rejections = 0
        self._slot = 0  # The word that is watched, if any.

    def added_to(self, wait: Wait) -> Wait:
        """Return a wait that also ends at the return."""
        address = frozenset([self._frame.return_address])
        if self._slot:
            return wait._replace(watch=self._slot, unless_watched=address)
        return wait._replace(addresses=wait.addresses | address)

    def has_happened(self, stopped: StoppedThread) -> bool:
        if stopped.pc != self._frame.return_address:
            if stopped.watched and not self._was_only_read(stopped):
                self._slot = 0
            return False
        if stopped.thread_id == self._thread:
            located = stopped.locate(self._frame)
            if located is None or located.slot == stopped.sp:
                return True
        self._rejections += 1
        if self._rejections >= _REJECTIONS_BEFORE_WATCHING:
            self._slot = self._find(stopped)
        return False

    def _was_only_read(self, stopped: StoppedThread) -> bool:
        extents = map(stopped.unwinder.program.symbol_extent, _READERS)
        is_unchanged = stopped.memory.word(self._slot) == self._frame.return_address
        return is_unchanged and any(stopped.pc in extent for extent in extents)

    def _find(self, stopped: StoppedThread) -> int:
        try:
            within = stopped.stack_of(self._thread)
            located = within and stopped.locate(self._frame, within)
        except InspectError:
            return 0
        return located.slot if located else 0

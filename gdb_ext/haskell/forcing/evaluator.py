"""Runs one thunk at a time in a sandbox process, in place of the runtime's scheduler.

The collector never runs, so no address changes.
"""

from __future__ import annotations

import struct
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from gdb_ext.errors import InspectError
from gdb_ext.haskell.frames.collecting import is_collecting
from gdb_ext.haskell.frames.unwinder import HaskellUnwinder
from gdb_ext.haskell.index_schema import site_row
from gdb_ext.haskell.rts import layout
from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.layout import BLOCK, DESCRIPTOR, MEGABLOCK, WORD, ClosureType
from gdb_ext.haskell.rts.thread_list import all_threads, message_subject, why_blocked
from gdb_ext.model.sandbox import ForcingMemory, StoppedError

_SYMBOLS = """stg_returnToStackTop stg_returnToSched stg_enter_info stg_stop_thread_info
    stg_upd_frame_info stg_STACK_info stg_TSO_info stg_END_TSO_QUEUE_closure
    stg_NO_TREC_closure""".split()
# Without threadPaused, an attempt that is given up leaves no black holes but in top-level thunks.
# The other two would hand the capability to another thread, for a safe foreign call.
_DISABLED = ("threadPaused", "suspendThread", "resumeThread")
_SETTINGS = {"large_alloc_lim": 1 << 60, "nonmoving_write_barrier_enabled": 0}
_GROUP = 12  # The blocks in each group of the nursery. It divides the 252 of a megablock.
_MAX_GROWTH = 16 * MEGABLOCK
_THREAD_BYTES = 256
_SCRATCH = MEGABLOCK // 2  # The threads lie before this in their megablock, and our thunks after.
_WORDS_SEARCHED = 4096
_STACK_IS_DIRTY = 1 << 32  # The flag shares a word with the stack's size.


class Evaluation(NamedTuple):
    value: int  # The result or the exception; zero if there is neither.
    failure: str = ""  # Such as `throws`.


class ThunkEvaluator:
    def __init__(self, unwinder: HaskellUnwinder, memory: ForcingMemory) -> None:
        """Start the sandbox, or raise InspectError to say why nothing can be evaluated."""
        self._program = program = unwinder.program
        self._heap = Heap(memory, unwinder.tables, unwinder.layout)
        self._stg_run = unwinder.backend.stg_run.entry(memory, unwinder.stg_run)
        self._jump = unwinder.backend.jump
        self._capability = _usable_capability(unwinder, memory)
        self._registers = self._capability + layout.CAPABILITY_REGISTERS
        self._sandbox = sandbox = memory.sandbox
        self._stack_size = memory.allowance.memory // 4 // MEGABLOCK * MEGABLOCK + MEGABLOCK
        self._stack = sandbox.reserve(self._stack_size) + layout.FIRST_BLOCK * BLOCK
        self._threads = sandbox.reserve(MEGABLOCK) + layout.FIRST_BLOCK * BLOCK
        self._failures: dict[int, str] = {}  # Why each thread was given up, by its address.
        self._reverted: dict[int, int] = {}  # The code of each thunk that `revert` restored.
        self._growth = MEGABLOCK
        for function in filter(None, map(program.symbol, _DISABLED)):
            sandbox.disable(function)
        for name, value in _SETTINGS.items():
            if address := program.symbol(name):
                sandbox.write(address, value)
        sandbox.write(self._capability + unwinder.layout.context_switch, 0)
        sandbox.write(self._registers + layout.REGISTER_ALLOCATION_BLOCK, 0)
        self._has_nursery = False

    def evaluate(self, thunk: int) -> Evaluation:
        """Run a thunk to weak head normal form, on a thread of its own."""
        thread = self._threads + _THREAD_BYTES * len(self._failures)
        if thread % MEGABLOCK == _SCRATCH:
            return Evaluation(0, "comes after too many that failed")
        self._sandbox.begin_attempt()
        try:
            if not self._has_nursery:
                self._add_heap()
            self._start(thread, thunk)
            return self._run(thread)
        except StoppedError as error:
            self._failures[thread] = str(error)
            # The thread did not say how much of the nursery it used, and thunks may point there.
            self._has_nursery, self._growth = False, MEGABLOCK
            return Evaluation(0, str(error))
        finally:
            self._heap.memory.forget()

    def applied(self, application: int, function: int, arguments: Sequence[int]) -> int:
        """Return a thunk for a call, given the address of stg_ap_2_upd_info."""
        start = self._threads // MEGABLOCK * MEGABLOCK + _SCRATCH
        words: list[int] = []
        for argument in arguments:
            words += (application, 0, function, argument)
            function = start + WORD * (len(words) - 4)
        self._sandbox.write(start, *words)
        return function

    def revert(self, thunks: dict[int, int]) -> None:
        """Make top-level values unevaluated again, given the code that each had."""
        for thunk, code in thunks.items():
            self._sandbox.write(thunk, code)
        self.note_reverted(thunks)

    def note_reverted(self, thunks: dict[int, int]) -> None:
        self._reverted = thunks
        # `unsafePerformIO` starts with this primitive, which now comes back to us as a yield.
        if primitive := self._program.symbol("stg_noDuplicatezh"):
            scheduler = self._program.symbol("stg_returnToSched")
            self._sandbox.write_bytes(primitive, self._jump(primitive, scheduler))
        self._heap.memory.forget()

    def recomputed(self) -> list[int]:
        """Return the reverted thunks that have been entered."""
        word = self._heap.memory.word
        return [thunk for thunk, code in self._reverted.items() if word(thunk) != code]

    def failure_of(self, thread: int) -> str:
        """Return why one of our own threads was given up; empty for any other thread."""
        return self._failures.get(thread, "")

    def _start(self, thread: int, thunk: int) -> None:
        """Write a thread and its stack into the sandbox, ready to enter a thunk."""
        symbol, write, offsets = self._program.symbol, self._sandbox.write, self._heap.layout
        end, words = symbol("stg_END_TSO_QUEUE_closure"), self._stack + WORD + layout.STACK_WORDS
        size = self._stack_size // WORD - BLOCK
        sp = words + WORD * (size - 3)
        write(sp, symbol("stg_enter_info"), thunk, symbol("stg_stop_thread_info"))
        write(self._stack, symbol("stg_STACK_info"))
        write(self._stack + WORD + layout.STACK_SIZE, size | _STACK_IS_DIRTY)
        write(self._stack + WORD + layout.STACK_SP, sp)
        write(thread, symbol("stg_TSO_info"), end, end, self._stack, layout.THREAD_RUN, *[0] * 20)
        write(thread + WORD + offsets.capability, self._capability, symbol("stg_NO_TREC_closure"))
        # The queues of exceptions and of waiting threads follow.
        write(thread + 2 * WORD + (offsets.label or offsets.transaction), end, end)
        write(self._registers + layout.REGISTER_CURRENT_TSO, thread)

    def _run(self, thread: int) -> Evaluation:
        """Run a thread until it finishes, or raise StoppedError to say why it cannot."""
        heap, entry = self._heap, self._program.symbol("stg_returnToStackTop")
        while True:
            self._sandbox.write(self._registers + layout.REGISTER_OUTCOME, layout.YIELDING)
            self._sandbox.call(self._stg_run, entry, self._registers)
            heap.memory.forget()
            outcome = heap.memory.word(self._registers + layout.REGISTER_OUTCOME)
            if outcome == layout.FINISHED:
                value = heap.memory.word(heap.field(self._stack, layout.STACK_SP) + WORD)
                what_next = heap.field(thread, layout.TSO_WHAT_NEXT) & 0xFFFF
                return Evaluation(value, "throws" if what_next == layout.THREAD_KILLED else "")
            if outcome == layout.STACK_OVERFLOW:
                raise StoppedError(self._overflow_reason())
            if outcome == layout.BLOCKED:
                raise StoppedError(self._blocking_reason(thread))
            if outcome == layout.YIELDING and self.recomputed():
                # Running `unsafePerformIO` again would give a new IORef, say, not the program's.
                raise StoppedError("needs state that the collector may have freed")
            if outcome == layout.HEAP_OVERFLOW:
                self._add_heap()

    def _overflow_reason(self) -> str:
        """Return why the stack overflowed, in words that follow `thunk that`."""
        sp = self._heap.field(self._stack, layout.STACK_SP)
        words = self._heap.memory.words(sp, _WORDS_SEARCHED)
        update = self._program.symbol("stg_upd_frame_info")
        entered = Counter(words[at + 1] for at in range(len(words) - 1) if words[at] == update)
        if max(entered.values(), default=0) > 1:
            return "depends on itself"
        return f"needs more than {self._stack_size >> 20} MiB of stack"

    def _blocking_reason(self, thread: int) -> str:
        """Return why a thread has blocked, in words that follow `thunk that`."""
        heap = self._heap
        reason = why_blocked(heap, thread)
        if reason in (layout.ON_READ, layout.ON_WRITE, layout.ON_DELAY):
            return "would do I/O"
        if reason != layout.ON_BLACK_HOLE:
            return "would wait for another thread"
        black_hole, _ = heap.closure(message_subject(heap, thread))
        owner, table = heap.closure(heap.slot(black_hole, 0))
        if table.type == ClosureType.BLOCKING_QUEUE:
            owner = heap.field(owner, layout.BLOCKING_QUEUE_OWNER)
        if owner == thread:
            return "depends on itself"
        return self.failure_of(owner) or "needs one that is already under evaluation"

    def _add_heap(self) -> None:
        """Give the capability a new nursery, which is a chain of groups of blocks."""
        size, self._growth = self._growth, min(2 * self._growth, _MAX_GROWTH)
        start = self._sandbox.allocate(size)
        numbers = range(layout.FIRST_BLOCK, MEGABLOCK // BLOCK, _GROUP)
        link = 0
        for megablock in reversed(range(start, start + size, MEGABLOCK)):
            descriptors = bytearray(layout.FIRST_BLOCK * BLOCK)
            for number in reversed(numbers):
                block, at = megablock + BLOCK * number, DESCRIPTOR * number
                struct.pack_into("<3Q", descriptors, at, block, block, link)
                struct.pack_into("<I", descriptors, at + layout.BLOCK_COUNT, _GROUP)
                link = megablock + at
            self._sandbox.write_bytes(megablock, bytes(descriptors))
        self._sandbox.write(self._registers + layout.REGISTER_NURSERY, link)
        self._has_nursery = True


def _usable_capability(unwinder: HaskellUnwinder, memory: ForcingMemory) -> int:
    """Return a capability to run on, or raise InspectError if nothing can be run now."""
    program, heap = unwinder.program, unwinder.heap(memory.unforced)
    unwinder.require_known_layout()
    if not all(map(program.symbol, _SYMBOLS)):
        raise InspectError("the runtime's symbols are stripped")
    if unwinder.is_profiling:
        raise InspectError("this is a profiling build")
    # No collection can start while a thread is at a probe, and a condition is always at one.
    pc = heap.memory.registers().get(program.arch.pc, 0)
    is_at_probe = (place := program.place(pc)) and site_row(place, pc) is not None
    if not is_at_probe and is_collecting(unwinder, heap.memory, memory.os_threads().values()):
        raise InspectError("the collector is at work; stop the program again a moment later")
    # MainCapability is not used if there are several.
    for thread in all_threads(program, heap):
        return heap.field(thread, heap.layout.capability)
    raise InspectError("the runtime has no thread")

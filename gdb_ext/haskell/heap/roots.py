"""Finds the roots of GHC's heap, without the runtime's symbols if need be."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence

from gdb_ext.arch.architecture import Registers
from gdb_ext.errors import BadDataError
from gdb_ext.haskell.frames.unwinder import HaskellUnwinder
from gdb_ext.haskell.rts import layout
from gdb_ext.haskell.rts.layout import WORD, ClosureType
from gdb_ext.haskell.rts.thread_list import all_threads, generations, has_finished, thread_id
from gdb_ext.heap.graph import Root
from gdb_ext.heap.snapshot import HeapSnapshot
from gdb_ext.model.describe import describe_site
from gdb_ext.model.trace import Tracer

THREADS, STABLE_POINTERS = "the threads", "the stable pointers"
_GENERATION_WORDS, _CAPABILITY_WORDS = 64, 48  # Weak pointers are listed somewhere among these.
_WEAK_LISTS = ("nonmoving_weak_ptr_list", "nonmoving_old_weak_ptr_list")
_KEPT_THUNKS = ("dyn_caf_list", "revertible_caf_list")
_FIRST_TABLE_SIZE, _MAX_TABLE_SIZE = 64, 1 << 28
_RUNTIMES_OWN = 8  # At least so many stable pointers lead to static objects, from the start.
_MAX_OWN_SLOTS = 1024
_UNMEASURED = (
    "thread {} is in an unsafe call that must not be interrupted, so the top of its stack is not "
    "known, and what that holds may be miscounted"
)


class RootFinder:
    def __init__(self, unwinder: HaskellUnwinder, snapshot: HeapSnapshot) -> None:
        self.problems: list[str] = []
        self.stack_tops: list[int] = []  # The first whole frame of each running thread.
        self._unwinder = unwinder
        self._program = unwinder.program
        self._snapshot = snapshot
        self._heap = unwinder.heap(snapshot.memory)
        self._memory = snapshot.memory
        self.threads = list(self._threads())
        self.stable = self._stable_pointers()  # The stable pointers, by their numbers.

    def _threads(self) -> Iterator[int]:
        try:
            threads = all_threads(self._program, self._heap)
            yield from (thread for thread in threads if not has_finished(self._heap, thread))
        except BadDataError as error:
            self.problems.append(str(error))

    def certain(self, static_keyed: Sequence[int]) -> list[Root]:
        """Return the roots that are sure, given what weak pointers with static keys keep alive."""
        return [
            Root(THREADS, self.threads),
            Root(STABLE_POINTERS, list(self.stable.values())),
            Root("a weak pointer whose key is a top-level value", static_keyed),
            Root("the loaded code", list(self._kept_thunks())),
        ]

    def running(self, os_threads: Mapping[int, Registers]) -> Iterator[Root]:
        """Yield what each running procedure may hold in its registers and its own slots."""
        unwinder, memory, stg = self._unwinder, self._memory, self._unwinder.stg
        for registers in os_threads.values():
            for level in Tracer(self._program, [unwinder], memory).levels(registers, True):
                description = level.segment and describe_site(self._program, level.site)
                if not level.segment or not description:
                    continue
                with contextlib.suppress(BadDataError):
                    frame_registers, base = level.registers, level.segment.base
                    thread, is_suspended = unwinder.thread_at(memory, frame_registers, base)
                    if is_suspended:
                        continue
                    if stg.sp not in frame_registers:
                        self.problems.append(_UNMEASURED.format(thread_id(self._heap, thread)))
                        continue
                    top = unwinder.callers(memory, frame_registers, base).sp
                    self.stack_tops.append(top)
                    count = (top - frame_registers[stg.sp]) // WORD
                    held = [
                        word
                        for name, word in frame_registers.items()
                        if name not in (stg.sp, stg.hp)
                    ]
                    held += (
                        memory.words(frame_registers[stg.sp], count)
                        if 0 < count < _MAX_OWN_SLOTS
                        else ()
                    )
                    place = f" at {description.location}" if description.location else ""
                    name = (
                        f"thread {thread_id(self._heap, thread)}, running {description.name}{place}"
                    )
                    yield Root(name, held, is_uncertain=True)

    def weak_pointers(self) -> Iterator[int]:
        heap, memory, seen = self._heap, self._memory, set()
        heads = [memory.word(at) for at in map(self._program.symbol, _WEAK_LISTS) if at]
        with contextlib.suppress(BadDataError):
            for generation in generations(self._program, memory):
                heads += memory.words(generation, _GENERATION_WORDS)
            for capability in {
                heap.field(thread, heap.layout.capability) for thread in self.threads
            }:
                heads += memory.words(capability + layout.CAPABILITY_RUN_QUEUE, _CAPABILITY_WORDS)
        for pointer in heads:
            while pointer in self._snapshot.heap and pointer not in seen:
                seen.add(pointer)
                weak = heap.find(pointer, ClosureType.WEAK)
                if not weak:
                    break
                yield weak
                pointer = heap.field(weak, layout.WEAK_LINK)

    def _kept_thunks(self) -> Iterator[int]:
        """Yield the top-level values of dynamically loaded code, all of which the runtime keeps."""
        for address in filter(None, map(self._program.symbol, _KEPT_THUNKS)):
            thunk, seen = self._memory.word(address) & ~layout.TAG_MASK, set()
            while thunk and thunk not in seen and self._heap.find(thunk, ClosureType.IND_STATIC):
                seen.add(thunk)
                yield thunk
                thunk = self._heap.field(thunk, layout.STATIC_LINK) & ~layout.TAG_MASK

    def _stable_pointers(self) -> dict[int, int]:
        # The runtime keeps the tables that it has outgrown, until the next collection.
        sizes = {table: self._size_of(table) for table in self._stable_tables()}
        for table, count in sorted(sizes.items(), key=lambda item: -item[1]):
            with contextlib.suppress(BadDataError):
                if count:
                    extent = range(table, table + WORD * count)  # Free entries are linked there.
                    entries = enumerate(self._memory.words(table, count))
                    return {number: word for number, word in entries if word and word not in extent}
        self.problems.append(
            "the table of stable pointers was not found, so what it holds is missing"
        )
        return {}

    def _stable_tables(self) -> Iterator[int]:
        if address := self._program.symbol("stable_ptr_table"):
            yield self._memory.word(address)
            return
        runtime = self._program.mapping_at(self._unwinder.stg_run)
        variables = runtime and runtime.image.elf.sections.get(".bss")
        if runtime and variables:
            for word in self._memory.words(
                variables.address + runtime.bias, variables.size // WORD
            ):
                if word > 1 << 16 and not word % 16 and word not in self._snapshot.heap:
                    with contextlib.suppress(BadDataError):
                        for entry in self._memory.words(word + WORD, _RUNTIMES_OWN):
                            self._heap.closure(entry)
                        yield word

    def _size_of(self, table: int) -> int:
        if address := self._program.symbol("SPT_size"):
            return min(self._memory.unsigned(address, 4), _MAX_TABLE_SIZE)
        # The table only ever doubles, so it ends before the first half that is not all entries.
        count, has_ended_list = 0, False
        with contextlib.suppress(BadDataError):
            while count < _MAX_TABLE_SIZE:
                first, size = count or 1, 2 * count or _FIRST_TABLE_SIZE  # Entry 0 may be unused.
                for entry in self._memory.words(table + WORD * first, size - first):
                    if not entry and not has_ended_list:
                        has_ended_list = True
                    elif not self._could_be_entry(table, entry):
                        return count
                count = size
        return count

    def _could_be_entry(self, table: int, word: int) -> bool:
        """Return whether a word points to an object, or to the next free entry."""
        if word in self._snapshot.heap or self._program.mapping_at(word):
            return True
        return word in range(table, table + WORD * _MAX_TABLE_SIZE, WORD)

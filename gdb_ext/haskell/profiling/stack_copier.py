"""Says what a sample needs of a Haskell thread, and copies that while the thread stands still.

`copy_ahead` is most of a sample's pause. It follows pointers without checking them, since the walk
does that afterwards, and it goes by what earlier walks have found.
"""

from __future__ import annotations

from gdb_ext.arch.architecture import MIN_PAGE_SIZE, Registers
from gdb_ext.haskell.frames.unwinder import HaskellUnwinder
from gdb_ext.haskell.rts import layout, stack
from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.layout import WORD, ClosureType
from gdb_ext.haskell.rts.thread_list import generations
from gdb_ext.model.memory import Memory, Reader
from gdb_ext.model.profile import SampledMemory, Stage

_BYTES_PER_FRAME = 64  # This much of the stack is copied for each frame that is wanted.
# What these words at the top of a stack point to is copied too: at first, and once that fell short.
_WORDS_FOLLOWED, _MOST_WORDS_FOLLOWED = 32, 1024
_THUNKS_FOLLOWED = 200  # So are this many of the thunks that are being evaluated.
_ARENA_BITS = 36  # A word that shares its upper bits with the stack may point into the heap.
_SPILLS = 64 * WORD  # C saves Haskell's registers in its first frames, if it needs them.
_LABEL_BYTES = 512  # A label that is read in full ends within this many bytes.
_MAX_CHUNK_BYTES = 1 << 18


def _packed(word: int) -> bytes:
    return word.to_bytes(WORD, "little")


class StackCopier:
    def __init__(self, unwinder: HaskellUnwinder, depth: int) -> None:
        self._program, self._stg, self._layout = unwinder.program, unwinder.stg, unwinder.layout
        self._frame_size = unwinder.backend.stg_run.FRAME_SIZE
        # Which words of a thread are its stack, its call from C, and its label, if it has one.
        self._thread_fields = [
            0 if offset is None else (self._layout.header + offset) // WORD
            for offset in (layout.TSO_STACK, self._layout.bound, self._layout.label)
        ]
        self._room = depth * _BYTES_PER_FRAME
        update = self._program.symbol("stg_upd_frame_info")
        self._update = _packed(update) if update else b""
        self._counters: list[int] = []  # Where each generation counts its collections.
        self._followed = _WORDS_FOLLOWED
        # What walks have found: StgRun's return address, and each capability's BaseReg.
        self._stg_run_return = b""
        self._register_tables: set[int] = set()
        self._is_unsafe: dict[int, bool] = {}  # By the return address of a call to C.

    def learn(self, memory: Memory, registers: Registers, base: int, is_suspended: bool) -> None:
        """Take note of the Haskell code that a walk has found at `base`."""
        self._stg_run_return = memory.read(base + self._frame_size, WORD)
        self._register_tables.add(registers[self._stg.base])
        arch = self._program.arch
        if registers[arch.sp] != base:
            call = registers[arch.pc]
            self._is_unsafe[call] = self._is_unsafe.get(call, True) and not is_suspended

    def follow_further(self) -> bool:
        """Copy what more of a stack points to from now on. Return False if that is done already."""
        before, self._followed = self._followed, _MOST_WORDS_FOLLOWED
        return before < self._followed

    def unsafe_caller(self, heap: Heap, registers: Registers) -> int:
        """Return the thread that makes a call which is known to be unsafe; otherwise zero.

        That takes no search of the suspended calls, which are not copied.
        """
        if not self._is_unsafe.get(registers[self._program.arch.pc]):
            return 0
        pointer = heap.memory.word(registers[self._stg.base] + layout.REGISTER_CURRENT_TSO)
        if thread := heap.find(pointer, ClosureType.TSO):
            # The calls that begin and end a safe call change their kind half way.
            chunk = stack.top_chunk(heap, thread)
            if chunk.start <= registers.get(self._stg.sp, 0) < chunk.end:
                return thread
        return 0

    def copy_ahead(self, memory: SampledMemory, registers: Registers, c_stack: bytes) -> bool:
        """Copy what `keep` and the rest of the walk will read. Return whether that was known."""
        if not self._stg_run_return:
            return False
        at = c_stack.find(self._stg_run_return, self._frame_size)
        if at < 0:
            return True  # No Haskell code is beneath this C, which may be the collector.
        if c_stack.find(self._stg_run_return, at + self._frame_size) >= 0:
            return False  # This is a callback.
        tables, pointers = [registers[self._stg.base]], [registers[self._stg.sp]]
        if in_c := at - self._frame_size:
            spills = memoryview(c_stack)[max(in_c - _SPILLS, in_c % WORD) : in_c].cast("Q").tolist()
            if not spills or not self._is_unsafe.get(spills[-1]):
                return False
            tables, pointers = tables + spills, pointers + spills
        found = self._register_tables.intersection(tables)
        if len(found) != 1:
            return False
        return self._copy_thread(memory, found.pop(), pointers, registers[self._stg.r1])

    def _copy_thread(self, memory: SampledMemory, table: int, pointers: list[int], r1: int) -> bool:
        """Copy a capability's current thread. Its stack pointer is among `pointers`."""
        (pointer,) = memory.copy_words(table + layout.REGISTER_CURRENT_TSO, 1)
        stack_at, call_at, label_at = self._thread_fields
        thread = memory.copy_words(pointer, max(self._thread_fields) + 1)
        start, _, end = self._bounds(memory, thread[stack_at])
        tops = {sp for sp in pointers if start <= sp < end and not sp % WORD}
        if not tops or end - start > _MAX_CHUNK_BYTES:
            return False
        lowest = min(tops)
        if end - lowest <= MIN_PAGE_SIZE:  # These pages are likely to have been copied already.
            data = bytes(memory.copy_words(lowest, (end - lowest) // WORD))
        else:
            data = memory.copy(lowest, end)
        wanted = [r1] if r1 >> _ARENA_BITS == lowest >> _ARENA_BITS else []
        for sp in tops:
            wanted += self._pointed_to(sp, data[sp - lowest :])
        room = self._room - (end - max(tops))
        while room > 0:
            # An underflow frame ends with the next chunk, and a stop frame with no heap pointer.
            chunk = int.from_bytes(data[-WORD:], "little")
            if chunk >> _ARENA_BITS != lowest >> _ARENA_BITS:
                break
            _, sp, end = self._bounds(memory, chunk)
            if not 2 * WORD <= end - sp <= _MAX_CHUNK_BYTES:
                return False
            data = memory.copy(sp, end)
            room -= end - sp
        if call := thread[call_at]:
            memory.copy_part(call + layout.IN_CALL_RESULT, WORD)
        if label_at and (label := thread[label_at]):
            wanted += [label, label + _LABEL_BYTES]
        memory.copy_pages(wanted + self._counters)
        return True

    def _bounds(self, memory: SampledMemory, chunk: int) -> tuple[int, int, int]:
        """Return a stack chunk's first word, its saved stack pointer, and its end."""
        header = self._layout.header
        words = memory.copy_words(chunk, (header + layout.STACK_WORDS) // WORD)
        start = chunk + header + layout.STACK_WORDS
        size = words[(header + layout.STACK_SIZE) // WORD] & 0xFFFFFFFF
        return start, words[(header + layout.STACK_SP) // WORD], start + WORD * size

    def _pointed_to(self, sp: int, data: bytes) -> list[int]:
        """Return the objects that name the frames in `data`, and may not outlast the pause."""
        arena = sp >> _ARENA_BITS
        words = memoryview(data)[: self._followed * WORD].cast("Q").tolist()
        at, updatee = self._followed * WORD - self._layout.header, self._layout.header
        for _ in range(_THUNKS_FOLLOWED if self._update else 0):
            at = data.find(self._update, at)
            if at < 0:
                break
            at += updatee
            words.append(int.from_bytes(data[at : at + WORD], "little"))
        return [word for word in words if word >> _ARENA_BITS == arena]

    def keep(
        self, memory: SampledMemory, heap: Heap, top: stack.Chunk, registers: Registers
    ) -> list[stack.Chunk]:
        """Keep the top chunks of a stack and what its first words point to. Returns the chunks."""
        chunks, room = [top], self._room
        while True:
            _, _, sp, end = chunks[-1]
            memory.keep(sp, end)
            room -= end - sp
            following = stack.next_chunk(heap, chunks[-1]) if room > 0 else 0
            if not following:
                break
            chunks.append(stack.read_chunk(heap, following))
        if memory.stage is not Stage.PAUSED:
            return chunks  # The objects were copied ahead.
        r1 = registers[self._stg.r1]
        wanted = self._pointed_to(top.sp, memory.read(top.sp, top.end - top.sp))
        if r1 >> _ARENA_BITS == top.sp >> _ARENA_BITS:
            wanted.append(r1)
        memory.copy_pages(wanted)
        return chunks

    def collections(self, memory: Memory, read: Reader) -> list[bytes]:
        """Return each generation's count of collections. Any collection changes the result."""
        if not self._counters:
            addresses = generations(self._program, memory)
            self._counters = [address + layout.GENERATION_COLLECTIONS for address in addresses]
        return [read(counter, 4) for counter in self._counters]

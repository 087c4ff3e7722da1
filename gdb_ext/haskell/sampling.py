"""The runtime as a profiler needs it: a sample costs the same however deep the stack is."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from gdb_ext.binary.errors import BadDataError
from gdb_ext.haskell import stack
from gdb_ext.haskell.heap import Heap
from gdb_ext.haskell.layout import WORD, ClosureType
from gdb_ext.haskell.overloading import DictionaryWatch
from gdb_ext.haskell.runtime import HaskellRuntime
from gdb_ext.model.image import Program
from gdb_ext.model.memory import Memory
from gdb_ext.model.native import Registers
from gdb_ext.model.profile import TOO_DEEP

# Looking for dictionaries costs as much as the rest of a sample, and a long run needs few looks.
_ALWAYS_EXAMINED, _THEN_ONE_IN = 50, 4


class SamplingRuntime(HaskellRuntime):
    def __init__(self, program: Program, depth: int) -> None:
        super().__init__(program)
        self.dictionaries = DictionaryWatch(program)
        self._depth = depth
        self._walks = 0

    def walk(
        self, memory: Memory, registers: Registers, base: int
    ) -> tuple[int, int, Iterator[stack.Run]]:
        thread, start, _ = super().walk(memory, registers, base)
        heap = self.heap(memory)
        runs = self._runs(heap, thread, start)
        self._walks += 1
        if self._walks <= _ALWAYS_EXAMINED or self._walks % _THEN_ONE_IN == 0:
            first = next(runs)
            self.dictionaries.examine(heap, registers, first)
            runs = itertools.chain([first], runs)
        return thread, start, runs

    def _runs(self, heap: Heap, thread: int, sp: int) -> Iterator[stack.Run]:
        """Unlike a backtrace this needs no depths, so it never follows the chunks to their end."""
        room, end = self._depth, sp
        try:
            end = stack.top_chunk(heap, thread).end
            while True:
                words = heap.memory.words(sp, (end - sp) // WORD)
                offsets, is_whole = stack.frame_offsets(heap, words, 0)
                if len(offsets) > room:
                    problem = TOO_DEEP
                else:
                    problem = "" if is_whole else f"no frame above {sp:#x}"
                yield stack.Run(sp, words, offsets[:room], end, problem)
                last = None if problem else heap.tables.table(heap.memory, words[offsets[-1]])
                if last is None or last.type != ClosureType.UNDERFLOW_FRAME:
                    return
                room -= len(offsets)
                _, _, sp, end = stack.read_chunk(heap, words[-1])
        except BadDataError as error:
            yield stack.Run(sp, (), [], end, str(error))

"""Finds the Haskell thread that an OS thread left behind when it made a safe call to C.

The collector may have moved that thread's stack since, so the registers no longer lead to it. The
runtime keeps the thread in an InCall, on a capability's list. The offsets of that list and of a
task's innermost InCall vary with version and way, so both are recognised by what they point to.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from gdb_ext.arch.architecture import Architecture
from gdb_ext.errors import BadDataError
from gdb_ext.haskell.rts import layout
from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.layout import WORD, ClosureType

_CAPABILITY_WORDS_SEARCHED = 16
_TASK_WORDS_SEARCHED = 32
MAX_CALLS = 1 << 20


class SuspendedCalls:
    """The safe calls in progress, for one stop of the process."""

    def __init__(self, arch: Architecture, heap: Heap, threaded: bool) -> None:
        self._arch = arch
        self._heap = heap
        self._memory = heap.memory
        self._threaded = threaded
        # The tasks with a call in progress, by capability and then by OS thread.
        self._tasks: dict[int, dict[int, int]] = defaultdict(dict)

    def thread(self, capability: int, thread_pointer: int, c_stack: int) -> int:
        """Return the thread that the Haskell code at `c_stack` has suspended, or zero."""
        if capability not in self._tasks:
            for call in self._calls(capability):
                task = self._memory.word(call + layout.IN_CALL_TASK)
                self._tasks[capability][self._memory.word(task) if self._threaded else 0] = task
        task = self._task_of(self._tasks[capability], thread_pointer if self._threaded else 0)
        call = self._innermost_call(task) if task else 0
        for _ in range(MAX_CALLS):
            if not call:
                break
            # A callback keeps its result in the C frame that made it, above the code it runs.
            result = self._memory.word(call + layout.IN_CALL_RESULT)
            previous = self._memory.word(call + layout.IN_CALL_PREVIOUS)
            suspended = self._memory.word(call + layout.IN_CALL_SUSPENDED_TSO)
            if result > c_stack or not previous or (not result and suspended):
                return self._heap.find(suspended, ClosureType.TSO) if suspended else 0
            call = previous
        return 0

    def _task_of(self, tasks: dict[int, int], thread_pointer: int) -> int:
        if thread_pointer in tasks:
            return tasks[thread_pointer]
        ours = (pthread for pthread in tasks if self._arch.is_thread(pthread, thread_pointer))
        return tasks.get(next(ours, -1), 0)

    def _calls(self, capability: int) -> Iterator[int]:
        fields = self._memory.words(
            capability + layout.CAPABILITY_NUMBER, _CAPABILITY_WORDS_SEARCHED
        )
        call = next((field for field in fields if self._is_call(field, capability)), 0)
        seen: set[int] = set()
        while call and call not in seen and len(seen) < MAX_CALLS:
            seen.add(call)
            yield call
            call = self._memory.word(call + layout.IN_CALL_NEXT)

    def _is_call(self, address: int, capability: int) -> bool:
        if not self._has_word(address, layout.IN_CALL_SUSPENDED_CAPABILITY, capability):
            return False
        suspended = self._memory.word(address + layout.IN_CALL_SUSPENDED_TSO)
        return bool(self._heap.find(suspended, ClosureType.TSO))

    def _innermost_call(self, task: int) -> int:
        for number in range(_TASK_WORDS_SEARCHED):
            field = self._memory.word(task + WORD * number)
            if field != task and self._has_word(field, layout.IN_CALL_TASK, task):
                return field
        return 0

    def _has_word(self, address: int, offset: int, expected: int) -> bool:
        try:
            return not address % WORD and self._memory.word(address + offset) == expected
        except BadDataError:
            return False

"""An inspector that evaluates each thunk as it is looked at, and so only what is shown."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property

from gdb_ext.errors import InspectError
from gdb_ext.haskell.exceptions.type_and_message import describe
from gdb_ext.haskell.forcing.evaluator import Evaluation, ThunkEvaluator
from gdb_ext.haskell.frames.unwinder import HaskellUnwinder
from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.layout import WORD, ClosureType
from gdb_ext.haskell.values.closure import Closure
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.haskell.values.liveness import original_code
from gdb_ext.haskell.values.top_level import evaluated_thunks
from gdb_ext.model.sandbox import ForcingMemory
from gdb_ext.model.values import Limits, Node, Opaque
from gdb_ext.text import printable

_MAX_NESTED_EXCEPTIONS = 3


class ForcingInspector(Inspector):
    def __init__(self, plain: Inspector, unwinder: HaskellUnwinder, memory: ForcingMemory) -> None:
        super().__init__(plain.cache, Heap(memory, unwinder.tables, unwinder.layout), plain.library)
        self.unforced = plain
        self._unwinder = unwinder
        self._memory = memory
        self._failures: dict[int, Evaluation] = {}  # By thunk.
        self._nesting = 0
        self._has_reverted = False
        self.explained: Callable[[str], str] = str  # Rewords the reason for a failure.

    @cached_property
    def _evaluator(self) -> ThunkEvaluator | None:
        try:
            return ThunkEvaluator(self._unwinder, self._memory)
        except InspectError as error:
            self._memory.refuse(error)
            return None

    def is_usable(self, top_level: int) -> bool:
        """Return whether a top-level thunk can be read, after making it so where possible.

        If its value may have been freed, every such value is turned back into a thunk, because the
        code of an unreachable thunk may use any of them.
        """
        plain = self.unforced
        if self._has_reverted or plain.liveness.is_alive(top_level):
            return True
        if self._evaluator is None:
            return plain.is_usable(top_level)
        thunks = evaluated_thunks(self.program, plain.heap, with_libraries=True)
        freed = (thunk for thunk in thunks if not plain.liveness.is_alive(thunk))
        self._evaluator.revert({thunk: original_code(plain.heap, thunk) for thunk in freed})
        self._has_reverted = True
        return True

    def start_afresh(self) -> None:
        """Start the sandbox for code that may name any top-level value, or raise InspectError.

        Those that may have been freed are thunks again there. To prove which are alive takes long,
        so that waits for `may_do_better`.
        """
        plain, known = self.unforced, self.cache.evaluated_thunks
        liveness = plain.liveness
        if liveness.collections and liveness.collections not in known:
            known.clear()
            known[liveness.collections] = {
                thunk: original_code(plain.heap, thunk)
                for thunk in evaluated_thunks(self.program, plain.heap, with_libraries=True)
                if not liveness.is_plainly_alive(thunk)
            }
        doubtful = known.get(liveness.collections, {})
        for thunk in liveness.found_alive & doubtful.keys():
            del doubtful[thunk]
        self._memory.patch(
            {thunk: code.to_bytes(WORD, "little") for thunk, code in doubtful.items()}
        )
        self._evaluator = ThunkEvaluator(self._unwinder, self._memory)
        self._evaluator.note_reverted(dict(doubtful))
        self._has_reverted = True

    def applied(self, application: int, function: int, arguments: Sequence[int]) -> int:
        assert self._evaluator is not None
        return self._evaluator.applied(application, function, arguments)

    def may_do_better(self) -> bool:
        """Return whether something failed after it computed a top-level value that is alive."""
        if self._evaluator is None or all(outcome.value for outcome in self._failures.values()):
            return False
        recomputed = self._evaluator.recomputed()
        # The search ends when it finds a thunk, so those that were under way are tried first.
        under_way = [thunk for thunk in recomputed if self._is_under_way(thunk)]
        return any(map(self.unforced.liveness.is_alive, [*under_way, *recomputed]))

    def _is_under_way(self, thunk: int) -> bool:
        hole = self.heap.find(self.heap.slot(thunk, 0), ClosureType.BLACKHOLE)
        return bool(hole and self.heap.find(self.heap.slot(hole, 0), ClosureType.TSO))

    def failure_of(self, closure: Closure) -> str:
        """Evaluate a thunk, and return why that failed, in words that follow `thunk that`."""
        if outcome := self._failures.get(closure.address):
            return f"{self.explained(outcome.failure)}{self._exception(outcome.value)}"
        # Reading the property would start a sandbox, so look only at what it has cached.
        evaluator: ThunkEvaluator | None = vars(self).get("_evaluator")
        if closure.table.type == ClosureType.BLACKHOLE and evaluator:
            return self.explained(evaluator.failure_of(closure.owner()))
        return ""

    def evaluated(self, thunk: int) -> int:
        if thunk in self._failures or self._evaluator is None:
            return 0
        try:
            outcome = self._evaluator.evaluate(thunk)
        except InspectError as error:
            self._memory.refuse(error)
            self._evaluator = None
            return 0
        if outcome.failure:
            self._failures[thunk] = outcome
            return 0
        return outcome.value

    def decode(self, closure: Closure, limits: Limits) -> Node:
        if failure := self.failure_of(closure):
            return Opaque(f"thunk that {failure}")
        return super().decode(closure, limits)

    def _exception(self, pointer: int) -> str:
        """Return the type and message of an exception after a space; empty if there is none."""
        if not pointer or self._nesting >= _MAX_NESTED_EXCEPTIONS:
            return ""
        self._nesting += 1
        try:
            raised = describe(self, self.closure(pointer))
        finally:
            self._nesting -= 1
        name = printable(raised.types[-1]) if raised.types else "an exception"
        return f" {name}: {raised.message}"

"""What a procedure's Cmm says of its locals, arranged by the blocks of its final code.

Optimisation merges and drops blocks, but keeps the labels of the rest. So a block of the final code
stands for a run of Cmm blocks, and a jump between two stands for a path through Cmm.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container, Iterator
from functools import cache

from gdb_ext.haskell.recorder.readers.cmm import Assignment, CmmOperand, CmmProcedure

_MAX_PATHS = 200


class CmmFacts:
    def __init__(
        self, procedure: CmmProcedure, labels: Container[str], fields: Container[str]
    ) -> None:
        """`labels` has the final code's blocks, and `fields` the locals that cannot change."""
        self.procedure = procedure
        self._blocks = blocks = procedure.blocks
        self._labels = labels
        self.entry = next(iter(blocks))
        assignments = [assignment for block in blocks.values() for assignment in block.assignments]
        counts = Counter(assignment.local for assignment in assignments)
        # The parameters of loops and join points. Any other local keeps its value.
        self.changing = {local for local, count in counts.items() if count > 1}
        self.definitions = {
            assignment.local: assignment
            for assignment in assignments
            if counts[assignment.local] == 1
        }
        self.closure = self._own_closure()
        self.captured: dict[str, int] = {}  # Each free variable's offset from the tagged closure.
        self.is_loadable: set[str] = set()  # The locals that can be read from their object at will.
        self.copies: dict[str, list[str]] = defaultdict(list)
        self.results: dict[tuple[object, ...], list[str]] = defaultdict(list)
        for local, assignment in self.definitions.items():
            if assignment.source is CmmOperand.COPY:
                self.copies[assignment.name].append(local)
            elif assignment.source is CmmOperand.OPERATION:
                self.results[(assignment.name, *assignment.operands)].append(local)
            elif assignment.source is CmmOperand.LOAD:
                self.results[assignment.name, assignment.number].append(local)
                if assignment.name == self.closure:
                    self.captured[local] = assignment.number
                if assignment.name == self.closure or local in fields:
                    self.is_loadable.add(local)
        self._defined_before = self._find_defined()
        self.run_from = cache(self._run_from)
        self.defined_in = cache(self._defined_in)

    def _own_closure(self) -> str:
        """Return the local that holds the procedure's own closure; empty if there is none."""
        for assignment in self._blocks[self.entry].assignments:
            if assignment.source is CmmOperand.REGISTER and assignment.name == "R1":
                return assignment.local
        return ""

    def _find_defined(self) -> dict[str, frozenset[str]]:
        """Return the locals that every path to each block has assigned."""
        defined, pending = {self.entry: frozenset(self.captured)}, [self.entry]
        while pending:
            label = pending.pop()
            block = self._blocks[label]
            after = defined[label].union(assignment.local for assignment in block.assignments)
            for successor in block.successors:
                known = defined.get(successor)
                if successor in self._blocks and (known is None or not known <= after):
                    defined[successor] = after if known is None else known & after
                    pending.append(successor)
        return defined

    def _run_from(self, label: str) -> list[str]:
        """Return the Cmm blocks that are sure to be part of a block of the final code."""
        run = [label] if label in self._blocks else []
        while run:
            block = self._blocks[run[-1]]
            is_unchecked = block.checks_stack and block.successors[-1] not in self._labels
            if block.is_call or not (len(block.successors) == 1 or is_unchecked):
                break
            following = block.successors[-1]
            if following in self._labels or following in run or following not in self._blocks:
                break
            run.append(following)
        return run

    def assignments_in(self, labels: list[str]) -> Iterator[Assignment]:
        return (assignment for label in labels for assignment in self._blocks[label].assignments)

    def _defined_in(self, label: str) -> frozenset[str]:
        assigned = (assignment.local for assignment in self.assignments_in(self.run_from(label)))
        return self._defined_before.get(label, frozenset()).union(assigned)

    def path(self, start: str, goal: str) -> list[str] | None:
        """Return the Cmm blocks between a final block's run and another; None if unsure."""
        paths: list[list[str]] = []
        pending = [self.run_from(start)[-1:]] if start in self._blocks else []
        for path in pending:
            for successor in dict.fromkeys(self._blocks[path[-1]].successors):
                if successor == goal:
                    paths.append(path[1:])
                elif (
                    successor in self._blocks
                    and successor not in self._labels
                    and successor not in path
                ):
                    pending.append([*path, successor])
            if len(pending) > _MAX_PATHS:
                return None
        changes = [
            [change for change in self.assignments_in(path) if change.local in self.changing]
            for path in paths
        ]
        return paths[0] if paths and all(other == changes[0] for other in changes) else None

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
        """`labels` are those of the final code, and `fields` the locals that cannot change."""
        self.procedure = procedure
        self._blocks = blocks = procedure.blocks
        self._labels = labels
        self.entry = next(iter(blocks))
        assignments = [each for block in blocks.values() for each in block.assignments]
        counts = Counter(each.local for each in assignments)
        # The parameters of loops and join points. Any other local keeps its value.
        self.changing = {local for local, count in counts.items() if count > 1}
        self.definitions = {each.local: each for each in assignments if counts[each.local] == 1}
        self.closure = self._own_closure()
        self.captured: dict[str, int] = {}  # By their offsets from the tagged closure.
        self.is_loadable: set[str] = set()  # The locals that can be read from their object at will.
        self.copies: dict[str, list[str]] = defaultdict(list)
        self.results: dict[tuple[object, ...], list[str]] = defaultdict(list)
        for local, each in self.definitions.items():
            if each.source is CmmOperand.COPY:
                self.copies[each.name].append(local)
            elif each.source is CmmOperand.OPERATION:
                self.results[(each.name, *each.operands)].append(local)
            elif each.source is CmmOperand.LOAD:
                self.results[each.name, each.number].append(local)
                if each.name == self.closure:
                    self.captured[local] = each.number
                if each.name == self.closure or local in fields:
                    self.is_loadable.add(local)
        self._defined_before = self._find_defined()
        self.run_from = cache(self._run_from)
        self.defined_in = cache(self._defined_in)

    def _own_closure(self) -> str:
        first = self._blocks[self.entry].assignments
        own = (each for each in first if each.source is CmmOperand.REGISTER and each.name == "R1")
        return next((each.local for each in own), "")

    def _find_defined(self) -> dict[str, frozenset[str]]:
        """Return the locals that every path to each block has assigned."""
        found, pending = {self.entry: frozenset(self.captured)}, [self.entry]
        while pending:
            block = self._blocks[label := pending.pop()]
            after = found[label].union(each.local for each in block.assignments)
            for successor in block.successors:
                if successor in self._blocks and not after >= found.get(successor, after | {""}):
                    found[successor] = after & found.get(successor, after)
                    pending.append(successor)
        return found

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
        return (each for label in labels for each in self._blocks[label].assignments)

    def _defined_in(self, label: str) -> frozenset[str]:
        own = (each.local for each in self.assignments_in(self.run_from(label)))
        return self._defined_before.get(label, frozenset()).union(own)

    def path(self, start: str, goal: str) -> list[str] | None:
        """Return the Cmm blocks between a final block's run and another; None if unsure."""
        found: list[list[str]] = []
        pending = [self.run_from(start)[-1:]] if start in self._blocks else []
        for path in pending:
            for successor in dict.fromkeys(self._blocks[path[-1]].successors):
                if successor == goal:
                    found.append(path[1:])
                elif (
                    successor in self._blocks
                    and successor not in self._labels
                    and successor not in path
                ):
                    pending.append([*path, successor])
            if len(pending) > _MAX_PATHS:
                return None
        changes = [
            [each for each in self.assignments_in(path) if each.local in self.changing]
            for path in found
        ]
        return found[0] if found and all(each == changes[0] for each in changes) else None

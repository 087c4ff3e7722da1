"""The paths through one procedure, to find a point that all paths to some code go through."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping

from gdb_ext.arch.x86_64 import decoder as x86


class FlowGraph:
    def __init__(self, code: bytes, start: int, returns: Mapping[int, int]) -> None:
        """Follow code from its start. `returns` has each return label, by where it is pushed."""
        self._start = start
        self._successors: dict[int, list[int]] = {}
        pending = [(start, 0)]
        while pending:
            address, label = pending.pop()
            shape = x86.try_decode_cached(code, address - start) if address >= start else None
            if shape is None or address in self._successors:
                continue
            # The search for labels gives an address within the instruction's first bytes.
            label = returns.get(address) or returns.get(address + 1) or label
            following = (
                [address + shape.size] if shape.flow in (x86.NEXT, x86.CALL, x86.BRANCH) else []
            )
            if shape.flow in (x86.JUMP, x86.BRANCH):
                following.append(start + shape.target(code, address - start))
            following = [each for each in following if 0 <= each - start < len(code)]
            if not following and label:
                following = [label]
            self._successors[address] = following
            pending += [(each, 0 if each == label else label) for each in following]
        self._dominators = self._find_dominators()

    def common_dominator(self, addresses: Iterable[int]) -> int:
        """Return the last instruction on every path to each address; zero if one is not reached."""
        instructions = list(addresses)
        if any(each not in self._dominators for each in instructions):
            return 0
        found = instructions[0]
        for each in instructions[1:]:
            found = self._meet(found, each, self._dominators)
        return found

    def _find_dominators(self) -> dict[int, int]:
        """Return each instruction's nearest dominator, as Cooper, Harvey and Kennedy do."""
        order = self._reverse_postorder()
        self._rank = {address: number for number, address in enumerate(order)}
        predecessors = defaultdict(list)
        for address in order:
            for each in self._successors[address]:
                predecessors[each].append(address)
        dominators, has_changed = {self._start: self._start}, True
        while has_changed:
            has_changed = False
            for address in order[1:]:
                found, *others = (each for each in predecessors[address] if each in dominators)
                for each in others:
                    found = self._meet(found, each, dominators)
                has_changed |= dominators.get(address) != found
                dominators[address] = found
        return dominators

    def _meet(self, first: int, second: int, dominators: dict[int, int]) -> int:
        while first != second:
            if self._rank[first] > self._rank[second]:
                first = dominators[first]
            else:
                second = dominators[second]
        return first

    def _reverse_postorder(self) -> list[int]:
        order: list[int] = []
        seen = {self._start}
        path = [(self._start, iter(self._successors[self._start]))] if self._successors else []
        while path:
            address, remaining = path[-1]
            following = next(
                (each for each in remaining if each in self._successors and each not in seen), None
            )
            if following is None:
                order.append(address)
                path.pop()
            else:
                seen.add(following)
                path.append((following, iter(self._successors[following])))
        return order[::-1]

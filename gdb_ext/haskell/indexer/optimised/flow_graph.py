"""The paths through one procedure, to find a point that all paths to some code go through."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping


class FlowGraph:
    def __init__(self, entry: int, successors: Mapping[int, list[int]]) -> None:
        """`successors` has the addresses that may run after each instruction."""
        self._entry = entry
        self._successors = successors
        order = self._reverse_postorder()
        self._rank = {address: number for number, address in enumerate(order)}
        self._dominators = {entry: entry}  # The immediate dominator of each instruction.
        self._find_dominators(order)

    def common_dominator(self, addresses: Iterable[int]) -> int:
        """Return the last instruction on every path to each address; zero if one is not reached."""
        instructions = list(addresses)
        if any(address not in self._dominators for address in instructions):
            return 0
        return self._meet(instructions)

    def _find_dominators(self, order: list[int]) -> None:
        """Fill in the dominators, by the algorithm of Cooper, Harvey and Kennedy."""
        predecessors = defaultdict(list)
        for address in order:
            for successor in self._successors[address]:
                predecessors[successor].append(address)
        dominators, has_changed = self._dominators, True
        while has_changed:
            has_changed = False
            for address in order[1:]:
                reached = [before for before in predecessors[address] if before in dominators]
                dominator = self._meet(reached)
                has_changed |= dominators.get(address) != dominator
                dominators[address] = dominator

    def _meet(self, addresses: list[int]) -> int:
        common = addresses[0]
        for other in addresses[1:]:
            while common != other:
                if self._rank[common] > self._rank[other]:
                    common = self._dominators[common]
                else:
                    other = self._dominators[other]
        return common

    def _reverse_postorder(self) -> list[int]:
        successors = self._successors
        if not successors:
            return []
        order, seen = [], {self._entry}
        path = [(self._entry, iter(successors[self._entry]))]
        while path:
            address, remaining = path[-1]
            for successor in remaining:
                if successor in successors and successor not in seen:
                    seen.add(successor)
                    path.append((successor, iter(successors[successor])))
                    break
            else:
                order.append(address)
                path.pop()
        return order[::-1]

"""Finds where a function calls itself in tail position.

MLton makes such a call a jump that does not pass the function's mark. So a breakpoint on the
function's start would never fire in a service's main loop. The jump does lead to one of the
function's clauses, which is otherwise reached only from its start.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache

from gdb_ext.sml.x86_64.dataflow import DataFlow

_MAX_INSTRUCTIONS = 500


def self_calls(flow: DataFlow, function: int, starts: set[int], clauses: set[int]) -> set[int]:
    """Return the jumps back into a function, given the marks of its start and its clauses."""

    def is_open(at: int) -> bool:
        return flow.marks.get(at, function) == function

    opening = _reachable(starts, lambda at: flow.successors(at) if is_open(at) else ())
    if not opening:
        return set()
    inside = set(filter(is_open, opening))
    predecessors, between = cache(flow.predecessors), inside - starts
    head = _reachable(clauses & opening, lambda at: between.intersection(predecessors(at)))
    jumps = {earlier for at in head - starts for earlier in predecessors(at)} - inside
    # A C compiler may copy the top of a loop to its bottom, and the clause's mark with it.
    return jumps | clauses - opening


def _reachable(starts: set[int], neighbours: Callable[[int], Iterable[int]]) -> set[int]:
    """Return all that `starts` lead to.

    If that is too much, return nothing: a part would give false edges.
    """
    seen, pending = set(starts), list(starts)
    while pending:
        if len(seen) > _MAX_INSTRUCTIONS:
            return set()
        for neighbour in neighbours(pending.pop()):
            if neighbour not in seen:
                seen.add(neighbour)
                pending.append(neighbour)
    return seen

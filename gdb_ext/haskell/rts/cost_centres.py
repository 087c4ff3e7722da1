"""The cost-centre stack that a profiling build keeps for each thread."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from gdb_ext.haskell.rts import layout
from gdb_ext.model.memory import Memory
from gdb_ext.text import decode

_MAX_DEPTH = 10_000  # The runtime cuts recursion short, so a real stack is far less deep.
_MAX_TEXT = 1000


class CostCentre(NamedTuple):
    label: str
    module: str
    span: str


def cost_centres(memory: Memory, stack: int) -> Iterator[CostCentre]:
    """Yield the centres of a stack, innermost first, without the runtime's centre at the root."""
    for _ in range(_MAX_DEPTH):
        parent = memory.word(stack + layout.COST_STACK_PARENT) if stack else 0
        if not parent:
            return
        centre = memory.word(stack + layout.COST_STACK_CENTRE)
        texts = memory.words(centre + layout.COST_CENTRE_TEXTS, len(CostCentre._fields))
        yield CostCentre(*(decode(memory.c_string(text, _MAX_TEXT)) for text in texts))
        stack = parent

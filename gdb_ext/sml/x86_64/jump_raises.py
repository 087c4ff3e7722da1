"""The raises that the amd64 generator compiled to a plain jump.

When a raise is inlined into the function that handles it, nothing in its own code says that it is
one. But its path joins the path by which a callee's exception enters the same handler.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator

from gdb_ext.arch.x86_64 import decoder as x86
from gdb_ext.sml.index_schema import JumpRaise
from gdb_ext.sml.rts.layout import MltonFrameKind
from gdb_ext.sml.x86_64.dataflow import DataFlow
from gdb_ext.sml.x86_64.raise_sites import EXCLUSIVE_OR, FIRST_SLOT, LONGEST_RAISE, only_goes_on

_NO_OPERATION = (0x90, x86.ESCAPE + 0x1F)
_SETS_VALUE = (x86.LEA, x86.LOAD_CONSTANT, x86.STORE_CONSTANT, *EXCLUSIVE_OR)
_MAX_TESTS = 200  # The instructions in which a handler tests for its constructors.


def jump_raises_in(flow: DataFlow) -> Iterator[JumpRaise]:
    """Yield each jump to a handler that uses its exception, and that some call has too."""
    start, frames = flow.code.start, flow.tables.frames
    handlers = {
        point.word - start
        for point in flow.returns.values()
        if frames[point.frame].kind == MltonFrameKind.HANDLER and point.word - start in flow.shapes
    }
    holders: dict[int, int] = {}
    for handler in sorted(handlers):
        holders.update(_before_use(flow, handler))
    entries = handlers | holders.keys()
    for join, holder in holders.items():
        for before in flow.predecessors(join):
            if only_goes_on(flow, before):
                for site in _starts(flow, before, entries, LONGEST_RAISE):
                    passes_on = _follows_tests(flow, site, entries)
                    yield JumpRaise(start + site, start + join, holder, passes_on)


def _before_use(flow: DataFlow, at: int) -> Iterator[tuple[int, int]]:
    """Yield a handler's instructions from the load of its exception to the first use of that.

    Each comes with the register or slot that holds the exception. Any path that joins these must
    bring an exception too, whereas a later one may be the normal way on.
    """
    code = flow.code.bytes
    moved = 0  # What has been added to rbp. The exception arrives where rbp points at first.
    holder, is_loaded = FIRST_SLOT, False
    for _ in range(LONGEST_RAISE):
        if is_loaded:
            yield at, holder
        shape = flow.shapes[at]
        if not only_goes_on(flow, at) or _enters_source(flow, at):
            return
        operand = shape.direct
        if shape.base == x86.RBP and shape.displacement(code, at) >= 0:
            operand = FIRST_SLOT + shape.displacement(code, at)
        added = shape.added_constant(code, at) if shape.direct == x86.RBP else None
        if added is not None and not is_loaded:
            moved += added
            holder = FIRST_SLOT - moved
        elif shape.opcode in (x86.LOAD, x86.STORE):
            source, target = operand, shape.register
            if shape.opcode == x86.STORE:
                source, target = target, source
            if source == holder and target != x86.NO_REGISTER:
                holder, is_loaded = target, True
            elif holder in (source, target, shape.base):
                return
        elif shape.opcode in _SETS_VALUE:
            if holder in (operand, x86.written_register(shape), shape.base):
                return
        elif shape.flow != x86.JUMP and shape.opcode not in _NO_OPERATION:
            return
        if not (following := flow.successors(at)):
            return
        at = following[0]


def _enters_source(flow: DataFlow, at: int) -> bool:
    nests = flow.tables.nests
    return at in flow.marks and bool(nests.entered(flow.before[at].nest, flow.marks[at]))


def _starts(flow: DataFlow, at: int, entries: Collection[int], reach: int) -> Iterator[int]:
    """Yield where each path to an instruction has its last mark, or else its last choice."""
    if at in entries:
        return
    earlier = flow.predecessors(at)
    is_straight = earlier and all(only_goes_on(flow, before) for before in earlier)
    if at in flow.marks or not is_straight or not reach:
        yield at
        return
    for before in earlier:
        yield from _starts(flow, before, entries, (reach - 1) // len(earlier))


def _follows_tests(flow: DataFlow, site: int, entries: Collection[int]) -> bool:
    """Return whether only a handler's tests lie before a raise, which then passes on its value."""
    pending, seen = [site], {site}
    while pending and len(seen) < _MAX_TESTS:
        for before in flow.predecessors(pending.pop()):
            if before in entries:
                return True
            if before not in seen and before not in flow.calls and not _enters_source(flow, before):
                seen.add(before)
                pending.append(before)
    return False

"""Puts together a procedure's line ranges, from its blocks, its calls and its inlined calls."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from operator import itemgetter

from gdb_ext.binary.dwarf_lines import COLUMN_BITS, Position
from gdb_ext.haskell.indexer.block_names import Namer
from gdb_ext.haskell.indexer.blocks import Block, ProcedureTree, Unit
from gdb_ext.haskell.indexer.line_ranges.calls import Calls, CallSite
from gdb_ext.index.builder import LineRange
from gdb_ext.index.schema import FOR_STEP


class LineRangeFinder:
    def __init__(self, unit: Unit, namer: Namer, calls: Calls) -> None:
        self.unplaced: list[int] = []  # The return addresses of calls whose line is unknown.
        # For the statements that have no block: where each makes its call.
        self.stops: list[tuple[int, Position, int]] = []
        self._unit = unit
        self._code = unit.code
        self._namer = namer
        self._calls = calls
        self._attribution = calls.attribution
        self._source = calls.source

    def line_ranges(
        self, procedure: ProcedureTree, allocations: list[LineRange]
    ) -> list[LineRange]:
        entry, attribution = procedure.blocks[0], self._attribution
        # A wrapper has no position of its own, and stands for the head of its function.
        shown = entry.position
        if not shown and procedure.is_function:
            shown = self._namer.heads.get(entry.name, 0)
        first = [(procedure.entry - 1, entry.name, shown, 0)]
        if len(procedure.blocks) == 1 and not allocations and not procedure.return_points:
            return first
        if procedure.return_points and attribution.outlasts_position(entry):
            # As the caller of inlined code, the byte before the entry stands for all of it.
            first = [
                attribution.anywhere_in(entry, procedure.entry - 1),
                attribution.line_range(entry, procedure.entry),
            ]
        calls = list(self._calls.of_procedure(procedure))
        line_ranges = _latest(
            *first, *self._of_blocks(procedure), *self._of_returns(procedure, calls)
        )
        line_ranges = _latest(*line_ranges, *allocations)
        callers: list[LineRange] = []
        calls = [
            call._replace(
                line_range=self._with_caller(procedure, call.line_range, call.jump, callers)
            )
            for call in calls
        ]
        line_ranges = _latest(*line_ranges, *self._of_statements(procedure, calls, line_ranges))
        line_ranges = _latest(*line_ranges, *self._of_starts(procedure, line_ranges, callers))
        resumed = [
            (caller[0] + 1, *_line_range_at(line_ranges, caller[0] + 1)[1:]) for caller in callers
        ]
        returning = (call.line_range for call in calls if call.returns_to)
        self.unplaced += (call.returns_to for call in calls if self._is_unplaced(procedure, call))
        merged = first[:1]
        for line_range in _latest(*line_ranges, *resumed, *callers, *returning):
            if line_range[0] < procedure.end and line_range[1:] != merged[-1][1:]:
                merged.append(line_range)
        return merged

    def _of_blocks(self, procedure: ProcedureTree) -> Iterator[LineRange]:
        """Yield a line range for each block. The last one for an address counts."""
        attribution, blocks = (
            self._attribution,
            [block for block in procedure.blocks[1:] if not block.inlined_at],
        )
        for block in blocks:
            yield self._within(block, block.low)
        # A block's own position is sure to hold at its first instruction, where it is stopped at.
        for block in blocks:
            if block.scope is block and attribution.owner(block) is not block:
                first = self._code.after_checks(block.low, procedure.entry, procedure.end)
                if end := attribution.after_start(block):
                    yield self._within(block, end)
                yield from (
                    attribution.line_range(block, address) for address in (block.low, first)
                )

    def _within(self, block: Block, address: int) -> LineRange:
        """Return the line range of a block's code, which in an action may be a later statement."""
        owner, procedure = self._attribution.owner(block), block.owner
        is_stale = owner is not block or procedure.last_return(address) > block.scope.low
        if is_stale and procedure.is_function and self._source.is_followed(owner):
            return self._attribution.enclosing(block, address)
        return self._attribution.line_range(owner, address)

    def _of_returns(self, procedure: ProcedureTree, calls: list[CallSite]) -> Iterator[LineRange]:
        """Yield the line ranges of the code that calls return to, where that starts no expression.

        The first instruction there is still in the call's line, as it is in C.
        """
        for call in calls:
            label = call.returns_to
            block = procedure.block_at(label)
            if label and block.scope.low != label:
                line_range = self._within(block, label)
                after = self._code.following_instruction(label, procedure.end)
                if call.is_placed and after and procedure.block_at(after) is block:
                    yield label, *call.line_range[1:]
                    yield after, *line_range[1:]
                else:
                    yield line_range

    def _of_statements(
        self, procedure: ProcedureTree, calls: list[CallSite], line_ranges: list[LineRange]
    ) -> Iterator[LineRange]:
        """Add a stop and yield a line range for each call that is its statement's only sign."""
        if not procedure.is_function:
            return
        for jump, _, (_, name, packed, caller), is_placed in calls:
            if jump and is_placed and self._namer.is_in_effect(packed):
                has_returned = self._source.is_plain_return(procedure.block_at(jump).position)
                if _has_just_started_another(procedure, jump, name) and not has_returned:
                    continue
                if self._unit.is_detour(procedure, jump):
                    continue
                around = _line_range_at(line_ranges, jump)
                if around[2] >> COLUMN_BITS != packed >> COLUMN_BITS and around[0] != jump:
                    self.stops.append((jump, packed, FOR_STEP))
                    yield jump, name, packed, caller
                    after = jump + self._code.jump_size
                    yield after, *_line_range_at(line_ranges, after)[1:]

    def _of_starts(
        self, procedure: ProcedureTree, line_ranges: list[LineRange], callers: list[LineRange]
    ) -> Iterator[LineRange]:
        """Yield one instruction for the start of each inlined call, and what resumes after it."""
        starts = [block for block in procedure.blocks if block.inlined_at]
        for start in starts:
            yield start.high, *_line_range_at(line_ranges, start.high)[1:]
        for start in starts:
            line_range = start.low, start.name, start.position, start.caller_pc
            is_free = all(other.high != start.low for other in starts)
            yield self._with_caller(procedure, line_range, start.low if is_free else 0, callers)

    def _with_caller(
        self,
        procedure: ProcedureTree,
        line_range: LineRange,
        instruction: int,
        callers: list[LineRange],
    ) -> LineRange:
        """Return inlined code's line range, with its caller at the line of the call if known.

        The caller's line range is added to `callers`. That range is the byte before `instruction`,
        which is never a pc.
        """
        address, name, packed, caller = line_range
        is_free = instruction > procedure.entry and instruction not in procedure.return_points
        if caller != procedure.entry or not is_free:
            return line_range
        use = self._calls.use_of(procedure, name)
        if not use:
            return line_range
        callers.append((instruction - 1, procedure.blocks[0].name, use, 0))
        return address, name, packed, instruction

    def _is_unplaced(self, procedure: ProcedureTree, call: CallSite) -> bool:
        """Return whether a call may be on another line than its line range."""
        if call.is_placed:
            return False
        _, name, packed, _ = call.line_range
        # A value that was inlined may have been computed already, even if it is on one line.
        is_inlined_value = name not in (procedure.blocks[0].name, self._namer.function_at(packed))
        return is_inlined_value or self._source.has_more_lines(packed)


def _has_just_started_another(procedure: ProcedureTree, jump: int, name: str) -> bool:
    """Return whether an inlined function starts before a call, and so may be what makes it."""
    since = procedure.last_return(jump)
    starts = [
        block for block in procedure.blocks if block.inlined_at and since <= block.low <= jump
    ]
    return bool(starts) and all(start.name != name for start in starts)


def _latest(*line_ranges: LineRange) -> list[LineRange]:
    """Return line ranges in order of address, with only the last of those that share one."""
    return sorted({line_range[0]: line_range for line_range in line_ranges}.values())


def _line_range_at(line_ranges: list[LineRange], address: int) -> LineRange:
    return line_ranges[bisect_right(line_ranges, address, key=itemgetter(0)) - 1]

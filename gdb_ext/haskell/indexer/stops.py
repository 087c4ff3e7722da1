"""Chooses where lines and bindings begin to run, so that a breakpoint fires once each time."""

from __future__ import annotations

from collections import defaultdict

from gdb_ext.binary.dwarf_lines import COLUMN_BITS, Position
from gdb_ext.haskell.indexer.block_names import Namer
from gdb_ext.haskell.indexer.blocks import Block, ProcedureTree, Unit
from gdb_ext.haskell.names import demangle
from gdb_ext.index.schema import FOR_BREAK, FOR_STEP

_BOTH = FOR_BREAK | FOR_STEP
_NOTHING: frozenset[int] = frozenset()


class StopFinder:
    """Finds the blocks at which a line, or a binding, appears that no enclosing block has."""

    def __init__(self, unit: Unit, namer: Namer) -> None:
        self.stops: set[tuple[int, Position, int]] = set()
        self.targets: dict[str, list[int]] = {}
        # Stops at allocations: the allocating block, the address, and the allocated block.
        self.allocations: list[tuple[Block, int, Block]] = []
        self._code = unit.code
        self._namer = namer
        self._heads = namer.heads
        self._has_source = namer.has_source
        self._line_starts: dict[int, list[Block]] = defaultdict(list)
        self._noted: dict[int, list[tuple[Block, Position]]] = defaultdict(list)
        self._binding_starts: dict[str, list[Block]] = defaultdict(list)
        self._find_starts(unit)
        self.entered = self._choose_targets()
        for line in self._line_starts.keys() | self._noted.keys():
            self._choose_stops(self._line_starts.get(line, []), self._noted.get(line, []))

    def _find_starts(self, unit: Unit) -> None:
        enclosing: dict[Block | None, frozenset[int | str]] = {None: _NOTHING}
        placed = {
            block.position >> COLUMN_BITS
            for procedure in unit.procedures
            for block in procedure.blocks
        }
        for procedure in unit.parents_first:
            sequels = self._sequels(unit, procedure)
            for block in procedure.blocks:
                seen = enclosing[block] = enclosing[block.parent]
                if not block.is_entry and self._is_detour(unit, block):
                    continue
                line = block.position >> COLUMN_BITS
                if (procedure.resumes_caller and block.is_entry) or block in sequels:
                    seen = seen | {line, block.name}
                if line and line not in seen:
                    self._line_starts[line].append(block)
                    seen = seen | {line}
                elif line and _is_lambda(block):
                    self._add(block, FOR_STEP)
                for copy in block.copies:
                    self.stops.add((self._address(block), copy, FOR_BREAK))
                if line and (block.name not in seen or block.inlined_at):
                    self._binding_starts[block.name].append(block)
                    seen = seen | {block.name}
                for note in block.notes:
                    if note >> COLUMN_BITS not in seen and note >> COLUMN_BITS not in placed:
                        self._noted[note >> COLUMN_BITS].append((block, note))
                        seen = seen | {note >> COLUMN_BITS}
                enclosing[block] = seen

    def _sequels(self, unit: Unit, procedure: ProcedureTree) -> set[Block]:
        """Return the blocks that only carry on from a sibling at the same position.

        GHC nests the blocks of an expression in its first. If that one is merged away, the rest
        become siblings, such as a call and its return point, and each looks like a start. Each
        inlined copy of a line has its own first block, and so keeps its own start.
        """
        groups: dict[tuple[int, Position], list[Block]] = defaultdict(list)
        for block in procedure.blocks:
            if block.lost_parent and block.parent and block.parent.position != block.position:
                groups[block.lost_parent, block.position].append(block)
        repeated = [
            group
            for group in groups.values()
            if len(group) > 1 and len(set(map(self._address, group))) > 1
        ]
        if not repeated:
            return set()
        sources = _sources(unit, procedure, {block.low for group in repeated for block in group})
        return {
            block
            for group in repeated
            for block in group
            if (earlier := sources[block.low] - {block}) and earlier.issubset(group)
        }

    def _is_detour(self, unit: Unit, block: Block) -> bool:
        procedure = block.owner
        # A detour may run straight on through its check, and then the stop is beyond it.
        is_begun = unit.is_detour(procedure, block.low)
        return is_begun and unit.is_detour(procedure, self._address(block))

    def _address(self, block: Block) -> int:
        if block.inlined_at:
            return block.low
        return self._code.after_checks(block.low, block.owner.entry, block.owner.end)

    def _choose_targets(self) -> set[Block]:
        """Fill in `targets`. Returns the blocks at which bindings are entered."""
        entered = set()
        for name, starts in self._binding_starts.items():
            blocks = self._in_time(name, starts)
            chosen = _inner_starts([block for block in blocks if block.parent])
            if outer := [block for block in blocks if not block.parent]:
                first = min(block.position for block in outer)
                if first == self._heads.get(name, first) or not chosen:
                    chosen += _outer_starts([block for block in outer if block.position == first])
            self.targets[name] = [self._address(block) for block in chosen]
            entered.update(chosen)
        # A note at a binding's first token marks where the whole of it was inlined. The note may
        # come early, so it will not do for a function with effects.
        by_head = {
            head: name for name, head in self._heads.items() if not self._namer.first_effect(name)
        }
        for noted in self._noted.values():
            for name in {by_head[note] for _, note in noted if note in by_head}:
                blocks = [block for block, note in noted if note == self._heads[name]]
                self.targets[name] = [self._address(block) for block in self._best(blocks, entered)]
        return entered

    def _in_time(self, name: str, blocks: list[Block]) -> list[Block]:
        """Drop the blocks of a function that may run only after its first effect."""
        is_restored = any(block.inlined_at for block in blocks)
        head = self._heads.get(name)
        if all(block.position == head for block in blocks):
            return blocks
        if is_restored or self._namer.first_effect(name):
            return [block for block in blocks if block.position == head]
        return blocks

    def _choose_stops(self, blocks: list[Block], noted: list[tuple[Block, Position]]) -> None:
        if not blocks:
            kept = self._best([block for block, _ in noted], self.entered)
            for block, note in noted:
                if block in kept:
                    self.stops.add((self._address(block), note, FOR_BREAK))
            return
        # Code floated out of a binding keeps the binding's position, though it is not its start.
        chosen = self._best(blocks, self.entered)
        taken = {block.position for block in chosen}
        siblings: dict[tuple[Block | None, int], list[Block]] = defaultdict(list)
        for block in blocks:
            if block not in chosen:
                if block.position not in taken:
                    self._add(block, FOR_STEP)
            elif block.is_entry and block.parent and not self._is_head(block):
                siblings[block.parent, block.owner.allocation].append(block)
            else:
                self._add(block, _BOTH)
        for group in siblings.values():
            if len(group) > 1:
                self._stop_at_allocation(group)
            for block in group:
                self._add(block, FOR_STEP if len(group) > 1 else _BOTH)

    def _is_head(self, block: Block) -> bool:
        return block.owner.is_function and self._heads.get(block.name) == block.position

    @staticmethod
    def _best(blocks: list[Block], entered: set[Block]) -> list[Block]:
        """Drop the blocks that the compiler floated to the top level, if any others remain."""
        placed = [block for block in blocks if block.parent or block in entered]
        return placed or [min(blocks, key=lambda block: block.position)]

    def _stop_at_allocation(self, thunks: list[Block]) -> None:
        """Stop where a line's thunks are allocated.

        The allocation happens once, whereas each thunk runs separately, or never.
        """
        allocator, address = thunks[0].parent, max(thunk.owner.allocated_at for thunk in thunks)
        assert allocator is not None
        leftmost = min(thunks, key=lambda block: block.position)
        self.stops.add((address, leftmost.position, _BOTH))
        self.allocations.append((allocator, address, leftmost))

    def _add(self, block: Block, purpose: int) -> None:
        # The source is known, so code outside every binding is a constructor or a derived instance.
        if block.name not in self._heads and self._has_source(block.position) and not block.copies:
            purpose &= ~FOR_STEP
        if purpose:
            self.stops.add((self._address(block), block.position, purpose))


def _sources(unit: Unit, procedure: ProcedureTree, addresses: set[int]) -> dict[int, set[Block]]:
    """Return the blocks that lead straight to each address: by a jump, a return or running on."""
    returns = {unit.stores[label][0]: label for label in procedure.return_points}
    sources: dict[int, set[Block]] = {address: set() for address in addresses}
    for source, targets in unit.code.successors(procedure.entry, procedure.end, returns).items():
        for target in addresses.intersection(targets):
            if not unit.is_detour(procedure, source):
                sources[target].add(procedure.block_at(source))
    return sources


def _is_lambda(block: Block) -> bool:
    """Return whether a block is a function on its parent's line.

    The rest of a do block does not count, since it only inherits that position.
    """
    is_function = block.owner.is_function and block.is_entry
    return is_function and block.parent is not None and block.parent.position != block.position


def _inner_starts(blocks: list[Block]) -> list[Block]:
    """Return where a local or inlined binding starts: in branches, or in its first closure."""
    by_root: dict[ProcedureTree, list[Block]] = defaultdict(list)
    for block in blocks:
        by_root[block.owner.root].append(block)
    chosen = []
    for group in by_root.values():
        first = min(block.position for block in group)
        branches = [block for block in group if not block.is_entry]
        earliest = [block for block in group if block.position == first]
        chosen += branches if branches and not set(earliest).isdisjoint(branches) else earliest
    return chosen


def _outer_starts(blocks: list[Block]) -> list[Block]:
    """Return those top-level procedures at a binding's position that each call reaches once."""
    if len(blocks) == 1:
        return blocks

    def rank(block: Block) -> tuple[bool, bool]:
        return not block.owner.dwarf.is_anonymous, block.owner.is_function

    best = max(map(rank, blocks))
    blocks = [block for block in blocks if rank(block) == best]
    parsed = {block: demangle.parse_symbol(block.owner.dwarf.symbol) for block in blocks}
    workers = {symbol.name for symbol in parsed.values() if symbol}
    return [
        block for block, symbol in parsed.items() if not symbol or "$w" + symbol.name not in workers
    ]

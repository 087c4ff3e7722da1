"""A unit's code as a tree of blocks, each with its source position.

A block's parent is the block that leads to it or, at a procedure's entry, the block that allocates
the procedure's closure. So the tree follows the nesting of the source, across thunks.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable

from gdb_ext.binary.lines import COLUMN_BITS, FILE_SHIFT, LineTable, Position, position
from gdb_ext.haskell.code import Code
from gdb_ext.haskell.layout import FUNCTIONS
from gdb_ext.haskell.procedures import Procedure, RawBlock, Shapes

NO_POSITIONS: list[Position] = []


class Block:
    __slots__ = ("high", "low", "name", "notes", "owner", "parent", "position", "root")

    def __init__(self, owner: Member, low: int, high: int, at: Position) -> None:
        self.owner = owner
        self.low = low
        self.high = high
        self.position = at
        self.parent: Block | None = None
        self.root = self
        self.notes = NO_POSITIONS
        self.name = ""

    @property
    def is_entry(self) -> bool:
        return self.low == self.owner.entry


class Member:
    """A procedure and its blocks. One that is all at one position is a single block."""

    __slots__ = ("blocks", "by_offset", "end", "entry", "is_function", "procedure")

    def __init__(self, procedure: Procedure, is_function: bool) -> None:
        self.procedure = procedure
        self.entry = procedure.entry
        self.end = procedure.end
        self.is_function = is_function
        self.blocks: list[Block] = []  # Each after its parent.
        self.by_offset: dict[int, Block] = {}


class Unit:
    def __init__(
        self,
        data: bytes,
        shapes: Shapes,
        procedures: list[Procedure],
        table: LineTable,
        file_number: Callable[[str], int],
        code: Code,
    ) -> None:
        self.code = code
        self._data = data
        self._shapes = shapes
        self._file_number = file_number
        self._read_rows(table)
        self._unlisted = self._lines_only_in_notes(procedures)
        self.members = [self._member(procedure) for procedure in procedures]
        self.parents_first = self._link()

    def _read_rows(self, table: LineTable) -> None:
        renumbered = {}
        for packed in set(table.positions) - {0}:
            file = self._file_number(table.files[packed >> FILE_SHIFT])
            renumbered[packed] = file << FILE_SHIFT | packed & (1 << FILE_SHIFT) - 1
        rows = zip(table.addresses, table.positions, strict=True)
        self._rows = {address: renumbered[packed] for address, packed in rows if packed}
        self._addresses = sorted(self._rows)
        self._positions = [self._rows[address] for address in self._addresses]

    def _lines_only_in_notes(self, procedures: list[Procedure]) -> set[tuple[str, int]]:
        if not procedures:
            return set()
        start = min(procedure.offset for procedure in procedures)
        end = max(procedure.end_at for procedure in procedures)
        listed = {packed >> COLUMN_BITS for packed in self._positions}
        return {
            (file, line)
            for file, line in self._shapes.note_lines(self._data, start, end)
            if position(self._file_number(file), line, 0) >> COLUMN_BITS not in listed
        }

    def _member(self, procedure: Procedure) -> Member:
        entry, end = procedure.entry, procedure.end
        member = Member(procedure, self.code.closure_type(entry) in FUNCTIONS)
        first, after = bisect_left(self._addresses, entry), bisect_left(self._addresses, end)
        at = self._rows.get(entry, 0)
        member.blocks.append(Block(member, entry, end, at))
        mixed = self._positions[first:after].count(at) != after - first
        if mixed or self._has_unlisted_line(procedure):
            raw = self._shapes.blocks(self._data, procedure)
            if len(raw) > 1 or not mixed:
                self._add_blocks(member, raw)
            else:
                self._add_rows(member, first, after)
        return member

    def _has_unlisted_line(self, procedure: Procedure) -> bool:
        return bool(self._unlisted) and not self._unlisted.isdisjoint(
            self._shapes.note_lines(self._data, procedure.offset, procedure.end_at)
        )

    def _add_blocks(self, member: Member, raw: list[RawBlock]) -> None:
        entry = member.blocks[0]
        member.by_offset[raw[0].offset] = entry
        for offset, parent_at, low, high, notes in raw:
            low += low % 8 == 7 and low not in self._rows
            block = member.by_offset.get(parent_at, entry)
            if member.entry < low < member.end:
                parent, block = block, Block(member, low, high, self._rows.get(low, block.position))
                block.parent = parent
                member.blocks.append(block)
                entry.high = min(entry.high, low)
            member.by_offset[offset] = block
            # The entry's notes are not written, but the other blocks of its scope repeat them.
            if block.parent is entry and block.position == entry.position:
                block = entry
            for note in notes:
                if (note.file, note.line) in self._unlisted:
                    at = position(self._file_number(note.file), note.line, note.column)
                    block.notes = [*block.notes, at]

    def _add_rows(self, member: Member, first: int, after: int) -> None:
        """With -g1 there are no blocks. A row then hangs from the first one at its position."""
        entry = member.blocks[0]
        earliest = {entry.position: entry}
        for address in self._addresses[first:after]:
            if address != member.entry:
                member.blocks[-1].high = address
                block = Block(member, address, member.end, self._rows[address])
                block.parent = earliest.get(block.position, entry)
                earliest.setdefault(block.position, block)
                member.blocks.append(block)

    def _link(self) -> list[Member]:
        """Hang each procedure from the block that allocates it, which GHC writes later."""
        members = sorted(self.members, key=lambda member: member.procedure.offset)
        offsets = [member.procedure.offset for member in members]
        members_last_first = members[::-1]
        for member in members_last_first:
            procedure, entry = member.procedure, member.blocks[0]
            if procedure.parent_at >= procedure.end_at:
                host = members[bisect_right(offsets, procedure.parent_at) - 1]
                if procedure.parent_at < host.procedure.end_at:
                    entry.parent = host.by_offset.get(procedure.parent_at, host.blocks[0])
                    for block in member.blocks:
                        block.root = entry.parent.root
                    continue
            for block in member.blocks:
                block.root = entry
        return members_last_first

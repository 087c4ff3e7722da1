"""A unit's code as a tree of blocks, each with its source position.

A block's parent is the block that leads to it or, at a procedure's entry, the block that allocates
the procedure's closure. So the tree follows the nesting of the source, across thunks.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Container

from gdb_ext.binary.dwarf_lines import COLUMN_BITS, FILE_SHIFT, LineTable, Position, position
from gdb_ext.errors import BadDataError
from gdb_ext.haskell.backend import backend_for
from gdb_ext.haskell.machine_code import Code
from gdb_ext.haskell.readers.dwarf_procedures import Procedure, RawBlock, Shapes
from gdb_ext.haskell.rts.layout import FRAMES, FUNCTIONS, TAG_MASK

_NO_NOTES: list[Position] = []


class Block:
    __slots__ = (
        "caller_pc",
        "copies",
        "high",
        "inlined_at",
        "is_entry",
        "lost_parent",
        "low",
        "name",
        "notes",
        "owner",
        "parent",
        "position",
    )

    def __init__(
        self, owner: ProcedureTree, low: int, high: int, at: Position, parent: Block | None = None
    ) -> None:
        self.owner = owner
        self.low = low
        self.high = high
        self.position = at
        self.parent = parent
        self.is_entry = not owner.blocks
        self.lost_parent = 0  # The offset of its parent in the debug data, if that has no code.
        self.notes = _NO_NOTES  # Positions on lines that have no row of their own.
        self.copies = _NO_NOTES  # The positions of equal expressions that share this code.
        self.name = ""
        # For the start of an inlined call: the caller, and an address just past the caller's code.
        self.inlined_at: Block | None = None
        self.caller_pc = 0

    @property
    def scope(self) -> Block:
        """The block of the same procedure from which this one inherits its position, or itself."""
        block = self
        while not block.is_entry and block.parent:
            parent = block.parent
            while parent.inlined_at and parent.parent:
                parent = parent.parent
            if not block.inlined_at and parent.position != block.position:
                break
            block = parent
        return block


class ProcedureTree:
    """A procedure and its tree of blocks. If all its code has one position, there is one block."""

    __slots__ = (
        "action",
        "allocated_at",
        "allocation",
        "blocks",
        "dwarf",
        "end",
        "entry",
        "is_action",
        "is_bound",
        "is_continuation",
        "is_function",
        "is_static",
        "resumes_caller",
        "return_points",
        "root",
    )

    def __init__(self, dwarf: Procedure, is_function: bool) -> None:
        self.dwarf = dwarf
        self.entry = dwarf.entry
        self.end = dwarf.end
        self.is_function = is_function
        self.blocks: list[Block] = []  # The entry comes first, and each block after its parent.
        self.return_points: list[int] = []  # In order of address.
        self.root = self  # The top-level procedure around this one.
        self.allocated_at = 0  # The instruction that makes the procedure's closure.
        self.allocation = 0  # Closures that are made together share this number.
        self.action = 0  # For the rest of a do block: the address of the statement before.
        self.is_bound = False  # Whether this is known to be the second argument of `>>=` or `>>`.
        self.is_action = False  # Whether this is known to be the first argument.
        # Whether the code that makes the closure also starts the action that the closure waits for.
        self.is_continuation = False
        self.resumes_caller = False  # Whether this has its function's head, but starts in mid-call.
        self.is_static = False  # Whether the closure is in .data, and so is never allocated.

    def add_start(self, previous: Block, low: int, high: int, name: str, head: Position) -> Block:
        """Add the start of an inlined call. Its caller is the procedure, unless that is changed."""
        start = Block(self, low, high, head, previous)
        start.name, start.inlined_at, start.caller_pc = name, self.blocks[0], self.entry
        self.blocks.insert(self.blocks.index(previous) + 1, start)
        return start

    def last_return(self, address: int) -> int:
        """Return the last return point at or before an address, or else the entry."""
        number = bisect_right(self.return_points, address)
        return self.return_points[number - 1] if number else self.entry

    def block_at(self, address: int) -> Block:
        """Return the last block that starts by an address, passing over inlined calls' starts."""
        latest = self.blocks[0]
        for block in self.blocks:
            if latest.low < block.low <= address and not block.inlined_at:
                latest = block
        return latest


class Unit:
    """The procedures of one module, in order of address."""

    def __init__(
        self,
        data: bytes,
        shapes: Shapes,
        dwarf_procedures: list[Procedure],
        table: LineTable,
        file_number: Callable[[str], int],
        code: Code,
    ) -> None:
        self.code = code
        self._alignment = backend_for(code.arch).code_alignment
        self._data = data
        self._shapes = shapes
        self._file_number = file_number
        self._read_rows(table)
        self._noted_lines = self._read_note_lines(dwarf_procedures)
        self.has_notes = bool(self._noted_lines)
        self._unlisted = {note for note, at in self._noted_lines.items() if at not in self.lines}
        self.procedures = procedures = [self._tree_of(dwarf) for dwarf in dwarf_procedures]
        ends = {procedure.entry: procedure.end for procedure in procedures}
        self.stores = code.stores(procedures[0].entry, procedures[-1].end, ends) if ends else {}
        self._find_return_points()
        self._detours: dict[int, Container[int]] = {}

    @property
    def parents_first(self) -> list[ProcedureTree]:
        """The procedures, each after the one that allocates it.

        GHC writes them the other way round.
        """
        return self.procedures[::-1]

    def is_detour(self, procedure: ProcedureTree, address: int) -> bool:
        """Return whether an address runs because a heap check has failed.

        The runtime's timer can make any check fail, so a stop there would come and go by chance.
        """
        entry = procedure.entry
        if entry not in self._detours:
            self._detours[entry] = self.code.collector_detours(entry, procedure.end)
        return address in self._detours[entry]

    def release(self) -> None:
        """Break the cycles, so that the next unit reuses this one's memory."""
        for procedure in self.procedures:
            del procedure.blocks, procedure.root

    def _read_rows(self, table: LineTable) -> None:
        renumbered = {}
        for packed in set(table.positions) - {0}:
            listed, within_file = divmod(packed, 1 << FILE_SHIFT)
            if listed >= len(table.files):
                raise BadDataError(f"a line refers to the unknown file {listed}")
            renumbered[packed] = self._file_number(table.files[listed]) << FILE_SHIFT | within_file
        rows = zip(table.addresses, table.positions, strict=True)
        self._rows = {address: renumbered[packed] for address, packed in rows if packed}
        self._addresses = sorted(self._rows)
        self._positions = [self._rows[address] for address in self._addresses]
        self.lines = {packed >> COLUMN_BITS for packed in renumbered.values()}

    def _read_note_lines(self, procedures: list[Procedure]) -> dict[tuple[str, int], int]:
        """Return the packed file and line of each file name and line that a note has."""
        if not procedures:
            return {}
        start = min(procedure.offset for procedure in procedures)
        end = max(procedure.end_at for procedure in procedures)
        return {
            (file, line): position(number, line, 0) >> COLUMN_BITS
            for file, line in self._shapes.note_lines(self._data, start, end)
            if (number := self._file_number(file))
        }

    def _tree_of(self, dwarf: Procedure) -> ProcedureTree:
        entry, end = dwarf.entry, dwarf.end
        procedure = ProcedureTree(dwarf, self.code.closure_type(entry) in FUNCTIONS)
        first, after = bisect_left(self._addresses, entry), bisect_left(self._addresses, end)
        at = self._rows.get(entry, 0)
        procedure.blocks.append(Block(procedure, entry, end, at))
        mixed = self._positions[first:after].count(at) != after - first
        has_unlisted = bool(self._unlisted) and not self._unlisted.isdisjoint(
            self._shapes.note_lines(self._data, dwarf.offset, dwarf.end_at)
        )
        if mixed or has_unlisted:
            raw = self._shapes.blocks(self._data, dwarf, with_notes=has_unlisted)
            if len(raw) > 1 or not mixed:
                self._add_blocks(procedure, raw)
            else:
                self._add_rows(procedure, first, after)
        return procedure

    def _add_blocks(self, procedure: ProcedureTree, raw: list[RawBlock]) -> None:
        entry, rows = procedure.blocks[0], self._rows
        by_offset: dict[int, Block] = {}
        merged = {block.offset for block in raw if not block.low}
        for offset, parent_at, low, high, notes in raw:
            # A block with an info table starts a byte early.
            if (low + 1) % self._alignment == 0 and low not in rows:
                low += 1
            block = by_offset.get(parent_at, entry)
            if procedure.entry < low < procedure.end:
                block = Block(procedure, low, high, rows.get(low, block.position), block)
                block.lost_parent = parent_at if parent_at in merged else 0
                procedure.blocks.append(block)
                entry.high = min(entry.high, low)
            by_offset[offset] = block
            # GHC writes no notes for the entry block, but the rest of its scope repeats them.
            if block.parent is entry and block.position == entry.position:
                block = entry
            for note in notes:
                if (note.file, note.line) in self._unlisted:
                    at = position(self._file_number(note.file), note.line, note.column)
                    block.notes = [*block.notes, at]

    def _add_rows(self, procedure: ProcedureTree, first: int, after: int) -> None:
        """Make blocks from line rows, for -g1, which writes no blocks.

        A row becomes a child of the first row at its position.
        """
        entry = procedure.blocks[0]
        earliest = {entry.position: entry}
        for address in self._addresses[first:after]:
            if address != procedure.entry:
                procedure.blocks[-1].high = address
                at = self._rows[address]
                procedure.blocks.append(
                    Block(procedure, address, procedure.end, at, earliest.get(at, entry))
                )
                earliest.setdefault(at, procedure.blocks[-1])

    def has_note_on(self, procedure: ProcedureTree, lines: Container[int]) -> bool:
        """Return whether a procedure has a source note on one of some lines, but its own."""
        dwarf, own_line = procedure.dwarf, procedure.blocks[0].position >> COLUMN_BITS
        notes = self._shapes.note_lines(self._data, dwarf.offset, dwarf.end_at)
        noted_lines = (self._noted_lines.get(note, own_line) for note in notes)
        return any(line != own_line and line in lines for line in noted_lines)

    def notes_of(self, procedure: ProcedureTree) -> dict[Block, list[Position]]:
        """Return a procedure's source notes in order, by the scope that they are in."""
        if not self.has_notes:
            return {}
        by_scope: dict[Block, dict[Position, None]] = {}
        for raw in self._shapes.blocks(self._data, procedure.dwarf):
            if raw.low:
                notes = by_scope.setdefault(procedure.block_at(raw.low + 1).scope, {})
                for note in raw.notes:
                    notes[position(self._file_number(note.file), note.line, note.column)] = None
        return {scope: list(notes) for scope, notes in by_scope.items()}

    def _find_return_points(self) -> None:
        entries = [procedure.entry for procedure in self.procedures]
        for label in sorted(self.stores):
            is_inside = entries and entries[0] < label < self.procedures[-1].end
            if is_inside and not label % self._alignment:
                procedure = self.procedures[bisect_right(entries, label) - 1]
                if (
                    procedure.entry < label < procedure.end
                    and self.code.closure_type(label) in FRAMES
                ):
                    procedure.return_points.append(label)

    def link(self) -> None:
        """Make each procedure a child of the block that allocates its closure.

        The links are read from the code, as the debug data's own links have gaps and skip levels.
        """
        procedures, stores = self.procedures, self.stores
        entries = [procedure.entry for procedure in procedures]
        static = self._static_thunks()
        for number, procedure in reversed(list(enumerate(procedures))):
            store = stores.get(procedure.entry) or static.get(procedure.entry)
            allocator_number = bisect_right(entries, store[0]) - 1 if store else -1
            # Damaged ranges can overlap, and would otherwise make a procedure its own ancestor.
            if store and store[0] >= procedure.end and allocator_number > number:
                allocator = procedures[allocator_number]
                procedure.allocated_at, procedure.allocation = store
                procedure.is_static = procedure.entry not in stores
                procedure.blocks[0].parent = allocator.block_at(store[0])
                procedure.root = allocator.root

    def _static_thunks(self) -> dict[int, tuple[int, int]]:
        """Find the first statements of top-level actions.

        They are closures in .data. Returns the store that pushes each, by its procedure's entry.
        """
        floated = {
            procedure.entry
            for procedure in self.procedures
            if procedure.entry not in self.stores and procedure.dwarf.is_anonymous
        }
        if not floated:
            return {}
        pushes = (
            (self.code.static_closure_code(label & ~TAG_MASK), store)
            for label, store in self.stores.items()
        )
        return {code: store for code, store in pushes if code in floated}

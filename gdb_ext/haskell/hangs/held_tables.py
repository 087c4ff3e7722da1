"""Says what kinds of object a frame holds, quickly enough to be asked of every thread."""

from __future__ import annotations

from gdb_ext.haskell.rts.info_tables import InfoTable
from gdb_ext.haskell.rts.layout import TAG_MASK
from gdb_ext.haskell.rts.stack import pointer_slots
from gdb_ext.haskell.values.closure import INDIRECTIONS
from gdb_ext.haskell.values.inspector import Inspector


class HeldTables:
    def __init__(self, inspector: Inspector) -> None:
        self._inspector = inspector
        self._word = inspector.heap.memory.word
        self._slots: dict[int, list[int]] = {}  # The offsets of a frame's pointers, by its code.
        self._direct: dict[int, InfoTable] = {}  # The tables whose objects stand for no other.

    def in_frame(self, frame: int, table: InfoTable) -> list[InfoTable]:
        """Return the tables of the closures that `held_by_frame` would give."""
        inspector, word = self._inspector, self._word
        slots = self._slots.get(table.address)
        if slots is None:
            slots = self._slots[table.address] = pointer_slots(inspector.heap, 0, table)
        tables = []
        for slot in slots:
            pointer = word(frame + slot)
            held = self._direct.get(word(pointer & ~TAG_MASK))
            if held is None:
                if inspector.is_node(pointer):
                    continue
                held = inspector.closure(pointer).table
                if held.type not in INDIRECTIONS:
                    self._direct[held.address] = held
            tables.append(held)
        return tables

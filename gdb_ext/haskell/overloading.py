"""Catches the program's functions in the act of holding class dictionaries.

Code that knows which instance it uses refers to it by address. So a dictionary in a function's
stack frame, or among the free variables of one of its closures, reached it at run time.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from gdb_ext.binary.elf import SYMBOL, string_at
from gdb_ext.binary.errors import BadDataError
from gdb_ext.binary.index import Origin
from gdb_ext.haskell import names
from gdb_ext.haskell.heap import Heap
from gdb_ext.haskell.info import InfoTable, frame_bitmap
from gdb_ext.haskell.layout import CONSTRUCTORS, FUNCTIONS, THUNKS, WORD, ClosureType
from gdb_ext.haskell.stack import Run
from gdb_ext.model.image import Program
from gdb_ext.model.native import Registers

# These may be stale, so they are only a way to find closures, whose code says who owns them.
_REGISTERS = ("rbx", "r14", "rsi")
_FRAMES_EXAMINED, _FIELDS_EXAMINED, _MAX_INDIRECTIONS = 6, 12, 4
_INDIRECTIONS = (ClosureType.IND, ClosureType.IND_STATIC, ClosureType.BLACKHOLE)


class DictionaryWatch:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._owners: dict[int, str] = {}
        self._classes: dict[int, str] = {}
        self._sightings: Counter[tuple[str, str, int]] = Counter()  # Function, class, address.

    def examine(self, heap: Heap, registers: Registers, run: Run) -> None:
        """Look around the top of a paused thread's stack."""
        held: set[tuple[str, int]] = set()
        roots = {registers[name] for name in _REGISTERS if name in registers}
        for offset in run.offsets[:_FRAMES_EXAMINED]:
            pointers = list(_frame_pointers(heap, run, offset))
            roots.update(pointers)
            if owner := self._owner(run.words[offset]):
                held.update((owner, pointer) for pointer in pointers)
        for root in roots:
            address, table = _follow(heap, root)
            if table and (owner := self._owner(table.address)):
                held.update((owner, each) for each in _free_variables(heap, address, table))
        seen = set()
        for owner, pointer in held:
            address, table = _follow(heap, pointer)
            if table and table.type in CONSTRUCTORS and (name := self._class_of(table)):
                seen.add((owner, name, address if self._program.mapping_at(address) else 0))
        self._sightings.update(seen)

    def sightings(self) -> dict[str, Counter[str]]:
        """For each function, how often it was seen with each dictionary."""
        found: dict[str, Counter[str]] = defaultdict(Counter)
        for (owner, class_name, address), count in self._sightings.items():
            found[owner][self._name(class_name, address)] += count
        return found

    def _name(self, class_name: str, address: int) -> str:
        if mapping := self._program.mapping_at(address):
            table, strings = mapping.image.elf.symbol_tables()
            for name_at, _, _, _, value, _ in SYMBOL.iter_unpack(table):
                if value == address - mapping.bias:
                    symbol = names.parse_symbol(string_at(strings, name_at))
                    if symbol and symbol.name.startswith("$f" + class_name):
                        return f"{class_name} {symbol.name[2 + len(class_name) :]}"
        return class_name

    def _owner(self, code: int) -> str:
        if code not in self._owners:
            place = self._program.place(code)
            self._owners[code] = place.name if place and place.origin >= Origin.PROGRAM else ""
        return self._owners[code]

    def _class_of(self, table: InfoTable) -> str:
        if table.address not in self._classes:
            place = self._program.place(table.address)
            symbol = names.parse_symbol(place.symbol) if place else None
            is_class = symbol is not None and symbol.name.startswith("C:")
            self._classes[table.address] = symbol.name[2:] if symbol and is_class else ""
        return self._classes[table.address]


def _frame_pointers(heap: Heap, run: Run, offset: int) -> Iterator[int]:
    table = heap.tables.table(heap.memory, run.words[offset])
    if table and table.type in (ClosureType.RET_SMALL, ClosureType.UPDATE_FRAME):
        size, raw = frame_bitmap(heap.memory, table)
        slots = range(min(size, _FIELDS_EXAMINED))
        yield from (run.words[offset + 1 + slot] for slot in slots if not raw >> slot & 1)


def _free_variables(heap: Heap, address: int, table: InfoTable) -> list[int]:
    is_thunk = table.type in THUNKS
    is_static = table.type in (ClosureType.FUN_STATIC, ClosureType.THUNK_STATIC)
    if is_static or not (is_thunk or table.type in FUNCTIONS):
        return []
    start = address + heap.header + WORD * is_thunk  # A thunk has room for its result first.
    try:
        return list(heap.memory.words(start, min(table.pointers, _FIELDS_EXAMINED)))
    except BadDataError:
        return []


def _follow(heap: Heap, pointer: int) -> tuple[int, InfoTable | None]:
    try:
        for _ in range(_MAX_INDIRECTIONS):
            address, table = heap.closure(pointer)
            if table.type not in _INDIRECTIONS:
                return address, table
            pointer = heap.slot(address, 0)
    except BadDataError:
        pass
    return 0, None

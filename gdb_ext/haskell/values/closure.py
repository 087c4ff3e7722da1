"""One decoder for every kind of heap object. It reads, and never evaluates."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.names.labels import VALUE_TYPE
from gdb_ext.haskell.names.zencoding import z_encode
from gdb_ext.haskell.rts import layout
from gdb_ext.haskell.rts.info_tables import InfoTable, function_arguments
from gdb_ext.haskell.rts.layout import CONSTRUCTORS, FUNCTIONS, TAG_MASK, THUNKS, WORD, ClosureType
from gdb_ext.haskell.rts.thread_list import thread_id
from gdb_ext.haskell.values import literals
from gdb_ext.model.values import Atom, Items, Known, Limits, Node, Opaque, Value
from gdb_ext.text import printable

if TYPE_CHECKING:
    from gdb_ext.haskell.values.inspector import Inspector

MAX_FIELDS = 4096
_MAX_INDIRECTIONS = 1000
_INDIRECTIONS = (ClosureType.IND, ClosureType.IND_STATIC, ClosureType.BLACKHOLE)
_OWNERS = (ClosureType.TSO, ClosureType.BLOCKING_QUEUE)
_ARRAYS = range(ClosureType.MUT_ARR_PTRS_CLEAN, ClosureType.MUT_ARR_PTRS_FROZEN_CLEAN + 1)
_SMALL_ARRAYS = range(
    ClosureType.SMALL_MUT_ARR_PTRS_CLEAN, ClosureType.SMALL_MUT_ARR_PTRS_FROZEN_CLEAN + 1
)
_MVARS = (ClosureType.MVAR_CLEAN, ClosureType.MVAR_DIRTY)
_VARIABLES = {
    ClosureType.MUT_VAR_CLEAN: "IORef",
    ClosureType.MUT_VAR_DIRTY: "IORef",
    ClosureType.TVAR: "TVar",
}
_PLAIN = {
    ClosureType.AP_STACK: "thunk, interrupted while it ran",
    ClosureType.WHITEHOLE: "object that the runtime has locked",
    ClosureType.WEAK: "weak pointer",
    ClosureType.BCO: "interpreted code",
    ClosureType.CONTINUATION: "continuation",
    ClosureType.COMPACT_NFDATA: "compact region",
    ClosureType.STACK: "stack",
}
_MAX_ARRAY = 1 << 40


class Raw(NamedTuple):
    """A word that is no pointer, and whose type the binary does not tell."""

    word: int
    address: int = 0

    def decode(self, limits: Limits) -> Node:
        (signed,), (real,) = (
            struct.unpack(form, struct.pack("<Q", self.word)) for form in ("<q", "<d")
        )
        if 1e-100 < abs(real) < 1e100:
            return Opaque(
                f"raw {self.word:#x}, or as a Double {literals.real(real, literals.DOUBLE).text}"
            )
        return Opaque(f"raw {signed}")


class Closure:
    """A pointer to a heap object. Indirections are followed when it is first looked at."""

    type_name = VALUE_TYPE

    def __init__(self, inspector: Inspector, pointer: int) -> None:
        self.inspector = inspector
        self.heap = inspector.heap
        self.pointer = pointer

    @cached_property
    def _resolved(self) -> tuple[int, InfoTable]:
        heap = self.heap
        address, table = heap.closure(self.pointer)
        for _ in range(_MAX_INDIRECTIONS):
            if table.type not in _INDIRECTIONS:
                return address, table
            target, target_table = heap.closure(heap.slot(address, 0))
            is_owned = target_table.type in _OWNERS or (
                table.type == ClosureType.BLACKHOLE and target_table.type == ClosureType.IND
            )
            if is_owned and not heap.slot(address, 0) & TAG_MASK:
                return address, table
            address, table = target, target_table
        raise BadDataError(f"the indirections from {self.pointer:#x} do not end")

    @property
    def address(self) -> int:
        return self._resolved[0]

    @property
    def table(self) -> InfoTable:
        return self._resolved[1]

    @property
    def constructor(self) -> str:
        """Such as `Data.Map.Internal.Bin`; empty for anything but evaluated data."""
        return (
            self.inspector.constructor(self.table).qualified
            if self.table.type in CONSTRUCTORS
            else ""
        )

    def at(self, pointer: int) -> Closure:
        return Closure(self.inspector, pointer)

    @cached_property
    def _payload(self) -> int:
        is_thunk = self.table.type in THUNKS or self.table.type == ClosureType.THUNK_SELECTOR
        return self.address + self.heap.header + WORD * is_thunk

    def _counts(self) -> tuple[int, int]:
        kind, table = self.table.type, self.table
        if kind == ClosureType.THUNK_SELECTOR:
            return 1, 0
        has_payload = kind in CONSTRUCTORS or kind in FUNCTIONS or kind in THUNKS
        if not has_payload or kind in (ClosureType.FUN_STATIC, ClosureType.THUNK_STATIC):
            return 0, 0
        if table.pointers + table.raw_words > MAX_FIELDS:
            raise BadDataError(f"the info table at {table.address:#x} is damaged")
        if kind in CONSTRUCTORS and table.layout == 1 << 32 and self._is_nullary():
            return 0, 0
        return table.pointers, table.raw_words

    def _is_nullary(self) -> bool:
        """Its table claims one word, the least an object may have, but it is static and empty."""
        mapping = self.inspector.program.mapping_at(self.address)
        if mapping is None or self.constructor.endswith("#"):
            return False
        known = self.inspector.knowledge.nullary
        if self.address not in known:
            suffix = f"_{z_encode(self.inspector.constructor(self.table).name)}_closure"
            symbols = mapping.image.symbols.symbols_at(self.address - mapping.bias)
            following = self.heap.tables.table(
                self.heap.memory, self.heap.memory.word(self._payload)
            )
            known[self.address] = following is not None or any(
                each.endswith(suffix) for each in symbols
            )
        return known[self.address]

    @cached_property
    def fields(self) -> list[Closure]:
        """A constructor's pointer fields, or the pointers that a function or thunk captured."""
        return [self.at(word) for word in self.heap.memory.words(self._payload, self._counts()[0])]

    @cached_property
    def raw_bytes(self) -> bytes:
        """The unboxed fields, which come after all the pointers."""
        pointers, raw_words = self._counts()
        return self.heap.memory.read(self._payload + WORD * pointers, WORD * raw_words)

    @property
    def raw(self) -> tuple[int, ...]:
        """The unboxed fields as signed words."""
        return struct.unpack(f"<{len(self.raw_bytes) // WORD}q", self.raw_bytes)

    def captured(self) -> list[Value]:
        return [*self.fields, *(Raw(word % (1 << 64)) for word in self.raw)]

    def elements(self) -> Iterator[Closure]:
        """Of a primitive array of pointers."""
        if self.table.type not in _ARRAYS and self.table.type not in _SMALL_ARRAYS:
            raise BadDataError(f"no array at {self.address:#x}")
        first = 2 if self.table.type in _ARRAYS else 1
        count = min(self.heap.slot(self.address, 0), _MAX_ARRAY)
        return (self.at(self.heap.slot(self.address, first + number)) for number in range(count))

    def byte_range(self) -> range:
        """The addresses of a ByteArray#'s contents."""
        size = self.heap.slot(self.address, 0)
        if self.table.type != ClosureType.ARR_WORDS or size > _MAX_ARRAY:
            raise BadDataError(f"no byte array at {self.address:#x}")
        start = self.address + self.heap.header + WORD
        return range(start, start + size)

    def owner(self) -> int:
        """The thread that is evaluating a black hole; zero if that is not known."""
        owner, table = self.heap.closure(self.heap.slot(self.address, 0))
        if table.type == ClosureType.BLOCKING_QUEUE:
            return self.heap.find(
                self.heap.field(owner, layout.BLOCKING_QUEUE_OWNER), ClosureType.TSO
            )
        return owner if table.type == ClosureType.TSO else 0

    def contents(self) -> Closure | None:
        """Of a primitive MVar, IORef or TVar. None if it is empty."""
        is_mvar = self.table.type not in _VARIABLES  # One that is locked has no type of its own.
        value = self.at(self.heap.field(self.address, layout.MVAR_VALUE * is_mvar))
        is_empty = (
            is_mvar
            and value.table.type == ClosureType.CONSTR_NOCAF
            and value.constructor.endswith("END_TSO_QUEUE")
        )
        return None if is_empty else value

    def decode(self, limits: Limits) -> Node:
        kind, inspector = self.table.type, self.inspector
        if dictionary := inspector.dictionary_name(self):
            return Opaque(f"dictionary {printable(dictionary)}")
        if kind in CONSTRUCTORS:
            return inspector.decode_constructor(self, limits)
        if kind in FUNCTIONS:
            return Opaque(f"function{inspector.code_text(self.table.address)}", self.captured())
        if kind in THUNKS:
            return self._thunk(limits)
        if kind in (ClosureType.PAP, ClosureType.AP):
            return self._application()
        if kind == ClosureType.THUNK_SELECTOR:
            return Opaque("thunk selecting a field", self.fields)
        if kind == ClosureType.BLACKHOLE:
            owner = self.owner()
            by = f" by thread {thread_id(self.heap, owner)}" if owner else ""
            return Opaque(f"thunk being evaluated{by}")
        return self._primitive(limits)

    def _thunk(self, limits: Limits) -> Node:
        if (text := self.inspector.string_literal(self)) is not None:
            shown = literals.string(map(ord, text[: limits.elements]), len(text) > limits.elements)
            return Opaque(f"thunk {shown.text}")
        place = self.inspector.program.place(self.table.address)
        if place and place.symbol.startswith("stg_ap_") and self.fields:
            function = self.fields[0]
            name = (
                self.inspector.code_text(function.table.address)
                if function.table.type in FUNCTIONS
                else ""
            )
            return Opaque(f"thunk applying{name}" if name else "thunk", self.captured())
        return Opaque(f"thunk{self.inspector.code_text(self.table.address)}", self.captured())

    def _application(self) -> Node:
        heap, is_partial = self.heap, self.table.type == ClosureType.PAP
        first = 0 if is_partial else 1
        count = min(heap.slot(self.address, first) >> 32, MAX_FIELDS)
        function = self.at(heap.slot(self.address, first + 1))
        if function.table.type not in FUNCTIONS:
            return Opaque("partial application" if is_partial else "thunk")
        raw = function_arguments(heap.memory.unsigned, function.table.address, heap.header)[0].raw
        words = heap.memory.words(self.address + heap.header + WORD * (first + 2), count)
        arguments = [
            Raw(word) if raw >> slot & 1 else self.at(word) for slot, word in enumerate(words)
        ]
        what = "partial application of" if is_partial else "thunk applying"
        return Opaque(what + self.inspector.code_text(function.table.address), arguments)

    def _primitive(self, limits: Limits) -> Node:
        kind = self.table.type
        if kind in _MVARS or kind in _VARIABLES:
            name, contents = _VARIABLES.get(kind, "MVar"), self.contents()
            return (
                Opaque(name, [contents], always_shows_parts=True)
                if contents
                else Opaque("MVar, empty")
            )
        if kind in _ARRAYS or kind in _SMALL_ARRAYS:
            return Items("<array [", "]>", self.elements)
        if kind == ClosureType.ARR_WORDS:
            extent = self.byte_range()
            data = self.heap.memory.read(extent.start, min(len(extent), limits.elements))
            shown = Known(Atom(data.hex() + "..." * (len(data) < len(extent))))
            return Opaque(f"{len(extent)} bytes", [shown] if data else [], always_shows_parts=True)
        if kind == ClosureType.TSO:
            return Atom(f"ThreadId {thread_id(self.heap, self.address)}", 10)
        if kind in layout.FRAMES:
            raise BadDataError(f"{self.address:#x} is a stack frame, and not a value")
        return Opaque(_PLAIN.get(kind, f"runtime object {kind.name}"))

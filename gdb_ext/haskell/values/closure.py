"""The shape of a heap object: its type, its fields, and where its indirections lead."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.names.labels import VALUE_TYPE
from gdb_ext.haskell.readers.debug_fun import Type
from gdb_ext.haskell.rts import layout
from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.info_tables import InfoTable
from gdb_ext.haskell.rts.layout import CONSTRUCTORS, FUNCTIONS, TAG_MASK, THUNKS, WORD, ClosureType
from gdb_ext.haskell.values import literals
from gdb_ext.haskell.values.recorded_types import RecordedTypes
from gdb_ext.model.image import Program
from gdb_ext.model.values import Limits, Node, Opaque, Value

MAX_FIELDS = 4096
_MAX_INDIRECTIONS = 1000
INDIRECTIONS = (ClosureType.IND, ClosureType.IND_STATIC, ClosureType.BLACKHOLE)
_TOP_LEVEL_THUNKS = (ClosureType.THUNK_STATIC, ClosureType.IND_STATIC)
_OWNERS = (ClosureType.TSO, ClosureType.BLOCKING_QUEUE)
ARRAYS = range(ClosureType.MUT_ARR_PTRS_CLEAN, ClosureType.MUT_ARR_PTRS_FROZEN_CLEAN + 1)
SMALL_ARRAYS = range(
    ClosureType.SMALL_MUT_ARR_PTRS_CLEAN, ClosureType.SMALL_MUT_ARR_PTRS_FROZEN_CLEAN + 1
)
MVARS = (ClosureType.MVAR_CLEAN, ClosureType.MVAR_DIRTY)
VARIABLES = {
    ClosureType.MUT_VAR_CLEAN: "IORef",
    ClosureType.MUT_VAR_DIRTY: "IORef",
    ClosureType.TVAR: "TVar",
}
LAZY = frozenset([*THUNKS, ClosureType.THUNK_SELECTOR, ClosureType.AP, ClosureType.AP_STACK])
_MAX_ARRAY = 1 << 40
_MUTABLE = frozenset([*MVARS, *VARIABLES, *ARRAYS[:2], *SMALL_ARRAYS[:2]])
# The library types whose printers look into a variable or a mutable array.
_MUTABLE_BOX = re.compile(
    r"(?:GHC|Control\.Concurrent|Data\.(?:Array|Vector|Primitive))[\w.]*\."
    r"(?:STRef|MVar|TVar|Chan|TB?Queue|Async|STU?Array|MVector|MV_\w+|Mutable\w*Array)"
)


class ShapeError(BadDataError):
    """A constructor has other fields than expected, as in another version of a library."""

    def __init__(self, closure: Closure) -> None:
        super().__init__(f"{closure.constructor or 'an object'} has fields that were not expected")


class ConstructorName(NamedTuple):
    package: str  # It includes the package's version, where that is recorded.
    module: str
    name: str

    @property
    def qualified(self) -> str:
        return f"{self.module}.{self.name}"


class ClosureDecoder(Protocol):
    """What a closure needs to know of the whole program. `Inspector` provides it."""

    program: Program
    heap: Heap
    types: RecordedTypes

    @property
    def unforced(self) -> ClosureDecoder:
        """The decoder of the process's own heap, which evaluates nothing."""

    def constructor(self, table: InfoTable) -> ConstructorName: ...

    def evaluated(self, thunk: int) -> int:
        """Return a thunk's value, or zero if it is to stay a thunk."""

    def is_usable(self, top_level: int) -> bool:
        """Return whether a top-level thunk leads to nothing that the collector may have freed."""

    def typed_form(self, closure: Closure, of: Type, limits: Limits) -> Node | None:
        """Return what the printer for a type makes of a closure; None if there is no printer."""

    def is_wrapper(self, table: InfoTable) -> bool:
        """Return whether a closure is one that a debug build has put around an action."""

    def is_node(self, pointer: int) -> bool:
        """Return whether an object is one in which a debug build keeps variables."""

    def is_nullary(self, closure: Closure) -> bool: ...

    def string_literal(self, closure: Closure) -> str | None: ...

    def dictionary_name(self, closure: Closure) -> str: ...

    def code_text(self, entry: int) -> str: ...

    def decode(self, closure: Closure, limits: Limits) -> Node: ...


class Raw(NamedTuple):
    """A word that is no pointer, and whose type the binary does not tell."""

    word: int
    address: int = 0

    def decode(self, limits: Limits) -> Node:
        data = self.word.to_bytes(WORD, "little")
        (real,) = struct.unpack("<d", data)
        if 1e-100 < abs(real) < 1e100:
            as_double = literals.real(real, literals.DOUBLE).text
            return Opaque(f"raw {self.word:#x}, or as a Double {as_double}")
        return Opaque(f"raw {int.from_bytes(data, 'little', signed=True)}")


class Closure:
    """A pointer to a heap object. Indirections are followed when the object is first looked at.

    `is_held` says that the program can reach the object, so that no part of it has been freed. This
    is not known of a static object that the user has asked for.
    """

    type_name = VALUE_TYPE

    def __init__(self, inspector: ClosureDecoder, pointer: int, is_held: bool = True) -> None:
        self.inspector = inspector
        self.is_held = is_held
        self.heap = inspector.heap
        self.pointer = pointer

    @cached_property
    def _resolved(self) -> tuple[int, InfoTable]:
        """The address and table of the object at the end of the indirections."""
        heap = self.heap
        address, table = heap.closure(self.pointer)
        for _ in range(_MAX_INDIRECTIONS):
            if not self.is_held and table.type in _TOP_LEVEL_THUNKS:
                if not self.inspector.is_usable(address):
                    return address, table
                address, table = heap.closure(address)  # Forcing may have made it a thunk again.
            if not self.is_held and not self.inspector.program.mapping_at(address):
                self.is_held = True
            if table.type in LAZY and (value := self.inspector.evaluated(address)):
                address, table = heap.closure(value)
                self.is_held = True
            if table.type == ClosureType.FUN and self.inspector.is_wrapper(table):
                address, table = heap.closure(heap.slot(address, 0))
                continue
            if table.type not in INDIRECTIONS:
                return address, table
            target, target_table = heap.closure(heap.slot(address, 0))
            is_owned = target_table.type in _OWNERS or (
                table.type == ClosureType.BLACKHOLE and target_table.type == ClosureType.IND
            )
            if is_owned and not heap.slot(address, 0) & TAG_MASK:
                return address, table
            # A top-level thunk that is alive keeps its value alive. A mere alias does not.
            self.is_held = self.is_held or bool(heap.field(address, layout.STATIC_SAVED_INFO))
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
        """The qualified name, such as `Data.Map.Internal.Bin`; empty unless this is data."""
        if self.table.type not in CONSTRUCTORS:
            return ""
        return self.inspector.constructor(self.table).qualified

    @property
    def is_mutable(self) -> bool:
        return self.table.type in _MUTABLE or bool(_MUTABLE_BOX.fullmatch(self.constructor))

    def at(self, pointer: int) -> Closure:
        """Return the closure that a pointer within this object points to."""
        return Closure(self.inspector, pointer, self.is_held)

    @cached_property
    def _payload(self) -> int:
        is_thunk = self.table.type in THUNKS or self.table.type == ClosureType.THUNK_SELECTOR
        # A thunk's header has one more word, in which its result will be stored.
        return self.address + self.heap.header + (WORD if is_thunk else 0)

    def _counts(self) -> tuple[int, int]:
        """Return how many pointers, and how many raw words, the payload has."""
        kind, table = self.table.type, self.table
        if kind == ClosureType.THUNK_SELECTOR:
            return 1, 0
        has_payload = kind in CONSTRUCTORS or kind in FUNCTIONS or kind in THUNKS
        if not has_payload or kind in (ClosureType.FUN_STATIC, ClosureType.THUNK_STATIC):
            return 0, 0
        if table.pointers + table.raw_words > MAX_FIELDS:
            raise BadDataError(f"the info table at {table.address:#x} is damaged")
        claims_one_raw_word = table.layout == 1 << 32
        if kind in CONSTRUCTORS and claims_one_raw_word and self.inspector.is_nullary(self):
            return 0, 0
        return table.pointers, table.raw_words

    @cached_property
    def fields(self) -> list[Closure]:
        """A constructor's pointer fields, or the pointers that a function or thunk captured."""
        words = self.heap.memory.words(self._payload, self._counts()[0])
        if self.table.type in CONSTRUCTORS:
            return [self.at(word) for word in words]
        return [self.at(word) for word in words if not self.inspector.is_node(word)]

    @cached_property
    def raw_bytes(self) -> bytes:
        """The unboxed fields, which come after all the pointers."""
        pointers, raw_words = self._counts()
        return self.heap.memory.read(self._payload + WORD * pointers, WORD * raw_words)

    @property
    def raw(self) -> tuple[int, ...]:
        """The unboxed fields as signed words."""
        return struct.unpack(f"<{len(self.raw_bytes) // WORD}q", self.raw_bytes)

    def field(self, number: int) -> Closure:
        """Return one pointer field, or raise ShapeError."""
        if not -len(self.fields) <= number < len(self.fields):
            raise ShapeError(self)
        return self.fields[number]

    def exact_fields(self, count: int) -> list[Closure]:
        """Return the pointer fields, or raise ShapeError if there are not `count` of them."""
        if len(self.fields) != count:
            raise ShapeError(self)
        return self.fields

    def raw_words(self, *counts: int) -> tuple[int, ...]:
        """Return the unboxed fields, whose number must be one of `counts`."""
        if len(self.raw) not in counts:
            raise ShapeError(self)
        return self.raw

    def first_raw(self, form: str) -> Any:
        """Return the first unboxed field, read with a format of the struct module."""
        if not self.raw_bytes:
            raise ShapeError(self)
        return struct.unpack_from(f"<{form}", self.raw_bytes)[0]

    def captured(self) -> list[Value]:
        """Return every field in the heap's order: the pointers, and then the raw words."""
        return [*self.fields, *(Raw(word % (1 << 64)) for word in self.raw)]

    def elements(self, start: int = 0) -> Iterator[Closure]:
        """Yield the elements of a primitive array of pointers."""
        if self.table.type not in ARRAYS and self.table.type not in SMALL_ARRAYS:
            raise BadDataError(f"no array at {self.address:#x}")
        first = 2 if self.table.type in ARRAYS else 1
        count = min(self.heap.slot(self.address, 0), _MAX_ARRAY)
        return (self.at(self.heap.slot(self.address, first + n)) for n in range(start, count))

    def byte_range(self) -> range:
        """Return the addresses of a ByteArray#'s contents."""
        size = self.heap.slot(self.address, 0)
        if self.table.type != ClosureType.ARR_WORDS or size > _MAX_ARRAY:
            raise BadDataError(f"no byte array at {self.address:#x}")
        start = self.address + self.heap.header + WORD
        return range(start, start + size)

    def owner(self) -> int:
        """Return the thread that is evaluating a black hole; zero if that is not known."""
        owner, table = self.heap.closure(self.heap.slot(self.address, 0))
        if table.type == ClosureType.BLOCKING_QUEUE:
            return self.heap.find(
                self.heap.field(owner, layout.BLOCKING_QUEUE_OWNER), ClosureType.TSO
            )
        return owner if table.type == ClosureType.TSO else 0

    def contents(self) -> Closure | None:
        """Return what a primitive MVar, IORef or TVar holds, or None if it is empty."""
        # A locked MVar has another closure type for the moment.
        is_mvar = self.table.type not in VARIABLES
        value = self.at(self.heap.field(self.address, layout.MVAR_VALUE if is_mvar else 0))
        is_empty = (
            is_mvar
            and value.table.type == ClosureType.CONSTR_NOCAF
            and value.constructor.endswith("END_TSO_QUEUE")
        )
        return None if is_empty else value

    def decode(self, limits: Limits) -> Node:
        return self.inspector.decode(self, limits)

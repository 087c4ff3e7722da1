"""Decodes any heap object, with the names that the program has for its code and constructors."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.backend import backend_for
from gdb_ext.haskell.names import demangle
from gdb_ext.haskell.names.labels import (
    HELD_TYPE,
    RAW_TYPE,
    SLOT_TYPE,
    TYPED_TYPE,
    UNKNOWN_CODE,
    UNKNOWN_TYPE,
    VALUE_TYPE,
    owner_in,
)
from gdb_ext.haskell.names.zencoding import z_encode
from gdb_ext.haskell.readers.debug_fun import Type
from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.info_table_map import Provenance
from gdb_ext.haskell.rts.info_tables import InfoTable
from gdb_ext.haskell.rts.layout import CONSTRUCTORS, TAG_MASK, THUNKS, WORD, ClosureType
from gdb_ext.haskell.values import (
    constructors,
    dictionaries,
    runtime_objects,
    typed,
    unboxed,
)
from gdb_ext.haskell.values.closure import LAZY, Closure, ConstructorName, Raw
from gdb_ext.haskell.values.liveness import Liveness, original_code
from gdb_ext.haskell.values.probes import Piece
from gdb_ext.haskell.values.program_cache import ProgramCache
from gdb_ext.index.schema import Origin
from gdb_ext.model.image import Place
from gdb_ext.model.values import Known, Limits, Node, Opaque, Value
from gdb_ext.text import decode, printable

MAX_LITERAL = 1 << 20
_DESCRIPTION = re.compile(r"(?:([^:]*):)?((?:[^\W\d_][\w']*\.)*)(.*)", re.DOTALL)
_LITERAL_THUNK_BYTES = 128
_UNPACKERS = ("GHC.CString.unpackCString#", "GHC.CString.unpackCStringUtf8#")
_STARTS_A_THUNK = re.compile(r"stg_(?:bh_)?upd_frame_info|stg_ap_n_fast")


class _WithCaptured(Closure):
    """A closure that is always shown with what it has captured."""

    def decode(self, limits: Limits) -> Node:
        node = super().decode(limits)
        return node._replace(always_shows_parts=True) if isinstance(node, Opaque) else node


class Library(NamedTuple):
    """The printers of ../library: one function finds them by constructor, and one by type."""

    by_constructor: Callable[[Closure, Limits], Node | None] = lambda closure, limits: None
    by_type: Callable[[Closure, Type, Limits], Node | None] = lambda closure, of, limits: None


class Inspector:
    """Decodes the heap during one stop of the process."""

    def __init__(self, cache: ProgramCache, heap: Heap, library: Library | None = None) -> None:
        self.program = cache.program
        self.heap = heap
        self.declarations = cache.declarations
        self.types = cache.types
        self.cache = cache
        self.library = library or Library()
        self.unforced = self  # An inspector of the process's own heap, which evaluates nothing.

    def evaluated(self, thunk: int) -> int:
        return 0

    @cached_property
    def liveness(self) -> Liveness:
        return Liveness(self.program, self.heap, self.cache.survivors)

    def is_usable(self, top_level: int) -> bool:
        return not original_code(self.heap, top_level) or self.liveness.is_alive(top_level)

    def typed_form(self, closure: Closure, of: Type, limits: Limits) -> Node | None:
        return self.library.by_type(closure, of, limits)

    def is_wrapper(self, table: InfoTable) -> bool:
        return table.address in self.cache.wrapper_tables

    def is_node(self, pointer: int) -> bool:
        return self.cache.probes.is_node(self.heap, pointer)

    def closure(self, pointer: int) -> Closure:
        return Closure(self, pointer)

    def asked_for(self, pointer: int) -> Closure:
        """Return an object that the user has named, which the program may have let go of."""
        return Closure(self, pointer, is_held=False)

    def variable(self, type_name: str, word: int) -> Value | None:
        """Return what a gdb value stands for, given its type's name; None for a C type."""
        if type_name == VALUE_TYPE:
            return self.asked_for(word)
        if type_name == TYPED_TYPE:
            pointer, of = typed.pointer_and_type(word)
            return typed.typed(self.asked_for(pointer), of, self.types)
        if type_name == HELD_TYPE:
            return _WithCaptured(self, word)
        if type_name.startswith(RAW_TYPE):
            return Known(unboxed.number(type_name, word, self.heap.layout, self.cache.narrow_types))
        if type_name == UNKNOWN_TYPE:
            return Known(Opaque("in a register that cannot be told"))
        return Raw(word) if type_name == SLOT_TYPE else None

    def constructor(self, table: InfoTable) -> ConstructorName:
        """Return the name of the constructor that an info table belongs to."""
        known = self.cache.constructors
        if table.address not in known:
            parts = _DESCRIPTION.fullmatch(self.heap.description(table))
            if parts is None or not parts[3]:
                raise BadDataError(f"the constructor at {table.address:#x} has no name")
            module = demangle.familiar_module(parts[2].removesuffix("."))
            known[table.address] = ConstructorName(parts[1] or "", module, parts[3])
        return known[table.address]

    def is_nullary(self, closure: Closure) -> bool:
        """Return whether a constructor has no fields, though its table claims one raw word.

        Every table claims at least one word, but a static object without fields has none.
        """
        mapping = self.program.mapping_at(closure.address)
        if (mapping is None and not self.cache.linked_names) or closure.constructor.endswith("#"):
            return False
        known = self.cache.nullary
        if closure.address in known:
            return known[closure.address]
        suffix = f"_{z_encode(self.constructor(closure.table).name)}_closure"
        if mapping is None:
            linked = (names.get(closure.address, "") for names in self.cache.linked_names)
            return any(symbol.endswith(suffix) for symbol in linked)
        following = self.heap.tables.table(self.heap.memory, self.heap.slot(closure.address, 0))
        symbols = mapping.image.symbols.symbols_at(closure.address - mapping.bias)
        known[closure.address] = following is not None or any(
            symbol.endswith(suffix) for symbol in symbols
        )
        return known[closure.address]

    def decode(self, closure: Closure, limits: Limits) -> Node:
        if dictionary := self.dictionary_name(closure):
            return Opaque(f"dictionary {printable(dictionary)}")
        if closure.table.type not in CONSTRUCTORS:
            node = runtime_objects.decode(closure, limits)
            is_lazy = closure.table.type in (*LAZY, ClosureType.IND_STATIC)
            return node._replace(is_lazy=True) if is_lazy and isinstance(node, Opaque) else node
        if (form := self.library.by_constructor(closure, limits)) is not None:
            return form
        name = self.constructor(closure.table)
        declared = self.declarations.constructor(name, self.heap.layout)
        return constructors.decode(closure, printable(name.name), declared, self.types)

    def dictionary_name(self, closure: Closure) -> str:
        return dictionaries.dictionary_name(closure, self.cache.dictionaries)

    def provenance(self, table: int) -> Provenance | None:
        return self.cache.provenance.get(table)

    def origin_of(self, value: Value) -> str:
        """Return a value's type and where it was allocated, if an info table map tells."""
        value = typed.untyped(value)
        try:
            provenance = (
                self.provenance(value.table.address) if isinstance(value, Closure) else None
            )
            if provenance is None or not provenance.type:
                return ""
            allocation = f", allocated at {provenance.span}" if provenance.span else ""
            return f"of type {provenance.type}{allocation}"
        except BadDataError:
            return ""

    def code_text(self, entry: int) -> str:
        """Return the name, place and type of some code, each after a space."""
        place, provenance = self.program.place(entry), self.provenance(entry)
        text = ""
        if place is not None and place.origin != Origin.RUNTIME and place.name != UNKNOWN_CODE:
            owner = owner_in(place.name)
            text = f" in {owner}" if owner else f" {place.name}"
        if place is not None and place.location:
            text += f" {place.location}"
        elif provenance and provenance.span:
            text = f" {provenance.module}.{provenance.label} {provenance.span}"
        if provenance and provenance.type:
            text += f" :: {provenance.type}"
        return printable(text)

    def string_literal(self, closure: Closure) -> str | None:
        """Return the text of a thunk that does nothing but unpack a literal."""
        memory, entry = self.heap.memory, closure.table.address
        place = self.program.place(entry)
        if place is None or closure.table.type not in THUNKS or closure.fields:
            return None
        if place.symbol.startswith("stg_unpack_cstring"):
            # The address follows the words that a top-level thunk keeps for the collector.
            address = memory.word(closure.address + self.heap.header + 3 * WORD)
        elif pieces := self.cache.probes.pieces(self.heap, entry):
            address = 0 if closure.raw else self._unpacked_by(pieces)
            if not address:
                return None
        else:
            code = memory.read(entry, min(_LITERAL_THUNK_BYTES, place.end - entry))
            scanner = backend_for(place.image.arch).scanner
            call = scanner.literal_call(code, entry, memory.word) if scanner else None
            if call is None or closure.raw:
                return None
            unpacker = memory.word(call.closure & ~TAG_MASK) if call.closure else call.jumps_to
            target = self.program.place(unpacker)
            if target is None or target.name not in _UNPACKERS:
                return None
            address = call.argument
        return literal_text(memory.c_string(address, MAX_LITERAL))

    def _unpacked_by(self, pieces: list[Piece]) -> int:
        """Return the literal's address, if a debug build's code only unpacks one; else zero."""
        called, constants = [], []
        for address, _ in (mention for piece in pieces for mention in piece.mentions):
            if self.is_constant(address):
                constants.append(address)
            elif place := self.program.place(address) or self._static_code(address):
                if not _STARTS_A_THUNK.match(place.symbol):
                    called.append(place.name)
        is_literal = len(called) == len(constants) == 1 and called[0] in _UNPACKERS
        return constants[0] if is_literal else 0

    def _static_code(self, closure: int) -> Place | None:
        try:
            return self.program.place(self.heap.closure(closure)[1].address)
        except BadDataError:
            return None

    def is_constant(self, address: int) -> bool:
        """Return whether an address is among a file's constants."""
        mapping = self.program.mapping_at(address)
        if mapping is None:
            return False
        sections, linked = mapping.image.elf.constant_sections(), address - mapping.bias
        return any(0 <= linked - section.address < section.size for section in sections)


def literal_text(raw: bytes) -> str:
    """Decode the bytes of a string literal, in which GHC writes NUL as two bytes."""
    return decode(raw.replace(b"\xc0\x80", b"\0"))

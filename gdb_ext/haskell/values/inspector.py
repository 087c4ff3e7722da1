"""What decoding a value needs to know of the program: names for code, constructors and literals."""

from __future__ import annotations

import re
from functools import cached_property
from typing import NamedTuple

from gdb_ext.errors import DECODING_ERRORS, BadDataError
from gdb_ext.haskell import library
from gdb_ext.haskell.names import demangle
from gdb_ext.haskell.names.labels import HELD_TYPE, RAW_TYPE, SLOT_TYPE, UNKNOWN_TYPE, VALUE_TYPE
from gdb_ext.haskell.readers.source_data_types import Declared, read_constructors
from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.info_tables import InfoTable, extra_fields_end
from gdb_ext.haskell.rts.layout import TAG_MASK, THUNKS, WORD
from gdb_ext.haskell.values import constructors, dictionaries, info_table_map, unboxed
from gdb_ext.haskell.values.closure import Closure, Raw
from gdb_ext.index.reader import Origin
from gdb_ext.index.source_files import read_source
from gdb_ext.model.image import Program
from gdb_ext.model.values import Atom, Known, Limits, Node, Opaque, Value
from gdb_ext.text import decode, printable

MAX_LITERAL = 1 << 20
_MAX_NAME = 1024
_DESCRIPTION = re.compile(r"(?:([^:]*):)?((?:[^\W\d_][\w']*\.)*)(.*)", re.DOTALL)
# Load a string's address, finish pushing the update frame, and jump to what unpacks the string.
_UNPACK = re.compile(
    rb"(?:\x41\xbe(....)|(?:\x4c\x8d\x35|\x48\x8d\x05(?=....\x49\x89\xc6))(....)(?:\x49\x89\xc6)?)"
    rb"(?:\xbb(....)|\x48\x8d\x1d(....))?"
    rb"\x48\x83\xc5[\xf0\xe0]\xe9(....)",
    re.DOTALL,
)
_LITERAL_THUNK_BYTES = 128
_UNPACKERS = ("GHC.CString.unpackCString#", "GHC.CString.unpackCStringUtf8#")


class ConstructorName(NamedTuple):
    package: str  # With its version, where that is recorded.
    module: str
    name: str

    @property
    def qualified(self) -> str:
        return f"{self.module}.{self.name}"


class Knowledge:
    """What has been learned of a program's files, and so outlasts any one stop."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.constructors: dict[int, ConstructorName] = {}
        self.nullary: dict[int, bool] = {}
        self.dictionaries: dict[int, str] = {}
        self.provenance: dict[int, info_table_map.Provenance] | None = None
        self._declarations: dict[str, dict[str, Declared]] = {}

    @cached_property
    def _sources(self) -> dict[str, str]:
        return {
            module: path
            for _, index, _ in self.program.indexed()
            for module, path in index.facts.get("sources", {}).items()
        }

    def declared(self, name: ConstructorName) -> Declared | None:
        """From the module's source, unless that may have changed since the build."""
        if name.module not in self._declarations:
            path = self._sources.get(name.module, "")
            lines = read_source(path) if path and self._is_unchanged(path) else None
            self._declarations[name.module] = (
                read_constructors(lines, path.endswith(".lhs")) if lines else {}
            )
        return self._declarations[name.module].get(name.name)

    def _is_unchanged(self, path: str) -> bool:
        return any(
            image.is_newer_than(path)
            for image, index, _ in self.program.indexed()
            if path in index.facts.get("sources", {}).values()
        )


class _WithCaptured(Closure):
    def decode(self, limits: Limits) -> Node:
        node = super().decode(limits)
        return node._replace(always_shows_parts=True) if isinstance(node, Opaque) else node


class Inspector:
    """For one stop of the process."""

    def __init__(self, knowledge: Knowledge, heap: Heap) -> None:
        self.knowledge = knowledge
        self.program = knowledge.program
        self.heap = heap

    def closure(self, pointer: int) -> Closure:
        return Closure(self, pointer)

    def variable(self, type_name: str, word: int) -> Value | None:
        if type_name == VALUE_TYPE:
            return self.closure(word)
        if type_name == HELD_TYPE:
            return _WithCaptured(self, word)
        if type_name.startswith(RAW_TYPE):
            return Known(Atom(unboxed.text(type_name, word, self.heap.layout)))
        if type_name == UNKNOWN_TYPE:
            return Known(Opaque("in a register that cannot be told"))
        return Raw(word) if type_name == SLOT_TYPE else None

    def constructor(self, table: InfoTable) -> ConstructorName:
        known = self.knowledge.constructors
        if table.address not in known:
            memory = self.heap.memory
            offset = memory.signed(extra_fields_end(table.address, self.heap.header) - WORD, 4)
            parts = _DESCRIPTION.fullmatch(
                decode(memory.c_string(table.address + offset, _MAX_NAME))
            )
            if parts is None or not parts[3]:
                raise BadDataError(f"the constructor at {table.address:#x} has no name")
            module = demangle.familiar_module(parts[2].removesuffix("."))
            known[table.address] = ConstructorName(parts[1] or "", module, parts[3])
        return known[table.address]

    def decode_constructor(self, closure: Closure, limits: Limits) -> Node:
        if printer := library.printer_for(closure.constructor):
            try:
                if (node := printer(closure, limits)) is not None:
                    return node
            except BadDataError:
                raise
            except DECODING_ERRORS:
                pass  # This version of the type has other fields, so they are shown as they are.
        name = self.constructor(closure.table)
        return constructors.decode(closure, printable(name.name), self.knowledge.declared(name))

    def dictionary_name(self, closure: Closure) -> str:
        return dictionaries.dictionary_name(closure)

    def provenance(self, table: int) -> info_table_map.Provenance | None:
        if self.knowledge.provenance is None:
            self.knowledge.provenance = info_table_map.read_all(self.program, self.heap)
        return self.knowledge.provenance.get(table)

    def code_text(self, entry: int) -> str:
        """The name, place and type of some code, each after a space."""
        place, known = self.program.place(entry), self.provenance(entry)
        text = ""
        if place is not None and place.origin != Origin.RUNTIME:
            name = place.name
            text = " " + (name[1:-1].removeprefix("code ") if name.startswith("<code") else name)
            text = "" if name.startswith("<unknown") else text
        if place is not None and place.location:
            text += f" {place.location}"
        elif known and known.span:
            text = f" {known.module}.{known.label} {known.span}"
        return printable(text + (f" :: {known.type}" if known and known.type else ""))

    def string_literal(self, closure: Closure) -> str | None:
        """The text of a thunk that does nothing but unpack a literal."""
        memory, entry = self.heap.memory, closure.table.address
        place = self.program.place(entry)
        if place is None or closure.table.type not in THUNKS or closure.fields:
            return None
        if place.symbol.startswith("stg_unpack_cstring"):
            # After the two words that a top-level thunk keeps for the collector.
            address = memory.word(closure.address + self.heap.header + 3 * WORD)
        else:
            code = memory.read(entry, min(_LITERAL_THUNK_BYTES, place.end - entry))
            found = _UNPACK.search(code)
            if found is None or closure.raw or b"\xff\x23" in code[: found.start()]:
                return None

            def operand(group: int, is_relative: bool) -> int:
                return _signed(found[group]) + (entry + found.end(group)) * is_relative

            # At -O0 the unpacker is called through its closure.
            if found[3] or found[4]:
                unpacker = memory.word(
                    (operand(3, False) if found[3] else operand(4, True)) & ~TAG_MASK
                )
            else:
                unpacker = operand(5, True)
            target = self.program.place(unpacker)
            if target is None or target.name not in _UNPACKERS:
                return None
            address = operand(1, False) if found[1] else operand(2, True)
        return literal_text(memory.c_string(address, MAX_LITERAL))


def literal_text(raw: bytes) -> str:
    """GHC writes NUL in a literal as two bytes."""
    return decode(raw.replace(b"\xc0\x80", b"\0"))


def _signed(raw: bytes) -> int:
    return int.from_bytes(raw, "little", signed=True)

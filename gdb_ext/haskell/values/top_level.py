"""Finds the closure of a top-level binding by its name."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator

from gdb_ext.binary.reading import whole_rows
from gdb_ext.errors import InspectError
from gdb_ext.haskell.index_schema import haskell_files, is_binding
from gdb_ext.haskell.names import demangle
from gdb_ext.haskell.names.zencoding import z_encode
from gdb_ext.haskell.rts import layout
from gdb_ext.haskell.rts.heap import Heap
from gdb_ext.haskell.rts.layout import WORD, ClosureType
from gdb_ext.haskell.values.liveness import Liveness, original_code
from gdb_ext.index.schema import Origin
from gdb_ext.model.image import Image, Program

_RELOCATION = struct.Struct("<QQq")


def find_closure(program: Program, name: str) -> int | None:
    """Return the closure of a top-level binding.

    A binding of the program's may be named without its module. An ambiguous name is an error.
    """
    closures = dict(_by_symbol(program, name)) or dict(_by_code(program, name))
    if len(closures) > 1:
        raise InspectError(f"{name} is ambiguous: {', '.join(sorted(closures))}")
    return next(iter(closures.values()), None)


def _by_symbol(program: Program, name: str) -> Iterator[tuple[str, int]]:
    bare = demangle.bare_name(name)
    for image, _, bias in program.indexed():
        for symbol, address in image.symbols.symbols_ending(f"_{z_encode(bare)}_closure"):
            parsed = demangle.parse_symbol(symbol)
            if parsed and parsed.name == bare and not parsed.module.startswith(":"):
                full = demangle.qualified(parsed.module, bare)
                if name == full or (name == bare and not parsed.package):
                    yield full, address + bias


def _by_code(program: Program, name: str) -> Iterator[tuple[str, int]]:
    """Find the closures of unexported bindings, which have no symbol but point to their code."""
    for image, index, bias in program.indexed():
        for address, target in index.targets():
            place = program.place(address + bias) if target == name else None
            if place and is_binding(place) and (closure := _closure_of(image, place.entry - bias)):
                yield place.name, closure + bias


def _closure_of(image: Image, entry: int) -> int:
    """Return the link-time address of the static closure that points to some code, or zero."""
    section, data = image.elf.sections.get(".data"), image.elf.data(".data")
    at = data.find(entry.to_bytes(WORD, "little"))
    if section and at >= 0 and not at % WORD:
        return section.address + at
    rows = whole_rows(_RELOCATION, image.elf.data(".rela.dyn"))
    return next((int(address) for address, _, addend in rows if addend == entry), 0)


def code_of_entered(program: Program, heap: Heap, hole: int) -> int:
    """Return the code of the top-level thunk that a black hole was made for, or zero."""
    for image, facts, bias in haskell_files(program):
        section = image.elf.sections.get(".data")
        if section is not None and facts["units"]:
            data = heap.memory.read(section.address + bias, section.size)
            at = data.find(hole.to_bytes(WORD, "little"))
            closure = section.address + bias + at - heap.header
            if at >= 0 and heap.find(closure, ClosureType.IND_STATIC):
                return heap.field(closure, layout.STATIC_SAVED_INFO)
    return 0


def evaluated_thunks(program: Program, heap: Heap, with_libraries: bool) -> Iterator[int]:
    """Yield the top-level thunks that have been evaluated, whether or not their values live."""
    if not (header := program.symbol("stg_IND_STATIC_info")):
        return
    for image, _, bias in haskell_files(program):
        section = image.elf.sections.get(".data")
        if section is None or (image.name.startswith("libHS") and not with_libraries):
            continue
        data = heap.memory.read(section.address + bias, section.size)
        for match in re.finditer(re.escape(header.to_bytes(WORD, "little")), data):
            closure = section.address + bias + match.start()
            if original_code(heap, closure):
                yield closure


def evaluated_values(program: Program, heap: Heap) -> Iterator[int]:
    """Yield the user's top-level thunks that have been evaluated, and seem to be alive."""
    liveness = Liveness(program, heap, {})
    for closure in evaluated_thunks(program, heap, with_libraries=False):
        place = program.place(original_code(heap, closure))
        if place and place.origin >= Origin.PROGRAM and liveness.has_mark(closure):
            yield closure

"""The tables that MLton writes for its own runtime, read from the file."""

from __future__ import annotations

import re
import struct
from bisect import bisect_right
from functools import cache, cached_property
from typing import NamedTuple

from gdb_ext.binary.elf import SYMBOL, Elf, string_at
from gdb_ext.binary.linked_data import relative_pointers
from gdb_ext.errors import BadDataError
from gdb_ext.sml.readers.source_nests import NOWHERE, Nests, SourceFunction, parse_source
from gdb_ext.sml.rts import layout
from gdb_ext.sml.rts.layout import MltonFrameKind, ObjectType, Tag
from gdb_ext.text import decode

_FILE, _TYPE = 0x04, 0x0F  # A local file symbol's info, and the mask of a symbol's type.
_CHUNK = re.compile(r"Chunk_\d+(\.cold)?")
_NUMBERED = re.compile(r"\w+_\d+")
_MAX_NAME, _MAX_NESTING = 1 << 12, 1 << 10
# The state is a global with the native generator, and else a static that gcc or clang names.
_STATE_SYMBOLS = ("gcState", "gcState.0", "MLton_gcState.gcState")


class FrameInfo(NamedTuple):
    kind: int
    size: int
    pointers: tuple[int, ...]  # The offsets of the slots that hold live pointers.
    nest: int


class MachineFunction(NamedTuple):
    """A function of the native generator, or a chunk of the C generator, which holds many."""

    start: int
    end: int
    symbol: str


class UnknownRuntimeError(BadDataError):
    """The runtime is not laid out as `layout` describes."""


def _require(holds: bool, damage: str) -> None:
    if not holds:
        raise BadDataError(damage)


class RuntimeTables:
    def __init__(self, elf: Elf, symbols: Elf) -> None:
        self.elf = elf
        self._symbols = symbols
        state = next(filter(None, map(symbols.symbol, _STATE_SYMBOLS)), None)
        if state is None:
            raise UnknownRuntimeError("it has no gcState")
        self.state, size = state
        if size != layout.STATE_SIZE:
            raise UnknownRuntimeError(f"gcState has {size} bytes, not {layout.STATE_SIZE}")
        self.is_native = symbols.symbol(layout.JUMP_TO_SML) is not None
        self.code = elf.data(".text")
        self._constants_start, self._constants = _constants_of(elf)
        _require(bool(self.code and self._constants), "it lacks its code or its constants")
        self.code_start = elf.sections[".text"].address
        self.sources = self._sources()
        self.nests = Nests(self.sources)
        self._nest_of = [self.nests.add(self._sequence(at)) for at in self._pointers("sourceSeqs")]
        self.frames = self._frames()
        self.object_types = [
            ObjectType._make((*row, "")) for row in self._rows("objectTypes", layout.OBJECT_TYPE)
        ]
        if self.object_types[layout.THREAD_TYPE : layout.THREAD_TYPE + 1] != [layout.THREAD]:
            raise UnknownRuntimeError("its threads have other fields")
        _require(all(kind.tag <= max(Tag) for kind in self.object_types), "a type has a false tag")

    def extent(self, name: str) -> tuple[int, int]:
        """Return the address and the size of a symbol, or zeros if it is absent."""
        return self._symbols.symbol(name) or (0, 0)

    def nest(self, sequence: int) -> int:
        """Return the nest that an index in `sourceSeqs` stands for."""
        return self._nest_of[sequence] if 0 <= sequence < len(self._nest_of) else NOWHERE

    def functions(self) -> list[MachineFunction]:
        """Return the generated code, in order of address."""
        table, names = self._symbols.symbol_tables()
        text = range(self.code_start, self.code_start + len(self.code))
        sized, starts, is_localised = [], {}, False
        for name_at, info, visibility, _, address, size in SYMBOL.iter_unpack(table):
            if info == _FILE:
                is_localised = not name_at  # GNU ld lists the globals that it hid under no file.
            elif size and address in text:
                sized.append(MachineFunction(address, address + size, string_at(names, name_at)))
            elif address in text and not info & _TYPE and (info or visibility or is_localised):
                starts[address] = string_at(names, name_at)
        if not self.is_native:
            chunks = sorted({function for function in sized if _CHUNK.fullmatch(function.symbol)})
            limits = [*(function.start for function in chunks), text.stop][1:]
            is_apart = all(
                function.end <= limit for function, limit in zip(chunks, limits, strict=True)
            )
            _require(is_apart, "the symbols of its chunks overlap")
            return chunks
        edges = sorted([*(function.start for function in sized), *starts, text.stop])
        return [
            MachineFunction(start, edges[bisect_right(edges, start)], symbol)
            for start, symbol in sorted(starts.items())
            if _NUMBERED.fullmatch(symbol) or symbol in layout.STUBS
        ]

    @cached_property
    def chunk_entries(self) -> dict[int, list[int]]:
        """The frame indices for which each chunk is called."""
        start, size = self.extent("nextChunks")
        entries: dict[int, list[int]] = {}
        for number in range(min(size // layout.WORD, len(self.frames))):
            entries.setdefault(self.pointer(start + number * layout.WORD), []).append(number)
        return entries

    def pointer(self, address: int) -> int:
        """Return a pointer in the file's data, as it would be at the link-time address."""
        return self._relocations.get(address) or int.from_bytes(self.elf.read(address, 8), "little")

    @cached_property
    def _relocations(self) -> dict[int, int]:
        return relative_pointers(self.elf)

    def _rows(self, name: str, shape: struct.Struct) -> list[tuple[int, ...]]:
        address, size = self.extent(name)
        if size % shape.size:
            raise UnknownRuntimeError(f"the entries of {name} do not have {shape.size} bytes")
        data = self.elf.read(address, size)
        _require(len(data) == size, f"{name} runs past the end of its section")
        return list(shape.iter_unpack(data))

    def _pointers(self, name: str) -> list[int]:
        start = self.extent(name)[0]
        rows = self._rows(name, layout.POINTER)
        return [self._relocations.get(start + 8 * at, row[0]) for at, row in enumerate(rows)]

    def _constant(self, address: int) -> int:
        """Return the offset among the file's constants of an address that a table holds."""
        at = address - self._constants_start
        if not 0 <= at < len(self._constants):
            raise BadDataError(f"a table has the false pointer {address:#x}")
        return at

    def _counted(self, address: int, code: str, limit: int) -> tuple[int, ...] | None:
        """Return an array that starts with its length, or None if that is over the limit."""
        at, size = self._constant(address), struct.calcsize(code)
        count = int.from_bytes(self._constants[at : at + size], "little")
        if at + size * (count + 1) > len(self._constants):
            raise BadDataError(f"a table has an array of the false length {count}")
        if count > limit:
            return None
        return struct.unpack_from(f"<{count}{code}", self._constants, at + size)

    def _sequence(self, address: int) -> tuple[int, ...]:
        """Return a source sequence. A very long one lists a source's callees, and is not a nest."""
        numbers = self._counted(address, "I", _MAX_NESTING) or ()
        _require(max(numbers, default=-1) < len(self.sources), "a sequence has a false source")
        return numbers

    def _sources(self) -> list[SourceFunction | None]:
        names = []
        for at in map(self._constant, self._pointers("sourceNames")):
            end = self._constants.find(b"\0", at, at + _MAX_NAME)
            _require(end >= 0, "a source's name has no end")
            names.append(parse_source(decode(self._constants[at:end])))
        numbers = [name for name, _ in self._rows("sources", layout.SOURCE)]
        _require(max(numbers, default=-1) < len(names), "a source has a false name")
        return [names[number] for number in numbers]

    def _frames(self) -> list[FrameInfo]:
        start, frames = self.extent("frameInfos")[0], []
        rows = self._rows("frameInfos", layout.FRAME_INFO)
        counted, max_kind = cache(self._counted), max(MltonFrameKind)  # Frames share their offsets.
        for number, (kind, offsets, size, sequence) in enumerate(rows):
            if kind > max_kind or size % layout.ALIGNMENT:
                raise UnknownRuntimeError(f"entry {number} of frameInfos makes no sense")
            field = start + number * layout.FRAME_INFO.size + layout.WORD
            pointers = counted(self._relocations.get(field, offsets), "H", size // layout.WORD)
            has_source = sequence < max(len(self._nest_of), 1)
            if pointers is None or max(pointers, default=-1) >= size or not has_source:
                raise BadDataError(f"entry {number} of frameInfos has a false slot or source")
            frames.append(FrameInfo(kind, size, pointers, self.nest(sequence)))
        if not frames:
            raise UnknownRuntimeError("it has no frameInfos")
        return frames


def _constants_of(elf: Elf) -> tuple[int, bytes]:
    """Return the address and the bytes of all constant sections, which linkers keep together."""
    sections = sorted(elf.constant_sections(), key=lambda section: section.address)
    if not sections:
        return 0, b""
    first, last = sections[0], sections[-1]
    return first.address, elf.read_file(first.offset, last.address + last.size - first.address)

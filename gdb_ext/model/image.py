"""The files that a process has mapped, and what is known about an address in them."""

from __future__ import annotations

import os
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Protocol

from gdb_ext.arch.architecture import Architecture
from gdb_ext.arch.processors import NATIVE
from gdb_ext.binary.debug_file import DEFAULT_DIRECTORIES, find_debug_file, has_dwarf
from gdb_ext.binary.dwarf_frames import CallFrames, DebugFrames
from gdb_ext.binary.elf import PT_LOAD, SHF_ALLOC, SHF_EXECINSTR, Elf
from gdb_ext.index import cache
from gdb_ext.index.part import IndexPart
from gdb_ext.index.reader import Index
from gdb_ext.index.schema import FOR_LIBRARY_STEP, FOR_STEP, Location, Origin
from gdb_ext.index.source_files import SourceSearch, file_status
from gdb_ext.model.frames import Site

if TYPE_CHECKING:
    from gdb_ext.index.c_code import ForeignCode
    from gdb_ext.index.named_variables import Stamping
    from gdb_ext.index.symbol_schema import VariableNamer

_ORIGINS = {int(origin): origin for origin in Origin}


class SourceLanguage(Protocol):
    """The part of a language that it takes to describe an address."""

    name: str
    dwarf_language: int
    value_type: str  # The type, as for a variable, of a plain pointer into its heap.
    pointer_types: frozenset[str]  # The types whose words have a stamp: see `model/variables.py`.
    lexer: str  # The language's name in Pygments.

    def span(self, place: Place) -> Location | None:
        """Return the exact expression at a place, as far as the debug data tells."""

    def doubt(self, place: Place, site: Site) -> str:
        """Return the mark for a frame whose name or line is not certain; else nothing."""

    def note(self, place: Place, site: Site) -> str:
        """Return what the build has recorded of a frame, such as "tail call"; else nothing."""

    @property
    def variable_namer(self) -> Callable[[Image], VariableNamer] | None:
        """Makes what gives the symbol file an image's source variables."""

    @property
    def stamping(self) -> Callable[[Image], Stamping] | None:
        """Says how an image's symbol file stamps the words of `pointer_types`."""

    def source_lines(self, path: str) -> list[str] | None:
        """Return a file's lines, with the columns that the compiler counts."""


class Image:
    """An executable or shared library. It has an index if a supported compiler made it."""

    def __init__(
        self, elf: Elf, directories: Sequence[str] = DEFAULT_DIRECTORIES, debug_path: str = ""
    ) -> None:
        self.elf = elf
        self.language: SourceLanguage | None = None
        self.index: Index | None = None
        self.cache_name = ""  # The cache key, and a checksum of the index.
        self.search = SourceSearch()
        self.orders_by_start = False  # Whether the gdb in use orders blocks by their start.
        self.may_download = False  # Whether to ask debuginfod. Within gdb, gdb does that.
        self._directories = directories
        self._debug_path = debug_path

    @cached_property
    def debug(self) -> Elf:
        """The file that holds the debug data: a separate one, or else the image's own."""
        debug = find_debug_file(self.elf, self._directories, self._debug_path)
        if self.may_download and debug is self.elf and not has_dwarf(debug):
            from gdb_ext.binary import debuginfod

            if path := debuginfod.find("debuginfo", self.elf.build_id()):
                return find_debug_file(self.elf, (), path)
        return debug

    @cached_property
    def cache_key(self) -> str:
        """The prefix of the names of the image's cache entries."""
        return cache.key(dict.fromkeys((self.elf, self.debug)))

    @property
    def arch(self) -> Architecture:
        return self.elf.architecture()

    @cached_property
    def c_code(self) -> ForeignCode:
        """The functions and lines of the code that the index does not cover."""
        from gdb_ext.index.c_code import ForeignCode

        code = ForeignCode(
            self.elf, self.debug, self.language.dwarf_language if self.language else None
        )
        if self.index:  # It may have recognised functions whose symbols were stripped.
            for name in self.index.facts["recognised"]:
                if symbol := self.symbol(name):
                    code.symbols.add(name, symbol[0], symbol[1])
        return code

    @cached_property
    def call_frames(self) -> CallFrames:
        return CallFrames(self.elf)

    @cached_property
    def debug_frames(self) -> DebugFrames:
        return DebugFrames(self.debug)

    @cached_property
    def extent(self) -> range:
        """The link-time addresses that the image occupies.

        The loader goes by the segments, so a damaged section cannot claim another file's code.
        """
        segments = (segment for segment in self.elf.segments() if segment.type == PT_LOAD)
        loaded = [(segment.address, segment.memory_size) for segment in segments]
        if not loaded:  # An object file has only sections.
            sections = [section for section in self.elf.all_sections if section.flags & SHF_ALLOC]
            loaded = [(section.address, section.size) for section in sections]
        start = min((address for address, _ in loaded), default=0)
        return range(start, max((address + size for address, size in loaded), default=0))

    @property
    def name(self) -> str:
        return os.path.basename(self.elf.path)

    def is_code(self, address: int) -> bool:
        sections = (section for section in self.elf.all_sections if section.flags & SHF_EXECINSTR)
        return any(0 <= address - section.address < section.size for section in sections)

    def is_newer_than(self, path: str) -> bool:
        status = file_status(path)
        return status is not None and status.st_mtime_ns <= self.elf.stat.st_mtime_ns

    @cached_property
    def symbols(self) -> Elf:
        """The file with the fullest symbol table."""
        return self.debug if self.debug.has(".symtab") else self.elf

    def symbol(self, name: str) -> tuple[int, int] | None:
        """Return a symbol's address and size. The index has those that every backtrace needs."""
        noted = self.index.facts["symbols"] if self.index else {}
        if name not in noted:
            return self.symbols.symbol(name)
        pair = noted[name]  # JSON has made a list of the tuple.
        return (pair[0], pair[1]) if pair else None


class Mapping(NamedTuple):
    """An image, and where a process has loaded it."""

    image: Image
    bias: int  # What is added to a link-time address.


class Place:
    """An address in indexed code. Its routine and line range are numbers in its part."""

    __slots__ = ("bias", "image", "line_range", "part", "routine")

    def __init__(
        self, image: Image, part: IndexPart, bias: int, routine: int, line_range: int
    ) -> None:
        self.image = image
        self.part = part
        self.bias = bias
        self.routine = routine
        self.line_range = line_range

    @property
    def index(self) -> Index:
        assert self.image.index is not None
        return self.image.index

    @property
    def name(self) -> str:
        return self.part.line_range_name(self.line_range)

    @property
    def symbol(self) -> str:
        return self.part.symbol(self.routine)

    @property
    def origin(self) -> Origin:
        return _ORIGINS[self.part.origins[self.routine]]

    @property
    def has_debug_data(self) -> bool:
        origin = self.origin
        return origin == Origin.SOURCE or (origin == Origin.LIBRARY and self.location is not None)

    @property
    def entry(self) -> int:
        return self.part.entries[self.routine] + self.bias

    @property
    def end(self) -> int:
        return self.part.ends[self.routine] + self.bias

    @property
    def location(self) -> Location | None:
        return self.part.location(self.part.line_range_positions[self.line_range])

    @property
    def line(self) -> tuple[str, int] | None:
        """The file's name and the line, which tell whether two places are on the same line."""
        location = self.location
        return (location.file.name, location.line) if location else None

    @property
    def inlined_from(self) -> int:
        """For inlined code, an address that resolves like a return into its caller; else zero."""
        return self.relocated(self.part.line_range_callers[self.line_range])

    def relocated(self, address: int) -> int:
        """Return where an address from the index is in the process. Zero stays zero."""
        return address + self.bias if address else 0


class Program:
    """All that a process has mapped. Valid until a file is loaded or unloaded."""

    def __init__(self, mappings: Iterable[Mapping], steps_into_libraries: bool = False) -> None:
        self.steps_into_libraries = steps_into_libraries
        self.step_purposes = FOR_STEP | (FOR_LIBRARY_STEP if steps_into_libraries else 0)
        self.mappings = sorted(mappings, key=lambda file: file.image.extent.start + file.bias)
        self._starts = [image.extent.start + bias for image, bias in self.mappings]
        self._places: dict[int, Place | None] = {}
        self._symbols: dict[str, range] = {}

    @cached_property
    def arch(self) -> Architecture:
        return next((image.arch for image, _, _ in self.indexed()), NATIVE)

    def indexed(self) -> list[tuple[Image, Index, int]]:
        """Return each image that has an index, that index, and the image's bias."""
        return [(image, image.index, bias) for image, bias in self.mappings if image.index]

    def mapping_at(self, address: int) -> Mapping | None:
        number = bisect_right(self._starts, address) - 1
        if number < 0:
            return None
        mapping = self.mappings[number]
        return mapping if address - mapping.bias in mapping.image.extent else None

    def place(self, address: int) -> Place | None:
        """Return what an index knows of an address; None if it is not in a language's code."""
        if address not in self._places:
            self._places[address] = self._find_place(address)
        return self._places[address]

    def _find_place(self, address: int) -> Place | None:
        mapping = self.mapping_at(address)
        if mapping is None or mapping.image.index is None:
            return None
        address -= mapping.bias
        part = mapping.image.index.part_at(address)
        if part is None or (routine := part.routine_at(address)) is None:
            return None
        return Place(mapping.image, part, mapping.bias, routine, part.line_range_at(address))

    def has_routine_at(self, address: int) -> bool:
        """Return whether an address is in a language's code, sooner than `place` can."""
        mapping = self.mapping_at(address)
        index = mapping.image.index if mapping else None
        return bool(mapping and index and index.has_routine_at(address - mapping.bias))

    def starts_line(self, address: int) -> bool:
        """Return whether a step may end at an address."""
        place = self.place(address)
        return place is not None and place.part.is_stop(address - place.bias, self.step_purposes)

    def is_stepped(self, place: Place) -> bool:
        """Return whether steps may end in a place's routine."""
        is_wanted = self.steps_into_libraries and place.has_debug_data
        return is_wanted or place.origin == Origin.SOURCE

    def symbol_extent(self, name: str) -> range:
        """Return the addresses that a symbol of the indexed files covers; `range(0)` if absent."""
        if name not in self._symbols:
            self._symbols[name] = range(0)
            for image, _, bias in sorted(self.indexed(), key=_search_order):
                if symbol := image.symbol(name):
                    address, size = symbol
                    self._symbols[name] = range(address + bias, address + bias + size)
                    break
        return self._symbols[name]

    def is_within(self, sites: Sequence[Site], functions: Iterable[str]) -> bool:
        """Return whether any of some frames is in one of the functions with these symbols."""
        extents = list(filter(None, map(self.symbol_extent, functions)))
        return any(site.address in extent for extent in extents for site in sites)

    def symbol(self, name: str) -> int:
        """Return the address of a symbol of the indexed files; zero if absent."""
        return self.symbol_extent(name).start


def _search_order(indexed: tuple[Image, Index, int]) -> tuple[bool, int]:
    """Return the key by which files are searched for a symbol.

    The executable comes first, because its copy of a variable is the one in use. Small libraries
    follow, because most symbols that we ask for are in the runtime's, which is the smallest.
    """
    image, _, _ = indexed
    return not image.elf.has(".interp"), len(image.extent)

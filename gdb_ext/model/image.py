"""The files that a process has mapped, and what is known about an address in them."""

from __future__ import annotations

import gc
import os
import zlib
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from gdb_ext.binary.debug_file import DEFAULT_DIRECTORIES, find_debug_file
from gdb_ext.binary.dwarf_frames import CallFrames
from gdb_ext.binary.elf import SHF_ALLOC, SHF_EXECINSTR, Elf
from gdb_ext.errors import DECODING_ERRORS, BadDataError
from gdb_ext.index import cache
from gdb_ext.index.reader import Index, Location, Origin
from gdb_ext.index.source_files import SourceSearch
from gdb_ext.text import encode

if TYPE_CHECKING:
    from gdb_ext.model.language import Language

_ORIGINS = {int(origin): origin for origin in Origin}


class Image:
    """An executable or shared library. One that a supported compiler made has an index."""

    def __init__(
        self, elf: Elf, directories: Sequence[str] = DEFAULT_DIRECTORIES, debug_path: str = ""
    ) -> None:
        self.elf = elf
        self.language: Language | None = None
        self.index: Index | None = None
        self.cache_name = ""
        self.search = SourceSearch()
        self._directories = directories
        self._debug_path = debug_path

    @cached_property
    def debug(self) -> Elf:
        return find_debug_file(self.elf, self._directories, self._debug_path)

    @cached_property
    def call_frames(self) -> CallFrames:
        return CallFrames(self.elf)

    @cached_property
    def extent(self) -> range:
        loaded = [each for each in self.elf.all_sections if each.flags & SHF_ALLOC]
        start = min((section.address for section in loaded), default=0)
        return range(start, max((section.address + section.size for section in loaded), default=0))

    @property
    def name(self) -> str:
        return os.path.basename(self.elf.path)

    def is_code(self, address: int) -> bool:
        sections = (each for each in self.elf.all_sections if each.flags & SHF_EXECINSTR)
        return any(0 <= address - section.address < section.size for section in sections)

    def is_newer_than(self, path: str) -> bool:
        try:
            return os.stat(encode(path)).st_mtime_ns <= self.elf.stat.st_mtime_ns
        except OSError:
            return False

    @cached_property
    def symbols(self) -> Elf:
        """The file with the fullest symbol table."""
        return self.debug if self.debug.has(".symtab") else self.elf

    def symbol(self, name: str) -> tuple[int, int] | None:
        """Its address and size. The index has those that every backtrace needs."""
        noted = self.index.facts["symbols"] if self.index else {}
        if name in noted:
            return (noted[name][0], noted[name][1]) if noted[name] else None
        return self.symbols.symbol(name)

    def load_index(
        self,
        language: Language,
        progress: Callable[[float], None],
        fill_cache: Callable[[Image, Callable[[float], None]], None] | None = None,
    ) -> Index:
        """Take the index from the cache, which `fill_cache` may put it in, or else build it."""
        self.elf.require_x86_64()
        name = cache.key(dict.fromkeys((self.elf, self.debug)))
        index = self._cached_index(name)
        if index is None and fill_cache:
            fill_cache(self, progress)
            index = self._cached_index(name)
        if index is None:
            data = self._build_index(language, progress)
            cache.store(name + ".index", data)
            index = Index(data)
        self.cache_name = f"{name}-{zlib.crc32(index.data):x}"
        self.language, self.index = language, index
        return index

    def _cached_index(self, name: str) -> Index | None:
        data = cache.load(name + ".index")
        index = Index(data) if data else None
        return index if index and index.is_current(self.search) else None

    @property
    def symbol_file_name(self) -> str:
        return self.cache_name + ".debug"

    def symbol_file(self) -> bytes:
        """The index in the form that gdb reads."""
        from gdb_ext.index.symbol_file import write_symbol_file

        assert self.index is not None and self.language is not None
        # gdb may be given the debug file in the program's place, and that lacks the unwind rows.
        return write_symbol_file(
            self.elf,
            self.index,
            self.language.dwarf_language,
            self.language.value_type,
            with_unwind_rows=self.debug is not self.elf,
        )

    def _build_index(self, language: Language, progress: Callable[[float], None]) -> bytes:
        was_enabled = gc.isenabled()
        gc.disable()  # Nothing becomes garbage until the end, and looking for it doubles the time.
        try:
            return language.build_index(self, progress)
        except DECODING_ERRORS as error:
            raise BadDataError(f"{self.elf.path} is damaged: {error}") from error
        finally:
            self.elf.forget_data()
            self.debug.forget_data()
            if was_enabled:
                gc.enable()


class Mapping(NamedTuple):
    image: Image
    bias: int  # What is added to a link-time address.


class Place:
    """An address in indexed code."""

    __slots__ = ("bias", "image", "index", "routine", "spot")

    def __init__(self, image: Image, index: Index, bias: int, routine: int, spot: int) -> None:
        self.image = image
        self.index = index
        self.bias = bias
        self.routine = routine
        self.spot = spot

    @property
    def name(self) -> str:
        return self.index.spot_name(self.spot)

    @property
    def symbol(self) -> str:
        return self.index.symbol(self.routine)

    @property
    def origin(self) -> Origin:
        return _ORIGINS[self.index.origins[self.routine]]

    @property
    def entry(self) -> int:
        return self.index.entries[self.routine] + self.bias

    @property
    def end(self) -> int:
        return self.index.ends[self.routine] + self.bias

    @property
    def location(self) -> Location | None:
        return self.index.location(self.index.spot_positions[self.spot])

    @property
    def inlined_from(self) -> int:
        """For inlined code, an address that resolves like a return into its caller; else zero."""
        return self._relocated(self.index.spot_callers[self.spot])

    def link(self, column: str) -> int:
        """The address that one of the language's own columns holds for this routine, or zero."""
        return self._relocated(self.index.column(column)[self.routine])

    def _relocated(self, address: int) -> int:
        return address and address + self.bias


class Program:
    """All that a process has mapped. Valid until a file is loaded or unloaded."""

    def __init__(self, mappings: Iterable[Mapping]) -> None:
        self.mappings = sorted(mappings, key=lambda each: each.image.extent.start + each.bias)
        self._starts = [image.extent.start + bias for image, bias in self.mappings]
        self._places: dict[int, Place | None] = {}
        self._symbols: dict[str, range] = {}

    def indexed(self) -> list[tuple[Image, Index, int]]:
        return [(image, image.index, bias) for image, bias in self.mappings if image.index]

    def mapping_at(self, address: int) -> Mapping | None:
        number = bisect_right(self._starts, address) - 1
        if number < 0:
            return None
        mapping = self.mappings[number]
        return mapping if address - mapping.bias in mapping.image.extent else None

    def place(self, address: int) -> Place | None:
        if address not in self._places:
            self._places[address] = self._find_place(address)
        return self._places[address]

    def _find_place(self, address: int) -> Place | None:
        mapping = self.mapping_at(address)
        if mapping is None or mapping.image.index is None:
            return None
        index, address = mapping.image.index, address - mapping.bias
        routine = index.routine_at(address)
        if routine is None:
            return None
        return Place(mapping.image, index, mapping.bias, routine, index.spot_at(address))

    def symbol_extent(self, name: str) -> range:
        """The addresses that a symbol of the indexed files covers; it starts at zero if absent."""
        if name not in self._symbols:
            self._symbols[name] = range(0)
            # The executable's copy of a variable is the one in use. After that, a runtime's symbols
            # are asked for most, and its library is the smallest.
            for image, _, bias in sorted(
                self.indexed(),
                key=lambda each: (not each[0].elf.has(".interp"), len(each[1].starts)),
            ):
                if found := image.symbol(name):
                    self._symbols[name] = range(found[0] + bias, found[0] + bias + found[1])
                    break
        return self._symbols[name]

    def symbol(self, name: str) -> int:
        return self.symbol_extent(name).start

"""A core dump from the kernel or from gcore, read without a debugger."""

from __future__ import annotations

import os
import shlex
from bisect import bisect_right
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from gdb_ext.arch.architecture import Registers
from gdb_ext.binary.elf import ET_CORE, PF_W, PT_LOAD, Elf
from gdb_ext.errors import InspectError
from gdb_ext.model.image import Image, Mapping, Program
from gdb_ext.model.memory import Memory
from gdb_ext.targets.backend import backend_for
from gdb_ext.targets.core_files import is_same_file, path_by_build_id
from gdb_ext.targets.core_notes import CoreNotes, FileRegion, build_id_in
from gdb_ext.targets.images import joined, open_image, open_vdso, unchanging_bytes

_MAX_VDSO_SIZE = 1 << 20
# The tool that unpacks a compressed file, by the file's first bytes.
_UNPACKERS = {
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\xfd7zXZ": "xz",
    b"\x04\x22\x4d\x18": "lz4",
    b"\x1f\x8b": "gzip",
}


class _Load(NamedTuple):
    """The part of a loaded segment that is in the core's file."""

    address: int
    size: int
    offset: int


class Core:
    def __init__(
        self, binary: str, path: str, say: Callable[[str], None], sysroot: str = ""
    ) -> None:
        self._say = say
        self._sysroot = sysroot
        self.problems: list[str] = []
        executable = open_image(binary, say, sysroot)
        _refuse_compressed(path)
        self._elf = Elf(path)
        if self._elf.type != ET_CORE:
            raise InspectError(f"{path} is not a core dump")
        self._arch = self._elf.architecture()
        self._read_segments()
        self._notes = notes = CoreNotes(self._elf)
        self.threads, self.signal = notes.threads, notes.signal
        if notes.is_damaged:
            self.problems.append(f"the notes of {path} are damaged")
        if not notes.threads or not notes.entry:
            raise InspectError(
                self.problems[0] if self.problems else f"{path} is damaged: it lists no threads"
            )
        main = Mapping(executable, notes.entry - executable.elf.entry)
        main_regions = next(filter(partial(_contain, notes.entry), notes.files.values()), [])
        is_aligned = main.bias % self._arch.page_size == 0
        if not is_aligned or not is_same_file(main, main_regions, self._from_core):
            raise InspectError(f"{path} is not a core of {binary}")
        libraries = [
            self._library(library_path, regions)
            for library_path, regions in notes.files.items()
            if regions is not main_regions
        ]
        self.program = Program([main, *filter(None, [*libraries, self._vdso()])])

    def _read_segments(self) -> None:
        segments = self._elf.segments()
        self.writable: list[range] = []
        self._loads: list[_Load] = []
        for segment in segments:
            if segment.type == PT_LOAD and segment.file_size:
                self._loads.append(_Load(segment.address, segment.file_size, segment.offset))
            if segment.type == PT_LOAD and segment.flags & PF_W:
                self.writable.append(range(segment.address, segment.address + segment.memory_size))
        self._loads.sort()
        self._starts = [load.address for load in self._loads]
        full_size = max((segment.offset + segment.file_size for segment in segments), default=0)
        missing = full_size - self._elf.stat.st_size
        if missing > 0:
            self.problems.append(f"{self._elf.path} is truncated: {missing:,} bytes are missing")

    def all_registers(self, thread: int) -> Registers:
        """Return a thread's registers, the vector registers among them."""
        vector_state = self._notes.vector_states.get(thread, b"")
        return {**self.threads[thread], **backend_for(self._arch).vectors_in(vector_state)}

    def _mapped_at(self, image: Image, start: int) -> Mapping:
        """Return the mapping of an image whose first page is at `start`."""
        linked_start = image.extent.start - image.extent.start % self._arch.page_size
        return Mapping(image, start - linked_start)

    def _vdso(self) -> Mapping | None:
        start = self._notes.vdso_start
        image = open_vdso(self._from_core(start, _MAX_VDSO_SIZE))
        return self._mapped_at(image, start) if image else None

    def _library(self, path: str, regions: list[FileRegion]) -> Mapping | None:
        """Return a mapped file if it is a shared library, and the very same file can be found."""
        start = next((region.start for region in regions if not region.offset), None)
        if start is None or ".so" not in os.path.basename(path):
            return None
        build_id = build_id_in(self._from_core(start, self._arch.page_size))
        same_build = build_id and path_by_build_id(path, build_id, self._sysroot)
        advice = "" if self._sysroot else "; if it ran elsewhere, give --sysroot"
        try:
            image = open_image(same_build or self._sysroot + path, self._say, self._sysroot)
        except InspectError as error:
            self.problems.append(f"{error}{advice}")
            return None
        mapping = self._mapped_at(image, start)
        if same_build or (not build_id and is_same_file(mapping, regions, self._from_core)):
            return mapping
        wanted = f", when its build id was {build_id}" if build_id else ""
        self.problems.append(f"{path} has changed since the core was dumped{wanted}{advice}")
        return None

    def _from_core(self, address: int, size: int) -> bytes:
        """Return up to `size` bytes that were dumped, as far as the end of their segment."""
        number = bisect_right(self._starts, address) - 1
        if number < 0:
            return b""
        start, length, offset = self._loads[number]
        return self._elf.read_file(offset + address - start, min(size, start + length - address))

    def _read_part(self, address: int, size: int) -> bytes:
        # A core leaves out code and constants.
        return self._from_core(address, size) or unchanging_bytes(self.program, address, size)

    def memory(self) -> Memory:
        return Memory(partial(joined, self._read_part))


def _contain(address: int, regions: list[FileRegion]) -> bool:
    return any(region.start <= address < region.end for region in regions)


def _refuse_compressed(path: str) -> None:
    """Raise if a core is compressed: reading threads needs random access."""
    start = b""
    if os.path.isfile(path) and os.access(path, os.R_OK):
        with open(path, "rb") as file:
            start = file.read(8)
    for magic, tool in _UNPACKERS.items():
        if start.startswith(magic):
            command = f"{tool} -dc {shlex.quote(path)} > core"
            raise InspectError(f"{path} is compressed; unpack it with `{command}`")

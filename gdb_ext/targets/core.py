"""A core dump from the kernel or from gcore, read without a debugger."""

from __future__ import annotations

import os
import shlex
import struct
from bisect import bisect_right
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from gdb_ext.arch.architecture import Registers
from gdb_ext.binary.elf import ET_CORE, PT_LOAD, PT_NOTE, Elf, notes
from gdb_ext.binary.reading import unpack_at, whole_rows
from gdb_ext.errors import BadDataError, InspectError
from gdb_ext.model.image import Mapping, Program
from gdb_ext.model.memory import Memory
from gdb_ext.model.threads import Signal
from gdb_ext.targets.core_files import (
    PAGE,
    FileRegion,
    dumped_build_id,
    is_same_file,
    path_by_build_id,
)
from gdb_ext.targets.images import joined, open_image, open_vdso, unchanging_bytes
from gdb_ext.targets.x86_64.vector_state import vectors_in
from gdb_ext.text import decode

_NT_PRSTATUS, _NT_AUXV, _NT_FILE, _NT_SIGINFO = 1, 6, 0x46494C45, 0x53494749
_NT_PRPSINFO, _PROCESS_ID = 3, 24  # struct elf_prpsinfo in sys/procfs.h.
_NT_FPREGSET = 2
_AT_ENTRY, _AT_SYSINFO_EHDR = 9, 33
_MAX_VDSO_SIZE = 1 << 20
_WRITABLE = 2
_STATUS_THREAD, _STATUS_REGISTERS = 32, 112  # struct elf_prstatus in sys/procfs.h.
_UNPACKERS = {
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\xfd7zXZ": "xz",
    b"\x04\x22\x4d\x18": "lz4",
    b"\x1f\x8b": "gzip",
}
_PAIR, _TRIPLE = struct.Struct("<QQ"), struct.Struct("<QQQ")


class _Load(NamedTuple):
    address: int
    size: int  # Of the part that is in the file.
    offset: int


class Core:
    def __init__(
        self, binary: str, path: str, say: Callable[[str], None], sysroot: str = ""
    ) -> None:
        self._say = say
        self._sysroot = sysroot
        self.signal: Signal | None = None
        self._pid = 0
        self.problems: list[str] = []
        self.threads: dict[int, Registers] = {}
        self._vector_states: dict[int, bytes] = {}
        self._vdso_start = 0
        executable = open_image(binary, say, sysroot)
        _refuse_compressed(path)
        self._elf = elf = Elf(path)
        if elf.type != ET_CORE:
            raise InspectError(f"{path} is not a core dump")
        self._register_names = elf.architecture().kernel_registers
        segments = elf.segments()
        self._loads = sorted(_Load(s[3], s[5], s[2]) for s in segments if s[0] == PT_LOAD and s[5])
        self.writable = [
            range(s[3], s[3] + s[6]) for s in segments if s[0] == PT_LOAD and s[1] & _WRITABLE
        ]
        self._starts = [load.address for load in self._loads]
        if (missing := max((s[2] + s[5] for s in segments), default=0) - elf.stat.st_size) > 0:
            self.problems.append(f"{path} is truncated: {missing:,} bytes are missing")
        self._entry, self._files = 0, dict[str, list[FileRegion]]()
        for segment in segments:
            if segment[0] == PT_NOTE:
                self._read_notes(elf.read_file(segment[2], segment[5]))
        if not self.threads or not self._entry:
            raise InspectError(
                self.problems[0] if self.problems else f"{path} is damaged: it lists no threads"
            )
        main = Mapping(executable, self._entry - executable.elf.entry)
        own = next((each for each in self._files.values() if _holds(each, self._entry)), [])
        if main.bias % PAGE or not is_same_file(main, own, self._from_core):
            raise InspectError(f"{path} is not a core of {binary}")
        libraries = (self._library(*each) for each in self._files.items() if each[1] is not own)
        self.program = Program([main, *filter(None, [*libraries, self._vdso()])])

    def all_registers(self, thread: int) -> Registers:
        """Return a thread's registers, the vector registers among them."""
        return {**self.threads[thread], **vectors_in(self._vector_states.get(thread, b""))}

    def _vdso(self) -> Mapping | None:
        if image := open_vdso(self._from_core(self._vdso_start, _MAX_VDSO_SIZE)):
            return Mapping(image, self._vdso_start - image.extent.start // PAGE * PAGE)
        return None

    def _read_notes(self, data: bytes) -> None:
        try:
            for _, kind, note in notes(data):
                if kind == _NT_PRSTATUS:
                    names = self._register_names
                    values = unpack_at(f"<{len(names)}Q", note, _STATUS_REGISTERS)
                    (thread,) = unpack_at("<I", note, _STATUS_THREAD)
                    self.threads[thread] = dict(zip(names, values, strict=True))
                elif kind == _NT_AUXV:
                    facts = dict(whole_rows(_PAIR, note))
                    self._entry = facts.get(_AT_ENTRY, 0)
                    self._vdso_start = facts.get(_AT_SYSINFO_EHDR, 0)
                elif kind == _NT_FPREGSET and self.threads:
                    self._vector_states[next(reversed(self.threads))] = note
                elif kind == _NT_PRPSINFO:
                    (self._pid,) = unpack_at("<I", note, _PROCESS_ID)
                elif kind == _NT_SIGINFO and self.threads and not self.signal:
                    number, _, code, detail = unpack_at("<3i4xQ", note, 0)
                    thread = next(reversed(self.threads))  # The note follows its thread's.
                    self.signal = Signal.if_fatal(number, code, detail, self._pid, thread)
                elif kind == _NT_FILE:
                    self._read_files(note)
        except BadDataError:
            self.problems.append(f"the notes of {self._elf.path} are damaged")

    def _read_files(self, note: bytes) -> None:
        """Read NT_FILE: a count and a page size, then a row for each mapping, then their paths."""
        count, page_size = unpack_at(_PAIR.format, note, 0)
        paths_at = _PAIR.size + _TRIPLE.size * count
        rows = whole_rows(_TRIPLE, note[_PAIR.size : paths_at])
        for (start, end, page), path in zip(rows, note[paths_at:].split(b"\0"), strict=False):
            regions = self._files.setdefault(decode(path).removesuffix(" (deleted)"), [])
            regions.append(FileRegion(start, end, page * page_size))

    def _library(self, path: str, regions: list[FileRegion]) -> Mapping | None:
        start = next((each.start for each in regions if not each.offset), None)
        if start is None or ".so" not in os.path.basename(path):
            return None
        build_id = dumped_build_id(self._from_core, start)
        found = build_id and path_by_build_id(path, build_id, self._sysroot)
        advice = "" if self._sysroot else "; if it ran elsewhere, give --sysroot"
        try:
            image = open_image(found or self._sysroot + path, self._say, self._sysroot)
        except InspectError as error:
            self.problems.append(f"{error}{advice}")
            return None
        mapping = Mapping(image, start - image.extent.start // PAGE * PAGE)
        if found or (not build_id and is_same_file(mapping, regions, self._from_core)):
            return mapping
        wanted = f", when its build id was {build_id}" if build_id else ""
        self.problems.append(f"{path} has changed since the core was dumped{wanted}{advice}")
        return None

    def _from_core(self, address: int, size: int) -> bytes:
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


def _holds(regions: list[FileRegion], address: int) -> bool:
    return any(each.start <= address < each.end for each in regions)


def _refuse_compressed(path: str) -> None:
    """Threads are read from all over a core, which a compressed stream does not allow."""
    start = b""
    if os.path.isfile(path) and os.access(path, os.R_OK):
        with open(path, "rb") as file:
            start = file.read(8)
    for magic, tool in _UNPACKERS.items():
        if start.startswith(magic):
            command = f"{tool} -dc {shlex.quote(path)} > core"
            raise InspectError(f"{path} is compressed; unpack it with `{command}`")

"""A core dump from the kernel or from gcore, read without a debugger."""

from __future__ import annotations

import os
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
from gdb_ext.targets.images import joined, open_image, unchanging_bytes
from gdb_ext.text import decode

_NT_PRSTATUS, _NT_AUXV, _NT_FILE = 1, 6, 0x46494C45
_AT_ENTRY = 9
_WRITABLE = 2
_STATUS_THREAD, _STATUS_REGISTERS = 32, 112  # struct elf_prstatus in sys/procfs.h.
_PAGE = 4096
_PAIR, _TRIPLE = struct.Struct("<QQ"), struct.Struct("<QQQ")


class _Load(NamedTuple):
    address: int
    size: int  # Of the part that is in the file.
    offset: int


class Core:
    def __init__(self, binary: str, path: str, say: Callable[[str], None]) -> None:
        self._say = say
        self.problems: list[str] = []
        self.threads: dict[int, Registers] = {}
        executable = open_image(binary, say)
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
        self._entry, self._files = 0, dict[str, int]()
        for segment in segments:
            if segment[0] == PT_NOTE:
                self._read_notes(elf.read_file(segment[2], segment[5]))
        if not self.threads or not self._entry:
            raise InspectError(
                self.problems[0] if self.problems else f"{path} is damaged: it lists no threads"
            )
        main = Mapping(executable, self._entry - executable.elf.entry)
        if main.bias % _PAGE or not self._matches(main):
            raise InspectError(f"{path} is not a core of {binary}")
        self.program = Program([main, *self._libraries(main)])

    def _read_notes(self, data: bytes) -> None:
        try:
            for _, kind, note in notes(data):
                if kind == _NT_PRSTATUS:
                    names = self._register_names
                    values = unpack_at(f"<{len(names)}Q", note, _STATUS_REGISTERS)
                    (thread,) = unpack_at("<I", note, _STATUS_THREAD)
                    self.threads[thread] = dict(zip(names, values, strict=True))
                elif kind == _NT_AUXV:
                    self._entry = dict(whole_rows(_PAIR, note)).get(_AT_ENTRY, 0)
                elif kind == _NT_FILE:
                    self._read_files(note)
        except BadDataError:
            self.problems.append(f"the notes of {self._elf.path} are damaged")

    def _read_files(self, note: bytes) -> None:
        """Read NT_FILE: a count and a page size, then a row for each mapping, then their paths."""
        count, _ = unpack_at(_PAIR.format, note, 0)
        paths_at = _PAIR.size + _TRIPLE.size * count
        rows = whole_rows(_TRIPLE, note[_PAIR.size : paths_at])
        for (start, _, offset), path in zip(rows, note[paths_at:].split(b"\0"), strict=False):
            if not offset:
                self._files.setdefault(decode(path), start)

    def _libraries(self, main: Mapping) -> list[Mapping]:
        found = []
        for path, start in self._files.items():
            if (
                ".so" not in os.path.basename(path)
                or start + _PAGE - main.bias in main.image.extent
            ):
                continue
            try:
                image = open_image(path, self._say)
            except InspectError as error:
                self.problems.append(str(error))
                continue
            mapping = Mapping(image, start - image.extent.start // _PAGE * _PAGE)
            if self._matches(mapping):
                found.append(mapping)
            else:
                self.problems.append(f"{path} has changed since the core was dumped")
        return found

    def _matches(self, mapping: Mapping) -> bool:
        """Return whether a file is the one that was mapped, by the build id in its first page."""
        elf = mapping.image.elf
        section = elf.sections.get(".note.gnu.build-id") or elf.sections.get(".dynsym")
        if section is None:
            return True
        size = min(section.size, 256)
        dumped = self._from_core(section.address + mapping.bias, size)
        if dumped:
            return dumped == elf.read(section.address, size)[: len(dumped)]
        return (
            bool(self.problems)
            or mapping.bias + mapping.image.extent.start // _PAGE * _PAGE in self._files.values()
        )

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

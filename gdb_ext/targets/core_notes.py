"""Reads the notes of a core, with pyelftools: its threads, its signal and its mapped files.

pyelftools is slow to import, so only a command that opens a core imports it.
"""

from __future__ import annotations

import contextlib
import io
import struct
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from gdb_ext.arch.architecture import Registers
from gdb_ext.binary.elf import HEADER_SIZE, PT_NOTE, Elf
from gdb_ext.binary.reading import unpack_at, whole_rows
from gdb_ext.errors import BadDataError, InspectError
from gdb_ext.model.threads import Signal
from gdb_ext.targets.backend import backend_for
from gdb_ext.text import decode

if TYPE_CHECKING:
    from elftools.elf.elffile import ELFFile

_AUXV_ENTRY = struct.Struct("<QQ")
_AT_ENTRY, _AT_SYSINFO_EHDR = 9, 33
_PR_PID, _PR_REG = 32, 112  # Offsets in struct elf_prstatus, in sys/procfs.h.


class FileRegion(NamedTuple):
    """The addresses at which part of a file was mapped, and the offset of that part."""

    start: int
    end: int
    offset: int


class CoreNotes:
    """What the notes say, as far as the first damage in each segment."""

    def __init__(self, core: Elf) -> None:
        self.threads: dict[int, Registers] = {}
        self.vector_states: dict[int, bytes] = {}  # The NT_FPREGSET of each thread.
        self.files: dict[str, list[FileRegion]] = {}  # By path.
        self.signal: Signal | None = None
        self.entry = 0
        self.vdso_start = 0
        self.is_damaged = False
        self._pid = 0
        self._register_names = core.architecture().kernel_registers
        lone_registers = backend_for(core.architecture()).lone_registers
        self._lone_registers = {register.note_type: register for register in lone_registers}
        header = core.read_file(0, HEADER_SIZE)
        for segment in core.segments():
            if segment.type != PT_NOTE:
                continue
            # pyelftools gets only the header and the notes, so a damaged size reads no further.
            data = core.read_file(segment.offset, segment.file_size)
            try:
                with _parsing(header + data) as file:
                    for note in _notes(file, len(header), len(data)):
                        self._add(note["n_type"], note["n_desc"])
            except BadDataError:
                self.is_damaged = True

    def _add(self, kind: str | int, description: Any) -> None:
        """Record one note. The notes about a thread follow its NT_PRSTATUS."""
        thread = next(reversed(self.threads), None)
        if kind == "NT_PRSTATUS":
            values = unpack_at(f"<{len(self._register_names)}Q", description, _PR_REG)
            (new_thread,) = unpack_at("<I", description, _PR_PID)
            self.threads[new_thread] = dict(zip(self._register_names, values, strict=True))
        elif kind == "NT_FPREGSET" and thread is not None:
            self.vector_states[thread] = description
        elif isinstance(kind, int) and kind in self._lone_registers and thread is not None:
            name, _, layout = self._lone_registers[kind]
            (self.threads[thread][name],) = unpack_at(layout.format, description, 0)
        elif kind == "NT_SIGINFO" and thread is not None and not self.signal:
            number, _, code, detail = unpack_at("<3i4xQ", description, 0)
            self.signal = Signal.if_fatal(number, code, detail, self._pid, thread)
        elif kind == "NT_PRPSINFO":
            self._pid = description.pr_pid
        elif kind == "NT_AUXV":
            vector = dict(whole_rows(_AUXV_ENTRY, description))
            self.entry = vector.get(_AT_ENTRY, 0)
            self.vdso_start = vector.get(_AT_SYSINFO_EHDR, 0)
        elif kind == "NT_FILE":
            for row, path in zip(description.Elf_Nt_File_Entry, description.filename, strict=True):
                regions = self.files.setdefault(decode(path).removesuffix(" (deleted)"), [])
                offset = row.page_offset * description.page_size
                regions.append(FileRegion(row.vm_start, row.vm_end, offset))


def build_id_in(first_page: bytes) -> str:
    """Return the build id in the first page of a mapped file; empty if there is none."""
    with contextlib.suppress(BadDataError), _parsing(first_page) as file:
        for number in range(file["e_phnum"]):
            header_at = file["e_phoff"] + number * file["e_phentsize"]
            segment = file.structs.Elf_Phdr.parse(first_page[header_at:])
            if segment.p_type == "PT_NOTE" and segment.p_offset < len(first_page):
                for note in _notes(file, segment.p_offset, segment.p_filesz):
                    if (note["n_name"], note["n_type"]) == ("GNU", "NT_GNU_BUILD_ID"):
                        return str(note["n_desc"])
    return ""


@contextlib.contextmanager
def _parsing(contents: bytes) -> Iterator[ELFFile]:
    """Open the start of an ELF file. Within the block, pyelftools' errors become BadDataError."""
    try:
        from elftools.common.exceptions import ELFError
        from elftools.construct import ConstructError
        from elftools.elf.elffile import ELFFile
    except ImportError:
        raise InspectError("reading a core needs the Python package pyelftools") from None
    try:
        yield ELFFile(io.BytesIO(contents))
    except (ELFError, ConstructError) as error:
        raise BadDataError(f"an ELF header or note is damaged: {error}") from None


def _notes(file: ELFFile, offset: int, size: int) -> Iterator[Any]:
    from elftools.elf.notes import iter_notes

    return iter_notes(file, offset, size)

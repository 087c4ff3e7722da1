"""A running process: its files, its memory, and its threads' registers while it is paused."""

from __future__ import annotations

import contextlib
import os
import re
import signal
from collections.abc import Callable, Collection, Iterator
from functools import cache
from typing import NamedTuple

from gdb_ext.arch.architecture import Registers
from gdb_ext.binary.elf import PT_LOAD, Elf
from gdb_ext.errors import BadDataError, InspectError, MemoryFaultError
from gdb_ext.index.parallel import unnamed_file
from gdb_ext.model.image import Image, Mapping, Program
from gdb_ext.model.memory import Memory
from gdb_ext.targets.images import open_image
from gdb_ext.targets.ptrace import Tracees
from gdb_ext.text import decode

STOP_SECONDS = 2.0  # How long a thread in uninterruptible sleep is waited for.
_MAX_READ = 1 << 30
_PAGE = 4096
_EXECUTABLE = 1
_VDSO = "[vdso]"
_DELETED = " (deleted)"
ENDED_STATES = ("", "Z", "X")


class ProcessEndedError(InspectError):
    def __init__(self, pid: int) -> None:
        super().__init__(f"process {pid} has ended")


class _Region(NamedTuple):
    """An executable mapping."""

    start: int
    end: int
    offset: int
    inode: str
    path: str


class LiveProcess:
    def __init__(self, pid: int, say: Callable[[str], None]) -> None:
        self.pid = pid
        self._say = say
        self._memory_file = -1
        self._tracees = Tracees()
        self._images: dict[tuple[str, str], Image | None] = {}
        self._program: tuple[list[_Region], Program] | None = None
        group = self._status(pid, "Tgid")
        if not group:
            raise InspectError(f"there is no process {pid}")
        self.pid = int(group)  # A thread's id stands for its process.
        self._living_thread()

    def __del__(self) -> None:
        self._close_memory()

    @property
    def unstopped(self) -> list[int]:
        """The threads that the last pause gave up on: they are in uninterruptible sleep."""
        return sorted(self._tracees.stopping)

    @property
    def exit_status(self) -> int | None:
        """The status from waitpid, if the process ended during a pause.

        Nobody else can collect it.
        """
        return self._tracees.exit_statuses.get(self.pid)

    def note_exits(self, statuses: dict[int, int]) -> None:
        self._tracees.exit_statuses.update(statuses)

    def threads(self) -> list[int]:
        try:
            return sorted(map(int, os.listdir(f"/proc/{self.pid}/task")))
        except OSError:
            return []

    def state(self, thread: int) -> str:
        """Return the letter that ps shows, such as R for running; empty if the thread is gone."""
        return decode(self._read(thread, "stat").rpartition(b") ")[2][:1])

    def processor_seconds(self, thread: int) -> float | None:
        """Return how long a thread has run for; None if the kernel does not keep count."""
        nanoseconds = self._read(thread, "schedstat").partition(b" ")[0]
        return int(nanoseconds or 0) / 1e9 if _counts_processor_time() else None

    def signals_in_use(self, thread: int) -> set[int]:
        """Return the signals that a thread blocks, or that its process has a handler for."""
        masks = re.findall(rb"\nSig(?:Blk|Cgt):\s*(\w+)", self._read(thread, "status"))
        return {n + 1 for mask in masks for n in range(64) if int(mask, 16) >> n & 1}

    def is_traced_by(self, thread: int, tracer: int) -> bool:
        return self._status(thread, "TracerPid") in (str(tracer), str(os.getpid()))

    def thread_name(self, thread: int) -> str:
        return decode(self._read(thread, "comm")).removesuffix("\n")

    def program(self) -> Program:
        """Return what is mapped now: the same object while that is unchanged.

        Call it before pausing.
        """
        thread = self._living_thread()
        regions = self._regions(thread)
        if self._program is None or self._program[0] != regions:
            self._close_memory()  # After an exec, the old file reads nothing.
            mappings = [self._mapping(thread, region) for region in regions]
            self._program = regions, Program({mapping for mapping in mappings if mapping})
        return self._program[1]

    def has_remapped(self) -> bool:
        """Return whether `program` would now have files to open."""
        return self._program is None or self._program[0] != self._regions(self._living_thread())

    def memory(self) -> Memory:
        """Return a fresh view, to be dropped when the pause ends."""
        self.memory_file()
        return Memory(self.read_memory)

    def memory_file(self) -> int:
        """Return a descriptor in which an offset is an address of the process."""
        if self._memory_file < 0:
            try:
                self._memory_file = os.open(f"{self.folder()}/mem", os.O_RDONLY)
            except OSError as error:
                raise self.refusal(self.pid, error) from None
        return self._memory_file

    def folder(self) -> str:
        """Return the folder in /proc that describes the process's memory."""
        return f"/proc/{self.pid}/task/{self._living_thread()}"

    @contextlib.contextmanager
    def paused(self, only: Collection[int] | None = None) -> Iterator[dict[int, Registers]]:
        """Stop every thread, or `only` some, and give the registers of those that stopped."""
        # Ctrl-Z has to wait, or the process would stay stopped for as long as this one does.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD, signal.SIGTSTP])
        try:
            asked: set[int] = set()
            # A thread that has yet to stop may start another.
            while fresh := set(self.threads() if only is None else only) - asked:
                asked |= fresh
                for thread in fresh:
                    self._interrupt(thread)
                self._tracees.wait(fresh, STOP_SECONDS)
            registers = self._tracees.registers()
            if only is not None:
                registers = {thread: each for thread, each in registers.items() if thread in asked}
            elif not registers and not self.unstopped:
                raise ProcessEndedError(self.pid)
            yield registers
        finally:
            self.release()
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def release(self) -> None:
        """Let go of all that has stopped, including threads that did so after their pause ended."""
        if self._tracees.stopping:
            self._tracees.wait(set(), 0)
        self._tracees.release()

    def _interrupt(self, thread: int) -> None:
        try:
            self._tracees.interrupt(thread)
        except OSError as error:
            if self.state(thread) not in ENDED_STATES:
                raise self.refusal(thread, error) from None

    def refusal(self, thread: int, error: OSError) -> InspectError:
        if not isinstance(error, PermissionError):
            return ProcessEndedError(self.pid)
        tracer, scope = self._status(thread, "TracerPid"), _ptrace_scope()
        if tracer not in ("", "0"):
            name = decode(_contents(f"/proc/{tracer}/comm")).strip()
            reason = f"process {tracer} ({name}) is already tracing it"
        elif self.pid == os.getpid():
            reason = "it is this very command"
        elif os.geteuid() and self._status(thread, "Uid") != str(os.geteuid()):
            reason = "it belongs to another user; run this as that user, or as root"
        else:
            reason = attach_advice(scope, is_root=not os.geteuid())
        return InspectError(f"cannot attach to process {self.pid}: {reason}")

    def _living_thread(self) -> int:
        """Return a thread that is alive.

        The main one may end first, and its /proc files are then empty.
        """
        for thread in self.threads():
            if self.state(thread) not in ENDED_STATES:
                return thread
        raise ProcessEndedError(self.pid)

    def _read(self, thread: int, name: str) -> bytes:
        return _contents(f"/proc/{self.pid}/task/{thread}/{name}")

    def _status(self, thread: int, field: str) -> str:
        rest = self._read(thread, "status").partition(f"\n{field}:".encode())[2]
        return decode(rest.split()[0]) if rest else ""

    def read_memory(self, address: int, size: int) -> bytes:
        try:
            data = os.pread(self._memory_file, min(size, _MAX_READ), address)
        except (OSError, OverflowError):
            data = b""
        if len(data) < size:
            raise MemoryFaultError(address + len(data))
        return data

    def _close_memory(self) -> None:
        if self._memory_file >= 0 and os is not None:  # Modules are emptied as Python exits.
            os.close(self._memory_file)
        self._memory_file = -1

    def _regions(self, thread: int) -> list[_Region]:
        try:
            with open(f"/proc/{self.pid}/task/{thread}/maps", "rb") as file:
                lines = file.read().split(b"\n")
        except OSError as error:
            raise self.refusal(thread, error) from None
        regions = []
        for line in lines:
            fields = decode(line).split(None, 5)
            if len(fields) == 6 and "x" in fields[1] and fields[5].startswith(("/", _VDSO)):
                start, end = (int(bound, 16) for bound in fields[0].split("-"))
                path = fields[5].replace("\\012", "\n")
                regions.append(_Region(start, end, int(fields[2], 16), fields[4], path))
        return regions

    def _mapping(self, thread: int, region: _Region) -> Mapping | None:
        key = region.inode, region.path
        if key not in self._images:
            self._images[key] = self._open(thread, region)
        if image := self._images[key]:
            for kind, flags, offset, address, _, size, _, _ in image.elf.segments():
                covers = offset - offset % _PAGE <= region.offset < offset + size
                if kind == PT_LOAD and flags & _EXECUTABLE and covers:
                    return Mapping(image, region.start - region.offset + offset - address)
        return None

    def _open(self, thread: int, region: _Region) -> Image | None:
        if region.path == _VDSO:
            return self._open_vdso(region)
        path = next(filter(_is_readable, self._ways_to(thread, region)), None)
        if path is None:
            self._say(f"cannot read {region.path}, so its frames will be missing")
            return None
        try:
            Elf(path)
        except BadDataError:
            return None  # Code that was made at run time.
        image = open_image(path, self._say)
        image.elf.architecture()  # Raises if the processor is not supported.
        image.elf.path = region.path.removesuffix(_DELETED)
        return image

    def _ways_to(self, thread: int, region: _Region) -> Iterator[str]:
        """Yield paths to the very file that is mapped, never one that has since taken its name."""
        folder = f"/proc/{self.pid}/task/{thread}"
        if not region.path.endswith(_DELETED):
            inside = f"{folder}/root{region.path}"  # It may be in a container.
            with contextlib.suppress(OSError):
                yield region.path if os.path.samefile(region.path, inside) else inside
            yield inside
        with contextlib.suppress(OSError):
            if os.readlink(f"{folder}/exe") == region.path:
                yield f"{folder}/exe"
        yield f"/proc/{self.pid}/map_files/{region.start:x}-{region.end:x}"

    def _open_vdso(self, region: _Region) -> Image | None:
        """Open the vDSO from memory. It has no file, and a thread that reads the clock is in it."""
        try:
            with open(unnamed_file(), "wb", buffering=0) as copy:
                copy.write(self.memory().read(region.start, region.end - region.start))
                elf = Elf(f"/proc/self/fd/{copy.fileno()}")
        except (OSError, BadDataError):
            return None
        elf.path = _VDSO
        return Image(elf)


def attach_advice(scope: int, is_root: bool) -> str:
    """Say why a process of one's own cannot be traced, given Yama's setting."""
    setting = f"kernel.yama.ptrace_scope is {scope}"
    if scope >= 3:
        return f"{setting}, so nothing may attach until a reboot; read a core of it instead"
    if is_root or not scope:
        return "permission denied; in a container, add the capability SYS_PTRACE"
    who = "only a process's ancestors" if scope == 1 else "only root"
    return f"{setting}, so {who} may attach; run this as root, or set that to 0"


def _contents(path: str) -> bytes:
    """Return a small file of /proc, or nothing if it is gone."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return os.read(descriptor, _PAGE)
        finally:
            os.close(descriptor)
    except OSError:
        return b""


@cache
def _counts_processor_time() -> bool:
    return _contents("/proc/self/schedstat")[:1] not in (b"", b"0")


def _is_readable(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.R_OK)


def _ptrace_scope() -> int:
    return int(_contents("/proc/sys/kernel/yama/ptrace_scope") or 0)

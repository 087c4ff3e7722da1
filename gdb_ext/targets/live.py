"""A running process: its files, its memory, and its threads' registers while it is paused."""

from __future__ import annotations

import contextlib
import mmap
import os
import signal
from collections.abc import Callable, Collection, Iterator

from gdb_ext.arch.architecture import Registers
from gdb_ext.binary.elf import PF_X, PT_LOAD, Elf
from gdb_ext.errors import BadDataError, InspectError, MemoryFaultError
from gdb_ext.model.image import Image, Mapping, Program
from gdb_ext.model.memory import Memory
from gdb_ext.targets.images import VDSO, open_image, open_vdso
from gdb_ext.targets.pausing.pause import Pause
from gdb_ext.targets.pausing.sleepers import Sleepers
from gdb_ext.targets.procfs import ENDED_STATES, Region, Tasks, contents, regions_in
from gdb_ext.targets.ptrace import tracer_thread
from gdb_ext.text import decode

_MAX_REREADS = 4
_MAX_READ = 1 << 30
_DELETED = " (deleted)"


class ProcessEndedError(InspectError):
    def __init__(self, pid: int) -> None:
        super().__init__(f"process {pid} has ended")


class PausedProcess:
    """What `LiveProcess.paused` yields: the threads' registers, and whether they still hold."""

    def __init__(self, pause: Pause, catch_up: Callable[[], None]) -> None:
        self._pause = pause
        self._catch_up = catch_up
        self._rereads = 0
        # By thread. A thread that was left asleep in a system call has only some registers.
        self.registers: dict[int, Registers] = pause.registers

    def has_changed(self) -> bool:
        """Return whether a sleeper has woken, so that what was read must be read again.

        The woken thread is stopped from then on. If others keep waking, `problems` names the last.
        """
        self._catch_up()
        self._rereads += 1
        return bool(self._pause.woken) and self._rereads <= _MAX_REREADS

    @property
    def was_stopped(self) -> bool:
        """Whether a signal such as SIGSTOP had stopped the process already."""
        return self._pause.is_group_stopped

    @property
    def problems(self) -> list[str]:
        unstopped, woken = sorted(self._pause.unstopped), sorted(self._pause.woken)
        return [
            *(f"OS thread {thread} is in uninterruptible sleep" for thread in unstopped),
            *(f"OS thread {thread} woke while the process was being read" for thread in woken),
        ]


class LiveProcess:
    def __init__(self, pid: int, say: Callable[[str], None]) -> None:
        self.pid = pid
        self._say = say
        self._memory_file = -1
        self._exit_statuses: dict[int, int] = {}
        self._images: dict[tuple[int, str], Image | None] = {}  # By inode and path.
        self._program: tuple[list[Region], Program] | None = None
        group = Tasks(pid).status(pid, "Tgid")
        if not group:
            raise InspectError(f"there is no process {pid}")
        self.pid = int(group)  # A thread's id stands for its process.
        self.tasks = Tasks(self.pid)
        self.sleepers = Sleepers(self.tasks, self.read_memory)
        self._living_thread()  # Raises if the process has ended.

    def __del__(self) -> None:
        self._close_memory()

    @property
    def exit_status(self) -> int | None:
        """The status from waitpid, if the process ended during a pause.

        The tracer collects the status, so the parent's own wait no longer can.
        """
        return self._exit_statuses.get(self.pid)

    def note_exits(self, statuses: dict[int, int]) -> None:
        self._exit_statuses.update(statuses)

    def threads(self) -> list[int]:
        return self.tasks.ids()

    def state(self, thread: int) -> str:
        return self.tasks.state(thread)

    def thread_name(self, thread: int) -> str:
        return decode(self.tasks.read(thread, "comm")).removesuffix("\n")

    def tracer_of(self, thread: int) -> int:
        """Return the process that traces a thread; zero if none does."""
        tracer = int(self.tasks.status(thread, "TracerPid") or 0)
        return int(Tasks(tracer).status(tracer, "Tgid") or tracer)

    def program(self) -> Program:
        """Return what is mapped now: the same object while that is unchanged.

        Opening files is slow, so call this before pausing.
        """
        thread = self._living_thread()
        regions = self._code_regions(thread)
        if not regions:  # An exiting process loses its memory before it becomes a zombie.
            raise ProcessEndedError(self.pid)
        if self._program is None or self._program[0] != regions:
            self._close_memory()  # After an exec, the old file reads nothing.
            mappings = [self._mapping(thread, region) for region in regions]
            self._program = regions, Program({mapping for mapping in mappings if mapping})
            self.sleepers.program = self._program[1]
        return self._program[1]

    def has_remapped(self) -> bool:
        """Return whether `program` would now have files to open."""
        if self._program is None:
            return True
        return self._program[0] != self._code_regions(self._living_thread())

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
    def paused(self, only: Collection[int] | None = None) -> Iterator[PausedProcess]:
        """Pause every thread, or `only` some."""
        self.memory_file()
        pause = Pause(self.tasks, self.sleepers, self.refusal)
        # Ctrl-Z has to wait, or the process would stay stopped for as long as this one does.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD, signal.SIGTSTP])
        try:
            with tracer_thread() as trace:
                try:
                    trace(lambda: pause.hold(only))
                    if only is None and not pause.registers and not pause.unstopped:
                        raise ProcessEndedError(self.pid)
                    yield PausedProcess(pause, lambda: trace(pause.catch_up))
                finally:
                    trace(pause.release)
        finally:
            self.note_exits(pause.exit_statuses)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def refusal(self, thread: int, error: OSError) -> InspectError:
        """Return the error that tells the user why a thread could not be traced or read."""
        if not isinstance(error, PermissionError):
            return ProcessEndedError(self.pid)
        tracer, scope = self.tracer_of(thread), _ptrace_scope()
        if tracer:
            name = decode(contents(f"/proc/{tracer}/comm")).strip()
            reason = f"process {tracer} ({name}) is already tracing it"
        elif self.pid == os.getpid():
            reason = "it is this very command"
        elif os.geteuid() and self.tasks.status(thread, "Uid") != str(os.geteuid()):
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

    def _code_regions(self, thread: int) -> list[Region]:
        """Return the executable mappings of files, and of the vDSO."""
        try:
            regions = regions_in(f"/proc/{self.pid}/task/{thread}")
        except OSError as error:
            raise self.refusal(thread, error) from None
        return [
            region
            for region in regions
            if "x" in region.permissions and region.path.startswith(("/", VDSO))
        ]

    def _mapping(self, thread: int, region: Region) -> Mapping | None:
        key = region.inode, region.path
        if key not in self._images:
            self._images[key] = self._open(thread, region)
        if image := self._images[key]:
            for segment in image.elf.segments():
                first_page = segment.offset - segment.offset % mmap.PAGESIZE
                covers = first_page <= region.offset < segment.offset + segment.file_size
                if segment.type == PT_LOAD and segment.flags & PF_X and covers:
                    bias = region.start - region.offset + segment.offset - segment.address
                    return Mapping(image, bias)
        return None

    def _open(self, thread: int, region: Region) -> Image | None:
        if region.path == VDSO:
            try:
                return open_vdso(self.memory().read(region.start, region.end - region.start))
            except MemoryFaultError:
                return None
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

    def _ways_to(self, thread: int, region: Region) -> Iterator[str]:
        """Yield paths to the very file that is mapped, never one that has since taken its name."""
        folder = f"/proc/{self.pid}/task/{thread}"
        if not region.path.endswith(_DELETED):
            inside = f"{folder}/root{region.path}"  # The process may be in a container.
            with contextlib.suppress(OSError):
                yield region.path if os.path.samefile(region.path, inside) else inside
            yield inside
        with contextlib.suppress(OSError):
            if os.readlink(f"{folder}/exe") == region.path:
                yield f"{folder}/exe"
        yield f"/proc/{self.pid}/map_files/{region.start:x}-{region.end:x}"


def attach_advice(scope: int, is_root: bool) -> str:
    """Say why a process of one's own cannot be traced, given Yama's setting."""
    setting = f"kernel.yama.ptrace_scope is {scope}"
    if scope >= 3:
        return f"{setting}, so nothing may attach until a reboot; read a core of it instead"
    if is_root or not scope:
        return "permission denied; in a container, add the capability SYS_PTRACE"
    who = "only a process's ancestors" if scope == 1 else "only root"
    return f"{setting}, so {who} may attach; run this as root, or set that to 0"


def _is_readable(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.R_OK)


def _ptrace_scope() -> int:
    return int(contents("/proc/sys/kernel/yama/ptrace_scope") or 0)

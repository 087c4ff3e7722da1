"""The selected inferior's registers, memory and state."""

from __future__ import annotations

import contextlib
import signal
from collections.abc import Iterable, Iterator

import gdb

from gdb_ext.arch.architecture import Registers
from gdb_ext.arch.processors import NATIVE, SUPPORTED, processor_named
from gdb_ext.debugger.host import queries
from gdb_ext.debugger.host.version import CORRUPTS_DISPLACED_STEPS
from gdb_ext.errors import MemoryFaultError
from gdb_ext.model.image import Program
from gdb_ext.model.memory import Memory
from gdb_ext.model.threads import Signal

WORD_MASK = (1 << 64) - 1
_MAX_UNKNOWN_FRAMES = 8
_OTHER_NAMES = {
    arch.thread_pointer: arch.thread_pointer_in_qemu
    for arch in SUPPORTED.values()
    if arch.thread_pointer != arch.thread_pointer_in_qemu
}
_kept: dict[tuple[int, int], bytes] = {}  # The copies of `keep_memory`, by process and address.
_section_starts: set[int] = set()


def read_memory() -> Memory:
    """Return a fresh view of memory, to be dropped before the inferior runs again."""
    inferior = gdb.selected_inferior()

    def read(address: int, size: int) -> bytes:
        for start in _section_starts:
            if 0 < start - address < size:
                return read(address, start - address) + read(start, address + size - start)
        try:
            return bytes(inferior.read_memory(address, size))
        except (gdb.MemoryError, OverflowError):
            for (process, start), data in _kept.items():
                if process == inferior.pid and start <= address <= start + len(data) - size:
                    return data[address - start : address - start + size]
            raise MemoryFaultError(address) from None

    return Memory(read, _innermost_registers)


def split_reads_at(starts: Iterable[int]) -> None:
    """Have each read that runs into one of some sections made in two.

    If a core leaves out a file's pages and a read starts between sections, gdb gives only zeros.
    """
    _section_starts.clear()
    _section_starts.update(starts)


def _innermost_registers() -> Registers:
    frame = gdb.newest_frame()
    return read_registers(frame, (processor_named(frame.architecture().name()) or NATIVE).general)


def keep_memory(extent: range) -> None:
    """Copy memory that is about to be unmapped. Later reads of it are served from the copy."""
    running = {inferior.pid for inferior in gdb.inferiors()}
    for key in [key for key in _kept if key[0] not in running]:
        del _kept[key]
    _kept[gdb.selected_inferior().pid, extent.start] = read_memory().read(extent.start, len(extent))


def read_registers(frame: gdb.Frame | gdb.PendingFrame, names: Iterable[str]) -> Registers:
    """Return those of a frame's registers that are known."""
    registers = {}
    for name in names:
        try:
            registers[name] = int(frame.read_register(name_in(frame, name))) & WORD_MASK
        except (gdb.error, ValueError):  # The register was not saved, or this processor lacks it.
            continue
    return registers


def name_in(frame: gdb.Frame | gdb.PendingFrame, register: str) -> str:
    """Return the name that a frame's target has for a register; empty if it has none."""
    if register not in _OTHER_NAMES:
        return register
    known = frame.architecture().registers()
    return next((name for name in (register, _OTHER_NAMES[register]) if known.find(name)), "")


def is_live() -> bool:
    """Return whether there is a stopped process that can be resumed."""
    thread = gdb.selected_thread()
    return thread is not None and thread.is_stopped() and not queries.is_core()


def is_code_breakpoint(breakpoint: gdb.Breakpoint) -> bool:
    return breakpoint.type in (gdb.BP_BREAKPOINT, gdb.BP_HARDWARE_BREAKPOINT)


def breakpoints_hit(event: gdb.StopEvent) -> list[gdb.Breakpoint]:
    return list(event.breakpoints) if isinstance(event, gdb.BreakpointEvent) else []


def avoid_displaced_stepping() -> None:
    """Turn displaced stepping off on a gdb that gets it wrong, unless the user has set it.

    The runtimes' timer signals make the fault likely.
    """
    if CORRUPTS_DISPLACED_STEPS and gdb.parameter("displaced-stepping") is None:
        gdb.execute("set displaced-stepping off")


def frame_at_level(level: int) -> gdb.Frame:
    """Return the frame at a level, or the outermost if there are fewer."""
    frame = gdb.newest_frame()
    while frame.level() < level and (older := frame.older()):
        frame = older
    return frame


def code_address(frame: gdb.Frame) -> int:
    """Return an address in the instruction that a frame is at: for a caller, in its call."""
    return frame.pc() - 1 if frame.level() else frame.pc()


def frames_from(frame: gdb.Frame | None) -> Iterator[gdb.Frame]:
    """Yield a frame and its callers."""
    while frame is not None and frame.is_valid():
        yield frame
        frame = frame.older()


def variables_of(frame: gdb.Frame, with_unlisted: bool) -> Iterator[gdb.Value]:
    """Yield a frame's variables, and if asked, those at the level of its file."""
    try:
        block: gdb.Block | None = frame.block()
    except RuntimeError:  # The frame has no debug data.
        return
    while block is not None and not block.is_global and (with_unlisted or not block.is_static):
        for symbol in block:
            if symbol.is_variable or symbol.is_argument:
                try:
                    yield frame.read_var(symbol)
                except gdb.error:
                    continue
        block = block.superblock


def fault_address() -> int | None:
    """Return the address that the selected thread could not reach, if it has just failed to."""
    try:
        with gdb.with_parameter("language", "c"):
            details = gdb.parse_and_eval("$_siginfo")
        is_fault = int(details["si_signo"]) == signal.SIGSEGV and int(details["si_code"]) > 0
        return int(details["_sifields"]["_sigfault"]["si_addr"]) if is_fault else None
    except gdb.error:  # This target, or this core, does not tell.
        return None


def fatal_signal() -> Signal | None:
    """Return the signal that is about to end the process, whichever thread has received it."""
    inferior = gdb.selected_inferior()
    # A command that runs in another thread would have gdb act on that thread's last hit.
    with gdb.with_parameter("language", "c"), _selection_restored():
        for thread in reversed(inferior.threads()):
            if not thread.is_stopped():
                continue
            thread.switch()
            with contextlib.suppress(gdb.error):
                details = gdb.parse_and_eval("$_siginfo")
                number, code = int(details["si_signo"]), int(details["si_code"])
                detail = int(details["_sifields"]["_sigfault"]["si_addr"])
                if fatal := Signal.if_fatal(number, code, detail, inferior.pid, os_id(thread)):
                    return fatal
    return None


@contextlib.contextmanager
def _selection_restored() -> Iterator[None]:
    thread, level = gdb.selected_thread(), gdb.selected_frame().level()
    try:
        yield
    finally:
        thread.switch()
        frame_at_level(level).select()


def os_id(thread: gdb.InferiorThread) -> int:
    """Return the kernel's id of a thread."""
    return thread.ptid[1] or thread.ptid[0]


def registers_by_thread(program: Program) -> dict[int, Registers]:
    """Return the registers of each stopped OS thread, by its id. The selection stays as it is."""
    registers = {}
    threads = [thread for thread in gdb.selected_inferior().threads() if thread.is_stopped()]
    with _selection_restored():
        for thread in threads:
            thread.switch()
            frame = _first_frame_in_a_file(program)
            registers[os_id(thread)] = read_registers(frame, program.arch.general)
    return registers


def _first_frame_in_a_file(program: Program) -> gdb.Frame:
    """Skip the frames in the vDSO, which has no file and so only gdb can unwind."""
    frame = gdb.newest_frame()
    while not program.mapping_at(frame.pc()) and frame.level() < _MAX_UNKNOWN_FRAMES:
        older = frame.older()
        if older is None:
            break
        frame = older
    return frame


def writable_regions() -> list[range]:
    """Return the parts of a live process or of a core that hold data."""
    return queries.core_sections() if queries.is_core() else queries.mappings()

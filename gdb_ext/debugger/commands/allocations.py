"""`hs allocations`, and the same under `sml`: runs the program with breakpoints in malloc."""

from __future__ import annotations

import contextlib
import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

import gdb

from gdb_ext.debugger.extension import Extension
from gdb_ext.debugger.host import queries
from gdb_ext.debugger.host.inferior import is_live, read_memory, read_registers
from gdb_ext.debugger.host.silent import Silent
from gdb_ext.debugger.session import Session
from gdb_ext.errors import InspectError
from gdb_ext.heap.outside.allocations import ALLOCATORS, Allocations, Call, report_lines
from gdb_ext.model.image import Program
from gdb_ext.model.trace import Trace

_SECONDS, _MAX_SECONDS = 4.0, 86400
_FRAMES = 40
# The signal that ends the run. It is ignored by default, so it does no harm if it is delivered.
_ENDING = signal.SIGURG


class _Pending(NamedTuple):
    """A call that has yet to return."""

    call: Call
    return_address: int
    first_argument: int


def run(extension: Extension, language: str, argument: str) -> None:
    session = extension.session
    session.runtime(language)
    try:
        seconds = float(argument or _SECONDS)
    except ValueError:
        seconds = 0
    if not 0 < seconds <= _MAX_SECONDS:
        raise InspectError("Expected a positive number of seconds.")
    if not is_live() or not queries.is_native() or gdb.parameter("non-stop"):
        raise InspectError("That needs a stopped process on this machine, in all-stop mode.")
    program, start = session.program, time.monotonic()
    # The second half only watches for frees, so that the last blocks have their chance too.
    watcher = _Watcher(session, start + seconds / 2)
    with contextlib.closing(watcher), _stopping_after(seconds):
        watcher.set_breakpoints()
        queries.run_quietly("continue")
    elapsed = time.monotonic() - start
    first_half = min(elapsed, seconds / 2)
    callers = watcher.allocations.callers(program)
    session.console.write(report_lines(callers, first_half, elapsed - first_half))
    if elapsed < seconds:
        session.console.write(["", f"The program {'stopped' if is_live() else 'ended'} early."])


@contextlib.contextmanager
def _stopping_after(seconds: float) -> Iterator[None]:
    """Stop the process after some time. gdb's `interrupt` could leave a fatal SIGINT pending."""
    pid = gdb.selected_inferior().pid
    queries.run_quietly(f"catch signal {_ENDING.name}")
    catchpoint = gdb.breakpoints()[-1]

    def send() -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, _ENDING)

    timer = threading.Timer(seconds, send)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    timer.start()  # The new thread must not take gdb's signals.
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    try:
        catchpoint.silent = True
        with gdb.with_parameter("suppress-cli-notifications", True):
            yield
    finally:
        timer.cancel()
        catchpoint.delete()


def _addresses_of(program: Program, function: str) -> Iterator[int]:
    """Yield the entry of a function in each file that defines it, as another allocator does."""
    for image, bias in program.mappings:
        symbol = image.symbol(function)
        if symbol and image.is_code(symbol[0]) and not image.name.startswith("ld-"):
            yield symbol[0] + bias


class _Watcher:
    def __init__(self, session: Session, deadline: float) -> None:
        self.allocations = Allocations()
        self._session = session
        self._arch = session.program.arch
        self._deadline = deadline  # Calls after this time are not recorded.
        self._entries: dict[int, Silent] = {}
        self._returns: dict[int, Silent] = {}
        self._pending: dict[int, _Pending] = {}  # By gdb's number for the thread.

    def set_breakpoints(self) -> None:
        program = self._session.program
        if not any(_addresses_of(program, "malloc")) or not any(_addresses_of(program, "free")):
            raise InspectError("The program has no symbols for malloc and free.")
        for function in ("free", *ALLOCATORS):
            for address in _addresses_of(program, function):
                self._break_at(self._entries, address, partial(self._entered, function))

    def close(self) -> None:
        for breakpoint in (*self._entries.values(), *self._returns.values()):
            if breakpoint.is_valid():
                breakpoint.delete()

    def _break_at(self, known: dict[int, Silent], address: int, hit: Callable[[], None]) -> None:
        if address not in known:
            known[address] = Silent(f"*{address:#x}", self._session.errors.contained(hit))

    def _entered(self, function: str) -> None:
        thread = gdb.selected_thread().global_num
        if thread in self._pending:  # One of these functions has called another.
            return
        registers = self._session.call_registers()
        arguments = [registers[name] for name in self._arch.c_arguments[:3]]
        if function == "free":
            self.allocations.free(arguments[0])
            return
        is_moving = function == "realloc" and arguments[0] in self.allocations.live
        if time.monotonic() > self._deadline and not is_moving:
            return
        tracer, trace = self._session.tracer(), Trace(_FRAMES)
        levels = islice(tracer.levels(registers, True), 1, None)
        if (caller := next(levels, None)) is None:
            return
        tracer.add_levels(trace, chain([caller], levels))
        size = math.prod(arguments[number] for number in ALLOCATORS[function])
        call = Call(function, size, tuple(trace.sites[:_FRAMES]))
        self._pending[thread] = _Pending(call, caller.site.pc, arguments[0])
        self._break_at(self._returns, caller.site.pc, self._returned)

    def _returned(self) -> None:
        thread, arch = gdb.selected_thread().global_num, self._arch
        result = arch.dwarf_registers[0]  # C returns a pointer in DWARF's first register.
        registers = read_registers(gdb.newest_frame(), (arch.pc, result))
        pending = self._pending.get(thread)
        if pending is None or pending.return_address != registers[arch.pc]:
            return
        call, _, first_argument = self._pending.pop(thread)
        block = registers[result]
        if call.function == "posix_memalign":
            has_failed = block & 0xFFFFFFFF
            block = 0 if has_failed else read_memory().word(first_argument)
        elif call.function == "realloc" and (block or not call.size):
            self.allocations.free(first_argument)
        if block:
            self.allocations.add(block, call)

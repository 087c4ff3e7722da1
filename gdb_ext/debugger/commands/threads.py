"""`hs threads`, `hs thread` and `hs why`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator

import gdb

from gdb_ext.debugger import session
from gdb_ext.debugger.host import console, settings
from gdb_ext.debugger.views import parked_thread
from gdb_ext.errors import InspectError
from gdb_ext.haskell.frames.unwinder import HaskellRuntime
from gdb_ext.haskell.threads import hangs
from gdb_ext.haskell.threads.thread import Thread, Threads
from gdb_ext.model import c_unwinder
from gdb_ext.model.c_unwinder import Registers
from gdb_ext.render import threads as threadtext

_ALL_REGISTERS = (*c_unwinder.DWARF_REGISTERS, "fs_base")
_MAX_UNKNOWN_FRAMES = 8


@contextlib.contextmanager
def _selection_kept() -> Iterator[None]:
    thread, overlay = gdb.selected_thread(), parked_thread.current()
    level = gdb.selected_frame().level()
    try:
        yield
    finally:
        if thread.is_valid() and thread.is_stopped():
            thread.switch()
            parked_thread.show(overlay)
            _select_level(level)


def _select_level(level: int) -> None:
    frame = gdb.newest_frame()
    for _ in range(level):
        frame = frame.older() or frame
    frame.select()


def _os_threads() -> dict[int, Registers]:
    program, found = session.loaded().program, {}
    with _selection_kept():
        parked_thread.show(None)
        for thread in gdb.selected_inferior().threads():
            if thread.is_stopped():
                thread.switch()
                # Only gdb can unwind the vDSO, which has no file.
                frame = gdb.newest_frame()
                while (
                    not program.mapping_at(frame.pc())
                    and frame.level() < _MAX_UNKNOWN_FRAMES
                    and frame.older()
                ):
                    frame = frame.older() or frame
                found[_os_id(thread)] = session.registers(frame.read_register, _ALL_REGISTERS)
    return found


def _os_id(thread: gdb.InferiorThread) -> int:
    return thread.ptid[1] or thread.ptid[0]


def current_threads() -> Threads:
    runtime = session.runtime_of(HaskellRuntime, "Haskell")
    if gdb.selected_thread() is None:
        raise InspectError("There is no process or core.")
    threads = Threads(runtime, session.memory(), _os_threads())
    threads.plumbing = settings.is_on("runtime-frames")
    return threads


def _raise_problems(threads: Threads) -> None:
    if threads.problems:
        raise InspectError(f"The list is incomplete: {threads.problems[0]}.")


def _selected(threads: Threads) -> Thread | None:
    if overlay := parked_thread.current():
        return next((thread for thread in threads.all if thread.id == overlay.thread), None)
    own = _os_id(gdb.selected_thread())
    address = next(
        (address for address, running in threads.running.items() if running.os_thread == own), 0
    )
    return threads.by_address.get(address)


def _write_all(lines: Iterable[str]) -> None:
    """In one piece: a call to gdb for each of a hundred thousand lines takes too long."""
    console.write(filter(None, ["\n".join(lines)]))


def run_threads(argument: str) -> None:
    if argument not in ("", "-group", "-g"):
        raise InspectError(f'The only option is "-group", not "{argument}".')
    with session.many_objects():
        threads = current_threads()
        selected = _selected(threads)
        _write_all(
            threadtext.list_lines(
                threads, console.style(), bool(argument), selected.id if selected else None
            )
        )
    _raise_problems(threads)


def run_why(argument: str) -> None:
    if argument:
        raise InspectError("This command takes no arguments.")
    with session.many_objects():
        threads = current_threads()
        console.write(hangs.lines(hangs.explain(threads), not threads.problems))
    _raise_problems(threads)


def select(thread: Thread) -> None:
    """A thread that an OS thread is in has native frames. Any other's are laid over the current."""
    if thread.running:
        parked_thread.show(None)
        wanted = thread.running.os_thread
        next(each for each in gdb.selected_inferior().threads() if _os_id(each) == wanted).switch()
        _select_frame_at(thread.running.registers)
    else:
        parked_thread.show(parked_thread.Overlay(thread.id, gdb.selected_thread(), thread.trace))
        _select_level(parked_thread.first_level())


def _select_frame_at(registers: Registers) -> None:
    frame: gdb.Frame | None = gdb.newest_frame()
    while frame is not None and int(frame.read_register("rsp")) < registers["rsp"]:
        frame = frame.older()
    (frame or gdb.newest_frame()).select()


def run_thread(argument: str) -> None:
    first, rest = (*argument.split(None, 1), "", "")[:2]
    if first == "none":
        parked_thread.show(None)
        return
    threads = current_threads()
    if not first:
        selected = _selected(threads)
        console.write(
            [
                f"Haskell thread {threadtext.heading([selected])}"
                if selected
                else "No Haskell thread is selected."
            ]
        )
    elif first == "apply":
        _apply_to_all(threads, rest)
    elif rest:
        with _selection_kept():
            select(_find(threads, first))
            gdb.execute(rest)
    else:
        thread = _find(threads, first)
        select(thread)
        console.write([f"[Switching to Haskell thread {threadtext.heading([thread])}]"])
        gdb.execute("frame")


def _find(threads: Threads, number: str) -> Thread:
    for thread in threads.all:
        if number == str(thread.id):
            return thread
    raise InspectError(f'No Haskell thread "{number}"; `hs threads` lists them.')


def _apply_to_all(threads: Threads, argument: str) -> None:
    which, command = (*argument.split(None, 1), "", "")[:2]
    if which != "all" or not command:
        raise InspectError("Usage: hs thread apply all COMMAND")
    with _selection_kept():
        for thread in threads.all:
            console.write(["", f"Haskell thread {threadtext.heading([thread])}"])
            select(thread)
            try:
                gdb.execute(command)
            except gdb.error as error:
                console.write([str(error)])
    _raise_problems(threads)

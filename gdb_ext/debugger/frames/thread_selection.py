"""Reads a language's threads at the current stop, and selects one of them in gdb."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from functools import reduce

import gdb

from gdb_ext.arch.architecture import Registers
from gdb_ext.debugger.frames.parked_thread import Overlay, ParkedThread, first_parked_level
from gdb_ext.debugger.host import queries, settings
from gdb_ext.debugger.host.inferior import (
    fatal_signal,
    frame_at_level,
    os_id,
    read_memory,
    read_registers,
    registers_by_thread,
)
from gdb_ext.debugger.session import Session
from gdb_ext.errors import InspectError
from gdb_ext.model.threads import Stall, Surroundings, ThreadInfo, ThreadList
from gdb_ext.targets.surroundings import surroundings_of


class ThreadSelection:
    def __init__(self, session: Session, parked: ParkedThread, language: str) -> None:
        access = session.runtime(language).threads
        if access is None:
            raise InspectError(f"This program makes no {language} threads; `bt` shows its stack.")
        self.access = access
        self._session = session
        self._parked = parked
        self._language = language

    def read(self) -> ThreadList:
        if gdb.selected_thread() is None:
            raise InspectError("There is no process or core.")
        return self.access.read(
            read_memory(),
            os_threads_of(self._session, self._parked),
            _surroundings(),
            settings.is_on("runtime-frames"),
        )

    def selected(self, threads: ThreadList) -> ThreadInfo | None:
        """Return the thread that is selected in gdb, if it is one of the language's."""
        if overlay := self._parked.current():
            return next((thread for thread in threads.all if thread.id == overlay.thread), None)
        # Callbacks put several threads on one OS thread. The innermost has the lowest base.
        os_thread = os_id(gdb.selected_thread())
        bases = {
            thread.running.base: thread
            for thread in threads.all
            if thread.running and thread.running.os_thread == os_thread
        }
        return bases[min(bases)] if bases else None

    def select(self, thread: ThreadInfo) -> None:
        """Switch to the OS thread that runs a thread. If none does, show it as a parked thread."""
        if thread.running:
            self._parked.show(None)
            _switch_to(thread.running.os_thread)
            self._select_frame_at(thread.running.registers)
        else:
            self._parked.show(
                Overlay(self._language, thread.id, gdb.selected_thread(), thread.trace)
            )
            frame_at_level(first_parked_level()).select()

    def lasts(self, stall: Stall) -> bool | None:
        """Return whether a thread would go on without pausing; None if that cannot be told."""
        from gdb_ext.targets.sandbox.stalls import lasts_in_copy

        arch = self._session.program.arch
        with self.kept():
            self._parked.show(None)
            _switch_to(stall.os_thread)
            frame = gdb.newest_frame()
            registers = read_registers(frame, (*arch.general, arch.flags))
            try:
                for name in arch.vector_registers:
                    bits = reduce(
                        gdb.Value.__getitem__, arch.vector_bits, frame.read_register(name)
                    )
                    registers[name] = _wide_number(bits)
            except (gdb.error, ValueError):  # This target lacks the vector registers.
                return None
        return lasts_in_copy(arch, read_memory(), registers, stall)

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        """Restore the selected thread and frame afterwards."""
        thread, overlay = gdb.selected_thread(), self._parked.current()
        level = gdb.selected_frame().level()
        try:
            yield
        finally:
            if thread.is_valid() and thread.is_stopped():
                thread.switch()
                self._parked.show(overlay)
                frame_at_level(level).select()

    def _select_frame_at(self, registers: Registers) -> None:
        sp = self._session.program.arch.sp
        frame: gdb.Frame | None = gdb.newest_frame()
        while frame is not None and int(frame.read_register(sp)) < registers[sp]:
            frame = frame.older()
        (frame or gdb.newest_frame()).select()


def _switch_to(os_thread: int) -> None:
    threads = gdb.selected_inferior().threads()
    next(thread for thread in threads if os_id(thread) == os_thread).switch()


def _wide_number(value: gdb.Value) -> int:
    """Return a number of over 64 bits, which older gdbs can print but not convert."""
    return int(value.format_string(format="x", raw=True), 16)


def os_threads_of(session: Session, parked: ParkedThread) -> dict[int, Registers]:
    """Return each OS thread's own registers, whichever thread is laid over its frames."""
    overlay, level = parked.current(), gdb.selected_frame().level()
    parked.show(None)
    try:
        return registers_by_thread(session.program)
    finally:
        parked.show(overlay)
        frame_at_level(level).select()


def _surroundings() -> Surroundings:
    if queries.is_native():
        return surroundings_of(gdb.selected_inferior().pid, fatal_signal())
    return Surroundings(fatal_signal())

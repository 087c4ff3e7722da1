"""Reads the gdb values of source variables, for the language to decode."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from itertools import chain, islice

import gdb

from gdb_ext.debugger.host.inferior import frames_from, read_memory, read_registers
from gdb_ext.debugger.host.words import contents_of, is_unevaluated_number, key_of
from gdb_ext.debugger.session import Session
from gdb_ext.model.memory import Memory
from gdb_ext.model.variables import FrameView, Reading, fingerprint

_MAX_FRAMES = 100_000
_NEARBY = 4


def read_variable(session: Session, value: gdb.Value, memory: Memory) -> Reading | None:
    """Decode a gdb value; None if it is not a source variable."""
    if key := key_of(value):
        for runtime in session.runtimes.values():
            if variables := runtime.variables:
                origins = _Origins(session, variables.heap_pointer)
                return variables.read(memory, key, contents_of(value), origins)
    return None


def is_lost(session: Session, value: gdb.Value) -> bool:
    """Return whether a source variable no longer has a value, so that forcing cannot help."""
    reading = read_variable(session, value, read_memory())
    return reading is not None and reading.is_lost


class _Origins:
    """Tells a language where a variable's value came from, as `model.variables.Origins` asks."""

    def __init__(self, session: Session, heap_pointer: str) -> None:
        self._session = session
        self._heap_pointer = heap_pointer

    def unstamped(self, word: int) -> int | None:
        return self._session.kept.unstamped(word)

    def frame_with(self, wanted: int, /) -> FrameView | None:
        """Find a frame by its fingerprint. gdb does not tell a printer which one it is showing."""
        session = self._session
        if gdb.selected_thread() is None:
            return None
        candidates = chain(
            [gdb.selected_frame()],
            # A backtrace goes through the frames in order.
            islice(frames_from(session.last_read_frame), _NEARBY),
            islice(frames_from(gdb.newest_frame()), _MAX_FRAMES),
        )
        for frame in candidates:
            heap_pointer = _register(frame, self._heap_pointer) or 0
            if fingerprint(_slot(session, frame), frame.pc(), heap_pointer) == wanted:
                session.last_read_frame = frame
                return _view(session, frame)
        return None


def _register(frame: gdb.Frame, name: str) -> int | None:
    return read_registers(frame, [name]).get(name)


def _slot(session: Session, frame: gdb.Frame) -> int:
    return _register(frame, session.program.arch.slot_register) or 0


def _address(frame: gdb.Frame) -> int:
    newer = frame.newer()
    is_caller = newer is not None and newer.type() != gdb.SIGTRAMP_FRAME
    return frame.pc() - 1 if is_caller else frame.pc()


def _view(session: Session, frame: gdb.Frame) -> FrameView:
    """Return a frame or, if it represents the caller of inlined code, the frame of that code."""
    while (newer := frame.newer()) is not None:
        place = session.program.place(_address(newer))
        if place is None or place.inlined_from != frame.pc():
            break
        frame = newer
    return FrameView(_address(frame), _slot(session, frame), partial(_register, frame))


_PATH = re.compile(r'"(?:[^"\\]|\\.)*"|\$\w+|([^\W\d]\w*(?:\.[^\W\d]\w*)*)')


def replace_numbers(
    expression: str,
    replace: Callable[[str, gdb.Value], str],
    is_unreadable: Callable[[gdb.Value], bool] = is_unevaluated_number,
) -> str:
    """Rewrite each variable or field in an expression that is a number which gdb cannot read."""

    def replaced(match: re.Match[str]) -> str:
        try:
            value = gdb.parse_and_eval(match[1]) if match[1] else None
        except gdb.error:  # The word is a keyword or a type.
            return match[0]
        if value is not None and is_unreadable(value):
            return replace(match[0], value)
        return match[0]

    return _PATH.sub(replaced, expression)

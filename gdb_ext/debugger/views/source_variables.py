"""Reads the gdb values of source variables, for the language to decode."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain

import gdb

from gdb_ext.debugger.host.inferior import WORD_MASK, read_registers
from gdb_ext.debugger.session import Session
from gdb_ext.model.memory import Memory
from gdb_ext.model.variables import KEY_PREFIX, FrameView, Reading, fingerprint

_MAX_FRAMES = 100_000
_NEARBY = 4


def key_of(value: gdb.Value) -> str:
    """Return the key of a source variable; empty for any other value."""
    of = value.type
    for _ in range(2):
        if of.code != gdb.TYPE_CODE_TYPEDEF:
            break
        if of.name and of.name.startswith(KEY_PREFIX):
            return of.name
        of = of.target()
    return ""


def read_variable(session: Session, value: gdb.Value, memory: Memory) -> Reading | None:
    if key := key_of(value):
        for runtime in session.runtimes.values():
            if runtime.variables:
                frame_with = partial(_frame_with, session)
                return runtime.variables.read(memory, key, _contents(value), frame_with)
    return None


def _contents(value: gdb.Value) -> list[float]:
    of = value.type.strip_typedefs()
    if of.code == gdb.TYPE_CODE_STRUCT:
        return [int(value[field]) for field in of.fields() if not field.name]
    if of.code == gdb.TYPE_CODE_REF:
        assert value.address is not None  # That of a reference is what it holds.
        return [int(value.address) & WORD_MASK]
    return [float(value) if of.code == gdb.TYPE_CODE_FLT else int(value)]


def _outwards(frame: gdb.Frame | None, most: int) -> Iterator[gdb.Frame]:
    for _ in range(most):
        if frame is None or not frame.is_valid():
            return
        yield frame
        frame = frame.older()


def _frame_with(session: Session, wanted: int) -> FrameView | None:
    """Find a frame by its fingerprint. gdb does not tell a printer which frame it is showing."""
    if gdb.selected_thread() is None:
        return None
    candidates = chain(
        [gdb.selected_frame()],
        _outwards(session.last_read_frame, _NEARBY),  # A backtrace goes through them in order.
        _outwards(gdb.newest_frame(), _MAX_FRAMES),
    )
    for frame in candidates:
        if fingerprint(_slot(session, frame), frame.pc()) == wanted:
            session.last_read_frame = frame
            return _view(session, frame)
    return None


def _register(frame: gdb.Frame, name: str) -> int | None:
    return read_registers(frame, [name]).get(name)


def _slot(session: Session, frame: gdb.Frame) -> int:
    return _register(frame, session.program.arch.frame_pointer) or 0


def _address(frame: gdb.Frame) -> int:
    newer = frame.newer()
    return frame.pc() - (newer is not None and newer.type() != gdb.SIGTRAMP_FRAME)


def _view(session: Session, frame: gdb.Frame) -> FrameView:
    """Return a frame or, if it stands for the caller of inlined code, the frame of that code."""
    while (newer := frame.newer()) is not None:
        place = session.program.place(_address(newer))
        if place is None or place.inlined_from != frame.pc():
            break
        frame = newer
    return FrameView(_address(frame), _slot(session, frame), partial(_register, frame))


_PATH = re.compile(r'"(?:[^"\\]|\\.)*"|\$\w+|([^\W\d]\w*(?:\.[^\W\d]\w*)*)')


def replace_numbers(expression: str, replace: Callable[[str, gdb.Value], str]) -> str:
    """Rewrite each variable or field in an expression that is a number which gdb cannot read."""

    def replaced(found: re.Match[str]) -> str:
        try:
            value = gdb.parse_and_eval(found[1]) if found[1] else None
        except gdb.error:  # It is a keyword or a type.
            return found[0]
        if value is None or not key_of(value):
            return found[0]
        try:
            if value.type.strip_typedefs().code == gdb.TYPE_CODE_REF:
                value.referenced_value().fetch_lazy()
        except gdb.MemoryError:
            return replace(found[0], value)
        return found[0]

    return _PATH.sub(replaced, expression)

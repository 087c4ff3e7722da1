"""Decodes base's Handle, and the network package's Socket."""

from __future__ import annotations

from typing import NamedTuple

from gdb_ext.haskell.library.base import small_number
from gdb_ext.haskell.library.sequences import string_of
from gdb_ext.haskell.rts.layout import THUNKS
from gdb_ext.haskell.values import references
from gdb_ext.haskell.values.closure import MVARS, VARIABLES, Closure, ShapeError
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.model.descriptors import Kind

STATE = "GHC.IO.Handle.Types.Handle__"
HANDLES = ("GHC.IO.Handle.Types.FileHandle", "GHC.IO.Handle.Types.DuplexHandle")
SOCKET = "Network.Socket.Types.Socket"
SOCKET_MODULES = "Network.Socket."
DEVICE = "GHC.IO.FD.FD"
_BUFFER, _SEMI_CLOSED = "GHC.IO.Buffer.Buffer", "GHC.IO.Handle.Types.SemiClosedHandle"
# Fields of Handle__ in GHC/IO/Handle/Types.hs. They are counted from the end, because the
# number of class dictionaries before them differs between series.
_LAST_DECODE, _CODEC = -9, -4
_BOXES = ("GHC.MVar.MVar", "GHC.STRef.STRef")
_BYTES_SHOWN = 4


class Opened(NamedTuple):
    """An open descriptor."""

    number: int
    kind: Kind
    path: str = ""  # Of a file.
    is_lazy: bool = False  # Whether a lazy read has yet to reach its end.
    is_dead: bool = False  # As in `Descriptor`.
    is_wrapped: bool = True  # Whether a Handle or a Socket was found for it.


class Undecoded(NamedTuple):
    """The bytes that a Handle's decoder was last given."""

    start: bytes
    offset: int | None  # In the file.


def _within(variable: Closure) -> Closure | None:
    if variable.constructor in _BOXES:
        variable = variable.field(0)
    if variable.table.type not in MVARS and variable.table.type not in VARIABLES:
        raise ShapeError(variable)
    return variable.contents()


def just(value: Closure) -> Closure | None:
    return value.field(0) if value.constructor == "GHC.Maybe.Just" else None


def state_of(handle: Closure) -> Closure | None:
    """Return the Handle__ of a Handle, or of its reading side; None if it is in use or a thunk."""
    state = _within(handle.field(1))
    return state if state and state.constructor == STATE else None


def opened_by(lock: Closure, name: str | None) -> Opened | None:
    """Describe the MVar of a Handle with a name. Return None if it is closed, or is in use."""
    state = _within(lock)
    parts = _parts_of(state) if state else []
    device = next((part for part in parts if part.constructor == DEVICE), None)
    if state is None or device is None or not any(map(_has_buffer, parts)):
        return None
    held = filter(None, map(just, parts))
    is_duplex = any(value.constructor == "GHC.MVar.MVar" for value in held)
    kind, path = Kind.OTHER, ""
    if is_duplex or (name or "").startswith("<socket"):
        kind = Kind.SOCKET
    elif name and name.startswith("fd:"):  # The process package names its pipes so.
        kind = Kind.PIPE
    elif name and not name.startswith("<"):
        kind, path = Kind.FILE, name
    is_lazy = any(part.constructor == _SEMI_CLOSED for part in parts) or _semi_closes(state)
    return Opened(device.first_raw("i"), kind, path, is_lazy)


def _parts_of(state: Closure) -> list[Closure]:
    """Return the fields of a Handle__, in any order.

    Until a Handle is next used, its Handle__ is a thunk. That has captured either the fields, or
    the Handle__ that it is an update of.
    """
    if state.constructor == STATE:
        return state.fields
    if state.table.type not in THUNKS:
        return []
    captured = list(references.held_by(state))
    return next((part.fields for part in captured if part.constructor == STATE), captured)


def _has_buffer(part: Closure) -> bool:
    """Return whether a field is a buffer of an open Handle. `hClose` puts in ones of one byte."""
    buffer = part.contents() if part.table.type in VARIABLES else None
    return buffer is not None and buffer.constructor == _BUFFER and buffer.raw_words(4, 5)[1] > 1


def _semi_closes(state: Closure) -> bool:
    """Return whether a Handle__ is still the thunk that `hGetContents` has left."""
    if state.table.type not in THUNKS or len(state.fields) != 1:
        return False
    assert isinstance(state.inspector, Inspector)
    named = references.in_code(state.inspector, state.table.address).closures
    return any(constant.constructor == _SEMI_CLOSED for constant in named)


def is_socket(value: Closure) -> bool:
    """Return whether a value is a Socket, or the thunk for one that `accept` returns."""
    if value.table.type not in THUNKS:
        return value.constructor == SOCKET
    place = value.inspector.program.place(value.table.address)
    return place is not None and SOCKET_MODULES in place.name and _socket_number(value) is not None


def _socket_number(socket: Closure) -> int | None:
    """Return the CInt in a Socket's IORef, which `close` sets to -1."""
    for part in socket.fields:
        if part.constructor == "GHC.STRef.STRef" or part.table.type in VARIABLES:
            held = _within(part)
            return small_number(held) if held and held.constructor == "GHC.Int.I32#" else None
    return None


def opened_in(value: Closure) -> Opened | None:
    """Describe a Handle or a Socket. Return None if it is closed, or is a Handle in use."""
    if value.constructor in HANDLES:
        return opened_by(value.field(1), string_of(value.field(0)))
    number = _socket_number(value)
    return None if number is None or number < 0 else Opened(number, Kind.SOCKET)


def encoding_of(state: Closure) -> str:
    """Return the name of a Handle__'s encoding; empty if it has none, or that is unevaluated."""
    codec = just(state.field(_CODEC))
    if codec is None or not codec.constructor.endswith(".TextEncoding"):
        return ""
    return string_of(codec.field(0)) or ""


def undecoded_in(state: Closure) -> Undecoded | None:
    """Return the bytes at which a Handle__'s decoder has failed.

    A decoder raises only if it cannot decode the first byte that it is given. `haLastDecode` keeps
    that buffer, even after a failed lazy read has closed the Handle.
    """
    last = _within(state.field(_LAST_DECODE))
    if last is None or not last.constructor:
        return None
    buffer = last.field(1)
    if buffer.constructor != _BUFFER:
        return None
    # Buffer in GHC/IO/Buffer.hs. GHC 9.0 added the file's offset at the end of the bytes.
    address, size, *ends_at, left, right = buffer.raw_words(4, 5)
    if not 0 <= left < right <= size:
        return None
    start = state.heap.memory.read(address + left, min(right - left, _BYTES_SHOWN))
    offset = ends_at[0] - (right - left) if ends_at else -1
    return Undecoded(start, offset if offset >= 0 else None)

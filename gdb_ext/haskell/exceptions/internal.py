"""Tells whether a raise goes straight to a handler of one of the standard I/O libraries.

Those libraries never hand an exception to their caller as a value. So either they deal with it, or
they raise it again, and that raise is judged in its turn. No other library is trusted to do so.
"""

from __future__ import annotations

import re
from itertools import islice

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.exceptions.boundary import code_within
from gdb_ext.haskell.names.labels import UNKNOWN_CODE, owner_in
from gdb_ext.haskell.rts.layout import ClosureType
from gdb_ext.haskell.rts.stack import Stack
from gdb_ext.haskell.values.closure import Closure
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.index.schema import Origin
from gdb_ext.model.image import Place

_FUNCTION = r"(?:\.[^A-Z].*)?"  # A name without this is that of a module or a package.
_DIRECTORY = re.compile(
    rf"System\.Directory(?:\.OsPath|\.Internal[\w.]*)?{_FUNCTION}|package directory(?:-[\d.]+)?"
)
_TRUSTED = re.compile(
    rf"""{_DIRECTORY.pattern.replace(" ", "[ ]")}
    | (?: GHC\.IO\.(?:Handle|FD|Encoding)[\w.]* | GHC\.Foreign[\w.]* | GHC\.Event\.Thread
        | System\.Process(?:\.Common|\.Internals|\.Posix)? | System\.File\.OsPath[\w.]*
        | System\.Posix\.(?:Directory|Files|IO|Temp|Internals|Error)[\w.]*
        | Data\.Text\.(?:Lazy\.|Internal\.)?IO | Data\.ByteString(?:\.Lazy)?(?:\.Char8)?
        | Network\.Socket[\w.]*
      ){_FUNCTION}""",
    re.VERBOSE,
)
# `catch`, `try`, `bracket` and their like, whose handlers do what their callers say.
_NEUTRAL = re.compile(
    rf"(?:GHC\.IO|System\.IO\.Error|Control\.Exception(?:\.Base)?){_FUNCTION}"
    rf"|package (?:base|ghc-internal)|{UNKNOWN_CODE}"
)
_MAX_FRAMES = 64


def goes_to_library(inspector: Inspector, frames: Stack, exception: Closure) -> bool:
    """Return whether the first handler is a trusted library's, with no user code above it."""
    try:
        return _goes_to_library(inspector, frames, exception)
    except BadDataError:
        return False


def _goes_to_library(inspector: Inspector, frames: Stack, exception: Closure) -> bool:
    heap, probes = inspector.heap, inspector.cache.probes
    has_user_code = _is_users(inspector.program.place(exception.table.address))
    is_in_thunk = False
    remaining = islice(frames.frames(), _MAX_FRAMES)
    for slot, table in remaining:
        if table.type == ClosureType.CATCH_FRAME:
            break
        if table.type == ClosureType.CATCH_STM_FRAME:
            return False
        has_user_code |= _is_users(probes.code_of_frame(heap, slot, table))
        is_in_thunk |= table.type == ClosureType.UPDATE_FRAME
    else:
        return False
    handler = inspector.closure(heap.field(slot, heap.layout.catch_handler))
    for place in code_within(inspector, [handler]):
        if place is None or _is_users(place):
            return False
        if place.origin != Origin.RUNTIME and not _NEUTRAL.fullmatch(_name(place)):
            if has_user_code:
                return not is_in_thunk and _is_inlined_query(inspector, handler, place)
            return bool(_TRUSTED.fullmatch(_name(place)))
    if has_user_code:
        return False
    # This is `try`, which returns the exception to the next frame. Other libraries than directory
    # may have such a frame beneath an action of the user's, as `withFile` has.
    caller = next((probes.code_of_frame(heap, *frame) for frame in remaining), None)
    return bool(caller and not _is_users(caller) and _DIRECTORY.fullmatch(_name(caller)))


def _is_inlined_query(inspector: Inspector, handler: Closure, code: Place) -> bool:
    """Return whether the user code above a handler is only a copy of directory's own.

    GHC inlines `doesFileExist` and its like. directory runs an action of the user's only under a
    `bracket`, whose handler is neither a constant nor that of `modifyIOError`.
    """
    own = inspector.program.place(handler.table.address)
    is_constant = handler.table.type == ClosureType.FUN_STATIC
    is_modifier = own is not None and _name(own).startswith("System.IO.Error")
    return (is_constant or is_modifier) and bool(_DIRECTORY.fullmatch(_name(code)))


def _is_users(place: Place | None) -> bool:
    return place is not None and place.origin >= Origin.PROGRAM


def _name(place: Place) -> str:
    return owner_in(place.name) or place.name

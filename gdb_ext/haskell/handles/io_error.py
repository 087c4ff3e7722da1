"""Decodes an IOException, and words it as `show` does."""

from __future__ import annotations

import errno
from typing import NamedTuple

from gdb_ext.haskell.handles.handle import HANDLES, just
from gdb_ext.haskell.library.base import small_number
from gdb_ext.haskell.library.sequences import string_of
from gdb_ext.haskell.values.closure import Closure
from gdb_ext.text import printable

CONSTRUCTOR = "GHC.IO.Exception.IOError"
_UNEVALUATED = "<not evaluated yet>"
_MAX_TEXT = 1000
# The instance of Show for IOErrorType, in GHC/IO/Exception.hs.
_KINDS = {
    "AlreadyExists": "already exists",
    "NoSuchThing": "does not exist",
    "ResourceBusy": "resource busy",
    "ResourceExhausted": "resource exhausted",
    "EOF": "end of file",
    "IllegalOperation": "illegal operation",
    "PermissionDenied": "permission denied",
    "UserError": "user error",
    "HardwareFault": "hardware fault",
    "InappropriateType": "inappropriate type",
    "Interrupted": "interrupted",
    "InvalidArgument": "invalid argument",
    "OtherError": "failed",
    "ProtocolError": "protocol error",
    "ResourceVanished": "resource vanished",
    "SystemError": "system error",
    "TimeExpired": "timeout",
    "UnsatisfiedConstraints": "unsatisfied constraints",
    "UnsupportedOperation": "unsupported operation",
}


class Failure(NamedTuple):
    """The fields of an IOException. A text is empty if the exception has none."""

    handle: Closure | None
    kind: str
    location: str
    description: str
    errno: int | None
    path: str

    @property
    def message(self) -> str:
        text = ": ".join(filter(None, (self.path, self.location, self.kind)))
        if self.description:
            text += f" ({self.description})"
        if self.errno:
            name = errno.errorcode.get(self.errno)
            text += f", errno {self.errno}" + (f" ({name})" if name else "")
        return text


def decode(error: Closure) -> Failure:
    handle, kind, location, description, number, path = error.exact_fields(6)
    held, code, name = just(handle), just(number), just(path)
    if held and held.constructor not in HANDLES:
        held = None
    if held and not name:
        name = held.field(0)
    return Failure(
        held,
        _KINDS.get(kind.constructor.rpartition(".")[2], _UNEVALUATED),
        _text(location),
        _text(description),
        small_number(code) if code else None,
        _text(name) if name else "",
    )


def _text(value: Closure) -> str:
    text = string_of(value)
    if text is None:
        return _UNEVALUATED
    return printable(text[:_MAX_TEXT]) + ("..." if len(text) > _MAX_TEXT else "")

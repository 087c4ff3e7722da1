"""Explains an IOException that a text encoding has raised."""

from __future__ import annotations

import codecs
import re
from collections.abc import Mapping

from gdb_ext.haskell.handles.handle import Undecoded, encoding_of, state_of, undecoded_in
from gdb_ext.haskell.handles.io_error import Failure
from gdb_ext.haskell.handles.lazy_reads import lazy_reads_text
from gdb_ext.model.image import Program
from gdb_ext.model.threads import Cause
from gdb_ext.text import printable

# The descriptions in GHC/IO/Encoding/Failure.hs. Older series do not name the byte or character.
_DECODING = re.compile(r"invalid byte sequence|cannot decode byte sequence starting from (\d+)")
_ENCODING = re.compile(r"invalid character|cannot encode character '(?:\\(\d+)|.*)'")
_ASCII = ("ASCII", "ANSI_X3.4-1968", "US-ASCII")
_VARIABLES = ("LC_ALL", "LC_CTYPE", "LANG")  # In the order in which setlocale tries them.
_ESCAPED_BYTES = range(0xDC80, 0xDD00)
_USE_UTF8 = (
    "run it with LC_ALL=C.UTF-8; or, not to depend on the locale, call `hSetEncoding h utf8`, or "
    "`setLocaleEncoding utf8` before any file is opened"
)
_OTHER_BYTES = (
    "give the Handle the file's real encoding with hSetEncoding, such as latin1 or "
    '`mkTextEncoding "UTF-8//ROUNDTRIP"`, or read it as a ByteString'
)


def explain_encoding(
    program: Program, failure: Failure, environment: Mapping[str, str] | None, is_lazy: bool
) -> Cause | None:
    """Return why some text cannot be decoded or encoded; None for any other failure."""
    decoding, encoding = (form.fullmatch(failure.description) for form in (_DECODING, _ENCODING))
    if failure.kind != "invalid argument" or not (decoding or encoding):
        return None
    state = state_of(failure.handle) if failure.handle else None
    name = printable(encoding_of(state)) if state else ""
    codec = f"{name}, the Handle's encoding" if name else "the encoding in use"
    if decoding:
        undecoded = undecoded_in(state) if state else None
        if decoding[1] and (undecoded is None or undecoded.start[0] != int(decoding[1])):
            undecoded = Undecoded(bytes([int(decoding[1]) % 256]), None)
        text = f"{_bytes_text(undecoded, failure.path)} cannot be decoded as {codec}."
        may_be_utf8 = undecoded is None or _may_be_utf8(undecoded.start)
        cure = _USE_UTF8 if may_be_utf8 and not name.startswith("UTF-8") else _OTHER_BYTES
    else:
        code = int(encoding[1]) if encoding and encoding[1] else None
        character = "a character" if code is None else f"the character U+{code:04X}"
        text, cure = f"{character} cannot be written in {codec}.", _USE_UTF8
        if code is not None and code in _ESCAPED_BYTES:
            text += " It stands for a byte of a file's name or an argument that was not decoded."
        if name.startswith("UTF-8"):
            cure = 'set `mkTextEncoding "UTF-8//ROUNDTRIP"` with hSetEncoding, or write ByteStrings'
    if environment is not None:
        text += _locale_text(environment, name)
    if decoding and is_lazy:
        text += " It is read lazily, so the error comes out where its text is used."
        text += lazy_reads_text(program, is_stdin=failure.path == "<stdin>")
    return Cause(text, (), cure=cure, is_problem=True)


def _bytes_text(undecoded: Undecoded | None, path: str) -> str:
    text = f"the byte {undecoded.start[0]:#04x}" if undecoded else "a byte"
    if undecoded and undecoded.offset is not None:
        text += f" at offset {undecoded.offset:,}"
    return f"{text} of {path}" if path else text


def _may_be_utf8(start: bytes) -> bool:
    """Return whether the first character of some bytes is valid, as far as they go."""
    try:
        codecs.getincrementaldecoder("utf-8")().decode(start)
    except UnicodeDecodeError as error:
        return error.start > 0
    return True


def _locale_text(environment: Mapping[str, str], encoding: str) -> str:
    variable = next((name for name in _VARIABLES if environment.get(name)), None)
    if variable is None:
        return " The locale is C, as none of LC_ALL, LC_CTYPE and LANG is set."
    locale = printable(environment[variable])
    text = f" The locale is {locale}, from {variable}"
    if encoding in _ASCII and re.search(r"(?i)utf-?8", locale):
        text += "; GHC falls back on ASCII if a locale is not installed"
    return text + "."

"""Keeps the paths of source files right, on their way through GHC into the debug data."""

from __future__ import annotations

import os
import re
import sys
from functools import cache
from urllib.parse import quote, unquote_to_bytes

from gdb_ext.haskell.readers.ghc_paths import low_bytes, repaired_path
from gdb_ext.haskell.recorder.readers.assembly import unescaped
from gdb_ext.text import decode, encode

_ESCAPED_STRING = re.compile(r'(?m)^\t\.asciz "(.*(?:\\[23][0-7]{2}|%[0-9A-F]{2}).*)"$')


def _ghc_encoding() -> str:
    """Return the encoding of GHC's paths. A step is in Python's UTF-8 mode only in the C locale."""
    return "ascii" if sys.flags.utf8_mode else sys.getfilesystemencoding()


def line_pragma(path: str) -> str:
    """Return the pragma that gives the text after it a file's name.

    GHC takes only printable characters of its locale there, so any other path is percent-encoded.
    """
    name = os.fsencode(path).decode(_ghc_encoding(), "surrogateescape")
    if not name.isprintable():
        name = quote(os.fsencode(path))
    name = name.replace("\\", "\\\\").replace('"', '\\"')
    return f'{{-# LINE 1 "{name}" #-}}\n'


@cache
def source_path(written: str) -> str:
    """Return the path of a source that GHC names in UTF-8, perhaps after `line_pragma`."""
    if "%" in written and not os.path.exists(encode(written)):
        unquoted = unquote_to_bytes(encode(written))
        if os.path.exists(unquoted):
            return decode(unquoted)
    return repaired_path(written)


def restore_dropped_bytes(path: str, words: list[str]) -> str:
    """Return the path of a source, given what GHC passed to a step, and GHC's own arguments.

    GHC 9.10 leaves out of a step's arguments the bytes that its locale cannot decode.
    """
    for word in words:
        for start in word[2:].split(":") if word.startswith("-i") else [word]:
            kept = os.fsencode(start).decode(_ghc_encoding(), "ignore")
            whole = start + path.removeprefix(kept)
            if kept != start and path.startswith(kept) and os.path.isfile(whole):
                return whole
    return path


def with_real_paths(assembly: str) -> str:
    """Return assembly with the real paths in its debug data.

    GHC cuts each character in a `.file` directive to one byte, which may even be a quote.
    """
    debug_data = max(assembly.rfind(".section .debug_info,"), 0)
    code, entries = assembly[:debug_data], assembly[debug_data:]
    for escaped in dict.fromkeys(_ESCAPED_STRING.findall(entries)):
        written = decode(unescaped(escaped))
        real = "".join(f"\\{byte:03o}" for byte in encode(source_path(written)))
        entries = entries.replace(f'.asciz "{escaped}"', f'.asciz "{real}"')
        cut = encode(low_bytes(written.replace("\\", "\\\\"))).decode("latin-1")
        directive = re.compile(rf'(?m)^(\t\.file \d+ )"{re.escape(cut)}"$')
        code = directive.sub(r'\1"' + real.replace("\\", "\\\\") + '"', code)
    return code + entries

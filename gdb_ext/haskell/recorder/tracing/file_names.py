"""Keeps the paths of source files right, on their way through GHC into the debug data."""

from __future__ import annotations

import re

from gdb_ext.haskell.readers.ghc_paths import low_bytes, repaired_path
from gdb_ext.haskell.recorder.readers.assembly import unescaped
from gdb_ext.text import decode, encode

_ESCAPED_STRING = re.compile(r'(?m)^\t\.asciz "(.*\\[23][0-7]{2}.*)"$')


def with_real_paths(assembly: str) -> str:
    """Return assembly with the real paths in its debug data.

    GHC cuts each character in a `.file` directive to one byte, which may even be a quote.
    """
    debug_data = max(assembly.rfind(".section .debug_info,"), 0)
    code, entries = assembly[:debug_data], assembly[debug_data:]
    for escaped in dict.fromkeys(_ESCAPED_STRING.findall(entries)):
        written = decode(unescaped(escaped))
        real = "".join(f"\\{byte:03o}" for byte in encode(repaired_path(written)))
        entries = entries.replace(f'.asciz "{escaped}"', f'.asciz "{real}"')
        cut = encode(low_bytes(written.replace("\\", "\\\\"))).decode("latin-1")
        directive = re.compile(rf'(?m)^(\t\.file \d+ )"{re.escape(cut)}"$')
        code = directive.sub(r'\1"' + real.replace("\\", "\\\\") + '"', code)
    return code + entries

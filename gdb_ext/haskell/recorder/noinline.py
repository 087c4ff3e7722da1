"""Marks the top-level functions of an unoptimised module NOINLINE, at the same positions.

The desugarer inlines a private function that is used once outside any lambda, such as one that
only `main` calls. No flag turns that off.
"""

from __future__ import annotations

import re

from gdb_ext.haskell.source.layout import VARIABLE
from gdb_ext.haskell.source.parsed import ParsedSource
from gdb_ext.haskell.source.text import split_haskell
from gdb_ext.text import decode, encode

_SIGNATURE = re.compile(rf"([ \t;{{]*)({VARIABLE})\s*(?:::|∷|$)")
_PRAGMA = re.compile(r"(?s)\{-#.*?#-\}")
# The text of a quasi-quotation may be data, however much it looks like code.
_QUOTATION = re.compile(r"(?s)\[[\w.']*\|(?=.*\|\]).*?\|\]")


def with_pragmas(raw: bytes) -> bytes:
    """Put a pragma before the signature of each function that has none yet."""
    text = decode(raw)
    pragmas, lines = _PRAGMA.findall(text), text.split("\n")
    taken = set(re.findall(VARIABLE, " ".join(pragmas)))
    parsed = ParsedSource(split_haskell(raw, False), False)
    unquoted = _QUOTATION.sub(lambda quoted: "\n" * quoted[0].count("\n"), text).split("\n")
    columns = {
        function.path: function.head[1] for function in parsed.functions if function.outer is None
    }
    for number, line in enumerate(lines):
        signature = _SIGNATURE.match(line)
        if not signature or signature[2] in taken or not unquoted[number].startswith(signature[0]):
            continue
        before, name = signature.groups()
        point = number + 1, len(before.expandtabs()) + 1
        is_signature = parsed.starts_declaration(point) and not parsed.binding_at(point)
        if is_signature and columns.get(name) == point[1]:
            pragma = f"{{-# NOINLINE {name} #-}};{{-# COLUMN {point[1]} #-}}"
            lines[number] = before + pragma + line[len(before) :]
            taken.add(name)
    return encode("\n".join(lines))

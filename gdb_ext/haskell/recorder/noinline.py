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
# What such a quotation holds may be data, however much it looks like code.
_QUOTATION = re.compile(r"(?s)\[[\w.']*\|(?=.*\|\]).*?\|\]")


def with_pragmas(raw: bytes) -> bytes:
    """Put a pragma before the signature of each function that has none yet."""
    text = decode(raw)
    pragmas, lines = _PRAGMA.findall(text), text.split("\n")
    taken = set(re.findall(VARIABLE, " ".join(pragmas)))
    parsed = ParsedSource(split_haskell(raw, False), False)
    unquoted = _QUOTATION.sub(lambda found: "\n" * found[0].count("\n"), text).split("\n")
    columns = {each.path: each.head[1] for each in parsed.functions if each.outer is None}
    for number, line in enumerate(lines):
        found = _SIGNATURE.match(line)
        if not found or found[2] in taken or not unquoted[number].startswith(found[0]):
            continue
        before, name = found.groups()
        point = number + 1, len(before.expandtabs()) + 1
        is_signature = parsed.starts_declaration(point) and not parsed.binding_at(point)
        if is_signature and columns.get(name) == point[1]:
            pragma = f"{{-# NOINLINE {name} #-}};{{-# COLUMN {point[1]} #-}}"
            lines[number] = before + pragma + line[len(before) :]
            taken.add(name)
    return encode("\n".join(lines))

"""Reads the flags that a module gives itself, in the OPTIONS_GHC pragmas before its code."""

from __future__ import annotations

import re
from typing import NamedTuple

from gdb_ext.haskell.source.text import comment_end

# The last two alternatives are a line that CPP or unlit has left, and a first line with `#!`.
_SKIPPED = re.compile(r"(?:\s+?|--.*|^#.*|^ #!.*)*", re.MULTILINE)
_OPTIONS = re.compile(r"\{-#\s*OPTIONS(?:_GHC)?\s(.*)#-\}", re.IGNORECASE | re.DOTALL)
_WORD = re.compile(r'[^\s"\[\],]+')  # The flags may be written as a list of strings.


class PragmaOptions(NamedTuple):
    words: list[str]
    end: int  # The offset after the last pragma; zero if there is none.


def options_of(source: str) -> PragmaOptions:
    words: list[str] = []
    end = position = 0
    while True:
        skipped = _SKIPPED.match(source, position)
        assert skipped is not None
        start = skipped.end()
        if not source.startswith("{-", start):
            return PragmaOptions(words, end)
        position = comment_end(source, start)
        if pragma := _OPTIONS.fullmatch(source, start, position):
            words += _WORD.findall(pragma[1])
            end = position

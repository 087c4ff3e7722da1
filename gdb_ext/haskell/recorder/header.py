"""Reads the flags that a module gives itself, in the OPTIONS_GHC pragmas before its code."""

from __future__ import annotations

import re
from typing import NamedTuple

# The last two alternatives are a line that CPP or unlit has left, and a first line with `#!`.
_SKIPPED = re.compile(r"(?:\s+?|--.*|^#.*|^ #!.*)*", re.MULTILINE)
_COMMENT_BRACKET = re.compile(r"\{-|-\}")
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
        position = _comment_end(source, start)
        if pragma := _OPTIONS.fullmatch(source, start, position):
            words += _WORD.findall(pragma[1])
            end = position


def _comment_end(source: str, start: int) -> int:
    depth = 0
    for bracket in _COMMENT_BRACKET.finditer(source, start):
        depth += 1 if bracket[0] == "{-" else -1
        if not depth:
            return bracket.end()
    return len(source)

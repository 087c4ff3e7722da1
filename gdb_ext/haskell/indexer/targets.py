"""Decides which names `break` takes, where the parts of a binary lay claim to the same one.

A binding with debug data has its full name for certain. A short *alias* gives way to any other
name. A binding that is known only by its *symbol* gives way to one with debug data, and to its
aliases. A *lost* function is in the source but has no start in the code.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

_SEPARATOR = "\0"


class Claims(NamedTuple):
    """The names of one part's targets. The long lists are joined, to be quick to store."""

    certain: str
    aliases: str
    symbols: str
    symbol_aliases: list[tuple[str, str]]  # Each binding, and an alias of it.
    lost: list[tuple[str, list[str]]]  # Each function, and its aliases.


class Verdict(NamedTuple):
    dropped: list[list[str]]  # By part.
    lost: list[str]  # The names that stand for no code.


def joined(names: Iterable[str]) -> str:
    return _SEPARATOR.join(sorted(names))


def _split(names: str) -> list[str]:
    return names.split(_SEPARATOR) if names else []


def settle(claims: Sequence[Claims], c_names: set[str]) -> Verdict:
    aliases = [_split(part.aliases) for part in claims]
    symbols = [_split(part.symbols) for part in claims]
    certain = set(chain.from_iterable(_split(part.certain) for part in claims))
    all_aliases = set(chain.from_iterable(aliases))
    all_symbols = set(chain.from_iterable(symbols))
    outranked = all_symbols & certain | all_symbols & all_aliases
    full_names = (certain, all_symbols - outranked, c_names, {"main"})
    kept = [
        [alias for name, alias in part.symbol_aliases if name not in outranked] for part in claims
    ]
    all_aliases.update(*kept)
    taken = set[str]().union(*(all_aliases & names for names in full_names))
    dropped = [
        sorted(taken.intersection(chain(*short)) | outranked.intersection(by_symbol))
        for *short, by_symbol in zip(aliases, kept, symbols, strict=True)
    ]
    lost = {
        alias
        for part in claims
        for name, its_aliases in part.lost
        if name not in certain
        for alias in (name, *its_aliases)
    }
    return Verdict(dropped, sorted(lost.difference(all_aliases, *full_names)))

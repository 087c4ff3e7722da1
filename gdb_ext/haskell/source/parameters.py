"""The names and types of a top-level function's parameters, from its source."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from gdb_ext.haskell.source.layout import OPERATOR, VARIABLE, Point
from gdb_ext.haskell.source.parsed import ParsedSource

_TOKEN = re.compile(rf"[\w'.]+#*|[()\[\]{{}},]|{OPERATOR}|`")
_NAMED_PATTERN = re.compile(rf"[!~]?((?!_$){VARIABLE})(?:@.*)?", re.DOTALL)
_ARROWS = str.maketrans({"→": "->", "⇒": "=>", "∀": "forall "})


class Parameter(NamedTuple):
    name: str  # Empty for a pattern, or for a class's dictionary.
    type: str  # As written, but a name that may not be the Prelude's is put in brackets.


def parameters_at(parsed: ParsedSource, head: Point) -> list[Parameter]:
    """Return what the function that starts at a point is passed, in order, as far as is certain."""
    name = parsed.word_at(head)
    signature = parsed.signatures.get(name, "").translate(_ARROWS)
    *contexts, rest = _split(re.sub(r"^\s*forall\b[^.]*\.", "", signature), "=>")
    types = [" ".join(argument.split()) for argument in _split(rest, "->")[:-1]]
    types = [f"({written})" if parsed.may_redefine(written) else written for written in types]
    clauses = [_patterns(clause.removeprefix(name)) for clause in parsed.clauses_at(head)]
    is_plain = len(contexts) <= 1 and "forall" not in " ".join(_outermost(rest))
    if not is_plain or len({len(clause) for clause in clauses}) != 1:
        return []
    positions: dict[str, set[int]] = defaultdict(set)
    names = [""] * len(clauses[0])
    for clause in clauses:
        for number, pattern in enumerate(clause):
            if named := _NAMED_PATTERN.fullmatch(pattern):
                names[number] = named[1]
                positions[named[1]].add(number)
    # A name is certain only if every clause that has it binds it to the same parameter.
    certain = (variable if len(positions[variable]) == 1 else "" for variable in names)
    dictionaries = [Parameter("", "")] * sum(map(_count_constraints, contexts))
    return [*dictionaries, *map(Parameter, certain, types)]


def _atoms(text: str) -> Iterator[tuple[int, int]]:
    """Yield the extent of each token outside brackets, and of each bracketed run."""
    depth = start = end = 0
    for token in _TOKEN.finditer(text):
        if not depth:
            start = token.start()
        end = token.end()
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if depth < 0:
            return
        if not depth:
            yield start, end
    if depth:
        yield start, end


def _outermost(text: str) -> list[str]:
    return [text[start:end] for start, end in _atoms(text)]


def _split(text: str, separator: str) -> list[str]:
    cuts = [(start, end) for start, end in _atoms(text) if text[start:end] == separator]
    bounds = [0, *(offset for cut in cuts for offset in cut), len(text)]
    return [text[start:end] for start, end in zip(bounds[::2], bounds[1::2], strict=True)]


def _count_constraints(context: str) -> int:
    atoms = _outermost(context)
    if len(atoms) != 1 or not atoms[0].startswith("("):
        return 1
    return sum(_count_constraints(part) for part in _split(atoms[0][1:-1], ",") if part.strip())


def _patterns(clause: str) -> list[str]:
    """Return the patterns before a clause's `=` or guard; none if it is not of the usual form."""
    patterns: list[str] = []
    for start, end in _atoms(clause):
        atom = clause[start:end]
        if atom in ("=", "|"):
            return patterns
        if patterns and (atom[0] in "@{" or patterns[-1][-1] in "@!~"):
            patterns[-1] += atom
        elif atom[0] in "([_" or atom[0].isalnum() or atom in ("!", "~"):
            patterns.append(atom)
        else:
            break
    return []

"""The calls that may block in the source of a frame.

MLton records where a function or branch starts, but neither the line of a call nor the library
functions that it has inlined. Only the text can tell those.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

OPERATIONS = ("send", "recv", "sync", "select", "iGet", "mTake", "mGet", "mSwap")
_CALL = re.compile(
    rf"(?<![\w'.])((?:\w+\.)*)({'|'.join(OPERATIONS)})(?![\w'])[\s(]*(?:([A-Za-z][\w'.]*)\s*(.?))?"
)
_NOT_CODE = re.compile(r'"(?:\\.|[^"\\])*"|\(\*.*?\*\)')
_DECLARATION = re.compile(r"\s*(fun|val|and|structure|functor|datatype|exception|local)\b")
_NEXT_BRANCH = re.compile(r"\s*(\||else\b)")
_START = re.compile(r"\bdoit\s*\(\s*([A-Za-z][\w'.]*)\s*,")
_FUNCTION = re.compile(r"\s*fun\s+([\w']+)")
_STATEMENT = re.compile(r"(?:;|\bin\b)\s*([A-Za-z][\w'.]*)")
_KEYWORDS = ("in", "end", "of", "then", "else", "handle", "val", "fun", "before", "andalso")
_MAX_LINES = 200


class Call(NamedTuple):
    operation: str
    is_mailbox: bool  # Whether the name is qualified by Mailbox.
    subject: str  # The variable that is its first argument; empty for any other expression.
    line: int


def code_lines(lines: Sequence[str], first: int, has_branches: bool) -> dict[int, str]:
    """Return the text of the function or branch that starts on a line, by its indentation."""
    found: dict[int, str] = {}
    indent = None
    for number, line in enumerate(lines[first - 1 : first - 1 + _MAX_LINES], start=first):
        code = _NOT_CODE.sub(" ", line).rstrip()
        depth = len(code) - len(code.lstrip())
        if indent is None:
            indent = depth
        elif code and depth <= indent:
            is_sibling = _DECLARATION.match(code) or (has_branches and _NEXT_BRANCH.match(code))
            if is_sibling or (depth < indent and code.lstrip()[0] != ";"):
                break
        found[number] = code
    return found


def calls_in(code: dict[int, str]) -> list[Call]:
    calls = []
    for number, text in code.items():
        position = 0
        while match := _CALL.search(text, position):
            position = match.end(2)
            qualifier, operation, subject, following = match.groups("")
            is_applied = (
                following not in ("", ",", ")", ";") and "(" in text[position : match.end(3)]
            )
            if is_applied or subject in _KEYWORDS:
                subject = ""
            is_mailbox = "Mailbox" in qualifier
            if not (is_mailbox and operation == "send"):  # That never blocks.
                calls.append(Call(operation, is_mailbox, subject, number))
    return calls


def first_functions(lines: Sequence[str]) -> set[str]:
    """Return the function that a file gives to RunCML.doit, and the one that this calls last."""
    names = {name.rpartition(".")[2] for name in _START.findall("\n".join(lines))}
    for number, line in enumerate(lines, start=1):
        if (defined := _FUNCTION.match(line)) and defined[1] in names:
            body = " ".join(code_lines(lines, number, has_branches=False).values())
            for last in _STATEMENT.finditer(body):
                before, after = body[: last.start()], body[last.end() :]
                # Anything deeper may be the body of a thread that is spawned.
                if before.count("(") - before.count(")") <= 1 and ";" not in after:
                    return names | {last[1].rpartition(".")[2]}
    return names

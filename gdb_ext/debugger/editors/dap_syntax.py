"""Tells gdb's commands and C expressions from Haskell, as an editor has one field for them all."""

from __future__ import annotations

import re
from collections.abc import Iterator

import gdb

from gdb_ext.debugger.expressions import syntax
from gdb_ext.debugger.expressions.library_names import library_with
from gdb_ext.debugger.expressions.own_syntax import PREFIXES
from gdb_ext.debugger.frames.evaluation import Evaluation, GdbFrame
from gdb_ext.debugger.host import queries
from gdb_ext.errors import CompilerError, InspectError
from gdb_ext.model.evaluation import Evaluator

_LITERAL = rf"{syntax.STRING}|(?<![\w'])'(?:[^'\\]|\\.[^']*)'"
_CONVENIENCE = re.compile(rf"\$(?!(?:{PREFIXES})_thread\b)\w")
_FIELD = re.compile(r"(?<![\w.'])[a-z_]\w*(?:\.[a-z_]\w*)+")
_UNREAD = re.compile(r"[Nn]ot in scope|[Pp]arse error|lexical error|Illegal|A section must")
_DEFINITION = re.compile(r"[\w'\s]+=(?!=)")  # It lacks `let`; to gdb it is an assignment.
_BRACE = re.compile(rf"{_LITERAL}|[{{}}]")

_FIRST_WORD = re.compile(r"([a-z_][\w']*#*)((?:-[a-z]+)*)")
_KEYWORDS = ("if", "case", "do", "let", "import")
# In Haskell these would be output that no one sees, or a function that lacks an argument.
_ALWAYS_COMMAND = re.compile(
    rf"$|[!|]|print(?![\w'])|(?:{PREFIXES})\s+[a-z]"
    r"|(?:break|until)(?:\s+[\w.:/'*-]+)?(?:$|\s+if\s)"
    r"|delete[\d\s-]*$"
)
_INFIX = re.compile(r"(?!p\s)\S+\s+(?:[-+*/=<>^!&|:.]+\s|`)")
_QUERY = re.compile(r"(?:show|info|help)\s+[a-z][a-z\s-]*$")


def is_for_gdb(evaluation: Evaluation, frame: GdbFrame, text: str, error: InspectError) -> bool:
    """Return whether an expression that has failed as Haskell is plainly written for gdb.

    A type error alone is never enough: C would find an answer for `count / 2`.
    """
    evaluator, is_rejected = evaluation.evaluator, isinstance(error, CompilerError)
    if not is_rejected and _has_type(evaluator, frame, text):
        return False
    if _DEFINITION.match(text):
        return False
    code = re.sub(_LITERAL, "0", text)
    if _CONVENIENCE.search(code):
        return True
    if any(not _has_type(evaluator, frame, path) for path in _FIELD.findall(code)):
        return True
    is_plain = _UNREAD.search(str(error)) if is_rejected else text.isidentifier()
    # gdb finds a misspelt name, such as `index` or `c`, in the C library.
    block = gdb.block_for_pc(frame.address)
    return bool(is_plain) and not any(
        _is_function(name, block) or library_with(evaluation.session, name, block)
        for name in syntax.variables_in(text)
    )


def _has_type(evaluator: Evaluator, frame: GdbFrame, text: str) -> bool:
    try:
        evaluator.type_of(frame, text)
    except InspectError:
        return False
    return True


def _is_function(name: str, block: gdb.Block | None) -> bool:
    symbol = gdb.lookup_symbol(name, block)[0]
    if symbol is not None:
        return symbol.is_function
    try:
        return gdb.parse_and_eval(f"&{name}").type.target().code == gdb.TYPE_CODE_FUNC
    except gdb.error:
        return False


def is_command(evaluator: Evaluator, frame: GdbFrame, line: str) -> bool:
    """Return whether a line of the console is a command of gdb's."""
    if _ALWAYS_COMMAND.match(line):
        return True
    word = _FIRST_WORD.match(line)
    if word is None or word[0] in _KEYWORDS or _INFIX.match(line):
        return False
    if word[2] and queries.is_command(word[0]):
        return True
    if not queries.is_command(word[1]):
        return False
    try:
        return word[1] not in evaluator.names(frame)
    except InspectError:  # Commands must work without the compiler.
        return word[1] not in frame.keys()  # noqa: SIM118


def is_query(line: str) -> bool:
    """Return whether a line has the form of a command that changes nothing, as `show args` has."""
    return bool(_QUERY.match(line))


def split_message(message: str) -> Iterator[tuple[str, str]]:
    """Yield each piece of a log message's text, with the expression in braces that follows it."""
    while (start := message.find("{")) >= 0:
        depth = 0
        for token in _BRACE.finditer(message, start):
            depth += {"{": 1, "}": -1}.get(token[0], 0)
            if not depth:
                break
        if depth:
            break
        yield message[:start], message[start + 1 : token.start()].strip()
        message = message[token.end() :]
    yield message, ""

"""A preprocessor for GHC, which adds an expression to the end of a module, and exports it.

The module's own code keeps its file and its lines, so breakpoints there work as usual.
"""

from __future__ import annotations

import re
import sys

from gdb_ext.haskell.projects.lone_file import MODULE_HEADER
from gdb_ext.haskell.projects.tools import read_text, update_file
from gdb_ext.haskell.source.text import code_only
from gdb_ext.index.source_files import TAB_WIDTH

NAME = "expression'"
_WHERE = re.compile(r"(?<![\w'])where(?![\w'])")
# What cpp and unlit leave to say which line comes next.
_LINE_MARK = re.compile(r'(?m)^(?:#(?:line)?|\{-# LINE) (\d+) ".*\n')


def definition(text: str) -> str:
    """Return a function, since the monomorphism restriction would fix the type of a value."""
    start = f"{NAME} _ = "
    return start + text.replace("\n", "\n" + " " * len(start))


def main() -> None:
    expression, original, text_so_far, output = sys.argv[1:5]
    source = read_text(text_so_far).expandtabs(TAB_WIDTH)
    added = with_expression(source, original, read_text(expression), expression)
    update_file(output, added)


def with_expression(source: str, path: str, added: str, added_path: str) -> str:
    source = _at_line(1, path) + source
    code = code_only(source.split("\n"), False)
    header = MODULE_HEADER.match(code)
    keyword = _WHERE.search(code, header.end()) if header else None
    first = len(code) - len(code[keyword.end() if keyword else 0 :].lstrip())
    line_start = code.rfind("\n", 0, first) + 1
    mark = "\n" + _at_line(1, added_path)
    if code[first : first + 1] == "{":
        source = f"{source[: code.rfind('}')]};{mark}{added} }}\n"
    else:
        indent = " " * (first - line_start)
        source += mark + "".join(indent + line for line in added.splitlines(keepends=True))
    if header is None:  # Such a module would export only `main`.
        *_, last = _LINE_MARK.finditer(source, 0, line_start)
        line = int(last[1]) + source.count("\n", last.end(), line_start)
        return (
            f"{source[:line_start]}module Main where\n{_at_line(line, path)}{source[line_start:]}"
        )
    if code[header.end() : header.end() + 1] == "(":
        after = header.end() + 1
        comma = "" if code[after:].lstrip().startswith(",") else ","
        return f"{source[:after]}{NAME}{comma}{source[after:]}"
    return source


def _at_line(line: int, path: str) -> str:
    escaped = path.replace("\\", "\\\\").replace('"', '\\"')
    return f'{{-# LINE {line} "{escaped}" #-}}\n'

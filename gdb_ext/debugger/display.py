"""Output that follows gdb's settings: its colours, and its way of finding source files."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from functools import lru_cache

import gdb

from gdb_ext.binary.index import Location, source_stamp
from gdb_ext.binary.sources import read_source
from gdb_ext.model.excerpt import excerpt
from gdb_ext.model.image import Place
from gdb_ext.model.style import DEFAULT_CODES, PLAIN, Style

_INTERPRETER_OPTION = re.compile(rb"\0--?(?:i|ui|int[a-z]*)[=\0](?:mi\d?|dap)\0")
_COLOURS = ("black", "red", "green", "yellow", "blue", "magenta", "cyan", "white")
_INTENSITIES = {"bold": "1", "dim": "2"}


def write(lines: Iterable[str]) -> None:
    encoding = gdb.host_charset()
    for line in lines:
        try:
            text = line.encode(encoding, "backslashreplace").decode(encoding)
        except LookupError:
            text = line
        gdb.write(text + "\n")


@lru_cache(maxsize=1)
def has_front_end() -> bool:
    """Whether gdb speaks MI or DAP, which its Python is not told."""
    try:
        with open("/proc/self/cmdline", "rb") as file:
            arguments = file.read().partition(b"\0--args\0")[0]
    except OSError:
        return False
    return bool(_INTERPRETER_OPTION.search(arguments))


def is_plain_terminal() -> bool:
    """Whether gdb's output is plain lines, with neither a front end nor the TUI to read it."""
    try:
        return not has_front_end() and "not active" in gdb.execute("info win", to_string=True)
    except gdb.error:  # This gdb has no TUI.
        return True


def style() -> Style:
    is_terminal = os.isatty(1) and os.environ.get("TERM", "dumb") != "dumb"
    if has_front_end() or not (is_terminal and gdb.parameter("style enabled")):
        return PLAIN
    return Style({name: _code(name) for name in DEFAULT_CODES})


def _code(name: str) -> str:
    colour = str(gdb.parameter(f"style {name} foreground"))
    codes = [_INTENSITIES.get(str(gdb.parameter(f"style {name} intensity")), "")]
    codes.append(str(30 + _COLOURS.index(colour)) if colour in _COLOURS else "")
    return ";".join(filter(None, codes))


def source_excerpt(place: Place, address: int, span: Location, indent: str = "") -> list[str]:
    """The marked line, from wherever `directory` and `set substitute-path` make gdb look."""
    symtab = gdb.find_pc_line(address).symtab
    is_same_file = symtab is not None and symtab.filename.endswith(os.path.basename(span.file.name))
    path = symtab.fullname() if is_same_file else span.file.path
    lines = _source(path, source_stamp(path))
    assert place.image.language is not None
    colours = style() if gdb.parameter("style sources") else PLAIN
    return excerpt(lines, span, place.image.language.lexer, colours, indent)


@lru_cache(maxsize=16)
def _source(path: str, stamp: int) -> list[str]:
    return read_source(path) or []

"""Output that follows gdb's settings: its colours, and its way of finding source files."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from functools import lru_cache

import gdb

from gdb_ext.debugger.host.queries import output_of
from gdb_ext.index.reader import Location, source_stamp
from gdb_ext.index.source_files import read_source
from gdb_ext.model.image import Place
from gdb_ext.render.excerpt import excerpt
from gdb_ext.render.style import DEFAULT_CODES, PLAIN, Style

_INTERPRETER_OPTION = re.compile(rb"\0--?(?:i|ui|int[a-z]*)[=\0](mi|dap)\d?\0")
_COLOURS = ("black", "red", "green", "yellow", "blue", "magenta", "cyan", "white")
_INTENSITIES = {"bold": "1", "dim": "2"}
_is_ascii_terminal = False


def widen_ascii() -> None:
    """Under LC_ALL=C, gdb's Python fails on any name or path with an accent. Those are UTF-8."""
    global _is_ascii_terminal
    if gdb.parameter("host-charset") == "auto" and gdb.host_charset() == "ANSI_X3.4-1968":
        _is_ascii_terminal = True
        gdb.execute("set host-charset UTF-8")


def encodable(text: str) -> str:
    """With escapes for what the terminal's character set lacks."""
    encoding = "ascii" if _is_ascii_terminal else gdb.host_charset()
    try:
        return text.encode(encoding, "backslashreplace").decode(encoding)
    except LookupError:
        return text


def write(lines: Iterable[str]) -> None:
    for line in lines:
        gdb.write(encodable(line) + "\n")


def has_front_end() -> bool:
    return bool(front_end())


@lru_cache(maxsize=1)
def front_end() -> str:
    """Whether gdb speaks "mi" or "dap", which its Python is not told."""
    try:
        with open("/proc/self/cmdline", "rb") as file:
            arguments = file.read().partition(b"\0--args\0")[0]
    except OSError:
        return ""
    option = _INTERPRETER_OPTION.search(arguments)
    return option[1].decode() if option else ""


def is_plain_terminal() -> bool:
    """Whether gdb's output is plain lines, with neither a front end nor the TUI to read it."""
    try:
        return not has_front_end() and "not active" in output_of("info win")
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

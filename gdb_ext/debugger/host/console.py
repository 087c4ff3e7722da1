"""Writes output as gdb's settings and its front end require: character set, colours, MI or DAP."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from functools import cached_property

import gdb

from gdb_ext.render.style import DEFAULT_CODES, PLAIN, Style

_COLOURS = ("black", "red", "green", "yellow", "blue", "magenta", "cyan", "white")
_INTENSITIES = {"bold": "1", "dim": "2"}


class Console:
    def __init__(self) -> None:
        self._is_ascii_terminal = False

    def widen_ascii(self) -> None:
        """Under LC_ALL=C, gdb's Python fails on any name or path with an accent. Use UTF-8."""
        if gdb.parameter("host-charset") == "auto" and gdb.host_charset() == "ANSI_X3.4-1968":
            self._is_ascii_terminal = True
            gdb.execute("set host-charset UTF-8")

    def encodable(self, text: str) -> str:
        """Return the text with escapes for what the terminal's character set lacks."""
        encoding = "ascii" if self._is_ascii_terminal else gdb.host_charset()
        try:
            return text.encode(encoding, "backslashreplace").decode(encoding)
        except LookupError:  # Python does not know this character set.
            return text

    def write(self, lines: Iterable[str]) -> None:
        for line in lines:
            gdb.write(self.encodable(line) + "\n")

    def write_unpaged(self, text: str) -> None:
        """Write while the program runs. On its standard output, gdb stops at each screenful."""
        if self.front_end == "dap":
            # The server discards what gdb prints during a step, but passes on what reaches here.
            gdb.flush()
            with open(1, "wb", closefd=False) as output:
                output.write(self.encodable(text).encode(errors="replace"))
        else:
            gdb.write(self.encodable(text), gdb.STDERR if os.isatty(1) else gdb.STDOUT)
            gdb.flush()

    def report(self, lines: Iterable[str]) -> None:
        """Write why the program has stopped, so that an editor shows it too."""
        if self.front_end == "dap":
            self.write_unpaged("".join(f"{line}\n" for line in lines))
        else:
            self.write(lines)

    @cached_property
    def front_end(self) -> str:
        """Either "mi" or "dap", or empty at a console. gdb does not tell its Python which."""
        try:
            with open("/proc/self/cmdline", "rb") as file:
                arguments = re.split(rb"(?<=\0)--?ar(?:gs?)?\0", file.read())[0]
        except OSError:
            return ""
        option = re.search(rb"\0--?(?:i|ui|int[a-z]*)[=\0](mi|dap)\d?\0", arguments)
        return option[1].decode() if option else ""

    def style(self) -> Style:
        is_terminal = os.isatty(1) and os.environ.get("TERM", "dumb") != "dumb"
        if self.front_end or not (is_terminal and gdb.parameter("style enabled")):
            return PLAIN
        return Style({name: _escape_code(name) for name in DEFAULT_CODES})


def _escape_code(name: str) -> str:
    colour = str(gdb.parameter(f"style {name} foreground"))
    codes = [_INTENSITIES.get(str(gdb.parameter(f"style {name} intensity")), "")]
    codes.append(str(30 + _COLOURS.index(colour)) if colour in _COLOURS else "")
    return ";".join(filter(None, codes))

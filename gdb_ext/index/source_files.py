"""Reads source files as lines, numbered as compilers number them."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gdb_ext.text import decode, encode

MAX_SOURCE_BYTES = 16 << 20
_TAB_WIDTH = 8
_UTF8_MARK = b"\xef\xbb\xbf"


class SourceSearch(NamedTuple):
    """Where else sources may be, as given to gdb's `directory` and `set substitute-path`."""

    directories: Sequence[str] = ()
    substitutions: Sequence[Sequence[str]] = ()

    def paths(self, name: str, directory: str) -> Iterator[str]:
        path = os.path.join(directory, name)
        for old, new in self.substitutions:
            if path.startswith(old.rstrip("/") + "/"):
                yield new + path[len(old.rstrip("/")) :]
        for each in self.directories:
            yield os.path.join(each, name.lstrip("/"))
            yield os.path.join(each, os.path.basename(name))


def _expand_tabs(line: str, path: str) -> str:
    """Columns count to tab stops of eight. In a literate file's code, those count bytes."""
    if path.endswith(".lhs") and line.startswith(">"):
        return decode(encode(line).expandtabs(_TAB_WIDTH))
    return line.expandtabs(_TAB_WIDTH)


def read_source(path: str) -> list[str] | None:
    """The file's lines without tabs, or None. The path is a binary's, and may name anything."""
    try:
        status = os.stat(encode(path))
        if not stat.S_ISREG(status.st_mode) or not 0 < status.st_size <= MAX_SOURCE_BYTES:
            return None
        with open(encode(path), "rb") as file:
            raw = file.read(status.st_size)
    except (OSError, ValueError):
        return None
    text = decode(raw.removeprefix(_UTF8_MARK))
    return [_expand_tabs(line.removesuffix("\r"), path) for line in text.split("\n")]

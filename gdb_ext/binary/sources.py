"""Reads source files as lines, numbered as compilers number them."""

from __future__ import annotations

import os
import stat

from gdb_ext.binary.text import decode, encode

MAX_SOURCE_BYTES = 16 << 20
_TAB_WIDTH = 8
_UTF8_MARK = b"\xef\xbb\xbf"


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

"""Reads source files as lines, numbered as compilers number them."""

from __future__ import annotations

import os
import stat

MAX_SOURCE_BYTES = 16 << 20
_UTF8_MARK = b"\xef\xbb\xbf"


def read_source(path: str) -> list[str] | None:
    """The file's lines, or None. The path comes from a binary, so it may name anything at all."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode) or not 0 < status.st_size <= MAX_SOURCE_BYTES:
            return None
        with open(path, "rb") as file:
            raw = file.read(status.st_size)
    except (OSError, ValueError):
        return None
    text = raw.removeprefix(_UTF8_MARK).decode("utf-8", "surrogateescape")
    return [line.removesuffix("\r") for line in text.split("\n")]

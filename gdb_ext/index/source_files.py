"""Reads source files as lines, numbered as compilers number them."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gdb_ext.text import decode, encode

MAX_SOURCE_BYTES = 16 << 20
TAB_WIDTH = 8
_UTF8_MARK = b"\xef\xbb\xbf"


class SourceSearch(NamedTuple):
    """Where else sources may be, as given to gdb's `directory` and `set substitute-path`."""

    directories: Sequence[str] = ()
    substitutions: Sequence[Sequence[str]] = ()

    def paths(self, name: str, directory: str) -> Iterator[str]:
        """Yield the paths to try for a file that was compiled in a directory."""
        path = os.path.join(directory, name)
        for old, new in self.substitutions:
            if path.startswith(old.rstrip("/") + "/"):
                yield new + path[len(old.rstrip("/")) :]
        for folder in self.directories:
            yield os.path.join(folder, name.lstrip("/"))
            yield os.path.join(folder, os.path.basename(name))


def source_stamp(path: str) -> int:
    """Return a number that changes whenever the file does; zero if there is no such file."""
    status = file_status(path)
    return status.st_ctime_ns if status else 0


def file_status(path: str) -> os.stat_result | None:
    try:
        return os.stat(encode(path))
    except (OSError, ValueError):  # A path with a NUL in it raises ValueError.
        return None


def read_bytes(path: str) -> bytes | None:
    """Return a file's contents, or None. The path comes from a binary, so it may name anything."""
    status = file_status(path)
    if not status or not stat.S_ISREG(status.st_mode) or not 0 < status.st_size <= MAX_SOURCE_BYTES:
        return None
    try:
        with open(encode(path), "rb") as file:
            return file.read(status.st_size)
    except OSError:
        return None


def read_lines(path: str) -> list[str] | None:
    raw = read_bytes(path)
    return None if raw is None else split_lines(raw)


def split_lines(raw: bytes) -> list[str]:
    return [line.removesuffix("\r") for line in decode(raw.removeprefix(_UTF8_MARK)).split("\n")]


def read_source(path: str) -> list[str] | None:
    """Return a file's lines with tabs expanded, so that columns are those that compilers count."""
    lines = read_lines(path)
    return None if lines is None else [line.expandtabs(TAB_WIDTH) for line in lines]

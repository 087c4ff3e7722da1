"""Recovers the paths of source files that GHC writes wrongly, which are those outside ASCII.

GHC holds a path as characters, with a lone surrogate for each byte that its locale cannot decode.
It writes those characters in UTF-8, whatever the locale, in unit names and source notes. In the
line table it writes only the low byte of each.
"""

from __future__ import annotations

import os
from collections.abc import Iterable

from gdb_ext.index.source_files import file_status
from gdb_ext.text import decode, encode


def repaired_path(written: str, directory: str = "") -> str:
    """Return the path that GHC wrote in UTF-8. `directory` is where it ran."""
    if written.isascii():
        return written
    try:
        # Under the C locale, GHC has a surrogate for each byte. This joins them into characters.
        whole = decode(encode(_characters(written)))
    except UnicodeEncodeError:  # GHC makes no such surrogate.
        return written
    single_bytes = low_bytes(written)  # The real path, if the locale was Latin-1.
    if not _exists(directory, whole) and _exists(directory, single_bytes):
        return single_bytes
    return whole


def low_bytes(written: str) -> str:
    """Return what the line table has for a path that GHC wrote in UTF-8 elsewhere."""
    return decode(bytes(ord(char) & 0xFF for char in _characters(written)))


def _characters(written: str) -> str:
    try:
        return encode(written).decode("utf-8", "surrogatepass")
    except UnicodeDecodeError:
        return written


def _exists(directory: str, path: str) -> bool:
    return file_status(os.path.join(directory, path)) is not None


class LineTablePaths:
    """Gives the real path for a name in a line table, by the names of the units."""

    def __init__(self, units: Iterable[tuple[str, str]]) -> None:
        """Take each unit's name as GHC wrote it, and the directory that it was compiled in."""
        self._real: dict[str, str] = {}  # For each unit's file, and for the folders above it.
        for written, directory in units:
            written = os.path.normpath(written)
            while not written.isascii():
                cut = os.path.normpath(low_bytes(written))
                self._real.setdefault(cut, repaired_path(written, directory))
                written = os.path.dirname(written)

    def real(self, name: str, directory: str) -> str:
        """Return the path for a name in a line table or a source note."""
        name = start = os.path.normpath(name)
        while self._real and start.strip("/"):
            if start in self._real:
                return self._real[start] + _from_latin_1(name[len(start) :])
            start = os.path.dirname(start)
        whole = repaired_path(name, directory)
        accented = _from_latin_1(whole)
        return accented if accented != whole and _exists(directory, accented) else whole


def _from_latin_1(name: str) -> str:
    """Return a name with each byte that is not UTF-8 as the character that has its number."""
    return "".join(chr(ord(char) & 0xFF) if "\udc80" <= char <= "\udcff" else char for char in name)

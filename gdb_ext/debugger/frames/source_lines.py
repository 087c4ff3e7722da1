"""Shows a source line, with the expression that is about to run marked."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import lru_cache

import gdb

from gdb_ext.debugger.host.console import Console
from gdb_ext.debugger.host.objfiles import source_name_of, source_path_of
from gdb_ext.index.schema import Location
from gdb_ext.index.source_files import source_stamp
from gdb_ext.model.image import Place
from gdb_ext.render.excerpt import excerpt
from gdb_ext.render.style import PLAIN


def source_excerpt(
    console: Console, place: Place, address: int, span: Location, indent: str = ""
) -> list[str]:
    language = place.image.language
    assert language is not None
    colours = console.style() if gdb.parameter("style sources") else PLAIN
    return excerpt(source_lines(place, address, span), span, language.lexer, colours, indent)


def source_lines(place: Place, address: int, span: Location) -> list[str]:
    """Return a file's lines, from wherever `directory` and `set substitute-path` make gdb look."""
    language = place.image.language
    assert language is not None
    symtab = gdb.find_pc_line(address).symtab
    path = span.file.path
    if symtab is not None and source_name_of(symtab).endswith(os.path.basename(span.file.name)):
        path = source_path_of(symtab)
    return _lines(language.source_lines, path, source_stamp(path))


@lru_cache(maxsize=16)
def _lines(read: Callable[[str], list[str] | None], path: str, stamp: int) -> list[str]:
    """Read a file. `stamp` is only part of the cache's key, so that an edit is noticed."""
    return read(path) or []

"""Runs as GHC's source preprocessor (`-pgmF`), after CPP, to give each module flags of its own."""

from __future__ import annotations

import codecs
import os
import sys
from pathlib import Path

from gdb_ext.haskell.recorder.command_line import CommandLine
from gdb_ext.haskell.recorder.file_names import line_pragma, restore_dropped_bytes
from gdb_ext.haskell.recorder.header import options_of
from gdb_ext.haskell.recorder.workspace import Workspace, dump_flags
from gdb_ext.inherited import inherited
from gdb_ext.text import decode, encode

# Even at -O0, GHC inlines a function that is small or used once.
_KEEP_FUNCTIONS = (
    "-fno-pre-inlining",
    "-funfolding-use-threshold=0",
    "-funfolding-creation-threshold=0",
)


def main() -> None:
    workspace, output = Workspace(sys.argv[1]), sys.argv[4]
    settings = workspace.settings()
    original, source = (restore_dropped_bytes(path, settings.words) for path in sys.argv[2:4])
    text = _read(source)
    line = CommandLine(settings.words + options_of(text).words)
    start = line_pragma(original)
    if line.preprocessor:
        if status := inherited().start([line.preprocessor, *sys.argv[2:]]).wait():
            sys.exit(status)
        start, text = line_pragma(output), _read(output)
        line = CommandLine(settings.words + options_of(text).words)
    flags: list[str] = []
    if not line.is_optimised:
        flags += _KEEP_FUNCTIONS
        if not line.preprocessor:
            from gdb_ext.haskell.recorder.noinline import with_pragmas

            text = decode(with_pragmas(encode(text)))
    if settings.is_second_run or not line.wants_dumps:
        flags += dump_flags(workspace.dumps_of(original))
    if not CommandLine(settings.words).wants_hie_files:
        flags += ["-fwrite-ide-info", "-hiedir", settings.hie_folder]
        if line.wants_hie_files:
            workspace.hie_request(original).touch()
    Path(output).write_bytes(encode(_with_flags(start, text, flags)))


def _read(path: str) -> str:
    return decode(Path(path).read_bytes().removeprefix(codecs.BOM_UTF8))


def _with_flags(start: str, text: str, flags: list[str]) -> str:
    """Put flags after the module's own, so that they win, and move no code."""
    pragma = f"{{-# OPTIONS_GHC {' '.join(map(_quoted, flags))} #-}}"
    end = options_of(text).end
    if not end:
        return pragma + start + text
    before, after = text[:end], text[end:]
    if after.partition("\n")[0].strip():
        column = len(before.rpartition("\n")[2].expandtabs()) + 1
        pragma += f"{{-# COLUMN {column} #-}}"
    return start + before + pragma + after


def _quoted(flag: str) -> str:
    """Return a Haskell string. In any locale, GHC turns a surrogate back into its byte."""
    characters = os.fsencode(flag).decode("ascii", "surrogateescape")
    escaped = (
        char if char.isalnum() or char in "-=/._" else f"\\{ord(char)}\\&" for char in characters
    )
    return f'"{"".join(escaped)}"'

"""Keeps the plugin's package database in sight when GHC reads a package environment.

GHC applies that file after its command line, and the file usually starts by clearing the databases.
The search is that of `interpretPackageEnv` in GHC's source.
"""

from __future__ import annotations

import os
from collections.abc import Iterator

from gdb_ext.haskell.recorder.command_line import CommandLine
from gdb_ext.haskell.recorder.compiler import Compiler
from gdb_ext.haskell.recorder.workspace import read_file, write_file

_DATABASE = "package-db "


def flags_keeping(database: str, line: CommandLine, compiler: Compiler, copy: str) -> list[str]:
    """Return flags for a copy of the user's environment that has one more database, if needed."""
    path = next(filter(os.path.isfile, _candidates(line, compiler)), None)
    if path is None:
        return []
    entries = []
    for entry in os.fsdecode(read_file(path)).splitlines():
        if entry.startswith(_DATABASE):  # Its path is relative to the file.
            folder = os.path.dirname(os.path.abspath(path))
            entry = _DATABASE + os.path.join(folder, entry.removeprefix(_DATABASE))
        entries.append(entry)
    write_file(copy, os.fsencode("\n".join([*entries, _DATABASE + database, ""])))
    return ["-package-env", copy]


def _candidates(line: CommandLine, compiler: Compiler) -> Iterator[str]:
    processor = compiler.facts["Target platform"].partition("-")[0]
    platform = f"{processor}-linux-{compiler.version}"
    home = os.path.expanduser("~/.ghc")
    if not os.path.isdir(home) and compiler.series.number >= (9, 4):
        home = os.path.join(
            os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share"), "ghc"
        )
    named = os.path.join(home, platform, "environments")
    if chosen := line.value("-package-env") or os.environ.get("GHC_ENVIRONMENT"):
        if chosen != "-":
            yield from (chosen, os.path.join(named, chosen))
    elif "-hide-all-packages" not in line.words:
        folder = os.getcwd()
        while folder not in (os.path.expanduser("~"), os.path.dirname(folder)):
            yield os.path.join(folder, f".ghc.environment.{platform}")
            folder = os.path.dirname(folder)
        yield os.path.join(named, "default")

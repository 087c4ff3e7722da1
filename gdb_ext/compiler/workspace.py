"""The files by which `fun-ghc` and its assembler step share one build."""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path
from typing import NamedTuple

from gdb_ext.text import printable

VARIABLE = "FUN_GHC_WORKSPACE"
DUMPS = ("ds-preopt", "simpl", "prep", "cmm-from-stg", "hi")
# GHC appends the source's path to the folder for dumps, and that path may start with `..`.
_DUMP_FOLDER = os.path.join(*"d" * 24)


class Settings(NamedTuple):
    assembler: list[str]
    hie_folder: str  # Empty if each `.hie` file is beside its source.
    hie_suffix: str


class Workspace:
    def __init__(self, folder: str) -> None:
        self.folder = Path(folder)
        self.dumps = self.folder / _DUMP_FOLDER
        self._leftovers = self.folder / "hie-files"

    def save(self, settings: Settings) -> None:
        (self.folder / "settings").write_text(json.dumps(settings))
        self._leftovers.touch()

    def settings(self) -> Settings:
        return Settings(*json.loads((self.folder / "settings").read_text()))

    def note_hie_file(self, path: str) -> None:
        with open(self._leftovers, "ab") as file:
            file.write(os.fsencode(path) + b"\0")

    def hie_files(self) -> list[bytes]:
        return self._leftovers.read_bytes().split(b"\0")[:-1]

    def warn_once(self, message: str) -> None:
        """Leave a warning for `fun-ghc` to print. GHC may hide what its assembler says."""
        try:
            with open(self.folder / "warning", "x", errors="backslashreplace") as file:
                file.write(message)
        except FileExistsError:
            pass

    def pass_on_warning(self) -> None:
        if (path := self.folder / "warning").exists():
            warn(path.read_text())


def warn(message: str) -> None:
    print(f"fun-ghc: {printable(message)}", file=sys.stderr)

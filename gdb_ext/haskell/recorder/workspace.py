"""The folder in which `fun-ghc`, its preprocessor step and its assembler step share one build."""

from __future__ import annotations

import json
import os
import sys
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from gdb_ext.text import printable

DUMPS = ("ds-preopt", "simpl", "prep", "cmm-from-stg", "hi")
_SUPPRESSED = "idinfo coercions type-applications type-signatures var-kinds unfoldings timestamps"
_NOT_SUPPRESSED = "uniques ticks module-prefixes"


class Settings(NamedTuple):
    words: list[str]  # The user's command line.
    assembler: list[str]
    hie_folder: str  # Empty if each `.hie` file is beside its source.
    is_second_run: bool = False


class PathList:
    """A list of paths in a file, to which several processes may add at once."""

    def __init__(self, file: Path) -> None:
        self._file = file

    def add(self, path: str) -> None:
        with open(self._file, "ab") as file:
            file.write(os.fsencode(path) + b"\0")

    def read(self) -> list[bytes]:
        return self._file.read_bytes().split(b"\0")[:-1] if self._file.exists() else []


class Workspace:
    def __init__(self, folder: str) -> None:
        self.folder = Path(folder)
        # The dumps of a module whose pragma has replaced our preprocessor with its own.
        self.shared_dumps = self.folder / "shared"
        self.hie_files = PathList(self.folder / "hie-files")
        # The `.hie` files of the modules that were compiled without our dumps.
        self.postponed = PathList(self.folder / "postponed")

    def save(self, settings: Settings) -> None:
        (self.folder / "settings").write_text(json.dumps(settings))

    def settings(self) -> Settings:
        return Settings(*json.loads((self.folder / "settings").read_text()))

    def dumps_of(self, source: str) -> Path:
        """Return the folder for one module's dumps."""
        return self.folder / sha256(os.fsencode(os.path.normpath(source))).hexdigest()[:24]

    def hie_request(self, source: str) -> Path:
        """Return a file that exists if a module's pragma asks for its `.hie` file."""
        return self.dumps_of(source).with_suffix(".wants-hie")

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


def dump_flags(folder: Path) -> list[str]:
    """Return the flags that put the dumps that we read, and any others, into a folder.

    `-dumpdir` is not enough: GHC appends the source's path to it, and that may be absolute.
    """
    return [
        "-ddump-to-file",
        f"-ddump-file-prefix={folder}/module.",
        *("-dumpdir", str(folder)),
        *(f"-ddump-{kind}" for kind in DUMPS),
        *(f"-dsuppress-{detail}" for detail in _SUPPRESSED.split()),
        *(f"-dno-suppress-{detail}" for detail in _NOT_SUPPRESSED.split()),
    ]


def warn(message: str) -> None:
    print(f"fun-ghc: {printable(message)}", file=sys.stderr)

"""The folder in which `fun-ghc`, its plugin, and its assembler and link steps share one build.

The plugin makes `loaded` as GHC loads it, and gives each module a key. A module's files are:

    KEY.json       what the plugin found; facts.py reads it
    KEY.DUMP       each of `DUMPS`, if the module is traced
    KEY.pending    its source's path, from when it gets probes until it has been assembled
    KEY.failed     the same file after GHC has failed, which keeps probes out in the next run
    KEY.assembled  an empty file, once it has been assembled
"""

from __future__ import annotations

import contextlib
import json
import os
import sys
from typing import NamedTuple

from gdb_ext.text import printable

DUMPS = ("ds-preopt", "simpl", "prep", "cmm-from-stg")


class Settings(NamedTuple):
    assembler: list[str]
    linker: list[str]
    runtime: list[str]  # What the linker needs to add the probes' runtime.
    compiler: str
    processor: str  # The `Architecture.folder` of the compiler's target.


class Workspace:
    def __init__(self, folder: str) -> None:
        self.folder = folder

    def path(self, name: str) -> str:
        return os.path.join(self.folder, name)

    def with_suffix(self, suffix: str) -> list[str]:
        """Return the paths of the files whose names end in a suffix."""
        return sorted(self.path(name) for name in os.listdir(self.folder) if name.endswith(suffix))

    @property
    def has_loaded_plugin(self) -> bool:
        return os.path.exists(self.path("loaded"))

    def save(self, settings: Settings) -> None:
        write_file(self.path("settings"), json.dumps(settings).encode())

    def settings(self) -> Settings:
        return Settings(*json.loads(read_file(self.path("settings"))))

    def warn_once(self, topic: str, message: str) -> None:
        """Leave a warning for `fun-ghc` to print. GHC may hide what its steps say."""
        with contextlib.suppress(FileExistsError), open(self.path(f"{topic}.warning"), "x") as file:
            json.dump(message, file)

    def warnings(self) -> list[str]:
        return [json.loads(read_file(path)) for path in self.with_suffix(".warning")]


def read_file(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def write_file(path: str, contents: bytes) -> None:
    with open(path, "wb") as file:
        file.write(contents)


def warn(message: str) -> None:
    print(f"fun-ghc: {printable(message)}", file=sys.stderr)

"""`hs rebuild`."""

from __future__ import annotations

from gdb_ext.debugger.extension import Extension
from gdb_ext.errors import InspectError


def run(extension: Extension, language: str, argument: str) -> None:
    if argument:
        raise InspectError("This command takes no arguments.")
    extension.builds.rebuild()

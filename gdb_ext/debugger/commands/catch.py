"""`hs catch`."""

from __future__ import annotations

from gdb_ext.debugger.extension import Extension


def run(extension: Extension, language: str, argument: str) -> None:
    words = argument.split()
    type_name = " ".join(word for word in words if word != "-uncaught")
    extension.catchpoints(language).add(type_name, only_uncaught="-uncaught" in words)

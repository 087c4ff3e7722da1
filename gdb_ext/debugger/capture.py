"""Reads output that gdb offers to Python in no other way, by borrowing gdb's log."""

from __future__ import annotations

import os
import tempfile

import gdb

_SETTINGS = ("file", "overwrite", "redirect", "debugredirect")


class Capture:
    """Takes gdb's debugging output and, with `everything`, all of it. The user's log resumes after."""

    def __init__(self, everything: bool) -> None:
        self._saved = {name: gdb.parameter(f"logging {name}") for name in _SETTINGS}
        self._was_logging = bool(gdb.parameter("logging enabled"))
        descriptor, self._path = tempfile.mkstemp(prefix="fun-gdb-")
        self._file = open(descriptor, "rb")  # noqa: SIM115  It is closed by `finish`.
        gdb.execute("set logging enabled off")
        _configure(
            {"file": self._path, "overwrite": False, "redirect": everything, "debugredirect": True}
        )
        gdb.execute("set logging enabled on")
        os.unlink(self._path)

    def finish(self) -> str:
        gdb.execute("set logging enabled off")
        if self._was_logging:
            _configure({**self._saved, "overwrite": False})
            gdb.execute("set logging enabled on")
        _configure(self._saved)
        with self._file:
            return self._file.read().decode(errors="replace")


def _configure(settings: dict[str, object]) -> None:
    for name, value in settings.items():
        if gdb.parameter(f"logging {name}") != value:
            text = ("off", "on")[value] if isinstance(value, bool) else value
            gdb.execute(f"set logging {name} {text}", to_string=True)

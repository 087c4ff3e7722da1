"""Reads output that gdb offers to Python in no other way."""

from __future__ import annotations

import contextlib
import io
import tempfile
from collections.abc import Iterator

import gdb

_LOG_SETTINGS = ("file", "overwrite", "redirect", "debugredirect")


@contextlib.contextmanager
def _scratch_file(sink: io.StringIO) -> Iterator[int]:
    with tempfile.TemporaryFile() as file:
        try:
            yield file.fileno()
        finally:
            file.seek(0)
            sink.write(file.read().decode(errors="replace"))


@contextlib.contextmanager
def parsed_expressions(sink: io.StringIO) -> Iterator[None]:
    """Log each expression that gdb parses. A log of the user's carries on afterwards."""
    saved = {name: gdb.parameter(f"logging {name}") for name in _LOG_SETTINGS}
    was_logging = gdb.parameter("logging enabled")
    with _scratch_file(sink) as descriptor:
        _configure_log({"enabled": False, "file": f"/proc/self/fd/{descriptor}"})
        try:
            _configure_log({"redirect": False, "debugredirect": True, "enabled": True})
            with gdb.with_parameter("debug expression", 1):
                yield
        finally:
            _configure_log({"enabled": False, **saved, "overwrite": False})
            _configure_log({"enabled": was_logging, **saved})


def _configure_log(settings: dict[str, object]) -> None:
    for name, value in settings.items():
        if gdb.parameter(f"logging {name}") != value:
            text = value
            if isinstance(value, bool):
                text = "on" if value else "off"
            # Capturing the switch itself would undo it; the others may warn that a log is open.
            gdb.execute(f"set logging {name} {text}", to_string=name != "enabled")

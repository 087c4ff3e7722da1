"""Gives gdb the files that an editor names, so that no part of a path acts as a command."""

from __future__ import annotations

import re

import gdb

from gdb_ext.binary.elf import Elf
from gdb_ext.debugger.editors.launch_server import plain_error
from gdb_ext.debugger.host.version import MAJOR
from gdb_ext.errors import InspectError
from gdb_ext.languages import DECLARATIONS

_UNQUOTES_CORES = MAJOR >= 16  # Before, `core-file` takes the rest of its line as it is.


def is_supported(path: str) -> bool:
    """Return whether a file is a program in one of our languages."""
    try:
        elf = Elf(path)
        return any(language.detects(elf) for language in DECLARATIONS)
    except InspectError:
        return False


def change_folder(path: str) -> None:
    _execute("cd", f"{path}/.")  # gdb would drop a space at the end.


def load_program(path: str) -> None:
    _execute("file", _escaped(path))


def load_core(path: str) -> None:
    _execute("core-file", _escaped(path) if _UNQUOTES_CORES else path)


def _escaped(path: str) -> str:
    return re.sub(r"""[ \t\f\v\\'"]""", r"\\\g<0>", path)


def _execute(command: str, argument: str) -> None:
    if re.search("[\n\r\ud800-\udfff]", argument):
        raise InspectError(f"gdb cannot be given the path {argument}")
    # The output is not captured, as it has our advice about the program.
    try:
        with gdb.with_parameter("confirm", False):
            gdb.execute(f"{command} {argument}")
    except gdb.error as error:
        raise plain_error(error) from None

"""`hs step`, `hs next` and `hs finish`, and the same under `sml`."""

from __future__ import annotations

import gdb

from gdb_ext.debugger.extension import Extension
from gdb_ext.debugger.host.inferior import is_live
from gdb_ext.errors import InspectError
from gdb_ext.model.stepping import Mode


def run_step(extension: Extension, language: str, argument: str) -> None:
    _run(extension, Mode.STEP, argument)


def run_next(extension: Extension, language: str, argument: str) -> None:
    _run(extension, Mode.NEXT, argument)


def run_finish(extension: Extension, language: str, argument: str) -> None:
    if argument:
        raise InspectError('The "finish" command does not take any arguments.')
    _run(extension, Mode.FINISH, argument)


def _run(extension: Extension, mode: Mode, argument: str) -> None:
    count = int(gdb.parse_and_eval(argument)) if argument else 1
    if not is_live():
        raise InspectError("The program is not being run.")
    if extension.is_active and extension.stepping.steps.start_for(mode):
        extension.stepping.steps.take(mode, count)
    else:
        gdb.execute(f"{mode.value} {argument}")

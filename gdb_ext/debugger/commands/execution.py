"""The commands that control execution: `break`, `catch`, `step`, `next` and `finish`."""

from __future__ import annotations

import re

import gdb

from gdb_ext.debugger.extension import Extension
from gdb_ext.debugger.history.describing import past_of
from gdb_ext.debugger.host.inferior import is_live
from gdb_ext.errors import InspectError
from gdb_ext.languages import declaration_named, language_named
from gdb_ext.model.failures import FAILURE_OPTION
from gdb_ext.model.stepping import Mode

_LOCATION_AND_CLAUSES = re.compile(r"(\S.*?)(\s+(?:if|thread)\b.*)?")
_FILE_AND_LINE = re.compile(r"(.+):(\d{1,9})")


def run_break(extension: Extension, language: str, argument: str) -> None:
    """Run `break`, but complete a short name first, and say why a line cannot be stopped at."""
    parts = _LOCATION_AND_CLAUSES.fullmatch(argument)
    if parts is None:
        prefix = declaration_named(language).prefix
        raise InspectError(f"Usage: {prefix} break FUNCTION | FILE:LINE [if CONDITION]")
    locations = extension.session.runtime(language).locations
    assert locations is not None  # A language without it does not declare the command.
    location = parts[1]
    if by_line := _FILE_AND_LINE.fullmatch(location):
        locations.require_line(by_line[1], int(by_line[2]))
    else:
        location = locations.function(location)
    gdb.execute(f"break {location}{parts[2] or ''}")


def run_catch(extension: Extension, language: str, argument: str) -> None:
    if "-nan" not in argument.split() or not declaration_named(language).has_past:
        extension.catchpoints(language).add(argument)
    elif argument != "-nan":
        raise InspectError("-nan takes no types and no other option.")
    else:
        past_of(extension.session, language)
        number = extension.past(language).nans.create().number
        extension.session.console.write([f"Breakpoint {number} catches each NaN as it is made."])


def call_catch(extension: Extension, language: str, *arguments: gdb.Value) -> bool:
    """Evaluate the condition of a catchpoint, `$PREFIX_catch("ARGUMENTS")`."""
    if len(arguments) != 1 or arguments[0].type.code != gdb.TYPE_CODE_ARRAY:
        prefix = declaration_named(language).prefix
        raise InspectError(f'${prefix}_catch needs what "{prefix} catch" takes, in quotes.')
    catchpoints, argument = extension.catchpoints(language), arguments[0].string()
    if argument == FAILURE_OPTION and language_named(language).failure_location:
        return catchpoints.has_failed(lambda: extension.past(language).travel)
    return catchpoints.matches(argument)


def run_step(extension: Extension, language: str, argument: str) -> None:
    _step(extension, Mode.STEP, argument)


def run_next(extension: Extension, language: str, argument: str) -> None:
    _step(extension, Mode.NEXT, argument)


def run_finish(extension: Extension, language: str, argument: str) -> None:
    if argument:
        raise InspectError('The "finish" command does not take any arguments.')
    _step(extension, Mode.FINISH, argument)


def _step(extension: Extension, mode: Mode, argument: str) -> None:
    count = int(gdb.parse_and_eval(argument)) if argument else 1
    if not is_live():
        raise InspectError("The program is not being run.")
    if extension.is_active and extension.stepping.steps.start_for(mode):
        extension.stepping.steps.take(mode, count)
    else:
        gdb.execute(f"{mode.value} {argument}")

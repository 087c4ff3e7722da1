"""`hs catch`, and `$hs_catch()`."""

from __future__ import annotations

import gdb

from gdb_ext.debugger.extension import Extension
from gdb_ext.errors import InspectError


def run(extension: Extension, language: str, argument: str) -> None:
    extension.catchpoints(language).add(argument)


def call_catch(extension: Extension, language: str, *arguments: gdb.Value) -> bool:
    if len(arguments) != 1 or arguments[0].type.code != gdb.TYPE_CODE_ARRAY:
        raise InspectError('$hs_catch needs what "hs catch" takes, in quotes.')
    return extension.catchpoints(language).matches(arguments[0].string())

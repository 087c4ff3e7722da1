"""`hs catch` and `sml catch`, and the functions in their conditions."""

from __future__ import annotations

import gdb

from gdb_ext.debugger.extension import Extension
from gdb_ext.errors import InspectError
from gdb_ext.languages import entry_named


def run(extension: Extension, language: str, argument: str) -> None:
    extension.catchpoints(language).add(argument)


def call_catch(extension: Extension, language: str, *arguments: gdb.Value) -> bool:
    if len(arguments) != 1 or arguments[0].type.code != gdb.TYPE_CODE_ARRAY:
        prefix = entry_named(language).prefix
        raise InspectError(f'${prefix}_catch needs what "{prefix} catch" takes, in quotes.')
    return extension.catchpoints(language).matches(arguments[0].string())

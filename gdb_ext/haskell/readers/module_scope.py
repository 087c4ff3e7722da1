"""The `scope` in a record of `.debug_fun`: how to compile an expression as part of its module."""

from __future__ import annotations

import json
import re
from typing import Any, NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.readers.debug_fun import SECTION, Summary, Type, as_type, checked

_PACKAGE_FLAG = re.compile(r"-hide-all-packages|-(?:package|package-id|hide-package) \w.*")

# No path or name has these. The other surrogates stand for bytes that are not UTF-8.
_UNUSABLE = re.compile("[\0\ud800-\udc7f\udd00-\udfff]")

Constructor = tuple[str, str, str, str]  # A package, a module, a namespace and a name.


class ModuleScope(NamedTuple):
    """The field names, but for the first, are the stored keys."""

    module: str
    compiler: str
    unit: str
    databases: tuple[str, ...]
    packages: tuple[str, ...]  # Flags, each with its argument.
    abis: dict[str, str]  # Of the packages that the module uses.
    extensions: list[str]
    imports: list[str]
    defaults: list[str]
    fixities: list[str]  # The local variables that have a fixity declaration.
    names: list[tuple[str, str]]  # The namespace and name of all that the module defines.
    constructors: list[Constructor]
    types: list[str]  # Of each variable, by its number in the site table or in `traced`.
    givens: list[tuple[int, int, str]]  # A node, a position in it, and a constraint.
    results: dict[int, str]  # By the place of a binding: the type of its result, once it has run.
    traced: list[tuple[str, Type]]  # The name and type of each variable of a traced module.


def read_scope(summary: Summary) -> ModuleScope | None:
    """Return None for the record of an earlier `fun-ghc`."""
    if not summary.scope:
        return None
    try:
        fields = json.loads(summary.scope)
        _texts([summary.module, fields["compiler"], fields["unit"]])
        if not all(map(_PACKAGE_FLAG.fullmatch, fields["packages"])):
            raise ValueError
        return ModuleScope(
            summary.module,
            checked(str, fields["compiler"]),
            checked(str, fields["unit"]),
            _texts(fields["databases"]),
            _texts(fields["packages"]),
            dict(_texts(pair, 2) for pair in fields["abis"]),
            list(_texts(fields["extensions"])),
            list(_texts(fields["imports"])),
            list(_texts(fields["defaults"])),
            list(_texts(fields["fixities"])),
            [_texts(name, 2) for name in fields["names"]],
            [_texts(constructor, 4) for constructor in fields["constructors"]],
            list(_texts(fields["types"])),
            [
                (checked(int, node), range(4)[position], _texts([constraint])[0])
                for node, position, constraint in fields["givens"]
            ],
            {checked(int, place): _texts([of])[0] for place, of in fields["results"]},
            [(checked(str, name), as_type(of)) for name, of in fields["traced"]],
        )
    except (ValueError, TypeError, LookupError, RecursionError):
        raise BadDataError(f"the record of {summary.module} in {SECTION} is damaged") from None


def _texts(listed: Any, count: int | None = None) -> Any:
    if count not in (None, len(listed)) or any(_UNUSABLE.search(text) for text in listed):
        raise ValueError
    return tuple(listed)

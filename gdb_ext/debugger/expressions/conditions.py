"""Corrects the conditions of breakpoints in a language's code, where C would misread them."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Iterator

import gdb

from gdb_ext.debugger.expressions import syntax
from gdb_ext.debugger.expressions.library_names import library_with
from gdb_ext.debugger.expressions.own_syntax import PREFIXES
from gdb_ext.debugger.host import settings
from gdb_ext.debugger.host.errors import say
from gdb_ext.debugger.host.inferior import is_code_breakpoint
from gdb_ext.debugger.host.words import key_in
from gdb_ext.debugger.session import Session

_THREAD = re.compile(rf"{syntax.STRING}|(\$(?:{PREFIXES})_thread)\b")


class Conditions:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._checked: dict[int, tuple[str, list[int]]] = {}
        update = session.errors.contained(self._update)
        gdb.events.breakpoint_created.connect(update)
        gdb.events.breakpoint_modified.connect(update)

    def _update(self, breakpoint: gdb.Breakpoint) -> None:
        if not breakpoint.is_valid() or not breakpoint.visible or not breakpoint.condition:
            return
        locations = breakpoint.locations if is_code_breakpoint(breakpoint) else []
        condition, addresses = breakpoint.condition, [place.address for place in locations]
        if self._checked.get(breakpoint.number) == (condition, addresses):
            return  # gdb reports each hit as a change.
        self._checked[breakpoint.number] = condition, addresses
        corrected = correct(self._session, breakpoint.number, condition, addresses)
        if corrected != condition:
            del self._checked[breakpoint.number]
            with contextlib.suppress(gdb.error):  # `-force-condition` made an invalid one.
                breakpoint.condition = corrected or None


def correct(session: Session, number: int, condition: str, addresses: Iterable[int]) -> str:
    """Return a condition as it was meant. If it cannot work, say why and return ""."""
    condition = _THREAD.sub(lambda match: f"{match[1]}_id()" if match[1] else match[0], condition)
    indexed = [address for address in addresses if session.program.place(address)]
    if not indexed:
        return condition
    condition = syntax.with_c_not_equal(condition)
    blocks = [block for block in map(gdb.block_for_pc, indexed) if block]
    for check in (_library_name, _top_level_name, _compared_address):
        if reason := check(session, condition, blocks):
            say(f"breakpoint {number} has no condition now: {reason}")
            return ""
    if syntax.has_caret(condition):
        say(f"in the condition of breakpoint {number}, ^ is C's exclusive or, and not a power")
    operands = syntax.operands_in(condition)
    types = (operand_type for path in operands for operand_type in _types_of(path, blocks))
    kinds = {operand_type.strip_typedefs().name for operand_type in types}
    # As in Haskell, a literal has the type of what it is compared with: 0.1 is not 0.1f.
    is_single = "Float" in kinds and "Double" not in kinds
    return syntax.with_single_precision(condition) if is_single else condition


def _types_of(path: str, blocks: list[gdb.Block]) -> Iterator[gdb.Type]:
    """Yield the type that `variable.field` has in each block that knows of it."""
    name, *labels = path.split(".")
    for block in blocks:
        symbol = gdb.lookup_symbol(name, block)[0]
        path_type = symbol.type if symbol else None
        for label in labels:
            path_type = _field_type(path_type, label)
        if path_type is not None:
            yield path_type


def _field_type(record: gdb.Type | None, label: str) -> gdb.Type | None:
    if record is None or record.strip_typedefs().code != gdb.TYPE_CODE_STRUCT:
        return None
    return next((field.type for field in record.fields() if field.name == label), None)


def _library_name(session: Session, condition: str, blocks: list[gdb.Block]) -> str:
    for name in syntax.variables_in(condition):
        libraries = [library_with(session, name, block) for block in blocks]
        if libraries and all(libraries):
            return f"no variable `{name}` is known there, and gdb took that of {libraries[0]}"
    return ""


def _top_level_name(session: Session, condition: str, blocks: list[gdb.Block]) -> str:
    if settings.is_on("force"):
        return ""
    for name in syntax.variables_in(condition):
        if {name_type.code for name_type in _types_of(name, blocks)} == {gdb.TYPE_CODE_FUNC}:
            command = settings.command_to_enable("force")
            cure = f"after `{command}`, a condition can use a top-level number"
            return f"gdb takes `{name}` for the address of code; {cure}"
    return ""


def _compared_address(session: Session, condition: str, blocks: list[gdb.Block]) -> str:
    def is_address(value_type: gdb.Type) -> bool:
        is_structure = value_type.strip_typedefs().code == gdb.TYPE_CODE_STRUCT
        return value_type.name in session.pointer_types or (
            is_structure and bool(key_in(value_type))
        )

    for path in syntax.compared_with_constants(condition):
        types = list(_types_of(path, blocks))
        if types and all(map(is_address, types)):
            return session.notice("compared_address").format(path=path)
    return ""

"""Finds the mutable variable that a value stands for."""

from __future__ import annotations

from typing import NamedTuple

from gdb_ext.errors import BadDataError, InspectError
from gdb_ext.haskell.readers.debug_fun import UNKNOWN_TYPE, Type
from gdb_ext.haskell.rts.layout import CONSTRUCTORS, TAG_MASK, ClosureType
from gdb_ext.haskell.values.closure import LAZY, MVARS, Closure
from gdb_ext.haskell.values.typed import type_of, untyped
from gdb_ext.haskell.watching.cells import Cell, SynchronisingCell, TransactionalCell
from gdb_ext.model.values import Limits, Value
from gdb_ext.render.value import show

_BOXES = ("GHC.STRef.STRef", "GHC.MVar.MVar", "GHC.Conc.Sync.TVar")
_TYPES = ("GHC.IORef.IORef", *_BOXES)
_CELLS: dict[int, tuple[str, type[Cell]]] = {
    ClosureType.MUT_VAR_CLEAN: ("IORef", Cell),
    ClosureType.MUT_VAR_DIRTY: ("IORef", Cell),
    ClosureType.TVAR: ("TVar", TransactionalCell),
    **dict.fromkeys(MVARS, ("MVar", SynchronisingCell)),
}
_MAX_NEWTYPES = 16
_BRIEF = Limits(elements=8, depth=2)


class Variable(NamedTuple):
    kind: str
    cell: type[Cell]
    address: int  # Of the primitive object; zero if the program has yet to make it.
    thunk: int  # The top-level thunk that will make it.
    contents: Type


def primitive_in(closure: Closure) -> Closure:
    """Return the primitive object in a variable's constructor, or else the closure itself."""
    return closure.field(0) if closure.constructor in _BOXES else closure


def is_unevaluated(value: Value) -> bool:
    closure = untyped(value)
    return isinstance(closure, Closure) and closure.table.type in LAZY


def find_variable(value: Value) -> Variable:
    """Return the process's own variable. The value may have been evaluated in a sandbox."""
    closure = untyped(value)
    if not isinstance(closure, Closure):
        raise _no_variable(value)
    primitive = primitive_in(closure)
    kind = primitive.table.type
    if kind == ClosureType.WHITEHOLE and closure.constructor == "GHC.MVar.MVar":  # It is locked.
        kind = ClosureType.MVAR_DIRTY
    if kind not in _CELLS:
        raise _no_variable(value)
    name, cell = _CELLS[kind]
    of = _variable_type(value, closure)
    contents = of[-1] if of[0] in _TYPES and len(of) > 1 else UNKNOWN_TYPE
    assert not isinstance(contents, str)
    name = "STRef" if of[0] == "GHC.STRef.STRef" else name
    if _is_in_process(primitive):
        return Variable(name, cell, primitive.address, 0, contents)
    root = Closure(closure.inspector.unforced, closure.pointer & ~TAG_MASK)
    if _is_in_process(root) and root.table.type == ClosureType.THUNK_STATIC:
        return Variable(name, cell, 0, root.address, contents)
    raise InspectError(f"The program has not made that {name} yet; only evaluating it here did.")


def _is_in_process(closure: Closure) -> bool:
    try:
        return bool(closure.inspector.unforced.heap.closure(closure.address))
    except BadDataError:
        return False


def _variable_type(value: Value, closure: Closure) -> Type:
    """Return a value's recorded type, without the newtypes around the variable."""
    types, of = closure.inspector.types, type_of(value)
    for _ in range(_MAX_NEWTYPES):
        wrapper = None if of[0] in _TYPES else types.wrapper(of)
        if not wrapper:
            break
        of = types.expanded(wrapper.fields[0].type)
    return of


def _no_variable(value: Value) -> InspectError:
    message = f"That is not an IORef, STRef, TVar or MVar, but {show(value, _BRIEF)}"
    closure = untyped(value)
    if isinstance(closure, Closure) and closure.table.type in CONSTRUCTORS:
        if any(primitive_in(field).table.type in _CELLS for field in closure.fields):
            message += "; add .FIELD to choose one within it"
    return InspectError(f"{message}.")

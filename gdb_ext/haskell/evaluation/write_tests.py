"""Writes the condition of a watch as a function of the variable's old and new values."""

from __future__ import annotations

import re
from collections.abc import Sequence

from gdb_ext.errors import InspectError
from gdb_ext.haskell.evaluation.compiler import Checked
from gdb_ext.haskell.evaluation.scopes import Held, Variable
from gdb_ext.haskell.evaluation.snippet import BOXES, Definition, check_brackets, names_in, relevant
from gdb_ext.model.watching import Write

_TYPE = "(a'fun -> a'fun -> Data.Bool.Bool)"
_PATH = re.compile(r"((?:[A-Z][\w']*\.)*[$\w']+)((?:\.[\w']+)*)")
_VARIABLES = ("IORef", "STRef", "TVar", "MVar")
_ADVICE = "or give gdb's own condition, with $hs_old and $hs_new"


def as_expression(variable: str) -> str:
    """Return Haskell for what `hs watch` was given, which may be a path such as `env.counter`."""
    path = _PATH.fullmatch(variable)
    if path is None:
        return variable
    expression, fields = path[1], path[2].split(".")[1:]
    if any(re.match(r"[$\d]", part) for part in (expression, *fields)):
        raise InspectError(f"The type of {variable} is not known; name it in Haskell, {_ADVICE}.")
    for field in fields:
        expression = f"{field} ({expression})"
    return expression


def require_plain_variable(checked: Checked) -> None:
    """Raise InspectError for a newtype such as TMVar, whose parameter is not what is stored."""
    if checked.head not in _VARIABLES:
        raise InspectError(f"Watch the variable within that {checked.text}, {_ADVICE}.")


def write_test(variable: str, condition: str) -> str:
    """Return the function. `variable` is there only for its type, and is never evaluated.

    That type is IORef, TVar, MVar or `STRef s`, applied to the type of the two values.
    """
    check_brackets(variable)
    check_brackets(condition)
    return (
        f"let {{ with'fun :: forall f'fun a'fun. f'fun a'fun -> {_TYPE} -> {_TYPE};"
        f" with'fun ~_ test'fun = test'fun }} in with'fun (\n{_quoted(variable)}\n"
        f" ) (\\ ~old ~new -> (\n{_quoted(condition)}\n ))"
    )


def _quoted(text: str) -> str:
    return f'{{-# LINE 1 "<expression>" #-}}\n{text}'


def captured_by_test(
    test: Definition, condition: str, thread: Variable
) -> tuple[Definition, list[Variable]]:
    """Return what a test takes from the frame that it is made in, and the parts that it never uses.

    The thread's id, which comes last among the variables, is read anew at each write.
    """
    variables = [variable for variable in test.variables if variable != thread]
    named = names_in(condition) - {"old", "new"}
    unused = [v for v in variables if v.name not in named and v.type[0] not in BOXES]
    dictionaries = relevant(test.givens, variables, with_implicit=False)
    implicit = [given for given in test.givens if given not in dictionaries]
    return test._replace(names=["The condition"], variables=variables), [*unused, *implicit]


def require_copies(test: Definition, values: Sequence[Held], copies: Sequence[object]) -> None:
    """Raise InspectError unless all that a test uses can outlast a collection."""
    for variable, held, copy in zip((*test.givens, *test.variables), values, copies, strict=True):
        if held.pointer and not copy:
            raise InspectError(
                f"The condition uses {variable.name or 'a dictionary'}, which cannot be kept "
                "while the program runs: it is large or mutable, or holds a function."
            )


def has_operands(condition: str, write: Write) -> bool:
    """Return whether the values that a condition names exist. An empty MVar has none."""
    names = names_in(condition)
    return bool((write.old or "old" not in names) and (write.new or "new" not in names))

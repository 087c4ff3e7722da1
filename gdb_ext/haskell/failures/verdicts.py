"""What the frameworks' own values say of a failure. The closures given here evaluate thunks."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.exceptions.type_and_message import describe
from gdb_ext.haskell.values.closure import Closure, ShapeError
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.model.values import Limits
from gdb_ext.render.exceptions import summary_of
from gdb_ext.render.value import show
from gdb_ext.text import printable

_MAX_CHARACTERS, _MAX_LINES, _MAX_ARGUMENTS = 1000, 20, 50
_CONS, _NIL = "GHC.Types.:", "GHC.Types.[]"
# `Result` in Test.QuickCheck.Property. By its number of fields, which 2.15 has raised, the position
# of `testCase`.
_TEST_CASE = {13: 12, 17: 15}
_EXPECT, _REASON, _EXCEPTION = 1, 2, 3


class Verdict(NamedTuple):
    lines: list[str]
    place: tuple[str, int, int] | None = None  # The file, line and column that the framework names.
    types: tuple[str, ...] = ()  # Those of the exception, the outermost first.
    is_assertion: bool = False
    is_failure: bool = True  # Otherwise the test is pending, or is meant to fail.


def of_exception(inspector: Inspector, pointer: int) -> Verdict:
    raised = describe(inspector, inspector.closure(pointer))
    plain = Verdict([f"raises {summary_of(raised)}"], None, raised.types)
    try:
        value = inspector.closure(pointer)
        if value.constructor.endswith(".SomeException"):
            value = value.field(-1)
        if value.constructor.endswith(".HUnitFailure"):  # HUnit and tasty-hunit each have one.
            place, reason = value.exact_fields(2)
            return Verdict(_reason_lines(reason), _place_in(place), raised.types, True)
        if "ResultStatus" in raised.types:  # hspec's `pending` raises one.
            return plain._replace(is_failure=value.constructor.endswith(".Failure"))
    except BadDataError:
        return plain
    return plain._replace(is_assertion="HUnitFailure" in raised.types)


def of_property(inspector: Inspector, pointer: int) -> Verdict:
    """Return why a property has failed, and its counterexample as QuickCheck prints that."""
    result = inspector.closure(pointer)
    if result.field(_EXPECT).constructor == "GHC.Types.False":
        return Verdict([], is_failure=False)
    exception = result.field(_EXCEPTION)
    if exception.constructor.endswith(".Just"):
        verdict = of_exception(inspector, exception.field(0).pointer)
    else:
        verdict = Verdict(_lines_of(result.field(_REASON)))
    shown = [line for text in shown_values(result) for line in _lines_of(text)]
    if shown:
        shown = ["counterexample:", *(f"  {line}" for line in shown)]
    return verdict._replace(lines=[*verdict.lines, *shown])


def reason_of(result: Closure) -> str:
    return "".join(_lines_of(result.field(_REASON))[:1])


def shown_values(result: Closure) -> Iterator[Closure]:
    """Yield the strings of a result's counterexample; none for an unknown version of QuickCheck."""
    if len(result.fields) in _TEST_CASE:
        cell = result.field(_TEST_CASE[len(result.fields)])
        for _ in range(_MAX_ARGUMENTS):
            if cell.constructor != _CONS:
                return
            yield cell.field(0)
            cell = cell.field(1)


def _reason_lines(reason: Closure) -> list[str]:
    if reason.constructor.endswith(".ExpectedButGot"):
        preface, expected, actual = reason.exact_fields(3)
        lines = _lines_of(preface.field(0)) if preface.constructor.endswith(".Just") else []
        return [*lines, *_lines_of(expected, "expected: "), *_lines_of(actual, " but got: ")]
    return _lines_of(reason.field(0) if reason.constructor.endswith(".Reason") else reason)


def _place_in(optional: Closure) -> tuple[str, int, int] | None:
    if not optional.constructor.endswith(".Just"):
        return None
    _, _, file, line, column, _, _ = optional.field(0).exact_fields(7)  # GHC.Stack.Types.SrcLoc
    if not (line.constructor and column.constructor):
        raise ShapeError(optional)
    return "".join(_lines_of(file)), line.first_raw("q"), column.first_raw("q")


def _lines_of(string: Closure, label: str = "") -> list[str]:
    """Return the lines of a string, as far as it can be evaluated and is of a sensible length."""
    characters: list[str] = []
    while string.constructor == _CONS and len(characters) < _MAX_CHARACTERS:
        if string.field(0).constructor != "GHC.Types.C#":
            break
        characters.append(chr(min(string.field(0).first_raw("I"), 0x10FFFF)))
        string = string.field(1)
    if string.constructor == _CONS:
        characters.append("...")
    elif string.constructor != _NIL:
        characters.append(show(string, Limits(elements=40, depth=2)))
    lines = (label + "".join(characters)).rstrip("\n").split("\n")
    if len(lines) > _MAX_LINES:
        lines[_MAX_LINES:] = ["..."]
    return [printable(line) for line in lines]

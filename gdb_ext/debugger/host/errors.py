"""Reports errors in one line each. `set python print-stack full` adds the traceback of a bug."""

from __future__ import annotations

import gdb

from gdb_ext.errors import CompilerError, InspectError, raised_at, summarise, traceback_of
from gdb_ext.text import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import ParamSpec, TypeVar

    Arguments = ParamSpec("Arguments")
    Result = TypeVar("Result")

_EXPECTED = (InspectError, gdb.error, gdb.GdbError)


def say(message: str) -> None:
    """Print one line that no command asked for."""
    gdb.write(f"fun-gdb: {printable(message)}\n", gdb.STDERR)


def explain(error: Exception) -> str:
    """Return one line for an error. For a bug, first print the traceback if that is wanted."""
    if isinstance(error, CompilerError):
        return "\n".join(map(printable, str(error).split("\n")))
    if isinstance(error, gdb.error):
        return printable(without_colours(error))
    if isinstance(error, _EXPECTED):
        return printable(str(error))
    _show_traceback(error)
    hint = "`set python print-stack full` shows the traceback"
    return printable(f"internal error ({summarise(error)}); {hint}")


def without_colours(error: gdb.error) -> str:
    """Return gdb's error without the colours that gdb 18 puts in it."""
    import re

    return re.sub(r"\x1b\[[\d;]*m", "", str(error))


def _wants_tracebacks() -> bool:
    return gdb.parameter("python print-stack") == "full"


def _show_traceback(error: BaseException) -> None:
    if _wants_tracebacks():
        for line in traceback_of(error).splitlines():
            gdb.write(printable(line) + "\n", gdb.STDERR)


class Errors:
    """Reports the failures of what gdb calls by itself, such as an event handler or a printer.

    gdb may call those for every frame, so each bug is reported once, and once more after the user
    has asked for tracebacks.
    """

    def __init__(self) -> None:
        self._reported: set[tuple[object, ...]] = set()

    def report(self, error: Exception) -> None:
        if isinstance(error, _EXPECTED) or self._is_new(error):
            say(explain(error))

    def report_users_bug(self, error: InspectError) -> None:
        """Report a failure of the user's own Python code, whose exception is the error's cause."""
        if self._is_new(error.__cause__ or error):
            if error.__cause__:
                _show_traceback(error.__cause__)
            say(str(error))

    def _is_new(self, error: BaseException) -> bool:
        # The message of a KeyError, say, differs each time, but the line that raises it does not.
        identity = raised_at(error) if error.__traceback__ else str(error)
        key = type(error), identity, _wants_tracebacks()
        is_new = key not in self._reported
        self._reported.add(key)
        return is_new

    def contained(self, handler: Callable[Arguments, Result]) -> Callable[Arguments, Result | None]:
        """Return a handler that reports its failure and gives None, so that gdb carries on."""

        def run(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result | None:
            try:
                return handler(*arguments, **keywords)
            except Exception as error:
                self.report(error)
                return None

        return run

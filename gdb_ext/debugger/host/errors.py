"""Keeps Python tracebacks away from users, unless `set python print-stack full` asks for them."""

from __future__ import annotations

import gdb

from gdb_ext.errors import InspectError
from gdb_ext.text import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import ParamSpec, TypeVar

    Arguments = ParamSpec("Arguments")
    Result = TypeVar("Result")


def say(message: str) -> None:
    """Print one line that no command asked for."""
    gdb.write(f"fun-gdb: {printable(message)}\n", gdb.STDERR)


def explain(error: Exception) -> str:
    if isinstance(error, (InspectError, gdb.error, gdb.GdbError)):
        return printable(str(error))
    if gdb.parameter("python print-stack") == "full":
        import traceback

        traceback.print_exception(error)
    return printable(f"internal error ({error!r}); `set python print-stack full` shows where")


def contained(handler: Callable[Arguments, Result]) -> Callable[Arguments, Result | None]:
    """For what gdb calls by itself: a failure is reported, and gdb carries on."""

    def run(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result | None:
        try:
            return handler(*arguments, **keywords)
        except Exception as error:
            say(explain(error))
            return None

    return run

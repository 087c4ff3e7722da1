"""Turns whatever ends a command into one line on standard error, and an exit status."""

from __future__ import annotations

import os
import sys

from gdb_ext.text import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_INTERRUPTED, _CLOSED_PIPE = 130, 141  # What a shell gives for SIGINT and SIGPIPE.


def say_as(program: str) -> Callable[[str], None]:
    """Return a function that prints an error, a warning or progress under a command's name."""
    return lambda message: print(f"{program}: {printable(message)}", file=sys.stderr)


def reporting_errors(program: str, run: Callable[[], int]) -> int:
    """Run a command, and return its exit status."""
    try:
        return _report_errors(say_as(program), run)
    except KeyboardInterrupt:
        _discard_output()
        os.write(2, f"{program}: interrupted\n".encode())
        return _INTERRUPTED


def _report_errors(say: Callable[[str], None], run: Callable[[], int]) -> int:
    from gdb_ext.errors import InspectError

    try:
        try:
            return run()
        finally:
            sys.stdout.flush()
    except InspectError as error:
        say(str(error))
        return 1
    except OSError as error:  # Such as a full disk.
        _discard_output()
        say(f"{error.filename or 'cannot write the output'}: {error.strerror}")
        return _CLOSED_PIPE if isinstance(error, BrokenPipeError) else 1
    except MemoryError:
        pass  # Reported below, once dropping the exception has freed some memory.
    except Exception as error:
        return _report_bug(say, error)
    say("there is not enough memory to go on")
    return 1


def _discard_output() -> None:
    """Drop buffered output. Python would otherwise try to write it again at exit, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _report_bug(say: Callable[[str], None], error: Exception) -> int:
    from gdb_ext.errors import summarise, traceback_of

    if os.environ.get("FUN_GDB_TRACEBACK"):
        print(traceback_of(error), end="", file=sys.stderr)
    say(f"internal error ({summarise(error)}); FUN_GDB_TRACEBACK=1 shows the traceback")
    return os.EX_SOFTWARE

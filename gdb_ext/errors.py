"""Errors that bad input causes, and how every other error, which is a bug, is described.

Code catches only `InspectError` and its subclasses. Any other exception travels up to a front end,
which reports it as an internal error.
"""

from __future__ import annotations


class InspectError(Exception):
    """Something could not be read or done. The message names the cause in one line."""


class BadDataError(InspectError):
    """A file, or the memory of a process, does not hold what its format promises."""


class CompilerError(InspectError):
    """A compiler has rejected the user's expression. Its message may have several lines."""


class MemoryFaultError(BadDataError):
    """An address could not be read."""

    def __init__(self, address: int) -> None:
        super().__init__(f"cannot read memory at {address:#x}")
        self.address = address


class ChildBugError(Exception):
    """A bug in a helper process. It carries the original exception's summary and traceback."""

    def __init__(self, summary: str, traceback: str) -> None:
        super().__init__(summary)
        self.traceback = traceback


def summarise(error: BaseException) -> str:
    """Return an exception, and the file and line that raised it."""
    if isinstance(error, ChildBugError):
        return str(error)
    return f"{error!r} at {raised_at(error)}"


def raised_at(error: BaseException) -> str:
    """Return `FILE:LINE` for the innermost frame of an exception's traceback."""
    entry = error.__traceback__
    while entry is not None and entry.tb_next is not None:
        entry = entry.tb_next
    if entry is None:
        return "an unknown place"
    return f"{entry.tb_frame.f_code.co_filename.rpartition('/')[2]}:{entry.tb_lineno}"


def traceback_of(error: BaseException) -> str:
    if isinstance(error, ChildBugError):
        return error.traceback
    import traceback

    return "".join(traceback.format_exception(error))


def export_error(error: Exception) -> tuple[str, str, bool]:
    """Return an error as plain data, for a helper process to send. Only a bug has a traceback."""
    if isinstance(error, InspectError):
        return str(error), "", isinstance(error, BadDataError)
    return summarise(error), traceback_of(error), False


def import_error(message: str, traceback: str, is_bad_data: bool) -> Exception:
    """Return the exception to raise for what `export_error` gave in another process."""
    if traceback:
        return ChildBugError(message, traceback)
    return BadDataError(message) if is_bad_data else InspectError(message)

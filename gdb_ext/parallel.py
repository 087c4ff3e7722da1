"""Shares independent pieces of work among the machine's cores.

multiprocessing starts threads and runs exit handlers, which is not safe inside gdb. A bare fork is:
the child only computes, writes its results or its error to a file, and exits.
"""

from __future__ import annotations

import contextlib
import marshal
import os
import signal
import struct
from collections.abc import Callable, Iterator
from typing import Any

from gdb_ext.errors import InspectError, export_error, import_error

_MAX_PROCESSES = 8
_MAX_QUEUED = 1024  # What a pipe is sure to hold, in tickets of four bytes.
_TICKET = struct.Struct("<I")


def map_forked(
    work: Callable[[int], Any],
    count: int,
    progress: Callable[[float], None],
    is_worth_sharing: bool = True,
) -> list[Any]:
    """Return `work(n)` for each n below `count`. The results must be data that `marshal` carries.

    This process joins in. An error in a child is raised here.
    """
    if not is_worth_sharing:
        return list(map(work, range(count)))
    # The processes take tickets from one pipe. Each ticket stands for `stride` numbers.
    stride = -(-count // _MAX_QUEUED) or 1
    queue, feeder = os.pipe()
    os.write(feeder, b"".join(map(_TICKET.pack, range(0, count, stride))))
    os.close(feeder)

    def tickets() -> Iterator[int]:
        while ticket := os.read(queue, _TICKET.size):
            (first,) = _TICKET.unpack(ticket)
            yield from range(first, min(first + stride, count))

    results: dict[int, Any] = {}
    children: dict[int, int] = {}  # The file for each child's outcome, by pid.
    try:
        for _ in range(min(len(os.sched_getaffinity(0)), _MAX_PROCESSES, count) - 1):
            with contextlib.suppress(OSError):  # With no process to spare, this one does more.
                child, descriptor = _start(lambda: {number: work(number) for number in tickets()})
                children[child] = descriptor
        for number in tickets():
            progress(number / count)
            results[number] = work(number)
        for child in list(children):
            status = _reap(child)
            results.update(_results(children.pop(child), status))
    finally:
        os.close(queue)
        for child, descriptor in children.items():
            os.kill(child, signal.SIGKILL)
            _reap(child)
            os.close(descriptor)
    return [results[number] for number in range(count)]


def _start(compute: Callable[[], dict[int, Any]]) -> tuple[int, int]:
    """Fork. Returns the child, and the file in which it will leave its outcome."""
    descriptor = unnamed_file()
    if child := os.fork():
        return child, descriptor
    try:
        try:
            outcome = marshal.dumps((compute(), None))
        except Exception as error:  # The parent raises the error again.
            outcome = marshal.dumps((None, export_error(error)))
        with open(descriptor, "wb") as file:
            file.write(outcome)
    finally:
        os._exit(0)


def _results(descriptor: int, status: int) -> dict[int, Any]:
    with open(descriptor, "rb") as file:
        file.seek(0)
        outcome = file.read()
    try:
        results, error = marshal.loads(outcome)
    except EOFError:
        raise InspectError(f"a helper process {how_it_ended(status)} before it finished") from None
    if error:
        raise import_error(*error)
    return dict(results)


def how_it_ended(status: int) -> str:
    """Describe a status from waitpid."""
    if os.WIFSIGNALED(status):
        return f"was killed by signal {os.WTERMSIG(status)}"
    return "exited"


def unnamed_file() -> int:
    """Return the descriptor of a new file in memory."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create("fun-gdb")
    import ctypes  # conda's Python was built against a C library that lacked the call.

    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"fun-gdb", 0)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    os.set_inheritable(descriptor, False)
    return descriptor


def _reap(child: int) -> int:
    try:
        return os.waitpid(child, 0)[1]
    except ChildProcessError:  # SIGCHLD is ignored, so the status is lost.
        return 0

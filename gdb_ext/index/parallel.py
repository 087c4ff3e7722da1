"""Shares independent pieces of work among the machine's cores.

multiprocessing starts threads and runs exit handlers, which is not safe inside gdb. A bare fork is:
the child only computes, writes its results to a file, and leaves.
"""

from __future__ import annotations

import contextlib
import marshal
import os
import signal
import struct
from collections.abc import Callable, Iterator
from typing import Any

_MAX_PROCESSES = 8
_MAX_QUEUED = 1024  # What a pipe is sure to hold, in tickets of four bytes.
_TICKET = struct.Struct("<I")


def map_forked(
    work: Callable[[int], Any],
    count: int,
    meanwhile: Callable[[], None],
    progress: Callable[[float], None],
) -> list[Any]:
    """`work(n)` for each n below `count`, as data that `marshal` can carry.

    This process runs `meanwhile` and then joins in. Whatever a child fails to do is done here.
    """
    stride = -(-count // _MAX_QUEUED) or 1
    queue, feeder = os.pipe()
    os.write(feeder, b"".join(map(_TICKET.pack, range(0, count, stride))))
    os.close(feeder)

    def tickets() -> Iterator[int]:
        while ticket := os.read(queue, _TICKET.size):
            (first,) = _TICKET.unpack(ticket)
            yield from range(first, min(first + stride, count))

    results: dict[int, Any] = {}
    children: dict[int, int] = {}
    try:
        for _ in range(min(len(os.sched_getaffinity(0)), _MAX_PROCESSES, count) - 1):
            with contextlib.suppress(OSError):
                children.update([_start(lambda: {number: work(number) for number in tickets()})])
        meanwhile()
        for number in tickets():
            progress(number / count)
            results[number] = work(number)
        for child in list(children):
            _reap(child)
            with open(children.pop(child), "rb") as file, contextlib.suppress(EOFError, ValueError):
                file.seek(0)
                results.update(marshal.loads(file.read()))
    finally:
        os.close(queue)
        for child, descriptor in children.items():
            os.kill(child, signal.SIGKILL)
            _reap(child)
            os.close(descriptor)
    return [results[number] if number in results else work(number) for number in range(count)]


def _start(compute: Callable[[], Any]) -> tuple[int, int]:
    descriptor = _unnamed_file()
    if child := os.fork():
        return child, descriptor
    try:
        with open(descriptor, "wb") as file:
            file.write(marshal.dumps(compute()))
    finally:
        os._exit(0)


def _unnamed_file() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("fun-gdb")
    import tempfile

    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def _reap(child: int) -> None:
    with contextlib.suppress(ChildProcessError):
        os.waitpid(child, 0)

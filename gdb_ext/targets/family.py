"""Finds the descendants of a process and times them, through /proc alone.

Tracing each fork would miss none of them, but a traced child cannot gain privileges, be debugged,
or run a leak sanitizer.
"""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import Callable
from typing import NamedTuple

from gdb_ext.model.image import Image
from gdb_ext.targets.live import LiveProcess
from gdb_ext.targets.procfs import contents, regions_in
from gdb_ext.text import decode

_TICK = 1 / os.sysconf("SC_CLK_TCK")
_FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC in linux/sched.h.
_MAX_PROBED = 64  # With more new ids than this, /proc is listed instead.


class Status(NamedTuple):
    """Some fields of /proc/PID/stat, as in proc(5)."""

    name: str
    parent: int
    is_fork: bool  # Whether it still runs its parent's program.
    user_seconds: float
    children_seconds: float  # The processor time of the descendants that it has waited for.
    start: int  # With the id, this tells one process from all others.
    is_thread: bool


def status_of(pid: int) -> Status | None:
    head, _, rest = contents(f"/proc/{pid}/stat").rpartition(b") ")
    fields = rest.split()
    if len(fields) < 36:
        return None
    return Status(
        name=decode(head.partition(b"(")[2]),
        parent=int(fields[1]),
        is_fork=bool(int(fields[6]) & _FORKED_WITHOUT_EXEC),
        user_seconds=int(fields[11]) * _TICK,
        children_seconds=(int(fields[13]) + int(fields[14])) * _TICK,
        start=int(fields[19]),
        is_thread=int(fields[35]) < 0,  # Its end sends no signal.
    )


def processor_seconds(pid: int) -> float | None:
    """Return the time that all of a process's threads have run for; None if it is gone."""
    try:
        return time.clock_gettime(~pid << 3 | 2)  # As clock_getcpuclockid makes the id.
    except OSError:
        return None


def program_of(pid: int) -> str:
    """Return the path of the file that a process runs; empty if that cannot be read."""
    with contextlib.suppress(OSError):
        path = os.readlink(f"/proc/{pid}/exe")
        if os.path.basename(path).startswith("ld-linux"):  # It was given the program to load.
            code = (found.path for found in regions_in(f"/proc/{pid}") if "x" in found.permissions)
            path = next(
                (file for file in code if re.fullmatch(r".*/(?!.*\.so\b)[^/]*", file)), path
            )
        return path.removesuffix(" (deleted)")
    return ""


class Births:
    """Lists the processes of this machine that have started since the last call."""

    def __init__(self) -> None:
        self._last_id = 0
        self._previous: list[int] = []

    def new_ids(self) -> list[int]:
        """Return ids in order of birth, among which are all the new ones. At first all are new."""
        before = self._last_id
        self._last_id = int(contents("/proc/loadavg").rpartition(b" ")[2] or 0)
        if before and 0 <= self._last_id - before <= _MAX_PROBED:
            ids = list(range(before + 1, self._last_id + 1))
        else:
            ids = sorted(int(name) for name in os.listdir("/proc") if name.isdigit())
        # An id is taken a moment before its folder appears, so each is given twice.
        previous, self._previous = self._previous, ids[-_MAX_PROBED:]
        return [*previous, *ids]


class Relative(LiveProcess):
    """A process that shares its opened files with others, as opening them again is slow."""

    def __init__(
        self, pid: int, say: Callable[[str], None], images: dict[tuple[int, str], Image | None]
    ) -> None:
        super().__init__(pid, say)
        self._images = images

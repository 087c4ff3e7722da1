"""How many processors a process may use, and how long its threads have waited for one."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from gdb_ext.model.profile import Processors
from gdb_ext.targets.procfs import Tasks, contents
from gdb_ext.text import decode

_MAX_THREADS = 256


def processors_of(pid: int) -> Processors | None:
    """Return what a process has to run on; None if it is gone."""
    tasks, allowed, running, waiting = Tasks(pid), set[int](), 0, 0
    for thread in tasks.ids()[:_MAX_THREADS]:
        with contextlib.suppress(OSError, ValueError):
            allowed |= os.sched_getaffinity(thread)  # A runtime may pin each thread to one.
            ran, waited, _ = map(int, tasks.read(thread, "schedstat").split())
            running, waiting = running + ran, waiting + waited
    if not allowed:
        return None
    return Processors(len(allowed), min(quotas(pid), default=None), running / 1e9, waiting / 1e9)


def quotas(pid: int, root: Path = Path("/")) -> Iterator[float]:
    """Yield the quota, in processors, of a process's cgroup and of each one above it.

    The files are in the kernel's admin-guide/cgroup-v2.rst and scheduler/sched-bwc.rst.
    """
    memberships = decode(contents(str(root / f"proc/{pid}/cgroup")))
    for controllers, path in re.findall(r"(?m)^\d+:([^:]*):/(.*)", memberships):
        if not controllers:
            mount, names = "sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, names = "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        for group in (PurePosixPath(path), *PurePosixPath(path).parents):
            text = b" ".join(contents(str(root / mount / group / name)) for name in names)
            if found := re.fullmatch(rb"([1-9]\d*)\s+([1-9]\d*)\s*", text):
                yield int(found[1]) / int(found[2])

"""Reads the small files in which Linux describes a process: its threads and its mappings."""

from __future__ import annotations

import os
import re
from functools import cache
from typing import NamedTuple

from gdb_ext.text import decode, encode

ENDED_STATES = ("", "Z", "X")
_MAX_SIZE = 16384
# A line of `maps`: addresses, permissions, offset, device, inode and path.
_MAPS_LINE = rb"(?m)^(\w+)-(\w+) (\S+) (\w+) \S+ (\d+) *(.*)"


class Region(NamedTuple):
    """One mapping of a process."""

    start: int
    end: int
    permissions: str  # Such as `rw-p`.
    offset: int
    inode: int  # Zero if no file is mapped.
    path: str  # That of a deleted file ends in ` (deleted)`.

    @property
    def is_read_write(self) -> bool:
        return self.permissions.startswith("rw")


def regions_in(folder: str) -> list[Region]:
    """Return the mappings listed in a process's or thread's folder of /proc. Raises OSError."""
    with open(f"{folder}/maps", "rb") as maps:
        lines = re.findall(_MAPS_LINE, maps.read())
    regions = []
    for start, end, permissions, offset, inode, escaped_path in lines:
        path = decode(escaped_path).replace("\\012", "\n")
        regions.append(
            Region(
                int(start, 16),
                int(end, 16),
                permissions.decode(),
                int(offset, 16),
                int(inode),
                path,
            )
        )
    return regions


def contents(path: str) -> bytes:
    """Return a small file of /proc, or nothing if it is gone."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return os.read(descriptor, _MAX_SIZE)
        finally:
            os.close(descriptor)
    except OSError:
        return b""


def amount_in(path: str, *fields: str) -> int:
    """Return the sum, in bytes, of some fields of a file that gives them in kB."""
    with open(path, "rb") as file:
        rows = re.findall(rb"(?m)^(\w+):\s+(\d+) kB", file.read())
    return 1024 * sum(int(amount) for name, amount in rows if name.decode() in fields)


def executable(pid: int) -> tuple[str, bool]:
    """Return a path to the file that a process runs, and whether that file has been deleted."""
    link = f"/proc/{pid}/exe"
    try:
        return link, os.readlink(link).endswith(" (deleted)")
    except OSError:
        return link, False


def mapped_paths(pid: int) -> set[str]:
    """Return the paths of a process's mapped files; none if they cannot be read."""
    try:
        regions = regions_in(f"/proc/{pid}")
    except OSError:
        return set()
    return {os.fsdecode(encode(region.path)) for region in regions if region.path.startswith("/")}


class Tasks:
    """The folder /proc/PID/task. A thread that is gone gives empty answers."""

    def __init__(self, pid: int) -> None:
        self.pid = pid

    def ids(self) -> list[int]:
        try:
            return sorted(map(int, os.listdir(f"/proc/{self.pid}/task")))
        except OSError:
            return []

    def read(self, thread: int, name: str) -> bytes:
        return contents(f"/proc/{self.pid}/task/{thread}/{name}")

    def status(self, thread: int, field: str) -> str:
        """Return the first word of a field of the thread's `status` file."""
        rest = self.read(thread, "status").partition(f"\n{field}:".encode())[2]
        return decode(rest.split(None, 1)[0]) if rest else ""

    def state(self, thread: int) -> str:
        """Return the letter that ps shows, such as R for running."""
        return decode(self.read(thread, "stat").rpartition(b") ")[2][:1])

    def switches(self, thread: int) -> int:
        """Return how often a thread has gone to sleep or stopped."""
        return int(self.status(thread, "voluntary_ctxt_switches") or 0)

    def processor_seconds(self, thread: int) -> float | None:
        """Return how long a thread has run for; None if the kernel does not keep count."""
        nanoseconds = self.read(thread, "schedstat").partition(b" ")[0]
        return int(nanoseconds or 0) / 1e9 if _counts_processor_time() else None

    def signals(self, thread: int, *sets: str) -> set[int]:
        """Return the signals in any of these sets: `Blk` (blocked), `Cgt` (handled) and `Ign`."""
        pattern = rf"\nSig(?:{'|'.join(sets)}):\s*(\w+)".encode()
        mask = 0
        for digits in re.findall(pattern, self.read(thread, "status")):
            mask |= int(digits, 16)
        return {bit + 1 for bit in range(64) if mask >> bit & 1}

    def has_children(self, thread: int) -> bool:
        return bool(self.read(thread, "children"))


@cache
def _counts_processor_time() -> bool:
    return contents("/proc/self/schedstat")[:1] not in (b"", b"0")

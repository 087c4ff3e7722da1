"""A copy of the memory that a paused process can change, to be read after it has been released."""

from __future__ import annotations

import mmap
import os
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from pathlib import Path

from gdb_ext.targets.live import LiveProcess
from gdb_ext.targets.procfs import amount_in

_PAGE = mmap.PAGESIZE
_PAGES_AT_ONCE = 1 << 18
# In /proc/PID/maps: a private writable mapping, and the inode of its file.
_WRITABLE = re.compile(rb"(?m)^(\w+)-(\w+) rw.p \w+ \S+ (\d+)")
# The top bytes of the entries in /proc/PID/pagemap, for pages that are in memory or in swap.
_TOUCHED = re.compile(rb"[\x40-\xff]+")


def size_of_copy(process: LiveProcess) -> int:
    return amount_in(f"{process.folder()}/status", "RssAnon", "VmSwap")


class MemoryCopy:
    """Raises OSError if the process cannot be read, or there is no room."""

    def __init__(self, process: LiveProcess, most_of: Callable[[range], int] = len) -> None:
        """`most_of` says how many bytes of a region to copy."""
        folder, source = process.folder(), process.memory_file()
        self._starts: list[int] = []
        self._regions: list[mmap.mmap] = []
        with open(f"{folder}/pagemap", "rb", buffering=0) as pagemap:
            for low, high, inode in _WRITABLE.findall(Path(folder, "maps").read_bytes()):
                start, end = int(low, 16), int(high, 16)
                if (end := min(end, start + most_of(range(start, end)))) == start:
                    continue
                copy = mmap.mmap(-1, end - start, flags=mmap.MAP_PRIVATE)
                # A page that is not from a file holds zeros until it is touched, as ours does.
                runs = [(start, end)] if int(inode) else _touched(pagemap.fileno(), start, end)
                for first, after in runs:
                    _fill(memoryview(copy)[first - start : after - start], source, first)
                self._starts.append(start)
                self._regions.append(copy)

    def read_part(self, address: int, size: int) -> bytes:
        """Return up to `size` bytes; none if the address was not copied."""
        number = bisect_right(self._starts, address) - 1
        if number < 0:
            return b""
        offset = address - self._starts[number]
        return self._regions[number][offset : offset + size]


def _touched(pagemap: int, start: int, end: int) -> Iterator[tuple[int, int]]:
    for at in range(start, end, _PAGES_AT_ONCE * _PAGE):
        entries = os.pread(pagemap, 8 * min((end - at) // _PAGE, _PAGES_AT_ONCE), 8 * (at // _PAGE))
        for run in _TOUCHED.finditer(entries[7::8]):
            yield at + run.start() * _PAGE, at + run.end() * _PAGE


def _fill(buffer: memoryview, source: int, address: int) -> None:
    while buffer:
        count = os.preadv(source, [buffer], address)
        if not count:
            raise ProcessLookupError
        buffer, address = buffer[count:], address + count

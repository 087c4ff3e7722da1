"""A copy of the memory that a paused process can change, to be read after it has been released."""

from __future__ import annotations

import mmap
import os
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator

from gdb_ext.targets.live import LiveProcess
from gdb_ext.targets.procfs import amount_in, regions_in

_PAGE = mmap.PAGESIZE
_PAGES_AT_ONCE = 1 << 18
# The top bytes of the entries in /proc/PID/pagemap, for pages that are in memory or in swap.
_TOUCHED = re.compile(rb"[\x40-\xff]+")


def size_of_copy(process: LiveProcess) -> int:
    """Return about how many bytes a `MemoryCopy` of the process would take."""
    return amount_in(f"{process.folder()}/status", "RssAnon", "VmSwap")


class MemoryCopy:
    """The private, writable mappings of a process."""

    def __init__(self, process: LiveProcess, most_of: Callable[[range], int] = len) -> None:
        """Copy at most `most_of(addresses)` bytes of each mapping.

        Raises OSError if the process cannot be read, or there is no room.
        """
        folder, source = process.folder(), process.memory_file()
        self._starts: list[int] = []
        self._regions: list[mmap.mmap] = []
        with open(f"{folder}/pagemap", "rb", buffering=0) as pagemap:
            for region in regions_in(folder):
                if not region.is_read_write or not region.permissions.endswith("p"):
                    continue
                start = region.start
                end = min(region.end, start + most_of(range(start, region.end)))
                if end == start:
                    continue
                copy = mmap.mmap(-1, end - start, flags=mmap.MAP_PRIVATE)
                # A page that is not from a file holds zeros until it is touched, as ours does.
                runs = [(start, end)] if region.inode else _touched(pagemap.fileno(), start, end)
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
    """Yield the start and end of each run of pages that are in memory or in swap."""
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

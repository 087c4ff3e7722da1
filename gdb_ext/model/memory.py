"""The memory of a stopped process or a core, read in pages."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence

from gdb_ext.arch.architecture import MIN_PAGE_SIZE, Registers
from gdb_ext.errors import MemoryFaultError

_PAGE = MIN_PAGE_SIZE  # The unit in which memory is read and cached.
_MAX_PAGES = 16384
_ADDRESS_LIMIT = 1 << 63
_WORD = struct.Struct("<Q").unpack_from

# Reads exactly that many bytes at an address, or raises MemoryFaultError.
Reader = Callable[[int, int], bytes]


class Memory:
    """Reads a process's memory through a cache, which is valid while the process stays stopped."""

    def __init__(self, reader: Reader, registers: Callable[[], Registers] = dict) -> None:
        self.registers = registers  # Gives the selected thread's registers, if there is one.
        self._reader = reader
        self._pages: dict[int, bytes] = {}

    @property
    def unforced(self) -> Memory:
        """The process's own memory, in which nothing is evaluated."""
        return self

    def forget(self) -> None:
        """Drop the pages that were read, so that the reader is asked again."""
        self._pages.clear()

    def _page(self, start: int) -> bytes:
        if len(self._pages) >= _MAX_PAGES:
            self._pages.clear()
        try:
            page = self._reader(start, _PAGE) if 0 < start < _ADDRESS_LIMIT else b""
        except MemoryFaultError:
            page = b""  # Part of the page may be readable: a core's sections end anywhere.
        self._pages[start] = page
        return page

    def read(self, address: int, size: int) -> bytes:
        into = address % _PAGE
        if 0 <= size <= _PAGE - into:
            page = self._pages.get(address - into)
            if page is None:
                page = self._page(address - into)
            if page:
                return page[into : into + size]
        if size == 0:  # An empty buffer may have a null pointer.
            return b""
        if size < 0 or not _PAGE <= address < _ADDRESS_LIMIT - size:
            raise MemoryFaultError(address)
        return self._reader(address, size)

    def word(self, address: int) -> int:
        into = address % _PAGE
        page = self._pages.get(address - into)
        if page and into <= _PAGE - 8:
            value: int = _WORD(page, into)[0]
            return value
        return self.unsigned(address, 8)

    def words(self, address: int, count: int) -> Sequence[int]:
        return memoryview(self.read(address, 8 * count)).cast("Q")

    def unsigned(self, address: int, size: int) -> int:
        return int.from_bytes(self.read(address, size), "little")

    def signed(self, address: int, size: int) -> int:
        return int.from_bytes(self.read(address, size), "little", signed=True)

    def c_string(self, address: int, limit: int) -> bytes:
        """Return the bytes before the first NUL, and at most `limit` of them."""
        text = b""
        while len(text) < limit:
            at = address + len(text)
            try:
                part = self.read(at, min(_PAGE - at % _PAGE, limit - len(text)))
            except MemoryFaultError:
                part = self.read(at, 1)
            if 0 in part:
                return text + part[: part.index(0)]
            text += part
        return text

"""Reads several ranges of a process's memory with one system call."""

from __future__ import annotations

import ctypes
from array import array

_CAPACITY = 1 << 20
_MAX_RANGES = 1024  # IOV_MAX.

_read = ctypes.CDLL(None).process_vm_readv
_read.argtypes, _read.restype = [ctypes.c_long] * 6, ctypes.c_long


class ScatteredReader:
    def __init__(self) -> None:
        self._buffer = array("B", bytes(_CAPACITY))
        self._view = memoryview(self._buffer)
        self._vector = array("Q", (self._buffer.buffer_info()[0], _CAPACITY))  # A struct iovec.
        self._local = self._vector.buffer_info()[0]

    def read(self, thread: int, ranges: list[int]) -> memoryview:
        """Return the bytes of some ranges, each given as its start and its size, one after another.

        They end early at the first that cannot be read, and are valid until the next call.
        """
        remote = array("Q", ranges[: 2 * _MAX_RANGES])
        address, words = remote.buffer_info()
        count = _read(thread, self._local, 1, address, words // 2, 0)
        return self._view[: max(count, 0)]

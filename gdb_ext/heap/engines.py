"""Runs array routines: compiled by numba if that is installed, and otherwise as plain Python."""

from __future__ import annotations

import contextlib
import mmap
import os
import struct
import sys
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from typing import Any

from gdb_ext.errors import InspectError
from gdb_ext.index import cache

Array = memoryview
ArrayRoutine = Callable[..., int]
HOW_TO_SPEED_UP = (
    "this is six times quicker with numba in fun-gdb's environment: "
    "`pipx inject fun-gdb numba`, or that environment's `pip install numba`"
)
NO_RESERVE = 0x4000  # MAP_NORESERVE.
_HUGE_PAGE = 2 << 20


class Engine:
    """Runs plain Python. An array starts as zeros, and takes memory only where it is written."""

    def array(self, code: str, count: int, is_dense: bool = True) -> Array:
        size = max(count, 1) * struct.calcsize(code)
        try:
            memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | NO_RESERVE)
        except OSError as error:
            raise InspectError(f"no room for {size >> 20:,} MiB: {error.strerror}") from None
        if is_dense and size > 4 * _HUGE_PAGE:
            with contextlib.suppress(OSError):  # The kernel may have no huge pages.
                memory.madvise(mmap.MADV_HUGEPAGE)
        return memoryview(memory).cast(code)[:count]  # type: ignore[call-overload,no-any-return]

    def filled(self, code: str, values: Iterable[int]) -> Array:
        listed = list(values)
        array = self.array(code, len(listed))
        struct.pack_into(f"{len(listed)}{code}", array, 0, *listed)
        return array

    def release(self, *arrays: Array) -> None:
        """Give back an array's memory. The array reads as zeros afterwards."""
        for array in arrays:
            assert isinstance(array.obj, mmap.mmap)
            array.obj.madvise(mmap.MADV_DONTNEED)

    def run(self, routine: ArrayRoutine, *arguments: object) -> int:
        return routine(*arguments)

    def close(self) -> None:
        pass


class CompiledEngine(Engine):
    def __init__(self) -> None:
        with contextlib.suppress(OSError):  # numba would make the cache readable by all.
            cache.make_directory()
        # numba unpickles an entry before it checks it, and fails on a class that has been renamed.
        os.environ.setdefault("NUMBA_CACHE_DIR", cache.path_of(f"compiled/{cache.key(())}"))
        import numba
        import numpy

        self._numba: Any = numba
        self._numpy = numpy
        self._compiled: dict[ArrayRoutine, ArrayRoutine] = {}
        self._helpers: set[object] = set()

    def run(self, routine: ArrayRoutine, *arguments: object) -> int:
        if routine not in self._compiled:
            self._register_helpers(routine)
            # Without reference counts, passing an array to a helper costs nothing.
            options = {"cache": cache.is_writable(), "nogil": True, "_nrt": False}
            self._compiled[routine] = self._numba.njit(**options)(routine)
        return int(self._compiled[routine](*map(self._converted, arguments)))

    def _register_helpers(self, function: ArrayRoutine) -> None:
        for name in function.__code__.co_names:
            helper = vars(sys.modules[function.__module__]).get(name)
            if hasattr(helper, "__code__") and callable(helper) and helper not in self._helpers:
                self._helpers.add(helper)
                self._numba.extending.register_jitable(_nrt=False)(helper)
                self._register_helpers(helper)

    def _converted(self, argument: object) -> object:
        if isinstance(argument, memoryview):
            return self._numpy.asarray(argument)
        if isinstance(argument, tuple):
            return argument._make(map(self._converted, argument))  # type: ignore[attr-defined]
        return argument


def local_engine(say: Callable[[str], None]) -> Engine:
    if find_spec("numba") is None or os.environ.get("FUN_GDB_PLAIN_PYTHON"):
        say(HOW_TO_SPEED_UP)
        return Engine()
    return CompiledEngine()

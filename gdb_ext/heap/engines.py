"""Runs array routines: compiled by llvmlite if that is installed, or else as plain Python."""

from __future__ import annotations

import contextlib
import mmap
import os
import struct
from collections.abc import Callable, Iterable

from gdb_ext.errors import InspectError
from gdb_ext.heap import llvm_ir
from gdb_ext.index import cache
from gdb_ext.render.progress import is_watched

Array = memoryview
ArrayRoutine = Callable[..., int]
HOW_TO_SPEED_UP = (
    "this is many times quicker with llvmlite 0.45 or later in fun-gdb's environment: "
    "`pipx inject fun-gdb llvmlite`, or that environment's `pip install -U llvmlite`"
)
_COMPILING = "compiling the heap analysis, which takes a second or two and is done {}"
_NO_CACHE = "each time, as the cache cannot be written"
_OLDEST_LLVM = (20,)  # That of llvmlite 0.45.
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
    def __init__(self, say: Callable[[str], object] = lambda text: None) -> None:
        from gdb_ext.heap.machine_code import CompiledRoutine

        self._load = CompiledRoutine
        self._say = say
        self._has_compiled = False
        self._routines: dict[object, CompiledRoutine] = {}

    def run(self, routine: ArrayRoutine, *arguments: object) -> int:
        key = routine, llvm_ir.shape_of(arguments)
        if key not in self._routines:
            self._routines[key] = self._load(llvm_ir.translate(*key), self._announce)
        return self._routines[key](arguments)

    def _announce(self) -> None:
        if is_watched() and not self._has_compiled:
            self._say(_COMPILING.format("only once" if cache.is_writable() else _NO_CACHE))
        self._has_compiled = True


def local_engine(say: Callable[[str], object]) -> Engine:
    """Return the quickest engine that this Python has, and say how to get a quicker one."""
    if _has_compiler() and not os.environ.get("FUN_GDB_PLAIN_PYTHON"):
        return CompiledEngine(say)
    say(HOW_TO_SPEED_UP)
    return Engine()


def _has_compiler() -> bool:
    try:
        from llvmlite.binding import llvm_version_info
    except (ImportError, OSError):  # OSError is for a library that cannot be loaded.
        return False
    return bool(llvm_version_info >= _OLDEST_LLVM)

"""Runs array routines in the Python that installed us, whose llvmlite gdb's Python cannot import.

The arrays are parts of one file in memory, which both processes map.
"""

from __future__ import annotations

import ctypes
import json
import mmap
import os
import select
import signal
import struct
import subprocess
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import PathFinder
from typing import Any

from gdb_ext.child_process import installed_python, package_folders, python_command
from gdb_ext.errors import InspectError, export_error, import_error
from gdb_ext.heap.engines import HOW_TO_SPEED_UP, Array, ArrayRoutine, Engine, local_engine
from gdb_ext.parallel import unnamed_file

_FILE_SIZE = 1 << 42  # Only what is written takes memory.
_PARENT_DEATH_SIGNAL = 1  # PR_SET_PDEATHSIG.


def engine_for_gdb(say: Callable[[str], None]) -> Engine:
    """Return the quickest engine that gdb can reach, and say how to get a quicker one."""
    has_llvmlite = PathFinder.find_spec("llvmlite", package_folders()) is not None
    if has_llvmlite and installed_python() and not os.environ.get("FUN_GDB_PLAIN_PYTHON"):
        return RemoteEngine()
    say(HOW_TO_SPEED_UP)
    return Engine()


class RemoteEngine(Engine):
    def __init__(self) -> None:
        self._file = unnamed_file()
        os.ftruncate(self._file, _FILE_SIZE)
        self._used = 0
        self._places: dict[int, tuple[mmap.mmap, int]] = {}  # By the id of each map.
        self._helper = subprocess.Popen(
            [*python_command(__name__, "serve", with_packages=True), str(self._file)],
            pass_fds=[self._file],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )

    def array(self, code: str, count: int, is_dense: bool = True) -> Array:
        size = max(count, 1) * struct.calcsize(code)
        memory = mmap.mmap(self._file, size, offset=self._used)
        self._places[id(memory)] = memory, self._used
        self._used += size + -size % mmap.PAGESIZE
        return memoryview(memory).cast(code)[:count]  # type: ignore[call-overload,no-any-return]

    def release(self, *arrays: Array) -> None:
        for array in arrays:
            self._places[id(array.obj)][0].madvise(mmap.MADV_REMOVE)

    def run(self, routine: ArrayRoutine, *arguments: object) -> int:
        requests, answers = self._helper.stdin, self._helper.stdout
        assert requests is not None and answers is not None
        request = [routine.__module__, routine.__name__, *map(self._described, arguments)]
        try:
            requests.write(json.dumps(request).encode() + b"\n")
            requests.flush()
        except BrokenPipeError:
            pass
        while not select.select([answers], [], [], 0.1)[0]:  # gdb sees Ctrl-C only between calls.
            pass
        if not (line := answers.readline()):
            raise InspectError("the helper process ended, perhaps for want of memory")
        if isinstance(answer := json.loads(line), list):
            raise import_error(*answer)
        return int(answer)

    def _described(self, argument: object) -> object:
        if isinstance(argument, memoryview):
            return {
                "at": self._places[id(argument.obj)][1],
                "code": argument.format,
                "size": argument.nbytes,
            }
        if isinstance(argument, tuple):
            return [
                type(argument).__module__,
                type(argument).__name__,
                *map(self._described, argument),
            ]
        return argument

    def close(self) -> None:
        self._helper.kill()
        self._helper.communicate()
        self._places.clear()
        os.close(self._file)


def serve() -> None:
    ctypes.CDLL(None).prctl(_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    whole = memoryview(mmap.mmap(int(sys.argv[1]), _FILE_SIZE))
    engine = local_engine(lambda text: os.write(2, f"fun-gdb: {text}\n".encode()))

    def rebuilt(described: Any) -> Any:
        if isinstance(described, dict):
            return whole[described["at"] :][: described["size"]].cast(described["code"])
        if isinstance(described, list):
            return getattr(import_module(described[0]), described[1])(*map(rebuilt, described[2:]))
        return described

    for line in sys.stdin:
        module, name, *arguments = json.loads(line)
        answer: object
        try:
            answer = engine.run(getattr(import_module(module), name), *map(rebuilt, arguments))
        except Exception as error:  # The error is raised again in gdb.
            answer = export_error(error)
        print(json.dumps(answer), flush=True)

"""Takes the snapshot of a heap, from a process that is paused only while it is copied."""

from __future__ import annotations

import ctypes
import os
import re
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from gdb_ext.arch.architecture import Registers
from gdb_ext.errors import InspectError
from gdb_ext.heap.access import HeapAccess, Trust
from gdb_ext.heap.engines import Array, Engine
from gdb_ext.heap.snapshot import HeapSnapshot, filler_from
from gdb_ext.model.heap_report import Footprint, amount
from gdb_ext.model.image import Program
from gdb_ext.model.memory import Memory
from gdb_ext.targets.free_memory import available_memory
from gdb_ext.targets.images import joined
from gdb_ext.targets.live import LiveProcess, ProcessEndedError
from gdb_ext.targets.memory_copy import MemoryCopy, size_of_copy
from gdb_ext.targets.pausing.stop_guard import stop_guard

_WORKING_SPACE = 1.5  # What the analysis needs beside the copy, for a heap of small objects.
_PIECE = 16 << 20
_SPARE = 64 << 20  # The heap may grow by this much between the first look and the pause.
_PATIENCE, _BETWEEN_TRIES = 5.0, 0.013
_MAX_OTHER_REGION = 256 << 20
_Vector = ctypes.c_size_t * 2
_read_vector = ctypes.CDLL(None).process_vm_readv
_read_vector.argtypes = (ctypes.c_int, *(ctypes.c_void_p, ctypes.c_ulong) * 2, ctypes.c_ulong)
_read_vector.restype = ctypes.c_ssize_t


class Taken(NamedTuple):
    snapshot: HeapSnapshot
    os_threads: Mapping[int, Registers]
    trust: Trust
    footprint: Footprint


def _require_room(used: Sequence[range]) -> None:
    needed, available = int(sum(map(len, used)) * (1 + _WORKING_SPACE)), available_memory()
    if needed > available and not os.environ.get("FUN_GDB_IGNORE_MEMORY"):
        raise InspectError(
            f"the analysis may need {amount(needed)} of memory, and {amount(available)} is free; "
            "analyse a core elsewhere, or set FUN_GDB_IGNORE_MEMORY=1"
        )


def from_memory(
    engine: Engine,
    program: Program,
    access: HeapAccess,
    memory: Memory,
    regions: Sequence[range],
    os_threads: Mapping[int, Registers],
    is_thorough: bool,
) -> Taken:
    """Take it from a core, or from a process that a debugger holds."""
    heap = access.extent(memory, regions)
    used = access.used(memory, heap, os_threads, is_thorough)
    _require_room(used)
    snapshot = HeapSnapshot(engine, program, heap, memory)
    snapshot.fill(used, filler_from(memory))
    return Taken(
        snapshot, os_threads, access.trust(memory, os_threads), Footprint(sum(map(len, used)))
    )


def from_process(
    engine: Engine, process: LiveProcess, access: HeapAccess, is_thorough: bool
) -> Taken:
    """Wait a while for a moment outside a collection."""
    with stop_guard():
        return _from_process(engine, process, access, is_thorough)


def _from_process(
    engine: Engine, process: LiveProcess, access: HeapAccess, is_thorough: bool
) -> Taken:
    program, deadline = process.program(), time.monotonic() + _PATIENCE
    snapshot = None
    while True:
        heap = access.extent(process.memory(), _regions(process))
        if snapshot is None or heap.start != snapshot.heap.start or heap.stop > snapshot.heap.stop:
            expected = access.used(process.memory(), heap, {}, is_thorough)
            _require_room(expected)
            snapshot = HeapSnapshot(
                engine, program, range(heap.start, heap.stop + _SPARE), process.memory()
            )
            snapshot.touch(expected)
        start = time.monotonic()
        with process.paused() as held:
            copied = _copy(process, access, snapshot, held.registers, is_thorough, start > deadline)
            while copied and held.has_changed():
                copied = _copy(
                    process, access, snapshot, held.registers, is_thorough, start > deadline
                )
        if copied:
            break
        if start > deadline + _PATIENCE:
            raise InspectError("the heap grows too fast to be copied")
        time.sleep(_BETWEEN_TRIES)
    paused, (heap, used, trust) = time.monotonic() - start, copied
    try:
        footprint = Footprint(_resident(process, heap), size_of_copy(process), paused)
    except (OSError, InspectError):  # It has ended since.
        footprint = Footprint(sum(map(len, used)), None, paused)
    if held.problems and not trust.doubt:
        trust = trust._replace(doubt=held.problems[0])
    return Taken(snapshot, held.registers, trust, footprint)


def _copy(
    process: LiveProcess,
    access: HeapAccess,
    snapshot: HeapSnapshot,
    os_threads: Mapping[int, Registers],
    is_thorough: bool,
    is_late: bool,
) -> tuple[range, Sequence[range], Trust] | None:
    """Fill a snapshot, and return the heap, its used parts and its trust; None at a bad moment."""
    memory = process.memory()
    trust, heap = access.trust(memory, os_threads), access.extent(memory, _regions(process))
    fits = heap.start == snapshot.heap.start and heap.stop <= snapshot.heap.stop
    if not fits or (trust.doubt and not is_late):
        return None
    used = access.used(memory, heap, os_threads, is_thorough)
    snapshot.fill(used, partial(_fill, process))
    snapshot.outside = _copy_of_the_rest(process, heap)
    return heap, used, trust


def _regions(process: LiveProcess) -> list[range]:
    try:
        rows = re.findall(rb"(?m)^(\w+)-(\w+) rw", Path(process.folder(), "maps").read_bytes())
    except OSError:
        raise ProcessEndedError(process.pid) from None
    return [range(int(start, 16), int(end, 16)) for start, end in rows]


def _resident(process: LiveProcess, heap: range) -> int:
    text = Path(process.folder(), "smaps").read_bytes()
    rows = re.findall(rb"(?ms)^(\w+)-\w+ .*?^Anonymous: +(\d+).*?^Swap: +(\d+)", text)
    return 1024 * sum(int(held) + int(swapped) for at, held, swapped in rows if int(at, 16) in heap)


def _fill(process: LiveProcess, parts: Sequence[tuple[int, Array]]) -> None:
    def copy(piece: tuple[int, Array]) -> None:
        address, buffer = piece
        own = ctypes.addressof(ctypes.c_char.from_buffer(buffer))
        vectors = _Vector(own, len(buffer)), 1, _Vector(address, len(buffer)), 1
        if _read_vector(process.pid, *vectors, 0) != len(buffer):
            filler_from(Memory(process.read_memory))([piece])

    pieces = [
        (address + at, buffer[at : at + _PIECE])
        for address, buffer in parts
        for at in range(0, len(buffer), _PIECE)
    ]
    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), 4)) as pool:
        list(pool.map(copy, pieces))


def _copy_of_the_rest(process: LiveProcess, heap: range) -> Memory:
    """The runtime keeps its roots in C's heap, and the frames of running code are on C's stacks."""
    try:
        copy = MemoryCopy(process, lambda each: 0 if each.start in heap else _MAX_OTHER_REGION)
    except OSError:
        raise ProcessEndedError(process.pid) from None
    return Memory(
        partial(joined, lambda at, size: copy.read_part(at, size) or process.read_memory(at, size))
    )

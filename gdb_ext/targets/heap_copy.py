"""Takes the snapshot of a heap, from a process that is paused only while it is copied."""

from __future__ import annotations

import contextlib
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
from gdb_ext.heap.outside.accounting import AddressSpace
from gdb_ext.heap.snapshot import HeapSnapshot, filler_from
from gdb_ext.model.heap_report import Footprint, amount
from gdb_ext.model.image import Program
from gdb_ext.model.memory import Memory
from gdb_ext.targets.free_memory import available_memory
from gdb_ext.targets.images import joined
from gdb_ext.targets.live import LiveProcess, ProcessEndedError
from gdb_ext.targets.memory_copy import MemoryCopy, size_of_copy
from gdb_ext.targets.pausing.stop_guard import stop_guard
from gdb_ext.targets.procfs import regions_in
from gdb_ext.targets.ptrace import IoVector

_WORKING_SPACE = 1.5  # What the analysis needs beside the copy, for a heap of small objects.
_PIECE = 16 << 20
_SPARE = 64 << 20  # The heap may grow by this much between the first look and the pause.
_PATIENCE = 5.0  # Seconds for which a moment outside a collection is awaited.
_BETWEEN_TRIES = 0.013
_MAX_OTHER_REGION = 256 << 20
_read_vector = ctypes.CDLL(None).process_vm_readv
_read_vector.argtypes = (ctypes.c_int, *(ctypes.c_void_p, ctypes.c_ulong) * 2, ctypes.c_ulong)
_read_vector.restype = ctypes.c_ssize_t


class HeapCopy(NamedTuple):
    snapshot: HeapSnapshot
    os_threads: Mapping[int, Registers]
    trust: Trust
    footprint: Footprint
    space: AddressSpace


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
) -> HeapCopy:
    """Copy the heap of a core, or of a process that a debugger has stopped."""
    heap = access.extent(memory, regions)
    used = access.used(memory, heap, os_threads, is_thorough)
    _require_room(used)
    snapshot = HeapSnapshot(engine, program, heap, memory)
    snapshot.fill(used, filler_from(memory))
    trust, footprint = access.trust(memory, os_threads), Footprint(sum(map(len, used)))
    return HeapCopy(
        snapshot, os_threads, trust, footprint, AddressSpace(program, heap, regions, {})
    )


def from_process(
    engine: Engine, process: LiveProcess, access: HeapAccess, is_thorough: bool
) -> HeapCopy:
    """Copy the heap of a running process, outside a collection if such a moment comes soon."""
    with stop_guard():
        return _from_process(engine, process, access, is_thorough)


def _from_process(
    engine: Engine, process: LiveProcess, access: HeapAccess, is_thorough: bool
) -> HeapCopy:
    program, deadline = process.program(), time.monotonic() + _PATIENCE
    _index_ahead(process, access)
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
        is_late = start > deadline
        with process.paused() as paused:
            copied = _copy(process, access, snapshot, paused.registers, is_thorough, is_late)
            while copied and paused.has_changed():
                copied = _copy(process, access, snapshot, paused.registers, is_thorough, is_late)
        if copied:
            break
        if start > deadline + _PATIENCE:
            raise InspectError("the heap grows too fast to be copied")
        time.sleep(_BETWEEN_TRIES)
    paused_seconds = time.monotonic() - start
    heap, used, trust, regions = copied
    resident = {}
    try:
        resident = _resident(process)
        in_heap = sum(size for region, size in resident.items() if region.start in heap)
        footprint = Footprint(in_heap, size_of_copy(process), paused_seconds)
    except (OSError, InspectError):  # The process has ended since the pause.
        footprint = Footprint(sum(map(len, used)), None, paused_seconds)
    if paused.problems and not trust.doubt:
        trust = trust._replace(doubt=paused.problems[0])
    space = AddressSpace(program, heap, regions, resident)
    return HeapCopy(snapshot, paused.registers, trust, footprint, space)


def _index_ahead(process: LiveProcess, access: HeapAccess) -> None:
    """Walk the sleeping threads' stacks, so that their code is not indexed during the pause."""
    calls = {thread: process.sleepers.call_of(thread) for thread in process.threads()}
    asleep = {thread: call.registers for thread, call in calls.items() if call}
    if asleep:
        with contextlib.suppress(InspectError):  # They may wake meanwhile.
            access.trust(process.memory(), asleep)


def _copy(
    process: LiveProcess,
    access: HeapAccess,
    snapshot: HeapSnapshot,
    os_threads: Mapping[int, Registers],
    is_thorough: bool,
    is_late: bool,
) -> tuple[range, Sequence[range], Trust, list[range]] | None:
    """Fill a snapshot, or return None at a bad moment.

    The result is the heap, its used parts, its trust, and the process's private regions.
    """
    memory = process.memory()
    trust, heap = access.trust(memory, os_threads), access.extent(memory, _regions(process))
    fits = heap.start == snapshot.heap.start and heap.stop <= snapshot.heap.stop
    if not fits or (trust.doubt and not is_late):
        return None
    used = access.used(memory, heap, os_threads, is_thorough)
    snapshot.fill(used, partial(_fill, process))
    snapshot.outside = _copy_of_the_rest(process, heap)
    return heap, used, trust, _regions(process, "rw-p", "rwxp")


def _regions(process: LiveProcess, *permissions: str) -> list[range]:
    """Return the addresses of the process's writable mappings, or those with some permissions."""
    try:
        regions = regions_in(process.folder())
    except OSError:
        raise ProcessEndedError(process.pid) from None
    if permissions:
        regions = [region for region in regions if region.permissions in permissions]
    return [range(region.start, region.end) for region in regions if region.is_read_write]


def _resident(process: LiveProcess) -> dict[range, int]:
    """Return how many anonymous bytes of each mapping are in memory or in swap."""
    text = Path(process.folder(), "smaps").read_bytes()
    rows = re.findall(rb"(?ms)^(\w+)-(\w+) .*?^Anonymous: +(\d+).*?^Swap: +(\d+)", text)
    return {
        range(int(start, 16), int(end, 16)): 1024 * (int(in_memory) + int(swapped))
        for start, end, in_memory, swapped in rows
    }


def _fill(process: LiveProcess, parts: Sequence[tuple[int, Array]]) -> None:
    def copy(piece: tuple[int, Array]) -> None:
        address, buffer = piece
        local = IoVector(ctypes.addressof(ctypes.c_char.from_buffer(buffer)), len(buffer))
        remote = IoVector(address, len(buffer))
        if _read_vector(process.pid, local, 1, remote, 1, 0) != len(buffer):
            filler_from(Memory(process.read_memory))([piece])

    pieces = [
        (address + at, buffer[at : at + _PIECE])
        for address, buffer in parts
        for at in range(0, len(buffer), _PIECE)
    ]
    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), 4)) as pool:
        list(pool.map(copy, pieces))


def _copy_of_the_rest(process: LiveProcess, heap: range) -> Memory:
    """Copy the memory outside the heap: roots are in C's heap, and running frames on C's stacks."""
    try:
        # malloc's blocks are read from this copy too, so it is whole if there is room.
        most = max(min(2 * size_of_copy(process), available_memory() // 4), _MAX_OTHER_REGION)
        copy = MemoryCopy(process, lambda region: 0 if region.start in heap else most)
    except OSError:
        raise ProcessEndedError(process.pid) from None
    return Memory(
        partial(joined, lambda at, size: copy.read_part(at, size) or process.read_memory(at, size))
    )

"""Finds the queue that a suspended thread is in, by going back from it through the heap.

From mlton/thread.sml and cml/core-cml, where `<-` means "is pointed to by":

    thread <- Paused <- ref <- THRD (id, ref) <- entry (transaction, THRD) <- list <- ref

The first ref is overwritten when the thread is resumed, so a stale entry leads to no thread. The
ready queue's entries have no transaction. The compiler may merge any of these with its neighbour.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from enum import Enum
from typing import NamedTuple

from gdb_ext.sml.rts.heap import is_pointer
from gdb_ext.sml.threads.heap_search import HeapSearch

_NIL = 1
_MAX_DEPTH = 6  # Of the objects from a THRD to the ref that holds its queue.
_MAX_WRAPPERS = 2  # Between a list and its ref. A mailbox has EMPTY (T {front, back}).
_MAX_CELLS = 1_000_000
_MAX_PATHS = 64  # CML copies a queue's cells as it cleans it, and the copies stay as garbage.
_DEADLINES = range(10**18, 1 << 62)  # Time.time counts nanoseconds; these are from the year 2001.


class Shape(Enum):
    """What a queue looks like."""

    READY = "ready"
    SENDERS = "senders"  # One of the two queues of what looks like a channel.
    RECEIVERS = "receivers"
    WAITERS = "waiters"  # The queue of a channel or of a SyncVar.
    MAILBOX = "mailbox"
    TIMEOUTS = "timeouts"
    OTHER = "other"  # As for joinEvt, a negative acknowledgement or I/O.


class Entry(NamedTuple):
    """A thread's place in a queue."""

    shape: Shape
    queue: int  # The address that identifies the channel, variable or mailbox.
    # The object type and the contents of its transaction. Which number means CANCEL, and which
    # TRANS, differs from one program to the next.
    transaction: tuple[int | None, int] = (None, 0)


class Suspension(NamedTuple):
    """A thread that has been switched away from, and not yet resumed."""

    handles: tuple[int, ...]  # The ref to the thread, and the records that pair it with an id.
    identity: int  # Its thread_id, or whatever the compiler has left of that; zero if nothing.
    entry: Entry | None
    is_in_variable: bool  # Whether a ref holds it outside any queue, as for RunCML.doit's caller.


def suspensions(search: HeapSearch, threads: Sequence[int]) -> dict[int, Suspension]:
    """Return those of the threads that can be resumed."""
    search.look_up(threads)
    search.look_up(state for thread in threads for state in search.referrers(thread))
    refs = {thread: ref for thread in threads for ref in _refs_to(search, thread)}
    level = set(refs.values())
    # The rest would find these referrers too, but with a pass over the heap for each.
    for depth in range(_MAX_DEPTH + 2):
        search.look_up(level)
        parents = {parent for child in level for parent in search.referrers(child)}
        level = {parent for parent in parents if depth < 2 or not _is_large(search, parent)}
    reader = _QueueReader(search)
    return {thread: reader.suspension(ref) for thread, ref in refs.items()}


def _is_large(search: HeapSearch, record: int) -> bool:
    """Return whether a record is too large to be part of a queue, as a closure may be."""
    return len(search.fields(record)) > _MAX_DEPTH


def _refs_to(search: HeapSearch, thread: int) -> Iterator[int]:
    for state in search.referrers(thread):
        if search.is_mutable(state):  # A constructor with one field needs no object.
            yield state
        else:
            yield from filter(search.is_mutable, search.referrers(state))


class _QueueReader:
    def __init__(self, search: HeapSearch) -> None:
        self._search = search
        self._holders: dict[int, list[int] | None] = {}  # By list cell.

    def suspension(self, ref: int) -> Suspension:
        search = self._search
        pairs = [ref] if len(search.fields(ref)) > 1 else search.referrers(ref)[:_MAX_PATHS]
        found = [(pair, entry) for pair in pairs for entry in self._entries([pair])]
        pair, entry = found[0] if found else (pairs[0] if pairs else 0, None)
        others = [field for field in search.fields(pair) if field != ref and search.record(field)]
        is_held = any(search.is_mutable(owner) for one in pairs for owner in search.referrers(one))
        is_held = is_held or (pair != ref and search.is_mutable(pair))
        identity = others[-1] if others and len(search.fields(pair)) == 2 else 0
        return Suspension((ref, *pairs), identity, entry, is_held and entry is None)

    def _entries(self, path: list[int]) -> Iterator[Entry]:
        """Yield the entries that a path of records, which starts at a THRD, is the end of."""
        search = self._search
        if self._is_cell(path[-1]) and (holders := self._holders_of(path[-1])):
            yield self._entry(path, holders)
        elif len(path) < _MAX_DEPTH - 1:
            for parent in search.referrers(path[-1])[-_MAX_PATHS:]:
                is_link = search.type_number(parent) != search.type_number(path[-1])
                is_ref = search.is_mutable(parent) and not self._has_data(parent)
                if is_link and not is_ref and len(search.fields(parent)) <= _MAX_DEPTH:
                    yield from self._entries([*path, parent])

    def _has_data(self, record: int) -> bool:
        kind = self._search.record(record)
        return bool(kind and kind.data_size)

    def _is_cell(self, record: int) -> bool:
        search, number = self._search, self._search.type_number(record)
        return not search.is_mutable(record) and any(
            field == _NIL or search.type_number(field) == number for field in search.fields(record)
        )

    def _holders_of(self, cell: int) -> list[int] | None:
        """Return the records from a list's first cell to its ref; None if no ref holds the list."""
        search, number = self._search, self._search.type_number(cell)
        pending, passed = [cell], {cell: cell}  # Each cell, and the one after it.
        while pending and len(passed) < _MAX_CELLS:
            current = pending.pop()
            holders = self._holders.get(current) or self._ref_above(current)
            if holders:
                while current not in self._holders or self._holders[current] is None:
                    self._holders[current] = holders
                    current = passed[current]
                return holders
            if current not in self._holders:
                for parent in search.referrers(current):
                    if search.type_number(parent) == number and parent not in passed:
                        passed[parent] = current
                        pending.append(parent)
        self._holders.update(dict.fromkeys(passed))
        return None

    def _ref_above(self, cell: int) -> list[int] | None:
        search = self._search
        paths = [[cell]]
        for _ in range(_MAX_WRAPPERS + 1):
            paths = [
                [*path, parent]
                for path in paths
                for parent in search.referrers(path[-1])[-_MAX_PATHS:]
                if search.type_number(parent) != search.type_number(path[-1])
                and len(search.fields(parent)) <= _MAX_DEPTH
            ]
            if found := next((path for path in paths if search.is_mutable(path[-1])), None):
                return found[1:]
        return None

    def _entry(self, path: list[int], holders: list[int]) -> Entry:
        search, ref = self._search, holders[-1]
        flags = list(self._flags(path))
        if not flags:
            return Entry(Shape.READY, ref)
        transaction = flags[0]
        words = [field for record in (*path, *holders) for field in search.fields(record)]
        for word in words:
            if not is_pointer(word) and word >> 1 in _DEADLINES:  # A small IntInf.
                return Entry(Shape.TIMEOUTS, ref, transaction)
        if len(holders) > 1:  # A mailbox has an immutable queue, of two lists.
            lists = [record for record in (path[-1], holders[0]) if self._is_list_pair(record)]
            shape = Shape.MAILBOX if lists else Shape.OTHER
            return Entry(shape, ref, transaction)
        queue = next(filter(self._is_queue, [ref, *search.referrers(ref)]), None)
        if queue is None:
            return Entry(Shape.OTHER, ref, transaction)
        for channel in search.referrers(queue):
            fields = search.fields(channel)
            queues = list(filter(self._is_queue, fields))
            if len(fields) <= 3 and len(queues) == len(set(map(search.type_number, queues))) == 2:
                # MLton lays CHAN {inQ, outQ, prio} out backwards.
                shape = Shape.SENDERS if queue == queues[0] else Shape.RECEIVERS
                return Entry(shape, queue, transaction)
        return Entry(Shape.WAITERS, queue, transaction)

    def _flags(self, path: list[int]) -> Iterator[tuple[int | None, int]]:
        """Yield the type and contents of each ref without pointers in an entry."""
        search = self._search
        # All that is left of an id may be such a ref, so a THRD's own does not count.
        for record in path if len(search.fields(path[0])) > 3 else path[1:]:
            for word in (record, *search.fields(record)):
                kind = search.record(word)
                is_flag = kind and kind.is_mutable and (word == record or not kind.pointer_count)
                if is_flag and self._has_data(word) and word not in path[:1]:
                    yield search.type_number(word), search.heap.memory.unsigned(word, 1)

    def _is_queue(self, record: int) -> bool:
        """Return whether a record is like an ImpQueue.t, which has two refs to lists."""
        search = self._search
        fields = search.fields(record)
        if len(fields) != 2 or self._has_data(record):
            return False
        if search.is_mutable(record):
            return all(map(self._is_list, fields))
        contents = [search.fields(ref) for ref in set(fields) if search.is_mutable(ref)]
        return len(contents) == 2 and all(
            len(lists) == 1 and self._is_list(lists[0]) for lists in contents
        )

    def _is_list(self, word: int) -> bool:
        return word == _NIL or self._is_cell(word)

    def _is_list_pair(self, record: int) -> bool:
        fields = self._search.fields(record)
        return len(fields) == 2 and all(map(self._is_list, fields))

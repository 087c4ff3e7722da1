"""The array routine that traces GHC's heap. It checks every word before using it.

Offsets here are in words from the start of an object, as in rts/storage/Closures.h.
"""

from __future__ import annotations

from typing import NamedTuple

from gdb_ext.haskell.rts import layout
from gdb_ext.haskell.rts.layout import ClosureType
from gdb_ext.heap.engines import Array
from gdb_ext.heap.graph import MAX_ROW, Nodes, Roots
from gdb_ext.heap.llvm_ir import IS_COMPILED, prefetch
from gdb_ext.heap.snapshot import Space, locate

# An enum would be slow in plain Python.
_LAST_CONSTRUCTOR, _LAST_FUNCTION = int(ClosureType.CONSTR_NOCAF), int(ClosureType.FUN_STATIC)
_LAST_THUNK, _SELECTOR = int(ClosureType.THUNK_STATIC), int(ClosureType.THUNK_SELECTOR)
_BCO, _AP, _PAP, _AP_STACK = range(ClosureType.BCO, ClosureType.AP_STACK + 1)
_IND, _IND_STATIC, _RET_BCO, _RET_SMALL, _RET_BIG, _RET_FUN = range(
    ClosureType.IND, ClosureType.RET_FUN + 1
)
_STOP_FRAME, _BLACKHOLE = int(ClosureType.STOP_FRAME), int(ClosureType.BLACKHOLE)
_BYTES, _LAST_ARRAY = int(ClosureType.ARR_WORDS), int(ClosureType.MUT_ARR_PTRS_FROZEN_CLEAN)
_WEAK, _TSO, _STACK = int(ClosureType.WEAK), int(ClosureType.TSO), int(ClosureType.STACK)
_TREC_CHUNK, _LAST_STM_FRAME = int(ClosureType.TREC_CHUNK), int(ClosureType.CATCH_STM_FRAME)
_WHITEHOLE, _COMPACT = int(ClosureType.WHITEHOLE), int(ClosureType.COMPACT_NFDATA)
_CONTINUATION, _ANNOTATION = int(ClosureType.CONTINUATION), int(ClosureType.ANN_FRAME)
_WAITS_ON_OBJECT = sum(
    1 << reason
    for reason in (layout.ON_MVAR, layout.ON_BLACK_HOLE, layout.ON_THROW_TO, layout.ON_MVAR_READ)
)
# Where a stack object has its pointer and its first word, in words from its one-word header.
_STACK_SP, _STACK_WORDS = 1 + layout.STACK_SP // layout.WORD, 1 + layout.STACK_WORDS // layout.WORD
_LOW = 0xFFFFFFFF
_UNSEEN_KEY, _HIDDEN = -1, -2
_MAX_WRAPPERS = 32
_AHEAD, _FIELDS_AHEAD = (
    8,
    3,
)  # The first fields of the object so far on in the queue are prefetched.
_NEAR = 512  # In words.
HASH_SIZE = 1 << 20
# The indices of `Work.results`.
DAMAGED, TABLES, PROBE_WORDS = range(3)


class GhcTracingRules(NamedTuple):
    """What differs between runtimes. The fields of a thread are in words, but for the first."""

    why_blocked_byte: int
    block_info: int
    transaction: int
    last_queue: int  # The pointers from `transaction` run up to this one.
    thread_size: int
    misaligned: int  # The address bits that are clear in any entry point or return address.
    entry_words: int  # In a transaction's record.
    patterns: Array  # The bitmap of each standard pattern of arguments.
    running: Array  # The indices of the first whole frames of the running threads.
    weak_keys: Array  # Sorted indices. Each key keeps alive what is beside it in `weak_values`.
    weak_values: Array
    # The info tables of a debug build's nodes and wrappers, which are left out of the graph.
    probe_tables: Array  # Sorted.


class Work(NamedTuple):
    numbers: Array  # Each object's node, by `_slot`.
    pending: Array  # The pointers of one object that are not a plain run of its fields.
    hashed: Array  # The row of each info table, by its hash.
    tables: Array  # For each row, the address of its table and the index of that.
    results: Array


def trace(space: Space, rules: GhcTracingRules, roots: Roots, work: Work, nodes: Nodes) -> int:
    """Return the number of nodes. A static object is a root of its own, however it was reached."""
    words, heap_start, heap_words = space.words, space.heap_start, space.heap_words
    numbers, pending, tables = work.numbers, work.pending, work.tables
    at, sizes, rows, parents, offsets, edges = nodes
    for key in rules.weak_keys:
        numbers[_slot(key, heap_words)] = _UNSEEN_KEY
    node, count, edge, next_root = 1, 1, 0, 0
    has_probes = len(rules.probe_tables) > 0
    while node < count or next_root < len(roots.ends):
        if node == count or next_root < roots.certain:
            at[count] = -1 - next_root
            count, next_root = count + 1, next_root + 1
            continue
        if IS_COMPILED and node + 2 * _AHEAD < count:
            _look_ahead(space, work, nodes, node)
        start, low, high, listed, damaged = at[node], 0, 0, 0, 0
        if start < 0:
            for number in range(
                roots.ends[-2 - start] if start < -1 else 0, roots.ends[-1 - start]
            ):
                pending[listed] = roots.pointers[number]
                listed += 1
        else:
            row = rows[node] if rows[node] < MAX_ROW else _row_of(space, rules, work, words[start])
            table = tables[2 * row + 1]
            kind, shape = words[table - 1] & _LOW, words[table - 2]
            if kind <= _LAST_THUNK:
                low = start + (2 if kind > _LAST_FUNCTION else 1)
                high = low + (shape & _LOW)
                size = high - start + (shape >> 32)
                if kind > _LAST_CONSTRUCTOR and words[table - 1] >> 32:
                    pending[0], listed = words[start] + (words[table - 1] >> 32), 1
            else:
                low, high, size = _plain_fields(words, start, kind, shape, rules)
                if 0 < size <= len(words) - start:
                    listed = _other_fields(space, rules, work, start, kind, size)
            if listed < 0 or not 0 < size <= len(words) - start or not low <= high <= start + size:
                low, high, size, listed, damaged = 0, 0, 0, max(listed, 0), 1
            if sizes[node]:  # The object is marked as the key of a weak pointer.
                listed = _weak_values(rules, pending, listed, start)
            sizes[node] = size if start < heap_words else 0
        offsets[node] = edge
        for field in range(low - listed, high):
            address = (words[field] if field >= low else pending[field - low + listed]) & ~7
            if has_probes:
                address = _past_probes(space, rules, work, address)
                if address == _HIDDEN:
                    continue
            target = (address - heap_start) >> 3
            if not 0 <= target < heap_words:
                target = locate(space, address, 0)
            if target < 0:
                damaged += 1
                continue
            target_node = numbers[_slot(target, heap_words)]
            if target_node <= 0 or at[target_node] != target:
                if words[target] & 1 and 0 <= words[target] - heap_start < 8 * heap_words:
                    target = (words[target] - heap_start) >> 3  # A forwarding pointer.
                    target_node = numbers[_slot(target, heap_words)]
                row = _row_of(space, rules, work, words[target])
                if (
                    not row
                    or (target_node > 0 and at[target_node] != target)
                    or count + 1 >= len(at)
                ):
                    damaged += 1
                    continue
                if target_node <= 0:
                    is_leaf = words[tables[2 * row + 1] - 1] & _LOW == _LAST_CONSTRUCTOR
                    if target >= heap_words and is_leaf and not target_node:
                        continue
                    at[count], rows[count], sizes[count] = target, min(row, MAX_ROW), -target_node
                    parents[count] = node if target < heap_words else 0
                    target_node = numbers[_slot(target, heap_words)] = count
                    count += 1
            if target < heap_words and edge < len(edges):
                edges[edge] = target_node
                edge += 1
        if next_root <= roots.certain:
            work.results[DAMAGED] += damaged
        node += 1
    offsets[count] = edge
    return count


def _look_ahead(space: Space, work: Work, nodes: Nodes, node: int) -> int:
    """Prefetch what later nodes will need, as tracing mostly waits for memory."""
    words = space.words
    start = nodes.at[node + _AHEAD]
    if 0 <= start - nodes.at[node] < _NEAR:  # The processor foresees reads that are in order.
        return 0
    prefetch(words, nodes.at[node + 2 * _AHEAD] + 2)
    if 0 <= start < space.heap_words:
        for field in range(start + 1, start + 1 + _FIELDS_AHEAD):
            target = (words[field] - space.heap_start) >> 3
            target = target if 0 <= target < space.heap_words else start
            prefetch(words, target)
            prefetch(work.numbers, target >> 1)
    return 0


def _slot(index: int, heap_words: int) -> int:
    """Return an object's place in `Work.numbers`. An object in the heap has two words at least."""
    return index >> 1 if index < heap_words else index - (heap_words >> 1)


def _past_probes(space: Space, rules: GhcTracingRules, work: Work, address: int) -> int:
    """Return the address of the action within any wrappers, or `_HIDDEN` for a probe's node.

    A node's values are weak, so it retains nothing but the nodes around it.
    """
    words = space.words
    for _ in range(_MAX_WRAPPERS):
        start = _probe_object(space, rules, address)
        if start < 0:
            break
        _count_probe_objects(space, rules, work, start)
        if words[locate(space, words[start], 1) - 1] & _LOW > _LAST_FUNCTION:
            return _HIDDEN
        address = words[start + 1] & ~7
    return address


def _probe_object(space: Space, rules: GhcTracingRules, address: int) -> int:
    """Return the index of the node or the wrapper at an address; -1 for anything else."""
    words, tables, start = space.words, rules.probe_tables, (address - space.heap_start) >> 3
    if 0 <= start < space.heap_words and words[start] & 1:
        start = (words[start] - space.heap_start) >> 3  # A forwarding pointer.
    if 0 <= start < space.heap_words - 2 and tables[0] <= words[start] <= tables[len(tables) - 1]:
        for table in tables:
            if words[start] == table and locate(space, table, 1) >= 0:
                return start
    return -1


def _count_probe_objects(space: Space, rules: GhcTracingRules, work: Work, start: int) -> int:
    """Add a wrapper or a node, and the nodes that it leads to, to the probes' words."""
    words = space.words
    while start >= 0 and not work.numbers[_slot(start, space.heap_words)]:
        work.numbers[_slot(start, space.heap_words)] = _HIDDEN
        table = locate(space, words[start], 1)
        work.results[PROBE_WORDS] += 1 + (words[table - 2] & _LOW) + (words[table - 2] >> 32)
        is_wrapper = words[table - 1] & _LOW <= _LAST_FUNCTION
        start = _probe_object(space, rules, words[start + (2 if is_wrapper else 1)])
    return 0


def _row_of(space: Space, rules: GhcTracingRules, work: Work, info: int) -> int:
    """Return the row of an info table, or zero if the word is not that of an object's table."""
    hashed, tables = work.hashed, work.tables
    slot = (info >> 3) & (HASH_SIZE - 1)
    while hashed[slot]:
        if tables[2 * hashed[slot]] == info:
            return hashed[slot]
        slot = (slot + 1) & (HASH_SIZE - 1)
    table = locate(space, info, 1)
    if table < 0 or info & rules.misaligned or 2 * work.results[TABLES] + 4 >= HASH_SIZE:
        return 0
    kind = space.words[table - 1] & _LOW
    if not 0 < kind <= _CONTINUATION or kind == _WHITEHOLE or _is_frame(kind):
        return 0
    row = work.results[TABLES] + 1
    work.results[TABLES], hashed[slot], tables[2 * row], tables[2 * row + 1] = row, row, info, table
    return row


def _is_frame(kind: int) -> bool:
    return (
        _RET_BCO <= kind <= _STOP_FRAME
        or _TREC_CHUNK < kind <= _LAST_STM_FRAME
        or kind == _ANNOTATION
    )


def _plain_fields(
    words: Array, start: int, kind: int, shape: int, rules: GhcTracingRules
) -> tuple[int, int, int]:
    """Return the bounds of an object's run of pointers, and its size."""
    first, second = words[start + 1], words[start + 2]
    low, count, size = 1, 0, 0
    if kind in (_IND, _IND_STATIC, _BLACKHOLE):
        count, size = 1, 2
    elif kind == _SELECTOR:
        low, count, size = 2, 1, 3
    elif kind == _PAP:
        low, count, size = 2, 1, 3 + (first >> 32)
    elif kind in (_AP, _AP_STACK):
        low, count, size = 3, 1, 4 + (second >> 32 if kind == _AP else second)
    elif kind == _BYTES:
        size = 2 + ((first + 7) >> 3)
    elif _BYTES < kind <= _LAST_ARRAY:
        low, count, size = 3, first, 3 + second
    elif _WHITEHOLE < kind < _COMPACT:
        low, count, size = 2, first, 2 + first
    elif kind == _WEAK:  # Its key keeps its value and its finalizer alive.
        count, size = 1, 6
    elif kind == _TSO:
        size = rules.thread_size
    elif kind == _STACK:
        size = _STACK_WORDS + (first & _LOW)
    elif kind == _CONTINUATION:
        size = 4 + words[start + 3]
    elif kind == _TREC_CHUNK:
        count, size = 1, 3 + layout.TRANSACTION_CHUNK_ENTRIES * rules.entry_words
    elif kind == _BCO:
        count, size = 3, words[start + 4] >> 32
    elif kind == _COMPACT:
        size = 10
    else:
        count, size = shape & _LOW, 1 + (shape & _LOW) + (shape >> 32)
    return start + low, start + low + count, size


def _other_fields(
    space: Space, rules: GhcTracingRules, work: Work, start: int, kind: int, size: int
) -> int:
    """List the pointers that only a bitmap or a state tells. Return how many, or -1 for damage."""
    words, pending, listed = space.words, work.pending, 0
    if kind in (_PAP, _AP):
        first = 3 if kind == _PAP else 4
        return _arguments(
            space, rules, pending, 0, words[start + first - 1], start + first, size - first
        )
    if kind in (_AP_STACK, _CONTINUATION):
        return _frames(space, rules, pending, start + 4, start + size)
    if kind == _STACK:
        top = (words[start + _STACK_SP] - space.heap_start) >> 3
        for frame in rules.running:
            if start < frame <= start + size:
                top = frame
        return (
            _frames(space, rules, pending, top, start + size) if start < top <= start + size else -1
        )
    if kind == _TREC_CHUNK:
        for entry in range(min(words[start + 2], layout.TRANSACTION_CHUNK_ENTRIES)):
            for field in range(layout.TRANSACTION_ENTRY_WORDS):
                pending[listed] = words[start + 3 + entry * rules.entry_words + field]
                listed += 1
    elif kind == _TSO:
        pending[0], listed = words[start + 3], 1
        for field in range(start + rules.transaction, start + rules.last_queue + 1):
            if words[field]:  # A thread may have no label.
                pending[listed] = words[field]
                listed += 1
        why = words[start + (rules.why_blocked_byte >> 3)] >> 8 * (rules.why_blocked_byte & 7) & 63
        if _WAITS_ON_OBJECT >> why & 1:
            pending[listed], pending[listed + 1] = words[start + rules.block_info], words[start + 1]
            listed += 2
    return listed


def _by_bitmap(
    words: Array, pending: Array, listed: int, first: int, count: int, bits: int, large: int
) -> int:
    """Add the pointers among some words to `pending`. Return its new length, or -1 for damage.

    The bitmap is `bits` or, if `large` is not negative, the words from that index on.
    """
    if listed < 0 or not 0 <= count <= len(words) - first or large + (count >> 6) >= len(words):
        return -1
    for number in range(count):
        word = words[large + (number >> 6)] if large >= 0 else bits
        if not word >> (number & 63) & 1:
            pending[listed] = words[first + number]
            listed += 1
    return listed


def _relative(space: Space, info: int, word: int) -> int:
    """Return the index of what a table refers to by the lower half of a word."""
    return locate(space, info + _signed_half(word), 0)


def _signed_half(word: int) -> int:
    return ((word & _LOW) ^ 0x80000000) - 0x80000000


def _frame_table(words: Array, table: int, return_address: int) -> tuple[int, int, int]:
    """Return the layout, the type and the SRT's offset of a frame.

    Where instructions are four bytes long, a return address may be in the middle of a word.
    """
    last = words[table - 1]
    if return_address & 4:
        shape = (words[table - 2] >> 32 & _LOW) | _signed_half(last) << 32
        return shape, last >> 32 & _LOW, _signed_half(words[table])
    return words[table - 2], last & _LOW, last >> 32


def _arguments(
    space: Space,
    rules: GhcTracingRules,
    pending: Array,
    listed: int,
    function: int,
    first: int,
    count: int,
) -> int:
    """Add the pointers among a function's arguments to `pending`, as `_by_bitmap` does."""
    words, at = space.words, locate(space, function & ~7, 0)
    if at >= 0 and words[at] & 1:
        at = locate(space, words[at] & ~7, 0)
    table = locate(space, words[at], 1) if at >= 0 else -1
    if table < 0:
        return -1
    kind, pattern = words[table - 1] & _LOW, words[table - 3] & _LOW
    if kind == _BCO:
        return _by_bitmap(words, pending, listed, first, count, 0, at + 6)
    if not _LAST_CONSTRUCTOR < kind <= _LAST_FUNCTION or pattern >= len(rules.patterns):
        return -1
    if pattern == layout.ARG_LARGE:
        bitmap = _relative(space, words[at], words[table - 4])
        return (
            _by_bitmap(words, pending, listed, first, count, 0, bitmap + 1) if bitmap >= 0 else -1
        )
    bits = words[table - 4] >> layout.SMALL_BITMAP_SHIFT if not pattern else rules.patterns[pattern]
    return _by_bitmap(words, pending, listed, first, count, bits, -1)


def _frames(space: Space, rules: GhcTracingRules, pending: Array, frame: int, end: int) -> int:
    """List the pointers in some stack frames. Return how many, or -1 for damage."""
    words, listed = space.words, 0
    while frame < end and listed >= 0:
        table = locate(space, words[frame], 1)
        if table < 0 or words[frame] & rules.misaligned:
            return -1
        shape, kind, srt = _frame_table(words, table, words[frame])
        if not _is_frame(kind):
            return -1
        if kind == _RET_FUN:
            size = 2 + words[frame + 1]
            pending[listed] = words[frame + 2]
            listed = _arguments(
                space, rules, pending, listed + 1, words[frame + 2], frame + 3, size - 2
            )
        elif kind == _RET_BCO:
            code = locate(space, words[frame + 1] & ~7, 0)
            size = 1 + words[code + 5]
            pending[listed] = words[frame + 1]
            listed = (
                _by_bitmap(words, pending, listed + 1, frame + 2, size - 1, 0, code + 6)
                if code >= 0
                else -1
            )
        elif kind == _RET_BIG:
            bitmap = _relative(space, words[frame], shape)
            size = words[bitmap] if bitmap >= 0 else 0
            listed = (
                _by_bitmap(words, pending, listed, frame + 1, size, 0, bitmap + 1)
                if bitmap >= 0
                else -1
            )
        else:
            size = shape & 63
            listed = _by_bitmap(words, pending, listed, frame + 1, size, shape >> 6, -1)
        if listed >= 0 and kind != _RET_FUN and srt:
            pending[listed] = words[frame] + srt
            listed += 1
        frame += 1 + size
    return listed if frame == end else -1


def _weak_values(rules: GhcTracingRules, pending: Array, listed: int, key: int) -> int:
    """Add what a key of weak pointers keeps alive to `pending`, and return its new length."""
    keys = rules.weak_keys
    low, high = 0, len(keys)
    while low < high:
        if keys[(low + high) >> 1] < key:
            low = ((low + high) >> 1) + 1
        else:
            high = (low + high) >> 1
    while low < len(keys) and keys[low] == key:
        pending[listed] = rules.weak_values[low]
        listed, low = listed + 1, low + 1
    return listed


def survey_pinned(
    space: Space, nodes: Nodes, count: int, row: int, live: Array, totals: Array
) -> int:
    """Add up the live words of each block of small pinned objects.

    `totals` gets the number of those blocks that are mostly dead, and their live words. The result
    is a node in one of them.
    """
    example = 0
    for is_counting in range(2):
        for node in range(1, count):
            start = nodes.at[node]
            if nodes.rows[node] != row or not nodes.sizes[node]:
                continue
            block = start >> 9
            descriptor = (start & ~0x1FFFF) | (block & 0xFF) << 3
            flags, blocks = space.words[descriptor + 5] >> 48, space.words[descriptor + 6] & _LOW
            if not flags & layout.BLOCK_PINNED or blocks != 1:
                continue
            if not is_counting:
                live[block] += nodes.sizes[node]
            elif 0 < 4 * live[block] < 512:
                totals[0] += 1
                totals[1] += live[block]
                live[block] = 0
                if totals[0] <= 100:  # The first few may be the runtime's own.
                    example = node
    return example

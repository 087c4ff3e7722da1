"""The pointers of heap objects, and the comparison of two looks, on made-up data."""

import pytest

from gdb_ext.haskell.hangs.referrers import objects_from
from gdb_ext.haskell.rts.layout import ClosureType
from gdb_ext.model.thread_progress import Progress, progress_between
from gdb_ext.model.threads import ThreadState
from tests.support.fake_heap import FakeHeap

# Each kind's layout word, and its payload. "x" is a pointer, and "-" only looks like one.
SHAPES = [
    (ClosureType.CONSTR, 1 | 1 << 32, ["x", "-"]),
    (ClosureType.THUNK, 1, ["-", "x"]),
    (ClosureType.MVAR_DIRTY, 3, ["-", "-", "x"]),
    (ClosureType.TVAR, 2, ["x", "-"]),
    (ClosureType.PAP, 0, [1 << 32, 7, "x", "-"]),
    (ClosureType.AP, 0, ["-", 1 << 32, 7, "x", "-"]),
    (ClosureType.MUT_ARR_PTRS_CLEAN, 0, [1, "-", "x", "-"]),
    (ClosureType.SMALL_MUT_ARR_PTRS_CLEAN, 0, [1, "x", "-"]),
]


@pytest.mark.parametrize(("kind", "layout", "payload"), SHAPES)
def test_only_an_objects_pointers_are_followed(kind, layout, payload):
    fake = FakeHeap()
    leaves = {name: fake.add(fake.code(ClosureType.CONSTR), 0) for name in "x-"}
    root = fake.add(fake.code(kind, layout), *(leaves.get(word, word) for word in payload))
    assert [address for address, _ in objects_from(fake.heap(), [root], 9)] == [root, leaves["x"]]


def test_a_cycle_and_a_huge_array_end():
    fake = FakeHeap()
    array = fake.add(fake.code(ClosureType.SMALL_MUT_ARR_PTRS_CLEAN), 1 << 60, *[0] * 20)
    fake.set(array + 16, array)
    assert [address for address, _ in objects_from(fake.heap(), [array], 9)] == [array]


def test_progress():
    waits, runs = ThreadState.MVAR, ThreadState.RUNNING
    earlier = {1: (5, waits), 2: (5, waits), 3: (5, runs), 4: (5, waits), 6: (None, waits)}
    later = {1: (6, waits), 2: (5, waits), 3: (5, runs), 5: (0, waits), 6: (None, waits)}
    found = progress_between(earlier, later)
    assert [found[thread] for thread in range(1, 7)] == [
        *(Progress.RAN, Progress.STILL, Progress.SPINNING),
        *(Progress.ENDED, Progress.NEW, Progress.UNKNOWN),
    ]

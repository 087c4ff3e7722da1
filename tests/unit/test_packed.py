"""A packed list against a plain one."""

import random

import pytest

from gdb_ext.packed import BLOCK, PackedAddresses, PackedList
from gdb_ext.render.folding import fold


def packed(kind, items, step):
    column = kind([])
    for start in range(0, len(items), step):
        column.tail += items[start : start + step]
        column.pack()
    return column


@pytest.mark.parametrize("kind", [PackedList, PackedAddresses])
@pytest.mark.parametrize("count", [0, 1, BLOCK, BLOCK + 1, 6 * BLOCK + 77])
def test_it_reads_as_a_list_does(kind, count):
    chance = random.Random(count)
    items = [chance.choice([0, 8, 1 << 63, chance.getrandbits(48)]) for _ in range(count)]
    column = packed(kind, items, 5000)
    assert (len(column), list(column)) == (count, items)
    assert column.key() == packed(kind, items, 40_000).key() != packed(kind, [*items, 1], 99).key()
    for _ in range(20 if count else 0):
        first, second = chance.randrange(-count, count), chance.randrange(-count, count + 9)
        assert (column[first], column[first:second]) == (items[first], items[first:second])
    with pytest.raises(IndexError):
        column[count]


def test_it_folds_as_a_list_does():
    items = [*"start", *"abc" * BLOCK, *"end", *"z" * (2 * BLOCK)]
    found = list(fold(packed(PackedList, items, 999)))
    assert found == list(fold(items))
    assert [repeat.times for repeat in found if repeat.times > 1] == [BLOCK, 2 * BLOCK]

"""The columns, the cache and the range map, on made-up data."""

import os
import random

from gdb_ext.index import cache
from gdb_ext.index.c_code import RangeMap
from gdb_ext.index.columns import ColumnReader, TablesBuilder


def test_tables_come_back_as_they_were_stored():
    generator, builder = random.Random(1), TablesBuilder()
    numbers = [generator.randrange(-(1 << 63), 1 << 63) for _ in range(100)]
    strings = ["", "λ", "a\0b", "not UTF-8: \udcff", "λ"]
    builder.add_numbers("empty", [])
    builder.add_numbers("numbers", numbers)
    builder.add_numbers("strings", builder.intern(strings))
    tables = ColumnReader(builder.to_bytes({"path": "\udcff"}))
    assert tables.header == {"path": "\udcff"}
    assert (list(tables.column("empty")), list(tables.column("numbers"))) == ([], numbers)
    assert [tables.string(number) for number in tables.column("strings")] == strings


def test_cache_is_bounded_and_drops_the_least_recently_used(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(cache, "MAX_BYTES", 3500)
    for age, name in enumerate("abc"):
        assert cache.store(name, bytes(1000))
        os.utime(cache.path_of(name), (age, age))
    assert cache.load("a") == bytes(1000)
    assert cache.store("d", bytes(1000))
    assert sorted(os.listdir(cache.directory())) == ["a", "c", "d"]


def test_a_range_map_gives_the_last_range_that_covers_an_address():
    chance = random.Random(3)
    for _ in range(200):
        starts = chance.choices(range(30), k=chance.randrange(8))
        ranges = [(start, start + chance.randrange(1, 12), n) for n, start in enumerate(starts)]
        owners = RangeMap(ranges)
        for address in range(45):
            covering = [n for start, end, n in ranges if start <= address < end]
            assert owners.at(address) == max(covering, default=None)

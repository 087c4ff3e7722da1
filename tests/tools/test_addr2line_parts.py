"""A few addresses are answered from the parts that hold them, as the whole index would."""

import random

import pytest

from gdb_ext.binary.dwarf_units import listed_ranges
from gdb_ext.binary.elf import Elf
from gdb_ext.haskell.indexer.code_symbols import CodeSymbols
from gdb_ext.haskell.indexer.unit_headers import haskell_units
from tests.support.alex import WAYS, build_alex
from tests.support.building import haskell
from tests.support.debugging import inspect
from tests.support.indexes import indexed


def ask(binary, addresses, cache, *flags):
    done = inspect(
        "addr2line", "-afi", *flags, "-e", binary, *map(hex, addresses), XDG_CACHE_HOME=cache
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def modules(binary):
    elf = Elf(str(binary))
    ranges = listed_ranges(elf)
    return [range(*bounds) for unit in haskell_units(elf, print) for bounds in ranges[unit.offset]]


@pytest.mark.parametrize(("series", "flags"), WAYS)
def test_some_modules_give_the_answers_of_all(series, flags, tmp_path, own_cache):
    binary, chance = build_alex(series, flags).binary, random.Random(3)
    indexed(binary)
    for number, code in enumerate(chance.sample(modules(binary), 4)):
        addresses, cache = chance.choices(code, k=200), tmp_path / str(number)
        options = ["--compiler-names"] * (number % 2)
        expected = ask(binary, addresses, own_cache.parent, *options)
        assert ask(binary, addresses, cache, *options) == expected
        assert len(list(cache.glob("*/*.part"))) == 1


def test_folded_code_is_noticed():
    flags = "-g -O1 -split-sections -optl-fuse-ld=gold -optl-Wl,--icf=all"
    assert CodeSymbols(Elf(str(haskell("twins", "9.6", flags).binary))).sharers
    assert not CodeSymbols(Elf(str(build_alex("9.6", "-O0").binary))).sharers

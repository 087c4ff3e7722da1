"""The first question about a binary is answered from some modules, as all of them would."""

import random

import pytest

from gdb_ext.binary.elf import Elf
from gdb_ext.haskell.indexer.excerpt import code_of
from gdb_ext.haskell.indexer.folded_code import has_folded_code
from gdb_ext.haskell.indexer.unit_headers import haskell_units
from tests.support.alex import WAYS, build_alex
from tests.support.building import haskell
from tests.support.debugging import inspect


def ask(binary, addresses, cache, *flags):
    done = inspect(
        "addr2line", "-afi", *flags, "-e", binary, *map(hex, addresses), XDG_CACHE_HOME=cache
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def is_indexed(cache):
    return any(cache.glob("*/*.index"))


def modules(binary):
    return sorted(filter(None, map(code_of, haskell_units(Elf(str(binary)), print))), key=len)


@pytest.mark.parametrize(("series", "flags"), WAYS)
def test_some_modules_give_the_answers_of_all(series, flags, tmp_path):
    binary, chance = build_alex(series, flags).binary, random.Random(3)
    whole = tmp_path / "whole"
    ask(binary, [0], whole)
    assert is_indexed(whole)
    excerpts = 0
    for number, code in enumerate(chance.sample(modules(binary), 6)):
        addresses, cache = chance.choices(code, k=200), tmp_path / str(number)
        options = ["--compiler-names"] * (number % 2)
        assert ask(binary, addresses, cache, *options) == ask(binary, addresses, whole, *options)
        excerpts += not is_indexed(cache)
    assert excerpts >= 3


def test_a_second_question_caches_the_whole_index(tmp_path):
    binary = build_alex("9.6", "-O0").binary
    code = modules(binary)[5]
    address = [code[len(code) // 2]]
    first = ask(binary, address, tmp_path)
    assert not is_indexed(tmp_path)
    assert ask(binary, address, tmp_path) == first
    assert is_indexed(tmp_path)


def test_folded_code_is_noticed():
    flags = "-g -O1 -split-sections -optl-fuse-ld=gold -optl-Wl,--icf=all"
    assert has_folded_code(Elf(str(haskell("twins", "9.6", flags).binary)))
    assert not has_folded_code(Elf(str(build_alex("9.6", "-O0").binary)))

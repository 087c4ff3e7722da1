"""The copies that GHC made of each function, and the hot ones that it left overloaded."""

import json
import re
import sys

import pytest

from gdb_ext.binary.elf import Elf
from gdb_ext.haskell.profiling.specialisation_advice import is_overloaded
from gdb_ext.targets.images import open_image
from tests.support.building import haskell, run
from tests.support.debugging import inspect


def program(flags="-g -O1", series="9.6"):
    return haskell("specialise", series, flags)


def copies(built, *options):
    records = json.loads(inspect("specialisations", "--json", built.binary, *options).stdout)
    return {record["function"]: record["copies"] for record in records}


def kinds(found):
    return {(copy["kind"], copy["module"]) for copy in found}


def advice(built, iterations=4_000_000):
    done = inspect("profile", "-r", 300, "--", built.binary, iterations)
    assert done.returncode == 0
    assert "Score.score" in done.stderr
    return done.stderr.partition("passed class dictionaries at run time:\n")[2]


@pytest.mark.parametrize("series", ["9.0", "9.6", "9.10"])
def test_copies_are_listed_under_their_source_function(series):
    built = program("-g -O1 -DCURED", series)
    found = copies(built)
    assert kinds(found["Score.gcd'"]) == {("worker", "Score"), ("wrapper", "Score")}
    assert kinds(found["Score.score"]) >= {("original", "Score"), ("specialised worker", "Main")}
    assert {copy["kind"] for copy in found["Score.mean"]} == {
        *("worker", "wrapper", "specialised worker", "specialised wrapper")
    }
    lines = {copy["line"] for copy in found["Score.score"] if copy["kind"] != "unnamed"}
    assert lines == {built.line("score")}


def test_a_size_covers_the_copy_and_its_closures():
    built = program()
    found = copies(built)
    elf = Elf(str(built.binary))
    (worker,) = found["Score.hidden"]
    address, size = elf.symbol("Score_zdwhidden_info")
    assert (worker["address"], worker["size"]) == (address, pytest.approx(size, abs=32))
    assert found["Score.score"][0]["size"] > 1.5 * elf.symbol("Score_score_info")[1]


def test_the_listing_its_filters_and_the_other_spelling():
    built = program("-g -O1 -DCURED")
    heading, *rows = inspect("specializations", built.binary, "Score.sc").stdout.splitlines()
    assert heading == "Score.score"
    assert re.fullmatch(
        rf" +specialised worker +\d+ bytes +\$w\$sscore in Main at {built.at('score')}", rows[0]
    )
    assert set(copies(program())) - set(copies(program(), "--copied")) >= {"Score.score"}
    assert "GHC.Base.map" in copies(built, "--libraries")


def test_without_debug_data_a_copy_is_matched_by_name_and_marked(tmp_path):
    run(["strip", "-g", program("-g -O1 -DCURED").binary, "-o", tmp_path / "main"])
    done = inspect("specialisations", tmp_path / "main", "score")
    assert re.match(r"Score\.score\n.*\$w\$sscore in Main \[matched by name\]\n", done.stdout)
    assert "without -g" in done.stderr


def test_files_that_cannot_be_listed(tmp_path):
    run(["strip", program().binary, "-o", tmp_path / "stripped"])
    for path, message in (
        (__file__, "is not an ELF file"),
        (sys.executable, "was not built by GHC"),
        (tmp_path / "stripped", "use an unstripped build"),
    ):
        done = inspect("specialisations", path)
        assert (done.returncode, done.stdout) == (1, "")
        assert message in done.stderr


@pytest.mark.parametrize("flags", ["-g -O0", "-g -O1"])
def test_the_profile_points_at_the_overloaded_function(flags):
    built = program(flags)
    function, dictionaries, caller, cure = advice(built).splitlines()
    assert function.endswith("%  Score.score")
    assert "Integral Int" in dictionaries
    assert "MonadState" in dictionaries
    assert caller.endswith(f"Main.rank at {built.at('rank')}")
    assert "{-# INLINABLE score #-}" in cure


@pytest.mark.parametrize(
    ("function", "dictionary", "expected"),
    [
        ("Score.score", "Monad", True),
        ("Score.gcd'", "Integral Int", False),
        ("Elsewhere.f", "Integral Int", True),
        ("Elsewhere.f", "Eq", False),
    ],
)
def test_holding_a_dictionary_is_not_being_passed_one(function, dictionary, expected, own_cache):
    image = open_image(str(program().binary), print)
    assert is_overloaded(function, [dictionary], [image]) == expected


def test_the_pragma_ends_the_advice():
    assert advice(program("-g -O1 -DCURED"), iterations=100_000_000) == ""

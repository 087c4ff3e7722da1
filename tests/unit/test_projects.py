"""Reading `.cabal` files, choosing targets, and following a line through an edit."""

import random

import pytest

from gdb_ext.haskell.projects import targets
from gdb_ext.haskell.projects.packages import components_in
from gdb_ext.haskell.recorder.command_line import DEBUG_MARK, CommandLine, for_debugging
from gdb_ext.index.moved_lines import new_line

LAYOUT = """\
cabal-version: 3.0
Name:   shop
description:
  library
  executable not-one

common base
  hs-source-dirs: common
common more
  import: base
  build-depends:
    , base >=4 && <5
    , shop:{inner, other}

library inner
  exposed-modules: Inner

-- executable commented
Library
  import: more
  if flag(fast) && !os(windows)
    hs-source-dirs: "fast code"
  else
    hs-source-dirs: slow
  exposed-modules: Shop,
    -- Hidden
    Shop.Cart

executable shop -- the program
  main-is: ./Main.hs
  build-depends: shop ^>= { 1.0, 2.0 }, text
executable off
  buildable: False
test-suite shop
  main-is: Spec.hs
"""
BRACES = """\
name: shop
common base { hs-source-dirs: common }
common more {
import: base
build-depends: base, shop:{inner, other}
}
library inner
{
  exposed-modules: Inner
}
library {
  import: more
  if flag(fast) {
    hs-source-dirs: "fast code"
  } else {
    hs-source-dirs: slow
  }
  exposed-modules: Shop Shop.Cart
}
executable shop {
  main-is: Main.hs
  build-depends: shop, text
}
test-suite shop { main-is: Spec.hs }
"""


def read(tmp_path, text):
    (tmp_path / "shop.cabal").write_bytes(text.encode())
    return components_in(str(tmp_path / "shop.cabal"))


@pytest.mark.parametrize("text", [LAYOUT, "\ufeff" + LAYOUT.replace("\n", "\r\n"), BRACES])
def test_components(text, tmp_path):
    inner, library, program, suite = read(tmp_path, text)
    assert [part.target for part in (inner, library, program, suite)] == [
        *("shop:lib:inner", "shop:lib:shop", "shop:exe:shop", "shop:test:shop")
    ]
    folders = sorted(path.removeprefix(f"{tmp_path}/") for path in library.source_folders)
    assert folders == ["common", "fast code", "slow"]
    assert library.exposed_modules == ("Shop", "Shop.Cart")
    assert library.dependencies == {"base", "inner", "other"}
    assert {"shop", "text"} <= program.dependencies
    assert program.lists(f"{tmp_path}/Main.hs") and not suite.lists(f"{tmp_path}/Main.hs")


def test_targets(tmp_path):
    components = inner, library, program, suite = read(tmp_path, LAYOUT)
    for name in ("exe:shop", "shop:exe:shop", "executable:shop", "shop:exes", "exe"):
        assert targets.named(components, name) == [program]
    assert targets.named(components, "shop") == [library, program, suite]
    assert targets.named([program, suite], "tests") == [suite]
    assert targets.named(components, "bench:shop") == []
    assert targets.owning(components, f"{tmp_path}/slow/Shop/Cart.hs") == [library]
    assert targets.programs_with(components, [inner]) == [program]


def test_what_is_meant_for_the_store():
    hashed = ["-this-unit-id", f"text-2.0-{'a1' * 32}"]
    assert CommandLine(hashed).is_for_store("/home")
    assert CommandLine([]).is_for_store("/shop/dist-newstyle/tmp/src-4211/alex-3.4.0")
    assert not CommandLine([*hashed, DEBUG_MARK]).is_for_store("/home")
    assert not CommandLine(["-this-unit-id", "shop-1-inplace"]).is_for_store("/tmp/src/shop")
    assert not CommandLine(for_debugging(["-O2", "+RTS", "-A8m"])).is_optimised


@pytest.mark.parametrize("seed", range(40))
def test_a_line_is_followed_through_edits(seed):
    chance = random.Random(seed)
    before = [f"value{number} = {chance.random()}" for number in range(30)]
    after = list(before)
    for _ in range(5):
        after.insert(chance.randrange(len(after)), chance.choice(["", "  where", "-- why"]))
    after.insert(chance.randrange(len(after)), after.pop(chance.randrange(len(after))))
    for number, text in enumerate(before, start=1):
        assert after[new_line(before, after, number) - 1] == text


def test_a_changed_line_stays_and_a_deleted_one_goes():
    before = ["main = do", "  print (total 2)", "  print 'x'", "end"]
    assert new_line(before, ["", "main = do", "  log", "  print (total 3)", "end"], 2) == 4
    assert new_line(before, ["main = do", "  print (total 2)", "end"], 3) is None


def test_equal_lines_are_told_apart_by_those_before_them():
    first, second = ["f x =", "  x + 1", ""], ["g x =", "  x + 1", ""]
    assert [new_line(first + second, second + first, line) for line in (2, 5)] == [5, 2]

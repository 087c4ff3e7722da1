"""Source names in `break`, `list` and completion."""

import re
import shutil

import pytest

from tests.support.building import PROGRAMS, ghc_command, haskell, run
from tests.support.debugging import debug, fast_frames, frames, names, session
from tests.support.matrix import every_ghc, every_level, flags

pytestmark = pytest.mark.gdb

NAMES = {
    "Shop.Cart.total'": ("Shop.Cart.total'", "total"),
    "Shop.Cart.<+>": ("Shop.Cart.<+>", "operator"),
    "<+>": ("Shop.Cart.<+>", "operator"),
    "Shop.Cart.total'.go": ("Shop.Cart.total'.go", "go"),
    "go": ("Shop.Cart.total'.go", "go"),
    "prüfe": ("Shop.Cart.prüfe", "prüfe"),
    "Shop.Cart.f1": ("Shop.Cart.f1", "f1"),
    "Shop.Cart.price": ("Shop.Cart.(Priced Item).price", "price"),
    "Shop.Cart.(Priced Item).price": ("Shop.Cart.(Priced Item).price", "price"),
    "Main.main": ("Main.main", "main"),
}


@every_ghc
@every_level
def test_break_by_name(series, level):
    shop = haskell("shop", series, flags(level))
    outputs = debug(shop, *(step for name in NAMES for step in (f"tbreak {name}", "run", "bt 1")))
    for (name, mark), output in zip(NAMES.values(), outputs[2::3], strict=True):
        (frame,) = frames(output)
        assert frame.name == name
        # The first instruction may belong to the body's first line.
        assert 0 <= int(frame.place.rpartition(":")[2]) - shop.line(mark) <= 2


def test_list_and_completion():
    shop = haskell("shop")
    listing, completions, c_main = debug(
        shop, "list Shop.Cart.total'", "complete break Shop.Cart.t", "break main"
    )
    assert f"{shop.line('total')}\ttotal' items =" in listing
    assert completions.splitlines() == ["break Shop.Cart.total'", "break Shop.Cart.total'.go"]
    assert ".c, line" in c_main


@pytest.mark.parametrize("level", ["-O0", "-O1"])
def test_names_without_the_source(level, tmp_path):
    shutil.copytree(PROGRAMS / "shop", tmp_path, dirs_exist_ok=True)
    run(
        ghc_command(tmp_path, "9.6", flags(level)),
        tmp_path,
        env={"LC_ALL": "C.UTF-8", "PATH": "/usr/bin"},
    )
    (tmp_path / "Shop/Cart.hs").unlink()
    *_, trace, info = debug(tmp_path / "main", "break prüfe", "run", "bt", "hs info")
    assert {"Shop.Cart.prüfe", "Shop.Cart.<+>", "Shop.Cart.total'"} <= set(names(frames(trace)))
    assert re.search(r"sources: +.*Cart.hs: missing or changed since the build", info)


def test_edited_source_gives_no_wrong_names(tmp_path):
    shutil.copytree(PROGRAMS / "shop", tmp_path, dirs_exist_ok=True)
    run(ghc_command(tmp_path, "9.6", "-g"), tmp_path, env={"LC_ALL": "C.UTF-8", "PATH": "/usr/bin"})
    source = tmp_path / "Shop/Cart.hs"
    source.write_text("\n" * 6 + source.read_text())
    *_, trace = debug(tmp_path / "main", "break prüfe", "run", "bt")
    found = [name for name in names(frames(trace)) if name.startswith("Shop.")]
    assert found[:3] == ["Shop.Cart.prüfe", "Shop.Cart.price", "Shop.Cart.<+>"]


@every_ghc
def test_without_debug_data(series):
    program = haskell("shop", series, "-O1")
    start, (_, _, native, fast) = session(program, "break Shop.Cart.prüfe", "run", "bt", "hs bt")
    assert start == (
        "fun-gdb: main: no Haskell debug data, so frames have names but no lines; "
        "build with `ghc -g`"
    )
    found = names(frames(native))
    assert found[:3] == ["Shop.Cart.prüfe", "Shop.Cart.price", "Shop.Cart.<+>"]
    assert found[-1] == "main"
    assert "??" not in native
    assert names(fast_frames(fast)) == found

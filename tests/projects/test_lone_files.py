"""`fun-debug` on a file that is in no project, `--call`, and `hs rebuild`."""

import json
import re

import pytest

from tests.support.building import GHC_SERIES
from tests.support.projects import Workplace, fingerprint

pytestmark = pytest.mark.gdb

SHOP = """\
module Main (main) where

import Prices (price)

total :: Int -> Int
total count =
  count * price count

main :: IO ()
main = do
  putStrLn "open"
  print (total 2)
  print (total 30)
"""
PRICES = "module Prices where\nprice :: Int -> Int\nprice count = if count > 10 then 4 else 5\n"


def shop(tmp_path, text=SHOP):
    folder = tmp_path / "a shop"
    folder.mkdir()
    (folder / "Shop.hs").write_bytes(text.encode())
    (folder / "Prices.hs").write_text(PRICES)
    return folder


def edit(script):
    return f"shell sed -i '{script}' Shop.hs"


@pytest.mark.parametrize("series", GHC_SERIES)
def test_rebuilding_keeps_what_the_user_has_set(series, tmp_path):
    folder = shop(tmp_path)
    typed = {
        "set": "hs break 7 if count > 10",
        "print": 'dprintf 11,"opening\\n"',
        "doomed": "tbreak 13",
        "run": "run",
        "on": "continue",
        "display": "display count",
        "same": "hs rebuild",
        "break it": edit("5i oops ="),
        "error": "hs rebuild",
        "still": "hs eval count + 1",
        "unlink it": edit('5c foreign import ccall "nowhere" nowhere :: IO ()'),
        "use it": edit("$a \\  nowhere"),
        "link error": "hs rebuild",
        "alive": "bt 1",
        "mend it": edit("$d; s/count \\* price/1 + &/; s/total 2/total 20/; /total 30/d"),
        "rebuild": "hs rebuild",
        "again": "run",
        "end": "continue",
    }
    _, *outputs = Workplace(tmp_path, series).debug(folder, ["Shop.hs"], *typed.values())
    said = dict(zip(typed, outputs, strict=True))
    assert "Main.total (count=30)" in said["on"]
    assert said["same"].endswith("The program is up to date.\n")
    assert re.search(r"Shop.hs:\d+:\d+: error", said["error"])
    assert said["still"] == "31\n"
    assert "nowhere" in said["link error"] and "nothing has changed" in said["link error"]
    assert "Main.total (count=30)" in said["alive"]
    assert "Shop.hs:7 is now line 8" in said["rebuild"]
    assert said["again"].count("opening\n") == 1
    assert "Main.total (count=20)" in said["again"]
    assert "8\t  1 + count * price count\n" in said["again"]
    assert ": count = 20\n" in said["again"]
    assert "open\n81\n" in said["end"]
    assert sorted(path.name for path in folder.iterdir()) == ["Prices.hs", "Shop.hs"]


SHAPES = {
    "plain": SHOP,
    "as saved on Windows": "\ufeff" + SHOP.replace("\n  ", "\n\t").replace("\n", "\r\n"),
    "no header": "{-# LANGUAGE CPP #-}\n#if 1\n" + SHOP.partition("\n\n")[2] + "#endif\n",
    "braces": "module Main (\n main) where {\nimport Prices;\n\ntotal :: Int -> Int;\n"
    "total count =\n  count * price count;\nmain = print 1 }\n",
}


@pytest.mark.once
@pytest.mark.parametrize("shape", SHAPES)
def test_a_call_sees_what_a_module_does_not_export(shape, tmp_path):
    folder = shop(tmp_path, SHAPES[shape])
    before = fingerprint(folder)
    start, end = Workplace(tmp_path, "9.6").debug(
        tmp_path, ["--call", "total (price 1)", folder / "Shop.hs", "-b", "7"], "continue"
    )
    assert "Main.total (count=" in start and "count * price count" in start
    assert "25\n" in end
    assert fingerprint(folder) == before


@pytest.mark.once
def test_a_calls_result_is_shown_as_in_ghci(tmp_path):
    place, folder = Workplace(tmp_path, "9.6"), shop(tmp_path)
    results = {
        "2 ^ 70": "1180591620717411303424\n",
        'putStrLn "it\'s"': "it's\n",
        "return (price 1) :: IO Int": "5\n",
        "price <$ print 1": "1\n",
    }
    for expression, expected in results.items():
        done = place.output(folder, "fun-debug", "--json", "--call", expression, "Prices.hs")
        assert place.output(folder, json.loads(done)["program"]) == expected
    done = place.run(folder, "fun-debug", "--call", "price True", "Prices.hs")
    assert "Couldn't match" in done.stdout
    assert done.stdout.endswith("fun-debug: the expression does not compile\n")


@pytest.mark.once
@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "there is no cabal or Stack project in "),
        (["Gone.hs"], "there is no file Gone.hs"),
        (["Shop.hs", "--with", "text"], "--with needs a cabal or Stack target"),
        (["Shop.hs", "--stack"], "there is no stack project in "),
        (["Shop.hs", "--fast"], "unknown argument --fast; the program's own go after --"),
        (["Prices.hs"], "Prices.hs has no main; give an expression with --call"),
    ],
)
def test_a_mistake_gets_one_line(words, cause, tmp_path):
    done = Workplace(tmp_path).run(shop(tmp_path), "fun-debug", *words)
    assert (done.returncode, done.stdout.count("\n")) == (1, 1)
    assert done.stdout.startswith(f"fun-debug: {cause}")


def test_input_from_a_file_and_a_mistaken_breakpoint(tmp_path):
    place = Workplace(tmp_path, "9.6")
    folder = shop(tmp_path, "main :: IO ()\nmain = interact reverse\n")
    (folder / "it's $1").write_text("diaper")
    start, _, end = place.debug(folder, ["Shop.hs", "--input", "it's $1", "-b", "mian"], "", "run")
    assert 'Function "mian" not defined' in start and "was not started" in start
    assert "repaid" in end and "repaid" not in start


def test_input_from_a_file_keeps_the_arguments(tmp_path):
    folder = shop(tmp_path, "import System.Environment\nmain = getArgs >>= print >> interact id\n")
    (folder / "in").write_text("typed\n")
    words = ["Shop.hs", "--input", "in", "--", "a b", "$x"]
    _, end = Workplace(tmp_path, "9.6").debug(folder, words, "run")
    assert '["a b","$x"]\ntyped\n' in end

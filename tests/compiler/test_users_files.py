"""`fun-ghc` touches no file of the user's, and what they ask GHC for comes out as with ghc."""

import re
import stat
import subprocess

import pytest

from tests.compiler.compiling import variables_in, write
from tests.support.building import fun_ghc, run, toolchain, without_notice
from tests.support.debugging import environment, inspect
from tests.support.matrix import every_ghc

MODULE = """\
module Shop.Cart where
double :: Int -> Int
double amount = amount * 2
"""
SPLICE = "$([d| three = 3 :: Int |])\n"
_UNIQUE = re.compile(r"_[a-z][0-9A-Za-z]{2,}\b|^\d{4}-\d\d-\d\d .*| +", re.MULTILINE)


def files_in(folder):
    return {str(path.relative_to(folder)): path for path in folder.rglob("*") if path.is_file()}


def compile_with_both(tmp_path, series, files, arguments):
    """For ghc and then fun-ghc: what it printed, the names of the files, and the dumps' text."""
    outcomes = []
    for name, compiler in (("a", [toolchain(f"ghc-{series}"), "-g3"]), ("b", fun_ghc(series))):
        for path, text in files.items():
            write(tmp_path / name, path, text)
        done = subprocess.run(
            [*compiler, "-O", *arguments],
            cwd=tmp_path / name,
            capture_output=True,
            text=True,
            env=environment(),
        )
        made = files_in(tmp_path / name)
        texts = {"stdout": done.stdout, "stderr": without_notice(done.stderr)}
        texts |= {key: made[key].read_text() for key in made if re.search(r"dump-[^h]|\.th\.", key)}
        texts = {key: _UNIQUE.sub("", text) for key, text in texts.items()}
        outcomes.append((done.returncode, sorted(made), texts))
    return outcomes


REQUESTS = {
    "printed": ("", "-c -ddump-simpl -dsuppress-all", "TidyCore"),
    "in-a-folder": ("", "-dumpdir dumps -ddump-hi -ddump-prep -ddump-to-file", "dump-prep"),
    "pragma": ("-ddump-splices -ddump-stg-final", "", "Splicing"),
    "pragma-to-file": ("-ddump-simpl -ddump-to-file -dumpdir mine", "", "mine/"),
    "declarations": ("", "-dth-dec-file", ".th.hs"),
    "hie": ("", "-fwrite-ide-info -hiedir hie -ddump-splices", "hie/Shop/Cart.hie"),
    "hie-pragma": ("-fwrite-ide-info", "-keep-s-files", "Shop/Cart.hie"),
    "own-preprocessor": ("-F -pgmF COPY -optF unused", "", "Shop/Cart.o"),
}


@every_ghc
@pytest.mark.parametrize("request_name", REQUESTS)
def test_what_is_asked_for_comes_out_as_with_ghc(tmp_path, series, request_name):
    pragma, flags, sign = REQUESTS[request_name]
    source = f"{{-# OPTIONS_GHC {pragma} #-}}\n{{-# LANGUAGE TemplateHaskell #-}}\n{MODULE}{SPLICE}"
    if request_name == "own-preprocessor":
        script = tmp_path / "copy"
        script.write_text('#!/bin/sh\n{ echo "{-# LINE 1 \\"$1\\" #-}"; cat "$2"; } >"$3"\n')
        script.chmod(0o755)
        source = source.replace("COPY", str(script))
    arguments = [*flags.split(), "Shop/Cart.hs"]
    theirs, ours = compile_with_both(tmp_path, series, {"Shop/Cart.hs": source}, arguments)
    assert theirs[0] == 0 and sign in repr(theirs)
    assert ours == theirs
    assert all(path.stat().st_size for path in (tmp_path / "b").rglob("*.hie"))
    assert "amount" in variables_in(tmp_path / "b/Shop/Cart.o")


def test_a_response_file_and_an_error_in_a_later_module(tmp_path):
    files = {
        "Shop/Cart.hs": MODULE,
        "Broken.hs": "module Broken where\nimport Shop.Cart\nwrong = double 'x'\n",
        "flags": "-ddump-simpl\n-ddump-to-file\n-fwrite-ide-info\n",
    }
    theirs, ours = compile_with_both(tmp_path, "9.6", files, ["@flags", "Broken.hs"])
    assert theirs[0] == 1 and "Shop/Cart.dump-simpl" in theirs[1]
    assert ours == theirs
    assert "amount" in variables_in(tmp_path / "b/Shop/Cart.o")


@every_ghc
@pytest.mark.parametrize("mode", ["-c", "--make"])
def test_dumps_beside_a_source_with_an_absolute_path_are_left_alone(tmp_path, series, mode):
    folder = tmp_path / "project"
    write(folder, "Shop/Cart.hs", MODULE)
    notes = ("Shop/Cart.dump-simpl", "Shop/Cart.dump-hi", "Shop/notes/keep.dump-prep")
    for name in notes:
        write(folder, name, "my notes")
    temporary = tmp_path / "scratch é"
    temporary.mkdir()
    command = [*fun_ghc(series), "-O", mode, f"-i{folder}", folder / "Shop/Cart.hs"]
    run(command, tmp_path, env=environment(TMPDIR=temporary))
    assert set(files_in(folder)) == {"Shop/Cart.hs", "Shop/Cart.hi", "Shop/Cart.o", *notes}
    assert [(folder / name).read_text() for name in notes] == ["my notes"] * 3
    assert "amount" in variables_in(folder / "Shop/Cart.o")
    assert not list(temporary.iterdir())


@every_ghc
def test_one_module_with_a_dump_is_not_compiled_again(tmp_path, series):
    write(tmp_path, "Shop/Cart.hs", "{-# OPTIONS_GHC -ddump-simpl #-}\n" + MODULE)
    command = [*fun_ghc(series), "-O", "Shop/Cart.hs"]
    outputs = [run(command, tmp_path, env=environment()) for _ in range(2)]
    assert [output.count("Tidy Core ===") for output in outputs] == [1, 0]
    assert "amount" in variables_in(tmp_path / "Shop/Cart.o")


@pytest.mark.gdb
def test_the_cache_is_private_and_an_open_one_is_closed(tmp_path):
    write(tmp_path, "Main.hs", "main :: IO ()\nmain = print ()\n")
    cache = tmp_path / "cache/fun-gdb"
    command = fun_ghc("9.0")
    command = [*command[:-1], f"XDG_CACHE_HOME={cache.parent}", command[-1], "Main.hs"]
    run(command, tmp_path, umask=0o022)
    modes = [stat.S_IMODE(cache.stat().st_mode)]
    for _ in ("stores an entry", "only reads it"):
        cache.chmod(0o755)
        assert inspect("doctor", tmp_path / "Main", XDG_CACHE_HOME=cache.parent).returncode == 0
        modes.append(stat.S_IMODE(cache.stat().st_mode))
    assert modes == [0o700] * 3

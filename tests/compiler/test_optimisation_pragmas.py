"""A module's own `-O` flag decides how `fun-ghc` treats it."""

from gdb_ext.binary.elf import Elf
from tests.compiler.compiling import recorded_modules, write
from tests.support.building import fun_ghc, run, toolchain
from tests.support.debugging import environment
from tests.support.matrix import every_ghc

LOOP = """\
module {name} (total) where
import Data.List (foldl')
import Plain (limit)
square :: Int -> Int
square x = x * x
total :: Int
total = foldl' (+) 0 [square x `rem` 7 | x <- [1 .. limit], even x]
"""
HEADERS = {
    "First": "{-# OPTIONS_GHC -O2 #-}\n",
    "Listed": '-- | Hot.\n{-# options_ghc ["-Wall", "-O"]#-} {-# LANGUAGE LambdaCase #-}\n',
    "Chosen": "{-# LANGUAGE CPP #-}\n#ifdef SLOW\n{-# OPTIONS_GHC -O0 #-}\n#else\n"
    "{-# OPTIONS_GHC -O2 #-}\n#endif\n",
}
CALLS = """\
{-# LANGUAGE CPP #-}
{-# OPTIONS_GHC -O0 #-} {-# LANGUAGE LambdaCase #-}
#if 0
{-# OPTIONS_GHC -O2 #-}
#endif
-- {-# OPTIONS_GHC -O2 #-}
module Main (main) where
next :: Int -> Int
next count = count + 1
main :: IO ()
main = print (next 20) >> (\\case () -> pure ()) ()
"""


@every_ghc
def test_a_module_that_optimises_itself_has_the_code_of_ghc(tmp_path, series):
    code = []
    for name, compiler in (("a", [toolchain(f"ghc-{series}"), "-g"]), ("b", fun_ghc(series))):
        folder = tmp_path / name
        folder.mkdir()
        (folder / "Plain.hs").write_text("module Plain where\nlimit :: Int\nlimit = 1000\n")
        for module, header in HEADERS.items():
            (folder / f"{module}.hs").write_text(header + LOOP.format(name=module))
        run([*compiler, *HEADERS], folder, env=environment())
        code.append([Elf(str(folder / f"{module}.o")).data(".text") for module in HEADERS])
    assert all(code[0])
    assert code[1] == code[0]


@every_ghc
def test_an_optimised_build_has_no_probes_even_in_a_module_that_is_not(tmp_path, series):
    code = []
    for name, compiler in (("a", [toolchain(f"ghc-{series}"), "-g"]), ("b", fun_ghc(series))):
        write(tmp_path / name, "Main.hs", CALLS)
        run([*compiler, "-O2", "-c", "Main.hs"], tmp_path / name, env=environment())
        code.append(Elf(str(tmp_path / name / "Main.o")).data(".text"))
    assert code[0] and code[1] == code[0]
    assert recorded_modules(tmp_path / "b/Main.o") == {"Main"}

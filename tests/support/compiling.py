"""Debian's `ghc` at work: a large program with no debug data, whose code is in shared libraries."""

import contextlib
import subprocess

from tests.support.building import toolchain

_SPLICE = """\
{-# LANGUAGE TemplateHaskell #-}
module Held where
import Language.Haskell.TH
import System.IO
runIO (putStrLn "held" >> hFlush stdout >> getLine >> pure [])
"""


@contextlib.contextmanager
def held_compiler(folder):
    """The process, which a splice holds in the middle of a compilation."""
    (folder / "Held.hs").write_text(_SPLICE)
    command = [toolchain("ghc-9.0"), "-v0", "-c", "Held.hs"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=folder, **pipes) as compiler:
        try:
            assert compiler.stdout.readline() == "held\n"
            yield compiler
        finally:
            compiler.kill()

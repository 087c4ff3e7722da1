"""The `ghc` that cabal and Stack are given: `fun-ghc` for a marked package, else the real one."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import sys

from gdb_ext.child_process import python_command
from gdb_ext.haskell.projects.tools import read_text, update_file
from gdb_ext.haskell.recorder import driver
from gdb_ext.haskell.recorder.command_line import DEBUG_MARK, words_of
from gdb_ext.inherited import inherited

# cabal looks for these beside the compiler.
_COMPANIONS = ("ghc-pkg", "hsc2hs", "haddock", "hpc", "runghc")
_MACROS = "/autogen/cabal_macros.h"  # Each component has its own, and names it to GHC.
_RECORD = "fun-debug-flags.json"
UNPACKED = "fun-debug-unpacked"  # The name of the folder in which Stack is to unpack dependencies.
_DISPATCH = """#!/bin/sh
for word; do
  case $word in {mark} | @*) GHC={ghc} exec {step} "$@" ;; esac
done
exec {ghc} "$@"
"""


def write_scripts(work_folder: str, ghc: str, version: str) -> str:
    """Return the script that stands for a compiler."""
    folder = os.path.join(work_folder, "bin")
    for name in _COMPANIONS:
        if path := _companion(ghc, name, version):
            script = f'#!/bin/sh\nexec {shlex.quote(path)} "$@"\n'
            update_file(os.path.join(folder, name), script, is_script=True)
    step = shlex.join(fun_ghc_command())
    script = _DISPATCH.format(mark=DEBUG_MARK, ghc=shlex.quote(ghc), step=step)
    return update_file(os.path.join(folder, "ghc"), script, is_script=True)


def fun_ghc_command() -> list[str]:
    return python_command(__name__, "main")


def _companion(ghc: str, name: str, version: str) -> str | None:
    folders = os.path.dirname(ghc), os.path.dirname(os.path.realpath(ghc))
    names = f"{name}-{version}", f"{name}-ghc-{version}", name
    paths = (os.path.join(folder, candidate) for candidate in names for folder in folders)
    return next(filter(os.path.isfile, paths), None)


def recorded_flags(output_folder: str) -> list[str]:
    """Return the words with which a component's modules were last compiled."""
    words: list[str] = json.loads(read_text(os.path.join(output_folder, _RECORD)) or "[]")
    return words


def main() -> None:
    """Be `fun-ghc`, and keep each component's command line, from which `--call` takes its flags."""
    words = words_of(sys.argv[1:])
    if DEBUG_MARK not in words:
        inherited().become([os.environ["GHC"], *sys.argv[1:]])
    _keep_unpacked_package()
    macros = next((word.removeprefix("-optP") for word in words if word.endswith(_MACROS)), "")
    if macros and "--make" in words and "-prof" not in words:
        update_file(os.path.abspath(f"{macros.removesuffix(_MACROS)}/{_RECORD}"), json.dumps(words))
    sys.argv.insert(1, "-fhide-source-paths")  # Ours are long.
    sys.exit(driver.main())


def _keep_unpacked_package() -> None:
    """Move a dependency out of Stack's temporary folder, leave links there, and go with it.

    Stack deletes that folder, and gdb needs the sources and the interface files.
    """
    here = os.getcwd()
    sources, is_unpacked, _ = here.partition(f"/{UNPACKED}/")
    if not is_unpacked:
        return
    kept, names = os.path.join(sources, os.path.basename(here)), os.listdir(here)
    if not any(os.path.realpath(name) == os.path.join(kept, name) for name in names):
        shutil.rmtree(kept, ignore_errors=True)
        os.makedirs(kept)
        for name in names:
            os.rename(name, os.path.join(kept, name))
            os.symlink(os.path.join(kept, name), name)
    os.chdir(kept)

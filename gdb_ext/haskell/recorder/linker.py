"""Runs in place of GHC's linker (`-pgml`): adds the probes' runtime to a program that has probes.

Only an executable with GHC's static runtime gets it, since it wraps functions of the collector.
Anywhere else, the weak definitions in each probed object make the probes do nothing.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from itertools import pairwise

from gdb_ext.haskell.recorder.command_line import words_of
from gdb_ext.haskell.recorder.workspace import Workspace
from gdb_ext.inherited import inherited
from gdb_ext.text import decode

_PROBE_SYMBOL = b"stg_fun_enter0\0"
# A profiled runtime has `_p` in its name, and a shared one ends in GHC's version.
_STATIC_RUNTIME = re.compile(r"-lHSrts(?:-[\d.]+)?(?:_thr)?(?:_debug)?(?:_l)?")
_TEMPORARY_LIBRARY = re.compile(r".*/libghc_(?:tmp_)?\d+\.so")
_ARCHIVE, _MEMBER_HEADER, _MEMBER_SIZE = b"!<arch>\n", 60, slice(48, 58)


def main() -> None:
    workspace, arguments = Workspace(sys.argv[1]), sys.argv[2:]
    settings, words = workspace.settings(), words_of(arguments)
    command = [*settings.linker, *arguments]
    if "-shared" in words:
        if not workspace.has_loaded_plugin:
            _link_for_plugin(command, settings.linker, words)
    elif any(map(_STATIC_RUNTIME.fullmatch, words)) and any(map(_has_probes, _inputs(words))):
        status, output = _try([*settings.linker, *settings.runtime, *arguments])
        if not status:
            sys.stderr.buffer.write(output)
            return
        if inherited().start(command).wait():
            sys.exit(1)
        cause = "".join(decode(output).strip().splitlines()[:1])
        workspace.warn_once("link", f"linked without the probes' runtime, so none works: {cause}")
        return
    inherited().become(command)


def _try(command: list[str]) -> tuple[int, bytes]:
    import subprocess

    linker = inherited().start(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    output = linker.communicate()[0]
    return linker.returncode, output


def _link_for_plugin(command: list[str], linker: list[str], words: list[str]) -> None:
    """Make an empty library if GHC cannot make one from the objects on its command line.

    Before 9.6, GHC loads those objects before any plugin, though few are position-independent.
    """
    library = words[words.index("-o") + 1] if "-o" in words[:-1] else ""
    if _TEMPORARY_LIBRARY.fullmatch(library):
        if not _try(command)[0]:
            sys.exit(0)
        inherited().become([*linker, "-shared", "-o", library, "-lc"])


def _inputs(words: list[str]) -> Iterator[str]:
    """Yield the objects and archives that a link reads."""
    # `-osuf` can give objects any suffix.
    yield from (
        word for before, word in pairwise(["", *words]) if word[:1] != "-" and before != "-o"
    )
    folders = [word[2:] for word in words if word.startswith("-L")]
    for name in (word[2:] for word in words if word.startswith("-l")):
        paths = (os.path.join(folder, f"lib{name}.a") for folder in folders)
        yield next(filter(os.path.exists, paths), "")


def _has_probes(path: str) -> bool:
    """Return whether an object names the probes, or an archive's index does."""
    try:
        with open(path, "rb") as file:
            if file.read(len(_ARCHIVE)) != _ARCHIVE:
                return _PROBE_SYMBOL in file.read()
            return _PROBE_SYMBOL in file.read(int(file.read(_MEMBER_HEADER)[_MEMBER_SIZE]))
    except (OSError, ValueError):  # The archive is empty, or the linker will say what is wrong.
        return False

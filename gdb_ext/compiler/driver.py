"""`fun-ghc`: ghc, with the flags and the assembler step that give a program `.debug_fun`."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NoReturn

import gdb_ext
from gdb_ext.compiler.command_line import CommandLine
from gdb_ext.compiler.workspace import DUMPS, VARIABLE, Settings, Workspace, warn
from gdb_ext.index import cache

SERIES = ("9.0", "9.6", "9.10")
_DEBUG = "-g3"
# Even at -O0, GHC inlines a function that is small or used once.
_KEEP_FUNCTIONS = (
    "-fno-pre-inlining",
    "-funfolding-use-threshold=0",
    "-funfolding-creation-threshold=0",
)
_SUPPRESSED = "idinfo coercions type-applications type-signatures var-kinds unfoldings timestamps"
_DUMPING = (
    "-ddump-to-file",
    *(f"-ddump-{each}" for each in DUMPS),
    *(f"-dsuppress-{each}" for each in _SUPPRESSED.split()),
)
_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def main() -> int:
    ghc, arguments = _find_ghc(), sys.argv[1:]
    if ghc is None:
        warn(f"cannot find {os.environ.get('GHC') or 'ghc'}; install it, or set GHC")
        return 127
    line = CommandLine(arguments)
    if not line.compiles:
        _become(ghc, arguments)
    facts = _facts_of(ghc)
    version = facts.get("Project version", "of an unknown version")
    is_known = ".".join(version.split(".")[:2]) in SERIES and facts.get(
        "Target platform", ""
    ).startswith("x86_64")
    obstacle = (
        line.obstacle if is_known else f"GHC {version} is not one of {', '.join(SERIES)} on x86-64"
    )
    flags = [_DEBUG, *([] if line.is_optimised or not is_known else _KEEP_FUNCTIONS)]
    with contextlib.ExitStack() as cleanup:
        try:
            if not obstacle:
                folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="fun-ghc-"))
                flags += _prepare(Workspace(folder), line, facts, cleanup)
        except OSError as error:
            obstacle = f"{error.filename}: {error.strerror}"
        if obstacle:
            warn(f"compiling without variables: {obstacle}")
        return _run([ghc, *_with_flags(arguments, flags)])


def _find_ghc() -> str | None:
    """Return the real compiler, even if this program is also installed under its name."""
    name, ours = os.environ.get("GHC") or "ghc", os.path.realpath(sys.argv[0])
    for wanted in (name, "ghc"):
        found = [shutil.which(wanted, path=each) for each in os.get_exec_path()]
        if other := next((each for each in found if each and os.path.realpath(each) != ours), None):
            return other
        if not any(found):
            break
    return None


def _become(ghc: str, arguments: list[str]) -> NoReturn:
    os.execv(ghc, [ghc, *arguments])


def _facts_of(ghc: str) -> dict[str, str]:
    listing = subprocess.run(
        [ghc, "--info"], capture_output=True, text=True, errors="replace"
    ).stdout
    return dict(re.findall(r'\("([^"]*)","([^"]*)"\)', listing))


def _with_flags(arguments: list[str], flags: list[str]) -> list[str]:
    """Put our flags last, so that they win, but outside any options for GHC's own runtime."""
    marks = [each for each in arguments if each in ("+RTS", "-RTS")]
    return [*arguments, *(["-RTS"] if marks[-1:] == ["+RTS"] else []), *flags]


def _prepare(
    workspace: Workspace, line: CommandLine, facts: dict[str, str], cleanup: contextlib.ExitStack
) -> list[str]:
    """Set up the assembler step and the tidying afterwards. Return the flags for GHC."""
    flags = [*_DUMPING, "-dumpdir", str(workspace.dumps), "-pgma", _step(workspace, "assembler")]
    if not line.is_optimised and not line.has_preprocessor:
        flags += ["-F", "-pgmF", _step(workspace, "preprocessor")]
    hie_folder = (
        line.value("-hiedir", "-outputdir") if line.wants_hie_files else _own_hie_folder(line)
    )
    default = [facts["C compiler command"], *facts.get("C compiler flags", "").split()]
    assembler = [line.value("-pgma")] if line.value("-pgma") else default
    workspace.save(Settings(assembler, hie_folder, line.value("-hiesuf") or "hie"))
    os.environ[VARIABLE] = str(workspace.folder)
    cleanup.callback(_remove_stray_dumps, line.absolute_folders, time.time() - 1)
    cleanup.callback(workspace.pass_on_warning)
    if not line.wants_hie_files:
        flags += ["-fwrite-ide-info", "-hiedir", hie_folder]
        cleanup.callback(_empty_hie_files, workspace)
    return flags


def _step(workspace: Workspace, name: str) -> str:
    """Return a script by which GHC can run one of this package's modules."""
    root = os.path.dirname(os.path.dirname(os.path.abspath(gdb_ext.__file__)))
    program = (
        f"import sys; sys.path.append({root!r}); import {__package__}.{name} as step; step.main()"
    )
    script = workspace.folder / name
    script.write_text(
        f'#!/bin/sh\nexec {shlex.join([sys.executable, "-I", "-S", "-c", program])} "$@"\n'
    )
    script.chmod(0o700)
    if not os.access(script, os.X_OK):
        raise PermissionError(0, "programs cannot run there; set TMPDIR", str(workspace.folder))
    return str(script)


def _own_hie_folder(line: CommandLine) -> str:
    """Return a folder that lasts between builds.

    GHC recompiles a module whose `.hie` file is missing or old. So empty files there keep builds
    incremental, and a module that plain ghc has compiled since is compiled again.
    """
    build = repr((os.getcwd(), line.value("-hidir", "-outputdir"), line.value("-hisuf")))
    folder = Path(cache.directory(), "modules", hashlib.sha256(os.fsencode(build)).hexdigest()[:24])
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()  # GHC would fail if it could not write there.
    return str(folder)


def _empty_hie_files(workspace: Workspace) -> None:
    for path in workspace.hie_files():
        with contextlib.suppress(OSError):
            os.truncate(path, 0)


def _remove_stray_dumps(folders: list[str], since: float) -> None:
    for folder in dict.fromkeys(folders):
        for path in Path(folder).rglob("*.dump-*"):
            with contextlib.suppress(OSError):
                if path.name.rpartition(".dump-")[2] in DUMPS and path.stat().st_mtime >= since:
                    path.unlink()


def _run(command: list[str]) -> int:
    """Run GHC, and outlive it if we are told to end, so as to tidy up."""
    with subprocess.Popen(command, close_fds=False) as process:
        for each in _ENDING_SIGNALS:
            signal.signal(each, lambda number, frame: process.send_signal(number))
        status = process.wait()
    return status if status >= 0 else 128 - status

"""`fun-ghc`: ghc, with the flags and the two steps that give a program `.debug_fun`.

The preprocessor step gives each module the flags for the dumps that the assembler step reads. GHC
has one format and one destination for all of a module's dumps. So a module whose dumps the user
asks for is first compiled without ours, and then again in a second, silent run of GHC.
"""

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
from pathlib import Path

from gdb_ext.arch.processors import NATIVE
from gdb_ext.child_process import python_command
from gdb_ext.haskell.recorder.command_line import CommandLine, words_of
from gdb_ext.haskell.recorder.workspace import Settings, Workspace, dump_flags, warn
from gdb_ext.haskell.versions import RECORDABLE_SERIES
from gdb_ext.index import cache
from gdb_ext.inherited import SIGNALS_VARIABLE, inherited

_DEBUG = "-g3"
_GHC_FAILED = 1  # GHC's exit status after an error in some module.
_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# The script for a step. Like bin/fun-gdb, it notes which signals were blocked and ignored.
_STEP = """#!/bin/sh
export {signals}=
[ -r /proc/self/status ] && while read -r field value; do
  case $field in SigBlk: | SigIgn:) {signals}="${signals} $value" ;; esac
done </proc/self/status
exec {command} "$@"
"""


def main() -> int:
    ghc, arguments = _find_ghc(), sys.argv[1:]
    if ghc is None:
        warn(f"cannot find {os.environ.get('GHC') or 'ghc'}; install it, or set GHC")
        return 127
    line = CommandLine(words_of(arguments))
    if not line.compiles:
        inherited().become([ghc, *arguments])
    facts = _facts_of(ghc)
    version = facts.get("Project version", "of an unknown version")
    recordable = [series.name for series in RECORDABLE_SERIES]
    is_known_series = ".".join(version.split(".")[:2]) in recordable
    obstacle = line.obstacle
    if not is_known_series or not facts.get("Target platform", "").startswith(NATIVE.folder):
        obstacle = f"GHC {version} is not one of {', '.join(recordable)} on {NATIVE.name}"
    command = [ghc, *arguments, *_end_of_runtime_options(arguments), _DEBUG]
    with contextlib.ExitStack() as cleanup:
        if not obstacle:
            try:
                folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="fun-ghc-"))
                workspace = Workspace(os.path.abspath(folder))
                flags = _prepare(workspace, line, facts, cleanup)
            except OSError as error:
                obstacle = f"{error.filename}: {error.strerror}"
            else:
                return _compile([*command, *flags], workspace)
        warn(f"compiling without variables: {obstacle}")
        return _wait_for(inherited().start(command))


def _find_ghc() -> str | None:
    """Return the real compiler, even if this program is also installed under its name."""
    name, ours = os.environ.get("GHC") or "ghc", os.path.realpath(sys.argv[0])
    for wanted in (name, "ghc"):
        paths = [shutil.which(wanted, path=folder) for folder in os.get_exec_path()]
        for path in paths:
            if path and os.path.realpath(path) != ours:
                return path
        if not any(paths):
            break
    return None


def _facts_of(ghc: str) -> dict[str, str]:
    query = inherited().start([ghc, "--info"], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    return dict(re.findall(r'\("([^"]*)","([^"]*)"\)', os.fsdecode(query.communicate()[0])))


def _end_of_runtime_options(arguments: list[str]) -> list[str]:
    """Our flags go last, so that they win, but outside any options for GHC's own runtime."""
    marks = [word for word in arguments if word in ("+RTS", "-RTS")]
    return ["-RTS"] if marks[-1:] == ["+RTS"] else []


def _prepare(
    workspace: Workspace, line: CommandLine, facts: dict[str, str], cleanup: contextlib.ExitStack
) -> list[str]:
    """Set up the two steps and the tidying afterwards. Return the flags for GHC."""
    flags = ["-F", "-pgmF", _step(workspace, "preprocessor")]
    flags += ["-pgma", _step(workspace, "assembler")]
    hie_folder = line.hie_folder if line.wants_hie_files else _own_hie_folder(line)
    default = [facts["C compiler command"], *facts.get("C compiler flags", "").split()]
    assembler = [line.value("-pgma")] if line.value("-pgma") else default
    workspace.save(Settings(line.words, assembler, hie_folder))
    cleanup.callback(workspace.pass_on_warning)
    if not line.wants_hie_files:
        flags += ["-fwrite-ide-info", "-hiedir", hie_folder]
        cleanup.callback(_empty_hie_files, workspace)
    return flags


def _step(workspace: Workspace, name: str) -> str:
    """Return a script by which GHC can run one of this package's modules."""
    python = python_command(f"{__package__}.{name}", "main")
    command = shlex.join([*python, str(workspace.folder)])
    script = workspace.folder / name
    script.write_bytes(os.fsencode(_STEP.format(signals=SIGNALS_VARIABLE, command=command)))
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
    cache.make_directory()
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()  # GHC would fail if it could not write there.
    return str(folder)


def _empty_hie_files(workspace: Workspace) -> None:
    for path in workspace.hie_files.read():
        with contextlib.suppress(OSError):
            os.truncate(path, 0)


def _compile(command: list[str], workspace: Workspace) -> int:
    status = _wait_for(inherited().start(command))
    postponed = workspace.postponed.read()
    for path in postponed:  # GHC compiles a module again if its `.hie` file is missing.
        with contextlib.suppress(OSError):
            os.unlink(path)
    if status not in (0, _GHC_FAILED) or not postponed:
        return status
    workspace.save(workspace.settings()._replace(is_second_run=True))
    # Modules can share a folder for their dumps only if they are compiled one at a time.
    command = [*command, *dump_flags(workspace.shared_dumps), "-j1"]
    with tempfile.TemporaryFile(dir=workspace.folder) as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        second_status = _wait_for(inherited().start(command, **streams))
        if second_status and not status:
            output.seek(0)
            shutil.copyfileobj(output, sys.stderr.buffer)
    return status or second_status


def _wait_for(ghc: subprocess.Popen[bytes]) -> int:
    """Return GHC's exit status. Pass on a signal to end, and outlive GHC so as to tidy up."""
    handlers = {
        number: signal.signal(number, lambda received, frame: ghc.send_signal(received))
        for number in _ENDING_SIGNALS
    }
    status = ghc.wait()
    for number, handler in handlers.items():  # A second run must inherit those that were ignored.
        signal.signal(number, handler)
    return status if status >= 0 else 128 - status

"""Runs cabal, Stack and GHC, and writes the files that they are given."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from typing import Any

from gdb_ext.errors import InspectError
from gdb_ext.inherited import inherited


def require(program: str, purpose: str) -> str:
    path = shutil.which(program)
    if path is None:
        raise InspectError(f"cannot find {program}, which {purpose}")
    return os.path.abspath(path)


def build_with(command: list[str], folder: str, variables: Mapping[str, str] | None = None) -> None:
    """Run a build, and show all its output on standard error."""
    sys.stderr.flush()
    if _run(command, folder, variables, stdout=sys.stderr.fileno()).returncode:
        raise InspectError("the build failed")


def ask(command: list[str], folder: str, variables: Mapping[str, str] | None = None) -> str:
    """Return what a command prints. Its complaints are shown only if it fails."""
    done = attempt(command, folder, variables)
    if done.returncode:
        sys.stderr.buffer.write(done.stdout + done.stderr)
        sys.stderr.flush()
        tool = os.path.basename(command[0])
        raise InspectError(f"{tool} cannot use this project; see its output")
    return os.fsdecode(done.stdout)


def attempt(
    command: list[str], folder: str, variables: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[bytes]:
    return _run(command, folder, variables, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def _run(
    command: list[str], folder: str, variables: Mapping[str, str] | None, **streams: Any
) -> subprocess.CompletedProcess[bytes]:
    added = {os.fsencode(name): os.fsencode(value) for name, value in (variables or {}).items()}
    start = inherited()._replace(environment={**inherited().environment, **added}).start
    # Standard input is kept for gdb, whose commands may be waiting there.
    with start(command, cwd=folder, stdin=subprocess.DEVNULL, **streams) as process:
        try:
            output, errors = process.communicate()
        except KeyboardInterrupt:
            process.wait()  # It has had the signal too, and tidies up.
            raise
    return subprocess.CompletedProcess(command, process.returncode, output, errors)


def read_text(path: str) -> str:
    """Return a file's text, whatever its encoding; empty if there is no such file."""
    try:
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            return file.read()
    except FileNotFoundError:
        return ""


def update_file(path: str, text: str, is_script: bool = False) -> str:
    """Write a file unless it has that text, since a newer time makes the tools start over."""
    if read_text(path) != text or not os.path.exists(path):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        partial = f"{path}.{os.getpid()}"
        with open(partial, "w", encoding="utf-8", errors="surrogateescape") as file:
            file.write(text)
        if is_script:
            os.chmod(partial, 0o755)
        os.replace(partial, path)
    return path

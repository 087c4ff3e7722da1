"""Builds a file that is in no project. The output goes to the cache, and none beside the file."""

from __future__ import annotations

import os
import re
import shutil
from functools import cached_property
from hashlib import sha256

from gdb_ext.errors import InspectError
from gdb_ext.haskell.projects import tools
from gdb_ext.haskell.projects.compiler_script import fun_ghc_command
from gdb_ext.haskell.recorder.command_line import DEBUG_MARK
from gdb_ext.haskell.source.text import code_only, is_literate, read_haskell
from gdb_ext.index import cache

KEPT_BUILDS = 20
MODULE_HEADER = re.compile(r"\s*module\s+([\w.']+)\s*")


class LoneFile:
    def __init__(self, path: str, ghc_options: tuple[str, ...]) -> None:
        lines = read_haskell(path)
        if lines is None:
            raise InspectError(f"{path} is empty, or cannot be read")
        code = code_only(lines, is_literate(path))
        header = MODULE_HEADER.match(code)
        self._mentions_main = re.search(r"\bmain\b", code) is not None
        self.path = path
        self.module = header[1] if header else "Main"
        self.root = os.path.dirname(path)  # Where GHC finds the modules that it imports.
        if self.root.endswith(parents := "/".join(["", *self.module.split(".")[:-1]])):
            self.root = self.root.removesuffix(parents) or "/"
        self.flags = [DEBUG_MARK, "-rtsopts", *ghc_options]

    @cached_property
    def work_folder(self) -> str:
        return _build_folder(self.path)

    def build(self, variables: dict[str, str]) -> str:
        """Return the program."""
        if not self._mentions_main:
            name = os.path.basename(self.path)
            raise InspectError(f"{name} has no main; give an expression with --call")
        program = os.path.join(self.work_folder, os.path.splitext(os.path.basename(self.path))[0])
        source = os.path.relpath(self.path, self.root)
        command = [*fun_ghc_command(), "--make", f"./{source}" if source[0] in "-@" else source]
        command += ["-outputdir", os.path.join(self.work_folder, ".objects"), "-o", program]
        if self.module != "Main":
            command += ["-main-is", self.module]
        tools.build_with([*command, *self.flags], self.root, variables)
        return program


def _build_folder(path: str) -> str:
    """Return a file's own folder, and delete those that have gone unused the longest."""
    builds = os.path.join(cache.directory(), "builds")
    folder = os.path.join(builds, sha256(os.fsencode(path)).hexdigest()[:16])
    cache.make_directory()
    os.makedirs(folder, exist_ok=True)
    os.utime(folder)
    newest_first = sorted(os.scandir(builds), key=lambda entry: -entry.stat().st_mtime)
    for entry in newest_first[KEPT_BUILDS:]:
        shutil.rmtree(entry.path, ignore_errors=True)
    return folder

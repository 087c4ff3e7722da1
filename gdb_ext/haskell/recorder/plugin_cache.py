"""The plugin and the probes' runtime, as built for one compiler. plugin_build.py builds them."""

from __future__ import annotations

import os
from hashlib import sha256
from typing import NamedTuple

import gdb_ext
from gdb_ext.haskell.readers.debug_fun import VERSION
from gdb_ext.haskell.recorder.compiler import Compiler, cache_folder
from gdb_ext.haskell.recorder.workspace import read_file

SOURCES = os.path.dirname(os.path.abspath(__file__))


class HaskellPart(NamedTuple):
    """A package that GHC loads."""

    unit: str
    module: str
    folders: tuple[str, ...]  # Of its sources.

    def library_name(self, version: str) -> str:
        return f"libHS{self.unit}-ghc{version}.so"


PLUGIN = HaskellPart("fun-gdb-plugin", "FunGdb.Plugin", (os.path.join(SOURCES, "plugin"),))
EVALUATOR = HaskellPart(
    "fun-gdb-evaluator",
    "FunGdb.Evaluator",
    (os.path.join(os.path.dirname(SOURCES), "evaluation", "helper"), *PLUGIN.folders),
)
DATABASE = "packages"  # Within the folder of a part.


class CachedPlugin:
    """Each part is a folder that is named after the compiler and the part's sources."""

    def __init__(self, compiler: Compiler) -> None:
        self.compiler = compiler
        # Otherwise GHC loads it from a package, which takes longer and is not always possible.
        self.is_library = compiler.is_dynamic and compiler.series.has_plugin_libraries
        self.plugin_folder = self._folder("plugin", *PLUGIN.folders)
        self.runtime_folder = self._folder("runtime", os.path.join(SOURCES, "runtime"))

    @property
    def evaluator_folder(self) -> str:
        return self._folder("evaluator", *EVALUATOR.folders)

    def _folder(self, part: str, *sources: str) -> str:
        builder = os.path.join(SOURCES, "plugin_build.py")
        digest = "".join(_digest(folder, builder) for folder in sources)
        name = sha256(os.fsencode(self.compiler.identity + digest)).hexdigest()[:24]
        return os.path.join(cache_folder(), f"{part}-{self.compiler.version}-{name}")

    @property
    def is_built(self) -> bool:
        return os.path.isdir(self.plugin_folder) and os.path.isdir(self.runtime_folder)

    @property
    def package_database(self) -> str:
        return os.path.join(self.plugin_folder, DATABASE)

    def flags(self, workspace: str, treatments: list[str]) -> list[str]:
        """Return the flags that make GHC load the plugin. Plugin.hs describes its options."""
        # A module is compiled again if any of the code that made its record has changed.
        options = [workspace, f"{gdb_ext.__version__}-{VERSION}-{_digest(SOURCES)}", *treatments]
        unit, module, _ = PLUGIN
        if self.is_library:
            library = os.path.join(self.plugin_folder, PLUGIN.library_name(self.compiler.version))
            listed = ",".join(map(_haskell_string, options))
            loading = [f"-fplugin-library={library};{unit};{module};[{listed}]"]
        else:
            loading = ["-package-db", self.package_database, "-plugin-package-id", unit]
            loading += [
                f"-fplugin={module}",
                *(f"-fplugin-opt={module}:{word}" for word in options),
            ]
        return [*loading, "-fplugin-trustworthy"]

    def link_flags(self) -> list[str]:
        """Return what the C compiler needs to link the runtime into a program."""
        names = sorted(name for name in os.listdir(self.runtime_folder) if name.endswith(".o"))
        flags = [os.path.join(self.runtime_folder, name) for name in names]
        if flags:
            wrapped = read_file(os.path.join(SOURCES, "runtime", "wrapped.txt")).decode().split()
            flags += (f"-Wl,--wrap={symbol}" for symbol in wrapped)
        return flags


def _digest(folder: str, *more: str) -> str:
    """Return a hash of the files under a folder, and of some more."""
    paths = list(more)
    for parent, subfolders, names in os.walk(folder):
        subfolders[:] = set(subfolders) - {"__pycache__"}
        paths += (os.path.join(parent, name) for name in names)
    digest = sha256()
    for path in sorted(paths):
        digest.update(os.fsencode(os.path.basename(path)) + b"\0" + read_file(path))
    return digest.hexdigest()[:24]


def _haskell_string(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace(";", "\\59\\&") + '"'

"""Builds the plugin and the probes' runtime for one compiler, once, whoever else wants them."""

from __future__ import annotations

import fcntl
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from gdb_ext.errors import InspectError
from gdb_ext.haskell.recorder.compiler import cache_folder, is_program
from gdb_ext.haskell.recorder.plugin_cache import (
    DATABASE,
    EVALUATOR,
    PLUGIN,
    SOURCES,
    CachedPlugin,
    HaskellPart,
)
from gdb_ext.haskell.recorder.workspace import warn
from gdb_ext.index import cache
from gdb_ext.inherited import inherited

PACKAGES = "array base bytestring containers directory ghc ghc-boot transformers".split()
_ISOLATED = ("-package-env", "-", "-no-user-package-db", "-hide-all-packages")
_USERS_SETTINGS = (b"GHC_PACKAGE_PATH", b"GHC_ENVIRONMENT", b"GHCRTS")
_LITTLE_ELSE = """-fignore-interface-pragmas -fomit-interface-pragmas -fno-strictness
    -fno-specialise -fsimplifier-phases=0"""
_INTERRUPTED = 128 + 2  # What a script exits with after SIGINT.
_RETRY_SECONDS = 600  # Cabal runs us many times, and a build that failed would fail in each.


def build(plugin: CachedPlugin) -> None:
    """Build the parts that are missing. Raises InspectError if one cannot be built."""
    parts = {plugin.plugin_folder: _Builder.plugin, plugin.runtime_folder: _Builder.runtime}
    _build_missing(plugin, parts, "its plugin", warn)


def build_evaluator(plugin: CachedPlugin, say: Callable[[str], None]) -> None:
    parts = {plugin.evaluator_folder: _Builder.evaluator}
    _build_missing(plugin, parts, "the evaluator", say)


def clean_environment() -> dict[bytes, bytes]:
    """Return the user's environment, without what changes GHC's packages or its runtime."""
    given = inherited().environment
    return {name: value for name, value in given.items() if name not in _USERS_SETTINGS}


def _build_missing(
    plugin: CachedPlugin,
    parts: Mapping[str, Callable[[_Builder], None]],
    title: str,
    say: Callable[[str], None],
) -> None:
    cache.make_directory()
    os.makedirs(cache_folder(), exist_ok=True)
    with open(os.path.join(cache_folder(), f"lock-{plugin.compiler.version}"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        missing = [folder for folder in parts if not os.path.isdir(folder)]
        for log in (Path(f"{folder}.log") for folder in missing):
            if log.exists() and 0 <= time.time() - log.stat().st_mtime < _RETRY_SECONDS:
                raise _failure(title, log)
        if missing:
            say(f"building {title} for GHC {plugin.compiler.version}, which is done only once")
        for folder in missing:
            _build_part(plugin, folder, parts[folder], title)


def _failure(title: str, log: Path) -> InspectError:
    return InspectError(f"{title} could not be built; see {log}")


def _build_part(
    plugin: CachedPlugin, folder: str, make: Callable[[_Builder], None], title: str
) -> None:
    staging, log = Path(f"{folder}.new"), Path(f"{folder}.log")
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    try:
        make(_Builder(plugin, staging))
        staging.rename(folder)
        log.unlink(missing_ok=True)
    except subprocess.CalledProcessError as error:
        if error.returncode < 0 or error.returncode == _INTERRUPTED:
            raise InspectError(f"the build of {title} was interrupted") from None
        log.write_bytes(os.fsencode(" ".join(error.cmd)) + b"\n" + error.output)
        raise _failure(title, log) from None
    finally:
        shutil.rmtree(staging, ignore_errors=True)


class _Builder:
    def __init__(self, plugin: CachedPlugin, folder: Path) -> None:
        self._plugin = plugin
        self._compiler = plugin.compiler
        self._folder = folder

    def _run(self, *command: str) -> str:
        # This may run within gdb, whose own signals must be left alone.
        child = subprocess.run(
            command,
            cwd=self._folder,
            env=clean_environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        output = child.stdout
        if child.returncode:
            raise subprocess.CalledProcessError(child.returncode, command, output)
        return os.fsdecode(output)

    def _ghc(self, *arguments: str) -> None:
        self._run(self._compiler.path, *_ISOLATED, *arguments)

    def runtime(self) -> None:
        sources = Path(SOURCES, "runtime")
        # With -g, gdb would take the marks for frames of this code, and list it by default.
        for pattern, flags in (("*.cmm", ["-O2"]), ("*.c", ["-optc-O2"])):
            for source in sorted(sources.glob(pattern)):
                files = [f"-I{sources}", "-c", str(source), "-o", f"{source.name}.o"]
                self._ghc("-package", "base", *flags, "-fPIC", *files)

    def plugin(self) -> None:
        self._package(PLUGIN, self._plugin.is_library)

    def evaluator(self) -> None:
        self._package(EVALUATOR, is_library=False)

    def _package(self, part: HaskellPart, is_library: bool) -> None:
        flags = ["--make", part.module, "-outputdir", ".", "-this-unit-id", part.unit]
        flags += (f"-i{folder}" for folder in part.folders)
        # Full laziness shares the type representations that a generic walk compares, and 9.0 has
        # it only with -O1. The rest of -O1 would double the time of this build, and gain nothing.
        flags += ["-XHaskell2010", "-w", "-O1", *_LITTLE_ELSE.split()]
        flags += (f"-package={name}" for name in PACKAGES)
        shared = ["-dynamic", "-shared", "-fPIC", "-o", part.library_name(self._compiler.version)]
        if is_library:
            self._ghc(*flags, *shared)
        elif self._compiler.is_dynamic:  # GHC reads the interface of the way that it compiles for.
            self._ghc(*flags, "-dynamic-too", "-no-link")
            packages = (f"-package={name}" for name in PACKAGES)
            self._ghc(*packages, *shared, *map(str, self._folder.rglob("*.dyn_o")))
            self._register(part)
        else:
            self._ghc(*flags, "-no-link")
            archiver = self._compiler.facts["ar command"]
            self._run(archiver, "rcs", f"libHS{part.unit}.a", *map(str, self._folder.rglob("*.o")))
            self._register(part)
        for path in (*self._folder.rglob("*.o"), *self._folder.rglob("*.dyn_o")):
            path.unlink()

    def _register(self, part: HaskellPart) -> None:
        """Make a package database that has only one part, and that can be moved."""
        database = self._folder / DATABASE
        database.mkdir()
        global_database = self._compiler.facts["Global Package DB"]
        tool = [self._find_ghc_pkg(), "--global-package-db", global_database]
        compiler_unit = self._run(*tool, "--global", "--simple-output", "field", "ghc", "id")
        modules = (f"FunGdb.{path.stem}" for path in self._folder.glob("FunGdb/*.hi"))
        fields = {
            **dict.fromkeys(("name", "id", "key"), part.unit),
            **dict.fromkeys(("import-dirs", "library-dirs", "dynamic-library-dirs"), "${pkgroot}"),
            "version": "0",
            "exposed-modules": part.module,
            "hidden-modules": " ".join(sorted(set(modules) - {part.module})),
            "hs-libraries": f"HS{part.unit}",
            "depends": compiler_unit.split()[-1],
        }
        text = "".join(f"{name}: {value}\n" for name, value in fields.items())
        (database / f"{part.unit}.conf").write_text(text)
        self._run(*tool, "recache", "--package-db", str(database))

    def _find_ghc_pkg(self) -> str:
        """Return the `ghc-pkg` that came with the compiler, whatever is on PATH."""
        ghc, version = self._compiler.path, self._compiler.version
        library = self._compiler.facts["LibDir"]
        folders = [os.path.dirname(ghc), os.path.dirname(os.path.realpath(ghc))]
        folders += [f"{library}/bin", f"{library}/../bin", *os.get_exec_path()]
        names = [os.path.basename(ghc).replace("ghc", "ghc-pkg"), f"ghc-pkg-{version}", "ghc-pkg"]
        for path in (os.path.join(folder, name) for folder in folders for name in names):
            if "ghc-pkg" in os.path.basename(path) and is_program(path):
                try:
                    if self._run(path, "--version").split()[-1:] == [version]:
                        return path
                except subprocess.CalledProcessError:
                    continue
        raise InspectError(f"its plugin needs the ghc-pkg of GHC {version}, which was not found")

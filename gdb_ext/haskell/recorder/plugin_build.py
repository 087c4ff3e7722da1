"""Builds the plugin and the probes' runtime for one compiler, once, whoever else wants them."""

from __future__ import annotations

import fcntl
import os
import shutil
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from gdb_ext.errors import InspectError
from gdb_ext.haskell.recorder.compiler import cache_folder, is_program
from gdb_ext.haskell.recorder.plugin_cache import MODULE, SOURCES, UNIT, CachedPlugin
from gdb_ext.haskell.recorder.workspace import warn
from gdb_ext.index import cache
from gdb_ext.inherited import inherited

PACKAGES = "array base bytestring containers directory ghc ghc-boot transformers".split()
_ISOLATED = ("-package-env", "-", "-no-user-package-db", "-hide-all-packages")
_USERS_SETTINGS = (b"GHC_PACKAGE_PATH", b"GHC_ENVIRONMENT", b"GHCRTS")
_LITTLE_ELSE = """-fignore-interface-pragmas -fomit-interface-pragmas -fno-strictness
    -fno-specialise -fsimplifier-phases=0"""
_RETRY_SECONDS = 600  # Cabal runs us many times, and a build that failed would fail in each.


def build(plugin: CachedPlugin) -> None:
    """Build the parts that are missing. Raises InspectError if one cannot be built."""
    cache.make_directory()
    os.makedirs(cache_folder(), exist_ok=True)
    parts = {plugin.plugin_folder: _Builder.plugin, plugin.runtime_folder: _Builder.runtime}
    with open(os.path.join(cache_folder(), f"lock-{plugin.compiler.version}"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        missing = [folder for folder in parts if not os.path.isdir(folder)]
        for log in (Path(f"{folder}.log") for folder in missing):
            if log.exists() and 0 <= time.time() - log.stat().st_mtime < _RETRY_SECONDS:
                raise _failure(log)
        if missing:
            warn(f"building its plugin for GHC {plugin.compiler.version}, which is done only once")
        for folder in missing:
            _build_part(plugin, folder, parts[folder])


def _failure(log: Path) -> InspectError:
    return InspectError(f"its plugin could not be built; see {log}")


def _build_part(plugin: CachedPlugin, folder: str, make: Callable[[_Builder], None]) -> None:
    staging, log = Path(f"{folder}.new"), Path(f"{folder}.log")
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    try:
        make(_Builder(plugin, staging))
        staging.rename(folder)
        log.unlink(missing_ok=True)
    except subprocess.CalledProcessError as error:
        if error.returncode < 0:
            raise InspectError("the build of its plugin was interrupted") from None
        log.write_bytes(os.fsencode(" ".join(error.cmd)) + b"\n" + error.output)
        raise _failure(log) from None
    finally:
        shutil.rmtree(staging, ignore_errors=True)


class _Builder:
    def __init__(self, plugin: CachedPlugin, folder: Path) -> None:
        self._plugin = plugin
        self._compiler = plugin.compiler
        self._folder = folder

    def _run(self, *command: str) -> str:
        environment = inherited().environment.copy()
        for name in _USERS_SETTINGS:
            environment.pop(name, None)
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
        starter = inherited()._replace(environment=environment)
        child = starter.start(list(command), cwd=self._folder, stderr=subprocess.STDOUT, **streams)
        output = child.communicate()[0]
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
        flags = ["--make", MODULE, f"-i{SOURCES}/plugin", "-outputdir", ".", "-this-unit-id", UNIT]
        # Full laziness shares the type representations that a generic walk compares, and 9.0 has
        # it only with -O1. The rest of -O1 would double the time of this build, and gain nothing.
        flags += ["-XHaskell2010", "-w", "-O1", *_LITTLE_ELSE.split()]
        flags += (f"-package={name}" for name in PACKAGES)
        shared = ["-dynamic", "-shared", "-fPIC", "-o", self._plugin.library_name]
        if self._plugin.is_library:
            self._ghc(*flags, *shared)
        elif self._compiler.is_dynamic:  # GHC reads the interface of the way that it compiles for.
            self._ghc(*flags, "-dynamic-too", "-no-link")
            packages = (f"-package={name}" for name in PACKAGES)
            self._ghc(*packages, *shared, *map(str, self._folder.rglob("*.dyn_o")))
            self._register()
        else:
            self._ghc(*flags, "-no-link")
            archiver = self._compiler.facts["ar command"]
            self._run(archiver, "rcs", f"libHS{UNIT}.a", *map(str, self._folder.rglob("*.o")))
            self._register()
        for path in (*self._folder.rglob("*.o"), *self._folder.rglob("*.dyn_o")):
            path.unlink()

    def _register(self) -> None:
        """Make a package database that has only the plugin, and that can be moved."""
        database = self._folder / os.path.basename(self._plugin.package_database)
        database.mkdir()
        global_database = self._compiler.facts["Global Package DB"]
        tool = [self._find_ghc_pkg(), "--global-package-db", global_database]
        compiler_unit = self._run(*tool, "--global", "--simple-output", "field", "ghc", "id")
        modules = (f"FunGdb.{path.stem}" for path in Path(SOURCES).glob("plugin/FunGdb/*.hs"))
        fields = {
            **dict.fromkeys(("name", "id", "key"), UNIT),
            **dict.fromkeys(("import-dirs", "library-dirs", "dynamic-library-dirs"), "${pkgroot}"),
            "version": "0",
            "exposed-modules": MODULE,
            "hidden-modules": " ".join(sorted(set(modules) - {MODULE})),
            "hs-libraries": f"HS{UNIT}",
            "depends": compiler_unit.split()[-1],
        }
        text = "".join(f"{name}: {value}\n" for name, value in fields.items())
        (database / f"{UNIT}.conf").write_text(text)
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

"""Builds with cabal, from a copy of the project's settings to which ours are added.

Only packages that are built in place get probes. The store's are compiled by the real GHC with the
usual flags, so the usual build and this one share them.
"""

from __future__ import annotations

import glob
import json
import os
import re
import shlex
import shutil
from functools import cached_property
from typing import Any

from gdb_ext.errors import InspectError
from gdb_ext.haskell.projects import tools
from gdb_ext.haskell.projects.cabal_settings import PROJECT_FILE, Settings, quoted
from gdb_ext.haskell.projects.compiler_script import write_scripts
from gdb_ext.haskell.projects.packages import Component, components_in
from gdb_ext.haskell.projects.project import Built, Options
from gdb_ext.haskell.recorder.command_line import DEBUG_MARK
from gdb_ext.haskell.recorder.compiler import Compiler

Unit = dict[str, Any]  # An entry of plan.json's `install-plan`.
BUILD_FOLDER = "dist-newstyle"
OUR_FOLDER = f"{BUILD_FOLDER}/fun-debug"  # So it is ignored and cleaned as cabal's own is.
_NO_ENVIRONMENT_FILE = "--write-ghc-environment-files=never"
_STANZAS = {"test": "tests", "bench": "benchmarks"}
_ARGUMENT_FIELDS = {"test": "test-options", "bench": "benchmark-options"}


class CabalProject:
    def __init__(self, root: str, options: Options) -> None:
        self.root = root
        self.work_folder = os.path.join(root, OUR_FOLDER)
        self._options = options
        self._cabal = tools.require("cabal", "builds this project")
        self._settings = Settings(root)
        self._needs_enabling = False

    @cached_property
    def _usual_plan(self) -> dict[str, Any]:
        """What cabal would build with the user's settings alone. It caches that."""
        folder = os.path.join(self.work_folder, "plan")
        command = [self._cabal, "build", "all", "--dry-run", f"--builddir={folder}"]
        command += [_NO_ENVIRONMENT_FILE, *self._options.tool_options]
        # This fails if the project has only what its settings disable.
        self._needs_enabling = bool(tools.attempt(command, self.root).returncode)
        enabling = [*command, "--enable-tests", "--enable-benchmarks"]
        if self._needs_enabling and tools.attempt(enabling, self.root).returncode:
            tools.ask(command, self.root)
        return _plan_in(folder)

    @cached_property
    def _components(self) -> list[Component]:
        sources = (unit.get("pkg-src", {}) for unit in self._usual_plan["install-plan"])
        folders = {source["path"] for source in sources if source.get("type") == "local"}
        paths = {path for name in folders for path in _cabal_files(os.path.join(self.root, name))}
        found = (component for path in sorted(paths) for component in components_in(path))
        # The plan lacks an executable that a flag has turned off, but may lack any test suite.
        return [part for part in found if part.kind != "exe" or self._is_planned(part)]

    def _is_planned(self, component: Component) -> bool:
        name = f"{component.kind}:{component.name}"
        return any(
            name in (unit.get("component-name"), *unit.get("components", ()))
            for unit in self._usual_plan["install-plan"]
            if unit["pkg-name"] == component.package
        )

    def components(self) -> list[Component]:
        return self._components

    @property
    def _version(self) -> str:
        return str(self._usual_plan["compiler-id"]).partition("-")[2]

    def compiler(self) -> str:
        """The plan has only the compiler's version, so the path is looked for as cabal does."""
        given = re.findall(r"--with-(?:compiler|ghc)=(.+)", "\n".join(self._options.tool_options))
        names = [*given[-1:], self._settings.compiler(), os.environ.get("GHC", "")]
        for name in filter(None, [*names, "ghc", f"ghc-{self._version}"]):
            path = shutil.which(os.path.join(self.root, name) if os.sep in name else name)
            if path and os.path.basename(path) != "fun-ghc":
                if Compiler(os.path.abspath(path)).version == self._version:
                    return os.path.abspath(path)
        raise InspectError(f"cabal uses GHC {self._version}, which is not on PATH; set GHC to it")

    def build(self, component: Component) -> Built:
        script = write_scripts(self.work_folder, self.compiler(), self._version)
        project_file = self._settings.copy_to(self.work_folder, self._additions(component))
        folder = os.path.join(self.work_folder, "dist")
        command = [self._cabal, "build", component.target, *self._options.tool_options]
        # cabal takes the folder from which it finds a relative path for the project's root.
        command += [f"--project-file={os.path.relpath(project_file, self.root)}"]
        command += [f"--builddir={folder}", f"--with-compiler={script}", _NO_ENVIRONMENT_FILE]
        tools.build_with(command, self.root)
        return self._built(component, _plan_in(folder)["install-plan"])

    def _additions(self, target: Component) -> list[str]:
        own = sorted({component.package for component in self._components})
        added = [name for name in dict.fromkeys(self._options.dependencies) if name not in own]
        options = " ".join(map(quoted, [DEBUG_MARK, *self._options.ghc_options]))
        lines = ["profiling: False"]
        lines += (f"packages: {quoted(self._unpacked(name))}" for name in added)
        for name in own:
            lines += [f"package {name}", f"  ghc-options: {options}"]
        # Enabling one only if need be saves configuring again for each change of target.
        if target.kind in _STANZAS and (self._needs_enabling or not self._is_planned(target)):
            lines += [f"package {target.package}", f"  {_STANZAS[target.kind]}: True"]
        for name in added:
            lines += [f"package {name}", f"  ghc-options: {DEBUG_MARK}"]
            lines += (f"  {stanza}: False" for stanza in _STANZAS.values())
        return lines

    def _unpacked(self, package: str) -> str:
        """Return a dependency's source. As a local package, it stays out of the store."""
        units = [unit for unit in self._usual_plan["install-plan"] if unit["pkg-name"] == package]
        if not units:
            raise InspectError(f"the project does not depend on a package named {package}")
        name = f"{package}-{units[0]['pkg-version']}"
        sources = os.path.join(self.work_folder, "sources")
        folder = os.path.join(sources, name)
        if not _cabal_files(folder):
            origin = units[0].get("pkg-src", {})
            if origin.get("type") == "source-repo":
                self._copy_checkout(package, folder)
            else:
                wanted = origin.get("path") or origin.get("uri") or name
                tools.attempt([self._cabal, "get", wanted, f"--destdir={sources}"], self.root)
        if not _cabal_files(folder):
            raise InspectError(f"cabal cannot get the source of {name}")
        return os.path.relpath(folder, self.root)

    def _copy_checkout(self, package: str, folder: str) -> None:
        checkouts = glob.escape(os.path.join(self.work_folder, "plan", "src"))
        for path in glob.glob(f"{checkouts}/**/{package}.cabal", recursive=True)[:1]:
            shutil.copytree(os.path.dirname(path), folder, ignore=shutil.ignore_patterns(".git"))

    def _built(self, component: Component, units: list[Unit]) -> Built:
        name = "lib" if component.is_main_library else f"{component.kind}:{component.name}"
        unit, details = _unit_of(units, component.package, name)
        output = os.path.join(self.root, unit["dist-dir"], "build")
        if not component.is_main_library:
            output = os.path.join(output, component.name)
        environment = {
            f"{other.package.replace('-', '_')}_datadir": other.data_folder
            for other in self._components
        }
        programs = {other["id"]: other.get("bin-file") for other in units}
        helpers = filter(None, map(programs.get, details.get("exe-depends", [])))
        if folders := list(dict.fromkeys(map(os.path.dirname, helpers))):
            environment["PATH"] = os.pathsep.join([*folders, *os.get_exec_path()])
        arguments = []
        if component.kind in _ARGUMENT_FIELDS:
            environment["HASKELL_DIST_DIR"] = unit["dist-dir"]
            for value in self._settings.values(component.package, _ARGUMENT_FIELDS[component.kind]):
                arguments += shlex.split(value)
        program = os.path.join(self.root, details["bin-file"]) if "bin-file" in details else ""
        return Built(program, output, environment, arguments)


def is_root(folder: str) -> bool:
    return os.path.isfile(os.path.join(folder, PROJECT_FILE))


def is_package(folder: str) -> bool:
    return bool(_cabal_files(folder))


def _cabal_files(folder: str) -> list[str]:
    return list(filter(os.path.isfile, glob.glob(os.path.join(glob.escape(folder), "*.cabal"))))


def _plan_in(build_folder: str) -> dict[str, Any]:
    path = os.path.join(build_folder, "cache", "plan.json")
    try:
        plan: dict[str, Any] = json.loads(tools.read_text(path))
    except ValueError:
        raise InspectError(f"cabal's plan is missing or damaged; delete {build_folder}") from None
    return plan


def _unit_of(units: list[Unit], package: str, component: str) -> tuple[Unit, Unit]:
    """Return a component's unit, and its details. A custom setup makes one unit of a package."""
    for unit in units:
        if unit["pkg-name"] == package and unit.get("style") == "local":
            if unit.get("component-name") == component:
                return unit, unit
            if component in unit.get("components", {}):
                return unit, unit["components"][component]
    raise InspectError(f"cabal's plan has no {component} in {package}")

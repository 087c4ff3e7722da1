"""Builds with Stack, in a work folder of our own.

Stack keeps its own compiler, and so its snapshot. Only the packages to debug are configured with
ours, through a configuration file that Stack merges with the project's.
"""

from __future__ import annotations

import json
import os
import secrets
from functools import cached_property

from gdb_ext.errors import InspectError
from gdb_ext.haskell.projects import tools
from gdb_ext.haskell.projects.compiler_script import UNPACKED, write_scripts
from gdb_ext.haskell.projects.packages import Component, components_in
from gdb_ext.haskell.projects.project import Built, Options
from gdb_ext.haskell.recorder.command_line import DEBUG_MARK
from gdb_ext.haskell.recorder.compiler import Compiler
from gdb_ext.inherited import inherited

PROJECT_FILE = "stack.yaml"
BUILD_FOLDER = ".stack-work"
OUR_FOLDER = ".stack-work-fun-debug"  # Stack cannot have one work folder within another.
_SYSTEM_SETTINGS = "/etc/stack/config.yaml"
# The user's settings may turn these on, and the first would install the debug build.
_ONLY_BUILD = (
    "--no-copy-bins --no-copy-compiler-tool --no-run-tests --no-run-benchmarks --no-haddock"
    " --no-executable-profiling --no-library-profiling"
).split()
_NO_STRIPPING = ["--disable-library-stripping", "--disable-executable-stripping"]


class StackProject:
    def __init__(self, project_file: str, options: Options) -> None:
        self.root = os.path.dirname(project_file)
        self.work_folder = os.path.join(self.root, OUR_FOLDER)
        self._options = options
        self._stack = [
            tools.require("stack", "builds this project"),
            f"--stack-yaml={project_file}",
            f"--work-dir={OUR_FOLDER}",
            "--lock-file=read-only",
            *options.tool_options,
        ]

    @cached_property
    def _components(self) -> list[Component]:
        listed = tools.ask(
            [*self._stack, "ide", "packages", "--cabal-files", "--stdout"], self.root
        )
        return [component for path in listed.splitlines() for component in components_in(path)]

    def components(self) -> list[Component]:
        return self._components

    @cached_property
    def _paths(self) -> dict[str, str]:
        listed = tools.ask([*self._stack, "path", "--compiler-exe", "--dist-dir"], self.root)
        return dict(line.partition(": ")[::2] for line in listed.splitlines())

    def compiler(self) -> str:
        return self._paths["compiler-exe"]

    def build(self, component: Component) -> Built:
        target = f"{component.package}:lib" if component.kind == "lib" else component.target
        command = [*self._stack, "build", target, *_ONLY_BUILD]
        variables = {"STACK_GLOBAL_CONFIG": self._write_settings()}
        if self._added:
            variables["TMPDIR"] = os.path.join(self._sources, UNPACKED)
            os.makedirs(variables["TMPDIR"], exist_ok=True)
        for folder in {self.root, *(other.folder for other in self._components)}:
            tools.update_file(os.path.join(folder, OUR_FOLDER, ".gitignore"), "*\n")
        tools.build_with(command, self.root, variables)
        output = os.path.join(component.folder, self._paths["dist-dir"], "build")
        if not component.is_main_library:
            output = os.path.join(output, component.name)
        program = "" if component.kind == "lib" else os.path.join(output, component.name)
        return Built(program, output, self._environment(variables), [])

    @cached_property
    def _added(self) -> list[str]:
        own = {component.package for component in self._components}
        added = [name for name in self._options.dependencies if name not in own]
        if added:
            query = [*self._stack, "ls", "dependencies", "--test", "--bench"]
            listed = tools.attempt(query, self.root)  # It fails on `extra-package-dbs`.
            unknown = [name for name in added if name.encode() not in listed.stdout.split()]
            if unknown and not listed.returncode:
                raise InspectError(f"the project does not depend on a package named {unknown[0]}")
        return added

    @property
    def _sources(self) -> str:
        return os.path.join(self.work_folder, "sources")

    def _write_settings(self) -> str:
        ghc = self.compiler()
        script = write_scripts(self.work_folder, ghc, Compiler(ghc).version)
        flags = [f"--with-ghc={script}", f"--ghc-option={DEBUG_MARK}", *_NO_STRIPPING]
        ours = [f"--ghc-option={option}" for option in self._options.ghc_options]
        packages = {"$locals": flags + ours}
        for name in self._added:
            packages[name] = [*flags, f"--ghc-option={DEBUG_MARK}_{self._sources_id()}"]
        system = tools.read_text(os.environ.get("STACK_GLOBAL_CONFIG") or _SYSTEM_SETTINGS)
        text = f"{system}\nconfigure-options: {json.dumps(packages, ensure_ascii=False)}\n"
        return tools.update_file(os.path.join(self.work_folder, "config.yaml"), text)

    def _sources_id(self) -> str:
        """Return a word that changes if the kept sources are deleted, so Stack builds them anew."""
        path = os.path.join(self._sources, "id")
        return tools.read_text(path) or tools.read_text(
            tools.update_file(path, secrets.token_hex(4))
        )

    def _environment(self, ours: dict[str, str]) -> dict[str, str]:
        """Return what Stack adds for a program that it runs."""
        listed = tools.ask([*self._stack, "exec", "--", "env", "-0"], self.root, ours)
        found = dict(entry.partition("=")[::2] for entry in listed.split("\0") if entry)
        given = inherited().environment
        return {
            name: value
            for name, value in found.items()
            if name not in ours and given.get(os.fsencode(name)) != os.fsencode(value)
        }

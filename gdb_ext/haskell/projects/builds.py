"""From what the user has asked for, to a program that is ready to run."""

from __future__ import annotations

import os
from collections.abc import Callable

from gdb_ext.errors import InspectError
from gdb_ext.haskell.projects import calls, targets
from gdb_ext.haskell.projects.compiler_script import recorded_flags
from gdb_ext.haskell.projects.finding import find_project
from gdb_ext.haskell.projects.lone_file import LoneFile
from gdb_ext.haskell.projects.packages import SOURCE_SUFFIXES, Component
from gdb_ext.haskell.projects.project import Built, Options, Project
from gdb_ext.model.launch import Launch


class SeveralTargetsError(InspectError):
    def __init__(self, names: list[str]) -> None:
        super().__init__("name one of these targets")
        self.names = names


class Request:
    """A target or a file, or neither, and perhaps an expression to call in it."""

    def __init__(self, target: str, call: str | None, tool: str, options: Options) -> None:
        self._target, self._call, self._options = target, call, options
        self._file = ""
        if target.endswith(SOURCE_SUFFIXES):
            if not os.path.isfile(target):
                raise InspectError(f"there is no file {target}")
            self._file = os.path.realpath(target)
        folder = os.path.dirname(self._file) or os.getcwd()
        self._project = find_project(folder, tool, options)
        if self._project is None and not self._file:
            raise InspectError(
                f"there is no cabal or Stack project in {folder} or above it; name a .hs file"
            )

    def choices(self) -> list[str]:
        """Return the targets that fit."""
        return [component.target for component in self._candidates()] or [self._file]

    def build(self, say: Callable[[str], None]) -> Launch:
        candidates = self._candidates()
        if len(candidates) > 1:
            raise SeveralTargetsError(self.choices())
        if self._project is None or not candidates:
            return self._build_lone_file(say)
        (component,) = candidates
        built = self._project.build(component)
        if self._call is not None:
            return self._build_call(self._project, component, built, say)
        folder = os.getcwd() if component.kind == "exe" else component.folder
        return Launch(
            built.program,
            built.arguments,
            folder,
            built.environment,
            component.kind,
            component.target,
        )

    def _candidates(self) -> list[Component]:
        """Return the components that fit; none means a lone file."""
        if self._project is None:
            return []
        components = self._project.components()
        if self._file:
            owners = targets.owning(components, self._file)
            if not owners or self._is_script(owners):
                return []
            if self._call is not None:
                return [owner for owner in owners if owner.kind == "lib"][:1] or owners[:1]
            if programs := targets.programs_with(components, owners):
                return programs
            raise InspectError(f"no program uses {self._target}; give an expression with --call")
        wanted = "library" if self._call is not None else "executable, test suite or benchmark"
        usable = [part for part in components if (part.kind == "lib") == (self._call is not None)]
        if not usable:
            advice = (
                "name a .hs file" if self._call is not None else "give an expression with --call"
            )
            raise InspectError(f"the project has no {wanted}; {advice}")
        if not self._target:
            return self._with_the_expression(usable) if self._call is not None else usable
        if found := targets.named(usable, self._target):
            return found
        if os.path.isdir(self._target):
            if found := [part for part in usable if os.path.samefile(part.folder, self._target)]:
                return found
        names = ", ".join(component.target for component in usable)
        raise InspectError(f"the project has no {wanted} {self._target}; it has {names}")

    def _is_script(self, owners: list[Component]) -> bool:
        """Return whether the file is a program of its own that only lies in a source folder."""
        is_listed = any(owner.lists(self._file) for owner in owners)
        return not is_listed and LoneFile(self._file, ()).module == "Main"

    def _with_the_expression(self, libraries: list[Component]) -> list[Component]:
        """Return the libraries that define the first of the expression's names that any does."""
        for name in calls.names_in(self._call or ""):
            if found := [part for part in libraries if calls.defining(name, _sources(part))]:
                return found
        return libraries

    def _build_lone_file(self, say: Callable[[str], None]) -> Launch:
        if self._options.dependencies:
            raise InspectError("--with needs a cabal or Stack target")
        variables = {}
        if self._project is not None:
            say(f"{self._target} is in none of the project's targets, so it is built alone")
            variables["GHC"] = self._project.compiler()
        file = LoneFile(self._file, self._options.ghc_options)
        if self._call is None:
            return Launch(file.build(variables), [], os.getcwd(), {}, "file", self._file)
        scope = calls.Scope(file.root, variables, file.flags, (), {file.module: self._file})
        call = calls.build_call(self._call, scope, file.module, file.work_folder, say)
        return Launch(call.program, [], os.getcwd(), {}, "call", self._file, call.start)

    def _build_call(
        self, project: Project, component: Component, built: Built, say: Callable[[str], None]
    ) -> Launch:
        flags = calls.compile_flags(recorded_flags(built.output_folder), component.kind == "lib")
        if not flags:
            raise InspectError(f"{component.target} has no modules to call")
        sources, inside = _sources(component), ""
        if self._file:
            inside = LoneFile(self._file, ()).module
            sources[inside] = self._file
        variables = {"GHC": project.compiler()}
        scope = calls.Scope(component.folder, variables, flags, component.exposed_modules, sources)
        call = calls.build_call(self._call or "", scope, inside, project.work_folder, say)
        target = self._file or component.target
        return Launch(call.program, [], os.getcwd(), built.environment, "call", target, call.start)


def _sources(component: Component) -> dict[str, str]:
    paths = {module: component.source_of(module) for module in component.modules}
    return {module: path for module, path in paths.items() if path}

"""The files of the build that made a package, checked against the program.

An interface that has changed since could lay out a record in another way, and give wrong answers.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from gdb_ext.binary.relocatable import Archive, ObjectFile
from gdb_ext.errors import InspectError
from gdb_ext.haskell.evaluation.compiler import ResidentCompiler, find_compiler
from gdb_ext.haskell.evaluation.scopes import FrameScope
from gdb_ext.haskell.index_schema import facts_of, haskell_files
from gdb_ext.haskell.names.zencoding import z_decode
from gdb_ext.haskell.readers.debug_fun import Summary, interface_digest
from gdb_ext.haskell.readers.module_scope import ModuleScope
from gdb_ext.text import decode

_MAIN_UNIT = "main"
_MODULE = re.compile(r"(?:[^\W\d][\w']*\.)*[^\W\d][\w']*")
_UNHASHED = ("", "inplace")  # What a package that is built in its project has for an ABI hash.


class Project:
    def __init__(
        self, scope: FrameScope, summaries: list[Summary], say: Callable[[str], None]
    ) -> None:
        self._image, self._unit = scope.place.image, scope.module.unit
        self._recorded = [
            summary
            for summary in summaries
            if summary.interface and _MODULE.fullmatch(summary.module)
        ]
        self._unchanged: dict[str, tuple[int, int]] = {}  # The size and time of each that matched.
        self._archives = cache(self._find_archives)
        self._opened = cache(Archive)
        self._objects = cache(self._read_object)
        program = scope.runtime.program
        ways = [facts["way"] for _, facts, _ in haskell_files(program) if facts["way"]]
        self._way = "".join(ways[:1]).removeprefix("rts").removeprefix("_v")
        if "_p" in self._way:
            raise InspectError("Nothing can be evaluated in a profiling build.")
        self._own: dict[str, str] = {
            summary.module: self._located(summary)
            for summary in self._recorded
            if summary.interface[0] == self._unit
        }
        self._roots = list(dict.fromkeys(filter(None, map(_root, self._own.items()))))
        version = facts_of(scope.place.index)["version"]
        ghc = find_compiler(scope.module.compiler, version)
        self.compiler = ResidentCompiler(ghc, scope.module, self._roots, say)
        for module, path in self._own.items():
            if not _root((module, path)):
                self.compiler.use_interface(module, path)

    def close(self) -> None:
        if self.compiler.is_running:
            self.compiler.close()

    def _located(self, summary: Summary) -> str:
        """Return where a module's interface is now. The project's folder may have been moved."""
        _, directory, name, _ = summary.interface
        beside = os.path.join(os.path.dirname(os.path.abspath(self._image.elf.path)), name)
        paths = [os.path.join(directory, name), beside, *self._image.search.paths(name, directory)]
        return os.path.abspath(next(filter(os.path.exists, paths), paths[0]))

    def verify(self, scope: ModuleScope) -> None:
        """Raise InspectError if a file that GHC may read is not the one that the program had."""
        packages = self.compiler.packages
        for unit, abi in scope.abis.items():
            if unit in packages and packages[unit].abi != abi:
                raise InspectError(f"The package {unit} has changed since the program was built.")
        recorded_units = set()
        for summary in self._recorded:
            unit, module = summary.interface[0], summary.module
            recorded_units.add(unit)
            if unit == self._unit and (module != "Main" or module == scope.module):
                self._verify_interface(self._own[module], summary)
            elif unit in scope.abis and unit in packages:
                name = module.replace(".", "/") + ".hi"
                paths = [os.path.join(folder, name) for folder in packages[unit].import_folders]
                self._verify_interface(next(filter(os.path.exists, paths), name), summary)
        for unit in scope.abis.keys() & packages.keys() - recorded_units:
            for path in self._archives(unit):
                self._require_older(path, unit)

    def _verify_interface(self, path: str, summary: Summary) -> None:
        try:
            status = os.stat(path)
            if self._unchanged.get(path) == (status.st_size, status.st_mtime_ns):
                return
            digest = interface_digest(Path(path).read_bytes())
        except OSError as error:
            cause = f"{path}: {error.strerror}"
            raise InspectError(f"Expressions need the build's interface files; {cause}.") from None
        if digest != summary.interface[3]:
            raise InspectError(f"{path} is not the one that this program was built with.")
        self._unchanged[path] = status.st_size, status.st_mtime_ns

    def _require_older(self, path: str, unit: str) -> None:
        """Nothing but its time says whether a file of the project's own is the program's."""
        package = self.compiler.packages.get(unit)
        is_own = unit == self._unit or package is None or package.abi in _UNHASHED
        if is_own and unit != "rts" and not self._image.is_newer_than(path):
            raise InspectError(f"{path} is newer than this program.")

    def object_with(self, symbol: bytes, wanting: ObjectFile | None) -> ObjectFile | None:
        """Return the object that defines a symbol which the program lacks."""
        first, second, *_ = (z_decode(part) or "" for part in [*decode(symbol).split("_"), ""])
        packages = self.compiler.packages
        unit, module = (first, second) if first in packages or first == self._unit else ("", first)
        if (unit or _MAIN_UNIT) == self._unit and _MODULE.fullmatch(module):
            for path in self._objects_of(module):
                if symbol in (found := self._objects(path)).defined:
                    return found
        if unit:
            units = [unit]
        else:  # This is C, which may be in any package that the object's own depends on.
            near = [u for u in packages if wanting and wanting.path in self._archives(u)]
            units = [*self._with_dependencies(near or [*packages]), "rts"]
        for unit in units:
            for path in self._archives(unit):
                if member := self._opened(path).member_with(symbol):
                    self._require_older(path, unit)
                    return member
        return None

    def _objects_of(self, module: str) -> Iterator[str]:
        paths = [os.path.join(root, *module.split(".")) + ".o" for root in self._roots]
        if module in self._own:
            paths.insert(0, self._own[module].removesuffix(".hi") + ".o")
        return filter(os.path.exists, paths)

    def _read_object(self, path: str) -> ObjectFile:
        self._require_older(path, self._unit)
        try:
            return ObjectFile(Path(path).read_bytes(), path)
        except OSError as error:
            raise InspectError(f"cannot read {path}: {error.strerror}") from None

    def _with_dependencies(self, units: list[str]) -> list[str]:
        packages, found = self.compiler.packages, list(units)
        for unit in found:
            found += [other for other in packages[unit].depends if other in packages.keys() - found]
        return found

    def _find_archives(self, unit: str) -> list[str]:
        package = self.compiler.packages.get(unit)
        if package is None:
            return []
        way = self._way if unit == "rts" else ""
        names = [f"lib{library}{way}.a" for library in package.libraries]
        paths = (os.path.join(folder, name) for folder in package.library_folders for name in names)
        return list(filter(os.path.exists, paths))


def _root(interface: tuple[str, str]) -> str:
    """Return the folder in which GHC would find a module's interface; empty if there is none."""
    module, path = interface
    name = f"/{module.replace('.', '/')}.hi"
    return path.removesuffix(name) if path.endswith(name) else ""

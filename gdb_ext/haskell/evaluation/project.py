"""The files of the build that made a package, checked against the program.

An interface that has changed since could lay out a record in another way, and give wrong answers.
"""

from __future__ import annotations

import contextlib
import errno
import os
import re
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from stat import S_ISREG

from gdb_ext.binary.relocatable import Archive, ObjectFile, SharedObject
from gdb_ext.errors import InspectError
from gdb_ext.haskell.evaluation.compiler import Interfaces, ResidentCompiler, find_compiler
from gdb_ext.haskell.evaluation.scopes import FrameScope
from gdb_ext.haskell.index_schema import facts_of, haskell_files
from gdb_ext.haskell.names.zencoding import z_decode
from gdb_ext.haskell.readers.debug_fun import Summary, interface_digest
from gdb_ext.haskell.readers.module_scope import ModuleScope
from gdb_ext.text import decode, printable

_MAIN_UNIT = "main"
_MODULE = re.compile(r"(?:[^\W\d][\w']*\.)*[^\W\d][\w']*")
# After its magic number, an interface has GHC's version and the way, each after its length.
_DYNAMIC_HEADER = re.compile(rb"(?s).{4,20}?\d{3,}\x03dyn")
_UNHASHED = ("", "inplace")  # What a package that is built in its project has for an ABI hash.


class Project:
    def __init__(
        self, scope: FrameScope, summaries: list[Summary], say: Callable[[str], None]
    ) -> None:
        self._image, self._unit = scope.place.image, scope.module.unit
        self._recorded = {
            (summary.interface[0], summary.module): summary
            for summary in summaries
            if summary.interface and _MODULE.fullmatch(summary.module)
        }
        self._unchanged: dict[str, tuple[int, int]] = {}  # The size and time of each that matched.
        self._archives = cache(self._find_archives)
        self._opened = cache(Archive)
        self._objects = cache(self._read_object)
        program = scope.runtime.program
        ways = [facts["way"] for _, facts, _ in haskell_files(program) if facts["way"]]
        self._way = "".join(ways[:1]).removeprefix("rts").removeprefix("_v")
        self._has_shared_runtime = any("libHSrts" in image.name for image, _ in program.mappings)
        self._version = facts_of(scope.place.part)["version"]
        self._own = {
            module: self._located(summary)
            for (unit, module), summary in self._recorded.items()
            if unit == self._unit
        }
        self._roots = list(dict.fromkeys(map(_root, self._own.items())))
        if scope.module.module not in self._own:
            name = printable(scope.module.module)
            raise InspectError(f"The interface file of {name} was not recorded; compile it again.")
        self._verify_module(self._unit, scope.module.module)
        self._is_dynamic = _is_dynamic(self._own[scope.module.module])
        ghc = find_compiler(scope.module.compiler, self._version)
        interfaces = Interfaces(self._own, self._roots, self._is_dynamic)
        self.compiler: ResidentCompiler = ResidentCompiler(
            ghc, scope.module, interfaces, self._verify_module, say
        )

    def close(self) -> None:
        if self.compiler.is_running:
            self.compiler.close()

    def _located(self, summary: Summary) -> str:
        """Return where a module's interface is now. The project's folder may have been moved."""
        _, directory, name, _ = summary.interface
        beside = os.path.join(os.path.dirname(os.path.abspath(self._image.elf.path)), name)
        paths = [os.path.join(directory, name), beside, *self._image.search.paths(name, directory)]
        existing = list(filter(os.path.isfile, dict.fromkeys(map(os.path.abspath, paths))))
        for path in existing:  # The program may be in a copy of a project that was built again.
            with contextlib.suppress(InspectError):
                self._verify_interface(path, summary)
                return path
        return os.path.abspath((existing or paths)[0])

    def verify(self, scope: ModuleScope) -> None:
        """Raise InspectError if a file that GHC may read is not the one that the program had."""
        packages = self.compiler.packages
        for unit, abi in scope.abis.items():
            if unit not in packages:
                raise InspectError(f"The package {printable(unit)} is not where the build had it.")
            if packages[unit].abi != abi:
                raise InspectError(f"The package {unit} has changed since the program was built.")
        for unit, module in self._recorded:
            if unit == self._unit or unit in scope.abis:
                self._verify_module(unit, module)

    def _verify_module(self, unit: str, module: str) -> None:
        """A module has no record if the link left it out, or if plain `ghc` compiled it."""
        summary = self._recorded.get((unit, module))
        if summary and unit == self._unit:
            self._verify_interface(self._own[module], summary)
        elif summary and unit in self.compiler.packages:
            suffix = os.path.splitext(summary.interface[2])[1]
            self._verify_interface(self._interface_of(unit, module, suffix), summary)
        elif self._is_built_in_project(unit):
            suffix = ".dyn_hi" if self._is_dynamic and unit != self._unit else ".hi"
            if os.path.exists(path := self._interface_of(unit, module, suffix)):
                self._require_older(path, unit)
            elif module != "GHC.Prim":  # GHC has that one within itself.
                raise _unreadable(path, os.strerror(errno.ENOENT))

    def _interface_of(self, unit: str, module: str, suffix: str) -> str:
        package = self.compiler.packages.get(unit)
        folders = package.import_folders if package and unit != self._unit else self._roots
        name = module.replace(".", "/") + suffix
        paths = [os.path.join(folder, name) for folder in folders] or [name]
        return next(filter(os.path.exists, paths), paths[0])

    def _verify_interface(self, path: str, summary: Summary) -> None:
        try:
            status = os.stat(path)
            if self._unchanged.get(path) == (status.st_size, status.st_mtime_ns):
                return
            digest = interface_digest(Path(path).read_bytes()) if S_ISREG(status.st_mode) else ""
        except OSError as error:
            raise _unreadable(path, error.strerror) from None
        if digest != summary.interface[3]:
            raise InspectError(
                f"{printable(path)} is not the one that this program was built with."
            )
        self._unchanged[path] = status.st_size, status.st_mtime_ns

    def _is_built_in_project(self, unit: str) -> bool:
        package = self.compiler.packages.get(unit)
        return unit == self._unit or bool(package and package.abi in _UNHASHED and unit != "rts")

    def _require_older(self, path: str, unit: str) -> None:
        """Nothing but its time says whether a file of the project's own is the program's."""
        if self._is_built_in_project(unit) and not self._image.is_newer_than(path):
            raise InspectError(f"{printable(path)} is newer than this program.")

    def object_with(self, symbol: bytes, wanting: ObjectFile | None) -> ObjectFile | None:
        """Return the object that defines a symbol which the program lacks."""
        first, second, *_ = (z_decode(part) or "" for part in [*decode(symbol).split("_"), ""])
        packages = self.compiler.packages
        unit, module = (first, second) if first in packages or first == self._unit else ("", first)
        if (unit or _MAIN_UNIT) == self._unit and _MODULE.fullmatch(module):
            for path in self._objects_of(module):
                if symbol in (found := self._objects(ObjectFile, path, self._unit)).defined:
                    return found
        if unit:
            for path in self._shared_libraries(unit):
                if symbol in (found := self._objects(SharedObject, path, unit)).defined:
                    return found
            units = [unit]
        else:  # This is C, which may be in any package that the object's own depends on.
            near = [u for u in packages if wanting and wanting.path in self._archives(u)]
            units = [*self._with_dependencies(near or [*packages]), "rts"]
        for unit in units:
            for path in self._archives(unit):
                if symbol in (archive := self._opened(path)):
                    self._require_older(path, unit)
                    return archive.member_with(symbol)
        return None

    def _objects_of(self, module: str) -> Iterator[str]:
        paths = [os.path.join(root, *module.split(".")) + ".o" for root in self._roots]
        if module in self._own:
            paths.insert(0, self._own[module].removesuffix("hi") + "o")
        return filter(os.path.isfile, paths)

    def _shared_libraries(self, unit: str) -> Iterator[str]:
        """The code in an archive could not reach the data of a dynamic program's libraries."""
        package = self.compiler.packages.get(unit)
        if package and self._has_shared_runtime:
            for folder in (*package.shared_folders, *package.library_folders):
                paths = (f"{folder}/lib{name}-ghc{self._version}.so" for name in package.libraries)
                yield from filter(os.path.isfile, paths)

    def _read_object(self, kind: type[ObjectFile], path: str, unit: str) -> ObjectFile:
        self._require_older(path, unit)
        try:
            return kind(Path(path).read_bytes(), path)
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


def _unreadable(interface: str, cause: str | None) -> InspectError:
    where = printable(interface)
    return InspectError(f"Expressions need the build's interface files; {where}: {cause}.")


def _root(interface: tuple[str, str]) -> str:
    """Return the folder in which a module's interface is found by the module's name."""
    module, path = interface
    stem, name = os.path.splitext(path)[0], f"/{module.replace('.', '/')}"
    return stem.removesuffix(name) if stem.endswith(name) else os.path.dirname(path)


def _is_dynamic(interface: str) -> bool:
    """Return whether GHC wrote an interface with -dynamic. It reads it only with the same flag."""
    with open(interface, "rb") as file:
        return _DYNAMIC_HEADER.match(file.read(64)) is not None

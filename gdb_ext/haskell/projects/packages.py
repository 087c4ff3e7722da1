"""A package's components, as far as choosing a target needs them. Conditionals count as true."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from gdb_ext.haskell.projects.fields import Section, read_sections, words_in

_KINDS = {"library": "lib", "executable": "exe", "test-suite": "test", "benchmark": "bench"}
_DEPENDENCY = re.compile(r"(?:^|,)\s*([A-Za-z0-9][\w-]*)(?:\s*:\s*(\{[^}]*\}|[\w-]+))?")
_MODULE_FIELDS = ("exposed-modules", "other-modules")
SOURCE_SUFFIXES = (".hs", ".lhs", ".hsc", ".x", ".y")


class Component(NamedTuple):
    package: str
    kind: str  # lib, exe, test or bench
    name: str
    folder: str  # The package's.
    source_folders: tuple[str, ...]
    main_files: tuple[str, ...]
    exposed_modules: tuple[str, ...]
    modules: tuple[str, ...]
    dependencies: frozenset[str]  # The names of packages and of their inner libraries.
    data_folder: str

    @property
    def target(self) -> str:
        """Its full name, as both cabal and Stack write those of programs."""
        return f"{self.package}:{self.kind}:{self.name}"

    @property
    def is_main_library(self) -> bool:
        return self.kind == "lib" and self.name == self.package

    def lists(self, path: str) -> bool:
        """Return whether a file is its main file or one of the modules that it names."""
        for relative in self.relative_paths(path):
            module = os.path.splitext(relative)[0].replace("/", ".")
            if relative in self.main_files or module in self.modules:
                return True
        return False

    def relative_paths(self, path: str) -> Iterator[str]:
        """Yield a file's path from each of the source folders that hold it."""
        for folder in self.source_folders:
            relative = os.path.relpath(path, folder)
            if not relative.startswith("../"):
                yield relative

    def source_of(self, module: str) -> str | None:
        stems = (os.path.join(folder, *module.split(".")) for folder in self.source_folders)
        paths = (stem + suffix for stem in stems for suffix in SOURCE_SUFFIXES)
        return next(filter(os.path.isfile, paths), None)


def components_in(cabal_file: str) -> list[Component]:
    whole = read_sections(cabal_file)
    folder, package = os.path.dirname(os.path.realpath(cabal_file)), whole.last("name")
    shared = {section.name: section for section in whole.sections if section.kind == "common"}
    data_folder = os.path.normpath(os.path.join(folder, whole.last("data-dir")))
    components = []
    for section in whole.sections:
        if section.kind not in _KINDS or section.last("buildable").lower() == "false":
            continue
        parts = _with_imports(section, shared)
        sources = _words(parts, "hs-source-dirs") or (".",)
        components.append(
            Component(
                package,
                _KINDS[section.kind],
                section.name or package,
                folder,
                tuple(os.path.realpath(os.path.join(folder, name)) for name in sources),
                tuple(map(os.path.normpath, _words(parts, "main-is"))),
                _words(parts, "exposed-modules"),
                _words(parts, *_MODULE_FIELDS),
                frozenset(_dependencies(parts)),
                data_folder,
            )
        )
    return components


def _with_imports(section: Section, shared: dict[str, Section]) -> list[Section]:
    """Return a section, and the common stanzas that it imports, directly or not."""
    parts, unused = [section], dict(shared)
    for part in parts:
        parts += [unused.pop(name) for name in _words([part], "import") if name in unused]
    return parts


def _words(parts: list[Section], *names: str) -> tuple[str, ...]:
    values = (value for part in parts for name in names for value in part.values(name))
    return tuple(dict.fromkeys(word for value in values for word in words_in(value)))


def _dependencies(parts: list[Section]) -> Iterator[str]:
    for value in (value for part in parts for value in part.values("build-depends")):
        for package, libraries in _DEPENDENCY.findall(value):
            yield from words_in(libraries.strip("{}")) or [package]

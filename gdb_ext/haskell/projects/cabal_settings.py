"""A cabal project's settings: the few that we read, and a copy of them all to which we can add."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from gdb_ext.haskell.projects import tools
from gdb_ext.haskell.projects.fields import Section, parse

PROJECT_FILE = "cabal.project"
_SUFFIXES = ("", ".freeze", ".local")  # In cabal's order, in which the last one wins.
_IMPLICIT_PROJECT = "packages: ./*.cabal\n"
_LOCAL_IMPORT = re.compile(r"(?im)^([ \t]*import[ \t]*:\s*)(?!\w+://)(\S.*?)[ \t]*$")


class Settings:
    def __init__(self, root: str) -> None:
        self._root = root
        self._path = os.path.join(root, PROJECT_FILE)

    def copy_to(self, folder: str, additions: list[str]) -> str:
        """Write the project's files to another folder, and return the main one's path."""
        copy = os.path.join(folder, PROJECT_FILE)
        texts = {suffix: tools.read_text(self._path + suffix) for suffix in _SUFFIXES}
        if not os.path.exists(self._path):
            texts[""] = _IMPLICIT_PROJECT
        texts[".local"] = "\n".join([texts[".local"], *additions, ""])
        for suffix, text in texts.items():
            absolute = _LOCAL_IMPORT.sub(lambda m: m[1] + os.path.join(self._root, m[2]), text)
            tools.update_file(copy + suffix, absolute)
        return copy

    def compiler(self) -> str:
        """Return what `with-compiler` is set to; empty if nothing sets it."""
        names = (file.last("with-compiler") for file in (*_user_settings(), *self._files()))
        return ["", *filter(None, names)][-1]

    def values(self, package: str, field: str) -> Iterator[str]:
        """Yield each value that the project gives to a field of one of its own packages."""
        for file in self._files():
            stanzas = (part for part in file.sections if part.kind == "package")
            for section in (file, *(part for part in stanzas if part.name in ("*", package))):
                yield from (value for name, value in section.fields if name == field)

    def _files(self) -> Iterator[Section]:
        seen: set[str] = set()
        for suffix in _SUFFIXES:
            yield from _with_imports(self._path + suffix, seen)


def _with_imports(path: str, seen: set[str]) -> Iterator[Section]:
    if os.path.realpath(path) in seen:
        return
    seen.add(os.path.realpath(path))
    file = parse(tools.read_text(path).split("\n"))
    for name, value in file.fields:
        if name == "import" and "://" not in value:
            yield from _with_imports(os.path.join(os.path.dirname(path), value.strip()), seen)
    yield file


def _user_settings() -> Iterator[Section]:
    """Yield cabal's own configuration, if there is one."""
    folders = [
        os.environ.get("CABAL_DIR"),
        os.path.expanduser("~/.cabal"),
        os.path.join(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "cabal"),
    ]
    paths = [os.environ.get("CABAL_CONFIG", ""), *(f"{name}/config" for name in folders if name)]
    for path in list(filter(os.path.isfile, paths))[:1]:
        yield parse(tools.read_text(path).split("\n"))


def quoted(word: str) -> str:
    """Return a word as one item of a field."""
    if re.fullmatch(r"[\w./=+-]+", word):
        return word
    return '"' + "".join(map(_escaped, word)) + '"'


def _escaped(char: str) -> str:
    return char if char.isprintable() and char not in '"\\' else f"\\{ord(char)}\\&"

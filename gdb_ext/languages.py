"""The supported languages. Only one that a file turns out to be written in is imported."""

from __future__ import annotations

from importlib import import_module

from gdb_ext.binary.elf import Elf
from gdb_ext.haskell.detect import is_haskell
from gdb_ext.sml.detect import is_mlton

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from gdb_ext.model.image import Program
    from gdb_ext.model.language import Language


class LanguageEntry:
    def __init__(
        self,
        name: str,
        compiler: str,
        prefix: str,
        package: str,
        detects: Callable[[Elf], bool],
        has_spans: bool,
    ) -> None:
        self.name = name
        self.compiler = compiler
        self.prefix = prefix  # Of its gdb commands.
        self.package = package
        self.detects = detects
        self.has_spans = has_spans  # Whether its debug data marks whole expressions.

    def load(self) -> Language:
        language: Language = import_module(f"gdb_ext.{self.package}.language").LANGUAGE
        return language


ENTRIES = (
    LanguageEntry("Haskell", "GHC", "hs", "haskell", is_haskell, has_spans=True),
    LanguageEntry("Standard ML", "MLton", "sml", "sml", is_mlton, has_spans=False),
)


def language_of(elf: Elf) -> Language | None:
    return next((entry.load() for entry in ENTRIES if entry.detects(elf)), None)


def entry_named(name: str) -> LanguageEntry:
    (entry,) = (each for each in ENTRIES if each.name == name)
    return entry


def language_named(name: str) -> Language:
    return entry_named(name).load()


def languages_in(program: Program) -> list[Language]:
    names = (image.language.name for image, _, _ in program.indexed() if image.language)
    return [language_named(name) for name in dict.fromkeys(names)]

"""The supported languages. A language's code is imported only once a file turns out to need it."""

from __future__ import annotations

from importlib import import_module

from gdb_ext.haskell.declaration import HASKELL
from gdb_ext.sml.declaration import STANDARD_ML

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gdb_ext.binary.elf import Elf
    from gdb_ext.declaration import Declaration
    from gdb_ext.model.image import Program
    from gdb_ext.model.language import Language

DECLARATIONS = (HASKELL, STANDARD_ML)
_BY_NAME = {declaration.name: declaration for declaration in DECLARATIONS}


def declaration_named(name: str) -> Declaration:
    return _BY_NAME[name]


def language_named(name: str) -> Language:
    language: Language = import_module(f"gdb_ext.{_BY_NAME[name].package}.language").LANGUAGE
    return language


def language_of(elf: Elf) -> Language | None:
    """Return the language whose compiler made a file; None for any other file."""
    for declaration in DECLARATIONS:
        if declaration.detects(elf):
            return language_named(declaration.name)
    return None


def languages_in(program: Program) -> list[Language]:
    """Return the languages of a program's indexed files, once each."""
    names = (image.language.name for image, _, _ in program.indexed() if image.language)
    return [language_named(name) for name in dict.fromkeys(names)]


def short_names(conjunction: str, with_threads: bool = False) -> str:
    """Return the languages as a phrase for a message: all of them, or those that have threads."""
    chosen = (language for language in DECLARATIONS if language.has_threads or not with_threads)
    return f" {conjunction} ".join(language.short_name for language in chosen)

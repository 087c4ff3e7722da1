"""Makes a program of one expression, with the flags that its component is compiled with.

The expression sees what the library exports or, put at the end of a copy of one module, all that
this module sees. A `main` is then tried for each type of result, in the order that GHCi tries.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable
from typing import NamedTuple

from gdb_ext.errors import InspectError
from gdb_ext.haskell.projects import tools
from gdb_ext.haskell.projects.compiler_script import fun_ghc_command
from gdb_ext.haskell.projects.lone_file import MODULE_HEADER
from gdb_ext.haskell.source.text import code_only, read_haskell

NAME = "expression'"  # A function, so that the monomorphism restriction leaves its type alone.
_OUTSIDE, _MAIN = "Call", "FunDebugMain"
_QUALIFIED = re.compile(r"(?<![\w.'])((?:[A-Z][\w']*\.)*[A-Z][\w']*)\.(?=\S)")
_IDENTIFIER = re.compile(r"(?<![\w.'])(?:[A-Z][\w']*\.)*[a-z_][\w']*")
_MODULE_OR_FILE = re.compile(r"(?:[A-Z][\w']*\.)*[A-Z][\w']*|[^-].*\.(?:l?hs|o)")
_DROPPED = re.compile(r"--make|-no-link|-dynamic-too|-fbuilding-cabal-package|-W.*|-fwarn-.*|-v\d?")
_DROPPED_WITH_VALUE = re.compile(
    r"-(?:o|outputdir|(?:o|hi|hie|stub|hpc)dir|dyn(?:o|hi)suf|main-is|this-(?:unit-id|package-name))"
)
_KEPT_WITH_VALUE = re.compile(r"-(?:package(?:-id|-db|-env)?|fplugin(?:-opt)?|pgm\w+|opt\w)")
_MAIN_TEXT = """{{-# LANGUAGE NoRebindableSyntax, NoImplicitPrelude, NoStrict, Trustworthy,
  ExtendedDefaultRules, FlexibleInstances, UndecidableInstances #-}}
{{-# OPTIONS_GHC -O1 #-}}
module {main} (main) where
import Control.Exception (evaluate)
import Data.Functor (void)
import Control.Monad ((>>=))
import System.IO (IO, print)
import Text.Show (Show)
import {module} ({name})
class Run a where run :: a -> IO ()
instance {{-# INCOHERENT #-}} Run (IO ()) where run action = action
instance {{-# INCOHERENT #-}} Show a => Run (IO a) where run action = action >>= print
instance Show a => Run a where run = print
main :: IO ()
main = {body} ({name} ())
"""
# Each is a `main`, and what the user should know if it is the first to compile.
_RUNNERS = (
    ("run", ""),
    ("void", ""),
    ("(\\x -> void (evaluate x))", "the result cannot be shown, so it is evaluated only to WHNF"),
)


class Scope(NamedTuple):
    """What an expression is compiled against."""

    folder: str  # Where GHC runs.
    variables: dict[str, str]  # What it gets in its environment.
    flags: list[str]
    exposed_modules: tuple[str, ...]
    sources: dict[str, str]  # The file of each module.


class Call(NamedTuple):
    program: str
    start: str  # The function that holds the expression.


def compile_flags(words: list[str], is_library: bool) -> list[str]:
    """Return a component's command line without its inputs and outputs, and with its library."""
    kept, remaining = [], iter(words)
    for word in remaining:
        if _DROPPED_WITH_VALUE.fullmatch(word):
            value = next(remaining, "")
            if word == "-this-unit-id" and is_library:
                kept += ["-package-id", value]
        elif _KEPT_WITH_VALUE.fullmatch(word):
            kept += [word, next(remaining, "")]
        elif not (_DROPPED.fullmatch(word) or _MODULE_OR_FILE.fullmatch(word)):
            kept.append(word)
    return kept


def build_call(
    text: str, scope: Scope, named: str, work_folder: str, say: Callable[[str], None]
) -> Call:
    """Build an expression within the module `named`, or if that is empty, wherever it compiles."""
    folder = os.path.join(work_folder, "call")
    homes = [module for name in names_in(text) for module in defining(name, scope.sources)]
    places = [named] if named else ["", *dict.fromkeys(homes)]
    complaints = b""
    for inside in places:
        if inside:
            source, flags = _write_inside(text, inside, scope.sources[inside], folder), scope.flags
        else:
            source = _write_outside(text, scope, folder)
            flags = [*(flag for flag in scope.flags if not flag.startswith("-i")), "-i"]
        module = inside or _OUTSIDE
        objects = os.path.join(folder, f"objects-{module}")
        command = [*fun_ghc_command(), "--make", *flags, "-w", "-outputdir", objects, source]
        program = os.path.join(folder, "call")
        for body, remark in _RUNNERS:
            main = _MAIN_TEXT.format(main=_MAIN, module=module, name=NAME, body=body)
            path = tools.update_file(os.path.join(folder, f"{_MAIN}.hs"), main)
            linking = [*command, path, "-main-is", _MAIN, "-o", program]
            done = tools.attempt(linking, scope.folder, scope.variables)
            if not done.returncode:
                if remark:
                    say(remark)
                return Call(program, f"{module}.{NAME}")
            if os.fsencode(f"{_MAIN}.hs:") not in done.stderr:
                break
        complaints = complaints or done.stderr
    sys.stderr.buffer.write(complaints)
    sys.stderr.flush()
    raise InspectError("the expression does not compile")


def names_in(text: str) -> list[str]:
    """Return an expression's variables, with their qualifiers."""
    return _IDENTIFIER.findall(code_only(text.split("\n"), False))


def defining(name: str, sources: dict[str, str]) -> list[str]:
    """Return the modules in which a line starts with a name, as its definition would."""
    qualifier, _, bare = name.rpartition(".")
    definition = re.compile(rf"^{re.escape(bare)}(?![\w'])", re.M)
    return [
        module
        for module, path in sources.items()
        if qualifier in ("", module) and path.endswith(".hs")
        if definition.search(tools.read_text(path))
    ]


def _definition(text: str, indent: str = "") -> str:
    return f"{indent}{NAME} _ = " + text.replace("\n", f"\n{indent}{' ' * (len(NAME) + 5)}")


def _write_outside(text: str, scope: Scope, folder: str) -> str:
    named = dict.fromkeys(_QUALIFIED.findall(code_only(text.split("\n"), False)))
    lines = ["{-# LANGUAGE ExtendedDefaultRules, ImplicitPrelude #-}"]
    lines += [f"module {_OUTSIDE} ({NAME}) where"]
    lines += (f"import {module}" for module in scope.exposed_modules if module != "Prelude")
    lines += (f"import qualified {module}" for module in named if "." in module)
    lines += ["", _definition(text), ""]
    return tools.update_file(os.path.join(folder, f"{_OUTSIDE}.hs"), "\n".join(lines))


def _write_inside(text: str, module: str, path: str, folder: str) -> str:
    """Write a copy of a module that has the expression and exports it, at the same lines."""
    if not path.endswith(".hs"):
        raise InspectError(f"an expression can be put only in a .hs file, and not in {path}")
    lines = read_haskell(path) or []
    source, code = "\n".join(lines), code_only(lines, False)
    header = MODULE_HEADER.match(code)
    body = 0
    if header:
        keyword = re.compile(r"(?<![\w'])where(?![\w'])").search(code, header.end())
        body = keyword.end() if keyword else len(code)
    first = len(code) - len(code[body:].lstrip())
    column = first - code.rfind("\n", 0, first) - 1
    shown = tools.update_file(os.path.join(folder, "expression.hs"), _definition(text) + "\n")
    addition = "\n" + _at_line(1, shown)
    if code[first : first + 1] == "{":
        source = f"{source[: code.rindex('}')]};{addition}{_definition(text)} }}\n"
    else:
        source += f"{addition}{_definition(text, ' ' * column)}\n"
    if header is None:
        start, line = first - column, code.count("\n", 0, first) + 1
        source = f"{source[:start]}module Main where\n{_at_line(line, path)}{source[start:]}"
    elif code[header.end()] == "(":
        after = header.end() + 1
        comma = "" if code[after:].lstrip()[0] == "," else ","
        source = f"{source[:after]}{NAME}{comma}{source[after:]}"
    return tools.update_file(os.path.join(folder, f"{module}.hs"), _at_line(1, path) + source)


def _at_line(line: int, path: str) -> str:
    escaped = path.replace("\\", "\\\\").replace('"', '\\"')
    return f'{{-# LINE {line} "{escaped}" #-}}\n'

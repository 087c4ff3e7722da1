"""Makes a program of one expression, with the flags that its component is compiled with.

The expression sees what the library exports or, put at the end of one module, all that
this module sees. A `main` is then tried for each type of result, in the order that GHCi tries.
"""

from __future__ import annotations

import os
import re
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from gdb_ext.child_process import python_command
from gdb_ext.errors import InspectError
from gdb_ext.haskell.projects import tools
from gdb_ext.haskell.projects.appending import NAME, definition
from gdb_ext.haskell.projects.compiler_script import fun_ghc_command
from gdb_ext.haskell.source.text import code_only

# GHC gives a preprocessor the file's name, its text so far, and where to write.
_PREPROCESSOR = """#!/bin/sh
[ "$1" -ef {source} ] && exec {step} "$@"
{{ printf '{{-# LINE 1 "%s" #-}}\\n' "$1" && sed '1s/^\\xef\\xbb\\xbf//' "$2"; }} >"$3"
"""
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
    start: str  # A breakpoint's location at the expression.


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
        module = inside or _OUTSIDE
        if inside:
            flags = scope.flags + _flags_for_inside(text, inside, scope.sources[inside], folder)
        else:
            flags = [*scope.flags, "-i", _write_outside(text, scope, folder)]
        command = [*fun_ghc_command(), "--make", *flags, "-w"]
        command += ["-outputdir", _objects(folder, module)]
        program = os.path.join(folder, "call")
        for body, remark in _RUNNERS:
            main = _MAIN_TEXT.format(main=_MAIN, module=module, name=NAME, body=body)
            path = tools.update_file(os.path.join(folder, f"{_MAIN}.hs"), main)
            linking = [*command, path, "-main-is", _MAIN, "-o", program]
            done = tools.attempt(linking, scope.folder, scope.variables)
            if not done.returncode:
                if remark:
                    say(remark)
                return Call(program, f"{module}.call.hs:1" if inside else f"{module}.{NAME}")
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
    start = re.compile(rf"^(?:> )?{re.escape(bare)}(?![\w'])", re.M)
    return [
        module
        for module, path in sources.items()
        if qualifier in ("", module)
        if start.search(tools.read_text(path))
    ]


def _write_outside(text: str, scope: Scope, folder: str) -> str:
    """Write a module that imports the whole library, and has the expression on its last line."""
    named = dict.fromkeys(_QUALIFIED.findall(code_only(text.split("\n"), False)))
    lines = ["{-# LANGUAGE ExtendedDefaultRules, ImplicitPrelude #-}"]
    lines += [f"module {_OUTSIDE} ({NAME}) where"]
    lines += (f"import {module}" for module in scope.exposed_modules if module != "Prelude")
    lines += (f"import qualified {module}" for module in named if "." in module)
    lines += ["", definition(text), ""]
    return tools.update_file(os.path.join(folder, f"{_OUTSIDE}.hs"), "\n".join(lines))


def _flags_for_inside(text: str, module: str, source: str, folder: str) -> list[str]:
    """Return the flags by which GHC has the expression added to one module as it reads it."""
    if not source.endswith((".hs", ".lhs")):
        raise InspectError(f"an expression cannot be put in {source}, which is not Haskell")
    expression = os.path.join(folder, f"{module}.call.hs")
    if tools.read_text(expression) != f"{definition(text)}\n":  # GHC would not notice the change.
        stem = os.path.join(_objects(folder, module), *module.split("."))
        for suffix in (".o", ".hi"):
            Path(stem + suffix).unlink(missing_ok=True)
    tools.update_file(expression, f"{definition(text)}\n")
    step = shlex.join([*python_command(f"{__package__}.appending", "main"), expression])
    script = _PREPROCESSOR.format(source=shlex.quote(source), step=step)
    return ["-F", "-pgmF", tools.update_file(f"{expression}.sh", script, is_script=True), source]


def _objects(folder: str, module: str) -> str:
    return os.path.join(folder, f"objects-{module}")

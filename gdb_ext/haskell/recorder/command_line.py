"""What a command line of GHC's asks for."""

from __future__ import annotations

import re
from itertools import pairwise

from gdb_ext.text import decode

# With any of these, GHC assembles no Haskell.
_OTHER_MODE = re.compile(
    r"--(?:info|version|numeric-version|print-.*|supported-.*|show-.*|help|abi-hash|interactive|run"
    r"|frontend|backpack)|-(?:[eMECSV?]|fno-code|fbyte-code)"
)
# A response file, as GHC and gcc read it: a backslash escapes a character, in quotes too.
_QUOTED = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_WORD = re.compile(rf"(?s)(?:\\.|{_QUOTED}|\S)+")
_QUOTING = re.compile(rf"(?s)\\(.)|{_QUOTED}")
_ESCAPED = re.compile(r"(?s)\\(.)")
_BYTE_CODE = ("-fbyte-code-and-object-code", "-fwrite-if-simplified-core")
# Asks for a debug build, whatever else is on the line. Every GHC accepts it, and it is part of the
# hash under which cabal and Stack share a package.
DEBUG_MARK = "-DFUN_DEBUG"
# Some warnings come only without optimisation, and must not fail the build under -Werror.
_FOR_DEBUGGING = ["-O0", "-fasm", "-Wwarn"]
_STRIPPING = re.compile(r"-optl=?(?:-Wl,)?(?:-s|-S|--strip-all|--strip-debug)")
# cabal unpacks a package for its store in such a folder, and gives a library a hash.
_STORE_SOURCE = re.compile(r".*/tmp/src-?\d+/[^/]+-[\d.]+")
_STORE_UNIT = re.compile(r".*-[0-9a-f]{64}")


class CommandLine:
    """GHC's arguments."""

    def __init__(self, words: list[str]) -> None:
        self.words = words

    @property
    def compiles(self) -> bool:
        """Whether GHC is asked to compile, and not just to print or interpret something."""
        return bool(self.words) and not any(map(_OTHER_MODE.fullmatch, self.words))

    def is_for_store(self, folder: str) -> bool:
        """Return whether cabal will share the result, as that of a plain build."""
        if DEBUG_MARK in self.words:
            return False
        unit = self.value("-this-unit-id")
        return bool(_STORE_UNIT.fullmatch(unit) or _STORE_SOURCE.fullmatch(folder))

    @property
    def obstacle(self) -> str:
        """Why variables cannot be recorded in this build; empty if they can."""
        if self._last("-fllvm", "-fasm") == "-fllvm":
            return "-fllvm is not supported"
        return ""

    @property
    def obstacle_to_probes(self) -> str:
        """The flag that rules probes out in this build; empty if there is none."""
        if "-prof" in self.words:
            return "-prof"
        if self._last("-dynamic", "-static") == "-dynamic":
            return "-dynamic"
        return self._last(*_BYTE_CODE)

    @property
    def obstacle_to_packaged_plugin(self) -> str:
        """The flag that keeps GHC from loading a plugin from a package; empty if there is none."""
        interpreter = "-fexternal-interpreter"
        if self._last(interpreter, "-fno-external-interpreter") == interpreter:
            return interpreter
        return self._last("-prof")

    @property
    def is_optimised(self) -> bool:
        levels = [word != "-O0" for word in self.words if re.fullmatch(r"-O\d*", word)]
        if "-unit" in self.words:  # Each unit has its own level.
            return any(levels)
        return bool(levels) and levels[-1]

    def value(self, *flags: str) -> str:
        """Return the argument of the last of some flags; empty if there is none."""
        argument = ""
        for word, following in pairwise([*self.words, ""]):
            for flag in flags:
                if word.startswith(flag) and not word.startswith(f"{flag}-"):
                    argument = word.removeprefix(flag).removeprefix("=") or following
        return argument

    def _last(self, *flags: str) -> str:
        return next((word for word in reversed(self.words) if word in flags), "")


def for_debugging(words: list[str]) -> list[str]:
    """Return a marked command line, less what optimises or strips."""
    kept = [word for word in words if not _STRIPPING.fullmatch(word)]
    return [*kept, *end_of_runtime_options(kept), *_FOR_DEBUGGING]


def end_of_runtime_options(arguments: list[str]) -> list[str]:
    """Our flags go last, so that they win, but outside any options for GHC's own runtime."""
    marks = [word for word in arguments if word in ("+RTS", "-RTS")]
    return ["-RTS"] if marks[-1:] == ["+RTS"] else []


def words_of(arguments: list[str]) -> list[str]:
    """Return the arguments, with each response file replaced by its words."""
    return [word for argument in arguments for word in _expanded(argument)]


def _expanded(argument: str) -> list[str]:
    if not argument.startswith("@"):
        return [argument]
    try:
        with open(argument[1:], "rb") as file:
            text = decode(file.read())
    except OSError:  # The program that the file is meant for will say so.
        return [argument]
    return [_QUOTING.sub(_unquoted, word) for word in _WORD.findall(text)]


def _unquoted(match: re.Match[str]) -> str:
    return match[1] or _ESCAPED.sub(r"\1", match[0][1:-1])

"""What a command line of GHC's asks for."""

from __future__ import annotations

import contextlib
import re
import shlex
from pathlib import Path

from gdb_ext.text import decode

# With any of these, GHC assembles no Haskell.
_OTHER_MODE = re.compile(
    r"--(?:info|version|numeric-version|print-.*|supported-.*|show-.*|help|abi-hash|interactive|run"
    r"|frontend|backpack)|-(?:[eMECSV?]|fno-code|fbyte-code)"
)
_USERS_DUMP = re.compile(
    r"-ddump-(?!to-file|file-prefix).*|-dverbose-.*|-dth-dec-file|-dsource-stats|-v[4-9]"
)


class CommandLine:
    """GHC's arguments. A module's own flags may follow those of the command line."""

    def __init__(self, words: list[str]) -> None:
        self.words = words

    @property
    def compiles(self) -> bool:
        """Whether GHC is asked to compile, and not just to print or interpret something."""
        return bool(self.words) and not any(map(_OTHER_MODE.fullmatch, self.words))

    @property
    def obstacle(self) -> str:
        """Why variables cannot be recorded in this build; empty if they can."""
        if self._last("-fllvm", "-fasm") == "-fllvm":
            return "-fllvm is not supported"
        if "-unit" in self.words and self.hie_folder and not self.wants_hie_files:
            return "-unit is not supported with -outputdir or -hiedir"
        return ""

    @property
    def wants_dumps(self) -> bool:
        return any(map(_USERS_DUMP.fullmatch, self.words))

    @property
    def is_optimised(self) -> bool:
        levels = [word != "-O0" for word in self.words if re.fullmatch(r"-O\d*", word)]
        if "-unit" in self.words:  # Each unit has its own level.
            return any(levels)
        return bool(levels) and levels[-1]

    @property
    def preprocessor(self) -> str:
        """The user's own source preprocessor; empty if there is none."""
        return self.value("-pgmF") if "-F" in self.words else ""

    @property
    def wants_hie_files(self) -> bool:
        return self._last("-fwrite-ide-info", "-fno-write-ide-info") == "-fwrite-ide-info"

    @property
    def hie_folder(self) -> str:
        return self.value("-hiedir", "-outputdir")

    def value(self, *flags: str) -> str:
        """Return the argument of the last of some flags; empty if there is none."""
        argument = ""
        for word, following in zip(self.words, [*self.words[1:], ""], strict=True):
            for flag in flags:
                if word.startswith(flag):
                    argument = word.removeprefix(flag).removeprefix("=") or following
        return argument

    def _last(self, *flags: str) -> str:
        return next((word for word in reversed(self.words) if word in flags), "")


def words_of(arguments: list[str]) -> list[str]:
    """Return the arguments, with each response file replaced by its words."""
    return [word for argument in arguments for word in _expanded(argument)]


def _expanded(argument: str) -> list[str]:
    if argument.startswith("@"):
        with contextlib.suppress(OSError, ValueError):  # GHC will say what is wrong with it.
            return shlex.split(decode(Path(argument[1:]).read_bytes()))
    return [argument]

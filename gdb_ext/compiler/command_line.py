"""What a command line of GHC's asks for."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
from pathlib import Path

from gdb_ext.text import decode

# With any of these, GHC assembles no Haskell.
_OTHER_MODE = re.compile(
    r"--(?:info|version|numeric-version|print-.*|supported-.*|show-.*|help|abi-hash|interactive|run"
    r"|frontend|backpack)|-(?:[eMECSV?]|fno-code|fbyte-code)"
)
_USERS_DUMP = re.compile(r"-ddump-(?!to-file|file-prefix|hi$).*|-dverbose-core2core")
_SOURCE_SUFFIXES = (".hs", ".lhs")


class CommandLine:
    def __init__(self, arguments: list[str]) -> None:
        self.words = [word for argument in arguments for word in _expanded(argument)]

    @property
    def compiles(self) -> bool:
        return bool(self.words) and not any(map(_OTHER_MODE.fullmatch, self.words))

    @property
    def obstacle(self) -> str:
        """Why variables cannot be recorded in this build; empty if they can."""
        if self._last("-fllvm", "-fasm") == "-fllvm":
            return "-fllvm is not supported"
        if dump := next(filter(_USERS_DUMP.fullmatch, self.words), ""):
            return f"{dump} needs the dumps for itself"
        locked = [each for each in self.absolute_folders if not os.access(each, os.W_OK)]
        return f"GHC would write dumps in {locked[0]}; give it as a relative path" if locked else ""

    @property
    def is_optimised(self) -> bool:
        levels = [word for word in self.words if re.fullmatch(r"-O\d*", word)]
        return bool(levels) and levels[-1] != "-O0"

    @property
    def has_preprocessor(self) -> bool:
        return any(word == "-F" or word.startswith("-pgmF") for word in self.words)

    @property
    def wants_hie_files(self) -> bool:
        return self._last("-fwrite-ide-info", "-fno-write-ide-info") == "-fwrite-ide-info"

    @property
    def absolute_folders(self) -> list[str]:
        """The folders of sources with absolute paths, beside which some GHCs put their dumps."""
        files = (os.path.dirname(word) for word in self.words if word.endswith(_SOURCE_SUFFIXES))
        searched = (
            each for word in self.words if word.startswith("-i") for each in word[2:].split(":")
        )
        return [each for each in (*files, *searched) if os.path.isabs(each) and os.path.isdir(each)]

    def value(self, *flags: str) -> str:
        """Return the argument of the last of some flags; empty if there is none."""
        found = ""
        for word, following in zip(self.words, [*self.words[1:], ""], strict=True):
            for flag in flags:
                if word.startswith(flag):
                    found = word.removeprefix(flag).removeprefix("=") or following
        return found

    def _last(self, *flags: str) -> str:
        return next((word for word in reversed(self.words) if word in flags), "")


def _expanded(argument: str) -> list[str]:
    if argument.startswith("@"):
        with contextlib.suppress(OSError, ValueError):  # GHC will say what is wrong with it.
            return shlex.split(decode(Path(argument[1:]).read_bytes()))
    return [argument]

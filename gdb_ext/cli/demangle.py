"""`fun-inspect demangle`: replaces GHC's symbols in text by source names, as c++filt does."""

from __future__ import annotations

import argparse
import os
import re
import sys

from gdb_ext.haskell.names.demangle import demangle

_POSSIBLE_SYMBOL = re.compile(rb"[A-Za-z0-9]+(?:_[A-Za-z0-9]+){2,}")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "symbols", nargs="*", metavar="SYMBOL", help="default: filter standard input"
    )
    parser.add_argument(
        "--compiler-names",
        action="store_true",
        help="only decode: keep the package, and names such as $wgo",
    )


def run(arguments: argparse.Namespace) -> int:
    def replace(word: re.Match[bytes]) -> bytes:
        name = demangle(word[0].decode(), arguments.compiler_names)
        return name.encode() if name else word[0]

    given = [os.fsencode(symbol) + b"\n" for symbol in arguments.symbols]
    for line in given or sys.stdin.buffer:
        sys.stdout.buffer.write(_POSSIBLE_SYMBOL.sub(replace, line))
        sys.stdout.buffer.flush()  # The other end may wait for each answer.
    return 0

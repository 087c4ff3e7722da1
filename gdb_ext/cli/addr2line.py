"""`fun-inspect addr2line`: its options and its input. addr2line_answers.py looks addresses up."""

from __future__ import annotations

import argparse
import gc
import os
import sys
from collections.abc import Iterator
from itertools import repeat

from gdb_ext.binary.elf import ET_DYN, ET_EXEC
from gdb_ext.cli.addr2line_answers import AnswerOptions, Answers
from gdb_ext.cli.main import say
from gdb_ext.errors import InspectError
from gdb_ext.languages import short_names
from gdb_ext.targets.images import open_unindexed
from gdb_ext.text import decode

_CHUNK = 1 << 20
_LONGEST_LINE = 4096
_ADDRESS_LIMIT = 1 << 64
_STYLES = ("none", "auto", "gnu-v3", "java", "gnat", "dlang", "rust")  # As binutils has them.
_FLAGS = (
    ("-a", "--addresses", "print each address before its answer"),
    ("-f", "--functions", "print the function's name too"),
    ("-i", "--inlines", "also print the functions that the code was inlined into"),
    ("-p", "--pretty-print", "print each function and its place on one line"),
    ("-s", "--basenames", "leave out directories"),
    (
        "-C",
        "--demangle",
        "demangle C++, also as --demangle=STYLE; "
        f"{short_names('and')} have their source names anyway",
    ),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "words",
        nargs="*",
        metavar="ADDRESS",
        help="in hexadecimal, as linked; default: one on each line of standard input",
    )
    parser.add_argument(
        "-e", "--exe", default="a.out", metavar="BINARY", help="the program or library (a.out)"
    )
    parser.add_argument("-j", "--section", metavar="NAME", help="take offsets into that section")
    parser.add_argument("--style-of-demangling", dest="style", help=argparse.SUPPRESS)
    for short, long, summary in _FLAGS:
        parser.add_argument(short, long, action="store_true", help=summary)
    parser.add_argument(
        "--compiler-names", action="store_true", help="print the compiler's symbols, where known"
    )
    parser.epilog = "The exit status is 1 if something that was given is not an address."


def run(arguments: argparse.Namespace) -> int:
    gc.disable()  # Python's collector would take a third of the time, and find little.
    image = open_unindexed(arguments.exe)
    image.elf.architecture()  # Raises if the processor is not supported.
    if image.elf.type not in (ET_EXEC, ET_DYN):
        raise InspectError(f"{arguments.exe} is not a linked program or library")
    if arguments.style is not None:
        if arguments.style not in _STYLES:
            raise InspectError(f'unknown demangling style "{arguments.style}"')
        arguments.demangle = arguments.style in ("auto", "gnu-v3")
    section = image.elf.sections.get(arguments.section)
    if arguments.section is not None and section is None:
        raise InspectError(f"{arguments.exe} has no section {arguments.section}")
    options = AnswerOptions(*(getattr(arguments, name) for name in AnswerOptions._fields))
    answers = Answers(image, options)
    heading = "0x%016x: %s" if arguments.pretty_print else "0x%016x\n%s"
    status = 0
    for words in _batches(arguments.words):
        addresses, bad = _parse(words)
        linked = addresses
        if section:
            linked = [section.address + at if at < section.size else 0 for at in addresses]
        texts = answers.of(linked)
        # A bad word gets an answer too, because the program that reads our output counts lines.
        for number in bad:
            say(f'"{decode(words[number][:40])}" is not a hexadecimal address')
            texts[number], status = answers.unknown, 1
        if arguments.addresses:
            texts = [heading % pair for pair in zip(addresses, texts, strict=True)]
        sys.stdout.write("".join(texts))
        sys.stdout.flush()
    return status


def _batches(given: list[str]) -> Iterator[list[bytes]]:
    """Yield the words of the command line, or else the lines of standard input as they arrive."""
    if given:
        yield [os.fsencode(word) for word in given]
        return
    descriptor = sys.stdin.fileno() if sys.stdin else -1
    rest = b""
    try:
        while chunk := os.read(descriptor, _CHUNK):
            *lines, rest = (rest + chunk).split(b"\n")
            if len(rest) > _LONGEST_LINE:
                rest = rest[:_LONGEST_LINE] + b"..."
            yield lines
    except OSError as error:
        raise InspectError(f"cannot read standard input: {error.strerror}") from None
    if rest:
        yield [rest]


def _parse(words: list[bytes]) -> tuple[list[int], list[int]]:
    """Return the addresses, with zero for each word that is not one, and those words' indexes."""
    try:
        addresses = list(map(int, words, repeat(16)))
        if min(addresses) >= 0 and max(addresses) < _ADDRESS_LIMIT:
            return addresses, []
    except ValueError:
        pass
    parsed = [_address(word) for word in words]
    bad = [number for number, address in enumerate(parsed) if address is None]
    return [address or 0 for address in parsed], bad


def _address(word: bytes) -> int | None:
    try:
        address = int(word, 16)
    except ValueError:
        return None
    return address if 0 <= address < _ADDRESS_LIMIT else None

"""`fun-inspect specialisations`: lists the copies that GHC's optimiser made of each function."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator

from gdb_ext.cli.main import say
from gdb_ext.errors import InspectError
from gdb_ext.haskell.index_schema import facts_of
from gdb_ext.haskell.language import Haskell
from gdb_ext.haskell.profiling.optimised_copies import OptimisedCopy, copies_by_function
from gdb_ext.targets.images import open_image
from gdb_ext.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("binary", metavar="BINARY", help="a program or library that GHC built")
    parser.add_argument(
        "patterns",
        nargs="*",
        metavar="NAME",
        help="only functions whose name contains one of these",
    )
    parser.add_argument(
        "--copied", action="store_true", help="only functions with a worker or a specialised copy"
    )
    parser.add_argument("--libraries", action="store_true", help="include the libraries' functions")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.epilog = "The spelling `specializations` works too."


def run(arguments: argparse.Namespace) -> int:
    image = open_image(arguments.binary, say)
    index = image.index
    if index is None or not isinstance(image.language, Haskell):
        raise InspectError(f"{arguments.binary} was not built by GHC")
    # If the file is itself a library, all its code counts as library code.
    everything = copies_by_function(index, arguments.libraries) or copies_by_function(index, True)
    if not everything:
        raise InspectError(f"{arguments.binary} has no Haskell symbols; use an unstripped build")
    functions: dict[str, list[OptimisedCopy]] = {}
    for name, copies in sorted(everything.items()):
        if arguments.patterns and not any(pattern in name for pattern in arguments.patterns):
            continue
        if arguments.copied and not any(copy.is_optimised for copy in copies):
            continue
        functions[name] = sorted(copies, key=lambda copy: (copy.module, copy.address))
    if arguments.json:
        print(json.dumps([_record(name, copies) for name, copies in functions.items()], indent=1))
    else:
        for name, copies in functions.items():
            print(*_lines(name, copies), sep="\n")
    for warning in index.facts["warnings"]:
        say(warning)
    if not functions:
        say("no function matches; one that was inlined everywhere has no code of its own")
    if not facts_of(index)["units"]:
        say("without -g there are no places, and local copies and thunks are left out")
    if not any(copy.is_optimised for copies in everything.values() for copy in copies):
        say("there is no worker or specialised copy; GHC makes them only with -O")
    return 0 if functions else 1


def _lines(name: str, copies: list[OptimisedCopy]) -> Iterator[str]:
    yield printable(name)
    for copy in copies:
        place = f" at {copy.location}" if copy.location else ""
        mark = " [matched by name]" if copy.is_inferred else ""
        origin = printable(f"{copy.compiler_name} in {copy.module or '<unknown module>'}")
        yield f"  {copy.kind:<19} {copy.size:>7,} bytes  {origin}{place}{mark}"


def _record(name: str, copies: list[OptimisedCopy]) -> dict[str, object]:
    records = [
        {
            "kind": copy.kind,
            "name": copy.compiler_name,
            "module": copy.module,
            "address": copy.address,
            "size": copy.size,
            "file": copy.location.file.path if copy.location else None,
            "line": copy.location.line if copy.location else None,
            "inferred": copy.is_inferred,
        }
        for copy in copies
    ]
    return {"function": name, "copies": records}

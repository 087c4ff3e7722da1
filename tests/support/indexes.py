"""An index as plain data, to compare one with another."""

from gdb_ext.haskell.index_schema import (
    Continuations,
    MappedSpans,
    ProbeSites,
    Procedures,
    UnplacedCalls,
)
from gdb_ext.index_loader import load_whole_index, symbol_file
from gdb_ext.languages import language_of
from gdb_ext.targets.images import open_unindexed

NUMBERS = (
    *("start", "entry", "end", "origin", "group", "unit_start"),
    *("line_range_address", "line_range_position", "line_range_caller"),
    *("stop_address", "stop_position", "stop_purpose", "scope_start", "scope_end"),
    *(
        name
        for kind in (Procedures, Continuations, MappedSpans, ProbeSites, UnplacedCalls)
        for name in kind._fields
    ),
)


def indexed(binary):
    """A binary's image, with a whole index."""
    image = open_unindexed(str(binary))
    load_whole_index(image, language_of(image.elf), print)
    return image


def part_contents(part):
    variables = part.variable_lists()
    return {
        **{name: list(part.column(name)) for name in NUMBERS},
        "symbols": list(map(part.symbol, range(len(part.starts)))),
        "names": list(map(part.string, part.line_range_names)),
        "variables": [variables[number] for number in part.scope_variables],
    }


def contents(image):
    """All that a Haskell binary's index says, without the names of its parts in the cache."""
    index = image.index
    return {
        **index.facts,
        "parts": [entry._replace(name="") for entry in index.part_entries],
        "columns": list(map(part_contents, index.parts())),
        "targets": list(index.targets()),
        "symbol file": symbol_file(image),
    }

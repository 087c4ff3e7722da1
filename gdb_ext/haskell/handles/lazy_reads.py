"""Finds where the program's source reads a file lazily. A Handle does not record who opened it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice

from gdb_ext.haskell.index_schema import haskell_files
from gdb_ext.haskell.source.parsed import ParsedSource
from gdb_ext.haskell.source.text import is_literate, read_haskell
from gdb_ext.model.image import Program
from gdb_ext.text import listed, printable

_READER = re.compile(
    r"(?<![\w'.])(?:([A-Z][\w'.]*)\.)?(readFile|hGetContents|getContents|interact)(?![\w'])"
)
_IMPORT = re.compile(
    r"^import\s+(qualified\s+)?([\w.]+)(\s+qualified)?(?:\s+as\s+([\w.]+))?(.*)", re.MULTILINE
)
_LAZY_MODULE = re.compile(r"Prelude|System\.IO|.*\.Lazy\b.*")
_OF_STDIN = ("getContents", "interact")
_MAX_FILES, _MAX_NAMED = 300, 3


def lazy_reads_text(program: Program, is_stdin: bool = False) -> str:
    """Return a sentence that names the lazy reads, if there are few; else nothing."""
    sources = (pair for _, facts, _ in haskell_files(program) for pair in facts["sources"].items())
    files = list(islice(sources, _MAX_FILES + 1))
    if len(files) > _MAX_FILES:
        return ""
    reads = []
    for module, path in files:
        lines = read_haskell(path) or []
        if any(map(_READER.search, lines)):
            for reader, function, line in reads_in(ParsedSource(lines, is_literate(path))):
                if reader == "hGetContents" or (reader in _OF_STDIN) == is_stdin:
                    file = path.rpartition("/")[2]
                    reads.append(printable(f"`{reader}` in {module}.{function} at {file}:{line}"))
    if not 0 < len(reads) <= _MAX_NAMED:
        return ""
    return f" The program's source reads lazily with {listed(reads)}."


def reads_in(parsed: ParsedSource) -> Iterator[tuple[str, str, int]]:
    """Yield the name, the calling function and the line of each lazy read in a module."""
    strict: set[str] = set()  # Qualifiers, and whole names, that stand for strict readers.
    lazy = {"", "Prelude"}
    for before, module, after, alias, names in _IMPORT.findall("\n".join(parsed.lines)):
        if _LAZY_MODULE.fullmatch(module):
            lazy.add(alias or module)
        elif not before and not after and "hiding" not in names:
            strict.update(reader for _, reader in _READER.findall(names))
    for number, line in enumerate(parsed.lines, start=1):
        for use in _READER.finditer(line):
            function = parsed.function_at((number, use.start() + 1))
            if function and (use[1] or "") in lazy and use[0] not in strict:
                yield use[2], function.path, number

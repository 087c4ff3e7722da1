"""Imports point down the layers only."""

import ast
import functools

from tests.support.building import ROOT

PACKAGE = ROOT / "gdb_ext"
# From the top. Those on one level may not import each other.
LAYERS = "load, cli, debugger, indexing, languages, haskell sml, model, binary, __init__".split(",")
LEVELS = {part: level for level, parts in enumerate(LAYERS) for part in parts.split()}


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@functools.cache
def imports():
    """The layer of the importer, its path, and the parts of the name that it imports."""
    return [
        (path.relative_to(PACKAGE).parts[0].removesuffix(".py"), path, name.split("."))
        for path in PACKAGE.rglob("*.py")
        for name in imported_by(path)
    ]


def test_imports_point_down():
    crossing = [
        (layer, path, name[1] if name[1:] and name[1] != "__version__" else "__init__")
        for layer, path, name in imports()
        if name[0] == "gdb_ext" and name[1:2] != [layer]
    ]
    assert crossing
    assert [(path, to) for layer, path, to in crossing if LEVELS[to] <= LEVELS[layer]] == []


def test_only_the_debugger_imports_gdb():
    assert {layer for layer, _, name in imports() if name[0] == "gdb"} == {"debugger"}

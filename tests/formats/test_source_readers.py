"""Our readers of Haskell source against tree-sitter-haskell, on alex and on our own programs."""

import functools
import re

import pytest
import tree_sitter
import tree_sitter_haskell

from gdb_ext.haskell.source.data_types import read_declarations
from gdb_ext.haskell.source.parsed import ParsedSource
from gdb_ext.haskell.source.text import read_haskell
from tests.support.building import ROOT, toolchain

PARSER = tree_sitter.Parser(tree_sitter.Language(tree_sitter_haskell.language()))
TYPE_KEYWORDS = {"data_type": "data", "newtype": "newtype", "type_synonym": "type"}
every_corpus = pytest.mark.parametrize("corpus", ["alex", "ours"])


def paths_of(corpus):
    folders = (
        [toolchain("alex") / "src"] if corpus == "alex" else [ROOT / "examples", ROOT / "tests"]
    )
    return sorted(path for folder in folders for path in folder.rglob("*.hs"))


@functools.cache
def modules_of(corpus):
    """Return the path, the lines and the top-level nodes of each file that tree-sitter parses."""
    paths, modules = paths_of(corpus), []
    for path in paths:
        lines = read_haskell(str(path))
        # tree-sitter skips what follows `#else`, while our readers see both branches.
        text = re.sub(r"(?m)^#.*(?:(?<=\\)\n.*)*", blanked, "\n".join(lines))
        root = PARSER.parse(text.encode() + b"\n").root_node
        if not root.has_error:
            declarations = root.child_by_field_name("declarations")
            modules.append((path, lines, declarations.named_children if declarations else []))
    assert len(modules) >= 0.9 * len(paths)
    return modules


def blanked(match):
    return "\n" * match[0].count("\n")


def text_of(node):
    return node.text.decode()


def field(node, name):
    return node.child_by_field_name(name)


def defined_name(node):
    """Return the name that a clause defines, or None for a pattern or another declaration."""
    if node.type == "foreign_import":
        return text_of(field(field(node, "signature"), "name"))
    if node.type not in ("function", "bind") or field(node, "pattern"):
        return None
    head = field(node, "parens") or node
    name = field(head, "name") or field(head.named_children[0], "operator")
    return text_of(name).strip("()` ")


def last_line_of(node):
    """Return the line of a node's last token. Our readers do not count closing braces."""
    for child in reversed(node.children):
        if child.text.strip() and child.type not in ("comment", "haddock", "pragma", "}"):
            return last_line_of(child)
    return node.end_point.row + 1


@every_corpus
def test_top_level_bindings_and_their_lines(corpus):
    count = 0
    for path, lines, nodes in modules_of(corpus):
        expected, previous = [], None
        for node in nodes:
            name = defined_name(node)
            if name and name == previous:
                expected[-1][2] = last_line_of(node)
            elif name:
                expected.append([name, node.start_point.row + 1, last_line_of(node)])
            if node.type not in ("comment", "haddock", "pragma"):
                previous = name
        parsed = ParsedSource(lines, False)
        ours = [
            [binding.path, binding.head[0], parsed.last_line_from(binding.head)]
            for binding in sorted(parsed.functions, key=lambda binding: binding.head)
            if binding.outer is None and not binding.path.startswith("(")  # Not a method.
        ]
        in_classes = {
            line + 1
            for node in nodes
            if node.type == "class"
            for line in range(node.start_point.row, last_line_of(node))
        }
        assert [row for row in ours if row[1] not in in_classes] == expected, path
        count += len(expected)
    assert count > 300


def type_tokens(text):
    """Our readers blank comments, and turn a literal into zeros."""
    text = re.sub(r"--.*|\{-(?s:.*?)-\}", "", text)
    return re.sub(r'"[^"]*"', lambda literal: "0" * len(literal[0]), text).split()


@every_corpus
def test_signatures(corpus):
    count = 0
    for path, lines, nodes in modules_of(corpus):
        expected = {}
        for node in nodes:
            if node.type == "signature":
                names = field(node, "names")
                for name in names.named_children if names else [field(node, "name")]:
                    if name.type == "variable":  # Our reader leaves operators out.
                        expected[text_of(name)] = type_tokens(text_of(field(node, "type")))
        signatures = ParsedSource(lines, False).signatures
        assert {name: text.split() for name, text in signatures.items()} == expected, path
        count += len(expected)
    assert count > 300


@pytest.mark.parametrize("margin", ["", "  ", "> "])
def test_a_local_signature_does_not_replace_a_top_level_one(margin):
    lines = ["go :: Int -> Int", "go n = n", "main = go 'a'", "  where", "    go :: Char -> IO ()"]
    parsed = ParsedSource([margin + line for line in lines], literate=margin == "> ")
    assert parsed.signatures == {"go": " Int -> Int"}


def labels_in(record):
    fields = (field(record, "fields") or record).children_by_field_name("field")
    return [text_of(name) for entry in fields for name in entry.children_by_field_name("name")]


def constructors_of(node):
    """Return each constructor's name and labels, which are empty outside a record.

    Return None for the forms that our reader leaves out: GADTs and existential types.
    """
    if node.type == "type_synonym":
        return []
    if node.type == "newtype":
        constructor = field(node, "constructor")
        contents = field(constructor, "field")
        labels = labels_in(contents) if contents.type == "record" else [""]
        return [(text_of(field(constructor, "name")), labels)]
    alternatives = field(node, "constructors")
    if alternatives is None or alternatives.type == "gadt_constructors":
        return None
    constructors = []
    for alternative in alternatives.children_by_field_name("constructor"):
        if field(alternative, "forall") or field(alternative, "context"):
            return None
        constructor = field(alternative, "constructor")
        if constructor.type == "infix":
            name, labels = field(constructor, "operator"), ["", ""]
        elif constructor.type == "record":
            name, labels = field(constructor, "name"), labels_in(constructor)
        else:
            name = field(constructor, "name")
            labels = [""] * len(constructor.children_by_field_name("field"))
        constructors.append((text_of(name).strip("()`"), labels))
    return constructors


@every_corpus
def test_data_declarations(corpus):
    count = 0
    for path, lines, nodes in modules_of(corpus):
        declared = [node for node in nodes if node.type in TYPE_KEYWORDS and field(node, "name")]
        names = [text_of(field(node, "name")) for node in declared]
        ours = read_declarations(lines, False)
        for name, node in zip(names, declared, strict=True):
            expected = constructors_of(node)
            if expected is None or names.count(name) > 1:  # The latter is under `#if`.
                assert name not in ours.types or not ours.types[name].constructors, (path, name)
                continue
            keyword, constructors, _ = ours.types[name]
            read = [
                (constructor, [entry.name for entry in ours.constructors[constructor].fields])
                for constructor in constructors
            ]
            assert (keyword, read) == (TYPE_KEYWORDS[node.type], expected), (path, name)
            count += 1
        assert set(ours.types) <= set(names), path
    assert count > 30

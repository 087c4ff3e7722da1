"""What plain GHC says of a package: what ran, from `-fhpc`, and what is in scope, from `.hie`."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.packages.building import FailureError, build, plain_ghc, run_suite

FLAGS = "-w -fhpc -fwrite-ide-info -ddump-hie -ddump-to-file -dppr-cols=100000"
# With no timer, threads switch at the same allocations in each run.
RUNTIME_FLAGS = "-V0"
SPAN = r"(?:\d+:\d+(?:-\d+)?|\(\d+,\d+\)-\(\d+,\d+\))"
_NODE = re.compile(rf"^( *)Node@(\S+?):({SPAN}): ", re.M)
_NAME = re.compile(r"\(name (\S+?), +Details: +(?:Nothing|Just \d+) \{([^}]*)\}")
_BOX = re.compile(r"\((\d+):(\d+)-(\d+):(\d+),(\w+)")
_TIX = re.compile(r'TixModule "([^"]+)" \d+ \d+ \[([\d,]*)\]')


class Span(NamedTuple):
    """The line and column of the first character, and of the last."""

    start: tuple
    end: tuple

    @classmethod
    def parse(cls, text):
        numbers = [int(number) for number in re.findall(r"\d+", text)]
        if len(numbers) == 4:
            return cls(tuple(numbers[:2]), tuple(numbers[2:]))
        return cls((numbers[0], numbers[1]), (numbers[0], numbers[-1]))

    @property
    def lines(self):
        return range(self.start[0], self.end[0] + 1)

    def holds(self, point):
        return self.start <= point <= self.end


class Box(NamedTuple):
    span: Span
    is_expression: bool  # Otherwise it is a whole definition.
    count: int


class Binding(NamedTuple):
    name: str
    place: Span
    scopes: list  # Empty at the top level.
    definition: Span | None

    @property
    def is_in_group(self):
        """Whether a `let` or `where` binds it."""
        return self.definition and any(scope.holds(self.definition.start) for scope in self.scopes)


@dataclass(eq=False)
class Node:
    span: Span
    kinds: set  # The constructors of GHC's syntax tree that have this span.
    parent: "Node | None"
    children: list = field(default_factory=list)

    def ancestors(self):
        """This node, and those around it from the inside out."""
        node = self
        while node:
            yield node
            node = node.parent


class Module:
    def __init__(self, path, text, boxes, dump):
        self.path = path
        self.lines = ["", *text.expandtabs().split("\n")]
        self.boxes = sorted(boxes, key=lambda box: (box.span.start, [-n for n in box.span.end]))
        self.boxes_on = defaultdict(list)
        for box in self.boxes:
            self.boxes_on[box.span.start[0]].append(box)
        self.nodes = {}
        self.bindings = []
        self._read_tree(dump)

    def text(self, span):
        lines = [self.lines[number] for number in span.lines]
        lines[-1] = lines[-1][: span.end[1]]
        return "\n".join(lines)[span.start[1] - 1 :]

    def expressions_on(self, line):
        """The expressions that start on a line, from the left and from the outside."""
        return [box for box in self.boxes_on.get(line, ()) if box.is_expression]

    def in_scope(self, point):
        """The local bindings at a point, without those whose own definition holds it."""
        return [
            binding
            for binding in self.bindings
            if any(scope.holds(point) for scope in binding.scopes)
            and not (binding.definition and binding.definition.holds(point))
            and not self._is_bound_later(binding, point)
        ]

    def _is_bound_later(self, binding, point):
        """In a comprehension, GHC's one span for a scope covers the earlier statements too."""
        around = self.nodes[binding.place].ancestors()
        statement = next((node for node in around if node.kinds & {"LetStmt", "BindStmt"}), None)
        return statement and any(
            other.span.holds(point) and "LastStmt" not in other.kinds
            for other in statement.parent.children
            if other.span.end < statement.span.start
        )

    def defined_around(self, point):
        """The names of the definitions that hold a point."""
        return {
            binding.name
            for binding in self.bindings
            if binding.definition and binding.definition.holds(point)
        }

    def is_derived(self, span):
        """Whether GHC wrote this code, for a field or a `deriving` clause."""
        around = self.node_at(span.start).ancestors()
        return any(node.kinds & {"DataDecl", "DerivDecl", "DataFamInstD"} for node in around)

    def node_at(self, point):
        """The innermost node that holds a point."""
        node = next(iter(self.nodes.values()))
        while inner := [child for child in node.children if child.span.holds(point)]:
            node = inner[0]
        return node

    def _read_tree(self, dump):
        parts = _NODE.split(dump)[1:]
        open_nodes = {}
        for indent, path, place, body in zip(*[iter(parts)] * 4, strict=True):
            span = Span.parse(place)
            if path != self.path or span.end[0] >= len(self.lines):
                continue
            written = body.partition("Source: generated by ghc")[0]
            parent = open_nodes.get(len(indent) - 2)
            node = Node(span, set(re.findall(r"\((\w+), \w+\)", written)), parent)
            open_nodes[len(indent)] = self.nodes[span] = node
            if parent:
                parent.children.append(node)
            for name, details in _NAME.findall(written):
                if re.search(r"value bound with|bound in a pattern", details):
                    self._add_binding(span, name, details)

    def _add_binding(self, span, name, details):
        name = re.sub(r"^([A-Z][\w']*\.)+(?=.)", "", name)
        written = self.text(span).strip("()`")
        if written == ".." or "{.." in written.replace(" ", ""):
            name = re.sub(r"_[a-zA-Z]\w{2,4}$", "", name)
        elif name.startswith(written):
            name = written
        else:
            return
        scopes = [Span.parse(text) for text in re.findall(rf"LocalScope \S+?:({SPAN})", details)]
        definition = re.search(rf"bound at: \S+?:({SPAN})", details)
        definition = Span.parse(definition[1]) if definition else None
        self.bindings.append(Binding(name, span, scopes, definition))


def _read_modules(folder):
    dumps = {}
    for path in folder.rglob("*.dump-hie"):
        dump = path.read_text()
        dumps[re.search(r"^File: (.*)", dump, re.M)[1].removeprefix("./")] = dump
    for name, counts in _TIX.findall((folder / "main.tix").read_text()):
        mix = (folder / ".hpc" / f"{name}.mix").read_text()
        path = mix.split('"')[1].removeprefix("./")
        boxes = [
            Box(Span((int(a), int(b)), (int(c), int(d))), kind == "ExpBox", int(count))
            for (a, b, c, d, kind), count in zip(
                _BOX.findall(mix), filter(None, counts.split(",")), strict=True
            )
            if kind != "BinBox"
        ]
        text = (folder / path).read_text()
        # A generated module's positions are those of its templates.
        if boxes and not re.search(r"^\{-# LINE", text, re.M):
            yield Module(path, text, boxes, dumps[path].replace("@./", "@"))


def modules_of(package):
    """The modules by path, with the counts of one slow run."""
    built = build(package, plain_ghc(package.series), FLAGS)
    (built.folder / "main.tix").unlink(missing_ok=True)
    if run_suite(package, built, True, RUNTIME_FLAGS).status:
        raise FailureError(f"{built.folder}: the suite fails with -fhpc")
    return {module.path: module for module in _read_modules(built.folder)}

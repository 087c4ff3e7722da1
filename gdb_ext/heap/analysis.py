"""From a traced heap to its census, its retained sizes and the structures that fill it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container
from functools import cache, cached_property

from gdb_ext.errors import InspectError
from gdb_ext.heap import array_routines
from gdb_ext.heap.dominators import find_dominators
from gdb_ext.heap.engines import Array, Engine
from gdb_ext.heap.graph import MAX_ROW, RowLabel, TracedHeap
from gdb_ext.heap.snapshot import WORD, HeapSnapshot, locate
from gdb_ext.model.heap_report import CensusRow, Holder, ObjectKind, Retention
from gdb_ext.render.folding import fold

_MAX_GROUPS = 1 << 16
_LARGE = 200  # A node that retains 1/200 of the heap is told apart from its siblings.
_MAX_HOLDERS, _MAX_CONTENTS, _MAX_REFERRERS = 10, 3, 5
_MAX_STEPS = 16  # In a path from a root.
_OTHERS = RowLabel("<all other kinds>", ObjectKind.RUNTIME)


class Group:
    """The objects of one row at one place in the dominator tree."""

    def __init__(self, columns: array_routines.Groups, number: int) -> None:
        self._columns = columns
        self.number = number
        self.row = columns.rows[number]
        self.count = columns.counts[number]
        self.shallow = WORD * columns.words[number]  # The bytes of the objects themselves.
        self.retained = WORD * columns.retained[number]
        self.example = columns.examples[number]  # One of the nodes.

    @cached_property
    def children(self) -> list[Group]:
        children, number = [], self._columns.first_children[self.number]
        while number:
            children.append(Group(self._columns, number))
            number = self._columns.next_siblings[number]
        return children


class Analysis:
    def __init__(self, engine: Engine, snapshot: HeapSnapshot, heap: TracedHeap) -> None:
        self.engine = engine
        self.heap = heap
        self.row = cache(lambda number: _OTHERS if number == MAX_ROW else heap.row(number))
        self._snapshot = snapshot
        self._listed = engine.array("i", _MAX_GROUPS)
        objects, words = (engine.array("q", MAX_ROW + 1) for _ in range(2))
        engine.run(array_routines.count_rows, heap.nodes, heap.count, objects, words)
        # The objects and the bytes, by the number of each row.
        self.totals = {
            row: (count, WORD * words[row]) for row, count in enumerate(objects) if count
        }
        self.objects = sum(objects)
        self.live = WORD * sum(words)

    def census(self) -> list[CensusRow]:
        merged: dict[RowLabel, list[int]] = defaultdict(lambda: [0, 0])
        for number, (objects, size) in self.totals.items():
            merged[self.row(number)][0] += objects
            merged[self.row(number)][1] += size
        rows = (CensusRow(*row, *amounts) for row, amounts in merged.items())
        return sorted(rows, key=lambda row: (-row.bytes, row.name))

    def array(self) -> Array:
        """Return a zeroed array with a number for each node."""
        return self.engine.array(self.heap.nodes.at.format, self.heap.count)

    @cached_property
    def _dominators(self) -> Array:
        return find_dominators(self.engine, self.heap.nodes, self.heap.count)

    @cached_property
    def _retained(self) -> Array:
        dominators, retained = self._dominators, self.array()
        self.engine.run(
            array_routines.add_up_retained, self.heap.nodes, self.heap.count, dominators, retained
        )
        return retained

    def retained_by(self, node: int) -> int:
        return WORD * self._retained[node]

    @cached_property
    def _groups(self) -> array_routines.Groups:
        engine, heap, retained, group_of = self.engine, self.heap, self._retained, self.array()
        fields = [engine.array("q", _MAX_GROUPS) for _ in array_routines.Groups._fields[:-1]]
        columns = array_routines.Groups._make([*fields, engine.array("i", 4 * _MAX_GROUPS)])
        large = max(self.live // WORD // _LARGE, 1)
        engine.run(
            array_routines.form_groups,
            heap.nodes,
            heap.count,
            self._dominators,
            retained,
            large,
            columns,
            group_of,
        )
        engine.release(group_of)
        return columns

    @cached_property
    def tree(self) -> Group:
        """The dominator tree, folded into groups."""
        return Group(self._groups, 0)

    def _below(self, top: Group) -> list[int]:
        """Return the numbers of a group and of all that it retains, breadth first."""
        count = self.engine.run(array_routines.list_groups, self._groups, top.number, self._listed)
        return self._listed[:count].tolist()

    def groups_of(self, rows: Container[int], top: Group) -> list[Group]:
        """Return the groups of some rows, among a group and all that it retains."""
        columns = self._groups
        return [Group(columns, n) for n in self._below(top) if columns.rows[n] in rows]

    def path_to(self, node: int) -> tuple[str, ...]:
        """Return the shortest way from a root, with its repeats folded."""
        parents, rows, path = self.heap.nodes.parents, self.heap.nodes.rows, []
        while node:
            path.append(node)
            node = parents[node]
        path.reverse()
        kept, notes = list[int](), dict[int, str]()
        for run in fold([rows[node] for node in path]):
            # A run is described by its last turn, which leads on to what follows.
            kept += path[run.end - run.length : run.end]
            if run.times > 1:
                cycle = f"{run.length} steps, " if run.length > 1 else ""
                notes[len(kept) - 1] = f" ({cycle}{run.times:,} times)"
        steps = [text and text + notes.get(n, "") for n, text in enumerate(self.heap.steps(kept))]
        steps = list(filter(None, steps))
        if len(steps) > _MAX_STEPS:
            steps[_MAX_STEPS // 2 : -_MAX_STEPS // 2] = ["..."]
        return tuple(steps)

    def contents(self, group: Group) -> list[int]:
        """Return the rows that take up most of a group and all that it retains."""
        rows, words, sizes = self._groups.rows, self._groups.words, defaultdict[int, int](int)
        for number in self._below(group):
            sizes[rows[number]] += words[number]
        largest = Counter(sizes).most_common(_MAX_CONTENTS)
        return [row for row, size in largest if 20 * WORD * size > group.retained]

    def holder(self, group: Group) -> Holder:
        names = dict.fromkeys(self.row(row).name for row in self.contents(group))
        name = self.row(group.row).name if group.row else ""
        return Holder(name, group.count, group.retained, tuple(names), self.path_to(group.example))

    def structures(self) -> list[Group]:
        """Return the groups at which memory piles up: below a root, and no mere link on the way."""
        piles, pending = [], list(self.tree.children)
        for group in pending:
            if 100 * group.retained < self.live or not group.retained:
                continue
            large = [child for child in group.children if 100 * child.retained >= self.live]
            is_link = (
                group.count <= 2 and 2 * sum(child.retained for child in large) > group.retained
            )
            if is_link or (not group.row and large):
                pending += large
            else:
                piles.append(group)
        return sorted(piles, key=lambda group: -group.retained)[:_MAX_HOLDERS]

    def holders_of(self, name: str) -> list[Holder]:
        """Return who holds the objects of a row. Its name may lack its module."""
        names = {number: self.row(number).name for number in self.totals}
        rows = {number for number in names if names[number] == name}
        if not rows:
            endings = f".{name}", f" {name}"
            rows = {number for number in names if names[number].endswith(endings)}
        if not rows:
            raise InspectError(f"the census has no row named {name}")
        groups = self.groups_of(rows, self.tree)
        groups.sort(key=lambda group: -group.shallow)
        return [self.holder(group) for group in groups[:_MAX_HOLDERS]]

    def retention(self, address: int) -> Retention | None:
        """Describe what holds an object and what it holds, or return None if it is not live.

        Call this before anything that needs the dominators, since finding those frees the edges.
        """
        engine, nodes, count = self.engine, self.heap.nodes, self.heap.count
        node = engine.run(
            array_routines.find_node, nodes, count, locate(self._snapshot.space, address, False)
        )
        if not node or (
            address not in self._snapshot.heap and nodes.offsets[node] == nodes.offsets[node + 1]
        ):
            return None
        objects, sources = engine.array("q", 1), engine.array("q", _MAX_REFERRERS)
        queue = self.array()
        words = engine.run(
            array_routines.reach, nodes, node, engine.array("B", count), queue, objects
        )
        engine.release(queue)
        referrers = engine.run(array_routines.find_referrers, nodes, count, node, sources)
        paths = [
            (*self.path_to(source), "it")
            for source in sources[:referrers]
            if source != nodes.parents[node]
        ]
        return Retention(
            objects[0],
            WORD * words,
            self.retained_by(node),
            referrers,
            (self.path_to(node), *paths),
        )

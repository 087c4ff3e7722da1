"""Finds where an inlined function starts, and which closures are its statements.

GHC gives a block one position: that of the outermost expression which starts there. So the start of
an inlined function has the position of the call, and so has each closure that inherits from it,
such as the rest of the function's do block. A *call site* is the first block at such a position.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from gdb_ext.binary.dwarf_lines import COLUMN_BITS, Position
from gdb_ext.haskell.indexer.block_names import Namer
from gdb_ext.haskell.indexer.blocks import Block, Unit


def restore_inlined_calls(unit: Unit, namer: Namer) -> None:
    """Add a block for the start of each inlined call, and rename the closures of its body."""
    _Restorer(unit, namer).run()


class _Restorer:
    def __init__(self, unit: Unit, namer: Namer) -> None:
        self._unit = unit
        self._namer = namer
        self._children: dict[Block, list[Block]] = defaultdict(list)
        self._inherits: set[Block] = set()  # The closures without a position of their own.
        self._actions = {procedure.entry: procedure for procedure in unit.procedures}
        self._bodies: dict[Block, str] = {}

    def run(self) -> None:
        sites = list(self._sites())
        noted = self._noted_heads()
        for site in reversed(sites):
            if site in self._children:
                self._bodies[site] = self._body_of(site)
        # For each site, the functions that have started by then, and the one that it is in.
        started: dict[Block, tuple[str, ...]] = {}
        for site in sites:
            is_leaf = site not in self._children and site not in noted
            if is_leaf and site not in self._inherits:
                continue
            outer = started.get(site.parent.scope, ()) if site.parent else ()
            if site in self._inherits and outer and self._is_statement(site, outer[-1]):
                self._move(site, outer[-1])
            started[site] = self._start_calls(site, outer, noted)

    def _noted_heads(self) -> dict[Block, list[Position]]:
        """Return the functions' heads that source notes put at the very start of each site."""
        heads = self._namer.function_heads() if self._unit.has_notes else set()
        if not heads:
            return {}
        lines = {head >> COLUMN_BITS for head in heads}
        by_site = {}
        for procedure in self._unit.procedures:
            if self._unit.has_note_on(procedure, lines):
                for site, notes in self._unit.notes_of(procedure).items():
                    by_site[site] = self._heads_at_start(site, notes, heads)
        return by_site

    def _heads_at_start(
        self, site: Block, notes: list[Position], heads: set[Position]
    ) -> list[Position]:
        namer, first = self._namer, self._before_any_call(notes, heads)
        called = [note for note in notes if note in heads and note != site.position]
        if not _makes_no_call(site):
            return [head for head in called if head in first]
        # A pure function cannot be seen to start early.
        return [
            head
            for head in called
            if head in first or not namer.first_effect(namer.function_at(head))
        ]

    def _before_any_call(self, notes: list[Position], heads: set[Position]) -> list[Position]:
        """Return the first notes, for as long as each is a head or the call of the next head."""
        for number, (note, following) in enumerate(pairwise(notes)):
            is_call = following in heads and self._namer.mentions(
                note, self._namer.function_at(following)
            )
            if is_call and number and note not in heads:
                # A statement before this call may have run without leaving a note.
                effect = self._namer.first_effect(self._namer.function_at(note))
                is_call = not effect or note < effect
            if note not in heads and not is_call:
                return notes[:number]
        return notes

    def _sites(self) -> Iterator[Block]:
        """Yield the sites, each after its parent."""
        for procedure in self._unit.parents_first:
            for block in procedure.blocks:
                parent = block.parent
                is_same = parent is not None and parent.position == block.position
                if block.position and (block.is_entry or not is_same):
                    if parent is not None:
                        self._children[parent.scope].append(block)
                    if is_same:
                        self._inherits.add(block)
                    yield block

    def _function_of(self, block: Block) -> str:
        """Return the function whose body a block is part of; empty if it starts a function."""
        if block in self._inherits:
            return self._bodies.get(block, "")
        function = self._namer.function_at(block.position)
        return "" if self._namer.heads.get(function) == block.position else function

    def _body_of(self, site: Block) -> str:
        """Return the function whose body is expanded at a site, going by the code inside it."""
        children = self._children[site]
        for rest in children:
            if rest.is_entry and rest.owner.is_bound:
                action = self._actions.get(rest.owner.action)
                statement = action.blocks[0] if action else None
                if statement and statement not in self._inherits:
                    return self._function_of(statement) or self._function_of(rest)
                return self._function_of(rest)
        if all(child.name == site.name and child not in self._inherits for child in children):
            return ""
        namer = self._namer
        caller = namer.function_at(site.position)
        inner = {self._function_of(child) for child in children if child.name != site.name}
        inner |= {self._bodies.get(child, "") for child in children if child in self._inherits}
        others = [name for name in inner - {"", caller} if namer.mentions(site.position, name)]
        is_action = namer.is_head(site.position) and namer.first_effect(caller)
        if others and (is_action or not _makes_no_call(site)):  # Other statements may run first.
            others = [name for name in others if namer.is_call_of(site.position, name)]
        return others[0] if len(others) == 1 else ""

    def _is_statement(self, closure: Block, function: str) -> bool:
        procedure = closure.owner
        return procedure.is_bound or procedure.is_action or self._bodies.get(closure) == function

    def _move(self, closure: Block, function: str) -> None:
        """Give a closure that inherited a call's position to the function that was called."""
        inherited, head = closure.position, self._namer.heads.get(function)
        if head and self._namer.function_at(inherited) != function:
            for block in closure.owner.blocks:
                if block.position == inherited:
                    block.name, block.position = function, head

    def _start_calls(
        self, site: Block, outer: tuple[str, ...], noted: dict[Block, list[Position]]
    ) -> tuple[str, ...]:
        """Add the starts of the calls at a site. Return the functions started, innermost last."""
        namer = self._namer
        caller, body = namer.function_at(site.position), self._bodies.get(site, "")
        started = outer if outer[-1:] == (caller,) else (*outer, caller)
        called = [namer.function_at(head) for head in noted.get(site, ())]
        last = site
        for function in dict.fromkeys((*called, body)):
            if function and function not in started and not caller.startswith(f"{function}."):
                last = self._add_start(site, last, function)
                started = (*started, function)
        if last is not site:
            for child in self._children.get(site, ()):
                if child.is_entry and self._is_in_call(child, caller):
                    child.parent = last
        innermost = body or caller
        return started if started[-1] == innermost else (*started, innermost)

    def _is_in_call(self, closure: Block, caller: str) -> bool:
        if closure in self._inherits:
            return closure.owner.is_bound or closure.owner.is_action or closure in self._bodies
        return self._namer.function_at(closure.position) != caller

    def _add_start(self, site: Block, previous: Block, function: str) -> Block:
        """Give one instruction to a function's head, and return its block.

        The caller keeps the instruction before. gdb may put a breakpoint at a caller's pc, so that
        must be the start of an instruction too. If there is no room, `previous` is returned.
        """
        code, procedure = self._unit.code, site.owner
        first = previous.low
        if previous is site:
            first = code.after_checks(site.low, procedure.entry, procedure.end)
        low = code.following_instruction(first, procedure.end)
        if not low and previous is site and first == procedure.entry:
            low = first
        if not low or any(block.low == low for block in procedure.blocks[1:]):
            return previous
        high = code.following_instruction(low, procedure.end) or low + 1
        start = procedure.add_start(previous, low, high, function, self._namer.heads[function])
        is_nested = previous is not site and self._namer.mentions(previous.position, function)
        start.inlined_at = previous if is_nested or previous is site else previous.inlined_at
        start.caller_pc = low if start.inlined_at is previous else previous.caller_pc
        for block in procedure.blocks:
            if block.parent is previous and block is not start:
                block.parent = start
        return start


def _makes_no_call(site: Block) -> bool:
    """Return whether all that a site's position covers runs straight on from its start."""
    procedure = site.owner
    return all(procedure.block_at(label).scope is not site for label in procedure.return_points)

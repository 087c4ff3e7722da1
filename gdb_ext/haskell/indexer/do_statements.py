"""Finds the statements of do blocks in a unit's code, and the lines that GHC gave no position.

A function's first expression is merged into its head, and a statement that is just a variable needs
no closure. The source says where they are, and the shape of the code says when they run.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterator, Mapping

from gdb_ext.binary.dwarf_lines import COLUMN_BITS, Position, position, split_position
from gdb_ext.haskell.indexer.block_names import Namer
from gdb_ext.haskell.indexer.blocks import Block, ProcedureTree, Unit
from gdb_ext.haskell.names import demangle
from gdb_ext.haskell.source import effects
from gdb_ext.haskell.source.parsed import ParsedSource

_MAX_SETUP = 120  # Bytes from making an action to passing it on.


def add_bodies(unit: Unit, file: int, parsed: ParsedSource) -> None:
    """Put each body that starts on its own line at its function's second instruction."""
    for procedure in unit.procedures:
        if not procedure.is_function:
            continue
        entry = procedure.blocks[0]
        in_file, line, column = split_position(entry.position)
        body = parsed.body_start((line, column)) if in_file == file else None
        if body is None:
            continue
        at = position(file, *body)
        if any(block.position == at for block in procedure.blocks):
            continue
        first = unit.code.after_checks(procedure.entry, procedure.entry, procedure.end)
        opening, second = procedure.block_at(first), unit.code.next_instruction(first)
        if opening.position == entry.position and first < second < opening.high:
            added = Block(procedure, second, opening.high, at, entry)
            for block in procedure.blocks:
                if block.parent is entry:
                    block.parent = added
            procedure.blocks.insert(1, added)


def link_statements(
    unit: Unit,
    parsed_files: Mapping[int, ParsedSource],
    namer: Namer,
    binds: Collection[int],
) -> None:
    """Link each statement of a do block to the one before it.

    In `action >>= rest`, the closure for `rest` is allocated just before that for `action`.
    """
    together: dict[tuple[Block, int], list[ProcedureTree]] = defaultdict(list)
    for procedure in unit.procedures:
        if parent := procedure.blocks[0].parent:
            together[parent, procedure.allocation].append(procedure)
    first_statements: dict[ProcedureTree, Position] = {}
    # Inner statements come first, as each level needs to know where the next one starts.
    for (allocator, _), closures in sorted(together.items(), key=lambda item: item[0][0].low):
        closures.sort(key=_allocation_order)
        last = max(closure.allocated_at for closure in closures)
        is_bind = unit.code.tail_call_after(last, allocator.owner.end) in binds
        closures = _statements(unit, allocator, closures, namer, is_bind)
        if len(closures) == 2:
            rest, action = closures
            if binds and not is_bind and _are_operands(rest, action):
                continue
            if is_bind and action.blocks[0].position == allocator.position:
                _place_first_statement(action, allocator, parsed_files, namer)
            rest.action, rest.is_bound, action.is_action = action.entry, is_bind, is_bind
            first_statements.setdefault(allocator.owner, action.blocks[0].position)
            continue
        rest, entry = closures[-1], closures[-1].blocks[0]
        is_inherited = entry.position == allocator.position
        following = first_statements.get(rest, 0) if is_inherited else entry.position
        file, line, _ = split_position(following)
        if file not in parsed_files:
            continue
        statements = parsed_files[file].statements
        if not (is_inherited or rest.is_function or statements.is_last_statement(line)):
            # This closure is the action. None is allocated for the rest.
            first_statements.setdefault(allocator.owner, following)
            rest.is_action = is_bind
        elif bare := statements.bare_statement_before(line):
            if jump := unit.code.jump_to(binds, rest.allocated_at, allocator.owner.end):
                block = Block(
                    allocator.owner,
                    jump,
                    jump + unit.code.jump_size,
                    position(file, *bare),
                    allocator,
                )
                allocator.owner.blocks.append(block)
                rest.action, rest.is_bound = block.high, True
                first_statements.setdefault(allocator.owner, block.position)


def _allocation_order(closure: ProcedureTree) -> int:
    # Static closures are only pushed, which happens in the order of the arguments.
    return -closure.allocated_at if closure.is_static else closure.allocated_at


def _statements(
    unit: Unit, allocator: Block, made: list[ProcedureTree], namer: Namer, is_bind: bool
) -> list[ProcedureTree]:
    """Of closures that are made together, return the rest and the action, or just one of them."""
    closures = [
        closure for closure in made if not _is_let(closure.blocks[0], allocator, namer)
    ] or made
    is_pair = len(closures) > 1 and _is_action(closures[-1].blocks[0], closures[-2].blocks[0])
    is_clear = is_pair and closures[-1].blocks[0].position != allocator.position
    if is_bind and len(made) > 1 and not is_clear:
        # The last may be a dictionary, or an action without a position. Only the code tells.
        by_entry = {closure.entry: closure for closure in made}
        passed = unit.code.pushed_closures(
            min(closure.allocated_at for closure in made), allocator.owner.end
        )
        arguments = [by_entry[entry] for entry in reversed(passed) if entry in by_entry]
        return arguments or closures[-1:]
    return closures[-2:] if is_pair else closures[-1:]


def _are_operands(second: ProcedureTree, first: ProcedureTree) -> bool:
    """Return whether two closures are plain arguments, unlike those of `f <$> action`."""
    lines = {closure.blocks[0].position >> COLUMN_BITS for closure in (first, second)}
    return len(lines) == 1 and not second.is_function


def mark_continuations(unit: Unit, parsed_files: Mapping[int, ParsedSource]) -> None:
    """Mark the closures that are passed to a bind by the code that makes them.

    A bind's frame may hold any action, such as one that was passed in as an argument. Only these
    closures show that the function in which they are written is running.
    """
    for procedure in unit.procedures:
        entry = procedure.blocks[0]
        if entry.parent is None or procedure.is_action:
            continue
        file, line, column = split_position(entry.position)
        if procedure.is_bound or entry.position == entry.parent.position:
            procedure.is_continuation = True
        elif file in parsed_files:
            procedure.is_continuation = parsed_files[file].statements.follows_action((line, column))


def static_continuations(
    unit: Unit, namer: Namer, binds: Container[int]
) -> Iterator[tuple[int, int]]:
    """Yield the entry of `named` and the action of each `action >>= named`.

    No closure is allocated for the rest of such a block. So a frame that holds `named` is known to
    be this statement's only if nothing else can have passed `named` to a bind.
    """
    if not unit.procedures:
        return
    start, limit = unit.procedures[0].entry, unit.procedures[-1].end
    passed = list(unit.code.static_arguments(binds, start, limit))
    if not passed:
        return
    by_entry = {procedure.entry: procedure for procedure in unit.procedures}
    entries = list(by_entry)
    uses = Counter(
        code
        for address, code in unit.code.static_references(start, limit)
        # A function passes its own closure to the collector.
        if code in by_entry and not code <= address < by_entry[code].end
    )
    made = {
        procedure.allocated_at: procedure for procedure in unit.procedures if procedure.allocated_at
    }
    for end, closure in passed:
        named = by_entry.get(unit.code.static_closure_code(closure))
        if named is None or uses[named.entry] != 1 or _may_have_other_uses(named, namer):
            continue
        block = unit.procedures[bisect_right(entries, end - 1) - 1].block_at(end - 1)
        nearby = range(end, max(end - _MAX_SETUP, block.low - 1), -1)
        action = next((made[at] for at in nearby if at in made), None)
        if action and action.blocks[0].position not in (0, block.position):
            yield named.entry, action.entry
        else:
            yield named.entry, end


def _may_have_other_uses(procedure: ProcedureTree, namer: Namer) -> bool:
    """Return whether static data, or another module, may refer to a top-level closure."""
    symbol = demangle.parse_symbol(procedure.dwarf.symbol)
    if symbol and symbol.module != "Main":
        return True
    entry = procedure.blocks[0]
    is_expression = procedure.dwarf.is_anonymous and not namer.is_head(entry.position)
    return not (is_expression or namer.is_used_once(entry.name))


def _place_first_statement(
    action: ProcedureTree, allocator: Block, parsed_files: Mapping[int, ParsedSource], namer: Namer
) -> None:
    """Give back its position to a first statement, which GHC may merge into its function's head."""
    outer, (file, *head) = allocator.owner.blocks[0].parent, split_position(allocator.position)
    if not namer.is_head(allocator.position) or (outer and outer.position == allocator.position):
        return
    first = parsed_files[file].first_statement((head[0], head[1]))
    if first and first[0] == effects.first_effect(parsed_files[file], (head[0], head[1])):
        for block in action.blocks:
            if block.position == allocator.position:
                block.position = position(file, *first)


def _is_let(closure: Block, allocator: Block, namer: Namer) -> bool:
    """Return whether a closure is a local binding, or a part of a local value."""
    if closure.name == allocator.name:
        return False
    if function := namer.function_at(closure.position):
        return closure.name != function or closure.position == namer.heads.get(function)
    return closure.name.startswith(allocator.name + ".")


def _is_action(action: Block, rest: Block) -> bool:
    """Return whether the positions of two closures fit `action >>= rest`."""
    allocator = rest.parent
    assert allocator is not None
    is_inherited = action.position == allocator.position != rest.position
    is_later = action.name == rest.name and allocator.position != rest.position < action.position
    return bool(action.position) and not (is_inherited or is_later)

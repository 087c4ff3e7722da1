"""Finds code that GHC kept once for equal expressions in several functions.

It has the position of just one of them. The others show as code that uses it without calling that
function, or as the same text in the source with no code of its own.
"""

from __future__ import annotations

from gdb_ext.haskell.indexer.block_names import Namer
from gdb_ext.haskell.indexer.blocks import Block, Member, Unit
from gdb_ext.haskell.indexer.clues import Clues
from gdb_ext.haskell.names.labels import shared_by


def rename_shared_code(unit: Unit, namer: Namer, clues: Clues) -> None:
    """Name such code after all its functions, and note the other positions on its block."""
    candidates = [member.blocks[0] for member in clues.users]
    for member in unit.members:
        candidates += (block for block in member.blocks[1:] if _is_jumped_to(unit, namer, block))
    placed = (
        {each.position for member in unit.members for each in member.blocks} if candidates else ()
    )
    shared: dict[Member, str] = {}
    for block in candidates:
        copies = namer.copies_of(block.position, placed)
        own = namer.function_at(block.position)
        functions = {own, *map(namer.function_at, copies)}
        if block.is_entry and len(users := clues.users[block.owner]) > 1:
            functions.update(namer.function_at(user.blocks[0].position) for user in users)
        elif block.is_entry and not copies:
            continue
        if len(functions - {""}) > 1:
            block.copies = copies or [block.position]
            name = shared_by(sorted(functions - {""}))
            for each in block.owner.blocks:
                each.name = name if block.is_entry or each.scope is block else each.name
            if block.is_entry:
                shared[block.owner] = name
    # What shared code allocates is shared too.
    for member in unit.members if shared else ():
        if member.root in shared and member.root is not member:
            for each in member.blocks:
                each.name = shared[member.root]


def _is_jumped_to(unit: Unit, namer: Namer, block: Block) -> bool:
    """Return whether a block in the middle of an inlined function is the target of a jump."""
    member = block.owner
    if block.name == member.blocks[0].name or block.inlined_at or block.scope is not block:
        return False
    is_inside = namer.function_at(block.position) == block.name and not namer.is_head(
        block.position
    )
    return is_inside and block.low in unit.code.jump_targets(member.entry, member.end)

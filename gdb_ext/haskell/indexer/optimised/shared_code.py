"""Finds code that GHC kept once for equal expressions in several functions.

Such code has the position of just one of the expressions. The others show as code that uses it
without calling that function, or as the same text in the source with no code of its own.
"""

from __future__ import annotations

from gdb_ext.haskell.indexer.block_names import Namer
from gdb_ext.haskell.indexer.blocks import Block, ProcedureTree, Unit
from gdb_ext.haskell.indexer.optimised.source_references import SourceReferences
from gdb_ext.haskell.names.labels import shared_by


def rename_shared_code(unit: Unit, namer: Namer, references: SourceReferences) -> None:
    """Name such code after all its functions, and note the other positions on its block."""
    candidates = [procedure.blocks[0] for procedure in references.users]
    for procedure in unit.procedures:
        candidates += (block for block in procedure.blocks[1:] if _is_jumped_to(unit, namer, block))
    if not candidates:
        return
    placed = {block.position for procedure in unit.procedures for block in procedure.blocks}
    shared: dict[ProcedureTree, str] = {}
    for block in candidates:
        copies = namer.copies_of(block.position, placed)
        functions = set(map(namer.function_at, [block.position, *copies]))
        if block.is_entry and len(users := references.users[block.owner]) > 1:
            functions.update(namer.function_at(user.blocks[0].position) for user in users)
        elif block.is_entry and not copies:
            continue
        if len(functions - {""}) > 1:
            block.copies = copies or [block.position]
            name = shared_by(sorted(functions - {""}))
            for inner in block.owner.blocks:
                if block.is_entry or inner.scope is block:
                    inner.name = name
            if block.is_entry:
                shared[block.owner] = name
    # What shared code allocates is shared too.
    for procedure in unit.procedures:
        if procedure.root in shared and procedure.root is not procedure:
            for block in procedure.blocks:
                block.name = shared[procedure.root]


def _is_jumped_to(unit: Unit, namer: Namer, block: Block) -> bool:
    """Return whether a block in the middle of an inlined function is the target of a jump."""
    procedure = block.owner
    if block.name == procedure.blocks[0].name or block.inlined_at or block.scope is not block:
        return False
    if namer.function_at(block.position) != block.name or namer.is_head(block.position):
        return False
    return block.low in unit.code.jump_targets(procedure.entry, procedure.end)

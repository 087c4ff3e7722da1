"""What the source says about a block's position, where the source is at hand."""

from __future__ import annotations

from collections.abc import Mapping

from gdb_ext.binary.dwarf_lines import FILE_SHIFT, Position, position, split_position
from gdb_ext.haskell.indexer.block_names import Namer
from gdb_ext.haskell.indexer.blocks import Block
from gdb_ext.haskell.source.layout import Binding
from gdb_ext.haskell.source.parsed import ParsedSource


class SourceFacts:
    def __init__(self, namer: Namer, parsed_files: Mapping[int, ParsedSource]) -> None:
        self._namer = namer
        self._parsed_files = parsed_files

    def has_text(self, packed: Position) -> bool:
        return packed >> FILE_SHIFT in self._parsed_files

    def encloses(self, statement: Position, packed: Position) -> bool:
        """Return whether a position is on a statement's line, or on those indented under it."""
        file, line, _ = split_position(statement)
        return self._parsed_files[file].statements.encloses(line, split_position(packed)[1])

    def is_plain_return(self, packed: Position) -> bool:
        """Return whether a position is all of a clause or a branch, and only returns a value."""
        file, line, column = split_position(packed)
        parsed = self._parsed_files.get(file)
        return parsed is not None and parsed.statements.only_returns((line, column))

    def effect_after(self, packed: Position) -> Position:
        """Return the statement that runs after the one that starts at a position, or zero."""
        file, line, column = split_position(packed)
        following = self._parsed_files[file].statements.statement_after((line, column))
        start = position(file, *following) if following else 0
        return start if self._namer.is_in_effect(start) else 0

    def word_at(self, block: Block) -> str:
        """Return the name that a block's expression starts with."""
        file, line, column = split_position(block.position)
        if file not in self._parsed_files or self._namer.is_head(block.position):
            return ""
        return self._parsed_files[file].word_at((line, column))

    def binding_at(self, packed: Position) -> Binding | None:
        file, line, column = split_position(packed)
        parsed = self._parsed_files.get(file)
        return parsed.binding_at((line, column)) if parsed else None

    def has_more_lines(self, packed: Position) -> bool:
        """Return whether the function or expression at a position may go on to another line."""
        file, line, column = split_position(packed)
        if file not in self._parsed_files:
            return False
        if self._namer.is_head(packed):
            return self._parsed_files[file].last_line_from((line, column)) > line
        return not self._parsed_files[file].statements.is_whole(line)

    def is_in_binding(self, block: Block) -> bool:
        """Return False for code that has no position, or that of a type or an instance's head."""
        return bool(self._namer.function_at(block.position)) or not self.function_of(block)

    def is_result(self, block: Block) -> bool:
        """Return whether a block's line is true of all that its function does from then on."""
        file, line, column = split_position(block.position)
        if not self.is_in_binding(block):
            return False
        if file not in self._parsed_files:
            return True
        statements = self._parsed_files[file].statements
        return statements.is_in_result((line, column)) and not self.is_followed(block)

    def is_followed(self, block: Block) -> bool:
        """Return whether a block's position is in a statement that its function goes on from."""
        file, line, _ = split_position(block.position)
        head = self._namer.heads.get(self._namer.function_at(block.position))
        if head is None or file not in self._parsed_files:
            return False
        return self._parsed_files[file].statements.is_followed(line, split_position(head)[1])

    def function_of(self, block: Block) -> str:
        """Return the function around a block's position, or else around its binding's head."""
        if function := self._namer.function_at(block.position):
            return function
        return self._namer.function_at(self._namer.heads.get(block.name, 0))

    def is_between_effects(self, block: Block) -> bool:
        """Return whether a block has the position of a `let` or a `pure` in an action's own code.

        The calls there are most often those of a statement beside it.
        """
        namer = self._namer
        if not block.owner.is_function or namer.is_head(block.position):
            return False
        is_action = namer.first_effect(namer.function_at(block.position))
        if not is_action:
            return False
        file, line, column = split_position(block.position)
        is_returned = self._parsed_files[file].statements.is_returned((line, column))
        return is_returned or not namer.is_in_effect(block.position)

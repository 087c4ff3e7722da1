"""What a stretch of machine code refers to, in order, and where."""

from __future__ import annotations

from typing import NamedTuple

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.backend import backend_for
from gdb_ext.haskell.rts.layout import ClosureType
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.haskell.values.liveness import original_code
from gdb_ext.model.image import Place

_MAX_CODE = 1 << 15


class Mention(NamedTuple):
    operand: int  # The address in the instruction: of code, or of a static closure.
    code: int  # That code, or the closure's.
    place: Place
    is_jump: bool


def mentions_in(inspector: Inspector, start: int, end: int) -> list[Mention]:
    """Return the code and the static closures that are referred to between two addresses."""
    program, heap = inspector.program, inspector.heap
    scanner, mentions = backend_for(program.arch).scanner, []
    if scanner is None:
        return []
    text = heap.memory.read(start, max(0, min(end - start, _MAX_CODE)))
    for operand, is_jump in scanner.addresses_in(text, start, heap.memory.word):
        code = operand
        if not program.place(operand) and not is_jump and program.mapping_at(operand):
            try:
                address, table = heap.closure(operand)
                is_entered = table.type == ClosureType.IND_STATIC
                code = original_code(heap, address) if is_entered else table.address
            except BadDataError:
                continue
        if place := program.place(code):
            mentions.append(Mention(operand, code, place, is_jump))
    return mentions


def calls_in(inspector: Inspector, start: int, end: int) -> list[list[Mention]]:
    """Split the mentions after each jump that leaves the code. Each part sets up one call."""
    calls: list[list[Mention]] = [[]]
    for mention in mentions_in(inspector, start, end):
        if not mention.is_jump:
            calls[-1].append(mention)
        elif not start <= mention.code < end and not mention.place.symbol.startswith("stg_gc"):
            calls[-1].append(mention)
            calls.append([])
    return calls


def routines_named_by(inspector: Inspector, routine: Place) -> list[Place]:
    """Return the routines that one refers to or jumps to. It is among them if it names itself."""
    program, bias = inspector.program, routine.bias
    mentions = mentions_in(inspector, routine.entry, routine.end)
    # A static closure's code mentions that closure for the collector.
    named = [mention.code for mention in mentions if mention.operand == mention.code]
    named += [mention.code for mention in mentions if mention.code != routine.entry]
    if scanner := backend_for(program.arch).scanner:  # Mentions lack the short jumps.
        targets = scanner.code_of(routine.image.elf).jump_targets(
            routine.entry - bias, min(routine.end, routine.entry + _MAX_CODE) - bias
        )
        named += [target + bias for target in targets if target + bias != routine.entry]
    places = ((code, program.place(code)) for code in dict.fromkeys(named))
    return [place for code, place in places if place and place.entry == code]


def places_of(inspector: Inspector, routine: Place, operand: int) -> list[Place]:
    """Return the place of each instruction of a routine that refers to an address."""
    scanner = backend_for(inspector.program.arch).scanner
    if scanner is None:
        return []
    memory = inspector.heap.memory
    text = memory.read(routine.entry, min(routine.end - routine.entry, _MAX_CODE))
    offsets = sorted(set(scanner.offsets_that_mention(text, routine.entry, {operand}, memory.word)))
    places = (inspector.program.place(routine.entry + offset) for offset in offsets)
    return list(filter(None, places))

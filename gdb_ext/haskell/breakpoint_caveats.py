"""Says when a breakpoint on a function will not fire once for each call, with its arguments."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain

from gdb_ext.binary.elf import ET_EXEC
from gdb_ext.haskell.backend import backend_for
from gdb_ext.haskell.index_schema import (
    has_recorded_variables,
    haskell_files,
    is_haskell,
    parent_of,
    probed_module,
)
from gdb_ext.haskell.rts.layout import TAG_MASK, WORD, ClosureType
from gdb_ext.model.image import Place, Program

_KEEP = "`-O0 -fno-pre-inlining -funfolding-use-threshold=0` keeps every function"
_UNUSED = "this breakpoint can never fire: nothing uses the function, so GHC dropped it"
_NEVER = (
    f"this breakpoint can never fire: GHC inlined the function, or dropped it as unused; {_KEEP}"
)
_WINDOW, _OVERLAP = 1 << 14, 8


def caveats(program: Program, addresses: Sequence[int]) -> list[str]:
    """Return the warnings for a breakpoint that has locations at some addresses."""
    # The indexer puts a function that has no code on the last byte of `_start`.
    if set(addresses) == {program.symbol_extent("_start").stop - 1}:
        return [_NEVER if _may_inline(program) else _UNUSED]
    places = [place for place in map(program.place, addresses) if place and _is_haskell(place)]
    if not places or len(places) < len(addresses) or any(map(probed_module, places)):
        return []
    if all(_is_unused(place) for place in places):
        return [_NEVER]
    return list(dict.fromkeys(filter(None, (_caveat(program, place) for place in places))))


def _may_inline(program: Program) -> bool:
    """Return whether any module with debug data lacks probes, which keep GHC from inlining."""
    return any(facts["units"] > len(facts["probed"]) for _, facts, _ in haskell_files(program))


def _is_haskell(place: Place) -> bool:
    return place.has_debug_data and is_haskell(place.image)


def _caveat(program: Program, place: Place) -> str:
    if place.inlined_from and (caller := program.place(place.inlined_from - 1)):
        inlined = f"GHC inlined {place.name} into {caller.name}"
        if has_recorded_variables(place):  # `fun-ghc` keeps the variables of inlined code.
            return inlined
        return f"{inlined}, where it has no arguments of its own"
    if _closure_type(place) == ClosureType.THUNK_STATIC and place.name != "Main.main":
        return f"{place.name} is computed once, so this breakpoint fires only at its first use"
    return ""


def _closure_type(place: Place) -> int:
    return int.from_bytes(place.image.elf.read(place.entry - place.bias - WORD, 1), "little")


def _is_unused(place: Place) -> bool:
    """Return whether a place is in a top-level function that nothing in its file refers to."""
    elf, entry = place.image.elf, place.entry - place.bias
    text, data = elf.sections.get(".text"), elf.sections.get(".data")
    is_function = _closure_type(place) == ClosureType.FUN_STATIC and not parent_of(place)
    scanner = backend_for(place.image.arch).scanner
    # Another file may call into a library, and one that is relocated has no addresses in .data.
    if not (is_function and scanner and text and data) or elf.type != ET_EXEC:
        return False
    static = elf.data(".data")
    closure = data.address + static.find(entry.to_bytes(WORD, "little"))
    targets = {entry}
    if closure >= data.address:
        targets.update(range(closure, closure + TAG_MASK + 1))
    linked_word = scanner.code_of(elf).linked_word
    for start in _windows(text.address, text.address + text.size, place.end - place.bias):
        code = elf.read(start, _WINDOW + _OVERLAP)
        offsets = scanner.offsets_that_mention(code, start, targets, linked_word)
        if any(not entry <= start + offset < place.end - place.bias for offset in offsets):
            return False
    return not any(target.to_bytes(WORD, "little") in static for target in targets - {entry})


def _windows(start: int, end: int, first: int) -> Iterator[int]:
    """Yield the parts of a range from an address on, since callers most often follow a callee."""
    return chain(range(first, end, _WINDOW), range(start, first, _WINDOW))

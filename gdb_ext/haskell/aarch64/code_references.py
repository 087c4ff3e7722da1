"""Finds the addresses that a piece of code refers to.

No instruction holds a whole address. `adrp` gives a page, and an `add` the rest. For a label of
another module GHC loads the address from the global offset table instead, even in a static
executable. A further `add` gives a closure its tag. `Scanner` in haskell/backend.py says what the
public functions return.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from enum import Enum, auto
from typing import NamedTuple

from gdb_ext.arch.aarch64 import decoder as a64
from gdb_ext.arch.aarch64.decoder import SIZE
from gdb_ext.errors import MemoryFaultError
from gdb_ext.haskell.aarch64.register_flow import effect, number_of
from gdb_ext.haskell.aarch64.registers import STG
from gdb_ext.haskell.backend import LiteralCall, WordReader

SP, HP, BASE, R1, R2 = map(number_of, (STG.sp, STG.hp, STG.base, STG.r1, STG.arguments[0]))
SP_LIMIT = 28  # REG_SpLim in rts/include/stg/MachRegs.h.
_PAGE = 1 << 12
_CALLER_SAVED = (*range(19), a64.LINK)
_COLLECTOR_ENTRIES = (-16, -8)  # Of stgGCEnter1 and stgGCFun from BaseReg, in rts/stg/Regs.h.
_UPDATE_FRAMES = (-16, -32)  # Without and with profiling.
_MAX_AFTER_C_CALL = 4  # Instructions from a call of newCAF to the test of its result.


class Use(Enum):
    TAKEN = auto()
    LOADED = auto()  # The code loads the word at the address.
    JUMP = auto()
    BRANCH = auto()
    CALL = auto()


class Reference(NamedTuple):
    at: int  # The first of the instructions that make the address.
    use: Use
    address: int
    register: int = -1  # Where the address, or the word, ends up.
    addend: int = 0  # What the next instruction adds to that register.


def references(code: bytes, start: int) -> Iterator[Reference]:
    """Yield what the code refers to, in order.

    GHC keeps an `adrp` next to its use. A C compiler moves them apart, even across branches, so a
    page is kept until its register is written.
    """
    skipped = -start % SIZE
    words = list(a64.instructions(code[skipped:]))
    pages: dict[int, tuple[int, int]] = {}  # By register: the page, and where it was taken.
    for number, word in enumerate(words):
        at, register = start + skipped + SIZE * number, word & 31
        if (page := a64.page_of(word, at)) is not None:
            pages[register] = page, at
            continue
        following = words[number + 1] if number + 1 < len(words) else 0
        if word & 0x1C000000 == 0x14000000:
            yield from _transfer(word, following, at)
            for lost in _CALLER_SAVED if pages and a64.is_call(word) else ():
                pages.pop(lost, None)
            continue
        if (distance := a64.address_distance(word)) is not None:
            # The fix for Cortex-A53's erratum 843419 turns an `adrp` into an `adr` of the page.
            if not (at + distance) % _PAGE and _completes(following, register):
                pages[register] = at + distance, at
                continue
            yield Reference(at, Use.TAKEN, at + distance, register, _addend(following, register))
        elif not pages:
            continue
        elif (operands := a64.added_constant(word) or a64.loaded_word(word)) is not None:
            _, base, offset = operands
            if base in pages:
                page, taken_at = pages[base]
                use = Use.LOADED if a64.loaded_word(word) else Use.TAKEN
                yield Reference(
                    taken_at, use, page + offset, register, _addend(following, register)
                )
        known = effect(word)
        for written in known.writes if known else (register,):
            pages.pop(written, None)


def is_tail_call(word: int, following: int) -> bool:
    """Return whether a call never returns. With -fllvm a jump may be a `bl`, and then a `ret`.

    C has no such pair, as the call overwrites the address that the `ret` needs.
    """
    return a64.is_call(word) and a64.is_return(following)


def _transfer(word: int, following: int, at: int) -> Iterator[Reference]:
    if (distance := a64.jump_distance(word)) is not None:
        yield Reference(at, Use.JUMP, at + distance)
    elif (distance := a64.call_distance(word)) is not None:
        yield Reference(at, Use.JUMP if is_tail_call(word, following) else Use.CALL, at + distance)
    elif (distance := a64.branch_distance(word)) is not None:
        yield Reference(at, Use.BRANCH, at + distance)


def _completes(word: int, page_register: int) -> bool:
    operands = a64.added_constant(word) or a64.loaded_word(word)
    return operands is not None and operands[1] == page_register


def _addend(word: int, register: int) -> int:
    added = a64.added_constant(word)
    return added[2] if added and added[:2] == (register, register) else 0


def labels(code: bytes, start: int, word_at: WordReader) -> Iterator[Reference]:
    """Yield what GHC's code refers to, with each load from the global offset table carried out.

    An address that is only taken to jump there, as for a far jump, counts as a jump.
    """
    for reference in references(code, start):
        at, use, address, register, addend = reference
        if use is Use.LOADED:
            try:
                address = word_at(address)
            except MemoryFaultError:
                continue
        elif use is not Use.TAKEN:
            yield reference
            continue
        third = int.from_bytes(code[at - start + 2 * SIZE : at - start + 3 * SIZE], "little")
        is_jump = a64.is_jump(third) and a64.target_register(third) == register
        if address:
            yield Reference(at, Use.JUMP if is_jump else Use.TAKEN, address + addend, register)


def addresses_in(code: bytes, start: int, word_at: WordReader) -> Iterator[tuple[int, bool]]:
    for label in labels(code, start, word_at):
        if label.use in (Use.TAKEN, Use.JUMP):
            yield label.address, label.use is Use.JUMP


def call_targets(code: bytes, start: int) -> Iterator[tuple[int, bool]]:
    for reference in references(code, start):
        if reference.use in (Use.CALL, Use.TAKEN, Use.LOADED):
            yield reference.address, reference.use is Use.LOADED


def offsets_that_mention(
    code: bytes, start: int, targets: Collection[int], word_at: WordReader
) -> list[int]:
    return [label.at - start for label in labels(code, start, word_at) if label.address in targets]


def up_to_collector_entry(code: bytes) -> bytes:
    entry_register, is_one_block = None, True
    for number, word in enumerate(a64.instructions(code)):
        # Code that only passes arguments on has no check, and so never enters the collector.
        is_onward = 0 < (a64.jump_distance(word) or 0) < len(code) - SIZE * number
        if is_one_block and a64.is_jump(word) and not is_onward:
            return code[: SIZE * (number + 1)]
        use = effect(word)
        if use is None or not a64.is_sequential(word) or SP in use.reads:
            is_one_block = False
        if entry_register is not None and a64.target_register(word) == entry_register:
            return code[: SIZE * (number + 1)]
        register, base, offset = a64.loaded_word(word) or (0, 0, 0)
        entry_register = register if base == BASE and offset in _COLLECTOR_ENTRIES else None
    return code


def sp_change(word: int) -> int:
    """Return the constant that an instruction adds to the Haskell stack pointer, or zero."""
    return _addend(word, SP)


def may_move_sp(code: bytes) -> bool:
    return any(map(sp_change, a64.instructions(code)))


def is_limit_check(word: int) -> bool:
    """Return whether an instruction compares with SpLim, or compares Hp."""
    operands = a64.compared_registers(word)
    return operands is not None and (operands[1] == SP_LIMIT or operands[0] == HP)


def is_straight(code: bytes) -> bool:
    may_branch_until = -1
    for number, word in enumerate(a64.instructions(code)):
        if a64.is_jump(word):
            return True
        if is_limit_check(word):
            may_branch_until = number + 1
        elif a64.is_call(word):
            may_branch_until = number + _MAX_AFTER_C_CALL
        elif a64.branch_distance(word) is not None:
            if number > may_branch_until:
                return False
            may_branch_until = -1
    return False


def literal_call(code: bytes, start: int, word_at: WordReader) -> LiteralCall | None:
    words = list(a64.instructions(code))
    last = next((number for number, word in enumerate(words) if a64.is_jump(word)), 0)
    held: dict[int, int] = {}
    for label in labels(code[: SIZE * (last + 1)], start, word_at):
        if label.use is Use.TAKEN:
            held[label.register] = label.address
        elif label.use is Use.JUMP:
            finishes_frame = sp_change(words[(label.at - start) // SIZE - 1]) in _UPDATE_FRAMES
            if finishes_frame and R2 in held:
                return LiteralCall(held[R2], label.address, held.get(R1, 0))
        else:
            held.clear()
    return None

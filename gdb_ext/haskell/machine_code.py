"""A binary's code, and the searches that the indexer makes in it."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Container, Iterable, Mapping
from functools import cached_property

from gdb_ext.binary.elf import SHF_EXECINSTR, Elf

_MARGIN, _NO_LIMIT = 1 << 14, 1 << 65


class Code:
    """The executable sections of a binary, by link-time address. `backend.code_of` makes one.

    This class decodes no instruction, so each search gives its answer for "nothing found". A
    processor's scanner overrides the searches that it can make.
    """

    jump_size = 0  # The size of a jump to another procedure.

    def __init__(self, elf: Elf) -> None:
        self.arch = elf.architecture()
        self._elf = elf
        sections = (section for section in elf.all_sections if section.flags & SHF_EXECINSTR)
        self._sections = sorted(sections, key=lambda section: section.address)
        self._starts = [section.address for section in self._sections]
        self.start = min(self._starts, default=0)
        self.end = max((section.address + section.size for section in self._sections), default=0)
        # The window that was read last. A program's code may be too large to keep it all.
        self._base, self._bytes = 0, b""
        self._limit = 0  # A range that ends beyond this needs more than the window has.

    def hold(self, start: int, end: int) -> None:
        """Read a range at once, with a margin, because much of it is about to be looked at."""
        number = bisect_right(self._starts, start + 1) - 1
        if number < 0:
            self._base, self._bytes = 0, b""
            return
        section = self._sections[number]
        offset = max(start - section.address - _MARGIN, 0)
        self._base = section.address + offset
        size = max(end, start) + _MARGIN - self._base
        self._bytes = self._elf.part(section.name, offset, size)
        self._limit = self._base + size if len(self._bytes) == size else _NO_LIMIT

    def bytes_between(self, start: int, end: int) -> bytes:
        if not 0 <= start - self._base < len(self._bytes) or end > self._limit:
            self.hold(start, end)
            if start < self._base:
                return b""
        return self._bytes[start - self._base : end - self._base]

    def number(self, address: int, size: int) -> int:
        return int.from_bytes(self.bytes_between(address, address + size), "little")

    def closure_type(self, entry: int) -> int:
        """Return the type in the info table that comes before an entry or a return address."""
        at = entry - 8 - self._base
        return self._bytes[at] if 0 <= at < len(self._bytes) else self.number(entry - 8, 1)

    def static_closure_code(self, address: int) -> int:
        """Return the info pointer of a closure in .data; zero for any other address."""
        section = self._elf.sections.get(".data")
        if section is None or address < section.address:
            return 0
        offset = address - section.address
        return int.from_bytes(self._elf.data(".data")[offset : offset + 8], "little")

    @cached_property
    def offset_table(self) -> dict[int, int]:
        """The addresses within this file that its global offset table holds, by their slots."""
        from gdb_ext.binary.linked_data import offset_table

        return offset_table(self._elf)

    def linked_word(self, slot: int) -> int:
        """Return the address in a slot of the global offset table; zero for any other word."""
        return self.offset_table.get(slot, 0)

    def references_to(self, target: int, bias: int) -> Iterable[int]:
        """Yield where .text takes an address. Both are as in a process that adds `bias`."""
        return ()

    def after_checks(self, address: int, start: int, end: int) -> int:
        """Return the first address past the stack and heap checks at `address`, within a procedure.

        A failed check collects garbage and starts again, so only code beyond runs just once. At the
        entry a jump is followed too: it leads to where a self tail call loops back.
        """
        return address

    def collector_detours(self, start: int, end: int) -> Container[int]:
        """Return the addresses in a procedure that run because a heap check has failed.

        That code saves the live values, calls the collector, and restores them to check again.
        """
        return ()

    def jump_target(self, address: int) -> int:
        """Return where an unconditional jump leads; zero for any other instruction."""
        return 0

    def beyond_veneer(self, address: int) -> int:
        """Return where a call of an address leads. A linker's veneer extends a call's reach."""
        return address

    def next_instruction(self, address: int) -> int:
        """Return the address after a plain move or sum; zero for any other instruction."""
        return 0

    def following_instruction(self, address: int, end: int) -> int:
        """Return the instruction that always runs straight after another; zero if none does."""
        return 0

    def end_of_run(self, address: int, end: int) -> int:
        """Return where the straight run of instructions from an address ends."""
        while following := self.following_instruction(address, end):
            address = following
        return address

    def instruction_around(self, start: int, address: int) -> int:
        """Return the instruction that holds a byte, decoding from `start`; zero if that fails."""
        return 0

    def after_last_jump(self, start: int, end: int) -> int:
        """Return the address after the last unconditional jump in a range, or else its start."""
        return start

    def end_of_code(self, address: int, limit: int) -> int:
        """Return the end of the instructions that follow an address, or that they branch on to."""
        return address

    def successors(self, start: int, end: int, returns: Mapping[int, int]) -> dict[int, list[int]]:
        """Return what may run after each instruction that a procedure's entry leads to.

        `returns` has the procedure's return addresses, by where `stores` says that each is pushed.
        """
        return {}

    def jump_targets(self, start: int, end: int) -> Iterable[int]:
        """Yield where each direct jump or branch in a range may lead. Some may be false."""
        return ()

    def static_references(self, start: int, end: int) -> Iterable[tuple[int, int]]:
        """Yield each address in a range that refers to a static closure, and the closure's code."""
        return ()

    def tail_call_after(self, start: int, end: int) -> int:
        """Return the target of the first call after `start` that pushes its arguments, or zero."""
        return 0

    def callee_given(self, entry: int) -> int:
        """Return the function that is called just after a closure is made, or zero."""
        return 0

    def jump_to(self, targets: Container[int], start: int, end: int) -> int:
        """Return the jump to one of `targets` that ends the moves at `start`, or zero."""
        return 0

    def stores(self, start: int, end: int, ends: Mapping[int, int]) -> dict[int, tuple[int, int]]:
        """Return, for each label that a range stores, where it first does and in which allocation.

        `ends` gives the end of each procedure. A procedure's store of its own entry is left out.
        """
        return {}

    def pushed_closures(self, start: int, end: int) -> list[int]:
        """Follow code that allocates closures and passes them to a class method.

        Return the code of the two arguments after the dictionary; zero for one made elsewhere.
        """
        return [0, 0]

    def static_arguments(
        self, targets: Container[int], start: int, end: int
    ) -> Iterable[tuple[int, int]]:
        """Yield the end and the static last argument of each jump to one of `targets`."""
        return ()

    # The rest find the four-byte operands in some code that a linker may have filled in. Each
    # search yields an operand's offset and its target, and some may be false.

    def jump_operands(self, code: bytes, start: int) -> Iterable[tuple[int, int]]:
        return ()

    def jump_operand_target(self, code: bytes, start: int, offset: int) -> int:
        return 0

    def relative_operands(self, code: bytes, start: int) -> Iterable[tuple[int, int]]:
        return ()

    def absolute_operands(self, code: bytes) -> Iterable[tuple[int, int]]:
        return ()

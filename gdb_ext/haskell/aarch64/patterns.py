"""The indexer's searches in AArch64 code. haskell/machine_code.py says what each one returns.

GHC emits no DWARF here, so the searches that serve only DWARF are left to find nothing. Nor are a
linker's fields marked for fingerprints: they are not whole bytes, and any change to one is seen.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator

from gdb_ext.arch.aarch64 import decoder as a64
from gdb_ext.arch.aarch64.decoder import SIZE
from gdb_ext.haskell.aarch64 import code_references
from gdb_ext.haskell.aarch64.code_references import BASE, Use, is_limit_check, labels, references
from gdb_ext.haskell.aarch64.register_flow import effect
from gdb_ext.haskell.machine_code import Code
from gdb_ext.haskell.rts.layout import REGISTER_HEAP_LIMIT, WORD

_MAX_CHECK, _MAX_CHECKS = 28 * SIZE, 4
_JUMPS_IF_ROOM = (0x2, 0x9)  # The conditions of b.hs and b.ls.
_MAX_DISTANCE_TO_MAKER = 1 << 15
_LOAD_SIZE = 2 * SIZE  # An adrp, and its add or ldr.
_ADD, _LDR = 0x91000000, 0xF9400000


class A64Code(Code):
    jump_size = SIZE

    def _words(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        """Yield the address and the word of each instruction in a range."""
        for number, word in enumerate(a64.instructions(self.bytes_between(start, end))):
            yield start + SIZE * number, word

    def after_checks(self, address: int, start: int, end: int) -> int:
        is_entry = address == start
        for _ in range(_MAX_CHECKS):
            after = self._after_check(address, end) or (is_entry and self.jump_target(address))
            if not start < after < end:
                break
            address = after
        return address

    def _after_check(self, address: int, end: int) -> int:
        """Return where the first branch leads if there is room; zero unless it is a check."""
        previous = 0
        for at, word in self._words(address, min(address + _MAX_CHECK, end)):
            if (distance := a64.branch_distance(word)) is not None:
                if word >> 24 == 0x54 and is_limit_check(previous):
                    return at + (distance if word & 15 in _JUMPS_IF_ROOM else SIZE)
                # With -fno-omit-yields, code that allocates nothing tests HpLim for zero.
                if a64.loaded_word(previous) == (word & 31, BASE, REGISTER_HEAP_LIMIT):
                    return at + (distance if a64.field(word, 24, 1) else SIZE)
                break
            if effect(word) is None:
                break
            previous = word
        return 0

    def jump_target(self, address: int) -> int:
        distance = a64.jump_distance(self.number(address, SIZE))
        return 0 if distance is None else address + distance

    def beyond_veneer(self, address: int) -> int:
        if not self.start <= address < self.end:
            return address
        return a64.veneer_target(self._elf.read(address, self.arch.veneer_size), address) or address

    def end_of_code(self, address: int, limit: int) -> int:
        end = furthest = address
        for at, word in self._words(address, limit):
            if not word >> 25 & 15:  # No instruction is like that, and most words of tables are.
                break
            if (distance := a64.branch_distance(word)) is not None and at + distance < limit:
                furthest = max(furthest, at + distance)
            end = at + SIZE
            if a64.is_jump(word) and end > furthest:
                break
        return end

    def jump_targets(self, start: int, end: int) -> Iterator[int]:
        for reference in references(self.bytes_between(start, end), start):
            if reference.use in (Use.JUMP, Use.BRANCH):
                yield reference.address

    def callee_given(self, entry: int) -> int:
        # GHC writes the procedure that makes a closure after that closure's own code.
        code, is_made = self.bytes_between(entry, entry + _MAX_DISTANCE_TO_MAKER), False
        for label in labels(code, entry, self.linked_word):
            if label.use is Use.TAKEN and label.address == entry:
                is_made, made_at = True, label.at
            elif is_made and label.use in (Use.JUMP, Use.BRANCH, Use.CALL):
                between = a64.instructions(code[made_at - entry : label.at - entry])
                is_next = label.use is Use.JUMP and all(map(a64.is_sequential, between))
                return label.address if is_next else 0
        return 0

    def references_to(self, target: int, bias: int) -> Iterator[int]:
        # To decode all of a large program would take minutes. The low bits narrow the search.
        text, wanted = self._elf.sections[".text"], target - bias
        code = self._elf.data(".text")
        seconds = [_ADD | (wanted & 0xFFF) << 10]
        seconds += [_LDR | (slot & 0xFFF) // WORD << 10 for slot in self._slots_of(wanted)]
        for top in {struct.pack("<I", second)[2:] for second in seconds}:
            middles = {second >> 10 & 63 for second in seconds}
            for match in re.finditer(re.escape(top), code):
                at = match.end() - _LOAD_SIZE
                if at < 0 or at % SIZE or code[at + SIZE + 1] >> 2 not in middles:
                    continue
                pair, start = code[at : match.end()], text.address + at
                if code_references.offsets_that_mention(pair, start, {wanted}, self.linked_word):
                    yield start + bias

    def _slots_of(self, address: int) -> list[int]:
        return [slot for slot, value in self.offset_table.items() if value == address]

"""The indexer's searches in x86-64 code. haskell/machine_code.py says what each one returns."""

from __future__ import annotations

import re
import struct
from bisect import bisect_right
from collections.abc import Container, Iterable, Iterator, Mapping
from operator import itemgetter

from gdb_ext.arch.x86_64 import decoder as x86
from gdb_ext.arch.x86_64.decoder import MAX_SIZE, NEXT, try_decode
from gdb_ext.arch.x86_64.description import RIP_OPERAND
from gdb_ext.binary.elf import ET_EXEC, Elf
from gdb_ext.haskell.machine_code import Code
from gdb_ext.haskell.rts.layout import TAG_MASK, WORD
from gdb_ext.haskell.x86_64.code_references import (
    LEA,
    MOVE_OR_PUSH_CONSTANT,
    operands,
    references_to,
    signed,
)
from gdb_ext.haskell.x86_64.register_flow import STACK_POINTER, straight_line


def _modrm() -> bytes:
    """Return a pattern for a ModRM byte and the index and displacement bytes that it calls for."""
    by_length: dict[int, list[int]] = {}
    for byte in range(256):
        mode, register = byte >> 6, byte & 7
        is_relative = mode == 0 and register == 5
        length = 4 if is_relative else (0, 1, 4, 0)[mode]
        if register == 4 and mode != 3:  # A SIB byte follows.
            length += 1
        by_length.setdefault(length, []).append(byte)
    options = [b"[%s].{%d}" % (re.escape(bytes(group)), size) for size, group in by_length.items()]
    return b"(?:%s)" % b"|".join(options)


_MOVE = rb"[\xf2\xf3\x66]?[\x40-\x4f]?(?:[\x89\x8b\x8d\x63]|\x0f[\x10\x11\x28\xb6\xb7])" + _modrm()
_BUMP_HEAP = rb"\x49\x83\xc4.|\x49\x81\xc4...."
_COMPARE_STACK = rb"\x4c\x39[\xf8\xfb\xf9\xfa\xfd]"
_COMPARE_HEAP = rb"\x4d\x3b\xa5\x58\x03\0\0|\x49\x83\xbd\x58\x03\0\0\0"
_BRANCH = rb"(?:([\x72-\x77])(.)|\x0f([\x82-\x87])(....))"
_CHECK = re.compile(
    rb"(?:%s|%s){0,24}?(?:%s|%s)%s" % (_MOVE, _BUMP_HEAP, _COMPARE_STACK, _COMPARE_HEAP, _BRANCH),
    re.DOTALL,
)
_HEAP_CHECK = re.compile(rb"(?:%s)%s" % (_COMPARE_HEAP, _BRANCH), re.DOTALL)
_JUMPS_IF_ROOM = (0x3, 0x5, 0x6)  # The conditions of jae, jne and jbe.
# The next three patterns start at the opcode, as a rare first byte is found sooner.
_GROWS_HEAP = re.compile(rb"\xc4(?<=\x49[\x81\x83]\xc4)")
_STORES_LABEL = re.compile(
    rb"\xc7(?:(?<=\x49\xc7)(?:\x44\x24.|\x04\x24|\x84\x24....)|(?<=\x48\xc7)(?:\x45.|\x85....))(....)",
    re.DOTALL,
)
_LOADS_LABEL = re.compile(rb"\x8d(?<=[\x48\x4c]\x8d)%s(....)" % RIP_OPERAND, re.DOTALL)
# Push a static closure as the last argument, move Sp, and jump.
_PASSES_STATIC = re.compile(
    rb"(?:\x48\xc7\x45.(....)|\x48\x8d[\x05\x0d\x15\x1d](....)\x48\x89[\x45\x4d\x55\x5d].)"
    rb"\x48\x83\xc5.\xe9(....)",
    re.DOTALL,
)
_PUSHES_AND_JUMPS = re.compile(rb"\x48\x83\xc5.\xe9(....)", re.DOTALL)
_TAKES_ADDRESS = re.compile(
    rb"(?=%s(....)|(?:%s)(?P<absolute>....))" % (LEA, MOVE_OR_PUSH_CONSTANT), re.DOTALL
)
_ANY_JUMP = re.compile(rb"(?=[\x70-\x7f\xeb](.)|(?:\xe9|\x0f[\x80-\x8f])(....))", re.DOTALL)
_SIGNED = struct.Struct("<i")
_MAX_CALL_SETUP = 160
_MAX_DISTANCE_TO_MAKER = 1 << 14


def _outcomes(check: re.Match[bytes], base: int) -> tuple[int, int]:
    """Return where a check leads if there is room, and where if there is none."""
    following = base + check.end()
    target = following + signed(check[2] or check[4])
    jumps_if_room = (check[1] or check[3])[0] & 15 in _JUMPS_IF_ROOM
    return (target, following) if jumps_if_room else (following, target)


def _label_uses(code: bytes, start: int) -> list[tuple[int, int]]:
    """Return each label that some code stores or loads, with the offset of that opcode."""
    unpack = _SIGNED.unpack
    uses = [(unpack(match[1])[0], match.start()) for match in _STORES_LABEL.finditer(code)]
    for match in _LOADS_LABEL.finditer(code):
        uses.append((start + match.end() + unpack(match[1])[0], match.start()))
    return uses


class X86Code(Code):
    jump_size = 5

    def __init__(self, elf: Elf) -> None:
        super().__init__(elf)
        self._decode = x86.InstructionDecoder().try_decode
        self._checked: dict[int, int] = {}

    def after_checks(self, address: int, start: int, end: int) -> int:
        after = self._checked.get(address)
        if after is None:
            after = self._checked[address] = self._skip_checks(address, start, end)
        return after

    def _skip_checks(self, address: int, start: int, end: int) -> int:
        is_entry = address == start
        for _ in range(4):
            window = self.bytes_between(address, min(address + 160, end))
            if check := _CHECK.match(window):
                after, _ = _outcomes(check, address)
            else:
                is_jump = is_entry and window[:1] in (b"\xeb", b"\xe9")
                after = self.jump_target(address) if is_jump else 0
            if not start < after < end:
                break
            address = after
        return address

    def collector_detours(self, start: int, end: int) -> Container[int]:
        code = self.bytes_between(start, end)
        detours: set[int] = set()
        for check in _HEAP_CHECK.finditer(code):
            _, address = _outcomes(check, start)
            while start < address < end and address not in detours:
                last = self.end_of_run(address, end)
                detours.update(range(address, last + 1))
                address = self.jump_target(last)
        uses = _label_uses(code, start) if detours else []
        # The collector may also return to where an ordinary call does.
        ordinary = {label for label, at in uses if start + at not in detours}
        for label in {label for label, _ in uses if start < label < end} - ordinary:
            detours.update(range(label, self.end_of_run(label, end) + 1))
        return detours

    def jump_target(self, address: int) -> int:
        code = self.bytes_between(address, address + self.jump_size)
        size = {b"\xeb": 2, b"\xe9": self.jump_size}.get(code[:1])
        return address + size + signed(code[1:size]) if size else 0

    def next_instruction(self, address: int) -> int:
        first = next(straight_line(self.bytes_between(address, address + MAX_SIZE)), None)
        return address + first.end if first and (first.reads or first.writes is not None) else 0

    def following_instruction(self, address: int, end: int) -> int:
        shape = self._decode(self.bytes_between(address, min(address + MAX_SIZE, end)), 0)
        is_straight = shape is not None and shape.flow == NEXT and address + shape.size < end
        return address + shape.size if shape and is_straight else 0

    def instruction_around(self, start: int, address: int) -> int:
        code, at = self.bytes_between(start, address + MAX_SIZE), 0
        while shape := self._decode(code, at):
            if start + at + shape.size > address:
                return start + at
            at += shape.size
        return 0

    def after_last_jump(self, start: int, end: int) -> int:
        code, at, after = self.bytes_between(start, end), 0, start
        while shape := self._decode(code, at):
            at += shape.size
            if shape.flow in (x86.JUMP, x86.INDIRECT_JUMP):
                after = start + at
        return after

    def end_of_code(self, address: int, limit: int) -> int:
        code, at, furthest = self.bytes_between(address, limit), 0, 0
        while shape := self._decode(code, at):
            if shape.flow == x86.BRANCH and shape.target(code, at) < len(code):
                furthest = max(furthest, shape.target(code, at))
            at += shape.size
            if shape.flow in (x86.JUMP, x86.INDIRECT_JUMP, x86.END) and at > furthest:
                break
        return address + at

    def successors(self, start: int, end: int, returns: Mapping[int, int]) -> dict[int, list[int]]:
        code = self.bytes_between(start, end)
        successors: dict[int, list[int]] = {}
        pending = [(start, 0)]  # An instruction, and the return address pushed on the way to it.
        while pending:
            address, label = pending.pop()
            shape = self._decode(code, address - start) if address >= start else None
            if shape is None or address in successors:
                continue
            # `stores` gives an address within the instruction's first bytes.
            label = returns.get(address) or returns.get(address + 1) or label
            targets = []
            if shape.flow in (NEXT, x86.CALL, x86.BRANCH):
                targets.append(address + shape.size)
            if shape.flow in (x86.JUMP, x86.BRANCH):
                targets.append(start + shape.target(code, address - start))
            targets = [target for target in targets if 0 <= target - start < len(code)]
            if not targets and label:
                targets = [label]
            successors[address] = targets
            pending += [(target, 0 if target == label else label) for target in targets]
        return successors

    def jump_targets(self, start: int, end: int) -> Iterator[int]:
        for _, target in operands(_ANY_JUMP, self.bytes_between(start, end), start):
            yield target

    def references_to(self, target: int, bias: int) -> Iterator[int]:
        start = self._elf.sections[".text"].address + bias
        return references_to(self._elf.data(".text"), start, target)

    def static_references(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        for match, label in operands(_TAKES_ADDRESS, self.bytes_between(start, end), start):
            if code := self.static_closure_code(label & ~TAG_MASK):
                yield start + match.start(), code

    def tail_call_after(self, start: int, end: int) -> int:
        jumps = operands(_PUSHES_AND_JUMPS, self.bytes_between(start, end), start)
        return next((target for _, target in jumps), 0)

    def callee_given(self, entry: int) -> int:
        # GHC writes the procedure that makes a closure after that closure's own code.
        limit = entry + _MAX_DISTANCE_TO_MAKER
        made_at, _ = self.stores(entry, limit, {}).get(entry, (0, 0))
        if not made_at:
            return 0
        return self.jump_target(self.end_of_run(made_at, limit))

    def jump_to(self, targets: Container[int], start: int, end: int) -> int:
        address = start
        while address < min(start + _MAX_CALL_SETUP, end) and (
            after := self.next_instruction(address)
        ):
            address = after
        return address if self.jump_target(address) in targets else 0

    def stores(self, start: int, end: int, ends: Mapping[int, int]) -> dict[int, tuple[int, int]]:
        code = self.bytes_between(start, end)
        uses = sorted(_label_uses(code, start), key=itemgetter(1), reverse=True)
        first = {label: at for label, at in uses if not label <= start + at < ends.get(label, 0)}
        # The closures that follow one growth of the heap are made together.
        growths = [match.start() for match in _GROWS_HEAP.finditer(code)]
        return {label: (start + at - 1, bisect_right(growths, at)) for label, at in first.items()}

    def pushed_closures(self, start: int, end: int) -> list[int]:
        code, at = self.bytes_between(start, end), 0
        # The code of the closure in each register, and in each word by its base and offset.
        held: dict[int | tuple[int, int], int] = {}
        moved = 0
        while (shape := try_decode(code, at)) and shape.flow == NEXT:
            operand = (
                shape.direct if shape.direct >= 0 else (shape.base, shape.displacement(code, at))
            )
            if shape.opcode == x86.STORE_CONSTANT:
                held[operand] = shape.constant(code, at)
            elif shape.opcode == x86.STORE:
                held[operand] = held.get(shape.register, 0)
            elif shape.opcode == x86.LOAD:
                held[shape.register] = held.get(operand, 0)
            elif shape.opcode == x86.LEA and shape.base == x86.RIP:
                held[shape.register] = start + shape.referent(code, at)
            elif shape.opcode == x86.LEA:
                held[shape.register] = held.get(
                    (shape.base, shape.displacement(code, at) & ~TAG_MASK), 0
                )
            elif shape.direct == STACK_POINTER:
                moved = shape.added_constant(code, at) or 0
            at += shape.size
        labels = [held.get((STACK_POINTER, moved + WORD * slot), 0) for slot in (1, 2)]
        return [self.static_closure_code(label & ~TAG_MASK) or label for label in labels]

    def static_arguments(
        self, targets: Container[int], start: int, end: int
    ) -> Iterator[tuple[int, int]]:
        for match in _PASSES_STATIC.finditer(self.bytes_between(start, end)):
            absolute, relative, jump = (signed(group or b"") for group in match.groups())
            if start + match.end() + jump in targets:
                closure = absolute or start + match.end(2) + relative
                yield start + match.end(), closure & ~TAG_MASK

    def jump_operands(self, code: bytes, start: int) -> Iterator[tuple[int, int]]:
        from gdb_ext.haskell.x86_64 import linked_fields

        return linked_fields.jumps(code, start)

    def jump_operand_target(self, code: bytes, start: int, offset: int) -> int:
        displacement: int = _SIGNED.unpack_from(code, offset)[0]
        return start + offset + _SIGNED.size + displacement

    def relative_operands(self, code: bytes, start: int) -> Iterator[tuple[int, int]]:
        from gdb_ext.haskell.x86_64 import linked_fields

        return linked_fields.relative_operands(code, start)

    def absolute_operands(self, code: bytes) -> Iterable[tuple[int, int]]:
        from gdb_ext.haskell.x86_64 import linked_fields

        return linked_fields.absolute_operands(code) if self._elf.type == ET_EXEC else ()

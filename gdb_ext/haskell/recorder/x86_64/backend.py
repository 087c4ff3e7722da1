"""How each x86-64 instruction changes the locals that registers and stack slots hold."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache

from gdb_ext.arch.x86_64.description import ENCODED_REGISTERS
from gdb_ext.haskell.recorder.backend import HP, NOTHING, SP, Cell, Held, Machine, shifted
from gdb_ext.haskell.recorder.readers.assembly import AssemblyInstruction, label_in
from gdb_ext.haskell.recorder.readers.cmm import REAL_LITERAL
from gdb_ext.haskell.x86_64.registers import STG

C_STACK = "rsp"
# By their names in Cmm. A Float and a Double of one number share a register.
_VIRTUAL_REGISTERS = {
    f"{kind}{number}": register
    for kind, registers in (("R", (STG.r1, *STG.arguments)), ("D", STG.reals), ("F", STG.reals))
    for number, register in enumerate(registers, start=1)
}
_KEPT_BY_C = ("rbx", "r14")
_SPILLS_FROM = 64  # The arguments of C calls lie beneath the spill slots.
_MEMORY = re.compile(r"(-?\d*)\((%\w+)(?:,(%\w+),1)?\)")
_MOVES = {"movq": 64, "movsd": 64, "movss": 32, "movl": 32, "movw": 16, "movb": 8}
_OPERATORS = {"addq": "+", "subq": "-", "imulq": "*"} | {
    name + width: sign
    for name, sign in zip(("add", "sub", "mul", "div"), "+-*/", strict=True)
    for width in ("sd", "ss")
}
_READS_ONLY = re.compile(r"cmp[bwlq]?$|test|ucomi|nop|bt[wlq]?$|prefetch|[lms]fence|push")
_USES_ACCUMULATOR = re.compile(r"i?div[bwlq]?$|mul[bwlq]?$|c[qlw]t[odlq]|cbtw")
_UNKNOWN_EFFECTS = re.compile(r"lock|xchg|cmpxchg|xadd|pop")


def _register_names() -> dict[str, str]:
    names = {f"%xmm{number}": f"xmm{number}" for number in range(16)}
    for full in ENCODED_REGISTERS:
        if full[1].isdigit():
            parts = [full + suffix for suffix in "dwb"]
        else:
            parts = [f"e{full[1:]}", full[1:], f"{full[1:].rstrip('x')}l"]
        names |= {f"%{name}": full for name in (full, *parts)}
    return names


_REGISTERS = _register_names()


@lru_cache(maxsize=1 << 16)
def _address(operand: str) -> tuple[str, int, str]:
    """Return the base register of a memory operand, its offset, and any register that is added."""
    match = _MEMORY.fullmatch(operand)
    if match is None or match[2] not in _REGISTERS:
        return "", 0, ""
    return _REGISTERS[match[2]], int(match[1] or 0), _REGISTERS.get(match[3], "")


@lru_cache(maxsize=1 << 16)
def _cell(operand: str) -> Cell | None:
    if operand in _REGISTERS:
        return _REGISTERS[operand], None
    base, offset, index = _address(operand)
    is_slot = base == SP or (base == C_STACK and offset >= _SPILLS_FROM)
    return (base, offset) if is_slot and not index else None


class X86Machine(Machine):
    def register_of(self, virtual: str) -> str:
        return _VIRTUAL_REGISTERS.get(virtual, "")

    def heap_offset_written(self, instruction: AssemblyInstruction) -> int | None:
        if instruction.operation not in _MOVES or not instruction.operands:
            return None
        base, offset, _ = _address(instruction.operands[-1])
        return offset if base == HP else None

    def suspends_thread(self, instruction: AssemblyInstruction) -> bool:
        return instruction.operation == "call" and "suspendThread" in instruction.operands[0]

    def is_jump(self, instruction: AssemblyInstruction) -> bool:
        return instruction.operation[0] == "j"

    def always_jumps(self, instruction: AssemblyInstruction) -> bool:
        return instruction.operation == "jmp"

    def local_target(self, jump: AssemblyInstruction) -> str:
        operand = jump.operands[0]
        return "" if operand.startswith("*") or operand.endswith("_info") else label_in(operand)

    def prepare(self, instruction: AssemblyInstruction) -> None:
        if instruction.operation == "call":
            self._forget(lambda cell: cell[1] is None and cell[0] not in _KEPT_BY_C)

    def run(self, instruction: AssemblyInstruction) -> None:
        _, operation, operands = instruction
        if operation in _MOVES:
            self._write(operands[1], self._narrowed(self._read(operands[0]), _MOVES[operation]))
        elif _READS_ONLY.match(operation):
            if operation.startswith("push"):
                self._forget(lambda cell: cell[0] == C_STACK)
        elif operation == "call":
            self._forget(lambda cell: self.suspends_thread(instruction))
        elif _USES_ACCUMULATOR.match(operation) or (
            operation.startswith("imul") and len(operands) == 1
        ):
            self._forget(lambda cell: cell[0] in ("rax", "rdx"))
        elif _UNKNOWN_EFFECTS.match(operation) or not operands:
            self._forget(lambda cell: cell[0] not in (SP, HP))
        elif (
            operands[-1] in (f"%{SP}", f"%{C_STACK}")
            and operands[0][0] == "$"
            and operation in ("addq", "subq")
        ):
            by = int(operands[0][1:]) * (1 if operation == "addq" else -1)
            self.state = shifted(self.state, operands[-1][1:], by)
        else:
            self._write(operands[-1], self._computed(operation, operands))

    def _forget(self, is_lost: Callable[[Cell], bool]) -> None:
        self.state = {cell: held for cell, held in self.state.items() if not is_lost(cell)}

    def _read(self, operand: str) -> Held:
        if cell := _cell(operand):
            return self.state.get(cell, NOTHING)
        if operand[0] == "$":
            return _constant(operand[1:])
        if operand.endswith("(%rip)"):
            return frozenset([REAL_LITERAL]) if operand.startswith(".Ln") else NOTHING
        base, offset, index = _address(operand)
        pointers = self.state.get((base, None), NOTHING) if not index else NOTHING
        return self._result_of((pointer, offset) for pointer in pointers)

    def _narrowed(self, held: Held, bits: int) -> Held:
        if bits == 64:
            return held
        return frozenset(name for name in held if self._bits_of(name) <= bits)

    def _computed(self, operation: str, operands: list[str]) -> Held:
        if operation == "leaq":
            return self._sum(operands[0])
        if operation in ("incq", "decq"):
            step = _constant("1" if operation == "incq" else "-1")
            return self._combined("+", self._read(operands[0]), step)
        if operation in _OPERATORS and len(operands) == 2:
            return self._combined(
                _OPERATORS[operation], self._read(operands[1]), self._read(operands[0])
            )
        is_zeroing = operation in ("xorl", "xorq") and operands[0] == operands[1]
        return _constant("0") if is_zeroing else NOTHING

    def _sum(self, operand: str) -> Held:
        base, offset, index = _address(operand)
        if not base:  # Position-independent code loads a return address with leaq.
            return _constant(operand.removesuffix("(%rip)"))
        if base == HP:
            return self.state.get((HP, offset)) or self.allocating.get(offset, NOTHING)
        if index and offset:
            return NOTHING
        added = self.state.get((index, None), NOTHING) if index else _constant(str(offset))
        return self._combined("+", self.state.get((base, None), NOTHING), added)

    def _combined(self, operator: str, left: Held, right: Held) -> Held:
        keys: list[tuple[object, ...]] = [(operator, one, other) for one in left for other in right]
        if operator in "+*":
            keys += [(operator, other, one) for one in left for other in right]
        if operator == "+":
            negated = [
                f"#{-int(name[1:])}" for name in right if name[0] == "#" and name != REAL_LITERAL
            ]
            keys += [("-", one, other) for one in left for other in negated]
        return self._result_of(keys)

    def _write(self, operand: str, held: Held) -> None:
        cell = _cell(operand)
        if cell is None:
            return
        base, offset = cell
        if offset is None and base in (SP, HP, C_STACK):
            self._forget(lambda other: other[0] == base)
        elif offset is not None and offset % 8:
            self.state.pop((base, offset - offset % 8), None)
        elif held:
            self.state[cell] = held
        else:
            self.state.pop(cell, None)


@lru_cache(maxsize=1 << 12)
def _constant(text: str) -> Held:
    if text.lstrip("-").isdigit():
        return frozenset([f"#{text}"])
    label = label_in(text) if text.endswith("_info") else ""
    return frozenset([f"@{label}"]) if label else NOTHING


BACKEND = X86Machine

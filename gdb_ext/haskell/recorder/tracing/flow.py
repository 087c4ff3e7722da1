"""Follows a procedure's locals through its final code, to a fixed point."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from gdb_ext.arch.processors import NATIVE
from gdb_ext.haskell.recorder.backend import (
    HP,
    NOTHING,
    SP,
    Cell,
    Held,
    Machine,
    State,
    backend_for,
    shifted,
)
from gdb_ext.haskell.recorder.readers.assembly import AssemblyBlock, AssemblyInstruction, label_in
from gdb_ext.haskell.recorder.readers.cmm import REAL_LITERAL, Assignment, CmmOperand
from gdb_ext.haskell.recorder.tracing.cmm_facts import CmmFacts
from gdb_ext.haskell.rts.layout import TAG_MASK, WORD

CALLER = "<caller>"  # Stands in the slot of the procedure's own return address.


class Moment(NamedTuple):
    """Where the locals are just before an instruction, or in a frame that waits to return to it."""

    line: int
    state: State
    defined: frozenset[str]
    is_waiting: bool = False


class _Arrival(NamedTuple):
    state: State
    origin: str  # The last block with a label in Cmm. The optimiser adds others.


class VariableFlow:
    def __init__(
        self, facts: CmmFacts, blocks: dict[str, AssemblyBlock], tables: Mapping[str, list[str]]
    ) -> None:
        self._facts = facts
        self._blocks = blocks
        self._tables = tables
        self._machine = backend_for(NATIVE)
        self._defined: frozenset[str] = frozenset()
        self._loaded_once: set[str] = set()

    def moments(self) -> list[Moment]:
        """Return where the locals are at each instruction, in no order."""
        entry = self._facts.entry
        caller: State = {(SP, self._facts.procedure.argument_bytes - WORD): frozenset([CALLER])}
        arrivals, pending = {entry: _Arrival(dict(caller), entry)}, {entry: None}
        seen: dict[str, list[Moment]] = {}
        unreached = (label for label in self._blocks if label not in arrivals)
        # A block that we cannot see the way to may still run, and join the others.
        while True:
            label = pending.popitem()[0] if pending else next(unreached, "")
            if not label:
                break
            arrivals.setdefault(label, _Arrival({}, ""))
            seen[label] = []
            for target, arrival in self._run(label, arrivals[label], seen[label]):
                earlier = arrivals.get(target)
                arrivals[target] = _merged(earlier, arrival) if earlier else arrival
                if arrivals[target] != earlier:
                    pending[target] = None
        return [moment for moments in seen.values() for moment in moments]

    def _run(
        self, label: str, arrival: _Arrival, moments: list[Moment]
    ) -> list[tuple[str, _Arrival]]:
        """Run a block, adding to `moments`. Return the state that reaches each successor."""
        block, facts = self._blocks[label], self._facts
        origin = label if label in facts.procedure.blocks else arrival.origin
        defined = self._defined = facts.defined_in(origin)
        if block.is_entered and label != facts.entry and block.instructions:
            moments.append(Moment(block.instructions[0].line, arrival.state, defined, True))
        run = facts.run_from(label)
        runner = self._machine(dict(arrival.state), self._result_of, self._bits_of)
        changes = self._start(runner, run, block.is_entered)
        last_words = self._allocate(runner, run)
        exits: list[tuple[str, State]] = []
        tables: list[str] = []
        for instruction in block.instructions:
            runner.prepare(instruction)
            if not moments or moments[-1].is_waiting or moments[-1].state != runner.state:
                moments.append(Moment(instruction.line, dict(runner.state), defined))
            if self._tables and instruction.operands:
                tables += self._tables.get(label_in(instruction.operands[0]), ())
            is_jump = runner.is_jump(instruction)
            if is_jump or runner.suspends_thread(instruction):
                exits += self._targets(instruction, runner, tables)
                if runner.always_jumps(instruction):
                    break
            if not is_jump:
                runner.run(instruction)
                if last_words and (offset := runner.heap_offset_written(instruction)) is not None:
                    for start in [first for first, last in last_words.items() if last <= offset]:
                        runner.state[HP, start] = runner.allocating[start]
                        del last_words[start]
        else:
            if block.falls_into:
                exits.append((block.falls_into, runner.state))
        return [
            (target, self._crossing(origin, changes, target, state))
            for target, state in exits
            if target in self._blocks and target != facts.entry
        ]

    def _start(self, runner: Machine, run: list[str], is_entered: bool) -> list[Assignment]:
        """Name the arguments, results and copies. Return what must wait for the block's end."""
        facts, state = self._facts, runner.state
        assignments = list(facts.assignments_in(run))
        loads = [load for load in assignments if load.source is CmmOperand.LOAD]
        times = Counter((load.name, load.number) for load in loads)
        self._loaded_once = {load.local for load in loads if times[load.name, load.number] == 1}
        assigned_on_entry = (
            {assignment.local for assignment in facts.assignments_in(run[:1])}
            if is_entered
            else set()
        )
        changes = []
        for assignment in assignments:
            if assignment.local in assigned_on_entry and assignment.source in (
                CmmOperand.REGISTER,
                CmmOperand.STACK,
            ):
                if assignment.source is CmmOperand.STACK:
                    cell: Cell = SP, facts.procedure.argument_bytes - assignment.number
                else:
                    cell = runner.register_of(assignment.name), None
                if cell[0] and (assignment.source is CmmOperand.REGISTER or run[0] == facts.entry):
                    self._assign(state, assignment.local, "")
                    state[cell] = state.get(cell, NOTHING) | {assignment.local}
            elif assignment.local in facts.changing:
                changes.append(assignment)
            elif assignment.source is CmmOperand.COPY and not changes:
                self._assign(state, assignment.local, assignment.name)
            elif assignment.source is CmmOperand.COPY:
                changes.append(assignment)
        return changes

    def _allocate(self, runner: Machine, run: list[str]) -> dict[int, int]:
        """Note the objects that a block makes. Return the offset of each one's last word."""
        facts = self._facts
        made = {
            assignment.number: assignment.local
            for assignment in facts.assignments_in(run)
            if assignment.source is CmmOperand.HEAP
        }
        runner.allocating = {offset: self._with_copies([local]) for offset, local in made.items()}
        starts = sorted(offset & ~TAG_MASK for offset in made)
        ends = dict(zip(starts, [*starts[1:], WORD], strict=False))
        blocks = facts.procedure.blocks
        written = sorted(offset for label in run for offset in blocks[label].stores)
        before_end = {offset: bisect_left(written, ends[offset & ~TAG_MASK]) for offset in made}
        return {offset: written[count - 1] if count else 0 for offset, count in before_end.items()}

    def _assign(self, state: State, local: str, source: str) -> None:
        """Make `local` live in just the cells that hold `source`."""
        if local != source:
            for cell, held in state.items():
                if (local in held) != (source in held):
                    state[cell] = held ^ {local}

    def _with_copies(self, names: Iterable[str]) -> Held:
        all_names = list(names)
        for name in all_names:
            all_names += [
                copy for copy in self._facts.copies.get(name, ()) if copy in self._defined
            ]
        return frozenset(all_names)

    def _result_of(self, keys: Iterable[tuple[object, ...]]) -> Held:
        facts, names = self._facts, []
        for key in keys:
            results = [local for local in facts.results.get(key, ()) if local in self._defined]
            if len(key) == 2:  # A load. If the word can change, the others have older values.
                names += [
                    local
                    for local in results
                    if local in facts.is_loadable or local in self._loaded_once
                ]
            elif len(results) == 1 or REAL_LITERAL not in key:
                names += results
        return self._with_copies(names) if names else NOTHING

    def _bits_of(self, name: str) -> int:
        if name.startswith("#"):
            return 64 if name.startswith("#-") else 8
        stored = self._facts.procedure.representations.get(name, "")
        return int(stored[1:]) if stored[1:].isdigit() else 64

    def _targets(
        self, jump: AssemblyInstruction, runner: Machine, tables: list[str]
    ) -> Iterator[tuple[str, State]]:
        state, target = runner.state, runner.local_target(jump)
        if target in self._blocks:
            yield target, dict(state)
        elif tables and runner.always_jumps(jump):
            yield from ((label, dict(state)) for label in tables)
        else:  # A call. It comes back to the topmost return address that this procedure has pushed.
            pushed = (
                (offset, name[1:])
                for (base, offset), held in state.items()
                if base == SP and offset is not None and offset >= 0
                for name in held
                if name[0] == "@" and name[1:] in self._blocks
            )
            if top := min(pushed, default=None):
                yield top[1], shifted(state, SP, top[0])

    def _crossing(
        self, origin: str, changes: list[Assignment], target: str, state: State
    ) -> _Arrival:
        """Return the state on entry to `target`, after the assignments on the way there."""
        facts = self._facts
        if self._blocks[target].is_entered:
            state = self._after_call(state, target)
        if not facts.changing:
            return _Arrival(state, origin)
        path = facts.path(origin, target) if target in facts.procedure.blocks else []
        if path is None:
            state = {cell: held - facts.changing for cell, held in state.items()}
        for assignment in (*changes, *facts.assignments_in(path or [])):
            if assignment.source is CmmOperand.COPY:
                self._assign(state, assignment.local, assignment.name)
            elif assignment.local in facts.changing:
                self._assign(state, assignment.local, "")
        return _Arrival(state, origin)

    def _after_call(self, state: State, label: str) -> State:
        """Return what a frame keeps. The collector updates only its live pointers."""
        size, raw = self._blocks[label].frame or (0, 0)
        stored = self._facts.procedure.representations
        kept: State = {(SP, 0): frozenset([f"@{label}"])}
        for (base, offset), held in state.items():
            if base == SP and offset is not None and offset > 0:
                slot = offset // WORD - 1
                if slot >= size:  # Beyond the frame lie the update frame and the caller's.
                    held &= {CALLER, self._facts.closure if self._facts.procedure.is_thunk else ""}
                    if not self._blocks[label].frame:
                        held &= {CALLER}
                elif raw >> slot & 1 and any(stored.get(name, "I")[0] == "P" for name in held):
                    held &= {CALLER}  # The collector does not update a pointer in a dead slot.
                if held:
                    kept[base, offset] = held
        return kept


def _merged(one: _Arrival, other: _Arrival) -> _Arrival:
    """Return what is true on both of two ways into a block."""
    shared = ((cell, held & other.state.get(cell, NOTHING)) for cell, held in one.state.items())
    return _Arrival(
        {cell: held for cell, held in shared if held},
        one.origin if one.origin == other.origin else "",
    )

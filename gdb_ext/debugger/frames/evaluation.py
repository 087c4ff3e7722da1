"""Joins a language's evaluator to gdb's frames and breakpoints."""

from __future__ import annotations

import atexit
from itertools import islice

import gdb

from gdb_ext.debugger.expressions.own_syntax import condition_for
from gdb_ext.debugger.frames.current_thread import CurrentThread
from gdb_ext.debugger.host.errors import say
from gdb_ext.debugger.host.inferior import code_address, frames_from, read_memory, read_registers
from gdb_ext.debugger.host.words import key_in
from gdb_ext.debugger.session import Session
from gdb_ext.debugger.values.source_variables import read_variable
from gdb_ext.errors import InspectError
from gdb_ext.languages import declaration_named, language_named
from gdb_ext.model.memory import Memory
from gdb_ext.model.past import Recorded, Returned
from gdb_ext.model.sandbox import ForcingMemory
from gdb_ext.model.variables import Reading

_MAX_FRAMES = 200


class Evaluation:
    def __init__(self, session: Session, threads: CurrentThread, language: str) -> None:
        make = language_named(language).evaluator
        assert make is not None  # A language without one does not declare the commands.
        self.evaluator = make(say)
        self.session = session
        self.threads = threads
        self.language = language
        self.resumes = 0
        self.result: tuple[object, Returned] | None = None  # With the identity of its frame.
        gdb.events.cont.connect(self._resumed)
        atexit.register(self.evaluator.close)

    def _resumed(self, event: object) -> None:
        self.resumes += 1

    def offer_result(self, frame: gdb.Frame, returned: Returned) -> None:
        """Let expressions in a frame use `result` until the program runs."""
        access = self.in_frame(frame)
        variables = access.keys()
        if "result" not in variables:
            self.result = access.identity(), returned

    def has_scope(self, frame: gdb.Frame) -> bool:
        runtime = self.session.runtimes.get(self.language)
        return runtime is not None and self.evaluator.has_scope(runtime, code_address(frame))

    def in_frame(self, frame: gdb.Frame) -> GdbFrame:
        return GdbFrame(self, code_address(frame), frame)

    def nearest(self) -> gdb.Frame:
        """Return the selected frame or, if that has no scope, the first of its callers that has."""
        if gdb.selected_thread() is None:
            raise InspectError("There is no process or core.")
        selected = gdb.selected_frame()
        return next(filter(self.has_scope, islice(frames_from(selected), _MAX_FRAMES)), selected)

    def before_start(self) -> GdbFrame:
        """Return the scope of the program's entry point, for what needs no process."""
        try:
            _, places = gdb.decode_line(self.evaluator.entry_point)
        except gdb.error:
            places = None
        if not places:
            raise InspectError("There is no process or core.")
        return GdbFrame(self, places[0].pc, None)

    def checked_condition(self, addresses: list[int], text: str) -> str:
        """Return gdb's form of a condition, if that is valid at each of some addresses."""
        for address in addresses:
            if self.session.program.place(address) is None:
                raise InspectError(
                    f"That location is not in {self.language} code. If C has a function of the "
                    "same name, put the module before it."
                )
            self.evaluator.check_condition(GdbFrame(self, address, None), text)
        return condition_for(declaration_named(self.language).prefix, text)


class GdbFrame:
    """A `model.evaluation.FrameAccess`. Without a frame, an expression can only be checked."""

    def __init__(self, owner: Evaluation, address: int, frame: gdb.Frame | None) -> None:
        self.runtime: object = owner.session.runtime(owner.language)
        self.address = address
        self._owner = owner
        self._frame = frame

    def memory(self) -> Memory:
        return read_memory()

    def fresh(self) -> ForcingMemory:
        return self._owner.session.forcing.fresh()

    def register(self, name: str) -> int | None:
        return read_registers(self._frame, [name]).get(name) if self._frame else None

    def identity(self) -> object:
        slot = self.register(self._owner.session.program.arch.slot_register)
        return self._owner.resumes, self.address, slot

    def keys(self) -> dict[str, str]:
        keys: dict[str, str] = {}
        block = gdb.block_for_pc(self.address)
        while block is not None and not block.is_static:
            for symbol in block:
                if symbol.type is not None and (symbol.is_variable or symbol.is_argument):
                    keys.setdefault(symbol.name, key_in(symbol.type))
            block = block.superblock
        return {name: key for name, key in keys.items() if key}

    def read(self, name: str, memory: Memory) -> Reading | None:
        if self._frame is None:
            return None
        try:
            return read_variable(self._owner.session, self._frame.read_var(name), memory)
        except gdb.error:  # It is optimised out.
            return None

    def returned(self) -> Returned | None:
        identity, returned = self._owner.result or (None, None)
        return returned if identity and identity == self.identity() else None

    def thread_id(self) -> int:
        return self._owner.threads.id_of(self._owner.language)

    def process(self) -> int:
        return gdb.selected_inferior().pid


class RecordedFrame(GdbFrame):
    """A frame of a traced call, which gdb does not have."""

    def __init__(self, owner: Evaluation, recorded: Recorded) -> None:
        super().__init__(owner, recorded.address, None)
        self._recorded = recorded

    def register(self, name: str) -> int | None:
        is_slot = name == self._owner.session.program.arch.slot_register
        return self._recorded.slot if is_slot else None

    def returned(self) -> Returned | None:
        return self._recorded.returned

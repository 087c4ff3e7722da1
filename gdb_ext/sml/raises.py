"""Follows SML exceptions as they are raised.

MLton turns `exn` into a datatype, and keeps the names only in the code of the top-level handler.
So a throw-away copy of the process is run on, to see where a raise leads and what that would print.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from gdb_ext.arch.architecture import Registers
from gdb_ext.errors import BadDataError, InspectError
from gdb_ext.index.columns import find_row
from gdb_ext.index.schema import FOR_STEP
from gdb_ext.model import c_message
from gdb_ext.model.exceptions import Raise, Raised, RaiseWatcher, fatal_error
from gdb_ext.model.memory import Memory
from gdb_ext.model.sandbox import Trials
from gdb_ext.model.trace import Trace, Tracer
from gdb_ext.model.values import Certainty
from gdb_ext.sml.backend import HandlerJump
from gdb_ext.sml.index_schema import JumpRaise, JumpRaises, MltonFacts, Raises
from gdb_ext.sml.readers.source_nests import LIBRARY_PREFIX
from gdb_ext.sml.rts import layout
from gdb_ext.sml.rts.heap import is_pointer
from gdb_ext.sml.rts.instance import Instance
from gdb_ext.sml.rts.layout import WORD, MltonFrameKind
from gdb_ext.sml.threads.ending import EndWatcher
from gdb_ext.sml.unwinder import SmlUnwinder
from gdb_ext.sml.values import NIL
from gdb_ext.text import decode, printable

_MAX_FRAMES, _MAX_RERAISES, _MAX_HANDLERS_TRIED = 200, 1000, 24
_HANDLERS_COMPARED = 6
_FRAMES_OF_RAISE = 8  # With history, these reach past the library's to the code that raises.
_RAISER_DEPTH = 3  # The runtime's function, the library's that calls it, and the code that raises.
# This catches its own Overflow, and goes on with big integers (basis/integer/int-inf0.sml).
_SMALL_ARITHMETIC = "Primitive.IntInf.make"
_CURES = {
    "Overflow": "usual cure: an int has 32 bits by default; use Word to wrap around, or IntInf",
    "Subscript": "usual cure: check the index; it must be from 0 to one less than the length",
    "Div": "usual cure: check the divisor of `div`, `mod`, `quot` or `rem` for zero",
}
_NAME = re.compile(r"(?:[A-Za-z][\w']*\.)*([A-Za-z][\w']*)")
_UNKNOWN = Raised((), Certainty.UNKNOWN, "")


class Exceptions:
    pause_location = ""

    def __init__(self, unwinder: SmlUnwinder, instance: Instance) -> None:
        self._unwinder = unwinder
        self._instance = instance

    def filter(self, argument: str) -> _Filter:
        return _Filter(argument, self._instance)

    def watcher(self, earlier: RaiseWatcher | None, start_copy: Trials) -> RaiseWatcher:
        if isinstance(earlier, _Watcher) and earlier.instance is self._instance:
            return earlier
        return _Watcher(self._unwinder, self._instance, start_copy)


class _Filter:
    """Chooses the raises that a catchpoint stops at. An exception of unknown name stops too."""

    needs_pauses = False

    def __init__(self, argument: str, instance: Instance) -> None:
        words = argument.split()
        self._only_uncaught = "-uncaught" in words
        matches = [_NAME.fullmatch(word) for word in words if word != "-uncaught"]
        self._names = [match[1] for match in matches if match]
        if len(self._names) < len(matches):
            raise InspectError(
                "Usage: sml catch [-uncaught] [NAME]..., where NAME is an exception."
            )
        kinds = " or ".join(self._names) or "Standard ML"
        prefix = "uncaught " if self._only_uncaught else ""
        self.description = f"{prefix}{kinds} exceptions"
        self.warning = _warning(instance.facts, self._only_uncaught)

    def matches(self, found: Raise) -> bool:
        exception = found.exception
        if (
            self._names
            and exception.certainty is Certainty.KNOWN
            and exception.types[0] not in self._names
        ):
            return False
        return found.is_uncaught if self._only_uncaught else not found.is_rethrow


def _warning(facts: MltonFacts, only_uncaught: bool) -> str:
    """Say which raises will not stop."""
    if facts["has_history"] or facts["has_raise_marks"] or (facts["is_native"] and only_uncaught):
        return ""
    missed = "a raise that was inlined into the function that handles it may not stop"
    if not facts["is_native"]:
        missed = "only uncaught exceptions will stop, as they are reported"
    return f"{missed}; {_with_history(facts)} stops at every raise"


def _with_history(facts: MltonFacts) -> str:
    instead = "" if facts["profile"] == "no" else " in place of the `-profile` flags"
    return f"a build with `-const 'Exn.keepHistory true'`{instead}"


def _way_to_frames(facts: MltonFacts) -> str:
    """Say how to learn where an exception came from, if its raise did not stop."""
    if facts["has_history"]:
        return "`continue` prints its history"
    return f"{_with_history(facts)} stops at the raise"


class _Flight(NamedTuple):
    """An exception on its way to a handler."""

    frame: int  # Where the handler's frame starts.
    value: int | None
    is_at_mark: bool = False  # Whether the code of the raise itself is yet to come.


class _Watcher:
    def __init__(self, unwinder: SmlUnwinder, instance: Instance, start_copy: Trials) -> None:
        self.instance = instance
        self._unwinder = unwinder
        self._program = unwinder.program
        self._backend = unwinder.backend
        self._start_copy = start_copy
        self._has_history = instance.facts["has_history"]
        self._sites = instance.index.read(Raises).raise_site
        self._jumps = {
            site + instance.bias: JumpRaise(site + instance.bias, handler + instance.bias, *rest)
            for site, handler, *rest in zip(*instance.index.read(JumpRaises), strict=True)
        }
        self._ending = EndWatcher(unwinder, instance, start_copy)
        self._last: tuple[Raise, _Flight] | None = None
        self._caught: set[object] = set()  # The stacks and constructors that reached a handler.
        self._names: dict[object, Raised] = {}  # By constructor or, with history, by the raise.

    def observe_pause(self, memory: Memory, registers: Registers) -> None:
        raise AssertionError("no filter asks for pauses")

    def observe(self, memory: Memory, registers: Registers) -> Raise | None:
        memory, arch = memory.unforced, self._program.arch
        pc = registers[arch.pc]
        if pc in map(self._program.symbol, layout.FATAL_FUNCTIONS):
            message = c_message.formatted(arch, memory, registers)
            if "memory" in message:
                return fatal_error(message, "`sml heap` says what fills the heap.")
            return fatal_error(message)
        if pc == self._program.symbol(layout.PRINT):
            return self._reported(memory, registers[arch.c_arguments[0]])
        if self._ending.is_watching(pc):
            return self._ending.observe(memory)
        if self._has_history:
            return self._with_history(memory, registers)
        stack_top, jump = registers[self._backend.stack_top], self._jumps.get(pc)
        earlier = None  # The raise whose exception this one passes on.
        if jump or self._is_site(pc):
            flight = self._flight(memory, self._handler_jump(memory, memory, memory.registers()))
            if self._last and _continues(self._last[1], stack_top, flight):
                # A loop may well raise the same constant to the same frame again.
                is_new = jump and not jump.passes_on and not self._last[1].is_at_mark
                if not is_new or self._last[0].is_uncaught:
                    earlier = self._last[0]
        else:  # The stop is at the mark of a raise that jumps to a handler in its own function.
            flight = _Flight(stack_top, None, is_at_mark=True)
        if earlier and earlier.is_uncaught:
            self._last = earlier, flight
            return earlier._replace(is_rethrow=True, is_uncaught=False)
        trace = self._trace(memory, registers)
        uncaught = self._if_uncaught(memory, trace, pc, flight)
        if uncaught:
            exception = uncaught
        elif flight.value is None:
            exception = _UNKNOWN
        else:
            exception = self._named(memory, registers, _constructor(memory, flight.value))
        event = self._event(exception, bool(uncaught), trace)._replace(
            # A jump may have yet to allocate its exception.
            pointer=0 if jump else flight.value or 0,
            is_rethrow=bool(earlier),
            trace=earlier.trace if earlier else trace,
        )
        if jump and self.instance.facts["profile"] != "time":
            inlined = (
                f"the functions inlined here are missing; {_with_history(self.instance.facts)}"
            )
            event = event._replace(notes=(*event.notes, f"{inlined} has them"))
        self._last = event, flight
        return event

    def _with_history(self, memory: Memory, registers: Registers) -> Raise | None:
        """Decode a stop in a build with exception history.

        There each first raise calls the runtime to record its frames, so all other stops are later.
        """
        pc = registers[self._program.arch.pc]
        is_first = pc == self._program.symbol(layout.RECORD_HISTORY)
        if not is_first and self._last and self._last[0].is_uncaught:
            return None
        trace = self._trace(memory, registers)
        places = (self._program.place(site.address) for site in trace.sites[:_RAISER_DEPTH])
        if any(place and place.name == _SMALL_ARITHMETIC for place in places):
            return None
        with self._start_copy([self.instance.symbol(layout.COUNT_HISTORY)]) as (copy, start):
            uncaught = _as_printed(copy.run(start).complaint)
        if is_first:
            exception = uncaught or self._named(memory, registers, trace.key(_FRAMES_OF_RAISE))
            event = self._event(exception, bool(uncaught), trace)
        elif uncaught:
            event = self._event(uncaught, True, trace)
            if self._last and self._last[0].exception.types in (uncaught.types, ()):
                event = event._replace(trace=self._last[0].trace, has_inferred_origin=True)
        else:
            return None
        self._last = event, _Flight(0, None)
        return event

    def _trace(self, memory: Memory, registers: Registers) -> Trace:
        trace = Trace(_MAX_FRAMES)
        Tracer(self._program, [self._unwinder], memory).extend(trace, registers, True)
        return trace

    def _event(self, exception: Raised, is_uncaught: bool, trace: Trace) -> Raise:
        fate = "nothing will catch it" if is_uncaught else "a handler will get it"
        notes = [*self._nearest_frame(trace), fate]
        if is_uncaught and (cure := _CURES.get(exception.types[0])):
            notes.append(cure)
        return _new_raise(exception, is_uncaught, *notes)._replace(trace=trace)

    def _is_site(self, pc: int) -> bool:
        return find_row(self._sites, pc - self.instance.bias) is not None

    def _handler_jump(self, code: Memory, data: Memory, registers: Registers) -> HandlerJump:
        jump = self._jumps.get(registers[self._program.arch.pc])
        return self._backend.handler_jump(code.read, data.read, registers, jump)

    def _flight(self, memory: Memory, jump: HandlerJump) -> _Flight:
        top = jump.registers[self._backend.stack_top]
        if jump.registers[self._program.arch.pc] not in self._jump_handlers:
            top -= self.instance.shape(memory.word(top - WORD)).size
        return _Flight(top, jump.exception)

    @cached_property
    def _jump_handlers(self) -> set[int]:
        return {jump.handler for jump in self._jumps.values()}

    def _reported(self, memory: Memory, string: int) -> Raise | None:
        """Return the raise that the top-level handler is printing, if that came unseen."""
        size = min(memory.word(string + layout.SEQUENCE_LENGTH), 1000)
        exception = _as_printed(memory.read(string, size))
        if exception is None or (self._last and self._last[0].is_uncaught):
            return None
        advice = _way_to_frames(self.instance.facts)
        note = f"nothing has caught it, and the frames of the raise are gone; {advice}"
        return _new_raise(exception, True, note)

    def _nearest_frame(self, trace: Trace) -> Iterator[str]:
        for number, site in enumerate(trace.sites):
            place = self._program.place(site.address)
            if place and place.location and not place.location.file.name.startswith(LIBRARY_PREFIX):
                yield (
                    f"nearest frame of the program's: #{number} {printable(place.name)} at "
                    f"{place.location}"
                )
                return

    @cached_property
    def _traps(self) -> list[int]:
        """Where the copy of the process stops: at each raise, and at each line of the user's."""
        index = self.instance.index
        stops = zip(index.stop_addresses, index.stop_purposes, strict=True)
        lines = (address for address, purpose in stops if purpose & FOR_STEP)
        return sorted(address + self.instance.bias for address in {*lines, *self._sites})

    def _if_uncaught(self, memory: Memory, trace: Trace, pc: int, flight: _Flight) -> Raised | None:
        """Return the exception if it will reach the top level."""
        constructor = flight.value is not None and _constructor(memory, flight.value)
        key = tuple(trace.sites), constructor
        if len(trace.sites) < _MAX_FRAMES and key in self._caught:
            return None
        uncaught = self._run_on(memory, pc, flight)
        if uncaught is None:
            self._caught.add(key)
        return uncaught

    def _run_on(self, memory: Memory, pc: int, flight: _Flight) -> Raised | None:
        """Follow a raise in a copy of the process. Return the exception if that prints it."""
        arch = self._program.arch
        traps = self._traps
        if (
            not flight.is_at_mark
        ):  # A jump that passes nothing on is the raise of another exception.
            traps = sorted(
                {*traps, *(at for at, jump in self._jumps.items() if not jump.passes_on)}
            )
        if not self._is_site(pc):
            traps = [trap for trap in traps if trap != pc]
        with self._start_copy(traps) as (copy, registers):
            for count in range(_MAX_RERAISES):
                if self._is_site(registers[arch.pc]):
                    jump = self._handler_jump(memory, Memory(copy.read), registers)
                    following = self._flight(Memory(copy.read), jump)
                    if count and not _continues(
                        flight, registers[self._backend.stack_top], following
                    ):
                        break
                    flight, registers = following, jump.registers
                    for address, word in jump.stored.items():
                        copy.write(address, word)
                registers, complaint = copy.run(registers)
                if not registers or not self._is_site(registers[arch.pc]):
                    return _as_printed(complaint)
        return None

    def _named(self, memory: Memory, registers: Registers, key: object) -> Raised:
        """Name an exception that will be caught, by giving it to the outermost frame's handlers."""
        if key not in self._names:
            names: set[str] = set()
            for count, (label, top) in enumerate(self._outermost_handlers(memory, registers)):
                if names and count >= _HANDLERS_COMPARED:
                    break
                # A handler knows only the names of the exceptions that can reach it.
                if (printed := self._printed_by(memory, label, top)) and printed.types[0]:
                    names.add(printed.types[0])
            certainty = Certainty.KNOWN if len(names) == 1 else Certainty.INFERRED
            self._names[key] = Raised(tuple(sorted(names)), certainty, "") if names else _UNKNOWN
        return self._names[key]

    def _printed_by(self, memory: Memory, handler: int, top: int) -> Raised | None:
        """Return what is printed if the exception that is being raised goes to another handler."""
        pc, stack_top = self._program.arch.pc, self._backend.stack_top
        with self._start_copy(sorted({*self._traps, *self._jumps})) as (copy, registers):
            if self._has_history:  # The exception is complete only once its history is recorded.
                registers = copy.run(registers).registers
            if not registers or not (registers[pc] in self._jumps or self._is_site(registers[pc])):
                return None
            jump = self._handler_jump(memory, Memory(copy.read), registers)
            if jump.exception is None:
                return None
            for address, word in jump.stored.items():
                copy.write(address, word)
            # The compiler may pass an exception and its history as two words.
            words = [jump.exception]
            if self._has_history:
                words.append(jump.stored.get(jump.registers[stack_top] + WORD, NIL))
            copy.write(top, *words)
            return _as_printed(copy.run({**jump.registers, stack_top: top, pc: handler}).complaint)

    def _outermost_handlers(self, memory: Memory, registers: Registers) -> list[tuple[int, int]]:
        """Return the code and stack top of the outermost handlers that use their exception."""
        instance, trace = self.instance, Trace()
        Tracer(self._program, [self._unwinder], memory).extend(trace, registers, True)
        frames = (trace.frame(number) for number in reversed(range(len(trace.sites))))
        outermost = next((frame for frame in frames if frame.slot), None)
        if outermost is None:
            return []
        # Inlined functions have synthetic pcs elsewhere, so the frame's code is told by its first
        # site.
        same = (
            number
            for number in range(len(trace.sites))
            if trace.frame(number).slot == outermost.slot
        )
        if (place := self._program.place(trace.sites[next(same)].address)) is None:
            return []
        handlers = []
        for word, size, kind, _, _ in zip(*instance.returns, strict=True):
            address = word + instance.bias
            is_handler = kind == MltonFrameKind.HANDLER and place.entry <= address < place.end
            if is_handler and self._backend.loads_exception(memory.read, address, size):
                handlers.append((address, outermost.slot + size))
        return handlers[:_MAX_HANDLERS_TRIED]


def _new_raise(exception: Raised, is_uncaught: bool, *notes: str) -> Raise:
    """Return a first raise, without a value or frames."""
    return Raise(exception, 0, 0, False, is_uncaught, False, Trace(), None, True, False, notes)


def _continues(before: _Flight, frame: int, after: _Flight) -> bool:
    """Return whether a raise from a frame only passes on what that frame's handler was given."""
    return before.frame == frame and (
        None in (before.value, after.value) or before.value == after.value
    )


def _constructor(memory: Memory, value: int) -> int:
    """Return a number that tells an exception's constructor from all others.

    A constructor with fields has a header of its own. Any other is a constant.
    """
    try:
        return -memory.word(value - WORD) if is_pointer(value) else value
    except BadDataError:
        return value


def _as_printed(complaint: bytes) -> Raised | None:
    """Parse what the top-level handler prints. Return None for any other text."""
    if not complaint.startswith(layout.UNHANDLED):
        return None
    line = decode(complaint.removeprefix(layout.UNHANDLED)).partition("\nwith history")[0].strip()
    name, _, message = line.partition(": ")
    return Raised((printable(name),), Certainty.KNOWN, printable(message))

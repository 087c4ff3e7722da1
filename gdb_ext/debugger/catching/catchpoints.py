"""Breakpoints that stop where an exception is raised, and say what it is."""

from __future__ import annotations

import contextlib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING

import gdb

from gdb_ext.arch.architecture import Registers
from gdb_ext.debugger.catching.condition import caught_by, condition_for
from gdb_ext.debugger.catching.failures import Failures
from gdb_ext.debugger.frames.backtrace import Backtrace, BacktraceOptions
from gdb_ext.debugger.frames.parked_thread import ParkedThread
from gdb_ext.debugger.frames.thread_selection import ThreadSelection
from gdb_ext.debugger.history.describing import describer_for
from gdb_ext.debugger.host import queries
from gdb_ext.debugger.host.errors import say
from gdb_ext.debugger.host.inferior import (
    breakpoints_hit,
    frames_from,
    os_id,
    read_memory,
    read_registers,
)
from gdb_ext.debugger.host.silent import Silent
from gdb_ext.debugger.session import Session
from gdb_ext.debugger.values.pretty_printers import typed_value
from gdb_ext.errors import InspectError
from gdb_ext.languages import declaration_named, language_named
from gdb_ext.model.exceptions import (
    ExceptionAccess,
    Raise,
    RaiseFilter,
    RaiseWatcher,
    Scene,
    failed_test,
)
from gdb_ext.model.failures import FAILURE_OPTION
from gdb_ext.model.sandbox import Allowance, Trial
from gdb_ext.model.trace import Trace
from gdb_ext.render.exceptions import raise_lines
from gdb_ext.render.past import origin_lines
from gdb_ext.render.threads import cause_lines
from gdb_ext.targets.surroundings import environment_of, surroundings_of
from gdb_ext.text import printable

if TYPE_CHECKING:
    from gdb_ext.debugger.history.travel import Travel

_WITHOUT_PROBES = (
    "this is not a debug build, so a test's frame may be missing, "
    "and a test that dies of an exception may not stop"
)
_MAX_FRAMES_WITHOUT_SOURCE = 20
_SECONDS_TO_EXPLAIN = 1
_TRIAL = Allowance(seconds=0.04, memory=64 << 20)


class Catchpoints:
    """All the catchpoints of one language. Each raise is decoded once for all of them."""

    def __init__(self, session: Session, parked: ParkedThread, language: str) -> None:
        self.errors = session.errors
        self.failures = Failures(session, language)
        self._session = session
        self._parked = parked
        self._language = language
        self._prefix = declaration_named(language).prefix
        self._watchers: dict[int, RaiseWatcher] = {}  # For the current process, by its id.
        self._filters: dict[str, RaiseFilter] = {}  # By the argument of the command.
        self._arguments: dict[int, str] = {}  # By the number of each catchpoint.
        self._current: Raise | None = None
        self._asked: Counter[str] = Counter()  # The arguments that `_current` was tested against.
        self._stopping_for: Raise | None = None
        self._probe: Silent | None = None  # Looks at each thread as the runtime pauses it.
        gdb.events.stop.connect(self.errors.contained(self._report))
        gdb.events.exited.connect(lambda event: self._asked.clear())
        gdb.events.breakpoint_modified.connect(self.errors.contained(self.adopt))
        gdb.events.breakpoint_deleted.connect(self.errors.contained(self._deleted))

    @property
    def to_report(self) -> Raise | None:
        """The raise that gdb has stopped for."""
        if self._stopping_for:
            self._stopping_for = self._explained(self._stopping_for)
        return self._stopping_for

    def _explained(self, raised: Raise) -> Raise:
        if raised.explain is None:
            return raised
        with self._session.forcing.at_most(_SECONDS_TO_EXPLAIN):
            memory = self._session.forcing.fresh()
        memory.refuse = lambda error: None  # The user has not asked for anything to be evaluated.
        scene = Scene(memory, None, None)
        if queries.is_native():
            pid = gdb.selected_inferior().pid
            scene = Scene(memory, surroundings_of(pid).descriptors, environment_of(pid))
        return raised.explain(raised._replace(explain=None), scene)

    def add(self, argument: str) -> None:
        argument = " ".join(argument.split())
        if FAILURE_OPTION in argument.split() and language_named(self._language).failure_location:
            if argument != FAILURE_OPTION:
                raise InspectError(f"{FAILURE_OPTION} takes no types and no other option.")
            self._filter("")  # Raises if this program's exceptions cannot be caught.
            number = self.create(argument).number
            self._session.console.write([f"Breakpoint {number} catches failing tests."])
            past = self._session.runtime(self._language).past
            if past is None or not past.is_recorded:
                say(_WITHOUT_PROBES)
            return
        wanted = self._filters[argument] = self._access().filter(argument)
        catchpoint = self.create(argument)
        self._session.console.write(
            [f"Breakpoint {catchpoint.number} catches {wanted.description}."]
        )
        if wanted.warning:
            say(wanted.warning)

    def create(self, argument: str) -> gdb.Breakpoint:
        """Make a catchpoint, even before a program is loaded."""
        if not re.fullmatch(r"[\w'. -]*", argument):
            raise InspectError(f'"{argument}" is not a list of types and constructors.')
        language = language_named(self._language)
        location = language.failure_location if argument == FAILURE_OPTION else None
        location, condition = (
            location or language.raise_location,
            condition_for(self._prefix, argument),
        )
        if self._language in self._session.runtimes and not _exists(location):
            # The runtime is a library that has yet to be loaded. gdb would disable a pending
            # breakpoint whose condition was set afterwards.
            gdb.execute(f"with breakpoint pending on -- break {location} if {condition}")
            return max(gdb.breakpoints(), key=lambda breakpoint: breakpoint.number)
        catchpoint = gdb.Breakpoint(location)
        catchpoint.condition = condition
        return catchpoint

    def adopt(self, breakpoint: gdb.Breakpoint) -> None:
        """Take note of a change to a breakpoint, which may be a catchpoint from a saved file."""
        if not breakpoint.is_valid():
            return
        prefix, argument = caught_by(breakpoint) or ("", "")
        if prefix == self._prefix:
            self._arguments[breakpoint.number] = argument
            self._update_probe(may_create=True)
        elif breakpoint.number in self._arguments:  # The user's condition has replaced ours.
            condition = condition_for(self._prefix, self._arguments[breakpoint.number])
            added = breakpoint.condition
            breakpoint.condition = f"{condition} && ({added})" if added else condition

    def matches(self, argument: str) -> bool:
        """Return whether the catchpoints with this argument stop at this hit.

        The raise is decoded once and shared by all catchpoints, so more calls than there are
        catchpoints mean a new raise.
        """
        if not self._asked or self._asked[argument] >= self._enabled().count(argument):
            memory, registers = self._session.memory_for_values(), self._session.call_registers()
            self._current = self._watcher().observe(memory, registers)
            self._asked.clear()
        self._asked[argument] += 1
        if self._current and self._current.is_fatal:
            self._stopping_for = self._current
            return True
        if self._current is None or not self._filter(argument).matches(self._current):
            return False
        self._stopping_for = self._current
        self._set_exception(self._current.pointer)
        return True

    def has_failed(self, travel: Callable[[], Travel]) -> bool:
        """Return whether the catchpoints for failing tests stop at this hit."""
        failure = self.failures.at_hit(self._enabled().count(FAILURE_OPTION), travel)
        if failure is None:
            return False
        message = " ".join(line.strip() for line in failure.details)
        self._stopping_for = failed_test(failure.title, message, failure.thread, failure.exception)
        self._set_exception(failure.exception)
        return True

    def _set_exception(self, pointer: int) -> None:
        value_type = language_named(self._language).value_type
        exception = typed_value(self._session, value_type, pointer) if pointer else None
        gdb.set_convenience_variable(f"{self._prefix}_exception", exception)

    def _observe_pause(self) -> None:
        self._watcher().observe_pause(read_memory(), self._session.registers())

    def _filter(self, argument: str) -> RaiseFilter:
        if argument not in self._filters:
            self._filters[argument] = self._access().filter(argument)
        return self._filters[argument]

    def _access(self) -> ExceptionAccess:
        access = self._session.runtime(self._language).exceptions
        assert access is not None  # A language without it does not declare the command.
        return access

    def _watcher(self) -> RaiseWatcher:
        process = gdb.selected_inferior().pid
        self._watchers = {process: self._access().watcher(self._watchers.get(process), self._trial)}
        return self._watchers[process]

    @contextlib.contextmanager
    def _trial(self, traps: Sequence[int]) -> Iterator[tuple[Trial, Registers]]:
        from gdb_ext.targets.sandbox.process import SandboxProcess

        arch = self._session.program.arch
        registers = read_registers(gdb.newest_frame(), arch.general)
        sandbox = SandboxProcess(
            arch, read_memory(), _TRIAL, registers.get(arch.thread_pointer, 0), traps
        )
        with contextlib.closing(sandbox):
            yield sandbox, registers

    def _enabled(self) -> list[str]:
        """Return the argument of each catchpoint that is enabled."""
        return [
            self._arguments[breakpoint.number]
            for breakpoint in gdb.breakpoints()
            if breakpoint.number in self._arguments and breakpoint.enabled
        ]

    def _deleted(self, breakpoint: gdb.Breakpoint) -> None:
        if self._arguments.pop(breakpoint.number, None) is not None:
            self._update_probe(may_create=False)

    def _update_probe(self, may_create: bool) -> None:
        """Enable the pause probe only while a catchpoint needs it.

        The probe is never deleted, because gdb may be in the middle of deleting other breakpoints.
        """
        is_loaded = self._language in self._session.runtimes
        is_wanted = is_loaded and any(
            self._filter(argument).needs_pauses
            for argument in self._enabled()
            if argument != FAILURE_OPTION
        )
        if self._probe is not None and self._probe.is_valid():
            if self._probe.enabled != is_wanted:
                self._probe.enabled = is_wanted
        elif is_wanted and may_create:
            observe = self.errors.contained(self._observe_pause)
            self._probe = Silent(self._access().pause_location, observe)

    def _report(self, event: gdb.StopEvent) -> None:
        raised, self._stopping_for = self._stopping_for, None
        self._asked.clear()
        hit = [
            breakpoint
            for breakpoint in breakpoints_hit(event)
            if breakpoint.is_valid() and breakpoint.number in self._arguments
        ]
        # Another catchpoint at the same raise has nothing to add.
        if for_tests := [one for one in hit if self._arguments[one.number] == FAILURE_OPTION]:
            self.failures.report(for_tests)
            return
        if raised is None or not hit:
            return
        session, is_silent = self._session, all(breakpoint.silent for breakpoint in hit)
        if not is_silent:
            raised = self._explained(raised)
        lines: Iterable[str] = []
        if raised.is_fatal:
            ending = f": {raised.exception.message}" if raised.exception.message else "."
            lines = [
                f"The {self._language} runtime is about to end the process{ending}",
                *raised.notes,
                *self._why(),
            ]
        elif not raised.is_asynchronous:
            lines = [*self._raise_lines(raised, ""), *self._thunk_lines(raised)]
        else:
            selection = ThreadSelection(session, self._parked, self._language)
            threads = selection.read()
            sender = selection.access.sender(threads, raised.thread, os_id(gdb.selected_thread()))
            lines = list(self._raise_lines(raised, sender))
            for thread in threads.all:
                if thread.id == raised.thread:
                    selection.select(thread)
        if not is_silent:
            session.console.write(lines)
        if not session.console.front_end and not any(breakpoint.commands for breakpoint in hit):
            _list_nearest_source()

    def _raise_lines(self, raised: Raise, sender: str) -> Iterator[str]:
        program, style = self._session.program, self._session.console.style()
        language = declaration_named(self._language)
        return raise_lines(program, language, raised, style, self._lines, sender)

    def _thunk_lines(self, raised: Raise) -> list[str]:
        """Say who built the thunk that an exception comes out of, and who forced it."""
        past = self._session.runtime(self._language).past if raised.keeps_tail_calls else None
        if past is None or not past.is_recorded:
            return []
        first = raised.trace if raised.is_rethrow or raised.has_inferred_origin else None
        origin = past.forced_thunk(read_memory(), self._session.call_registers(), first)
        if origin is None:
            return []
        describer = describer_for(self._session)
        place = describer.place(origin.address, with_span=True)
        lines = (f"  {line}" for line in origin_lines(origin, describer, ""))
        return [f"  it comes out of {printable(origin.summary)}{place}", *lines]

    def _why(self) -> list[str]:
        if self._session.runtime(self._language).threads is None:
            return []
        selection = ThreadSelection(self._session, self._parked, self._language)
        return cause_lines(selection.access.explain(selection.read()), is_complete=False)

    def _lines(self, trace: Trace) -> list[str]:
        return Backtrace(self._session, trace).lines(BacktraceOptions())


def _exists(location: str) -> bool:
    try:
        return bool(gdb.decode_line(location)[1])
    except gdb.error:
        return False


def _list_nearest_source() -> None:
    """Have `list` and `break LINE` mean the nearest caller's file, as a raise has no source."""
    selected = gdb.selected_frame()
    for frame in islice(frames_from(selected), _MAX_FRAMES_WITHOUT_SOURCE):
        if frame.find_sal().symtab:
            frame.select()  # Or gdb would announce the change, past any capture.
            queries.select_frame(frame.level())
            selected.select()
            return

"""The watches of one language, each of which is one of gdb's own hardware watchpoints.

The sensors tell the language of every store. A watchpoint's expression reads the same words, so gdb
evaluates it next, and its value changes only if the language has found a write. Conditions, counts
and commands are then gdb's own work.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import count

import gdb

from gdb_ext.arch.architecture import Registers
from gdb_ext.debugger.expressions.own_syntax import quoted
from gdb_ext.debugger.frames.current_thread import CurrentThread
from gdb_ext.debugger.host import queries
from gdb_ext.debugger.host.errors import explain
from gdb_ext.debugger.host.inferior import read_memory, read_registers, registers_by_thread
from gdb_ext.debugger.session import Session
from gdb_ext.debugger.watching import report
from gdb_ext.debugger.watching.sensors import Sensors, variable_of
from gdb_ext.errors import InspectError
from gdb_ext.languages import declaration_named
from gdb_ext.model.watching import Ending, Found, Tracker, Watch, WatchAccess, Write
from gdb_ext.text import printable

_WORD = 8
_HARDWARE = (
    gdb.BP_HARDWARE_WATCHPOINT,
    gdb.BP_READ_WATCHPOINT,
    gdb.BP_ACCESS_WATCHPOINT,
    gdb.BP_HARDWARE_BREAKPOINT,
)


class Watchpoint:
    """A watch as the user knows it."""

    breakpoint: gdb.Breakpoint

    def __init__(self, key: int, text: str, watch: Watch) -> None:
        self.key = key  # Stands for it in its expression, which gdb needs before it gives a number.
        self.text = text
        self.watch = watch
        self.has_ended = False
        self.value: int | str = 0  # The value of its expression.
        self.writes = 0
        self.write: Write | None = None  # The write that gdb is considering.
        self.operands: dict[str, gdb.Value] = {}  # Its two values, by their variables.
        self.stopping_count = 0  # The hit count, if gdb stops for that write.
        self.scope = 0  # The code address in whose scope `text` is an expression; else zero.
        self.test: Callable[[Write], bool] | None = None  # A condition in the language.

    @property
    def variable(self) -> str:
        return f"_watched{self.key}"

    def publish(self) -> None:
        for name, value in self.operands.items():
            gdb.set_convenience_variable(name, value)


class Watches:
    def __init__(self, session: Session, threads: CurrentThread, language: str) -> None:
        self._session = session
        self._threads = threads
        self._language = language
        self._prefix = declaration_named(language).prefix
        self._keys = count(1)
        self._watchpoints: dict[int, Watchpoint] = {}
        # These three belong to one process.
        self._inferior: gdb.Inferior | None = None
        self._tracker: Tracker | None = None
        self._sensors: Sensors | None = None
        events, contained = gdb.events, session.errors.contained
        events.stop.connect(contained(self._stopped))
        events.exited.connect(contained(self._exited))
        events.gdb_exiting.connect(self._exiting)
        events.clear_objfiles.connect(contained(self._program_replaced))
        events.breakpoint_modified.connect(contained(self._modified))
        events.breakpoint_deleted.connect(contained(self._deleted))

    @property
    def access(self) -> WatchAccess:
        access = self._session.runtime(self._language).watching
        assert access is not None  # A language without it does not declare the command.
        return access

    def numbered(self, number: int) -> Watchpoint | None:
        return next((one for one in self._live() if one.breakpoint.number == number), None)

    def with_key(self, key: int) -> Watchpoint:
        if key not in self._watchpoints:
            raise InspectError(f'That means nothing outside "{self._prefix} watch".')
        return self._watchpoints[key]

    def _live(self) -> list[Watchpoint]:
        return [one for one in self._watchpoints.values() if not one.has_ended]

    # Making and ending.

    def add(self, text: str, found: Found) -> Watchpoint:
        program, inferior = self._session.program, gdb.selected_inferior()
        if not self._live():
            self._clear()
            self._inferior, self._tracker = inferior, self.access.tracker()
        elif inferior != self._inferior:
            raise InspectError("Variables can be watched in only one inferior at a time.")
        assert self._tracker is not None
        watch = self._tracker.add(found, read_memory(), registers_by_thread(program).values())
        watchpoint = Watchpoint(next(self._keys), text, watch)
        try:
            self._require_registers(self._tracker.words_needed())
            self._create(watchpoint)
        except BaseException:
            self._watchpoints.pop(watchpoint.key, None)
            self._tracker.remove(watch)
            self._release()
            raise
        return watchpoint

    def _require_registers(self, needed: int) -> None:
        ours = [one.breakpoint for one in self._watchpoints.values()]
        others = [one for one in gdb.breakpoints() if one.visible and one not in ours]
        needed += sum(other.enabled and other.type in _HARDWARE for other in others)
        available = self._session.program.arch.watch_registers
        if needed > available:
            raise InspectError(
                f"The processor can watch {available} words, and that would make {needed}; "
                "delete a watchpoint first."
            )

    def _create(self, watchpoint: Watchpoint) -> None:
        if self._sensors is None:
            size = self._session.program.arch.watch_registers
            code, aim = gdb.newest_frame().pc() & -_WORD, self._session.errors.contained(self._aim)
            self._sensors = Sensors(size, code, self._written, aim)
        self._watchpoints[watchpoint.key] = watchpoint
        self._aim()
        self._sensors.enable(True)
        self._set_value(watchpoint, watchpoint.watch.current(read_memory()))
        reads = f"*${watchpoint.variable} + *${variable_of(0)}"
        arguments = f"{quoted(watchpoint.text)}, {watchpoint.key}, {reads}"
        with gdb.with_parameter("language", "c"):
            queries.run_quietly(f"watch ${self._prefix}_watch({arguments})")
        watchpoint.breakpoint = gdb.breakpoints()[-1]
        # An editor needs gdb's own report. At a console, that would show the runtime's frame.
        watchpoint.breakpoint.silent = not self._session.console.front_end

    def _aim(self) -> None:
        """Give gdb the addresses that the language wants to have watched now."""
        if self._tracker is None or self._sensors is None:
            return
        self._sensors.watch(self._tracker.words())
        for watchpoint in self._watchpoints.values():
            trigger = 0 if watchpoint.has_ended else watchpoint.watch.trigger
            self._sensors.point(watchpoint.variable, trigger)

    def _release(self) -> None:
        """Free what a deleted watch has used. gdb may be deleting others, so we delete nothing."""
        if self._sensors and not self._live():
            self._sensors.enable(False)

    def _end(self, watchpoint: Watchpoint, reason: str) -> None:
        """Stop watching. gdb's watchpoint is deleted at the next stop, when that is safe."""
        assert self._tracker is not None
        watchpoint.has_ended = True
        self._tracker.remove(watchpoint.watch)
        number = watchpoint.breakpoint.number
        self._session.console.write([f"Watchpoint {number} is deleted: {printable(reason)}."])

    def _delete_ended(self) -> None:
        for watchpoint in list(self._watchpoints.values()):
            if watchpoint.has_ended and watchpoint.breakpoint.is_valid():
                watchpoint.breakpoint.delete()

    def _clear(self) -> None:
        self._delete_ended()
        if self._sensors:
            self._sensors.delete()
        self._inferior = self._tracker = self._sensors = None

    def _end_all(self, reason: str) -> None:
        for watchpoint in self._live():
            self._end(watchpoint, reason.format(watchpoint.text))
        self._tracker = None
        self._clear()

    def _exiting(self, event: object) -> None:
        self._inferior = None  # gdb is about to kill it or to detach, which needs no remark.

    def _exited(self, event: gdb.ExitedEvent) -> None:
        if event.inferior == self._inferior:
            self._end_all("the process that had {} is gone")

    def _program_replaced(self, event: gdb.ClearObjFilesEvent) -> None:
        if self._inferior is not None and event.progspace == self._inferior.progspace:
            self._end_all("the program that had {} is replaced")

    def _watchpoint_of(self, breakpoint: gdb.Breakpoint) -> Watchpoint | None:
        made = (one for one in self._watchpoints.values() if hasattr(one, "breakpoint"))
        return next((one for one in made if one.breakpoint is breakpoint), None)

    def _deleted(self, breakpoint: gdb.Breakpoint) -> None:
        if watchpoint := self._watchpoint_of(breakpoint):
            del self._watchpoints[watchpoint.key]
            if self._tracker:
                self._tracker.remove(watchpoint.watch)
                self._release()

    def _modified(self, breakpoint: gdb.Breakpoint) -> None:
        watchpoint = self._watchpoint_of(breakpoint)
        if watchpoint and self._tracker and not watchpoint.has_ended:
            self._tracker.enable(watchpoint.watch, breakpoint.enabled, read_memory())

    # Writes.

    def _registers(self) -> Registers:
        arch = self._session.program.arch
        return read_registers(gdb.newest_frame(), (*arch.general, arch.flags))

    def _written(self, word: int) -> None:
        """Take note of a store to a watched word. gdb considers the user's watchpoints next."""
        try:
            self._observe(word)
        except (Exception, KeyboardInterrupt) as error:  # Any store that is missed may be a move.
            cause = explain(error) if isinstance(error, Exception) else "interrupted"
            for watchpoint in self._live():
                self._end(watchpoint, f"{watchpoint.text} cannot be followed: {cause}")

    def _observe(self, word: int) -> None:
        tracker, watchpoints = self._tracker, {one.watch: one for one in self._live()}
        if tracker is None or self._sensors is None or not watchpoints:
            return
        for watchpoint in watchpoints.values():
            watchpoint.write = None
        for watch, event in tracker.observe(word, read_memory(), self._registers):
            watchpoint = watchpoints[watch]
            if isinstance(event, Ending):
                self._end(watchpoint, f"{watchpoint.text} {event.reason}")
                continue
            breakpoint, watchpoint.write = watchpoint.breakpoint, event
            watchpoint.stopping_count = 0 if breakpoint.ignore_count else breakpoint.hit_count + 1
            watchpoint.writes += 1
            watchpoint.operands = {
                f"{self._prefix}_{name}": report.gdb_value(self._session, watch, pointer)
                for name, pointer in (("old", event.old), ("new", event.new))
            }
            self._set_value(watchpoint, event.new)
        while len(tracker.words()) > self._sensors.size:
            newest = self._live()[-1]
            self._end(newest, f"the processor has no register left for {newest.text}")

    def _set_value(self, watchpoint: Watchpoint, pointer: int) -> None:
        if self._session.console.front_end:  # gdb shows this one. It must differ from the last.
            text = report.shown(self._session, watchpoint.watch, pointer)
            watchpoint.value = self._session.console.encodable(text) + " " * (watchpoint.writes % 2)
        else:
            watchpoint.value = watchpoint.writes

    def value_of(self, key: int) -> int | str:
        """Return the value of a watchpoint's expression. gdb evaluates its condition next."""
        watchpoint = self.with_key(key)
        if watchpoint.write:
            watchpoint.publish()
        return watchpoint.value

    def _stopped(self, event: gdb.StopEvent) -> None:
        stops = []
        for watchpoint in self._live():
            write, watchpoint.write = watchpoint.write, None
            if write and 0 < watchpoint.stopping_count == watchpoint.breakpoint.hit_count:
                stops.append((watchpoint, write))
        self._delete_ended()
        if stops:
            self._report(stops)

    def _report(self, stops: list[tuple[Watchpoint, Write]]) -> None:
        session, lines = self._session, []
        self._threads.update()
        thread = self._threads.id_of(self._language)
        for watchpoint, write in stops:
            watchpoint.publish()
            if (watchpoint.breakpoint.commands or "").split()[:1] != ["silent"]:
                title = f"Watchpoint {watchpoint.breakpoint.number}: {printable(watchpoint.text)}"
                lines += report.write_lines(session, title, watchpoint.watch, write, thread)
        has_frame = report.select_programs_frame(session)
        if not lines:
            return
        lines += report.frame_lines(session) if has_frame else [report.NO_FRAME]
        session.console.report(lines)
        # Any command would make gdb run the breakpoints' own commands, from within this report.
        if not (session.console.front_end or any(one.commands for one in gdb.breakpoints())):
            report.finish_stop()

"""`hs catch`: a breakpoint that stops where an exception is raised, and says what it is."""

from __future__ import annotations

import re
from collections.abc import Iterator

import gdb

from gdb_ext.debugger import session
from gdb_ext.debugger.commands import threads
from gdb_ext.debugger.commands.backtrace import Backtrace, Options
from gdb_ext.debugger.host import console
from gdb_ext.debugger.host.errors import contained
from gdb_ext.debugger.views import pretty_printers
from gdb_ext.errors import InspectError
from gdb_ext.haskell.exceptions.raises import Raise, RaiseWatcher
from gdb_ext.haskell.exceptions.type_and_message import UNKNOWN_TYPE
from gdb_ext.haskell.frames.unwinder import HaskellRuntime
from gdb_ext.haskell.names.labels import RAISE_TARGET, VALUE_TYPE
from gdb_ext.index.reader import Origin
from gdb_ext.model import c_unwinder
from gdb_ext.model.frames import Kind, Site
from gdb_ext.render.backtrace import describe_site, frame_text

_REGISTERS = (*c_unwinder.PRESERVED, "rsi", "rdx")
_TYPE = re.compile(r"(?:[A-Z][\w']*\.)*([A-Z][\w']*)")
_SYNONYMS = {"IOError": "IOException", "SomeException": ""}
_LINES_SHOWN = 12


class _Observer:
    """What the catchpoints share: one look at each raise, however many of them it concerns."""

    def __init__(self) -> None:
        self.to_report: Raise | None = None
        self._watcher: RaiseWatcher | None = None
        self._process = 0
        self._seen: tuple[set[int], Raise | None] = set(), None
        self._probe: _PauseProbe | None = None
        gdb.events.stop.connect(self._report)
        gdb.events.breakpoint_deleted.connect(self.update_probe)

    def watcher(self) -> RaiseWatcher:
        runtime, process = (
            session.runtime_of(HaskellRuntime, "Haskell"),
            gdb.selected_inferior().pid,
        )
        if self._watcher is None or self._process != process:
            self._watcher, self._process = RaiseWatcher(runtime), process
        self._watcher.runtime = runtime
        return self._watcher

    def current(self, catchpoint: int) -> Raise | None:
        """A catchpoint that asks again is at the next raise."""
        asked, found = self._seen
        if not asked or catchpoint in asked:
            registers = session.registers(gdb.newest_frame().read_register, _REGISTERS)
            asked, found = self._seen = set(), self.watcher().observe(session.memory(), registers)
        asked.add(catchpoint)
        return found

    def update_probe(self, deleted: gdb.Breakpoint | None = None) -> None:
        """It is only ever disabled: gdb may be in the middle of deleting other breakpoints."""
        is_wanted = any(each is not deleted and each.wants_loops() for each in _catchpoints())
        if self._probe is not None and self._probe.is_valid():
            if self._probe.enabled != is_wanted and deleted is not self._probe:
                self._probe.enabled = is_wanted
        elif is_wanted and deleted is None:
            self._probe = _PauseProbe()

    @contained
    def _report(self, event: gdb.StopEvent) -> None:
        found, self.to_report, self._seen = self.to_report, None, (set(), None)
        hit = [each for each in getattr(event, "breakpoints", ()) if isinstance(each, _Catchpoint)]
        if found is None or not hit:
            return
        gdb.set_convenience_variable(
            "hs_exception", pretty_printers.typed_value(VALUE_TYPE, found.pointer)
        )
        if not all(each.silent for each in hit):
            console.write(_lines(found))
        if found.is_asynchronous:
            threads.select(
                next(each for each in threads.current_threads().all if each.id == found.thread)
            )


_observer: _Observer | None = None


def _catchpoints() -> list[_Catchpoint]:
    return [each for each in gdb.breakpoints() if isinstance(each, _Catchpoint)]


class _PauseProbe(gdb.Breakpoint):
    def __init__(self) -> None:
        super().__init__("stg_returnToSched", internal=True)

    def stop(self) -> bool:
        if _observer and any(each.enabled and each.wants_loops() for each in _catchpoints()):
            contained(_observer.watcher().look_for_cycle)(
                session.memory(), session.registers(gdb.newest_frame().read_register)
            )
        return False


class _Catchpoint(gdb.Breakpoint):
    explains_its_stop = True

    def __init__(self, type_name: str, only_uncaught: bool) -> None:
        self._type_name, self._only_uncaught = type_name, only_uncaught
        super().__init__(RAISE_TARGET)

    def wants_loops(self) -> bool:
        return self._type_name in ("", "NonTermination")

    def stop(self) -> bool:
        return self._is_wanted() is not False  # If that cannot be told, the user is to see why.

    @contained
    def _is_wanted(self) -> bool:
        assert _observer is not None
        found = _observer.current(self.number)
        if found is None:
            return False
        types = found.exception.types
        if self._type_name and self._type_name not in types and types != (UNKNOWN_TYPE,):
            return False
        if self._only_uncaught:
            stops = found.is_uncaught and ("ExitCode" not in types or self._type_name == "ExitCode")
        else:
            stops = not found.is_rethrow
        if stops:
            _observer.to_report = found
        return stops


def _lines(found: Raise) -> Iterator[str]:
    program, style = session.loaded().program, console.style()
    exception = found.exception
    verb = "is sent" if found.is_asynchronous else "raises"
    yield f"Haskell thread {found.thread} {verb} {exception.types[-1]}: {exception.message}"
    for call in exception.calls:
        yield f"  from its CallStack: {call}"
    if exception.made_by and (
        maker := describe_site(program, Site(exception.made_by, Kind.RUNNING))
    ):
        yield f"  part of it was made in {frame_text(maker, style)}"
    if found.cycle:
        thunks = (describe_site(program, Site(code, Kind.RUNNING)) for code in found.cycle)
        named = {text.name: frame_text(text, style) for text in thunks if text and text.location}
        yield "  these thunks need each other: " + (
            ", ".join(named.values()) or "none has debug data"
        )
    elif "NonTermination" in exception.types:
        yield "  the thunks in the cycle were not seen before the runtime erased their names"
    if found.is_rethrow or found.is_asynchronous:
        yield (
            "It was first raised here, and handlers have rethrown it:"
            if found.is_rethrow
            else "That thread is here:"
        )
        lines = Backtrace(program, found.trace).lines(Options())
        yield from lines[:_LINES_SHOWN]
        yield from ["(More stack frames follow...)"] * (len(lines) > _LINES_SHOWN)
        return
    for number, site in enumerate(found.trace.sites, start=1):
        place, description = program.place(site.address), describe_site(program, site)
        if place and description and place.origin >= Origin.PROGRAM:
            yield f"  nearest frame of the program's: #{number} {frame_text(description, style)}"
            break
    else:
        yield "  no frame of the program's is on the stack"
    if not exception.calls and not exception.made_by:
        yield "  A tail call leaves no frame, so the call site itself may be gone from the stack."


def run(argument: str) -> None:
    global _observer
    words = argument.split()
    only_uncaught = "-uncaught" in words
    names = [_TYPE.fullmatch(word) for word in words if word != "-uncaught"]
    if len(names) > 1 or not all(names):
        raise InspectError(
            "Usage: hs catch [-uncaught] [TYPE], where TYPE is a name such as ErrorCall."
        )
    runtime = session.runtime_of(HaskellRuntime, "Haskell")
    if runtime.facts and not runtime.program.symbol("stg_raisezh"):
        raise InspectError("The runtime's symbols are stripped, so exceptions cannot be caught.")
    type_name = names[0][1] if names and names[0] else ""
    _observer = _observer or _Observer()
    catchpoint = _Catchpoint(_SYNONYMS.get(type_name, type_name), only_uncaught)
    _observer.update_probe()
    what = f"{'uncaught ' * only_uncaught}{type_name or 'Haskell'} exceptions"
    console.write([f"Breakpoint {catchpoint.number} catches {what}."])

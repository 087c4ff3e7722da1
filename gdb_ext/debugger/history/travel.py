"""Moves gdb's view through a thread's history. Nothing in the process changes.

The frames of the past are shown as those of a parked thread are: beneath the real innermost frame.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import gdb
import gdb.FrameDecorator

from gdb_ext.debugger.frames.parked_thread import Overlay, ParkedThread, first_parked_level
from gdb_ext.debugger.frames.thread_selection import ThreadSelection
from gdb_ext.debugger.history.describing import excerpt_at, past_of
from gdb_ext.debugger.host import queries
from gdb_ext.debugger.host.errors import say
from gdb_ext.debugger.host.hooks import Hooks
from gdb_ext.debugger.host.inferior import (
    code_address,
    frame_at_level,
    is_code_breakpoint,
    read_memory,
)
from gdb_ext.debugger.session import Session
from gdb_ext.errors import InspectError
from gdb_ext.languages import declaration_named
from gdb_ext.model.past import History, Stride

_PRESENT = "<the present>"


class Position(NamedTuple):
    """A moment in the past, to come back to after a look at another thread."""

    history: History
    moment: int
    overlay: Overlay
    selection: object

    @property
    def distance(self) -> str:
        return f"{self.history.steps_back(self.moment)} back"


class Travel:
    def __init__(self, session: Session, parked: ParkedThread, hooks: Hooks, language: str) -> None:
        self._session = session
        self._parked = parked
        self._language = language
        self._history: History | None = None
        self._selection: object = None  # The thread that `_history` was read for.
        self._overlay: Overlay | None = None
        self._moment = 0
        self._prompt_mark = ""
        self._is_shown_in_gdb = False
        self._filter = _PresentFilter(self)
        events = gdb.events
        for event in (events.cont, events.exited, events.clear_objfiles, events.new_objfile):
            event.connect(self._forget)
        for command in ("return", "jump"):
            hooks.before(command, partial(self._refuse, command))
        for command in ("down", "frame"):
            hooks.after(command, self._warn_of_present)

    def _forget(self, event: object) -> None:
        self._history = self._selection = None
        self._filter.enabled = False

    @property
    def is_in_past(self) -> bool:
        return self._overlay is not None and self._parked.current() is self._overlay

    def history(self) -> History:
        """Return the record of the selected thread."""
        past = past_of(self._session, self._language)
        thread = gdb.selected_thread()
        if thread is None:
            raise InspectError("There is no process or core.")
        if any(other.is_running() for other in gdb.selected_inferior().threads()):
            raise InspectError("Every thread must be stopped; use `interrupt -a`.")
        selection = thread, self._parked.current()
        if self._history is None or not (self.is_in_past or selection == self._selection):
            selector = ThreadSelection(self._session, self._parked, self._language)
            threads = selector.read()
            selected = selector.selected(threads)
            self._history = past.history(read_memory(), threads, selected.id if selected else None)
            self._selection = selection
        return self._history

    @property
    def moment(self) -> int:
        return self._moment if self.is_in_past else self.history().now

    def position(self) -> Position | None:
        """Return None in the present."""
        if self._history is None or self._overlay is None or not self.is_in_past:
            return None
        return Position(self._history, self._moment, self._overlay, self._selection)

    def return_to(self, position: Position) -> None:
        """The program must not have run since."""
        self._history, self._moment, self._overlay, self._selection = position
        if not self.is_in_past:
            position.overlay.os_thread.switch()
            self._parked.show(position.overlay)
            frame_at_level(first_parked_level()).select()

    def enter(self, history: History, moment: int) -> None:
        """Go to a moment in a record of the running thread that has been read already."""
        self._history = history
        self._selection = gdb.selected_thread(), self._parked.current()
        self.go_to(moment)

    def move(self, direction: int, stride: Stride, count: int = 1) -> bool:
        """Take some steps. Return False if the record begins before the last of them."""
        history, moment = self.history(), self.moment
        for _ in range(count):
            further = history.step(moment, direction, stride)
            if further is None or further == moment:
                self.go_to(moment)
                return further is not None
            moment = further
        self.go_to(moment)
        return True

    def move_to_breakpoint(self, direction: int) -> gdb.Breakpoint | None:
        """Go to where a breakpoint would have stopped, or else to the record's end."""
        history, waiting = self.history(), _breakpoints_by_address()
        for moment, address in history.moments_at(waiting, self.moment, direction):
            self.go_to(moment)
            if breakpoint := next(filter(_is_met, waiting[address]), None):
                return breakpoint
        self.go_to(history.now if direction > 0 else 0)
        return None

    def go_to(self, moment: int) -> None:
        history = self.history()
        if moment == history.now:
            if self.is_in_past:
                assert isinstance(self._selection, tuple)
                self._parked.show(self._selection[1])
                frame_at_level(first_parked_level() if self._selection[1] else 0).select()
            self._filter.enabled = False
            return
        trace = cache(partial(history.trace_at, moment))
        self._overlay = Overlay(self._language, history.thread, gdb.selected_thread(), trace, True)
        self._moment = moment
        self._parked.show(self._overlay)
        frame_at_level(first_parked_level()).select()
        self._show_in_gdb()

    def _show_in_gdb(self) -> None:
        """From the first move on, mark the past in the prompt and in backtraces."""
        if self._session.console.front_end:
            return
        self._filter.enabled = True
        if not self._is_shown_in_gdb:
            self._is_shown_in_gdb = True
            gdb.frame_filters[self._filter.name] = self._filter
            gdb.prompt_hook = partial(self._prompt, gdb.prompt_hook)

    def _prompt(self, users_hook: Any, prompt: str) -> str:
        prompt = prompt.removeprefix(self._prompt_mark)
        self._prompt_mark = f"[{self.distance}] " if self.is_in_past else ""
        return self._prompt_mark + ((users_hook and users_hook(prompt)) or prompt)

    @property
    def distance(self) -> str:
        position = self.position()
        assert position is not None
        return position.distance

    def show_place(self, title: str = "") -> None:
        """Say where and when the selected frame is, as a step does."""
        heading, source = queries.select_frame(gdb.selected_frame().level())
        when = self.distance if self.is_in_past else "now"
        source = excerpt_at(self._session, code_address(gdb.selected_frame())) or source
        self._session.console.write([f"[{when}] {title}{heading}", *source])
        gdb.execute("display")

    def _refuse(self, command: str) -> None:
        if self.is_in_past:
            raise InspectError(f"`{command}` cannot change the past.")

    def _warn_of_present(self) -> None:
        if self.is_in_past and gdb.selected_frame().level() < first_parked_level():
            say("this frame is in the present; those above it are in the past")


def suggest_going_back(session: Session) -> None:
    """Name our own command before one of gdb's reverse commands fails for lack of a record."""
    if gdb.current_recording() or not (queries.is_native() or queries.is_core()):
        return  # A remote target may be able to run backwards.
    for language in map(declaration_named, session.runtimes):
        if language.has_past:
            with contextlib.suppress(InspectError):
                past_of(session, language.name)
                say(f"`{language.prefix} back` steps back through this program's own history")


def _breakpoints_by_address() -> dict[int, list[gdb.Breakpoint]]:
    waiting: dict[int, list[gdb.Breakpoint]] = {}
    for breakpoint in gdb.breakpoints():
        # One with a `stop` method only logs, or else may act on the process.
        is_plain = is_code_breakpoint(breakpoint) and not hasattr(breakpoint, "stop")
        if is_plain and breakpoint.visible and breakpoint.enabled:
            for location in breakpoint.locations:
                if location.enabled:
                    waiting.setdefault(location.address, []).append(breakpoint)
    return waiting


def _is_met(breakpoint: gdb.Breakpoint) -> bool:
    """As when the program runs, a condition that cannot be tested counts as met."""
    try:
        return not breakpoint.condition or bool(gdb.parse_and_eval(breakpoint.condition))
    except gdb.error as error:
        say(f"the condition of breakpoint {breakpoint.number} failed: {error}")
        return True


class _PresentFilter:
    """Has `bt` say what its first frame is, and drop the frame that only ends it."""

    name, priority = "fun-gdb past", 100

    def __init__(self, travel: Travel) -> None:
        self.enabled = False
        self._travel = travel

    def filter(self, frames: Iterator[Any]) -> Iterator[Any]:
        return self._marked(frames) if self._travel.is_in_past else frames

    def _marked(self, frames: Iterator[Any]) -> Iterator[Any]:
        first = first_parked_level()
        for decorated in frames:
            frame = decorated.inferior_frame()
            if frame.level() == 0:
                yield _Present(decorated)
            elif frame.level() >= first and frame.older() is not None:
                yield decorated


class _Present(gdb.FrameDecorator.FrameDecorator):
    def function(self) -> str:
        return _PRESENT

    def _nothing(self) -> None:
        return None

    address = filename = line = frame_args = frame_locals = _nothing

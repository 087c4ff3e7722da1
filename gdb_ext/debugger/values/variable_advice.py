"""Explains a `print`, a `printf` or a condition that gdb gets wrong for want of a value."""

from __future__ import annotations

from collections.abc import Callable

import gdb

from gdb_ext.debugger.expressions.library_names import selected_place
from gdb_ext.debugger.host import queries, settings
from gdb_ext.debugger.host.errors import say
from gdb_ext.debugger.host.hooks import Hooks
from gdb_ext.debugger.host.inferior import breakpoints_hit, code_address, read_memory, variables_of
from gdb_ext.debugger.host.words import is_unevaluated_number
from gdb_ext.debugger.session import Session
from gdb_ext.debugger.values.pretty_printers import PrinterLookup
from gdb_ext.debugger.values.source_variables import is_lost, read_variable, replace_numbers
from gdb_ext.index.schema import Origin
from gdb_ext.languages import declaration_named
from gdb_ext.model.values import Limits
from gdb_ext.render.value import show

_DISPLAY_COMMANDS = ("undisplay", "delete display", "disable display", "enable display")


class VariableAdvice:
    """Prepares advice before a command, and gives it once the command turns out to have failed.

    gdb runs the hook after a command only if the command succeeds, so a failure is seen later.
    """

    def __init__(
        self,
        session: Session,
        hooks: Hooks,
        printers: PrinterLookup,
        is_stepping: Callable[[], bool],
    ) -> None:
        self._is_stepping = is_stepping
        self._session = session
        self._printers = printers
        self._pending = ""
        self._given: set[str] = set()
        self._before_print = (0, 0)  # The length of the history, and the count of values shown.
        hooks.before("print", self._print_starting)
        hooks.after("print", self._print_succeeded)
        hooks.before("printf", self._printf_starting)
        hooks.after("printf", self._succeeded)
        for command in ("break", "tbreak", "condition"):  # A bad location is no error.
            hooks.before(command, self._break_starting)
            hooks.after(command, self._succeeded)
        # The displays are listed when they change, because a command that is run at a stop
        # would run the breakpoint's commands early.
        self._formatted_displays: list[str] = []
        for command in _DISPLAY_COMMANDS:
            hooks.after(command, self._displays_changed)
        hooks.after("display", self._display_added)
        for event in (gdb.events.before_prompt, gdb.events.cont, gdb.events.gdb_exiting):
            event.connect(self._give)
        gdb.events.stop.connect(session.errors.contained(self._stopped))

    def _print_starting(self) -> None:
        self._give()
        self._before_print = gdb.history_count(), self._printers.values_shown
        if not selected_place(self._session):
            return
        frame = gdb.selected_frame()
        for runtime in self._session.runtimes.values():
            if runtime.variables:
                self._pending = runtime.variables.advice(code_address(frame))
        if not self._pending and self._can_evaluate(code_address(frame)):
            self._pending = self._session.notice("own_expression")
        for_thunks = self._session.notice("computed_with_thunk")
        if not self._pending and for_thunks not in self._given:
            unread = filter(_is_unevaluated, variables_of(frame, with_unlisted=False))
            has_thunk = not all(is_lost(self._session, value) for value in unread)
            self._pending = for_thunks if has_thunk else ""

    def _can_evaluate(self, address: int) -> bool:
        place = self._session.program.place(address)
        language = place.image.language if place and place.origin == Origin.SOURCE else None
        return language is not None and declaration_named(language.name).has_evaluator

    def _break_starting(self) -> None:
        self._give()
        self._pending = self._session.notice("own_condition")

    def _print_succeeded(self) -> None:
        self._succeeded()
        history_count, values_shown = self._before_print
        is_raw = gdb.history_count() > history_count and self._printers.values_shown == values_shown
        if is_raw and _is_unevaluated(value := gdb.history(0)):
            say(f"that is not the number, which gdb cannot read; it is {self._shown(value)}")

    def _printf_starting(self) -> None:
        self._give()
        if (place := selected_place(self._session)) and place.image.language:
            name = place.image.language.name
            self._pending = f"`{declaration_named(name).prefix} printf` prints any {name} value"

    def _succeeded(self) -> None:
        self._pending = ""

    def _give(self, event: object = None) -> None:
        if self._pending and self._pending not in self._given:
            say(self._pending)
            self._given.add(self._pending)
        self._pending = ""

    def _shown(self, value: gdb.Value) -> str:
        reading = read_variable(self._session, value, read_memory())
        return show(reading.value, Limits(elements=8, depth=2)) if reading else "a thunk"

    def _stopped(self, event: gdb.StopEvent) -> None:
        def explain(name: str, value: gdb.Value) -> str:
            shown = self._shown(value)
            command = settings.command_to_enable("force")
            cure = "" if is_lost(self._session, value) else f"; with `{command}` it can"
            say(f"the condition cannot read {name}, which is {shown}{cure}")
            return name

        for breakpoint in breakpoints_hit(event):
            condition = breakpoint.condition if breakpoint.is_valid() else None
            if condition and f"${settings.prefix_of('force')}" not in condition:
                replace_numbers(condition, explain)
        if not self._is_stepping():
            self._explain_displays()

    def _displays_changed(self) -> None:
        self._formatted_displays = queries.displayed_with_format()

    def _display_added(self) -> None:
        self._displays_changed()
        self._explain_displays()

    def _explain_displays(self) -> None:
        """In a format such as /x, gdb prints a number without asking our printer."""

        def explain(name: str, value: gdb.Value) -> str:
            say(f"what is displayed for {name} is not the number; it is {self._shown(value)}")
            return name

        for expression in self._formatted_displays:
            replace_numbers(expression, explain)


def _is_unevaluated(value: gdb.Value) -> bool:
    try:
        return is_unevaluated_number(value)
    except gdb.error:  # The value's frame cannot be read.
        return False

"""Makes an editor's conditions and log messages Haskell, in a module that has a scope."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import gdb

from gdb_ext.arch.architecture import Registers
from gdb_ext.debugger.editors import dap_log_points, dap_server, dap_syntax
from gdb_ext.debugger.editors.dap_server import Json
from gdb_ext.debugger.editors.dap_stops import origin_of
from gdb_ext.debugger.extension import Extension
from gdb_ext.debugger.frames.evaluation import Evaluation, GdbFrame
from gdb_ext.debugger.host import queries
from gdb_ext.debugger.host.errors import explain
from gdb_ext.errors import InspectError
from gdb_ext.index.schema import Origin

_NEVER = "0"  # The condition of a rejected breakpoint. gdb's server expects it to stay in being.


@dataclass
class _Condition:
    text: str
    addresses: list[int] | None = None  # Where it was last checked.
    is_haskell: bool = False
    refusal: str = ""


class DapBreakpoints:
    """A breakpoint may come before its program, so its condition is set once it has an address."""

    def __init__(self, extension: Extension, language: str) -> None:
        self._extension = extension
        self._language = language
        self._conditions: dict[int, _Condition] = {}  # By the breakpoint's number.
        self._messages: dict[int, str] = {}
        self._last_hits: dict[tuple[int, int], Registers] = {}  # By log point and OS thread.
        contained = extension.session.errors.contained
        self._update = contained(self._set_condition)
        gdb.events.breakpoint_modified.connect(self._update)
        gdb.events.breakpoint_deleted.connect(self._forget)
        dap_server.around_breakpoints(self._set_breakpoints)
        dap_server.amend_breakpoints(self._amended)
        dap_server.before_log_point(contained(self._log))

    def _forget(self, breakpoint: gdb.Breakpoint) -> None:
        self._conditions.pop(breakpoint.number, None)
        self._messages.pop(breakpoint.number, None)

    def _evaluation(self) -> Evaluation | None:
        is_loaded = self._language in self._extension.session.runtimes
        return self._extension.evaluation(self._language) if is_loaded else None

    # Conditions.

    def _set_breakpoints(self, specs: list[Json], create: Callable[[], list[Json]]) -> list[Json]:
        texts = [(spec.pop("condition", None) or "").strip() for spec in specs]
        descriptions = create()
        breakpoints = {breakpoint.number: breakpoint for breakpoint in gdb.breakpoints()}
        for spec, text, description in zip(specs, texts, descriptions, strict=True):
            if (breakpoint := breakpoints.get(description.get("id", 0))) is None:
                continue
            self._forget(breakpoint)
            if spec.get("logMessage") is not None:
                self._messages[breakpoint.number] = spec["logMessage"]
            with dap_server.without_breakpoint_events():
                if text:
                    self._conditions[breakpoint.number] = _Condition(text)
                    self._update(breakpoint)
                description.clear()
                description.update(dap_server.description_of(breakpoint))
        return descriptions

    def _amended(self, description: Json) -> Json:
        condition = self._conditions.get(description["id"])
        if condition is None or not condition.refusal:
            return description
        return {**description, "verified": False, "reason": "failed", "message": condition.refusal}

    def _set_condition(self, breakpoint: gdb.Breakpoint) -> None:
        condition = self._conditions.get(breakpoint.number)
        if condition is None or condition.is_haskell:
            return
        addresses = [location.address for location in breakpoint.locations if location.enabled]
        if not addresses or addresses == condition.addresses:
            return
        condition.addresses, condition.refusal = addresses, ""
        try:
            self._translate(breakpoint, condition, addresses)
        except (InspectError, gdb.error) as error:
            condition.refusal = explain(error)
            breakpoint.condition = _NEVER

    def _translate(
        self, breakpoint: gdb.Breakpoint, condition: _Condition, addresses: list[int]
    ) -> None:
        evaluation, text = self._evaluation(), condition.text
        frames = _with_scopes(evaluation, addresses) if evaluation else []
        if evaluation is None or not frames:
            breakpoint.condition = text
            return
        try:
            checked = evaluation.checked_condition([frame.address for frame in frames], text)
        except InspectError as error:
            if not dap_syntax.is_for_gdb(evaluation, frames[0], text, error):
                raise
            try:
                breakpoint.condition = text
            except gdb.error:
                raise error from None
        else:
            condition.is_haskell = True
            breakpoint.condition = checked

    # Log messages.

    def _log(self, breakpoint: gdb.Breakpoint) -> bool:
        """Write a log point's message, and return whether that was ours to do."""
        message = self._messages.get(breakpoint.number)
        if message is None or not self._extension.is_active:
            return False
        if origin_of(self._extension.session.program, gdb.newest_frame()) == Origin.FOREIGN:
            return False
        if not self._is_false_hit(breakpoint):
            dap_log_points.log(breakpoint, message, self._evaluation())
        return True

    def _is_false_hit(self, breakpoint: gdb.Breakpoint) -> bool:
        """As in `FalseHits`, the return from a timer's signal handler looks like another hit."""
        key = breakpoint.number, gdb.selected_thread().global_num
        registers = self._extension.session.registers()
        is_same = self._last_hits.get(key, registers) == registers
        self._last_hits[key] = registers
        return is_same and queries.may_be_back_from_signal_handler()


def _with_scopes(evaluation: Evaluation, addresses: list[int]) -> list[GdbFrame]:
    runtime = evaluation.session.runtime(evaluation.language)
    scoped = (address for address in addresses if evaluation.evaluator.has_scope(runtime, address))
    return [GdbFrame(evaluation, address, None) for address in scoped]

"""Owns all the state that the extension keeps in gdb, and connects it to gdb's events."""

from __future__ import annotations

from functools import cached_property, partial
from typing import TYPE_CHECKING

import gdb
import gdb.printing
import gdb.types
import gdb.unwinder

from gdb_ext.binary.elf import Elf
from gdb_ext.debugger.catching.condition import caught_by
from gdb_ext.debugger.expressions.assignments import Assignments
from gdb_ext.debugger.expressions.conditions import Conditions
from gdb_ext.debugger.expressions.convenience import keep_assignable
from gdb_ext.debugger.expressions.dprintf import Dprintfs
from gdb_ext.debugger.expressions.watchpoints import Watchpoints
from gdb_ext.debugger.frames import frame_search
from gdb_ext.debugger.frames.current_thread import CurrentThread
from gdb_ext.debugger.frames.parked_thread import ParkedThread
from gdb_ext.debugger.frames.stack_at_exit import StackAtExit
from gdb_ext.debugger.frames.unwinder import StackUnwinder
from gdb_ext.debugger.host import python_path, queries, settings
from gdb_ext.debugger.host.errors import Errors, say
from gdb_ext.debugger.host.hooks import Hooks
from gdb_ext.debugger.host.inferior import avoid_displaced_stepping
from gdb_ext.debugger.host.version import MISSES_REBUILDS, ORDERS_BLOCKS_BY_START
from gdb_ext.debugger.host.words import byte_array
from gdb_ext.debugger.scheduler_notice import SchedulerNotice
from gdb_ext.debugger.session import Session
from gdb_ext.debugger.symbols.breakpoints import BreakpointKeeper
from gdb_ext.debugger.symbols.false_hits import FalseHits
from gdb_ext.debugger.symbols.handover import Handover
from gdb_ext.debugger.symbols.library_debug_files import debug_directories
from gdb_ext.debugger.symbols.pausing import PausedBreakpoints
from gdb_ext.debugger.symbols.rebuilds import Rebuilds
from gdb_ext.debugger.symbols.separate_debug_file import SeparateDebugFiles
from gdb_ext.debugger.values.forced_conditions import ForcedConditions
from gdb_ext.debugger.values.pretty_printers import PrinterLookup, decoded
from gdb_ext.debugger.values.source_variables import is_lost
from gdb_ext.debugger.values.type_names import TypeNames
from gdb_ext.debugger.values.variable_advice import VariableAdvice
from gdb_ext.index.source_files import SourceSearch
from gdb_ext.index_loader import load_whole_index
from gdb_ext.languages import DECLARATIONS
from gdb_ext.model.image import Image
from gdb_ext.model.language import Finding, Language

if TYPE_CHECKING:
    from gdb_ext.debugger.building.builds import Builds
    from gdb_ext.debugger.catching.catchpoints import Catchpoints
    from gdb_ext.debugger.frames.evaluation import Evaluation
    from gdb_ext.debugger.history.features import PastFeatures
    from gdb_ext.debugger.stepping.controller import StepController
    from gdb_ext.debugger.watching.watches import Watches
    from gdb_ext.model.exceptions import Raise

_STEPPING_COMMANDS = ("step", "next", "finish", "until", "advance")
_REVERSE_COMMANDS = ("reverse-step", "reverse-next", "reverse-finish", "reverse-continue")


class Extension:
    """The extension's state, made for the first supported file or the first of our commands.

    Until `adopt` is given a file, the extension changes nothing in how gdb behaves.
    """

    def __init__(self, errors: Errors) -> None:
        self.session = Session(errors)
        self.parked = ParkedThread()
        self.current_thread = CurrentThread(self.session, self.parked)
        self.is_active = False
        self._handover = Handover()
        self._stepping: StepController | None = None
        self._catchpoints: dict[str, Catchpoints] = {}
        self._evaluations: dict[str, Evaluation] = {}
        self._watches: dict[str, Watches] = {}
        self._pasts: dict[str, PastFeatures] = {}
        self._stacks_at_exit: dict[str, StackAtExit] = {}
        self._said: set[tuple[str, str]] = set()

    @property
    def stepping(self) -> StepController:
        """The step controller. It is made on the first step, so that gdb starts without it."""
        if self._stepping is None:
            from gdb_ext.debugger.stepping.controller import StepController

            self._stepping = StepController(self.session, self.parked, self._hooks)
        return self._stepping

    @cached_property
    def builds(self) -> Builds:
        from gdb_ext.debugger.building.builds import Builds

        return Builds(self.session, self._is_stepping)

    def catchpoints(self, language: str) -> Catchpoints:
        from gdb_ext.debugger.catching.catchpoints import Catchpoints

        if language not in self._catchpoints:
            self._catchpoints[language] = Catchpoints(self.session, self.parked, language)
        return self._catchpoints[language]

    def evaluation(self, language: str) -> Evaluation:
        if language not in self._evaluations:
            from gdb_ext.debugger.frames.evaluation import Evaluation

            self._evaluations[language] = Evaluation(self.session, self.current_thread, language)
        return self._evaluations[language]

    def watches(self, language: str) -> Watches:
        if language not in self._watches:
            from gdb_ext.debugger.watching.watches import Watches

            self._watches[language] = Watches(self.session, self.current_thread, language)
        return self._watches[language]

    def past(self, language: str) -> PastFeatures:
        if language not in self._pasts:
            from gdb_ext.debugger.history.features import PastFeatures

            evaluation = partial(self.evaluation, language)
            self._pasts[language] = PastFeatures(
                self.session, self.parked, self._hooks, evaluation, language
            )
        return self._pasts[language]

    def _follow_history_length(self) -> None:
        for language in DECLARATIONS:
            if language.has_past and settings.was_set("history-length"):
                self.past(language.name).recording.update()

    def raise_to_report(self) -> Raise | None:
        """Return the raise that gdb is stopping for, if a catchpoint caused the stop."""
        for catchpoints in self._catchpoints.values():
            if catchpoints.to_report:
                return catchpoints.to_report
        return None

    def adopt(self, objfile: gdb.Objfile, elf: Elf, language: Language) -> None:
        """Index a file that gdb has loaded, and give gdb its names."""
        elf.architecture()  # Raises if the processor is not supported.
        if not self.is_active:
            self._activate()
        image = Image(elf, debug_directories(), self._debug_files.path_for(objfile))
        image.search = SourceSearch(queries.source_directories(), queries.path_substitutions())
        image.orders_by_start = ORDERS_BLOCKS_BY_START
        index = load_whole_index(image, language, say, may_delegate=True)
        self.session.add_image(objfile, image)
        findings = language.findings(image)
        try:
            if self._debug_files.arrange(objfile, image, language):
                self._paused.pause()
                self._handover.hand_over(objfile, image)
        finally:
            self._paused.resume()
        if self._rebuilds:
            self._rebuilds.note(objfile)
        location = language.teardown_location
        if location and location in index.facts["symbols"] and location not in self._stacks_at_exit:
            self._stacks_at_exit[location] = StackAtExit(self.session, language.name, location)
        self.dprintfs.update()
        self._follow_history_length()
        self._say_once(image, findings)

    def _activate(self) -> None:
        """Connect every part to gdb. The order matters: handlers run as they were connected."""
        self.is_active = True
        session = self.session
        python_path.make_importable()
        session.console.widen_ascii()
        avoid_displaced_stepping()
        byte_array()  # The first call runs a command, so it must not come from a printer.
        unwinder = StackUnwinder(session, self._handover, self.parked)
        gdb.unwinder.register_unwinder(None, unwinder, replace=True)
        # A step reads its count from gdb's log of expressions, so this handler must run before
        # those that parse any: see `Takeover.note_resume`.
        gdb.events.cont.connect(session.errors.contained(self._resumed))
        keep_assignable(session, self._hooks, partial(is_lost, session))
        session.kept.follow_runs()
        printers = PrinterLookup(session, Assignments(session, self._hooks))
        gdb.printing.register_pretty_printer(None, printers, replace=True)
        gdb.types.register_type_printer(None, TypeNames())
        self._breakpoints = BreakpointKeeper(session, self._handover)
        self._paused = PausedBreakpoints(session.errors)
        self._false_hits = FalseHits(session.errors, session.registers)
        self._scheduler_notice = SchedulerNotice(session, self._is_stepping)
        self._debug_files = SeparateDebugFiles(
            session, self._hooks, self._paused, self._is_stepping
        )
        self._rebuilds = Rebuilds(session.errors, self._hooks) if MISSES_REBUILDS else None
        self._variable_advice = VariableAdvice(session, self._hooks, printers, self._is_stepping)
        # `Conditions` must see a condition before `ForcedConditions` wraps it.
        self._conditions = Conditions(session)
        self._forced_conditions = ForcedConditions(session)
        self._watchpoints = Watchpoints(session, self._hooks, partial(decoded, session))
        self.dprintfs = Dprintfs(session, self._hooks)
        frame_search.register(session)
        settings.listeners.append(session.errors.contained(self._follow_history_length))
        gdb.events.stop.connect(session.errors.contained(self._stopped))
        for command in ("print", "printf", "output"):
            self._hooks.before(command, session.errors.contained(self.current_thread.update))
        for command in ("backtrace", "frame", "up"):  # A script never reaches `before_prompt`.
            self._hooks.before(command, unwinder.mend_interrupted)
        gdb.events.breakpoint_modified.connect(session.errors.contained(self._notice_catchpoint))
        for command in _STEPPING_COMMANDS:
            self._hooks.before(command, partial(self._before_step, command))
            self._hooks.after(command, lambda: self.stepping.after())
        for command in _REVERSE_COMMANDS:
            self._hooks.before(command, session.errors.contained(self._before_reversing))

    @cached_property
    def _hooks(self) -> Hooks:
        return Hooks()

    def _notice_catchpoint(self, breakpoint: gdb.Breakpoint) -> None:
        """Adopt the first catchpoint or trace of a language, if it comes from a saved file."""
        prefix, _ = caught_by(breakpoint) or ("", "")
        for language in DECLARATIONS:
            if language.prefix == prefix and language.name not in self._catchpoints:
                self.catchpoints(language.name).adopt(breakpoint)
            condition = breakpoint.condition if breakpoint.is_valid() else None
            if language.has_past and condition:
                if condition.startswith(f"${language.prefix}_trace("):
                    self.past(language.name).traces.breakpoints.adopt(breakpoint)
                elif condition.startswith(f"${language.prefix}_nan("):
                    self.past(language.name).nans.breakpoints.adopt(breakpoint)

    def _before_step(self, command: str) -> None:
        self.parked.leave_past()
        self.stepping.before(command)

    def _before_reversing(self) -> None:
        from gdb_ext.debugger.history.travel import suggest_going_back

        suggest_going_back(self.session)

    def _stopped(self, event: gdb.StopEvent) -> None:
        if not self._is_stepping():  # A step stays in its thread.
            self.current_thread.update()

    def _resumed(self, event: object) -> None:
        if self._stepping is not None:
            self._stepping.note_resume()

    def _is_stepping(self) -> bool:
        return self._stepping is not None and self._stepping.steps.is_stepping

    def _say_once(self, image: Image, findings: list[Finding]) -> None:
        for finding in findings:
            text = f"{finding.text}; {finding.advice}" if finding.advice else finding.text
            if finding.on_load and (image.cache_name, text) not in self._said:
                self._said.add((image.cache_name, text))
                say(f"{image.name}: {text}")

"""Makes plain `step`, `next`, `finish`, `until` and `advance` work in a language's frame.

gdb's own command runs for one instruction, and we complete the step afterwards. In a C frame gdb's
command is left alone, unless it returns into the language's code.
"""

from __future__ import annotations

from collections.abc import Callable

import gdb

from gdb_ext.debugger.frames.parked_thread import ParkedThread
from gdb_ext.debugger.host import queries
from gdb_ext.debugger.host.hooks import Hooks
from gdb_ext.debugger.host.inferior import is_live
from gdb_ext.debugger.session import Session
from gdb_ext.debugger.stepping.stepper import Stepper
from gdb_ext.debugger.stepping.steps import Steps
from gdb_ext.debugger.stepping.takeover import ReturnFromC, Takeover
from gdb_ext.debugger.symbols.breakpoints import line_starts_among
from gdb_ext.model.stepping import Mode


class StepController:
    """Joins gdb's stepping commands to ours. The controller is in one of three states:

    - idle;
    - starting: from the hook before gdb's command to the one after it, `_starting` is set;
    - running: if the program runs in the background, `_when_stopped` says how to go on.
    """

    def __init__(self, session: Session, parked: ParkedThread, hooks: Hooks) -> None:
        self.steps = Steps(session, parked)
        self._session = session
        self._starting: Takeover | ReturnFromC | None = None
        self._when_stopped: list[Callable[[], None]] = []
        self._resume_command = hooks.command_for("resume", self._resume)
        gdb.events.before_prompt.connect(session.errors.contained(self._abandon))
        gdb.events.stop.connect(self._stopped)
        gdb.events.exited.connect(self._stopped)
        # gdb 13 crashes as it exits if an event is pending, as one for the killed program would be.
        gdb.events.gdb_exiting.connect(lambda event: self._when_stopped.clear())

    def before(self, command: str) -> None:
        """Prepare to take over from a stepping command that gdb is about to run."""
        self._abandon()
        mode, steps = Mode(command), self.steps
        if not (is_live() and self._session.runtimes) or queries.runs_in_reverse():
            return
        if start := steps.start_for(mode):
            step = start.plan(mode)
            if mode not in (Mode.UNTIL, Mode.ADVANCE) or step.seek:
                self._starting = Takeover(steps, start.language, mode, step, self._resume_command)
        elif mode in (Mode.STEP, Mode.NEXT) and (caller := gdb.newest_frame().older()):
            if self._session.program.place(caller.pc()) and steps.start_at(caller):
                self._starting = ReturnFromC(steps, mode, caller.pc(), self._resume_command)

    def note_resume(self) -> None:
        if isinstance(self._starting, Takeover):
            self._starting.note_resume()

    def after(self) -> None:
        """Complete the step that gdb's command has begun, at once or when the program stops."""
        started, thread = self._end_start(), gdb.selected_thread()
        if started and thread is not None and thread.is_running():
            # At a prompt, gdb runs this hook as soon as it has resumed the program.
            in_background = bool(self._session.console.front_end)
            self._when_stopped.append(lambda: self._complete(started, in_background))
        elif started:
            self._complete(started, in_background=False)

    def _end_start(self) -> Takeover | ReturnFromC | None:
        started, self._starting = self._starting, None
        if isinstance(started, Takeover):
            started.stop_logging()
        return started

    def _abandon(self, event: object = None) -> None:
        """Clean up after a gdb command that failed, since gdb then skips the hook after it."""
        started = self._end_start()
        if isinstance(started, Takeover):
            started.stop_listening()
            started.stepper.close()
        elif started:
            started.traps.close()

    def _complete(self, started: Takeover | ReturnFromC, in_background: bool) -> None:
        if isinstance(started, Takeover):
            self._complete_takeover(started, in_background)
            return
        started.traps.close()
        try:
            if started.has_returned:
                start = self.steps.start_for(started.mode) if in_background else None
                if start:
                    self._run_in_background(self.steps.begin(start.plan(started.mode)))
                else:
                    self.steps.take(started.mode, 1)
        finally:
            self.steps.keeper.editor.report_stop()

    def _complete_takeover(self, takeover: Takeover, in_background: bool) -> None:
        stepper = takeover.stepper
        try:
            takeover.stop_listening()
            stepper.note_stop()
            count = takeover.count()
            if takeover.goals and stepper.step.seek:
                stepper.arrival = None
                stepper.step.seek(line_starts_among(self._session.program, takeover.goals))
        except BaseException:
            stepper.close()
            raise
        if in_background:
            self._run_in_background(stepper)
        else:
            self.steps.take(takeover.mode, max(count, 1), stepper, takeover.function)

    def _run_in_background(self, stepper: Stepper) -> None:
        """Resume without waiting, for a front end that stays responsive while the program runs."""
        if stepper.is_over:
            stepper.close()
            self.steps.keeper.stop_hook.catch_up()
            if stepper.arrival and not stepper.was_interrupted:
                self.steps.show_arrival(stepper.arrival, names_frame=True)
            return

        def stopped() -> None:
            stepper.note_stop()
            self._run_in_background(stepper)

        stepper.arm()
        self._when_stopped.append(stopped)
        gdb.execute("continue &")

    def _resume(self) -> None:
        """Continue the step that was waiting for the program to stop or end."""
        if self._when_stopped and (is_live() or not gdb.selected_inferior().pid):
            self._when_stopped.pop()()

    def _stopped(self, event: object) -> None:
        if self._when_stopped:
            gdb.post_event(self._session.errors.contained(self._resume))

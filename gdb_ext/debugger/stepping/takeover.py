"""Makes plain `step`, `next`, `finish`, `until` and `advance` work in a language's frame.

gdb's own command is let run for one instruction, and the step is completed after it. In a C frame
gdb's command is left alone, unless it returns into the language's code.
"""

from __future__ import annotations

import contextlib
import io
import re
from collections.abc import Callable

import gdb

from gdb_ext.debugger import session
from gdb_ext.debugger.commands.table import HOOK_COMMAND
from gdb_ext.debugger.host import capture, console, editor_events
from gdb_ext.debugger.host.errors import contained
from gdb_ext.debugger.host.queries import output_of
from gdb_ext.debugger.stepping.stepper import Stepper
from gdb_ext.debugger.stepping.steps import (
    current_function,
    origin_for,
    origin_of,
    show_arrival,
    take_steps,
)
from gdb_ext.debugger.stepping.traps import Traps
from gdb_ext.debugger.symbols.breakpoints import line_starts_among
from gdb_ext.errors import InspectError
from gdb_ext.model.stepping import Mode, SeeksGoals

_RESUME = f"{HOOK_COMMAND} resume"
_BRANCH = re.compile(r"(?:(?:bnd|notrack) +)?(j\w+|call\w*|ret\w*) *(\*?)(\S*)")
_MEMORY_OPERAND = re.compile(r"(-?0x[0-9a-f]+)?\((?:%(\w+))?(?:,%(\w+),(\d))?\)")
_DUMPED_COUNT = re.compile(
    r"Operation: (?:OP_LONG\s+Type: .*\s+Constant: (\w+)|OP_INTERNALVAR\s+Internalvar: (\$\w+))"
)
_UNTIL_BREAKPOINT = re.compile(r"^-?\d+ +until +\w+ +y +(0x[0-9a-f]+)", re.MULTILINE)


class _Takeover:
    """From the hook before gdb's command to the one after it."""

    def __init__(self, mode: Mode, stepper: Stepper) -> None:
        self.mode = mode
        self.stepper = stepper
        self.function = current_function()
        self.goals: set[int] = set()
        self._cleanups = contextlib.ExitStack()
        self._dump = io.StringIO()
        self._listeners: Traps | None = None
        successors = _successors(gdb.newest_frame())
        stepper.stop_after_one_instruction(successors, _RESUME)
        if mode in (Mode.STEP, Mode.NEXT) and not console.has_front_end():
            self._overhear_count()
        elif mode in (Mode.UNTIL, Mode.ADVANCE):
            self._overhear_goals(successors)

    def _overhear_count(self) -> None:
        """A hook is not told the command's argument, but gdb can log what it parses."""
        self._cleanups.enter_context(capture.debug_output(self._dump))
        self._cleanups.enter_context(gdb.with_parameter("debug expression", 1))

    def _overhear_goals(self, successors: frozenset[int]) -> None:
        """Nor is it told the location, but gdb has breakpoints there while its command runs."""
        caller = gdb.selected_frame().older()
        return_address = caller.pc() if caller else 0

        def listen(watched: bool) -> bool:
            listing = output_of("maintenance info breakpoints")
            addresses = [int(address, 16) for address in _UNTIL_BREAKPOINT.findall(listing)]
            with contextlib.suppress(ValueError):
                addresses.remove(return_address)
            self.goals = set(addresses)
            return False

        self._listeners = Traps(listen)
        self._listeners.set_addresses(successors)

    def stop_logging(self) -> None:
        self._cleanups.close()

    def stop_listening(self) -> None:
        """Not before the program has stopped, which at a prompt is later than the hook."""
        if self._listeners:
            self._listeners.clear()

    def count(self) -> int:
        dump = self._dump.getvalue()
        if "Operation: " not in dump:
            return 1
        given = _DUMPED_COUNT.match(dump, dump.index("Operation: "))
        if given is None:
            advice = f"`hs {self.mode.value}` takes any expression"
            raise InspectError(f"The count must be a number or a variable; {advice}.")
        return int(gdb.parse_and_eval(given[1] or given[2]))


class _ReturnFromC:
    """gdb's own step, cut short if it returns into a language's code, where it would get lost."""

    def __init__(self, address: int) -> None:
        self.has_returned = False
        self._thread = gdb.selected_thread()
        self._sp = int(gdb.newest_frame().read_register("rsp"))
        self.traps = Traps(self._decide)
        self.traps.set_addresses(frozenset([address]))
        self.traps.then(_RESUME)

    def _decide(self, watched: bool) -> bool:
        is_outer = int(gdb.newest_frame().read_register("rsp")) > self._sp
        self.has_returned = is_outer and gdb.selected_thread() == self._thread
        return self.has_returned


_pending: _Takeover | _ReturnFromC | None = None
_when_stopped: list[Callable[[], None]] = []


def before(command: str) -> None:
    global _pending
    _abandon()
    mode = Mode(command)
    if (
        not session.is_live()
        or not session.loaded().runtimes
        or gdb.parameter("exec-direction") != "forward"
    ):
        return
    if origin := origin_for(mode):
        if mode in (Mode.UNTIL, Mode.ADVANCE) and not _seeks_goals(origin.begin(Mode.NEXT)):
            return
        _pending = _Takeover(mode, origin.begin(mode))
    elif mode in (Mode.STEP, Mode.NEXT) and (caller := gdb.newest_frame().older()):
        if session.loaded().program.place(caller.pc()) and origin_of(caller):
            _pending = _ReturnFromC(caller.pc())


def _seeks_goals(stepper: Stepper) -> bool:
    stepper.close()
    return isinstance(stepper.step, SeeksGoals)


def _take_pending() -> _Takeover | _ReturnFromC | None:
    global _pending
    pending, _pending = _pending, None
    if isinstance(pending, _Takeover):
        pending.stop_logging()
    return pending


def _abandon(event: object = None) -> None:
    """If gdb's command fails, the hook after it is not run."""
    pending = _take_pending()
    if isinstance(pending, _Takeover):
        pending.stop_listening()
        pending.stepper.close()
    elif pending:
        pending.traps.clear()


def after(command: str) -> None:
    pending, thread = _take_pending(), gdb.selected_thread()
    if pending and thread is not None and thread.is_running():
        # At a prompt, gdb runs this hook as soon as the program has been resumed.
        _when_stopped.append(lambda: _complete(pending, command, console.has_front_end()))
    elif pending:
        _complete(pending, command, in_background=False)


def _complete(pending: _Takeover | _ReturnFromC, command: str, in_background: bool) -> None:
    if isinstance(pending, _ReturnFromC):
        pending.traps.clear()
        try:
            origin = origin_for(Mode(command)) if pending.has_returned and in_background else None
            if origin:
                _run_in_background(origin.begin(Mode(command)))
            elif pending.has_returned:
                take_steps(Mode(command), 1)
        finally:
            editor_events.report_stop()
    else:
        stepper = pending.stepper
        try:
            pending.stop_listening()
            stepper.note_stop()
            count = pending.count()
            if pending.goals and isinstance(stepper.step, SeeksGoals):
                stepper.arrival = None
                stepper.step.seek(line_starts_among(pending.goals))
        except BaseException:
            stepper.close()
            raise
        if in_background:
            _run_in_background(stepper)
        else:
            take_steps(pending.mode, max(count, 1), stepper, pending.function)


def _run_in_background(stepper: Stepper) -> None:
    """For `next &`, and front ends that stay responsive while the program runs."""
    if stepper.is_over:
        stepper.close()
        if stepper.arrival and not stepper.was_interrupted:
            show_arrival(stepper.arrival, names_frame=True)
        return

    def stopped() -> None:
        stepper.note_stop()
        _run_in_background(stepper)

    stepper.arm()
    _when_stopped.append(stopped)
    gdb.execute("continue &")


def resume() -> None:
    """Go on with what waited for a stop."""
    if _when_stopped and (session.is_live() or not gdb.selected_inferior().pid):
        _when_stopped.pop()()


def _stopped(event: object) -> None:
    if _when_stopped:
        gdb.post_event(contained(resume))


def _successors(frame: gdb.Frame) -> frozenset[int]:
    """Where the instruction at the frame's pc can lead."""
    with gdb.with_parameter("disassembly-flavor", "att"):
        (instruction,) = frame.architecture().disassemble(frame.pc())
    following = frame.pc() + instruction["length"]
    branch = _BRANCH.match(instruction["asm"])
    if branch is None:
        return frozenset([following])
    mnemonic, is_indirect, operand = branch.groups()

    def register(name: str | None) -> int:
        return following if name == "rip" else int(frame.read_register(name)) if name else 0

    if mnemonic.startswith("ret"):
        target = session.memory().word(register("rsp"))
    elif not is_indirect:
        target = int(operand, 16)
    elif memory := _MEMORY_OPERAND.fullmatch(operand):
        displacement, base, index, scale = memory.groups()
        address = int(displacement or "0", 16) + register(base) + register(index) * int(scale or 1)
        target = session.memory().word(address % (1 << 64))
    else:
        target = register(operand.lstrip("%"))
    # What follows a jump may be an info table, which a breakpoint would corrupt.
    is_conditional = mnemonic.startswith("j") and not mnemonic.startswith("jmp")
    return frozenset([target, following] if is_conditional else [target])


gdb.events.before_prompt.connect(_abandon)
gdb.events.stop.connect(_stopped)
gdb.events.exited.connect(_stopped)
# gdb 13 crashes as it exits if an event is still pending, as one for the killed program would be.
gdb.events.gdb_exiting.connect(lambda event: _when_stopped.clear())

"""What is arranged before gdb's own stepping command runs, so that we can take over from it."""

from __future__ import annotations

import contextlib
import io

import gdb

from gdb_ext.arch.architecture import Architecture
from gdb_ext.debugger.host import capture, queries
from gdb_ext.debugger.host.inferior import read_memory, read_registers
from gdb_ext.debugger.stepping.steps import Steps, current_function
from gdb_ext.debugger.stepping.traps import Traps
from gdb_ext.errors import InspectError
from gdb_ext.languages import declaration_named
from gdb_ext.model.stepping import Mode, Step


class Takeover:
    """Lets gdb's command run for one instruction, and learns what its argument was.

    `resume` is the gdb command that completes the step once that instruction has run.
    """

    def __init__(self, steps: Steps, language: str, mode: Mode, step: Step, resume: str) -> None:
        frame = gdb.newest_frame()
        successors = _successors(steps.session.program.arch, frame)
        self.mode = mode
        self.function = current_function()
        self.goals: set[int] = set()
        self.stepper = steps.begin(step)
        self._prefix = declaration_named(language).prefix
        self._logging = contextlib.ExitStack()
        self._log = io.StringIO()
        self._listeners = Traps(steps.keeper, self._note_goals)
        self._return_address = 0
        with contextlib.ExitStack() as on_failure:  # Arming may take long enough for a Ctrl-C.
            on_failure.callback(self.stepper.close)
            on_failure.callback(self._listeners.close)
            self.stepper.stop_after_one_instruction(successors, resume)
            on_failure.pop_all()
        # A hook is not told the command's argument. But gdb can log the count as it parses it, and
        # it has breakpoints at the location while its command runs.
        if mode in (Mode.STEP, Mode.NEXT) and not steps.session.console.front_end:
            self._logging.enter_context(capture.parsed_expressions(self._log))
        elif mode in (Mode.UNTIL, Mode.ADVANCE):
            caller = gdb.selected_frame().older()
            self._return_address = caller.pc() if caller else 0
            self._listeners.set_addresses(successors)

    def _note_goals(self, watched: bool) -> bool:
        addresses = queries.until_addresses()
        if self._return_address in addresses:  # gdb stops there too, but it is not a goal.
            addresses.remove(self._return_address)
        self.goals = set(addresses)
        return False

    def note_resume(self) -> None:
        """Log the default count of one: after the user's, and before what other handlers parse."""
        if gdb.parameter("debug expression"):
            gdb.parse_and_eval("1")

    def stop_logging(self) -> None:
        self._logging.close()

    def stop_listening(self) -> None:
        """Stop looking for the goals of `until` or `advance`.

        Call this only once the program has stopped, which at a prompt is later than the hook.
        """
        self._listeners.close()

    def count(self) -> int:
        """Return how many steps the user asked for."""
        count = queries.parsed_count(self._log.getvalue())
        if count is None:
            advice = f"`{self._prefix} {self.mode.value}` takes any expression"
            raise InspectError(f"The count must be a number or a variable; {advice}.")
        return count


class ReturnFromC:
    """Cuts gdb's own step short if it returns into a language's code, where gdb would get lost."""

    def __init__(self, steps: Steps, mode: Mode, address: int, resume: str) -> None:
        self.mode = mode
        self.has_returned = False
        self._thread = gdb.selected_thread()
        self._sp_name = steps.session.program.arch.sp
        self._first_sp = self._sp()
        self.traps = Traps(steps.keeper, self._decide)
        self.traps.set_addresses(frozenset([address]))
        self.traps.then(resume)

    def _sp(self) -> int:
        return int(gdb.newest_frame().read_register(self._sp_name))

    def _decide(self, watched: bool) -> bool:
        self.has_returned = self._sp() > self._first_sp and gdb.selected_thread() == self._thread
        return self.has_returned


def _successors(arch: Architecture, frame: gdb.Frame) -> frozenset[int]:
    """Return where the instruction at a frame's pc can lead."""
    (instruction,) = frame.architecture().disassemble(frame.pc())
    memory = read_memory()
    code = memory.read(frame.pc(), instruction["length"])
    return arch.successors(code, read_registers(frame, arch.general), memory.word)

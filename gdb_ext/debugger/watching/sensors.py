"""Hardware watchpoints that the user does not see, whose addresses change as the program runs.

gdb's breakpoints may not be altered while it considers a stop. But it evaluates each watchpoint's
expression again before it resumes, and watches whatever that reads. So the addresses are kept in
convenience variables. gdb gives one register to all the watchpoints on one address.

Nothing in such an expression may look at a frame, which even an assignment does. gdb would take the
frame's registers for parts of the expression, and fall back on single steps.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import count

import gdb

from gdb_ext.errors import InspectError


def variable_of(number: int) -> str:
    return f"_watch{number}"


class _Function(gdb.Function):
    """Used by fun-gdb's watchpoints."""

    def __init__(self, name: str, call: Callable[[], int]) -> None:
        super().__init__(name)
        self._call = call

    def invoke(self, *arguments: gdb.Value) -> int:
        return self._call()


class _Sensor(gdb.Breakpoint):
    def __init__(self, numbers: Sequence[int], call: str, triggered: Callable[[], object]) -> None:
        self._triggered = triggered
        reads = " + ".join(f"*${variable_of(number)}" for number in numbers)
        with gdb.with_parameter("language", "c"):
            super().__init__(f"${call}() + ({reads}) * 0", gdb.BP_WATCHPOINT, internal=True)

    def stop(self) -> bool:
        self._triggered()
        return False


class Sensors:
    """Calls `written` with the address of each store, and `aim` as gdb is about to resume.

    gdb takes watchpoints in the order in which they were made, and these come before the user's:

    1. One that is disabled, so that gdb evaluates it only when it evaluates them all. Addresses
       must change only then, or gdb would need registers for old and new ones at once.
    2. One for each register, which tells the address.
    3. One on all the addresses, which acts once however many of those have triggered.
    """

    def __init__(
        self, size: int, idle: int, written: Callable[[int], object], aim: Callable[[], object]
    ) -> None:
        self.size = size
        self._idle = idle  # An address that is never written.
        self._aim = aim
        self._pointer = gdb.selected_inferior().architecture().integer_type(64).pointer()
        self._pointed: dict[str, int] = {}
        self._address = 0
        self.watch([])
        # gdb ignores a store that leaves an expression's value as it was.
        _Function("_watch_count", count().__next__)
        _Function("_watch_aim", self._resuming)
        self._first = _Sensor([0], "_watch_aim", lambda: None)
        self._first.enabled = False
        self._sensors = [_Sensor([n], "_watch_count", partial(self._note, n)) for n in range(size)]
        self._sensors.append(_Sensor(range(size), "_watch_count", lambda: written(self._address)))
        if self._sensors[0].type != gdb.BP_HARDWARE_WATCHPOINT:
            self.delete()
            raise InspectError("That needs hardware watchpoints, which gdb cannot use here.")

    def _resuming(self) -> int:
        self._aim()
        return 0

    def _note(self, number: int) -> None:
        self._address = self._pointed[variable_of(number)]

    def point(self, variable: str, address: int) -> None:
        """Make a convenience variable point to a word or, given zero, to the first watched one."""
        address = address or self._pointed[variable_of(0)]
        if self._pointed.get(variable) != address:
            self._pointed[variable] = address
            gdb.set_convenience_variable(variable, gdb.Value(address).cast(self._pointer))

    def watch(self, addresses: Sequence[int]) -> None:
        """Watch these words. A spare sensor repeats the last."""
        spare = addresses[-1] if addresses else self._idle
        for number in range(self.size):
            self.point(variable_of(number), addresses[number] if number < len(addresses) else spare)

    def enable(self, is_on: bool) -> None:
        for sensor in self._sensors:
            if sensor.is_valid() and sensor.enabled != is_on:
                sensor.enabled = is_on

    def delete(self) -> None:
        for sensor in (self._first, *self._sensors):
            if sensor.is_valid():
                sensor.delete()

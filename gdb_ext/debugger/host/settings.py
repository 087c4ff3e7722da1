"""The `set hs ...` parameters."""

from collections.abc import Callable

import gdb

from gdb_ext.debugger.host.registration import Prefix

_SWITCHES = {
    "captured-values": (
        False,
        "whether functions and thunks are printed with the values that they captured",
        '"hs print -captured" does the same for one value.',
    ),
    "force": (
        False,
        "whether printing, conditions, catchpoints and editors evaluate thunks",
        'They then work as "hs force" does. The arguments in a frame\'s heading are left alone.',
    ),
    "runtime-frames": (
        False,
        "whether backtraces show the runtime's own frames",
        "These are update, apply and underflow frames, each thread's outermost handler,\n"
        "and the scheduler's C functions.",
    ),
    "step-libraries": (
        False,
        "whether steps enter libraries that were built with debug data",
        "A library is a package that came with the compiler, or that the build tool fetched.",
    ),
}


_NUMBERS = {
    "force-memory": (
        1024,
        "the MiB that evaluating the thunks of one value may take",
        "Nothing is collected. A thunk may take half of what is left. Stacks get a quarter more.",
    ),
    "force-seconds": (
        2,
        "the processor time that evaluating one thunk may take",
        "After a thunk has run out, the next of the same value gets half as much.",
    ),
}
listeners: list[Callable[[], object]] = []  # They hear of every change.


class _Setting(gdb.Parameter):
    def __init__(self, name: str, default: int, summary: str, details: str) -> None:
        self.set_doc, self.show_doc, self.__doc__ = f"Set {summary}.", f"Show {summary}.", details
        self._name, self._summary = name, summary
        kind = gdb.PARAM_BOOLEAN if isinstance(default, bool) else gdb.PARAM_ZUINTEGER
        super().__init__(f"hs {name}", gdb.COMMAND_STACK, kind)
        self.value = default

    def get_set_string(self) -> str:
        if self._name == "runtime-frames":
            gdb.invalidate_cached_frames()
        for listener in listeners:
            listener()
        return ""

    def get_show_string(self, value: str) -> str:
        return f"{self._summary[0].upper()}{self._summary[1:]}: {value}."


def register() -> None:
    Prefix("set hs", "Set how Haskell programs are debugged.")
    Prefix("show hs", "Show how Haskell programs are debugged.")
    for name, fields in (*_SWITCHES.items(), *_NUMBERS.items()):
        _Setting(name, *fields)


def number(name: str) -> int:
    return int(str(gdb.parameter(f"hs {name}")))


def is_on(name: str) -> bool:
    return bool(gdb.parameter(f"hs {name}"))

"""The `set hs ...` parameters."""

import gdb

from gdb_ext.debugger.host.registration import Prefix

_SWITCHES = {
    "captured-values": (
        False,
        "whether functions and thunks are printed with the values that they captured",
        '"hs print -captured" does the same for one value.',
    ),
    "runtime-frames": (
        False,
        "whether backtraces show the runtime's own frames",
        "These are update, apply and underflow frames, each thread's outermost handler,\n"
        "and the scheduler's C functions.",
    ),
}


class _Switch(gdb.Parameter):
    def __init__(self, name: str, default: bool, summary: str, details: str) -> None:
        self.set_doc, self.show_doc, self.__doc__ = f"Set {summary}.", f"Show {summary}.", details
        self._summary = summary
        super().__init__(f"hs {name}", gdb.COMMAND_STACK, gdb.PARAM_BOOLEAN)
        self.value = default

    def get_set_string(self) -> str:
        gdb.invalidate_cached_frames()
        return ""

    def get_show_string(self, value: str) -> str:
        return f"{self._summary[0].upper()}{self._summary[1:]}: {value}."


def register() -> None:
    Prefix("set hs", "Set how Haskell programs are debugged.")
    Prefix("show hs", "Show how Haskell programs are debugged.")
    for name, fields in _SWITCHES.items():
        _Switch(name, *fields)


def is_on(name: str) -> bool:
    return bool(gdb.parameter(f"hs {name}"))

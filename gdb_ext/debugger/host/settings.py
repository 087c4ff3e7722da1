"""Registers the parameters that the languages declare, and reads them by name.

A setting goes by its name alone, and applies to every language in the program. If several
languages declare the same name, the greatest value counts.
"""

from collections.abc import Callable, Iterable

import gdb

from gdb_ext.debugger.host.registration import Prefix
from gdb_ext.declaration import Declaration

listeners: list[Callable[[], object]] = []  # Called after every change to a setting.
_prefixes: dict[str, list[str]] = {}  # Of the languages that declare each setting, by its name.
_changed: set[str] = set()
# Whether the frames are of an earlier moment. gdb calls a printer with nothing but a value.
shows_past = False


class _Setting(gdb.Parameter):
    def __init__(self, prefix: str, name: str, default: int, summary: str, details: str) -> None:
        self.set_doc, self.show_doc, self.__doc__ = f"Set {summary}.", f"Show {summary}.", details
        self._name, self._summary = name, summary
        kind = gdb.PARAM_BOOLEAN if isinstance(default, bool) else gdb.PARAM_ZUINTEGER
        super().__init__(f"{prefix} {name}", gdb.COMMAND_STACK, kind)
        self.value = default

    def get_set_string(self) -> str:
        if self._name == "runtime-frames":
            gdb.invalidate_cached_frames()
        _changed.add(self._name)
        for listener in listeners:
            listener()
        return ""

    def get_show_string(self, value: str) -> str:
        return f"{self._summary[0].upper()}{self._summary[1:]}: {value}."


def register(languages: Iterable[Declaration]) -> None:
    for language in languages:
        prefix = language.prefix
        if language.settings:
            Prefix(f"set {prefix}", f"Set how {language.name} programs are debugged.")
            Prefix(f"show {prefix}", f"Show how {language.name} programs are debugged.")
        for name, (default, summary, details) in language.settings.items():
            _Setting(prefix, name, default, summary, details)
            _prefixes.setdefault(name, []).append(prefix)


def number(name: str) -> int:
    return max(int(str(gdb.parameter(f"{prefix} {name}"))) for prefix in _prefixes[name])


def was_set(name: str) -> bool:
    return name in _changed


def is_on(name: str) -> bool:
    return any(gdb.parameter(f"{prefix} {name}") for prefix in _prefixes[name])


def prefix_of(name: str) -> str:
    """Return the prefix of the first language that declares a setting."""
    return _prefixes[name][0]


def command_to_enable(name: str) -> str:
    return f"set {prefix_of(name)} {name} on"

"""Reads and checks the attributes of `launch` and `attach`. docs/vscode.md lists them."""

from __future__ import annotations

import os
import shutil
from typing import NamedTuple

from gdb_ext.debugger.editors.dap_server import Json
from gdb_ext.errors import InspectError

# The values of `console`, and the kind of terminal that each has the editor open.
_TERMINALS = {
    "internalConsole": "",
    "integratedTerminal": "integrated",
    "externalTerminal": "external",
}


class LaunchOptions(NamedTuple):
    program: str  # An absolute path; empty for a build, or for the file that gdb already has.
    build_words: list[str] | None  # The arguments of `fun-debug`, if there is a build.
    folder: str
    arguments: list[str]
    environment: dict[str, str] | None
    terminal: str  # The `kind` for `runInTerminal`; empty to use the debug console.
    start_command: str
    stops_on_failure: bool  # In a test suite.


def asks_for_more(attributes: Json) -> bool:
    """Return whether a `launch` has attributes that gdb's own handler would ignore."""
    wants_terminal = attributes.get("console") in ("integratedTerminal", "externalTerminal")
    return wants_terminal or _asks_for_build(attributes)


def _asks_for_build(attributes: Json) -> bool:
    return any(attributes.get(name) is not None for name in ("target", "call"))


def launch_options(attributes: Json) -> LaunchOptions:
    arguments = _texts(attributes, "args")
    console = text_of(attributes, "console") or "internalConsole"
    if console not in _TERMINALS:
        raise InspectError(f"`console` must be one of {', '.join(_TERMINALS)}.")
    build_words = None
    if _asks_for_build(attributes):
        if attributes.get("program"):
            raise InspectError("Give either `program`, or a `target` or `call` to build.")
        build_words = _build_words(attributes, arguments)
    start_command = "run"
    if attributes.get("stopAtBeginningOfMainSubprogram"):
        start_command = "start"
    elif attributes.get("stopOnEntry"):
        start_command = "starti"
    return LaunchOptions(
        program_of(attributes),
        build_words,
        folder_of(attributes),
        arguments,
        _environment(attributes),
        _TERMINALS[console],
        start_command,
        attributes.get("stopOnFailure") is not False,
    )


def _build_words(attributes: Json, arguments: list[str]) -> list[str]:
    words = [f"--with={package}" for package in _texts(attributes, "with")]
    if call := text_of(attributes, "call"):
        words.append(f"--call={call}")
    if target := text_of(attributes, "target"):
        if target.startswith("-"):
            raise InspectError(f"`target` must be a target or a file, and not {target}.")
        words.append(target)
    return [*words, "--", *arguments] if arguments else words


def folder_of(attributes: Json) -> str:
    folder = os.path.abspath(os.path.expanduser(text_of(attributes, "cwd")))
    if not os.path.isdir(folder):
        raise InspectError(f"`cwd` is {folder}, which is not a folder.")
    return folder


def program_of(attributes: Json) -> str:
    """Return the file that `program` names, which gdb also looks for on PATH; empty if none."""
    return file_of(attributes, "program", searches_path=True)


def file_of(attributes: Json, name: str, searches_path: bool = False) -> str:
    given = os.path.expanduser(text_of(attributes, name))
    if not given:
        return ""
    path = os.path.join(folder_of(attributes), given)
    if os.path.isfile(path):
        return path
    if searches_path and "/" not in given and (found := shutil.which(given)):
        return os.path.abspath(found)
    raise InspectError(f"`{name}` is {path}, which is not a file.")


def pid_of(attributes: Json) -> int | None:
    """Return `pid`. An editor's picker or prompt gives it as text."""
    pid = attributes.get("pid")
    if pid is None:
        return None
    if not (str(pid).isascii() and str(pid).isdigit() and 0 < int(pid) < 1 << 31):
        raise InspectError(f"`pid` must be a process id, and not {pid!r}.")
    return int(pid)


def _is_text(value: object) -> bool:
    return isinstance(value, str) and "\0" not in value


def text_of(attributes: Json, name: str) -> str:
    value = attributes.get(name)
    if value is not None and not _is_text(value):
        raise InspectError(f"`{name}` must be a string.")
    return value or ""


def _texts(attributes: Json, name: str) -> list[str]:
    values = attributes.get(name) or []
    if not isinstance(values, list) or not all(map(_is_text, values)):
        raise InspectError(f"`{name}` must be a list of strings.")
    return values


def _environment(attributes: Json) -> dict[str, str] | None:
    variables = attributes.get("env")
    if variables is None:
        return None
    if not isinstance(variables, dict) or not all(map(_is_text, [*variables, *variables.values()])):
        raise InspectError("`env` must map names to strings.")
    return variables

"""Puts our calls into gdb's command hooks, around whatever the user has there.

Replacing `next` would lose gdb's own for good, so hooks are the only way to have both.
"""

from __future__ import annotations

import gdb

from gdb_ext.debugger.commands.table import HOOK_COMMAND
from gdb_ext.debugger.host.queries import output_of

HOOKED = ("step", "next", "finish", "until", "advance")
_ours: dict[str, tuple[str, bool]] = {}  # For each hook, our call and whether it comes last.


def install() -> None:
    for command in HOOKED:
        extend(f"hook-{command}", f"before {command}", at_end=True)
        extend(f"hookpost-{command}", f"after {command}", at_end=False)
    # A hook that the user defines later replaces ours, so ours is put back.
    extend("hookpost-define", "install", at_end=True)


def extend(hook: str, argument: str, at_end: bool) -> None:
    _ours[hook] = f"{HOOK_COMMAND} {argument}", at_end
    _insert(hook, *_ours[hook])


def _insert(hook: str, call: str, at_end: bool) -> None:
    # A library can be loaded during `run`, which a failed command would put in the background.
    exists = f'"{hook}"' in output_of("show user")
    body = output_of(f"show user {hook}").splitlines()[1:] if exists else []
    if call not in map(str.strip, body):
        body = _unindented(body)
        lines = [*body, call] if at_end else [call, *body]
        gdb.execute("\n".join([f"define {hook}", *lines, "end"]))


def _unindented(body: list[str]) -> list[str]:
    """gdb indents what it shows by two spaces, except for blocks of Python."""
    lines, in_python = [], False
    for line in body:
        lines.append(line if in_python else line.strip())
        in_python = line.strip() == "python" or (in_python and line.strip() != "end")
    return lines


def run(argument: str) -> None:
    when, _, command = argument.partition(" ")
    if when == "install":
        for hook, (call, at_end) in _ours.items():
            _insert(hook, call, at_end)
        return
    from gdb_ext.debugger.stepping import takeover
    from gdb_ext.debugger.symbols import separate_debug_file

    if when == "swap":
        separate_debug_file.swap(command)
    elif when == "before":
        separate_debug_file.swap(command)
        takeover.before(command)
    elif when == "after":
        takeover.after(command)
    else:
        takeover.resume()

"""Sourced into gdb: runs a generated program several times, and records what each stop shows."""

import json
import re
from pathlib import Path

import gdb

MAX_STEPS = 24
NAME_AND_NOTE = re.compile(r"(.*?)(?: \[([a-z ]+)\])?")


def say(command):
    try:
        return gdb.execute(command, to_string=True)
    except gdb.error as error:
        return f"error: {error}"


def is_running():
    return bool(gdb.selected_inferior().pid)


def arguments(frame):
    try:
        block = frame.block()
    except RuntimeError:
        return {}
    while block.function is None and block.superblock is not None:
        block = block.superblock
    symbols = [symbol for symbol in block if symbol.is_argument]
    return {each.name: str(frame.read_var(each)) for each in symbols}


def observe(output, **more):
    frames, notes, frame = [], [], gdb.newest_frame()
    while frame is not None:
        line = frame.find_sal()
        name, note = NAME_AND_NOTE.fullmatch(frame.name() or "").groups("")
        frames.append([name, f"{line.symtab.filename}:{line.line}" if line.line else ""])
        notes.append(note)
        frame = frame.older()
    stop = {"said": output.read_bytes().count(b"\n"), "frames": frames, "notes": notes}
    return {**stop, "arguments": arguments(gdb.newest_frame()), **more}


def each_stop(output, look, arguments=""):
    say(f"run {arguments} > {output}")
    while is_running():
        yield look()
        say("continue")
    say("delete")


def from_first_call(output, name, commands):
    """Yield the stop at a function's first call, and the stop after each command."""
    if "error:" in say(f"tbreak '{name}'"):
        return
    say(f"run > {output}")
    say("delete")
    shown = ""
    for command in (*commands, ""):
        if not is_running():
            return
        yield observe(output, shown=shown)
        is_outside = not (gdb.newest_frame().name() or "").startswith(name)
        if not command or (shown and is_outside):
            return
        shown = say(command) or " "


def observe_all(names, folder):
    output = Path(folder) / "output"
    gdb.execute("set print elements 2000")
    gdb.execute("set startup-with-shell on")
    found = {"notices": {name: say(f"break '{name}'") for name in names}}
    found["calls"] = list(each_stop(output, lambda: observe(output)))
    say("break write if $rdi == 1")
    found["writes"] = list(each_stop(output, lambda: observe(output, trace=say("hs bt"))))
    found["nexts"] = {
        each: list(from_first_call(output, each, ["next"] * MAX_STEPS)) for each in names
    }
    found["finishes"] = [
        (each, list(from_first_call(output, each, commands)))
        for each in names
        for commands in (["finish"], ["next", "next", "finish"])
    ]
    say("hs catch")
    found["raises"] = list(_raises(output))
    (Path(folder) / "observed.json").write_text(json.dumps(found))


def _raises(output):
    shown = say(f"run > {output}")
    while is_running():
        yield observe(output, shown=re.search(r"Haskell thread \d+ .*|$", shown)[0])
        shown = say("continue")


def shown_value(symbol, frame):
    try:
        return str(symbol.value(frame))
    except gdb.error as error:
        return f"error: {error}"


def variables(frame):
    """What `info args` and `info locals` list, as they show it."""
    found = {}
    try:
        block = frame.block()
    except RuntimeError:
        return found
    while block.superblock is not None:
        for symbol in block:
            if symbol.is_argument or symbol.is_variable:
                found.setdefault(symbol.name, shown_value(symbol, frame))
        if block.function:
            break
        block = block.superblock
    return found


def observe_variables(lines, addresses, folder):
    output = Path(folder) / "output"
    gdb.execute("set print elements 2000")
    gdb.execute("set startup-with-shell on")

    def look(depth):
        frames, frame = [], gdb.newest_frame()
        while frame is not None and len(frames) < depth:
            line = frame.find_sal()
            if line.line and line.symtab.filename.endswith(".hs"):
                frames.append([f"{line.symtab.filename}:{line.line}", variables(frame), frame.pc()])
            frame = frame.older()
        return {"said": output.read_bytes().count(b"\n"), "frames": frames}

    def stops(locations, depth):
        found = []

        class Looking(gdb.Breakpoint):
            def stop(self):
                found.append(look(depth))

        for location in locations:
            Looking(location)
        # After a timer signal at a breakpoint, gdb would call `stop` a second time.
        say(f"run +RTS -A8k -V0 -RTS > {output}")
        say("delete")
        return found

    found = {"lines": stops(lines, 1), "places": stops([f"*{each}" for each in addresses], 3)}
    say("break write if $rdi == 1")
    found["writes"] = list(each_stop(output, lambda: look(100), "+RTS -A8k -RTS"))
    (Path(folder) / "observed.json").write_text(json.dumps(found))

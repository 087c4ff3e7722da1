"""What gdb tells only in the text of its commands, as typed functions."""

from __future__ import annotations

import codecs
import os
import re
from typing import NamedTuple

import gdb

from gdb_ext.text import decode, encode


def output_of(command: str) -> str:
    try:
        text = gdb.execute(command, to_string=True)
    except UnicodeDecodeError as error:  # A path can be any bytes.
        return decode(error.object)
    records = text.split("\n")[:-1]
    if records and all(line.startswith(('~"', '&"')) and line.endswith('"') for line in records):
        # Under MI, gdb 18 returns the records that it would have sent.
        escaped = "".join(record[2:-1] for record in records)
        return decode(codecs.decode(escaped, "unicode_escape").encode("latin-1"))
    return text


def run_quietly(command: str) -> None:
    output_of(command)


def is_command(word: str) -> bool:
    """Return whether a word is the name of one command, or an abbreviation of it."""
    if not re.fullmatch(r"[\w-]+", word):
        return False
    try:
        return not output_of(f"help {word}").startswith("Ambiguous command")
    except gdb.error:
        return False


def set_breakpoint(location: str) -> str:
    """Set a breakpoint at a location that the user has typed, and return what gdb says of it."""
    return gdb.execute(f"break {location}", to_string=True)


def load(command: str, path: str) -> None:
    """Run `file` or `symbol-file`, without its questions."""
    import shlex

    with gdb.with_parameter("confirm", False):
        run_quietly(f"{command} {shlex.quote(path)}")


def source_directories() -> list[str]:
    """Return what was given to `directory`."""
    listed = output_of("show directories").strip().partition(": ")[2].split(os.pathsep)
    return [directory for directory in listed if directory not in ("$cdir", "$cwd")]


def path_substitutions() -> list[tuple[str, str]]:
    """Return what was given to `set substitute-path`."""
    return re.findall(r"(?m)`(.*)' -> `(.*)'\.$", output_of("show substitute-path"))


def text_addresses() -> dict[str, int]:
    """Return where each file's .text is loaded, by its path.

    `info files` would not do: it lists nothing in a child that gdb has followed.
    """
    addresses = {}
    for listing in encode("\n" + output_of("maintenance info target-sections")).split(b"\nFrom '"):
        path, _, sections = listing.partition(b"', file type ")
        if start := re.search(rb": \.text .*\n\s+Start: (0x[0-9a-f]+)", sections):
            addresses[os.fsdecode(path)] = int(start[1], 16)
    return addresses


def executable_path() -> str:
    """Return the file that is run, which after `symbol-file` is not the one with the symbols."""
    line = output_of("info files").partition("Local exec file:\n\t`")[2]
    return os.fsdecode(encode(line.partition("',")[0]))


def entry_address() -> int:
    """Return where the kernel has put the program's entry point; zero if that is not known."""
    try:
        match = re.search(r"(?m)^9 +AT_ENTRY .* (0x[0-9a-f]+)$", output_of("info auxv"))
    except gdb.error:
        return 0
    return int(match[1], 16) if match else 0


def enable_count(breakpoint: gdb.Breakpoint) -> int:
    """Return the hits that `enable count` or `enable once` has left, which is at least 1.

    Zero means that there is no such limit.
    """
    listing = output_of(f"info breakpoints {breakpoint.number}")
    if match := re.search(r"(?m)^\tdisable after (?:next|additional) (\d+) hits$", listing):
        return int(match[1])
    return 1 if re.search(r"(?m)^\d+ +[a-z ]+? dis +[yn] ", listing) else 0


def symbol_covering(address: int) -> str:
    """Return the ELF symbol that an address lies in; empty if there is none."""
    match = re.match(r"(\S+)(?: \+ \d+)? in section ", output_of(f"info symbol {address:#x}"))
    return match[1] if match else ""


def linkage_stub_target(address: int) -> str:
    """Return the function whose stub in the linkage table starts at an address; else empty."""
    match = re.match(r"([A-Za-z_]\w*)@plt in section", output_of(f"info symbol {address:#x}"))
    return match[1] if match else ""


def convenience_variables() -> list[str]:
    """Return the names of the user's convenience variables. gdb's own start with `_`."""
    listing = output_of("complete condition $")
    if "max-completions" in listing:  # The listing was cut short.
        limit = gdb.parameter("max-completions")
        assert isinstance(limit, int)
        gdb.execute("set max-completions unlimited")
        listing = output_of("complete condition $")
        gdb.execute(f"set max-completions {limit:#x}")  # gdb reads it in the user's radix.
    return re.findall(r"(?m)^condition \$([^_\s]\S*)$", listing)


def user_command_body(name: str) -> list[str]:
    """Return the lines of a command made by `define`, fit to define it again; none if absent."""
    # A command that fails while `run` is loading a library would put `run` in the background.
    if f'"{name}"' not in output_of("show user"):
        return []
    lines, in_python = [], False
    for line in output_of(f"show user {name}").splitlines()[1:]:
        lines.append(line if in_python else line.strip())  # gdb indents all but Python.
        in_python = line.strip() == "python" or (in_python and line.strip() != "end")
    return lines


def is_core() -> bool:
    # `Inferior.connection` would tell, but once that is read, SIGTERM during a step aborts gdb 13.
    return "\n  - core (" in output_of("maintenance print target-stack")


def is_native() -> bool:
    """Return whether the inferior is a live process of this machine."""
    return "\n  - native (" in output_of("maintenance print target-stack")


def core_sections() -> list[range]:
    """Return the writable memory of a core."""
    listing = output_of("maintenance info sections -all-objects").rpartition("Core file:")[2]
    rows = re.findall(r"(0x\w+)->(0x\w+) at \w+: load\w* (.*)", listing)
    writable = [(start, end) for start, end, flags in rows if "READONLY" not in flags]
    return [range(int(start, 16), int(end, 16)) for start, end in writable]


def mappings() -> list[range]:
    """Return the writable memory of a live process."""
    rows = re.findall(r"(?m)^ *(0x\w+) +(0x\w+) +0x\w+ +0x\w+ +rw", output_of("info proc mappings"))
    return [range(int(start, 16), int(end, 16)) for start, end in rows]


def runs_in_reverse() -> bool:
    """Return whether gdb is going backwards. `reverse-finish` does so without the parameter."""
    return "Reverse" in output_of("show exec-direction")


def breakpoint_table(number: int | None = None) -> str:
    """Return the rows of `info breakpoints` with their addresses, for one breakpoint or for all."""
    return _table(f"info breakpoints {'' if number is None else number}").partition("\n")[2]


def _momentary_breakpoints() -> str:
    """List the breakpoints that gdb makes for the command that is running. All have number 0."""
    return _table("maintenance info breakpoints 0")


def _table(command: str) -> str:
    """Return a table of breakpoints. Listing them sets `$_`, which is put back."""
    last_address = gdb.convenience_variable("_")
    try:
        if gdb.parameter("print address"):
            return output_of(command)
        return output_of(f"with print address on -- {command}")
    finally:
        gdb.set_convenience_variable("_", last_address)


def displayed_with_format() -> list[str]:
    """Return the expressions that `display` shows in a format such as /x."""
    return re.findall(r"(?m)^\d+: +y +/\w+ (.*)$", output_of("info display"))


def may_be_back_from_signal_handler() -> bool:
    """Return whether the hit that gdb is considering may be the return from a handler."""
    return "high-priority step resume" in _momentary_breakpoints()


def until_addresses() -> list[int]:
    """Return the addresses that gdb's `until` or `advance`, which is running, would stop at."""
    addresses = re.findall(r"(?m)^-?\d+ +until +\w+ +y +(0x[0-9a-f]+)", _momentary_breakpoints())
    return [int(address, 16) for address in addresses]


def line_asked_for(breakpoint: gdb.Breakpoint) -> int | None:
    """Return the line that a breakpoint was set on; None if it was set on something else."""
    match = re.search(r"(?:^|:|-line )(\d+)$", breakpoint.location or "")
    return int(match[1]) if match else None


class FrameText(NamedTuple):
    heading: str  # The function, its arguments and its place.
    source: list[str]


def select_frame(level: int) -> FrameText:
    """Return what `frame` prints. That also points `list`, and the TUI's window, at its line."""
    heading, *source = output_of(f"frame {level:#x}").splitlines()
    return FrameText(re.sub(r"^#\d+ +(?:0x[0-9a-f]+ in )?", "", heading), source)


def parsed_count(log: str) -> int | None:
    """Return the count in what `set debug expression` logged; None if it is not a simple one."""
    _, has_expression, dump = log.partition("Operation: ")
    if not has_expression:
        return 1
    pattern = r"OP_LONG\s+Type: .*\s+Constant: (\w+)|OP_INTERNALVAR\s+Internalvar: (\$\w+)"
    given = re.match(pattern, dump)
    if given is None:
        return None
    return int(given[1], 0) if given[1] else int(gdb.parse_and_eval(given[2]))

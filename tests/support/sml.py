"""Builds Standard ML programs with MLton."""

import re

from tests.support import building
from tests.support.building import PROGRAMS, build, toolchain

BRANCHES = ("-profile-branch", "true")
FLAGS = {
    "time": ("-profile", "time", *BRANCHES),
    "raise": ("-profile", "time", *BRANCHES, "-profile-raise", "true"),
    "count": ("-profile", "count", *BRANCHES),
    "history": ("-const", "Exn.keepHistory true"),
    "plain": (),
    "c-time": ("-codegen", "c", "-profile", "time", *BRANCHES),
    "align-4": ("-align", "4", "-profile", "time", *BRANCHES),
    "mold": ("-link-opt", "-fuse-ld=mold", "-profile", "time", *BRANCHES),
    "c-call": ("-codegen", "c", "-profile", "call", *BRANCHES),
}
EXACT = ("time", "c-time")


def mlton_command(sources, flags):
    inputs = ["main.mlb", *sorted(path.name for path in sources.glob("*.c"))]
    return [str(toolchain("mlton")), "-cc-opt", "-g", *flags, "-output", "main", *inputs]


def sml(name, kind="time"):
    """Build tests/programs/sml_NAME."""
    return build(f"sml_{name}", mlton_command(PROGRAMS / f"sml_{name}", FLAGS[kind]))


def run(built, *arguments):
    """The command that starts a program, which writes its profile into its own folder."""
    return [f"set cwd {built.folder}", " ".join(["run", *map(str, arguments)])]


def await_read(process):
    script = f"until grep -q '^0 ' /proc/{process.pid}/syscall; do :; done"
    building.run(["sh", "-c", script], timeout=20)


def marked(built, trace):
    """The SML frames of a trace, as `name@mark`."""
    frames = [each for each in trace if each.place.partition(":")[0].endswith(".sml")]
    return [f"{each.name}@{built.mark_of(each.place)}" for each in frames]


def slots(output):
    """The values of the slots that `info locals` or `bt full` showed."""
    return re.findall(r"^\s*slot\d+ = (.*)$", output, re.MULTILINE)


def state_word(kind, field):
    """A gdb expression for a word of gcState, which each generator names in its own way."""
    state = "MLton_gcState::gcState" if kind.startswith("c-") else "gcState"
    return f"*(long *)((char *)&{state} + {field:d})"

"""Says which of x86-64's tests also run under `--processor aarch64`."""

import inspect
import re

from tests.support.arm import SERIES

# qemu-user has no ptrace and cannot dump a core for gdb, and only gdb starts programs under it.
# tests/aarch64/test_machine.py has its own tests of some of these, on an emulated machine.
_NEEDS_A_MACHINE = re.compile(
    r"force on|hs force|hs eval|gcore|attach|running\(|inspect\(|gdbserver|\bwatch\b|resting\(|"
    r"if (?:m|result)\b|debug\(\[|Popen|gdb_program\("
)
_NEEDS_DWARF = re.compile(r"TRACED|[\" ]-O[12]|[\" ]-g\b|callback each")


def applies_on_arm(item):
    given = item.callspec.params if hasattr(item, "callspec") else {}
    text = inspect.getsource(item.function) + repr(given)
    # qemu-user hangs, under any gdb, when two threads hit breakpoints at once.
    if "$rdi" in text or "judge_stops_and_trace" in text:
        return False
    is_built = given.get("series", SERIES[0]) in SERIES
    return is_built and not (_NEEDS_A_MACHINE.search(text) or _NEEDS_DWARF.search(text))

"""Sourced into gdb: makes every heap check in the program's own modules fail once, then pass.

The runtime's timer does this to whichever check comes next, by setting the heap's limit to zero.
"""

import re

import gdb

HEAP_LIMIT = "*(long *) ($r13 + 0x358)"
COMPARES_HEAP_LIMIT = re.escape(bytes.fromhex("4d3ba558030000"))  # cmp 0x358(%r13),%r12


class HeapCheck(gdb.Breakpoint):
    failures = 0

    def __init__(self, address):
        super().__init__(f"*{address:#x}", internal=True)
        self.has_failed = False

    def stop(self):
        self.has_failed = not self.has_failed
        if self.has_failed:
            HeapCheck.failures += 1
            gdb.execute(f"set var {HEAP_LIMIT} = 0")
        return False


def preempt_at_every_check():
    # The linker puts the program's modules between these two, and the libraries after them.
    start, end = (int(gdb.parse_and_eval(f"(long) &{name}")) for name in ("_start", "main"))
    code = bytes(gdb.selected_inferior().read_memory(start, end - start))
    for check in re.finditer(COMPARES_HEAP_LIMIT, code):
        HeapCheck(start + check.start())


preempt_at_every_check()

#!/usr/bin/env python3
"""An assembler for GHC 9.10, which makes its debug data name procedures as 9.12's does.

From 9.12, a procedure's entry and its unwind rows are made from the label of its first block.
"""

import re
import shlex
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

DEBUG_DATA = "\t.section .debug_info"
LABEL = re.compile(r"[\w.$]+")


def relabelled(assembly):
    start = assembly.find(DEBUG_DATA)
    code, data = assembly[:start], assembly[start:]
    if start < 0 or "Haskell Compilation System" not in data:
        return assembly
    lines, labels, linkage_names = code.split("\n"), {}, {}
    for line, following in pairwise(lines):
        if line.endswith(("_info:", "_slow:")) and following.startswith(".L"):
            procedure, block = line[:-1], following[:-1]
            name = procedure.removeprefix(".L")
            labels[procedure] = block
            labels[f".L{procedure}_proc_end"] = labels[f".L{name}_proc_end"] = f"{block}_proc_end"
            linkage_names[f'\t.asciz "{name}"'] = f'\t.asciz "_blk_{block[2:]}"'
    written, is_after_name = [], False
    for line in data.split("\n"):
        if is_after_name and line == "\t.byte 255":
            line = "\t.byte 0"  # A block is never external.
        is_after_name = line in linkage_names
        if is_after_name:
            line = linkage_names[line]
        elif not line.endswith((":", '"')):
            line = LABEL.sub(lambda word: labels.get(word[0], word[0]), line)
        written.append(line)
    return code + "\n".join(written)


words = [
    word
    for argument in sys.argv[1:]
    for word in (shlex.split(Path(argument[1:]).read_text()) if argument[0] == "@" else [argument])
]
for path in (Path(word) for word in words if word.endswith(".s")):
    path.write_text(relabelled(path.read_text()))
sys.exit(subprocess.call(["gcc", *words]))

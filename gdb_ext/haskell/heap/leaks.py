"""The usual leaks of a Haskell program, each with its usual cure."""

from __future__ import annotations

import pkgutil
from collections.abc import Iterator, Sequence
from importlib import import_module

from gdb_ext.errors import BadDataError
from gdb_ext.haskell.heap import findings
from gdb_ext.haskell.heap.evidence import STRICTNESS, Evidence
from gdb_ext.heap.graph import RowLabel
from gdb_ext.model.heap_report import HeapFinding, ObjectKind


def find_all(evidence: Evidence) -> Iterator[HeapFinding]:
    for module in pkgutil.iter_modules(findings.__path__):
        try:
            yield from import_module(f"{findings.__name__}.{module.name}").find(evidence)
        except BadDataError:  # The report counts damage separately.
            continue


def cure_for(contents: Sequence[RowLabel]) -> str:
    if any(row.kind is ObjectKind.THUNK for row in contents):
        return f"its thunks may hold more than their values would, so {STRICTNESS}"
    return "bound it, drop what is no longer needed, or let it be consumed as it is made"

"""Reads what the plugin found out about one module. plugin/FunGdb/Plugin.hs writes it."""

from __future__ import annotations

import json
import os
from functools import cache
from typing import Any, NamedTuple

from gdb_ext.haskell.readers import debug_fun
from gdb_ext.haskell.readers.debug_fun import BindingSpan, SourceVariable, Span, Summary
from gdb_ext.haskell.readers.ghc_paths import repaired_path
from gdb_ext.haskell.recorder.workspace import read_file
from gdb_ext.haskell.source.text import code_digest, is_literate, split_haskell
from gdb_ext.text import decode


class UsedVariable(NamedTuple):
    record: SourceVariable  # Its file is as GHC writes it in a note.
    uses: list[Span]
    uniques: list[str]  # Those of its binders in the desugarer's output.


class ModuleFacts:
    def __init__(self, text: bytes) -> None:
        self._fields: dict[str, Any] = json.loads(text)
        self.file = source_path(_as_written(self._fields["file"]))
        self.directory = repaired_path(_as_written(self._fields["directory"]))
        self.unit: str = self._fields["unit"]
        self.fault: str = self._fields.get("fault", "")  # Why a fact is missing.
        self.probes: dict[str, Any] | None = self._fields.get("probes")
        if self.probes is not None:
            self.probes["files"] = [source_path(_as_written(file)) for file in self.probes["files"]]
        self.is_traced = "variables" in self._fields

    def summary(self, source: bytes, compiler: str) -> Summary:
        """Return the module's summary, without its calls."""
        literate = is_literate(self.file)
        bindings = [
            BindingSpan(name, tuple(span))
            for name, file, span in self._fields.get("bindings", ())
            if source_path(_as_written(file)) == self.file
        ]
        return Summary(
            self._fields["module"],
            self.file,
            code_digest(split_haskell(source, literate), literate),
            sorted(set(bindings), key=lambda binding: (binding.span, binding.name)),
            list(map(debug_fun.as_declaration, self._fields.get("declarations", ()))),
            [],
            interface=self._interface(),
            scope=self._scope(compiler),
        )

    def _interface(self) -> tuple[str, ...]:
        """GHC writes the interface file before it assembles."""
        path = source_path(_as_written(self._fields["interface"]))
        try:
            digest = debug_fun.interface_digest(read_file(path))
        except FileNotFoundError:
            return ()
        return self.unit, self.directory, path, digest

    def _scope(self, compiler: str) -> str:
        if "scope" not in self._fields:
            return ""
        fields = {"compiler": compiler, "unit": self.unit, **self._fields["scope"]}
        databases = (repaired_path(_as_written(path)) for path in fields["databases"])
        fields["databases"] = [os.path.join(self.directory, path) for path in databases]
        fields["traced"] = [variable[:2] for variable, _, _ in self._fields.get("variables", ())]
        exact = (self.probes or self._fields).get("exact", {})
        defaults: dict[str, object] = {"constructors": [], "types": [], "givens": [], "results": []}
        return json.dumps({**defaults, **fields, **exact})

    def variables(self) -> list[UsedVariable]:
        variables = []
        for listed, uses, uniques in self._fields["variables"]:
            record = debug_fun.as_variable(listed)
            record = record._replace(file=os.path.normpath(_as_written(record.file)))
            variables.append(UsedVariable(record, list(map(tuple, uses)), uniques))
        return variables


def _as_written(path: str) -> str:
    """Return a path from the plugin as GHC would write it: with any surrogate in UTF-8."""
    return decode(path.encode("utf-8", "surrogatepass"))


@cache
def source_path(written: str) -> str:
    """Return the path of a source that GHC names in UTF-8."""
    return os.path.normpath(repaired_path(written))

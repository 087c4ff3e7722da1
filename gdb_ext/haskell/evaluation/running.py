"""Links compiled expressions into one process's sandbox, and runs them there."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from gdb_ext.binary.relocatable import ObjectFile
from gdb_ext.errors import InspectError
from gdb_ext.haskell.evaluation.linker import Linker, ProgramSymbols, Search
from gdb_ext.haskell.evaluation.snippet import ENTRY_SUFFIX, IDENTITY_SUFFIX
from gdb_ext.haskell.forcing.inspector import ForcingInspector
from gdb_ext.haskell.rts.layout import WORD
from gdb_ext.haskell.runtime import HaskellRuntime
from gdb_ext.haskell.values.closure import Closure
from gdb_ext.model.evaluation import FrameAccess
from gdb_ext.model.image import Mapping

_T = TypeVar("_T")
# The modules that have defined the boxes, in one series or another.
_HOMES = ("ghczmprim_GHCzi{}", "base_GHCzi{}", "ghczminternal_GHCziInternalzi{}")
_LARGE_HOMES = ("ghczmbignum_GHCziNumzi", "ghczminternal_GHCziInternalziBignumzi")


class Runner:
    """Serves the modules of one file of a process."""

    def __init__(
        self, runtime: HaskellRuntime, symbols: ProgramSymbols, near: Mapping, frame: FrameAccess
    ) -> None:
        self._runtime = runtime
        self.linker = Linker(runtime.program, symbols, near, frame.memory())
        self._entries: dict[ObjectFile, list[int]] = {}
        self._boxes: dict[tuple[str, bytes], int] = {}
        runtime.unwinder.tables.more_code.append(self.linker.extent)
        runtime.cache.linked_names.append(self.linker.names)

    def _linked(self, code: ObjectFile, search: Search) -> list[int]:
        if code not in self._entries:
            self._entries[code] = [
                self.linker.link(next(n for n in code.defined if n.endswith(suffix)), search, code)
                for suffix in (ENTRY_SUFFIX, IDENTITY_SUFFIX)
            ] + [self.linker.link(b"stg_ap_2_upd_info", search)]
        return self._entries[code]

    def box(self, kind: str, bits: bytes, search: Search) -> int:
        """Return a number of a type such as Int16, or True or False, as a value."""
        if (kind, bits) not in self._boxes:
            family = kind.rstrip("0123456789")
            width = kind.removeprefix(family)
            name = f"{family[0]}{width}zh_con_info" if bits else f"{kind}_closure"
            symbols = [f"{home.format(family if width else 'Types')}_{name}" for home in _HOMES]
            if kind in ("Integer", "Natural"):
                symbols = [f"{home}{kind}_{kind[0]}S_con_info" for home in _LARGE_HOMES]
            found = next(filter(None, (self.linker.link(s.encode(), search) for s in symbols)), 0)
            if not found:
                raise InspectError(f"The constructor of {kind} was not found.")
            box = self.linker.add(found.to_bytes(WORD, "little") + bits) if bits else found
            self._boxes[kind, bits] = box
        return self._boxes[kind, bits]

    def run(
        self,
        frame: FrameAccess,
        code: ObjectFile,
        search: Search,
        arguments: Sequence[int],
        use: Callable[[Closure], _T],
        operands: Sequence[int] = (),
    ) -> _T:
        """Return what `use` makes of an expression's value, which it evaluates as it looks.

        If there are operands, the expression is a function, and is first applied to them.
        """
        entry, identity, application = self._linked(code, search)
        while True:
            inspector = self.inspector(frame)
            given = (*arguments, identity, identity, *operands)
            applied = [argument or identity for argument in given]
            result = inspector.closure(inspector.applied(application, entry, applied))
            failure = inspector.failure_of(result)
            outcome = [] if failure else [use(result)]
            if not inspector.may_do_better():
                break
        if failure:
            failure = failure.replace("needs one that", "needs a thunk that", 1)
            raise InspectError(f"The expression {failure}{'.' * failure[-1].isalnum()}")
        return outcome[0]

    def inspector(self, frame: FrameAccess) -> ForcingInspector:
        """Return an inspector of a new sandbox, which has the code that has been linked."""
        memory = frame.fresh()
        memory.add(self.linker.start, self.linker.data)
        inspector = self._runtime.inspector(memory)
        assert isinstance(inspector, ForcingInspector)
        inspector.explained = self.linker.explained
        inspector.start_afresh()
        for address, code in self.linker.patches.items():  # A sandbox may have its code already.
            memory.sandbox.write_bytes(address, code)
        return inspector

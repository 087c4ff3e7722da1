"""Finds a pile of open descriptors without tracing the whole heap."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

from gdb_ext.haskell.frames.unwinder import HaskellUnwinder
from gdb_ext.haskell.handles import piles
from gdb_ext.haskell.handles.finalised import finalised, weak_pointers
from gdb_ext.haskell.handles.handle import Opened
from gdb_ext.haskell.handles.holders import Holders
from gdb_ext.haskell.handles.piles import Pile
from gdb_ext.haskell.rts.stack import Stack
from gdb_ext.haskell.values.inspector import Inspector
from gdb_ext.model.descriptors import DescriptorTable, Kind
from gdb_ext.model.threads import Cause

_MAX_DESCRIPTORS = 20_000
_MAY_BE_DROPPED = "If the program has dropped them, only a collection will close them."


class Survey:
    def __init__(
        self,
        unwinder: HaskellUnwinder,
        inspector: Inspector,
        threads: Sequence[int],
        stacks: Callable[[], Mapping[int, Stack]],
        table: DescriptorTable | None,
        steps: int,
    ) -> None:
        """`threads` are the addresses of the living threads. `steps` bounds the search."""
        self._inspector = inspector
        self._threads = threads
        self._table = table
        self._limit = limit = table.limit() if table else None
        # One that was inherited may be above the limit, and does not count towards it.
        numbers = table.numbers() if table else ()
        self._numbers = [number for number in numbers if limit is None or number < limit]
        self._search: Callable[[], Holders] = lambda: Holders(unwinder, inspector, stacks(), steps)

    @cached_property
    def _holders(self) -> Holders:
        return self._search()

    @cached_property
    def _finalised(self) -> dict[int, Opened]:
        weak_list = weak_pointers(self._inspector, self._threads)
        return {opened.number: opened for opened in finalised(self._inspector, weak_list)}

    @cached_property
    def _by_kernel(self) -> list[Opened]:
        table = self._table
        assert table is not None
        described = ((n, table.descriptor(n)) for n in self._numbers[-_MAX_DESCRIPTORS:])
        return [
            Opened(number, kind, path, is_dead=is_dead, is_wrapped=False)
            for number, (kind, path, is_dead) in described
        ]

    def _piles(self) -> list[Pile]:
        """Return the piles, from all that the heap and the kernel know."""
        wrapped = {**self._finalised, **self._holders.opened}
        if self._table is None:
            return piles.piles_of(wrapped.values())
        merged = []
        for plain in self._by_kernel:
            if opened := wrapped.get(plain.number):
                path = opened.path or plain.path
                plain = plain._replace(path=path, is_lazy=opened.is_lazy, is_wrapped=True)
            merged.append(plain)
        return piles.piles_of(merged)

    def _is_suspect(self) -> bool:
        """Return whether a search of the heap could lead to a finding. This takes little time."""
        if self._table and len(self._numbers) < piles.MANY:
            return False
        threads = len(self._threads)
        for pile in piles.piles_of(self._by_kernel if self._table else self._finalised.values()):
            if pile.sort.kind is Kind.SOCKET:
                if piles.is_leak(pile, threads, self._limit):
                    return True
            elif piles.outnumbers(pile, threads):
                return True
        return False

    def leak(self) -> Cause | None:
        """Return the finding, if descriptors pile up or are about to run out."""
        if piles.is_near_limit(len(self._numbers), self._limit):
            return self.largest()
        if not self._is_suspect():
            return None
        for pile in self._piles():
            if piles.is_leak(pile, len(self._threads), self._limit):
                # A library in C may well open one file many times, as a pool of SQLite's does.
                is_sure = piles.has_sign_of_leak(pile) and (
                    pile.sort.is_wrapped or pile.sort.is_dead
                )
                is_sure &= piles.outnumbers(pile, len(self._threads))
                return self._finding(pile)._replace(is_inferred=not is_sure)
        return None

    def largest(self, advice: str = "") -> Cause | None:
        """Describe the largest pile. `advice` is a sentence for when no holder is found."""
        found = self._piles()
        return self._finding(found[0], advice) if found and len(found[0].members) > 1 else None

    def _finding(self, pile: Pile, advice: str = "") -> Cause:
        text = piles.pile_text(pile) + "."
        holder, count = self._holders.commonest(member.number for member in pile.members)
        if count == len(pile.members):
            text += f" They are held by {holder}."
        elif count:
            text += f" At least {count:,} of them {'is' if count == 1 else 'are'} held by {holder}."
        elif pile.sort.is_wrapped:
            text += f" Nothing was found that holds them. {advice or _MAY_BE_DROPPED}"
        else:
            text += f" No Handle or Socket was found for them. {advice}".rstrip()
        text += piles.origin_text(pile, self._inspector.program)
        if self._limit is not None:
            text += f" In all {len(self._numbers):,} are open, and the limit is {self._limit:,}."
        return Cause(text, (), cure=piles.cure_for(pile, len(self._threads)), is_problem=True)

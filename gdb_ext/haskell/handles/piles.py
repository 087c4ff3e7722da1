"""Judges whether open descriptors are piling up, and says what to do about them.

Their number alone proves little: a server has a socket for each client, and a thread for each too.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from gdb_ext.haskell.handles.handle import Opened
from gdb_ext.haskell.handles.lazy_reads import lazy_reads_text
from gdb_ext.model.descriptors import Kind
from gdb_ext.model.image import Program
from gdb_ext.text import printable

MANY = 100
_USUAL_LIMIT = 1024
_PER_THREAD = 3  # A thread that runs a child process has three pipes.
_NEARLY_ALL = 0.9
_MAX_PATH = 200
_STANDARD_ERROR = 2


class Pile(NamedTuple):
    """Descriptors of one sort."""

    members: list[Opened]
    is_unreachable: bool = False  # Whether only their finalizers are left to close them.

    @property
    def sort(self) -> Opened:
        """A member that stands for all. A Handle that a thread is using cannot be found."""
        wrapped = [member for member in self.members if member.is_wrapped]
        return (
            wrapped[0]
            if 4 * len(wrapped) > len(self.members)
            else self.members[0]._replace(is_wrapped=False)
        )

    @property
    def commonest_path(self) -> tuple[str, int]:
        """The file that is open most often, and how often."""
        paths = Counter(member.path for member in self.members if member.path)
        return paths.most_common(1)[0] if paths else ("", 0)


def piles_of(opened: Iterable[Opened]) -> list[Pile]:
    """Return descriptors in piles of one sort, the largest first, without the standard ones."""
    sorts = defaultdict(list)
    for member in sorted(opened, key=lambda member: member.number):
        if member.number <= _STANDARD_ERROR:
            continue
        is_lazy = member.is_lazy and not member.is_dead
        # The files of a C library are kept apart from those of Handles.
        is_handle = member.is_wrapped and member.kind is Kind.FILE
        sorts[member.kind, is_lazy, member.is_dead, is_handle].append(member)
    return [Pile(members) for members in sorted(sorts.values(), key=len, reverse=True)]


def is_near_limit(total: int, limit: int | None) -> bool:
    return limit is not None and total >= _NEARLY_ALL * limit


def outnumbers(pile: Pile, threads: int) -> bool:
    """Return whether a pile has many more descriptors than the threads can be working on."""
    return len(pile.members) >= max(MANY, _PER_THREAD * threads + 1)


def has_sign_of_leak(pile: Pile) -> bool:
    """Return whether something other than their number shows that descriptors were left open."""
    sort = pile.sort
    return sort.is_lazy or sort.is_dead or pile.is_unreachable or pile.commonest_path[1] >= MANY


def is_leak(pile: Pile, threads: int, limit: int | None) -> bool:
    is_huge = len(pile.members) >= max(MANY, min(limit or _USUAL_LIMIT, _USUAL_LIMIT) // 2)
    if not outnumbers(pile, threads):
        return is_huge and pile.sort.is_dead
    # Pools keep live sockets by the hundred, and databases written in C keep files so.
    is_handle = pile.sort.is_wrapped and pile.sort.kind is not Kind.SOCKET
    return has_sign_of_leak(pile) or (is_huge and is_handle)


def pile_text(pile: Pile) -> str:
    """Return what is open, as a sentence without its full stop."""
    sort, count = pile.sort, len(pile.members)
    noun = "Handles" if sort.kind is Kind.OTHER and sort.is_wrapped else sort.kind.value
    text = f"{count:,} {noun} are open"
    path, times = pile.commonest_path
    path = path and f'"{printable(path[:_MAX_PATH])}"'
    if 2 * times > count:
        text += f", and {'all' if times == count else f'{times:,}'} of them are {path}"
    elif path:
        text += f", such as {path}"
    if sort.is_dead:
        return f"{text}, though their peers have closed them or they have no connection"
    if sort.is_lazy:
        return f"{text}. Each is kept open by a lazy read whose text is not yet consumed"
    if pile.is_unreachable:
        return f"{text}. The program has dropped them, and only a collection will close them"
    return text


def origin_text(pile: Pile, program: Program) -> str:
    """Return a sentence on where the descriptors were opened, after a space; or else nothing."""
    return lazy_reads_text(program) if pile.sort.is_lazy and not pile.sort.is_dead else ""


def cure_for(pile: Pile, threads: int) -> str:
    sort = pile.sort
    if sort.is_lazy and not sort.is_dead and sort.kind is not Kind.SOCKET:
        return (
            "read each strictly, with readFile' or the readFile of Data.Text.IO or "
            "Data.ByteString, or consume its text before the next is opened"
        )
    if sort.kind is Kind.SOCKET:
        if not sort.is_dead and len(pile.members) <= _PER_THREAD * threads:
            return "bound the number of connections, time out idle ones, or raise `ulimit -n`"
        return "close each socket when its connection ends or fails, with bracket or forkFinally"
    if len(pile.members) <= _PER_THREAD * threads:
        return "bound the number of threads that have one open, or raise `ulimit -n`"
    if not sort.is_wrapped:
        return "close each when it is done with, using bracket"
    if sort.kind is Kind.PIPE:
        return "close each pipe with hClose, or start processes with withCreateProcess"
    return "close each when it is done with, using withFile, or bracket and hClose"

"""The frames of a language that keeps its own stack.

A stack may hold millions of frames, so they travel in batches of parallel lists, and equal frames
share one `Site`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from enum import Enum
from typing import NamedTuple

from gdb_ext.arch.architecture import Registers


class FrameKind(str, Enum):
    """How a frame is known. The value is the mark that is shown on an inferred frame.

    A kind is also a str, because a plain Enum is too slow to hash for a million frames.
    """

    RUNNING = "running"  # The pc is the instruction about to run.
    RETURN = "return"
    NATIVE = "native"  # A C function that was called; its pc is a return address.
    INLINED_INTO = "inlined into"
    CONTINUATION = "continuation"
    THUNK = "thunk"
    SAME_CALL = "same call"  # A further continuation of the frame before, seen only by steps.


class Site(NamedTuple):
    """A frame's pc, and how the frame is known."""

    pc: int
    kind: FrameKind

    @property
    def address(self) -> int:
        """The address at which to look the frame up. A return address lies just past its call."""
        return self.pc if self.kind is FrameKind.RUNNING else self.pc - 1


class Frame(NamedTuple):
    site: Site
    slot: int  # The frame's address on the language's stack.
    depth: int  # Bytes from the slot to the stack's bottom. Moving the stack does not change this.


class Batch(NamedTuple):
    """Consecutive frames, innermost first."""

    sites: list[Site]
    slots: list[int]
    bottom: int  # A frame's depth is this less its slot.
    problem: str = ""  # Why the frames after these are missing.

    def frames(self) -> Iterator[Frame]:
        for site, slot in zip(self.sites, self.slots, strict=True):
            yield Frame(site, slot, self.bottom - slot)


class Segment(NamedTuple):
    """A run of the language's frames on an OS thread, between C frames."""

    base: int  # The C stack pointer beneath the frames.
    batches: Iterable[Batch]  # The first frame is the one whose registers were given.
    caller: Registers | None  # The registers of the C frame that comes next.
    synthetic_pc: int = 0  # A pc that resolves to a name for unreadable frames.
    shared: tuple[str, ...] = ()  # The runtime's registers that are the same in all its frames.
    label: str = ""  # The thread's label. Only the profiler's unwinders give it.
    skips_c_frames: bool = False  # Whether the segment covers C frames with no unwind rows.
    registers: Registers | None = None  # The first frame's, if the unwinder has recovered more.
    starts_in_c: bool = False  # Whether the first frame is C's, so that gdb steps from it.

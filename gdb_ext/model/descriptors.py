"""A process's file descriptors, as the kernel knows them."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple, Protocol


class Kind(Enum):
    """What a descriptor refers to. The value is the noun for several."""

    FILE = "files"
    PIPE = "pipes"
    SOCKET = "sockets"
    OTHER = "descriptors"


class Descriptor(NamedTuple):
    kind: Kind
    path: str = ""  # Of a file.
    is_dead: bool = False  # A socket that its peer has closed, or that has no connection.


class DescriptorTable(Protocol):
    """The descriptors of a live process."""

    def describe(self, number: int) -> str:
        """Return a phrase for what a descriptor refers to, such as `a pipe`."""

    def numbers(self) -> Sequence[int]:
        """Return the descriptors that are open."""

    def limit(self) -> int | None:
        """Return how many may be open; None if that is not known."""

    def descriptor(self, number: int) -> Descriptor: ...

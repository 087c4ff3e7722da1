"""A process's file descriptors, as the kernel knows them."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple, Protocol, runtime_checkable

from gdb_ext.model.threads import Surroundings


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


@runtime_checkable
class DescriptorTable(Protocol):
    """The descriptors of a live process. It serves as `Surroundings.describe_descriptor`."""

    def __call__(self, number: int) -> str:
        """Return a phrase for what a descriptor refers to, such as `a pipe`."""

    def numbers(self) -> Sequence[int]:
        """Return the descriptors that are open."""

    def limit(self) -> int | None:
        """Return how many may be open; None if that is not known."""

    def descriptor(self, number: int) -> Descriptor: ...


def table_in(around: Surroundings) -> DescriptorTable | None:
    """Return the process's descriptors; None for a core or a remote target."""
    describer = around.describe_descriptor
    return describer if isinstance(describer, DescriptorTable) else None

"""Errors whose text is fit to show a user as one line."""

import struct


class InspectError(Exception):
    """Something could not be read or done; the message names the cause."""


class BadDataError(InspectError):
    """A file, or the memory of a process, does not hold what its format promises."""


class MemoryFaultError(BadDataError):
    """An address could not be read."""

    def __init__(self, address: int) -> None:
        super().__init__(f"cannot read memory at {address:#x}")
        self.address = address


# What a decoder raises when it runs off the end of damaged bytes.
DECODING_ERRORS = (BadDataError, struct.error, IndexError, KeyError, ValueError, OverflowError)

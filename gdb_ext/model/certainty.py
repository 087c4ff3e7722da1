"""How sure we are of something that we show."""

from enum import IntEnum


class Certainty(IntEnum):
    """Ordered, so that a whole is as certain as the least of its parts."""

    UNKNOWN = 0  # It is not shown.
    INFERRED = 1  # It is shown with a mark.
    KNOWN = 2

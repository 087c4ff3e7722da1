"""What differs between GHC's release series, and how well each series is supported.

To add a series, add a row that states how it differs from the one before. What is the same in
every series is in rts/layout.py. tests/formats/test_layout.py checks both against GHC's headers.
"""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple

NEWEST_SERIES = (99, 0)  # The number that is used when nothing is known of the version.


class Support(Enum):
    TESTED = auto()  # The tests run programs that this series has built.
    RELEASED = auto()  # The tests inspect a released program of this series, but build none.
    SIMULATED = auto()  # The tests run another series' programs, altered to look like this one's.
    FROM_SOURCE = auto()  # The facts were read from GHC's source, and never run.
    UNKNOWN = auto()  # The series has no row, and borrows the facts of the nearest one.


class Layout(NamedTuple):
    """How objects lie in memory. A closure's offsets are in bytes from the end of its header."""

    header: int  # The size of StgHeader, which profiling lengthens.
    # StgTSO in rts/storage/TSO.h.
    why_blocked: int
    block_info: int
    thread_id: int
    thread_id_bits: int
    bound: int
    capability: int
    transaction: int
    label: int | None
    cost_stack: int  # Only with profiling.
    # StgCatchFrame in rts/storage/Closures.h. 9.6.4 removed the word before the handler.
    catch_handler: int
    context_switch: int  # Capability in rts/Capability.h.
    has_small_fields: bool = False  # Whether an Int8 takes up one byte, and not a whole word.
    unpacks_sums: bool = False  # Whether UNPACK works on a type with several constructors.
    # Whether `catch` runs its handler under a second catch frame, to annotate what that throws.
    guards_handlers: bool = False


class Series(NamedTuple):
    number: tuple[int, int]
    support: Support
    layout: Layout
    source_notes_flag: str = "-g"  # The least flag that puts whole source spans in the debug data.
    has_info_table_maps: bool = False  # Whether `-finfo-table-map` exists.
    has_single_map_entries: bool = False  # Whether a map may have form A of rts/info_table_map.py.
    has_plugin_libraries: bool = False  # Whether `-fplugin-library` exists.
    resets_no_pie: bool = False  # Whether `-pgml` needs `-pgml-supports-no-pie` after it.

    @property
    def name(self) -> str:
        major, minor = self.number
        return f"{major}.{minor}"


_GHC_8_10 = Series(
    (8, 10),
    Support.TESTED,
    Layout(
        header=8,
        why_blocked=26,
        block_info=32,
        thread_id=40,
        thread_id_bits=32,
        bound=56,
        capability=64,
        transaction=72,
        label=None,
        cost_stack=112,
        catch_handler=8,
        context_switch=1176,
    ),
)
_GHC_9_0 = _GHC_8_10._replace(
    number=(9, 0),
    support=Support.TESTED,
    layout=_GHC_8_10.layout._replace(thread_id_bits=64),
)
_GHC_9_2 = _GHC_9_0._replace(
    number=(9, 2),
    support=Support.RELEASED,
    layout=_GHC_9_0.layout._replace(context_switch=1192, has_small_fields=True),
    source_notes_flag="-g3",
    has_info_table_maps=True,
    has_single_map_entries=True,
)
_GHC_9_4 = _GHC_9_2._replace(number=(9, 4), support=Support.FROM_SOURCE, resets_no_pie=True)
_GHC_9_6 = _GHC_9_4._replace(
    number=(9, 6),
    support=Support.TESTED,
    layout=_GHC_9_4.layout._replace(label=80, cost_stack=120, catch_handler=0, unpacks_sums=True),
    has_single_map_entries=False,
    has_plugin_libraries=True,
)
_GHC_9_8 = _GHC_9_6._replace(number=(9, 8), support=Support.RELEASED)
_GHC_9_10 = _GHC_9_8._replace(
    number=(9, 10),
    support=Support.TESTED,
    layout=_GHC_9_8.layout._replace(
        why_blocked=32,
        block_info=40,
        thread_id=48,
        bound=64,
        capability=72,
        transaction=80,
        label=88,
        cost_stack=128,
    ),
)
_GHC_9_12 = _GHC_9_10._replace(
    number=(9, 12),
    support=Support.SIMULATED,
    layout=_GHC_9_10.layout._replace(guards_handlers=True),
)
_GHC_9_14 = _GHC_9_12._replace(number=(9, 14), support=Support.FROM_SOURCE)

ALL_SERIES = (
    *(_GHC_8_10, _GHC_9_0, _GHC_9_2, _GHC_9_4, _GHC_9_6),
    *(_GHC_9_8, _GHC_9_10, _GHC_9_12, _GHC_9_14),
)
# The series that `fun-ghc` builds its plugin for. recorder/plugin/FunGdb/Compat.hs has their APIs.
RECORDABLE_SERIES = ALL_SERIES[1:]
# Those whose dumps it can read, to follow variables through optimised code.
TRACEABLE_SERIES = (_GHC_9_0, _GHC_9_6, _GHC_9_10)


def series_numbered(major: int, minor: int) -> Series:
    """Return a series' row. One that has no row gets the facts of the last row before it."""
    number = (major, minor)
    earlier = [series for series in ALL_SERIES if series.number <= number]
    nearest = earlier[-1] if earlier else ALL_SERIES[0]
    if nearest.number == number:
        return nearest
    return nearest._replace(number=number, support=Support.UNKNOWN)


def guess_series(constants: bytes, catch_words: int) -> Series:
    """Return the oldest series that has the features of a runtime whose version is unknown.

    `constants` is the binary's read-only data, and `catch_words` the size of its catch frame
    without the header.
    """
    if b"ghc-internal:" in constants:
        return _GHC_9_10
    if b"no-automatic-heap-samples" in constants:
        return _GHC_9_6 if catch_words == 1 else _GHC_9_2
    return _GHC_9_0 if b"ghc-bignum:" in constants else _GHC_8_10

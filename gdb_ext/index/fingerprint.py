"""A hash of bytes that hold addresses, which stays the same when a linker moves those.

The bytes are read as one long number, modulo a prime. That is linear: each four-byte field adds its
value times a weight for its position. The fields that refer to one target all change by the same
amount, so one of them, times their weights together, cancels them all. A field that was missed, or
that changes unlike the rest of its group, changes the hash, and so costs only time.
"""

from __future__ import annotations

import struct
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import chain, compress, repeat
from operator import mod, mul, sub

_FIELD = struct.Struct("<I")
_PRIME = sys.hash_info.modulus  # `hash` of a number is its remainder by this Mersenne prime.
_PERIOD = _PRIME.bit_length()
_WEIGHTS = [1 << 8 * offset % _PERIOD for offset in range(_PERIOD)]  # Of a byte, by its offset.

# The offset of one field of each group, the groups' weights, bytes that are left out, and the hash.
Fingerprint = tuple[list[int], list[int], list[int], int]


def of_groups(
    data: bytes, groups: Iterable[Collection[int]], skipped: Iterable[int] = ()
) -> Fingerprint:
    """Return the fingerprint of some bytes, given the offsets of the fields in each group."""
    listed, left_out = list(filter(None, groups)), sorted(skipped)
    firsts, weights = list(map(min, listed)), list(map(_weight, listed))
    return firsts, weights, left_out, _hash(data, firsts, weights, left_out)


def of_guesses(data: bytes, groups: Iterable[Collection[int]]) -> Fingerprint:
    """The same, for fields that may be false. Where two overlap, the bytes of both are left out."""
    listed = list(map(set, groups))  # Two searches may find one field.
    offsets = sorted(chain.from_iterable(listed))
    is_close = list(map(_FIELD.size.__gt__, map(sub, offsets[1:], offsets)))
    unsure = {*compress(offsets, is_close), *compress(offsets[1:], is_close)}
    skipped = {offset + byte for offset in unsure for byte in range(_FIELD.size)}
    return of_groups(data, (group - unsure for group in listed), skipped)


def matches(data: bytes, fingerprint: Fingerprint) -> bool:
    """Return whether bytes have a fingerprint. They must be as long as those that it is from."""
    *fields, expected = fingerprint
    return _hash(data, *fields) == expected


def _weight(offsets: Collection[int]) -> int:
    if len(offsets) < _PERIOD:
        return sum([_WEIGHTS[offset % _PERIOD] for offset in offsets]) % _PRIME
    counts = Counter(map(mod, offsets, repeat(_PERIOD)))
    return sum(_WEIGHTS[offset] * count for offset, count in counts.items()) % _PRIME


def _hash(
    data: bytes, firsts: Sequence[int], weights: Sequence[int], skipped: Sequence[int]
) -> int:
    unpack = _FIELD.unpack_from
    moving = sum(map(mul, [unpack(data, offset)[0] for offset in firsts], weights))
    moving += sum([data[offset] * _WEIGHTS[offset % _PERIOD] for offset in skipped])
    return (hash(int.from_bytes(data, "little")) - moving) % _PRIME

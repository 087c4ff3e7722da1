"""Fingerprints of made-up bytes, whose fields move as a linker would move them."""

import random
import struct

from gdb_ext.index import fingerprint


def linked(template, groups, targets):
    data = bytearray(template)
    for group, target in zip(groups, targets, strict=True):
        for offset in group:
            struct.pack_into("<I", data, offset, target - offset)
    return bytes(data)


def test_only_a_move_of_whole_groups_is_passed_over():
    chance = random.Random(5)
    for _ in range(100):
        template = chance.randbytes(chance.randrange(64, 2000))
        offsets = chance.sample(range(0, len(template) - 4, 5), len(template) // 8)
        groups = [offsets[n::3] for n in range(3)]
        before, after = (
            linked(template, groups, [chance.randrange(1 << 12, 1 << 32) for _ in groups])
            for _ in range(2)
        )
        taken = fingerprint.of_guesses(before, groups)
        assert fingerprint.matches(after, taken)
        changed = bytearray(after)
        changed[chance.randrange(len(changed))] ^= chance.randrange(1, 256)
        assert not fingerprint.matches(bytes(changed), taken)


def test_fields_that_overlap_are_left_out_and_no_more():
    data = bytes(range(32))
    taken = fingerprint.of_guesses(data, [[4, 20], [6]])
    ignored = [
        offset
        for offset in range(len(data))
        if fingerprint.matches(data[:offset] + b"\xff" + data[offset + 1 :], taken)
    ]
    assert ignored == [*range(4, 10), *range(20, 24)]

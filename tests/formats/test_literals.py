"""Numbers, characters and strings, against GHC's own `show`."""

import random
import struct

import pytest

from gdb_ext.haskell.values import literals
from tests.support.building import haskell, run


def shown_by_ghc(requests):
    return run([haskell("literals", flags="-O0").binary], input="\n".join(requests)).splitlines()


@pytest.mark.parametrize(
    ("kind", "code", "precision"),
    [("double", "d", literals.DOUBLE), ("float", "f", literals.FLOAT)],
)
def test_reals(kind, code, precision):
    generator, size = random.Random(1), struct.calcsize(code)
    values = [0.0, -0.0, 0.1, 0.09, 9999999.0, 1e7, 1e23, 5e-324, 1e-45, float("-inf")]
    values += [base**power for base in (2.0, 10.0) for power in range(-38, 39)]
    patterns = [struct.pack(code, value) for value in values]
    patterns += [generator.randbytes(size) for _ in range(500)] + [b"\xff" * size]
    ours = [literals.real(struct.unpack(code, each)[0], precision).text for each in patterns]
    assert ours == shown_by_ghc(f"{kind} {int.from_bytes(each, 'little')}" for each in patterns)


def test_characters_and_strings():
    codes = range(0xA1)
    ours = [literals.character(code).text for code in codes]
    assert ours == shown_by_ghc(f"char {code}" for code in codes)
    generator = random.Random(2)
    texts = [[*map(ord, generator.choices("\0\x0e\x11H19\"'\\&\n\x7féλ", k=5))] for _ in range(500)]
    ours = [literals.string(text, ascii_only=True).text for text in texts]
    assert ours == shown_by_ghc(" ".join(map(str, text)) for text in texts)

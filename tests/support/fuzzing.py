"""Damages files and memory from a seed. Any error but an InspectError fails the round.

FUN_GDB_FUZZ_SCALE=N makes every run N times as long. A failure names the seed of its round.
"""

import contextlib
import os
import random

from gdb_ext.cli.stacks import StackReport, Wishes, as_text
from gdb_ext.errors import InspectError
from gdb_ext.model.memory import Memory
from gdb_ext.model.threads import Surroundings
from gdb_ext.render.style import PLAIN
from tests.support.limits import Runaway, capped

SCALE = int(os.environ.get("FUN_GDB_FUZZ_SCALE", "1"))


def quiet(message):
    """Takes the messages of progress."""


def raise_again(error):
    raise error


def stacks_of(core, memory):
    report = StackReport(core.program, Wishes(members=True))
    report.read(memory, core.threads, Surroundings(core.signal))
    return "\n".join(as_text(report, PLAIN, shows_idle=True))


def damaged_copy(generator, binary, area, path):
    data = bytearray(binary.read_bytes())
    damage(generator, data, *area)
    path.unlink(missing_ok=True)
    path.write_bytes(data)
    return str(path)


def fuzz(rounds, attempt):
    """Run `attempt` with a generator for each seed. Returns the answers that it gave."""
    answers = []
    for seed in range(rounds * SCALE):
        try:
            with capped(), contextlib.suppress(InspectError):
                answers.append(attempt(random.Random(seed)))
        except (Exception, Runaway) as error:
            raise AssertionError(f"seed {seed}: {error!r}") from error
    return answers


def damage(generator, data, start, size):
    for _ in range(generator.choice([1, 3, 10, 40])):
        # Headers come first, and matter most.
        at = start + generator.randrange(size if generator.random() < 0.8 else min(size, 64))
        count = min(generator.choice([1, 1, 1, 2, 4, 8]), start + size - at)
        fills = [generator.randbytes(count), b"\xff" * count, bytes(count), b"\x7f" * count]
        # A value that is nearly right, or right elsewhere, gets further than noise does.
        other = start + generator.randrange(size - count + 1)
        nearly = bytes([(data[at] + generator.choice([-8, -1, 1, 8])) % 256])
        fill = generator.choice([*fills, data[other : other + count], nearly, nearly])
        data[at : at + len(fill)] = fill


class Overlay(Memory):
    """A core's memory with some words replaced. It notes which words are looked at."""

    def __init__(self, core, replaced):
        super().__init__(core.memory().read)
        self.replaced = replaced
        self.seen = set()

    def read(self, address, size):
        data = bytearray(super().read(address, size))
        self.seen.update(range(address & ~7, address + min(size, 512), 8))
        for at, word in self.replaced.items():
            for byte in range(max(at, address), min(at + 8, address + size)):
                data[byte - address] = word >> 8 * (byte - at) & 0xFF
        return bytes(data)

    def word(self, address):
        return self.unsigned(address, 8)


def replace_some(generator, memory, addresses):
    """Words that could be mistaken for good ones do more harm than noise does."""
    replaced = {}
    for address in generator.sample(addresses, generator.choice([1, 4, 16, 64])):
        other = generator.choice(addresses)
        replaced[address] = generator.choice(
            [
                *(0, (1 << 64) - 1, generator.getrandbits(generator.choice([8, 32, 64]))),
                *(other, address - 8, memory.word(other), memory.word(other)),
                memory.word(address) ^ 1 << generator.randrange(64),
            ]
        )
    return replaced


def fuzz_memory(core, rounds, read):
    """Damage the words that `read` looks at. Returns what it says of the undamaged memory."""
    whole = Overlay(core, {})
    expected = read(whole)
    addresses, memory = sorted(whole.seen), core.memory()
    answers = fuzz(rounds, lambda each: read(Overlay(core, replace_some(each, memory, addresses))))
    assert len(answers) > rounds * SCALE // 2
    assert set(answers) - {expected}, "the damage was never noticed"
    return expected

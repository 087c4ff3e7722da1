"""The reader of glibc's malloc on made-up memory, and the reader of cgroups' quotas."""

import struct
from types import SimpleNamespace

import pytest

from gdb_ext.errors import MemoryFaultError
from gdb_ext.heap.outside import glibc, lost_blocks
from gdb_ext.model.memory import Memory
from gdb_ext.targets.processors import quotas

DATA, HEAP, END = 0x10000, 0x20000, 0x21000
ARENA = DATA + 0x100


class Process:
    """A main arena with a tcache, and then chunks of 48 bytes."""

    def __init__(self, protects_links=True):
        self.bytes = bytearray(END)
        self.memory = Memory(self._read)
        self._protects_links = protects_links
        self.chunks = [HEAP + 0x290 + 48 * number for number in range(8)]
        top = self.chunks[-1] + 48
        for at in range(ARENA + 112, ARENA + 2144, 16):
            self.put(at, at - 16, at - 16)
        self.put(ARENA + 96, top)
        self.put(ARENA + 2160, ARENA, 0, 1, END - HEAP)
        self.put(HEAP + 8, 0x291)
        self.put(top + 8, END - top | 1)
        for chunk in self.chunks:
            self.put(chunk + 8, 49)

    def _read(self, address, size):
        if not DATA <= address <= END - size:
            raise MemoryFaultError(address)
        return bytes(self.bytes[address : address + size])

    def put(self, address, *words):
        struct.pack_into(f"<{len(words)}Q", self.bytes, address, *words)

    def link(self, chunk, target):
        self.put(chunk + 16, target ^ (chunk + 16 >> 12 if self._protects_links else 0))

    def blocks(self, constants=b"corrupted double-linked list"):
        sections = {".data": SimpleNamespace(address=DATA, size=0x1000)}
        elf = SimpleNamespace(sections=sections, constants=lambda: constants)
        image = SimpleNamespace(name="libc.so.6", elf=elf)

        class File(tuple):
            image = property(lambda self: self[0])

        return glibc.read_blocks(SimpleNamespace(mappings=[File((image, 0))]), self.memory, [])


@pytest.mark.parametrize("protects_links", [True, False])
def test_chunks_in_bins_fast_bins_and_the_tcache_are_free(protects_links):
    process = Process(protects_links)
    chunks = process.chunks
    process.put(chunks[1] + 8, 48)  # The chunk before this one is in a bin.
    process.put(ARENA + 24, chunks[2])
    process.link(chunks[2], chunks[3])
    process.link(chunks[3], 0)
    struct.pack_into("<H", process.bytes, HEAP + 16 + 2, 2)
    process.put(HEAP + 16 + 128 + 8, chunks[5] + 16)
    process.link(chunks[5], chunks[6] + 16)
    process.link(chunks[6], 0)
    blocks = process.blocks()
    assert list(blocks.starts) == [HEAP, chunks[1], chunks[4], chunks[7]]
    assert blocks.is_whole and blocks.free_bytes + sum(blocks.sizes) == END - HEAP


@pytest.mark.parametrize("size", [1, 41, 1 << 40 | 1, (1 << 64) - 1])
def test_a_damaged_chunk_ends_the_walk_and_says_so(size):
    process = Process()
    process.put(process.chunks[3] + 8, size)
    assert not process.blocks().is_whole


def test_a_fast_bin_in_a_circle_ends():
    process = Process()
    process.put(ARENA + 24, process.chunks[2])
    process.link(process.chunks[2], process.chunks[2])
    assert len(process.blocks().starts) == 8


def test_another_allocator_is_not_read():
    assert Process().blocks(b"musl") is None
    process = Process()
    process.put(ARENA + 2160, 0)
    assert process.blocks() is None


def test_a_block_is_reached_through_others_and_by_its_middle():
    process = Process()
    first, second, third, fourth, *_ = process.chunks
    process.put(first + 48, second + 30)  # Its last word, which is in the next chunk's header.
    process.put(third + 16, fourth + 16)
    reached = lost_blocks.reached_from([[first + 16]], process.memory, process.blocks())
    assert list(reached[:5]) == [0, 1, 1, 0, 0]


def test_quotas_of_both_versions_of_cgroups(tmp_path):
    files = {
        "proc/7/cgroup": "3:cpu,cpuacct:/old\n2:cpuset:/\n0::/slice/unit\n",
        "sys/fs/cgroup/slice/unit/cpu.max": "max 100000\n",
        "sys/fs/cgroup/slice/cpu.max": "150000 100000\n",
        "sys/fs/cgroup/cpu/old/cpu.cfs_quota_us": "50000\n",
        "sys/fs/cgroup/cpu/old/cpu.cfs_period_us": "100000\n",
        "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "-1\n",
        "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert sorted(quotas(7, tmp_path)) == [0.5, 1.5]

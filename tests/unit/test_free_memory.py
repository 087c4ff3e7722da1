"""The memory that is left under cgroups, on made-up /proc and /sys."""

import pytest

from gdb_ext.targets.free_memory import available_memory

MACHINE = 8_000 * 1024
UNIT = "sys/fs/cgroup/system.slice/shop.service"
OLD = "sys/fs/cgroup/memory"


def group(folder, limit, used, stat=""):
    return {
        f"{folder}/memory.max": limit,
        f"{folder}/memory.current": used,
        f"{folder}/memory.stat": stat,
    }


@pytest.mark.parametrize(
    ("membership", "files", "left"),
    [
        ("0::/", {}, MACHINE),
        ("0::/", group("sys/fs/cgroup", "max", 900), MACHINE),
        # Shared memory counts as `file`, and cannot be reclaimed.
        (
            "0::/",
            group("sys/fs/cgroup", 1000, 990, "file 900\nactive_file 200\ninactive_file 500"),
            710,
        ),
        ("0::/system.slice/shop.service", group(UNIT, 1000, 400), 600),
        (
            "0::/system.slice/shop.service",
            {**group(UNIT, 1000, 400), **group("sys/fs/cgroup/system.slice", 2000, 1900)},
            100,
        ),
        (
            "5:cpu,cpuacct:/docker/1f\n4:memory:/docker/1f\n0::/docker/1f",
            {
                f"{OLD}/memory.limit_in_bytes": 1000,
                f"{OLD}/memory.usage_in_bytes": 990,
                f"{OLD}/memory.stat": "inactive_file 1\ntotal_inactive_file 500",
            },
            510,
        ),
    ],
)
def test_the_tightest_limit_counts_and_the_page_cache_does_not(membership, files, left, tmp_path):
    machine = {"proc/meminfo": "MemFree: 1 kB\nMemAvailable: 8000 kB"}
    for name, text in {**machine, "proc/self/cgroup": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert available_memory(tmp_path) == left

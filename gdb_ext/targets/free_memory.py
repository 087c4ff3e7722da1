"""How much memory this process can take, within the limits of the machine and of its cgroups."""

from __future__ import annotations

import contextlib
import re
import resource
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from gdb_ext.targets.procfs import amount_in, contents
from gdb_ext.text import decode


class _Hierarchy(NamedTuple):
    """Where one version of cgroups keeps the memory controller's figures."""

    mount: str
    limit: str
    used: str
    cache: tuple[str, str]  # The keys in memory.stat for pages of files, which can be reclaimed.


# From Documentation/admin-guide/cgroup-v2.rst and cgroup-v1/memory.rst, by the controller's name
# in /proc/self/cgroup.
_HIERARCHIES = {
    "": _Hierarchy(
        "sys/fs/cgroup", "memory.max", "memory.current", ("active_file", "inactive_file")
    ),
    "memory": _Hierarchy(
        "sys/fs/cgroup/memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
}


def available_memory(root: Path = Path("/")) -> int:
    """Return the bytes that are left under the tightest limit. `root` holds proc and sys."""
    amounts = [amount_in(str(root / "proc/meminfo"), "MemAvailable"), *_left_in_groups(root)]
    address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
    if address_space != resource.RLIM_INFINITY:
        amounts.append(address_space - amount_in("/proc/self/status", "VmSize"))
    return max(min(amounts), 0)


def _left_in_groups(root: Path) -> Iterator[int]:
    """Yield what is left in our own group, such as a systemd unit's, and in each one above it.

    A container may be told the host's name for its group, and find that group at the top.
    """
    memberships = decode(contents(str(root / "proc/self/cgroup")))
    for controllers, path in re.findall(r"(?m)^\d+:([^:]*):/(.*)", memberships):
        our_group = PurePosixPath(path)
        for name in _HIERARCHIES.keys() & controllers.split(","):
            hierarchy = _HIERARCHIES[name]
            for group in (our_group, *our_group.parents):
                with contextlib.suppress(OSError, ValueError):  # The group has no limit.
                    yield _left_in(root / hierarchy.mount / group, hierarchy)


def _left_in(folder: Path, hierarchy: _Hierarchy) -> int:
    limit, used = (int((folder / name).read_text()) for name in (hierarchy.limit, hierarchy.used))
    figures = dict(re.findall(r"(\w+) (\d+)", decode(contents(str(folder / "memory.stat")))))
    return limit - used + sum(int(figures.get(key, 0)) for key in hierarchy.cache)

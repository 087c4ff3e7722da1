"""A profile as a flame graph."""

from __future__ import annotations

from gdb_ext.model.profile import Activity, Profile, ProfileFrame
from gdb_ext.render.flame_graph import Tree, draw

_HUES = {
    "own code": 28,
    "libraries": 50,
    Activity.FOREIGN.value: 120,
    Activity.COLLECTOR.value: 205,
    Activity.RUNTIME.value: 275,
    Activity.KERNEL.value: 0,
    Activity.WAITING.value: 175,
}


def flame_graph(profile: Profile, title: str) -> str:
    root = Tree()
    for calls, count in profile.drawn_stacks():
        node = root
        node.count += count
        for call in calls:
            node = node.children.setdefault((call.name, _kind(call)), Tree())
            node.count += count
    return draw(root, title, _HUES, lambda count: f"{count:,} samples")


def _kind(call: ProfileFrame) -> str:
    if call.activity is Activity.LANGUAGE:
        return "own code" if call.is_own else "libraries"
    return str(call.activity.value)

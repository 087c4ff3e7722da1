"""A flame graph: one SVG file that refers to nothing outside itself."""

from __future__ import annotations

import colorsys
import zlib
from collections.abc import Callable, Iterator, Mapping
from html import escape
from typing import NamedTuple

from gdb_ext.text import printable

# Sizes are in pixels.
_WIDTH, _MARGIN, _HEADER, _ROW = 1200, 10, 64, 17
_CHARACTER, _PADDING = 7.3, 3  # The width of one character of the font, and the room around text.
_NARROWEST = 0.2  # A narrower box is left out.
_FEWEST_CHARACTERS = 3  # A box with room for fewer has no label.

# The script zooms on a click. It reads names from the document, so no name is ever run as code.
_SCRIPT = f"""
const boxes = [...document.querySelectorAll("g")].map(g => ({{
  g, rect: g.querySelector("rect"), text: g.querySelector("text"), name: g.dataset.name,
  start: +g.dataset.start, end: +g.dataset.start + +g.dataset.count}}));
for (const chosen of boxes) chosen.g.addEventListener("click", () => {{
  const scale = {_WIDTH - 2 * _MARGIN} / (chosen.end - chosen.start);
  for (const box of boxes) {{
    const start = Math.max(box.start, chosen.start), end = Math.min(box.end, chosen.end);
    box.g.style.display = end > start ? "" : "none";
    if (end <= start) continue;
    const x = {_MARGIN} + (start - chosen.start) * scale, width = (end - start) * scale;
    const room = Math.floor((width - {2 * _PADDING}) / {_CHARACTER});
    box.rect.setAttribute("x", x);
    box.rect.setAttribute("width", width);
    box.text.setAttribute("x", x + {_PADDING});
    const shortened = room < {_FEWEST_CHARACTERS} ? "" : ".." + box.name.slice(2 - room);
    box.text.textContent = box.name.length <= room ? box.name : shortened;
  }}
}});
"""


class Tree:
    """A box of the graph, and the boxes that stand on it."""

    def __init__(self) -> None:
        self.count = 0
        self.children: dict[tuple[str, str], Tree] = {}  # By name and kind.


class _Box(NamedTuple):
    name: str
    kind: str
    level: int
    start: int
    samples: int


def draw(root: Tree, title: str, hues: Mapping[str, int], measure: Callable[[int], str]) -> str:
    """Return the SVG. `hues` colours each kind of box, and `measure` puts a count into words."""
    total = max(root.count, 1)
    scale = (_WIDTH - 2 * _MARGIN) / total
    boxes = list(_boxes(root, smallest=_NARROWEST / scale))
    height = _HEADER + _ROW * (1 + max(box.level for box in boxes)) + _MARGIN
    parts = [
        '<?xml version="1.0" encoding="UTF-8"?>',
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" '
        f'viewBox="0 0 {_WIDTH} {height}" font-family="monospace" font-size="12">',
        "<style>g { cursor: pointer } g:hover rect { stroke: black }</style>",
        f'<rect width="{_WIDTH}" height="{height}" fill="white"/>',
        f'<text x="{_MARGIN}" y="22" font-size="16">{escape(printable(title))}</text>',
        *_legend(hues),
    ]
    for box in boxes:
        size = f"{measure(box.samples)}, {box.samples / total:.1%}"
        parts.append(_drawn(box, scale, height, size, hues))
    parts += [f"<script><![CDATA[{_SCRIPT}]]></script>", "</svg>\n"]
    return "\n".join(parts)


def _boxes(root: Tree, smallest: float) -> Iterator[_Box]:
    pending = [(_Box("all", "", 0, 0, root.count), root)]
    while pending:
        box, node = pending.pop()
        yield box
        start = box.start
        for name, kind in sorted(node.children):
            child = node.children[name, kind]
            if child.count >= smallest:
                above = _Box(printable(name), kind, box.level + 1, start, child.count)
                pending.append((above, child))
            start += child.count


def _colour(hues: Mapping[str, int], kind: str, name: str = "") -> str:
    if kind not in hues:
        return "#dddddd"
    lightness = 0.66 + zlib.crc32(name.encode()) % 16 / 100
    channels = colorsys.hls_to_rgb(hues[kind] / 360, lightness, 0.8)
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)


def _legend(hues: Mapping[str, int]) -> Iterator[str]:
    x = float(_MARGIN)
    for kind in hues:
        yield f'<rect x="{x:.0f}" y="35" width="12" height="12" fill="{_colour(hues, kind)}"/>'
        yield f'<text x="{x + 17:.0f}" y="45">{kind}</text>'
        x += 40 + _CHARACTER * len(kind)
    yield f'<text x="{_WIDTH - _MARGIN}" y="45" text-anchor="end">click a box to zoom</text>'


def _shortened(name: str, room: int) -> str:
    """Return as much of a name's end as fits. The end of a qualified name says the most."""
    if len(name) <= room:
        return name
    return ".." + name[2 - room :] if room >= _FEWEST_CHARACTERS else ""


def _drawn(box: _Box, scale: float, height: int, size: str, hues: Mapping[str, int]) -> str:
    x, width = _MARGIN + box.start * scale, box.samples * scale
    y = height - _MARGIN - _ROW * (box.level + 1)
    label = _shortened(box.name, int((width - 2 * _PADDING) / _CHARACTER))
    name = escape(box.name)
    return (
        f'<g data-name="{name}" data-start="{box.start}" data-count="{box.samples}">'
        f"<title>{name} ({size})</title>"
        f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{_ROW - 1}" '
        f'fill="{_colour(hues, box.kind, box.name)}" stroke="white" stroke-width="0.5"/>'
        f'<text x="{x + _PADDING:.1f}" y="{y + 12}">{escape(label)}</text></g>'
    )

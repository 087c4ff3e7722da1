"""A flame graph: one SVG file that refers to nothing outside itself."""

from __future__ import annotations

import colorsys
import zlib
from collections.abc import Callable, Iterator, Mapping
from html import escape
from typing import NamedTuple

from gdb_ext.text import printable

_WIDTH, _MARGIN, _HEADER, _ROW = 1200, 10, 64, 17
_CHARACTER, _PADDING = 7.3, 3  # The width of one character of the font, and the room around text.
_NARROWEST = 0.2

# The same text in every file: it takes names from the document, so none is ever part of a script.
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
    box.text.textContent =
      box.name.length <= room ? box.name : room < 3 ? "" : ".." + box.name.slice(2 - room);
  }}
}});
"""


class Tree:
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
    """`hues` has one for each kind of box, and `measure` puts a count into words."""
    scale = (_WIDTH - 2 * _MARGIN) / max(root.count, 1)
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
        *(
            _drawn(
                box,
                scale,
                height,
                f"{measure(box.samples)}, {box.samples / max(root.count, 1):.1%}",
                hues,
            )
            for box in boxes
        ),
        f"<script><![CDATA[{_SCRIPT}]]></script>",
        "</svg>\n",
    ]
    return "\n".join(parts)


def _boxes(root: Tree, smallest: float) -> Iterator[_Box]:
    pending = [(_Box("all", "", 0, 0, root.count), root)]
    while pending:
        box, node = pending.pop()
        yield box
        start = box.start
        for key in sorted(node.children):
            child = node.children[key]
            if child.count >= smallest:
                pending.append(
                    (_Box(printable(key[0]), key[1], box.level + 1, start, child.count), child)
                )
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


def _drawn(box: _Box, scale: float, height: int, size: str, hues: Mapping[str, int]) -> str:
    x, width = _MARGIN + box.start * scale, box.samples * scale
    y = height - _MARGIN - _ROW * (box.level + 1)
    # The end of a qualified name says more than its start.
    room = int((width - 2 * _PADDING) / _CHARACTER)
    label = box.name if len(box.name) <= room else "" if room < 3 else ".." + box.name[2 - room :]
    name = escape(box.name)
    return (
        f'<g data-name="{name}" data-start="{box.start}" data-count="{box.samples}">'
        f"<title>{name} ({size})</title>"
        f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{_ROW - 1}" '
        f'fill="{_colour(hues, box.kind, box.name)}" stroke="white" stroke-width="0.5"/>'
        f'<text x="{x + _PADDING:.1f}" y="{y + 12}">{escape(label)}</text></g>'
    )

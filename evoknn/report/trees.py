"""Draw trees from left to right, so that each leaf has a line of its own, however long its name."""

import math
import textwrap
from dataclasses import dataclass, field
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from ..expression.panels import Panel
from .outline import Box, outline, panels_of
from .style import literal, shorten

# Places are in characters across and lines down; these are their sizes at the full font size.
_FONT, _CHARACTER, _LINE = 9, 0.082, 0.24  # points, inches, inches
_GAP, _NARROWEST = 5, 48
_LARGEST = 40  # inches


@dataclass
class _Layout:
    texts: list[tuple[float, float, str, str]] = field(default_factory=list)  # x, y, text, style
    edges: list[tuple[float, float, float, float]] = field(default_factory=list)
    width: float = _NARROWEST
    height: float = 0

    def caption(self, text: str, style: str) -> None:
        for line in textwrap.wrap(shorten(text, 600), int(self.width * 0.9)):
            self.texts.append((0, self.height, line, style))
            self.height += 0.8

    def place(self, box: Box, x: float) -> float:
        """Put a box and all under it, and return the box's line."""
        text = box.weight + shorten(box.name)
        end = x + len(text)
        lines = [self.place(child, end + _GAP) for child in box.children]
        y = (lines[0] + lines[-1]) / 2 if lines else self.height
        self.height += not lines
        self.width = max(self.width, end + 1)
        self.edges += [(x, y, end + _GAP, line) for line in lines]  # from behind the text
        self.texts.append((x, y, text, "operator" if lines else "leaf"))
        return y


_STYLES: dict[str, dict[str, Any]] = {
    "title": {"weight": "bold"},
    "note": {"color": "0.35"},
    "leaf": {"bbox": {"boxstyle": "round,pad=0.2", "fc": "#e3eef8", "ec": "none"}},
    "operator": {
        "bbox": {"boxstyle": "round,pad=0.25", "fc": "#fde9cf", "ec": "0.5", "lw": 0.6},
    },
}


def plot_trees(source: Any, ax: Axes | None = None) -> Axes:
    """Draw a fitted model's trees, or one tree. A forest shows its heaviest member."""
    page = TreePage(panels_of(source))
    if ax is None:
        ax = plt.figure(figsize=page.inches).add_axes((0, 0, 1, 1))
    page.draw(ax)
    return ax


class TreePage:
    """Many trees go in columns that make a roughly square page, which is `inches` wide and high."""

    def __init__(self, panels: list[Panel]) -> None:
        layouts = list(map(_lay_out, panels))
        self.step = max((part.width for part in layouts), default=1) + _GAP
        across = math.sqrt(sum(part.height for part in layouts) * _LINE / (self.step * _CHARACTER))
        columns = max(1, min(len(layouts), round(across)))
        self.rows = [layouts[first : first + columns] for first in range(0, len(layouts), columns)]
        self.heights = [max(part.height for part in row) + 0.7 for row in self.rows]
        self.width, self.height = columns * self.step - _GAP + 2, sum(self.heights) + 0.5
        self.full = np.array([self.width * _CHARACTER, self.height * _LINE])
        self.inches = tuple(self.full * min(1, _LARGEST / self.full.max()))

    def draw(self, ax: Axes) -> None:
        """The font shrinks to fit."""
        shrink = min(1, *np.array(ax.get_window_extent().size) / ax.figure.dpi / self.full)
        for number, row in enumerate(self.rows):
            for column, layout in enumerate(row):
                _draw(ax, layout, column * self.step, sum(self.heights[:number]), _FONT * shrink)
        ax.set(xlim=(-1, self.width - 1), ylim=(self.height - 1, -1))
        ax.set_axis_off()


def _lay_out(panel: Panel) -> _Layout:
    layout = _Layout()
    layout.caption(panel.title, "title")
    layout.height += 0.3
    layout.place(outline(panel.tree), 0)
    layout.caption(panel.footnote, "note")
    return layout


def _draw(ax: Axes, layout: _Layout, left: float, top: float, size: float) -> None:
    for x, y, end, line in layout.edges:
        xs = [left + place for place in (x, end - _GAP / 2, end - _GAP / 2, end)]
        ax.plot(xs, [top + y, top + y, top + line, top + line], color="0.6", lw=0.8)
    for x, y, text, style in layout.texts:
        options = {"va": "center", "size": size, "family": "monospace", **_STYLES[style]}
        ax.text(left + x, top + y, literal(text), in_layout=False, **options)

"""Draw trees from left to right, so that each leaf has a line of its own, however long its name."""

import math
import textwrap
from base64 import b64encode
from dataclasses import dataclass, field
from html import escape
from io import BytesIO
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..distance.algebra import is_weight
from ..expression.features import is_leaf_root
from ..expression.grammar import format_tree
from ..expression.nodes import Constant, Node
from ..expression.trees import Nodes, Panel, branches
from .style import literal, needing, shorten


class Box(NamedTuple):
    """A node as it is drawn, or a whole leaf: a bracket's feature, or a measure with its steps.

    A constant weight joins the box of the subtree that it multiplies.
    """

    name: str
    weight: str  # such as "0.5 × ", or nothing
    children: list["Box"]
    is_formula: bool = False


def panels_of(source: Any) -> list[Panel]:
    """The captioned trees of a fitted model, or a single tree with no caption."""
    if isinstance(source, list) and source and isinstance(source[0], Node):
        return [Panel("", [], [], source)]
    return list(needing(source, "model_", "trees").panels())


def outline(tree: Nodes) -> Box:
    if is_leaf_root(root := tree[0]):
        return Box(format_tree(tree), "", [], is_formula=True)
    children = list(map(outline, branches(tree, 0)))
    if is_weight(root) and not children[0].children:
        factor, child = children
        return child._replace(weight=f"{factor.name} × {child.weight}")
    return Box(root.format() if isinstance(root, Constant) else root.name, "", children)


# x is measured in characters and y in lines. These are their sizes at the full font size.
_FONT, _CHARACTER, _LINE = 9, 0.082, 0.24  # points, inches, inches
_GAP, _NARROWEST = 5, 48
_LARGEST = 40  # inches
_LONGEST_FORMULA = 160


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
        """Lay out a box at `x` and its children to the right; return its y."""
        name = shorten(box.name, _LONGEST_FORMULA) if box.is_formula else shorten(box.name)
        text = box.weight + name
        end = x + len(text)
        lines = [self.place(child, end + _GAP) for child in box.children]
        y = (lines[0] + lines[-1]) / 2 if lines else self.height
        self.height += not lines
        self.width = max(self.width, end + 1)
        self.edges += [(x, y, end + _GAP, line) for line in lines]  # from behind the text
        style = "operator" if lines else "feature" if box.is_formula else "leaf"
        self.texts.append((x, y, text, style))
        return y


_STYLES: dict[str, dict[str, Any]] = {
    "title": {"weight": "bold"},
    "note": {"color": "0.35"},
    "leaf": {"bbox": {"boxstyle": "round,pad=0.2", "fc": "#e3eef8", "ec": "none"}},
    "feature": {"bbox": {"boxstyle": "round,pad=0.2", "fc": "#e0f2df", "ec": "none"}},
    "operator": {
        "bbox": {"boxstyle": "round,pad=0.25", "fc": "#fde9cf", "ec": "0.5", "lw": 0.6},
    },
}


def plot_trees(source: Any, ax: Axes | None = None) -> Axes:
    """Draw formulas as trees. For a forest, draw those of the member with the largest weight.

    Parameters
    ----------
    source : estimator or deap.gp.PrimitiveTree
        A fitted model, or one tree.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from evoknn import report
    >>> from evoknn.distance import DistanceSet
    >>> tree = DistanceSet(["age", "height"]).parse("max(age, height)")
    >>> report.plot_trees(tree).figure.savefig("tree.svg")
    """
    page = TreePage(panels_of(source))
    if ax is None:
        ax = plt.figure(figsize=page.inches).add_axes((0, 0, 1, 1))
    page.draw(ax)
    return ax


class TreePage:
    """Lays trees out in a roughly square grid. `inches` is its width and height."""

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
        """Draw the page on `ax`, shrinking the font if it would not fit."""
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


def portrait(model: Any) -> dict[str, str]:
    """What a notebook shows for a model: its trees and formulas, by MIME type."""
    panels, image = panels_of(model), BytesIO()
    page = TreePage(panels)
    figure = Figure(page.inches)  # unknown to pyplot, which would show it a second time
    page.draw(figure.add_axes((0, 0, 1, 1)))
    figure.savefig(image, format="png", dpi=100)
    picture = b64encode(image.getvalue()).decode()
    texts = ("\n".join([p.title, format_tree(p.tree), p.footnote]).strip() for p in panels)
    formulas = "".join(f'<pre style="white-space: pre-wrap">{escape(text)}</pre>' for text in texts)
    html = (
        f"<div><code>{escape(repr(model))}</code><br>"
        f'<img alt="The trees of the model" src="data:image/png;base64,{picture}">'
        f"<details><summary>Formulas</summary>{formulas}</details></div>"
    )
    return {"text/html": html, "image/png": picture}

"""Draw an explanation's signals: the row over its neighbours, as each leaf sees them."""

import math
import textwrap
from base64 import b64encode
from html import escape
from io import BytesIO
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ..common import Floats, check_integer
from .style import NothingToDraw, colour, label, literal, one_line

_MOST = 6
# In inches: the page, and the margins of a panel within its cell of the grid.
_WIDTH, _CELL, _HEADING, _NOTE = 8.0, 1.75, 0.62, 0.17
_LEFT, _RIGHT, _ABOVE, _BELOW = 0.48, 0.12, 0.28, 0.26
_CHARACTER = 0.069  # of a panel's title
_MOST_LINKS = 64
_ROUND = 1, 2, 5, 10  # steps between ticks

_GREY = "0.35"
_ROW: dict[str, Any] = {"color": "black", "lw": 1.4, "zorder": 4}
_NEAR: dict[str, Any] = {"color": colour(0), "lw": 1.2, "zorder": 3}
_FAR: dict[str, Any] = {"color": colour(1), "lw": 1.2, "zorder": 2}
_FAINT: dict[str, Any] = {"lw": 0.8, "alpha": 0.5}  # all but the nearest of a side
_LINKS: dict[str, Any] = {"color": "0.65", "lw": 0.5, "zorder": 1}


def plot_explanation(why: Any, ax: Axes | None = None, *, most: int = _MOST) -> Axes:
    """Draw an explained row's signals over its neighbours', in a panel for each leaf.

    Each panel shows what its leaf compares, after any steps, for three rows of each side: the
    nearest, and faintly the two heaviest others. Under a `dtw` leaf the winner's nearest is drawn
    again, lower down, and linked to the row by the warping path. For a forest, the leaves and
    neighbours are those of the member with the largest weight.

    Parameters
    ----------
    why : evoknn.explanation.Explanation
        From `explain`, of a model whose formula reads a signal.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. By default, on a new figure.
    most : int, default=6
        How many leaves to show, from the largest part down.

    Returns
    -------
    matplotlib.axes.Axes
        The panels are its `child_axes`.

    Examples
    --------
    >>> from evoknn import KMeanClassifier, report
    >>> X = [[[0, 3, 0, 0, 0]], [[1, 1, 1, 1, 1]]]
    >>> model = KMeanClassifier(1, distance="dtw(x0, 0.5)").fit(X, ["peak", "flat"])
    >>> report.plot_explanation(model.explain([[0, 0, 0, 3, 0]])).figure.savefig("why.svg")
    """
    page = SignalPage(why, most)
    if ax is None:
        ax = plt.figure(figsize=page.inches).add_axes((0, 0, 1, 1))
    page.draw(ax)
    return ax


class SignalPage:
    """Lays the leaves out in one or two columns. `inches` is its width and height."""

    def __init__(self, why: Any, most: int = _MOST) -> None:
        check_integer("most", most, 1)
        if not hasattr(why, "signals"):
            raise ValueError(f"Expected what a model's explain(row) returns, not {why!r:.80}.")
        if not why.signals:
            raise NothingToDraw("No leaf of this explanation reads a signal: print it instead.")
        self.why, self.shown = why, why.signals[:most]
        self.columns = 1 if len(self.shown) in (1, 3) else 2
        notes = [why.caption]
        if len(self.shown) < len(why.signals):
            notes.append(f"Shown: {len(self.shown)} of {len(why.signals)} leaves of signals.")
        self.notes = textwrap.wrap(one_line(" ".join(notes)), 130)
        grid = math.ceil(len(self.shown) / self.columns) * _CELL
        self.inches = _WIDTH, _HEADING + grid + _NOTE * (len(self.notes) + 0.5)

    def figure(self) -> Figure:
        """A figure unknown to pyplot, which would show it in a notebook a second time."""
        figure = Figure(self.inches)
        self.draw(figure.add_axes((0, 0, 1, 1)))
        return figure

    def draw(self, ax: Axes) -> None:
        """Draw the page on `ax`, shrinking the font if it would not fit."""
        shrink = min(1, *np.array(ax.get_window_extent().size) / ax.figure.dpi / self.inches)
        (width, height), cell = self.inches, _WIDTH / self.columns
        ax.set(xlim=(0, width), ylim=(0, height))
        ax.set_axis_off()
        verdict, near, far = self.why.headings
        ax.text(_LEFT, height - 0.25, label(verdict, 84), size=10 * shrink, weight="bold")
        self._legend(ax, near, far, 8.5 * shrink)
        for place, seen in enumerate(self.shown):
            line, column = divmod(place, self.columns)
            corner = column * cell + _LEFT, height - _HEADING - (line + 1) * _CELL + _BELOW
            size = cell - _LEFT - _RIGHT, _CELL - _ABOVE - _BELOW
            panel = ax.inset_axes((*corner, *size), transform=ax.transData)
            _draw_signals(panel, seen)
            _annotate(panel, seen, int(size[0] / _CHARACTER), 8 * shrink)
        for line, note in enumerate(reversed(self.notes)):
            ax.text(_LEFT, _NOTE * (line + 0.6), literal(note), size=8 * shrink, color=_GREY)

    def _legend(self, ax: Axes, near: str, far: str, size: float) -> None:
        entries = [("this row", _ROW), (label(near, 32), _NEAR), (label(far, 32), _FAR)]
        if any(seen.path is not None for seen in self.shown):
            entries.append(("warping path to the nearest", _LINKS | {"lw": 0.8}))
        legend = ax.legend(
            [Line2D([], [], **style) for _, style in entries],
            ["-"] * len(entries),  # set last, or matplotlib would hide `_name`
            loc="center left",
            bbox_to_anchor=(_LEFT, self.inches[1] - 0.46),
            bbox_transform=ax.transData,
            ncols=len(entries),
            frameon=False,
            fontsize=size,
            borderpad=0,
            borderaxespad=0,
            handlelength=1.5,
            columnspacing=1.5,
        )
        for text, (written, _) in zip(legend.get_texts(), entries, strict=True):
            text.set_text(written)


def _draw_signals(ax: Axes, seen: Any) -> None:
    near, far = seen.near.to_numpy(), seen.far.to_numpy()
    own = near[:0] if seen.row is None else seen.row[None]
    marker = "o" if near.shape[1] == 1 else ""  # as a signal's length is
    for name, signals, style in ("far", far, _FAR), ("near", near, _NEAR), ("row", own, _ROW):
        for rank, signal in enumerate(signals):
            ax.plot(signal, marker=marker, gid=name, **(style | _FAINT if rank else style))
    ax.margins(x=0.01)
    ax.xaxis.set_major_locator(MaxNLocator(8, steps=_ROUND, integer=True, min_n_ticks=1))
    ax.yaxis.set_major_locator(MaxNLocator(4, steps=_ROUND))
    if not (drawn := np.vstack([own, near, far])).size:
        ax.set(xticks=[], yticks=[])
    elif seen.path is not None:
        _draw_path(ax, seen.row, near[0], seen.path, drawn)


def _draw_path(ax: Axes, row: Floats, nearest: Floats, path: Any, drawn: Floats) -> None:
    """The neighbour lies below all the others, or the links would be too short to see."""
    low, high = drawn.min(), drawn.max()
    drop = max((nearest - drawn.min(axis=0)).max(), 0) + 0.5 * ((high - low) or 1)
    ax.plot(nearest - drop, gid="lowered", **_NEAR)
    ours, theirs = path[np.unique(np.linspace(0, len(path) - 1, _MOST_LINKS).round().astype(int))].T
    ends = np.array([[ours, row[ours]], [theirs, nearest[theirs] - drop]])
    ax.add_collection(LineCollection(list(ends.transpose(2, 0, 1)), **_LINKS))
    # The scale is true only of the signals that are not lowered.
    ticks = np.asarray(MaxNLocator(3, steps=_ROUND).tick_values(low, high))
    ax.set_yticks(ticks[(low <= ticks) & (ticks <= high)])


def _annotate(ax: Axes, seen: Any, room: int, size: float) -> None:
    """The leaf and its part above the panel, in `room` characters."""
    part = f"{seen.part:+z.3g}".replace("-", "−")
    room -= len(part) + 2
    squeeze = np.clip(room / len(seen.leaf), 0.7, 1)  # the font shrinks before a formula is cut
    title = label(seen.leaf, round(room / squeeze))
    ax.set_title(title, loc="left", family="monospace", size=size * squeeze, pad=4, y=1)
    ax.set_title(part, loc="right", size=size, color=colour(int(seen.part < 0)), pad=4, y=1)
    if seen.row is None:
        note = "missing in this row"
        ax.text(0.99, 0.97, note, transform=ax.transAxes, ha="right", va="top", size=size)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color("0.7")
    ax.tick_params(labelsize=0.875 * size, length=2, pad=2, color="0.7", labelcolor=_GREY)
    # An offset or a power of ten would be written over the title.
    ax.yaxis.set_major_formatter(lambda value, _: f"{value:z.6g}".replace("-", "−"))


def signals_as_html(why: Any) -> str:
    """What a notebook shows of an explanation's signals."""
    page, image = SignalPage(why), BytesIO()
    page.figure().savefig(image, format="png", dpi=150)
    words = escape(f"The row over its neighbours, as each leaf sees them. {why.caption}")
    return (
        f'<img alt="{words}" width="{_WIDTH * 100:.0f}" style="max-width: 100%" '
        f'src="data:image/png;base64,{b64encode(image.getvalue()).decode()}">'
    )

"""The course of many searches: each method's median and quartiles, on each data set."""

import math
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ..common import Floats, listing
from .style import colour, label, side_legend

SEARCH = ["data", "method", "seed", "fold", "member", "label"]  # which search a record is of
_MOST_POINTS, _MOST_ACROSS = 1000, 3
_DASHES = "-", "--", "-.", ":"  # so that lines can be told apart in grey, or where they coincide


def plot_quartiles(table: pd.DataFrame, ax: Any) -> list[Axes]:
    """Draw `y` against `x`, and return each data set's panel."""
    sets = list(table["data"].unique())
    panels = _panels(len(sets)) if ax is None else list(np.ravel(ax))
    if len(panels) != len(sets):
        raise ValueError(
            f"ax has {len(panels)} axes, but {listing(sets)} need {len(sets)}: give one for each, "
            "or choose one with data=."
        )
    styles: dict[str, dict[str, Any]] = {
        method: {"color": colour(place), "linestyle": _DASHES[place % len(_DASHES)]}
        for place, method in enumerate(table["method"].unique())
    }
    for panel, name in zip(panels, sets, strict=True):
        for method, own in table[table["data"] == name].groupby("method", sort=False):
            style, (x, (low, median, high)) = styles[str(method)], _quartiles(own)
            panel.fill_between(x, low, high, step="post", color=style["color"], alpha=0.2, lw=0)
            panel.plot(x, median, drawstyle="steps-post", marker="o" * (len(x) < 2), **style)
        panel.set_title(label(name))
    top_right = panels[-1 if ax is not None else _across(len(sets)) - 1]
    side_legend(top_right, [Line2D([], [], **s) for s in styles.values()], list(map(label, styles)))
    return panels


def _across(count: int) -> int:
    return count if count <= _MOST_ACROSS else math.ceil(math.sqrt(count))


def _panels(count: int) -> list[Axes]:
    across = _across(count)
    down = math.ceil(count / across)
    figure = plt.figure(figsize=(2 + 3.4 * across, 0.4 + 2.8 * down), layout="constrained")
    return [figure.add_subplot(down, across, place + 1) for place in range(count)]


def _quartiles(table: pd.DataFrame) -> tuple[Floats, Floats]:
    """Places along `x`, and the three quartiles there of every search's latest `y`.

    Were a search left out once it stopped, or before it began, the rest would be a biased sample.
    """
    by_search = table.sort_values("x", kind="stable").groupby(
        [key for key in SEARCH if key in table], sort=False, dropna=False
    )
    x = np.unique(table["x"][table["x"] >= by_search["x"].min().max()])
    x = x[np.linspace(0, len(x) - 1, min(len(x), _MOST_POINTS)).round().astype(int)]
    latest = [run["y"].to_numpy()[run["x"].searchsorted(x, "right") - 1] for _, run in by_search]
    with np.errstate(invalid="ignore"):  # between infinite values there is nothing to draw
        return x, np.quantile(latest, [0.25, 0.5, 0.75], axis=0)

"""Plots of a search: fitness by generation, and score against size of formula."""

from typing import Any

import numpy as np
import pandas as pd
from deap.tools import Logbook
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ..common import listing
from .style import NothingToDraw, axes_for, colour, label, needing, side_legend

_MAX_LINEAR_SIZE = 40
_STATISTICS = {"max": "maximum", "min": "minimum", "avg": "population mean", "mean": "mean"}
_LEGEND_ABOVE: dict[str, Any] = {
    "loc": "lower left",
    "bbox_to_anchor": (0, 1),
    "ncols": 3,
    "frameon": False,
}


def plot_history(history: Any, ax: Axes | None = None) -> Axes:
    """Draw fitness by generation. A composite has a line for each class, a forest for each member.

    Parameters
    ----------
    history : estimator or deap.tools.Logbook
        An evolved model, or a logbook with any of `max`, `min`, `avg` and `mean`. Of several
        objectives, the first is drawn. Of a `MultiStatistics` logbook, the chapter with "fit" in
        its name is drawn, or else the first.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from evoknn import DistanceTreeClassifier, read_table, report
    >>> model = DistanceTreeClassifier(generations=3, random_state=0).fit(*read_table("iris"))
    >>> ax = report.plot_history(model)
    """
    logbook = history if isinstance(history, Logbook) else needing(history, "history_", "history")
    chapter = next(iter(sorted(logbook.chapters, key=lambda c: "fit" not in c.lower())), None)
    table = _statistics_table(logbook if chapter is None else logbook.chapters[chapter])
    ax, classes = axes_for(ax, 7, 4), table.groupby("label", sort=False)
    if table["member"].notna().any():
        for _, run in table.groupby("member"):
            ax.plot(run["gen"], run["max"], color=colour(0), alpha=0.4, marker=".")
        ax.set_title("The best of each member")
    elif len(classes) > 1:
        lines = [
            ax.plot(r["gen"], r["max"], color=colour(i))[0] for i, (_, r) in enumerate(classes)
        ]
        side_legend(ax, lines, [label(name) for name, _ in classes])
        ax.set_title("The best for each class")
    else:
        # With a minimum in the log, we cannot tell which end is the best.
        names = _STATISTICS if "min" in table else _STATISTICS | {"max": "best"}
        for key in filter(table.__contains__, names):
            style = "steps-post" if key in ("max", "min") else "default"
            marker = "." * (len(table) < 2)
            ax.plot(table["gen"], table[key], label=names[key], drawstyle=style, marker=marker)
        ax.legend(**_LEGEND_ABOVE)
    ax.set(xlabel="generation", ylabel=label(chapter or "fitness"))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return ax


def _statistics_table(logbook: Logbook) -> pd.DataFrame:
    """A row for each record, with a number in each column of statistics."""
    table = pd.DataFrame(list(logbook), dtype=object)
    if not (keys := [key for key in _STATISTICS if key in table]):
        raise NothingToDraw(f"The logbook has none of the statistics {listing(_STATISTICS)}.")
    table[keys] = table[keys].map(lambda objectives: np.ravel(objectives)[0])
    absent = {"gen": table.index, "label": None, "member": None}
    return table.assign(**{key: value for key, value in absent.items() if key not in table})


def plot_front(model: Any, ax: Axes | None = None) -> Axes:
    """Draw the best score found at each size of formula, and circle the model's own formula.

    Parameters
    ----------
    model : estimator
        A fitted model that has `front_`.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from evoknn import DistanceTreeClassifier, read_table, report
    >>> model = DistanceTreeClassifier(generations=3, random_state=0).fit(*read_table("iris"))
    >>> ax = report.plot_front(model)
    """
    front = needing(model, "front_", "front of formulas")
    ax, own = axes_for(ax, 6, 4), front[[row == model.formulas_ for row in front["formulas"]]]
    ax.plot(
        front["size"],
        front["score"].cummax(),
        drawstyle="steps-post",
        color="0.7",
        label="best so far",
    )
    ax.plot(front["size"], front["score"], "o", color=colour(0), label="formulas")
    ax.plot(own["size"], own["score"], "o", ms=13, mfc="none", mec=colour(3), label="this model")
    ax.set(xlabel="size: mentions of columns", ylabel="cross-validated score on the training rows")
    if front["size"].max() > _MAX_LINEAR_SIZE:
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:g}")
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.legend(**_LEGEND_ABOVE)
    return ax

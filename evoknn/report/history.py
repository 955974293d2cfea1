"""Plots of a search: fitness by generation, and score against size of formula."""

from typing import Any

import pandas as pd
from deap.tools import Logbook
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .style import axes_for, colour, label, needing, side_legend

_MAX_LINEAR_SIZE = 40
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
        An evolved model, or a logbook with `max` and `avg`.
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
    table = pd.DataFrame(
        list(logbook), columns=["gen", "max", "avg", "label", "member"], dtype=object
    )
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
        ax.plot(
            table["gen"],
            table["max"],
            label="best",
            drawstyle="steps-post",
            marker="." * (len(table) < 2),
        )
        ax.plot(table["gen"], table["avg"], label="population mean")
        ax.legend(**_LEGEND_ABOVE)
    ax.set(xlabel="generation", ylabel="fitness")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return ax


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
    ax.set(xlabel="leaves", ylabel="cross-validated score on the training rows")
    if front["size"].max() > _MAX_LINEAR_SIZE:
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:g}")
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.legend(**_LEGEND_ABOVE)
    return ax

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
    """Draw fitness by generation, from a fitted model or a DEAP logbook with `max` and `avg`.

    A composite has a line for each class, and a forest for each member.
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
    """Draw the best score at each size of formula, and ring the model's own."""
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

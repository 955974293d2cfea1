"""Plots of a search: its statistics as it goes on, and score against size of formula."""

from typing import Any

import numpy as np
import pandas as pd
from deap.tools import Logbook
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ..common import check_choice, listing, suggest
from .quartiles import SEARCH, plot_quartiles
from .style import NothingToDraw, axes_for, colour, label, needing, side_legend

_MAX_LINEAR_SIZE = 40
_STATISTICS = {"max": "maximum", "min": "minimum", "avg": "population mean", "mean": "mean"}
_COURSES = {"gen": "generation", "evaluations": "evaluations", "seconds": "seconds"}
_LEGEND_ABOVE: dict[str, Any] = {
    "loc": "lower left",
    "bbox_to_anchor": (0, 1),
    "ncols": 3,
    "frameon": False,
}


def plot_history(
    history: Any,
    ax: Any = None,
    *,
    statistic: str = "fitness",
    x: str = "gen",
    data: str | None = None,
) -> Axes:
    """Draw fitness, or another statistic, over the course of one fit or of a comparison's many.

    Of one fit, a composite has a line for each class, and a forest for each member. A comparison
    has a panel for each data set, with each method's median and quartiles over all its searches.
    One that has stopped keeps its last value, and a line begins once all have a value.

    Parameters
    ----------
    history : estimator, deap.tools.Logbook or Results
        An evolved model, a logbook, or the results of `evoknn.compare`.
    ax : matplotlib.axes.Axes or a list of them, default=None
        Where to draw, with one for each panel. By default, on a new figure.
    statistic : str, default="fitness"
        Any key of the history, such as "size" or "diversity". "fitness" is whichever of `max`,
        `min`, `avg` and `mean` one search has, and the `max` of several. Of several objectives,
        the first is drawn. In a `MultiStatistics` logbook it names a chapter: for "fitness", the
        one with "fit" in its name, or else the first.
    x : {"gen", "evaluations", "seconds"}, default="gen"
        What measures the course of a search.
    data : str, optional
        The one data set of a comparison to draw.

    Returns
    -------
    matplotlib.axes.Axes
        The first panel.

    Examples
    --------
    >>> from evoknn import DistanceTreeClassifier, compare, read_table, report
    >>> model = DistanceTreeClassifier(generations=3, random_state=0).fit(*read_table("iris"))
    >>> ax = report.plot_history(model)
    >>> methods = {"tree": DistanceTreeClassifier(generations=2)}
    >>> results = compare(methods, {"iris": read_table("iris")}, cv=2, seeds=range(2))
    >>> report.plot_history(results, x="evaluations").get_ylabel()
    'best fitness'
    """
    check_choice("x", x, _COURSES)
    if hasattr(history, "histories"):
        key = "max" if statistic == "fitness" else statistic
        table = _numbers(_histories(history, data), key, x)
        panels = plot_quartiles(table, ax)
        panels[0].set_ylabel("best fitness" if key == "max" else label(statistic))
    elif data is not None:
        raise ValueError("data chooses among the data sets of a comparison, and this is one fit.")
    else:
        is_logbook = isinstance(history, Logbook)
        logbook = history if is_logbook else needing(history, "history_", "history")
        panels = [_plot_logbook(logbook, ax, statistic, x)]
    for panel in panels:
        panel.set_xlabel(_COURSES[x])
        if x != "seconds":
            panel.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    return panels[0]


def _histories(results: Any, data: str | None) -> pd.DataFrame:
    table: pd.DataFrame = results.histories
    if data is not None:
        check_choice("data", data, list(results.scores["data"].unique()))
        table = table[table["data"] == data]
    if table.empty:
        raise NothingToDraw("None of these fits has a history.")
    return table


def _plot_logbook(logbook: Logbook, ax: Axes | None, statistic: str, x: str) -> Axes:
    table, chapters = pd.DataFrame(list(logbook)), logbook.chapters
    if statistic == "fitness":
        statistic = min(chapters, key=lambda name: "fit" not in name.lower(), default=statistic)
    if statistic in chapters:  # which repeats the logbook's own keys, such as `gen`
        table = pd.DataFrame(list(chapters[statistic]))
    names = {statistic: statistic}
    if is_summary := statistic in chapters or statistic == "fitness":
        # With a minimum in the log, we cannot tell which end is the best.
        names = _STATISTICS | {"max": "best"} if statistic == "fitness" else _STATISTICS
        names = {k: v for k, v in (_STATISTICS if "min" in table else names).items() if k in table}
        if not names:
            raise NothingToDraw(f"The logbook has none of the statistics {listing(_STATISTICS)}.")
    table["gen"] = table.get("gen", table.index)
    curves = {key: _numbers(table, key, x) for key in names}
    ax, first = axes_for(ax, 7, 4), next(iter(curves.values()))
    what = "The best" if is_summary else label(statistic)
    if "member" in table:
        for _, run in first.groupby("member"):
            ax.plot(run["x"], run["y"], color=colour(0), alpha=0.4, marker=".")
        ax.set_title(f"{what} of each member")
    elif "label" in table and len(classes := first.groupby("label", sort=False)) > 1:
        lines = [ax.plot(r["x"], r["y"], color=colour(i))[0] for i, (_, r) in enumerate(classes)]
        side_legend(ax, lines, [label(name) for name, _ in classes])
        ax.set_title(f"{what} for each class")
    else:
        for key, run in curves.items():
            style, marker = (
                "steps-post" if key in ("max", "min") else "default",
                "." * (len(run) < 2),
            )
            ax.plot(run["x"], run["y"], label=names[key], drawstyle=style, marker=marker)
        if is_summary:
            ax.legend(**_LEGEND_ABOVE)
    ax.set_ylabel(label(statistic))
    return ax


def _numbers(table: pd.DataFrame, key: str, x: str) -> pd.DataFrame:
    """The records that have both keys, with their numbers as the columns `x` and `y`."""
    found = {}
    for axis, name in ("x", x), ("y", key):
        if name not in table or table[name].isna().all():
            known = list(table.dropna(axis=1, how="all").columns.difference(SEARCH, sort=False))
            raise NothingToDraw(f"The history has no {name!r}: {suggest(str(name), known)}")
        try:
            found[axis] = table[name].map(lambda objectives: np.ravel(objectives)[0]).astype(float)
        except (TypeError, ValueError, IndexError):
            raise ValueError(f"The history's {name!r} is not a number in every record.") from None
    return table.filter(SEARCH).assign(**found).dropna(subset=["x", "y"])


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

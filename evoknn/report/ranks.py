"""The mean ranks of compared methods, as a critical-difference diagram."""

from itertools import combinations
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ..common import check_number
from .style import axes_for, colour, label


def plot_ranks(
    results: Any, ax: Axes | None = None, *, score: str | None = None, alpha: float = 0.05
) -> Axes:
    """Draw each method's mean rank, with a bar across methods that the tests cannot tell apart.

    Parameters
    ----------
    results : Results
        From `evoknn.compare`.
    ax : Axes, optional
        By default a new figure's.
    score : str, optional
        The score to rank by. By default the first. Of `size` and `seconds`, the least is best.
    alpha : float, default=0.05
        The level of the signed-rank tests, which are corrected for all pairs by Holm's method.
        They are over the data sets, or on a single one over its seeds.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from evoknn import KMeanClassifier, compare, read_table, report
    >>> methods = {"k-Mean": KMeanClassifier(), "guess": DummyClassifier()}
    >>> report.plot_ranks(compare(methods, {"iris": read_table("iris")})).get_xlabel()
    'mean rank by accuracy on 1 data set (1 is best)'
    """
    if not hasattr(results, "ranks"):
        raise ValueError(f"Expected the results of evoknn.compare, not {results!r:.80}.")
    check_number("alpha", alpha, 0, 1)
    score = results.scores.columns[4] if score is None else score
    ranks = results.ranks(score).mean().sort_values(kind="stable")
    failed, sets = results.means(score).isna().sum(), results.scores["data"].nunique()
    names = [
        label(name) + f" (failed on {failed[name]})" * bool(failed[name]) for name in ranks.index
    ]
    bars = _alike(list(ranks.index), results.tests(score), alpha)

    ax = axes_for(ax, 5.5 + 0.08 * max(map(len, names)), 1.3 + 0.3 * (len(ranks) + len(bars) / 2))
    rows, foot = range(len(ranks)), len(ranks) + len(bars) / 2
    ax.plot(ranks.to_numpy(), rows, "o", color=colour(0), zorder=3)
    ax.vlines(ranks, rows, foot, color="0.8", lw=0.8)
    for row, rank in enumerate(ranks):
        ax.annotate(f"{rank:.2f}", (rank, row), (6, 0), textcoords="offset points", va="center")
    for place, (first, last) in enumerate(bars):
        ends, height = [ranks[first], ranks[last]], len(ranks) + (place - 0.5) / 2
        ax.plot(ends, [height] * 2, "|-", color="black", lw=3, solid_capstyle="butt")
    ax.set_yticks(rows, names)
    ax.set(xlim=(0.8, 0.3 + 1.06 * len(ranks)), ylim=(foot, -0.7))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set_xlabel(f"mean rank by {label(score)} on {sets} data set{'s' * (sets > 1)} (1 is best)")
    seeds = results.scores["seed"].nunique()
    over = f", over {seeds} seeds" * (sets == 1 and seeds > 1)
    ax.set_title(
        f"A bar joins methods that do not differ at p < {alpha:g}{over}", fontsize="medium"
    )
    return ax


def _alike(methods: list[str], tests: Any, alpha: float) -> list[tuple[str, str]]:
    """The ends of each longest run of `methods` in which no two differ."""
    differing = {
        frozenset([row.method, row.against]) for row in tests.itertuples() if row.p < alpha
    }
    runs, reached = [], 0
    for first in range(len(methods)):
        for last in range(len(methods) - 1, max(first, reached), -1):
            if differing.isdisjoint(map(frozenset, combinations(methods[first : last + 1], 2))):
                runs.append((methods[first], methods[last]))
                reached = last
                break
    return runs

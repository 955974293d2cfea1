"""ROC curves."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from ..common import listing
from ..roc import hull_area, roc_curve, roc_hull
from .style import NothingToDraw, axes_for, colour, label, needing, side_legend


def plot_roc(model: Any, X: ArrayLike, y: ArrayLike, ax: Axes | None = None) -> Axes:
    """Draw each class's ROC curve against the rest, its hull, and `predict`'s operating point.

    With two classes, only the positive one is drawn.

    Parameters
    ----------
    model : classifier
        A fitted classifier of evoknn.
    X, y : array-like
        Rows that the model was not fitted on, and their labels.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from evoknn import KMeanClassifier, read_table, report
    >>> X, y = read_table("iris")
    >>> ax = report.plot_roc(KMeanClassifier().fit(X[::2], y[::2]), X[1::2], y[1::2])
    """
    classes, truth = needing(model, "classes_", "classes").tolist(), np.asarray(y)
    proba = model.predict_proba(X)
    if truth.shape != (len(proba),):
        raise ValueError(f"y must have one value for each of {len(proba)} rows, not {truth.shape}.")
    wanted = list(getattr(model, "T_", classes[1:] if len(classes) == 2 else classes))
    if not (shown := [name for name in wanted if 0 < (truth == name).sum() < len(truth)]):
        raise NothingToDraw(
            f"A ROC curve needs rows of {listing(wanted)}, and rows of other classes."
        )
    ax = axes_for(ax, 7.5 + 1.3 * (len(shown) > 16), 4.8)
    handles, labels = [], []
    for name in shown:
        code, positive = classes.index(name), truth == name
        points, called = roc_curve(positive, proba[:, code])[0], proba.argmax(axis=1) == code
        handles += ax.plot(*points.T, color=colour(code), lw=1.3)
        ax.plot(*roc_hull(points).T, color=colour(code), lw=0.8, ls="--")
        ax.plot(
            called[~positive].mean(), called[positive].mean(), "o", color=colour(code), mec="white"
        )
        labels.append(f"{label(name, 24)}: AUCH {hull_area(points):.3f}")
    handles += (
        Line2D([], [], color="0.3", ls="--", lw=0.8),
        Line2D([], [], color="0.3", ls="", marker="o"),
    )
    side_legend(ax, handles, [*labels, "convex hull", "operating point"])
    ax.plot([0, 1], [0, 1], color="0.85", lw=0.8, zorder=0)
    ax.set(xlabel="false positive rate", ylabel="true positive rate")
    return ax

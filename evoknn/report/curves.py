"""Plots that judge a classifier on held-out rows: ROC curves and reliability."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from ..common import Floats, Integers, listing
from ..labels import class_codes
from ..roc import hull_area, roc_curve, roc_hull
from .style import NothingToDraw, axes_for, colour, label, needing, side_legend

_BINS = 10
_LARGEST_DOT = 300  # square points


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
    codes = class_codes(truth, model.classes_)
    if not (shown := [n for n in wanted if 0 < (codes == classes.index(n)).sum() < len(codes)]):
        raise NothingToDraw(
            f"A ROC curve needs rows of {listing(wanted)}, and rows of other classes."
        )
    ax = axes_for(ax, 7.5 + 1.3 * (len(shown) > 16), 4.8)
    handles, labels = [], []
    for name in shown:
        positive = codes == (code := classes.index(name))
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


def plot_reliability(models: Any, X: ArrayLike, y: ArrayLike, ax: Axes | None = None) -> Axes:
    """Draw how often a class occurs against the probability that was predicted for it.

    Predictions go into ten bins of equal width, and a dot's area shows how many are in its bin.
    Well calibrated probabilities lie on the diagonal. With two classes, the second is drawn.
    With more, every class is taken against the rest and the predictions are pooled.

    Parameters
    ----------
    models : classifier or dict
        A fitted classifier with `predict_proba`, ours or scikit-learn's, or several by name.
    X, y : array-like
        Rows that the models were not fitted on, and their labels.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from evoknn import KMeanClassifier, read_table, report
    >>> X, y = read_table("iris")
    >>> models = {f"k = {k}": KMeanClassifier(k).fit(X[::2], y[::2]) for k in (1, 5)}
    >>> ax = report.plot_reliability(models, X[1::2], y[1::2])
    """
    named = models if isinstance(models, Mapping) else {type(models).__name__: models}
    classes = _shared_classes(named)
    drawn = classes[1:] if len(classes) == 2 else classes
    curves = [_reliability(model, X, y, drawn) for model in named.values()]
    most = max(counts.max() for _, _, counts in curves)

    ax, handles = axes_for(ax, 7.5, 4.8), []
    for place, (predicted, observed, counts) in enumerate(curves):
        handles += ax.plot(predicted, observed, color=colour(place), lw=0.8, alpha=0.5)
        ax.scatter(
            predicted, observed, _LARGEST_DOT * counts / most, color=colour(place), alpha=0.8
        )
    handles += ax.plot([0, 1], [0, 1], color="0.6", lw=0.8, ls="--", zorder=0)
    labels = [*(label(name, 28) for name in named), "perfect calibration"]
    for count in sorted({max(1, int(float(f"{most / share:.1g}"))) for share in (3, 15, 75)}):
        size = np.sqrt(_LARGEST_DOT * count / most)
        handles.append(Line2D([], [], color="0.6", ls="", marker="o", ms=size))
        labels.append(f"{count:,} prediction" + "s" * (count > 1))
    side_legend(ax, handles, labels)
    what = f"class {label(drawn[0], 24)}" if len(drawn) == 1 else "each class"
    ax.set(xlabel=f"predicted probability of {what}", ylabel="observed frequency")
    return ax


def _shared_classes(models: Mapping[Any, Any]) -> list[Any]:
    """The classes of some fitted classifiers, which must all have the same ones."""
    if not models:
        raise NothingToDraw("models is empty: give a classifier, or a dict of them by name.")
    for name, model in models.items():
        if not (hasattr(model, "classes_") and hasattr(model, "predict_proba")):
            raise NothingToDraw(f"{name} is not a fitted classifier with predict_proba.")
    first, *others = (np.asarray(model.classes_).tolist() for model in models.values())
    for other in others:
        if set(other) != set(first):
            raise ValueError(f"The models' classes differ: {listing(first)} and {listing(other)}.")
    return list(first)


def _reliability(
    model: Any, X: ArrayLike, y: ArrayLike, drawn: list[Any]
) -> tuple[Floats, Floats, Integers]:
    """The mean prediction, observed frequency and count in each bin that is not empty."""
    classes, truth, proba = np.asarray(model.classes_), np.asarray(y), model.predict_proba(X)
    if truth.shape != (len(proba),):
        raise ValueError(f"y must have one value for each of {len(proba)} rows, not {truth.shape}.")
    if pd.isna(truth).any():
        raise ValueError("y has missing labels: drop those rows first.")
    occurs = class_codes(truth, classes)[:, None] == np.arange(len(classes))
    if not occurs.any():
        raise NothingToDraw(f"y has none of the model's classes, {listing(classes.tolist())}.")
    columns = [classes.tolist().index(name) for name in drawn]
    proba, occurs = proba[:, columns].ravel(), occurs[:, columns].ravel()
    bins = np.clip(np.ceil(proba * _BINS), 1, _BINS)
    _, places, counts = np.unique(bins, return_inverse=True, return_counts=True)
    return np.bincount(places, proba) / counts, np.bincount(places, occurs) / counts, counts

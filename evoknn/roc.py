"""ROC curves, their convex hulls, and the areas under both. A point is (FPR, TPR)."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .common import Floats, Mask
from .labels import positive_rows


def auch(y_true: ArrayLike, y_score: ArrayLike, *, pos_label: Any = None) -> float:
    """The area under the convex hull of the ROC curve (AUCH), which is never below the AUC.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        The true labels.
    y_score : array-like of shape (n_rows,)
        Scores that are higher for rows more likely to be positive.
    pos_label : label, default=None
        The positive class. By default, the greater of two labels.

    Returns
    -------
    float

    Examples
    --------
    >>> from evoknn import auch
    >>> auch([0, 1, 0, 1], [0.1, 0.3, 0.6, 0.9])
    0.875
    """
    scores = np.asarray(y_score, dtype=float)
    if scores.ndim != 1 or scores.shape != np.shape(y_true):
        raise ValueError(
            f"auch needs one score for each label, not {np.shape(y_true)} and {scores.shape}."
        )
    if np.isnan(scores).any():
        raise ValueError("auch cannot rank y_score, which contains NaN.")
    return hull_area(roc_curve(positive_rows("y_true", y_true, len(scores), pos_label), scores)[0])


def roc_hull(points: ArrayLike) -> Floats:
    """The upper convex hull of points in ROC space.

    Parameters
    ----------
    points : array-like of shape (n_points, 2)
        Pairs of false and true positive rates. (0, 0) and (1, 1) are added.

    Returns
    -------
    ndarray of shape (n_corners, 2)
        The corners, in order from (0, 0) to (1, 1).

    Examples
    --------
    >>> from evoknn.combiner import roc_hull
    >>> roc_hull([(0.25, 0.75), (0.5, 0.6)]).tolist()
    [[0.0, 0.0], [0.25, 0.75], [1.0, 1.0]]
    """
    return np.array(_hull_corners(_check_points(points)))


def hull_area(points: ArrayLike) -> float:
    """The area under the upper convex hull of points in ROC space.

    Parameters
    ----------
    points : array-like of shape (n_points, 2)
        Pairs of false and true positive rates. (0, 0) and (1, 1) are added.

    Returns
    -------
    float

    Examples
    --------
    >>> from evoknn.combiner import hull_area
    >>> hull_area([(0.25, 0.75), (0.5, 0.6)])
    0.75
    """
    return area_under_hull(_check_points(points))


def area_under_hull(rates: Floats) -> float:
    """`hull_area` without the checks on its input, for use in inner loops."""
    return (
        math.fsum((x1 - x0) * (y0 + y1) for (x0, y0), (x1, y1) in pairwise(_hull_corners(rates)))
        / 2
    )


def _check_points(points: ArrayLike) -> Floats:
    rates = np.asarray(points, dtype=float)
    rates = rates if rates.size else np.empty((0, 2))
    if rates.ndim != 2 or rates.shape[1] != 2 or not ((rates >= 0) & (rates <= 1)).all():
        raise ValueError("ROC points are pairs (FPR, TPR) of numbers from 0 to 1.")
    return rates


def _hull_corners(rates: Floats) -> list[tuple[float, float]]:
    hull = [(0.0, 0.0)]
    for x, y in [*sorted(rates.tolist()), (1.0, 1.0)]:
        if y <= hull[-1][1] and (x, y) != (1, 1):  # a corner is above all points to its left
            continue
        while len(hull) > 1:
            (x0, y0), (x1, y1) = hull[-2:]
            if (x1 - x0) * (y - y0) < (y1 - y0) * (x - x0):
                break
            hull.pop()
        hull.append((x, y))
    return hull


def auc(positive: Mask, scores: Floats, weights: Floats | None = None) -> float:
    """The area under the ROC curve."""
    return area_under(roc_curve(positive, scores, weights)[0])


def area_under(curve: Floats) -> float:
    x, y = curve.T
    return float((x[1:] - x[:-1]) @ (y[1:] + y[:-1]) / 2)


def partial_area(curve: Floats, max_fpr: float) -> float:
    """The area up to a false-positive rate, on McClish's scale: 0.5 is chance, and 1 is perfect."""
    count = curve[:, 0].searchsorted(max_fpr, "right")
    end = max_fpr, np.interp(max_fpr, *curve[count - 1 : count + 1].T)
    area, chance = area_under(np.vstack([curve[:count], end])), max_fpr**2 / 2
    return (1 + (area - chance) / (max_fpr - chance)) / 2


def roc_curve(
    positive: Mask, scores: Floats, weights: Floats | None = None
) -> tuple[Floats, Floats]:
    """The curve's points from (0, 0), and for each the lowest score that counts as positive."""
    order = np.argsort(-scores)
    ranked = scores[order]
    last = np.append(ranked[1:] != ranked[:-1], True)  # tied scores cross a threshold together
    counts = 1 if weights is None else weights
    true, false = (
        np.append(0, (side * counts)[order].cumsum()[last]) for side in (positive, ~positive)
    )
    return np.column_stack([false / false[-1], true / true[-1]]), np.append(np.inf, ranked[last])

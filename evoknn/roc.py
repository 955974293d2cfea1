"""The convex hull of a ROC curve, and the area under it."""

import numpy as np
from numpy.typing import ArrayLike

from ._common import Floats


def auch(y_true: ArrayLike, y_score: ArrayLike) -> float:
    """The area under the ROC convex hull. The greater of the two labels is the positive one."""
    labels, scores = np.asarray(y_true), np.asarray(y_score, dtype=float)
    if labels.ndim != 1 or labels.shape != scores.shape:
        raise ValueError(
            f"auch needs one score for each label, not shapes {labels.shape} and {scores.shape}."
        )
    classes, positive = np.unique(labels, return_inverse=True)
    if len(classes) != 2:
        raise ValueError(f"auch needs exactly 2 classes, but y_true has {len(classes)}.")
    if np.isnan(scores).any():
        raise ValueError("auch cannot rank y_score, which contains NaN.")

    _, level = np.unique(-scores, return_inverse=True)  # tied scores cross a threshold together
    false, true = (np.bincount(level, weights).cumsum() for weights in (1 - positive, positive))
    hull = _upper_hull(np.column_stack([false / false[-1], true / true[-1]]))
    return float(np.trapezoid(hull[:, 1], hull[:, 0]))


def _upper_hull(points: Floats) -> Floats:
    """The corners from (0, 0), given points in rising order."""
    hull = [(0.0, 0.0)]
    for x, y in points.tolist():
        while len(hull) > 1:
            (x0, y0), (x1, y1) = hull[-2:]
            if (x1 - x0) * (y - y0) < (y1 - y0) * (x - x0):
                break
            hull.pop()
        hull.append((x, y))
    return np.array(hull)

"""The area under a combiner's ROC convex hull."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._common import Floats, check_choice, check_table, listing
from ..expression.trees import Nodes
from ..folds import encode
from ..roc import curve, hull_area
from .primitive_set import CombinerSet, outputs

THRESHOLDS = {"thresholds": np.arange(11) / 10, "continuous": np.array([0.5])}


class AuchFitness:
    """Scores trees of `pset` on `scores`, which has a column for each of its components.

    With `curve="thresholds"`, each of T = 0, 0.1, ..., 1 gives one ROC point, from the rows whose
    output is at least 0. With `"continuous"`, the output at T = 0.5 ranks the rows, and gives the
    full curve. The positive class is `pos_label`, by default the greater of two labels.
    """

    def __init__(
        self,
        scores: ArrayLike,
        y: ArrayLike,
        pset: CombinerSet,
        *,
        curve: str = "thresholds",
        pos_label: Any = None,
    ) -> None:
        check_choice("curve", curve, THRESHOLDS)
        table = check_table(scores, pset.components)
        classes, codes = encode("y", y, len(table))
        if len(classes) != 2:
            raise ValueError(f"A ROC curve needs exactly 2 classes, but y has {len(classes)}.")
        positive = codes == positive_code(classes.tolist(), pos_label)
        order = np.argsort(positive, kind="stable")  # negatives first, so that counting is quick
        self._positive, self._negatives = positive[order], int((~positive).sum())
        self._columns = np.array(table[order].T, order="C")
        self._largest = max(1.0, float(np.abs(table).max()))
        self._pset, self._thresholds = pset, THRESHOLDS[curve]

    def __call__(self, tree: Nodes) -> tuple[float]:
        """The area, as DEAP wants it. A tree that gives NaN scores minus infinity."""
        found = self._outputs(tree)
        return (-math.inf if np.isnan(found.min()) else hull_area(self._points(found)),)

    def roc_points(self, tree: Nodes) -> Floats:
        """The (FPR, TPR) points whose hull is scored: one for each T, or the full curve."""
        found = self._outputs(tree)
        if np.isnan(found).any():
            raise ValueError("The combiner gives NaN on these rows.")
        return self._points(found)

    def _outputs(self, tree: Nodes) -> Floats:
        self._pset._check(tree)
        return outputs(tree, self._columns, self._thresholds, self._largest)

    def _points(self, found: Floats) -> Floats:
        if len(found) == 1:
            return curve(self._positive, settled(found[0]))[0]
        sides = np.split(found >= 0, [self._negatives], axis=1)
        return np.array([[np.count_nonzero(row) / len(row) for row in side] for side in sides]).T


def settled(output: Floats) -> Floats:
    """Make ties of sums that differ only by the rounding of the order in which they were added."""
    return np.where(np.abs(output) < 1e3, output.clip(-1e3, 1e3).round(12), output)


def positive_code(classes: list[Any], pos_label: Any) -> int:
    if pos_label is None:
        return 1
    if pos_label not in classes:
        raise ValueError(f"pos_label must be one of {listing(classes)}, not {pos_label!r}.")
    return classes.index(pos_label)

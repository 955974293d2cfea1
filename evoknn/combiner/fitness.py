"""The area under a combiner's ROC convex hull."""

import warnings
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import ArrayLike

from ..common import Floats, check_choice, check_table
from ..evolution.history import described
from ..expression.trees import Nodes, Tree
from ..fused import choose_engine
from ..labels import check_weights, positive_rows
from ..roc import area_under_hull, roc_curve
from .primitive_set import CombinerSet, count_positives, outputs, with_features

THRESHOLDS = {"thresholds": np.arange(11) / 10, "continuous": np.array([0.5])}


class AuchFitness:
    """A DEAP fitness function: the area under a combiner's ROC convex hull.

    Call it with a tree. It returns `(area,)`, which is 0 for a tree that gives NaN.

    Parameters
    ----------
    scores : array or DataFrame
        A column of scores for each of the set's components.
    y : array
        Each row's label, of two.
    pset : CombinerSet
        The set that the trees belong to.
    X : array or DataFrame, optional
        The same rows of the set's `columns`, for trees with square brackets.
    curve : {"thresholds", "continuous"}, default="thresholds"
        With "thresholds", each of T = 0, 0.1, ..., 1 gives one ROC point, so scores should lie from
        0 to 1. With "continuous", the output at T = 0.5 ranks the rows, and gives the full curve.
    pos_label : optional
        The positive class, by default the greater label.
    sample_weight : array, optional
        How many rows each one counts as.
    engine : {"auto", "numexpr", "fused"}, default="auto"
        What computes the trees.

    Methods
    -------
    roc_points

    Examples
    --------
    >>> from evoknn.combiner import AuchFitness, CombinerSet
    >>> pset = CombinerSet(["knn"])
    >>> AuchFitness([[0.1], [0.3], [0.8]], [0, 0, 1], pset)(pset.parse("knn(T)"))
    (1.0,)
    """

    def __init__(
        self,
        scores: ArrayLike,
        y: ArrayLike,
        pset: CombinerSet,
        *,
        X: ArrayLike | None = None,
        curve: str = "thresholds",
        pos_label: Any = None,
        sample_weight: ArrayLike | None = None,
        engine: str = "auto",
    ) -> None:
        check_choice("curve", curve, THRESHOLDS)
        table = check_table(scores, pset.components)
        positive = positive_rows("y", y, len(table), pos_label)
        if curve == "thresholds" and not 0 <= table.min() <= table.max() <= 1:
            warnings.warn(
                f"Scores run from {table.min():g} to {table.max():g}, but T only from 0 to 1: "
                "rescale them, or use curve='continuous'.",
                stacklevel=2,
            )
        order = np.argsort(positive, kind="stable")  # negatives first, so that counting is quick
        weights = check_weights(sample_weight, len(table))
        self._positive, self._sizes = positive[order], np.bincount(positive, weights)
        if not self._sizes.all():
            raise ValueError("sample_weight must be above 0 for some row of each class.")
        self._weights = None if weights is None else weights[order]
        self._columns = np.array(table[order].T, order="C")
        features = pset.by_column(X, len(table))
        self._table = None if features is None else features.take(order, axis=1)
        self._largest = max(1.0, float(np.abs(table).max()))
        self._pset, self._thresholds, self._engine = pset, THRESHOLDS[curve], choose_engine(engine)

    def __call__(self, tree: Nodes) -> tuple[float, ...]:
        """The area, as DEAP wants it. A tree that gives NaN scores 0, the worst."""
        if (points := self.points_unless_invalid(tree)) is None:
            return described([0.0], [Tree(tree)], len(tree), None)
        return described(
            [area_under_hull(points)], [Tree(tree)], len(tree), crc32(points.tobytes())
        )

    def roc_points(self, tree: Nodes) -> Floats:
        """The (FPR, TPR) points whose hull is scored: one for each T, or the full curve."""
        if (points := self.points_unless_invalid(tree)) is None:
            raise ValueError("The combiner gives NaN on these rows.")
        return points

    def points_unless_invalid(self, tree: Nodes) -> Floats | None:
        self._pset.check(tree)
        tree, columns, largest = with_features(tree, self._columns, self._largest, self._table)
        inputs = tree, columns, self._thresholds, largest, self._engine
        if len(self._thresholds) > 1 and self._weights is None:
            counts = count_positives(*inputs, split=self._sizes[0])
            return None if counts is None else counts / self._sizes
        if np.isnan(found := outputs(*inputs)).any():
            return None
        if len(found) == 1 or self._weights is None:
            return roc_curve(self._positive, merge_ties(found[0]), self._weights)[0]
        sides = np.array([~self._positive, self._positive]) * self._weights
        return np.minimum((found >= 0) @ sides.T / self._sizes, 1)


def merge_ties(output: Floats) -> Floats:
    """Make ties of sums that differ only by the rounding of the order in which they were added."""
    return np.where(np.abs(output) < 1e3, output.clip(-1e3, 1e3).round(12), output)

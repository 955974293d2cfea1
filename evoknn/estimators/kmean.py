"""A neighbour classifier with a distance of the user's choosing."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..common import listing
from ..distance import NOT, POWER_MEANS, WEIGHT, Difference, DistanceSet
from ..distance.operators import MEAN, RMS
from ..expression import Operator
from ..expression.primitive_set import check_operators
from ..expression.trees import Tree, over
from ..labels import units_of
from .neighbour import NeighbourClassifier

_NAMED = {"euclidean": RMS, "manhattan": MEAN}


class KMeanClassifier(NeighbourClassifier):
    """Classify by a fixed distance, on the features as they are given: it never scales.

    Parameters
    ----------
    k : int
        The number of neighbours.
    distance : str, dict or list
        "euclidean", "manhattan" or a formula; or one of these for each class, by label or in the
        order of `classes_`.
    rule : {"mean", "vote"}
        The class whose k nearest rows are nearest on average, or a vote of the k nearest rows.
    operators : list of Operator, optional
        Operators that the formulas use, besides the power means, weights and `not`.
    differences : dict, optional
        A `Difference` by column name or position, in place of the absolute difference.
    categorical_features : list, optional
        Columns whose numbers are codes of categories: names, positions or a mask.
    engine : {"auto", "numexpr", "fused"}
        What computes the distances; "auto" is the fused engine where numba is installed.
    n_jobs : int, optional
        Threads that predict; -1 is one for each core.
    """

    def __init__(
        self,
        k: int = 3,
        *,
        distance: str | Mapping[Any, str] | Sequence[str] = "euclidean",
        rule: str = "mean",
        operators: Sequence[Operator] | None = None,
        differences: Mapping[Any, Difference] | None = None,
        categorical_features: Any = None,
        engine: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.k = k
        self.distance = distance
        self.rule = rule
        self.operators = operators
        self.differences = differences
        self.categorical_features = categorical_features
        self.engine = engine
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Store the rows, and fit the probabilities' sharpness, leaving out each row or group."""
        X, y = self._training_data(X, y)
        own = check_operators(self.operators) if self.operators else ()
        operators = {operator.name: operator for operator in (*POWER_MEANS, WEIGHT, NOT, *own)}
        pset = self._distance_set(operators.values(), flags=True)
        trees = [_tree(f, pset, X.shape[1]) for f in self._formulas(np.unique(y).tolist())]
        self._adopt(trees, pset, self.k, X, y, units_of(groups, len(y)))
        return self

    def _formulas(self, classes: list[Any]) -> Sequence[str]:
        if isinstance(self.distance, Mapping):
            if missing := [label for label in classes if label not in self.distance]:
                raise ValueError(
                    f"distance has no formula for class {listing(missing)}; "
                    f"it has them for {listing(self.distance)}."
                )
            formulas: Any = [self.distance[label] for label in classes]
        else:
            formulas = [self.distance] if isinstance(self.distance, str) else self.distance
        if not isinstance(formulas, Sequence) or not all(isinstance(f, str) for f in formulas):
            raise ValueError(
                f"distance must be {listing(_NAMED)}, a formula, or one for each class, "
                f"not {self.distance!r}."
            )
        return formulas


def _tree(formula: str, pset: DistanceSet, width: int) -> Tree:
    if formula not in _NAMED:
        return pset.parse(formula)
    return over(_NAMED[formula], [[variable] for variable in pset.variables[:width]])

"""Predicting from distance trees and stored rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from .._common import Floats
from ..distance import DistanceSet, KMeanFitness
from ..distance.pairs import Rows
from ..distance.rules import RULES
from ..expression.trees import Tree
from .base import TableClassifier

_PREDICTION_BLOCK = 8192


class NeighbourClassifier(TableClassifier):
    """After `fit`: `formulas_` maps each class to its distance as text, `k_` is the number of
    neighbours, and `beta_` the sharpness of the k-Mean rule's probabilities.
    """

    k: int
    rule: str

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Each row's probability of each class in `classes_`."""
        check_is_fitted(self)
        queries = Rows.of(self._numbers(X, reset=False), self._features)
        blocks = []
        for start in range(0, len(queries), _PREDICTION_BLOCK):
            block = queries.take(np.arange(start, min(start + _PREDICTION_BLOCK, len(queries))))
            distances = self._neighbourhood.nearest(self._trees, block)
            decision = RULES[self._rule](distances, self._neighbourhood.sizes[:, None])
            blocks.append(decision.proba(self.beta_))
        return np.concatenate(blocks)

    def _adopt(
        self,
        trees: Sequence[Tree],
        pset: DistanceSet,
        X: Floats,
        y: NDArray[Any],
        groups: ArrayLike | None = None,
    ) -> None:
        """Make `trees`, one shared or one for each class, the model."""
        held_out = KMeanFitness(X, y, pset, k=self.k, rule=self.rule, cv="loo", groups=groups)
        self.beta_ = held_out._decide(trees).fit_beta(held_out._y)
        self.classes_, self.k_ = held_out.classes, self.k
        self._neighbourhood, self._trees, self._rule = held_out._neighbourhood, trees, self.rule
        self.formulas_ = {
            label: pset.format(trees[code % len(trees)])
            for code, label in enumerate(self.classes_.tolist())
        }

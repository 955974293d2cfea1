"""Predicting from distance trees and stored rows."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from .._common import Floats
from ..distance import DistanceSet
from ..distance.model import NeighbourModel
from ..distance.neighbours import Neighbourhood
from ..evolution.parallel import count_workers
from ..expression.trees import Tree
from .base import TableClassifier


class NeighbourClassifier(TableClassifier):
    """After `fit`: `formulas_` maps each class to its distance as text, `k_` is the number of
    neighbours, and `beta_` the sharpness of the k-Mean rule's probabilities.
    """

    rule: str
    engine: str
    n_jobs: int | None

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Each row's probability of each class in `classes_`."""
        check_is_fitted(self)
        return self._model.predict_proba(self._numbers(X, reset=False), self.n_jobs)

    def _adopt(
        self,
        trees: Sequence[Tree],
        pset: DistanceSet,
        k: int,
        X: Floats,
        y: NDArray[Any],
        groups: ArrayLike | None = None,
    ) -> None:
        """Make `trees`, one shared or one for each class, the model."""
        count_workers(self.n_jobs)  # a bad one should not wait for `predict`
        neighbourhood = Neighbourhood(X, y, pset, k, self.engine)
        self._model = NeighbourModel(neighbourhood, trees, self.rule, groups)
        self.classes_, self.k_, self.beta_ = neighbourhood.classes, k, self._model.beta
        formulas = map(pset.format, self._model.trees)
        self.formulas_ = dict(zip(self.classes_.tolist(), formulas, strict=True))

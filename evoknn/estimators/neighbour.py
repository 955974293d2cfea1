"""Predicting from distance trees and stored rows."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from .._common import Floats, Integers
from ..distance import DistanceSet
from ..distance.model import NeighbourModel
from ..distance.neighbours import Neighbourhood
from ..expression.trees import Tree
from .metric import MetricClassifier


class NeighbourClassifier(MetricClassifier):
    """After `fit`: `formulas_` maps each class to its distance as text, `k_` is the number of
    neighbours, and `beta_` the sharpness of the k-Mean rule's probabilities.
    """

    rule: str

    def _adopt(
        self,
        trees: Sequence[Tree],
        pset: DistanceSet,
        k: int,
        codes: Floats,
        y: NDArray[Any],
        units: Integers,
    ) -> None:
        """Make `trees`, one shared or one for each class, the model."""
        neighbourhood = Neighbourhood(self._widen(codes), y, pset, k, self.engine)
        model = NeighbourModel(neighbourhood, trees, self.rule, units)
        self._keep(model, codes, neighbourhood.y)
        self._pset, self._units = pset, units
        self.classes_, self.k_, self.beta_ = neighbourhood.classes, k, model.beta
        formulas = map(pset.format, model.trees)
        self.formulas_ = dict(zip(self.classes_.tolist(), formulas, strict=True))

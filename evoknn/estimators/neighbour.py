"""Predicting from distance trees and stored rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..common import Floats, Integers
from ..distance import DistanceSet
from ..distance.model import NeighbourModel
from ..distance.neighbours import Neighbourhood
from ..distance.weights import panels
from ..expression.trees import Nodes, Panel
from .metric import MetricClassifier


class NeighbourClassifier(MetricClassifier):
    """After `fit`: `formulas_` maps each class to its distance as text, `k_` is the number of
    neighbours, and `beta_` the sharpness of the k-Mean rule's probabilities.
    """

    rule: str

    def _adopt(
        self,
        trees: Sequence[Nodes],
        pset: DistanceSet,
        k: int,
        codes: Floats,
        y: NDArray[Any],
        units: Integers,
        beta: float | None = None,
    ) -> None:
        """Make `trees`, one shared or one for each class, the model."""
        neighbourhood = Neighbourhood(self._widen(codes), y, pset, k, self.engine)
        model = NeighbourModel(neighbourhood, trees, self.rule, units, beta)
        self._keep(model, codes, neighbourhood.y)
        self._pset, self._units, self._trees, self._rule = pset, units, model.trees, self.rule
        self.classes_, self.k_, self.beta_ = neighbourhood.classes, k, model.beta
        formulas = map(pset.format, model.trees)
        self.formulas_ = dict(zip(self.classes_.tolist(), formulas, strict=True))

    def _add_rows(self, X: pd.DataFrame, y: "pd.Series[Any]") -> None:
        """Keep the formulas, and make these rows neighbours too, with no groups or new class."""
        labels = np.append(self.classes_[self._strata], np.asarray(y, self.classes_.dtype))
        self._adopt(
            self._trees, self._pset, self.k_, self._more_rows(X), labels, np.arange(len(labels))
        )

    def _panels(self) -> list[Panel]:
        return panels("Distance to", self.classes_.tolist(), self._trees)

"""What every neighbour classifier shares: reading its input, and predicting from its trees."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from .._common import Floats, check_distinct
from ..distance import DistanceSet, KMeanFitness
from ..distance.folds import encode
from ..distance.pairs import Rows
from ..distance.rules import RULES
from ..expression.trees import Tree

_PREDICTION_BLOCK = 8192


class NeighbourClassifier(ClassifierMixin, BaseEstimator):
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

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Each row's most probable class."""
        winners = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[winners])

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "formulas_")

    def _training_data(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, NDArray[Any]]:
        """Check the data, and learn the names of its columns."""
        self.__dict__.pop("formulas_", None)  # a failed fit must not leave half of an older model
        values = self._numbers(X, reset=True)
        names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(values.shape[1])])
        self._features = tuple(names)
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None.")
        classes, codes = encode("y", column_or_1d(y, warn=True), len(values))
        if classes.dtype == object and not isinstance(classes[0], str):
            classes = np.array(classes.tolist())  # numbers that pandas held as objects
        if classes.dtype.kind == "f" and np.isinf(classes).any():
            raise ValueError("y contains infinity, which is not a class.")
        check_classification_targets(classes[codes])
        return values, classes[codes]

    def _numbers(self, X: ArrayLike, *, reset: bool) -> Floats:
        if isinstance(X, pd.DataFrame):
            check_distinct("column", map(str, X.columns))
            for name, column in X.items():
                _check_numeric(name, column)
        # Missing and infinite values are left to `Rows`, whose message names the column.
        values: Floats = validate_data(
            self, X, reset=reset, dtype=np.float64, ensure_all_finite=False
        )
        return values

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


def _check_numeric(name: object, column: "pd.Series[Any]") -> None:
    if pd.api.types.is_numeric_dtype(column):
        return
    try:
        column.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"Column {name!r} is not numeric ({error}): encode it as numbers, or leave it out."
        ) from None

"""What every classifier shares: checking its input."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d, validate_data

from .._common import Floats, check_distinct
from ..labels import check_classes, encode


class TableClassifier(ClassifierMixin, BaseEstimator):
    """A classifier of rows of numbers, which is fitted once it has `formulas_`."""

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
        check_classes(classes.tolist())
        return values, classes[codes]

    def _numbers(self, X: ArrayLike, *, reset: bool) -> Floats:
        if isinstance(X, pd.DataFrame):
            check_distinct("column", map(str, X.columns))
            for name, column in X.items():
                _check_numeric(name, column)
        # Missing and infinite values are left to `check_table`, whose message names the column.
        values: Floats = validate_data(
            self, X, reset=reset, dtype=np.float64, ensure_all_finite=False
        )
        return values


def _check_numeric(name: object, column: "pd.Series[Any]") -> None:
    if pd.api.types.is_numeric_dtype(column):
        return
    try:
        column.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"Column {name!r} is not numeric ({error}): encode it as numbers, or leave it out."
        ) from None

"""What every estimator shares: reading its input."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from ..common import Floats, check_distinct, check_table
from ..data.encoding import Encoding
from ..expression.trees import Panel
from ..labels import check_classes, encode

CATEGORICAL_PARAMETER = """\
categorical_features : list, optional
    Columns whose numbers are codes of categories: names, positions or a mask. Columns of text or of
    pandas' `category` type need no marking.
"""


class TableEstimator(BaseEstimator):
    """Learns from numbers, categories and missing values. It is fitted once it has `formulas_`."""

    categorical_features: Any
    _rows: Floats  # the codes of the training rows

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "formulas_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _learn_columns(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, NDArray[Any]]:
        """Learn the columns' names and categories; return the rows' codes, and `y` as an array."""
        self.__dict__.pop("formulas_", None)  # a failed fit must not leave half of an older model
        table = self._frame(X, reset=True)
        names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(table.shape[1])])
        self._features = tuple(names)
        self._encoding = Encoding.learn(table, names, self._marked(), hasattr(X, "columns"))
        codes = check_table(self._encoding.codes(table), names, allow_nan=True)
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None.")
        return codes, column_or_1d(y, warn=True)

    def _more_rows(self, X: pd.DataFrame) -> Floats:
        """The codes of the stored rows, and then of these."""
        self._encoding.extend(X)
        return np.vstack([self._rows, self._codes(X)])

    def _stored_table(self) -> Any:
        """The stored rows, as the methods take them."""
        table = self._encoding.decode(self._rows)
        return table if hasattr(self, "feature_names_in_") else table.to_numpy()

    def _panels(self) -> list[Panel]:
        """The trees that show this model."""
        raise NotImplementedError

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        """In a notebook, a fitted model draws itself."""
        bundle: dict[str, Any] = super()._repr_mimebundle_(**options)
        if "text/html" in bundle and self.__sklearn_is_fitted__():
            from ..report.trees import portrait  # needs matplotlib

            bundle |= portrait(self)
        return bundle

    def _repr_html_inner(self) -> str:
        """What scikit-learn's `_repr_html_` calls."""
        return str(self._repr_mimebundle_()["text/html"])

    def _marked(self) -> Any:
        return self.categorical_features

    def _codes(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        codes = self._encoding.codes(self._frame(X, reset=False))
        return check_table(codes, self._features, allow_nan=True)

    def _frame(self, X: Any, *, reset: bool) -> pd.DataFrame:
        if isinstance(X, pd.DataFrame) and not X.empty:
            check_distinct("column", map(str, X.columns))
            table = X
        else:  # NumPy would make text of the numbers in a list that has text too
            values = np.array(X, dtype=object) if isinstance(X, list | tuple) else X
            table = pd.DataFrame(check_array(values, dtype=None, ensure_all_finite=False))
        validate_data(self, X, reset=reset, skip_check_array=True)
        return table


class TableClassifier(ClassifierMixin, TableEstimator):
    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Each row's most probable class."""
        winners = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[winners])

    def _training_data(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, NDArray[Any]]:
        values, labels = self._learn_columns(X, y)
        classes, codes = encode("y", labels, len(values))
        if classes.dtype == object and not isinstance(classes[0], str):
            classes = np.array(classes.tolist())  # numbers that pandas held as objects
        if classes.dtype.kind == "f" and np.isinf(classes).any():
            raise ValueError("y contains infinity, which is not a class.")
        check_classification_targets(classes[codes])
        check_classes(classes.tolist())
        return values, classes[codes]

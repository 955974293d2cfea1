"""What every estimator shares: reading tables, and answering from its model."""

import warnings
from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, is_classifier
from sklearn.metrics import accuracy_score
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from ..columns.kind import ColumnKind
from ..common import Floats, check_distinct, check_table, listing
from ..data.encoding import Encoding, places_of
from ..data.frames import as_fitted, as_frame
from ..data.gathering import Gathering
from ..data.matching import Ranges, mostly_unseen
from ..data.row_labels import RowLabels
from ..distance import MISMATCH, DistanceSet
from ..distance.leaves import ABSOLUTE, FunctionDifference
from ..explanation import Explanation
from ..explanation.account import explain
from ..expression import Operator
from ..labels import (
    as_counts,
    check_numbers,
    check_weights,
    class_codes,
    with_class_weights,
)
from ..model import Model
from ..parallel.process_map import count_workers
from ..training import TrainingSet
from .rows import Encoded, GivenRows, Groups, class_labels

_LIVE = "executor", "callbacks"  # parameters that cannot be copied


def _explains(estimator: Any) -> bool:
    return not hasattr(estimator, "components")  # as a composite has


@dataclass(kw_only=True, repr=False, eq=False)
class Estimator(BaseEstimator):
    """The base of all our estimators. A subclass is a dataclass of parameters, with a `fit`.

    Once fitted it has an `encoding_` of the table's columns, and a `model_`.
    """

    columns: Mapping[str, ColumnKind] | None = None
    categorical_features: Any = None
    keep: Any = None

    takes_any_table: ClassVar[bool] = True  # so a composite need not fill or encode it first
    model_: ClassVar[Any]  # to a dataclass, any other annotation would be a parameter
    # Under scikit-learn's metadata routing, these arrive without being asked for.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"sample_weight": True, "groups": True}
    __metadata_request__score: ClassVar[dict[str, bool]] = {"sample_weight": True}

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Predict each row's number, or its most probable class.

        Parameters
        ----------
        X : array or DataFrame
            Rows with the columns that `fit` was given.

        Returns
        -------
        array
            A prediction for each row.
        """
        outputs = self._outputs(X)
        return self.classes_[outputs.argmax(axis=1)] if is_classifier(self) else outputs[:, 0]

    @available_if(is_classifier)
    def predict_proba(self, X: ArrayLike) -> Floats:
        """Predict each row's probability of each class.

        Parameters
        ----------
        X : array or DataFrame
            Rows with the columns that `fit` was given.

        Returns
        -------
        array
            A column for each of `classes_`.
        """
        return self._outputs(X)

    @available_if(_explains)
    def explain(self, row: Any) -> Explanation:
        """Tell which neighbours or prototypes decided one row's prediction, and each leaf's part.

        Parameters
        ----------
        row : Series, dict, list or array
            One row with the columns that `fit` was given, or a table of just that row. For a
            model of signals alone, it may be an array by channel and time.

        Returns
        -------
        evoknn.explanation.Explanation
            It prints as text, and draws itself in a notebook.
        """
        return self._explain(self._table_of_one(row))

    def _table_of_one(self, row: Any) -> Any:
        check_is_fitted(self)
        if self.encoding_.gathering.columns:
            return _gathered_table_of_one(row, self.encoding_)
        return _table_of_one(row, list(getattr(self, "feature_names_in_", ())))

    def _explain(self, X: Any) -> Explanation:
        given = self._frame(X).astype(object).iloc[0].tolist()
        return explain(self.model_, self.encoding_, self._encode(X), given)

    # Reading tables

    def _read(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: Groups,
        sample_weight: ArrayLike | None,
        indicators: bool = False,
    ) -> TrainingSet:
        """Learn the columns' names and categories, and encode the training rows."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)  # a failed fit must not leave half of an older model
        table = _as_table(X)
        if bare := [name for name, given in self._differences().items() if callable(given)]:
            raise ValueError(f"differences needs Difference(function=...) for {listing(bare)}.")
        functions = {
            c: d for c, d in self._differences().items() if isinstance(d, FunctionDifference)
        }
        gathering = Gathering.learn(table, self._setting("columns"), spared=functions)
        table = self._checked(gathering(table), X, bool(gathering.columns), reset=True)
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None.")
        target = (
            class_labels(y, len(table))
            if (has_classes := is_classifier(self))
            else check_numbers(column_or_1d(y, warn=True), len(table))
        )
        weights = given = check_weights(sample_weight, len(table))
        if (class_weight := self._setting("class_weight")) is not None:
            weights = with_class_weights(weights, target, class_weight)
        names = list(getattr(self, "feature_names_in_", (f"x{i}" for i in range(table.shape[1]))))
        marked = places_of("categorical_features", self._setting("categorical_features"), names)
        is_frame = hasattr(X, "columns")
        labels = RowLabels.of(X, len(table), None if groups is False else groups, given)
        rows = GivenRows(
            table, names, is_frame, target, has_classes, groups, weights, marked, gathering, labels
        )
        if functions:
            kinds = enumerate(DistanceSet(names, differences=functions).differences.values())
            rows = replace(
                rows, functions={p: d for p, d in kinds if isinstance(d, FunctionDifference)}
            )
        self.encoding_, data, labels = self._encoded(rows, indicators)
        self._keep_labels(labels)
        if class_weight is None or not self._learns_unbalanced(data):
            return data
        own = as_counts(given)
        return data.with_class_weights_apart(
            own if own is None or data.given_at is None else own[data.given_at]
        )

    def _keep_labels(self, labels: RowLabels) -> None:
        """Only a model that holds the rows may hold their ids."""

    def _learns_unbalanced(self, data: TrainingSet) -> bool:
        """Whether class weights wait for prediction. A user's score must see them in the search."""
        return hasattr(self, "rule") and self._setting("scoring") is None

    def _encoded(self, rows: GivenRows, indicators: bool) -> Encoded:
        return rows.judged(self._kept_columns(list(rows.names))).encoded(indicators)

    def _kept_columns(self, names: list[str]) -> set[int]:
        """The columns that the user has named, which are features whatever they look like."""
        own = self._differences()
        named = {place for place, name in enumerate(names) if place in own or name in own}
        return named | places_of("keep", self._setting("keep"), names)

    def _differences(self) -> Mapping[Any, Any]:
        """The user's. What is no mapping is refused later."""
        return given if isinstance(given := self._setting("differences"), Mapping) else {}

    def _setting(self, name: str) -> Any:
        return getattr(self, name, None)

    def _frame(self, X: Any) -> pd.DataFrame:
        """New rows as a table with the model's columns."""
        table, encoding = _as_table(X), self.encoding_
        if not hasattr(X, "columns"):
            table = encoding.as_channels(table)
        if hasattr(self, "feature_names_in_"):
            table = encoding.aligned(table)
            check_distinct("column", map(str, table.columns))
        return self._checked(table, X, bool(encoding.gathering.columns), reset=False)

    def _checked(self, table: pd.DataFrame, X: Any, is_gathered: bool, reset: bool) -> pd.DataFrame:
        """The table of `X`, once scikit-learn has noted or checked its columns."""
        is_named = is_gathered or hasattr(X, "columns")
        validate_data(self, table if is_named else X, reset=reset, skip_check_array=True)
        return table

    def _encode(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        table, encoding = self._frame(X), self.encoding_
        codes = check_table(encoding.codes(table), encoding.names, allow_nan=True)
        if "ranges" not in (memo := self.model_.memo):
            memo["ranges"] = Ranges.of(self.model_.data.features)
        for warning in mostly_unseen(table, codes, encoding, memo["ranges"]):
            warnings.warn(warning, stacklevel=4)
        return self._add_indicators(codes)

    def _add_indicators(self, codes: Floats) -> Floats:
        uses_them = self.model_.data.n_indicators
        return self.encoding_.add_indicator_columns(codes) if uses_them else codes

    def _outputs(self, X: ArrayLike) -> Floats:
        queries = self._encode(X)
        return np.asarray(self.model_.predict(queries, self.n_jobs))

    def _distance_set(self, data: TrainingSet, operators: Iterable[Operator] | None) -> DistanceSet:
        """The vocabulary of distances between these rows."""
        names = self.encoding_.names
        kinds = DistanceSet(names, differences=self._setting("differences")).differences
        if both := [name for name in self.encoding_.gathering.columns if kinds[name] != ABSOLUTE]:
            raise ValueError(f"{listing(both)} cannot be in differences: its kind has its own.")
        kinds |= self.encoding_.leaves
        for name in (names[place] for place in self.encoding_.categories):
            if kinds[name] not in (ABSOLUTE, MISMATCH):
                raise ValueError(
                    f"differences has {kinds[name]!r} for {name!r}, but that is a column of "
                    "categories, which only match or differ: give it as plain numbers."
                )
            kinds[name] = MISMATCH
        columns = self.encoding_.column_names(bool(data.n_indicators))
        return DistanceSet(columns, operators=operators, differences=kinds)

    # What scikit-learn and Jupyter ask

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_clone__(self) -> Self:
        clone: Self = BaseEstimator.__sklearn_clone__(copy(self))  # a copy has no live objects
        clone.__dict__.update({name: vars(self)[name] for name in _LIVE if name in vars(self)})
        return clone

    def __getstate__(self) -> dict[str, Any]:
        return {name: None if name in _LIVE else v for name, v in super().__getstate__().items()}

    def _get_fitted_attr_html(self, *arguments: Any, **options: Any) -> Any:
        """scikit-learn reads every attribute for its diagram, so it gets only the stored ones."""
        stored = type(type(self).__name__, (), {"__doc__": self.__doc__})()
        vars(stored).update(vars(self))
        return BaseEstimator._get_fitted_attr_html(stored, *arguments, **options)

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


@dataclass(kw_only=True, repr=False, eq=False)
class Classifier(ClassifierMixin, Estimator):
    """The base of our classifiers."""

    class_weight: Any = None

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Measure the share of rows that are predicted rightly, however `y` spells their labels."""
        predicted = self._outputs(X).argmax(axis=1)
        codes = class_codes(np.ravel(y), self.classes_)
        return float(accuracy_score(codes, predicted, sample_weight=sample_weight))


def attach(estimator: Estimator, model: Model) -> None:
    """Make an estimator fitted: give it the model, and the attributes that users read."""
    count_workers(getattr(estimator, "n_jobs", None))  # a bad one should not wait for `predict`
    classes = {} if model.data.classes is None else {"classes_": model.data.classes}
    estimator.__dict__.update(model.attributes(), **classes, model_=model)


def stored_table(estimator: Estimator, data: TrainingSet | None = None) -> Any:
    """The training rows, in the form that the estimator's methods take."""
    table = estimator.encoding_.decode((data or estimator.model_.data).features)
    return as_fitted(estimator, table)


def _as_table(X: Any) -> pd.DataFrame:
    if (table := as_frame(X)) is not None and not table.empty:
        check_distinct("column", map(str, table.columns))
        return table
    # NumPy would make text of the numbers in a list that has text too.
    values = np.array(X, dtype=object) if isinstance(X, list | tuple) else X
    return pd.DataFrame(check_array(values, dtype=None, ensure_all_finite=False))


def _gathered_table_of_one(row: Any, encoding: Encoding) -> Any:
    """As `_table_of_one`, where a row may hold arrays, or be an array by channel and time."""
    names = list(encoding.names)
    if isinstance(row, Mapping | pd.Series):
        table = encoding.gathering(pd.DataFrame([dict(row.items())]))
        return table[names] if set(table) == set(names) else table
    if (cases := as_frame(row)) is not None:
        _table_of_one(cases, [])  # which refuses several
        return row
    if not isinstance(row, list | tuple | np.ndarray) or not np.iterable(row):
        return _table_of_one(row, [])
    is_nested = [np.ndim(cell) > 0 for cell in row]
    if all(is_nested) and len(encoding.arrays) == len(names):
        return row if len(row) == 1 else [row]
    if any(is_nested) and not all(is_nested) and len(row) == len(names):
        return pd.DataFrame([dict(zip(names, row, strict=True))])
    return _table_of_one(row, [])


def _table_of_one(row: Any, names: list[str]) -> Any:
    """A row as a table. Named values may come in any order."""
    if isinstance(row, Mapping | pd.Series):
        table = pd.DataFrame([dict(row.items())])
        return table[names] if set(table) == set(names) else table
    shape = np.shape(np.array(row, object) if isinstance(row, list | tuple) else row)
    if len(shape) == 1:
        if names and len(row) != len(names):
            raise ValueError(f"The model takes {len(names)} values, but the row has {len(row)}.")
        return pd.DataFrame([list(row)], columns=names) if names else [list(row)]
    if len(shape) != 2 or shape[0] != 1:
        found = f"a table of shape {shape}" if shape else f"{row!r:.80}"
        raise ValueError(f"explain takes one row, such as X.iloc[0] or X[0], not {found}.")
    return row

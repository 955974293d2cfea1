"""What a fitted distance offers besides predictions: neighbours, distances and importances."""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from ..common import Floats, Integers, check_integer, listing
from ..distance import MISMATCH, Difference, DistanceSet
from ..distance.importance import error_growth
from ..distance.operators import ABSOLUTE
from ..expression import Operator
from ..parallel.process_map import count_workers, in_blocks
from .base import TableClassifier, TableEstimator

_BLOCK_PAIRS = 2**23


class Model(Protocol):
    """Its tables have the columns of the estimator's primitive set."""

    def predict(self, X: Floats, n_jobs: int | None, stand_for: Integers | None = None) -> Floats:
        """By row and output. Rows that `stand_for` training rows do not see those."""

    def distances(self, A: Floats, B: Floats, code: int | None) -> Floats: ...


class MetricEstimator(TableEstimator):
    differences: Mapping[Any, Difference] | None
    engine: str
    n_jobs: int | None

    def pairwise(self, A: ArrayLike, B: ArrayLike | None = None, *, label: Any = None) -> Floats:
        """The distance from each row of `A` to each row of `B`, by default `A`.

        scikit-learn takes it with `metric="precomputed"`. Where classes have different formulas,
        it is their mean, or that of the class `label`.
        """
        first = self._table(A)
        distances = self._model.distances(
            first, first if B is None else self._table(B), self._code(label)
        )
        if B is None:  # `not` and users' operators need not give 0 there
            np.fill_diagonal(distances, 0)
        return np.ascontiguousarray(distances)

    def kneighbors(
        self,
        X: ArrayLike | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
        *,
        label: Any = None,
    ) -> Any:
        """The distances, as in `pairwise`, and positions of each row's nearest training rows.

        With no `X`, each training row's nearest others, of any group. With `label`, only rows of
        that class, by its own formula: their mean distance is what the k-Mean rule compares.
        `n_neighbors` is by default the model's k, or 5 for a forest. Of equally near rows, the
        earlier comes first.
        """
        check_is_fitted(self)
        code, stored = self._code(label), self._widen(self._rows)
        queries = stored if X is None else self._table(X)
        pool = np.arange(len(stored)) if code is None else np.flatnonzero(self._strata == code)
        most = len(pool) - (X is None)
        count = max(1, min(getattr(self, "k_", 5), most)) if n_neighbors is None else n_neighbors
        check_integer("n_neighbors", count, 1)
        if count > most:
            raise ValueError(f"n_neighbors is {count}, but there are only {most} rows to choose.")

        def nearest(block: Integers) -> tuple[Floats, Integers]:
            distances = self._model.distances(queries[block], stored[pool], code)
            if X is None:
                distances[block[:, None] == pool] = np.nan  # which sorts last
            order = np.argsort(distances, axis=1, kind="stable")[:, :count]
            return np.take_along_axis(distances, order, axis=1), pool[order]

        found = in_blocks(nearest, len(queries), max(64, _BLOCK_PAIRS // len(pool)), self.n_jobs)
        distances, positions = map(np.concatenate, zip(*found, strict=True))
        return (distances, positions) if return_distance else positions

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of the error that swapping values between rows adds."""
        return _shares(self._error_growth().sum(axis=0))

    def _error_growth(self) -> Floats:
        check_is_fitted(self)
        if "growth" not in self._memo:

            def predict(codes: Floats, rows: Integers) -> Floats:
                return self._model.predict(self._widen(codes), self.n_jobs, rows)

            self._memo["growth"] = error_growth(predict, self._rows, self._truth(), self._strata)
        return self._memo["growth"]

    def _truth(self) -> Floats:
        """What a perfect model would predict for the training rows."""
        raise NotImplementedError

    def _code(self, label: Any) -> int | None:
        if label is None:
            return None
        if label not in (classes := getattr(self, "classes_", np.empty(0)).tolist()):
            raise ValueError(
                f"label must be a class ({listing(classes) or 'none'}), not {label!r}."
            )
        return int(classes.index(label))

    def _distance_set(self, operators: Iterable[Operator] | None, flags: bool) -> DistanceSet:
        """The vocabulary for the training table, with the `flags` of its categories or without."""
        kinds = DistanceSet(self._features, differences=self.differences).differences
        for name in (self._features[place] for place in self._encoding.categories):
            if kinds[name] not in (ABSOLUTE, MISMATCH):
                raise ValueError(
                    f"differences has {kinds[name]!r} for {name!r}, but that is a column of "
                    "categories, which only match or differ: give it as plain numbers."
                )
            kinds[name] = MISMATCH
        self._flagged = flags
        names = [*self._features, *(self._encoding.indicators if flags else ())]
        return DistanceSet(names, operators=operators, differences=kinds)

    def _widen(self, codes: Floats) -> Floats:
        return self._encoding.add_indicator_columns(codes) if self._flagged else codes

    def _table(self, X: ArrayLike) -> Floats:
        return self._widen(self._codes(X))

    def _keep(self, model: Model, codes: Floats, strata: Integers) -> None:
        count_workers(self.n_jobs)  # a bad one should not wait for `predict`
        self._model, self._rows, self._strata = model, codes, strata
        self._memo: dict[str, Floats] = {}


class MetricClassifier(TableClassifier, MetricEstimator):
    classes_: NDArray[Any]

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Each row's probability of each class in `classes_`."""
        table = self._table(X)
        return self._model.predict(table, self.n_jobs)

    @property
    def class_importances_(self) -> pd.DataFrame:
        """By class and feature, the same as `feature_importances_` for that class's probability."""
        shares = np.array(list(map(_shares, self._error_growth())))
        return pd.DataFrame(shares, index=self.classes_, columns=list(self._features))

    def _truth(self) -> Floats:
        return np.eye(len(self.classes_))[self._strata]


def _shares(values: Floats) -> Floats:
    return values / (values.sum() or 1)

"""What a model with one distance offers besides predictions: similar rows, novelty, importances."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import csr_matrix
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from ..common import Floats, Integers, check_choice, check_flag, check_integer
from ..data.frames import holds_arrays
from ..data.row_labels import as_groups, column_or_level, group_codes
from ..distance.importance import error_growth
from ..distance.novelty import NOVEL, Novelty
from ..explanation import Explanation
from ..labels import class_code
from .stored_rows import ForgetsRows, group_names


class ByDistance(ForgetsRows):
    """An estimator whose model measures the distance from any row to its stored ones."""

    def pairwise(self, A: ArrayLike, B: ArrayLike | None = None, *, label: Any = None) -> Floats:
        """Measure the learned distance between rows, for `metric="precomputed"`.

        Parameters
        ----------
        A : array or DataFrame
            The rows to measure from.
        B : array or DataFrame, optional
            The rows to measure to, by default `A`.
        label : optional
            Use this class's formula. By default it is the mean of the classes' formulas.

        Returns
        -------
        array
            A row for each of `A`, and a column for each of `B`.
        """
        first = self._encode(A)
        second = first if B is None else self._encode(B)
        distances = self.model_.space(self._class_code(label)).between(first, second)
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
        """Find each row's nearest training rows. Of equally near rows, the earlier comes first.

        Parameters
        ----------
        X : array or DataFrame, optional
            The rows to look up. By default, each training row, among all the others.
        n_neighbors : int, optional
            By default the model's k, or 5 for a forest.
        return_distance : bool, default=True
            Whether to return the distances too.
        label : optional
            Look only among this class's rows, by its own formula.

        Returns
        -------
        distances : array
            As `pairwise` measures them.
        positions : array
            Among the training rows.
        """
        distances, positions = self._kneighbors(X, n_neighbors, label)
        if (given_at := self.model_.data.given_at) is not None:
            positions = given_at[positions]
        return (distances, positions) if return_distance else positions

    def kneighbors_graph(
        self, X: ArrayLike | None = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> csr_matrix:
        """Give `kneighbors` as a sparse matrix, for scikit-learn's clustering and embeddings.

        Parameters
        ----------
        X : array or DataFrame, optional
            The rows to look up. By default, each stored row, among all the others.
        n_neighbors : int, optional
            By default the model's k, or 5 for a forest.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether a neighbour's entry is 1, or its distance.

        Returns
        -------
        scipy.sparse.csr_matrix
            A row for each of `X`, and a column for each of `ids_`. Rows of no weight have none.
        """
        check_choice("mode", mode, ["connectivity", "distance"])
        distances, rows = self._kneighbors(X, n_neighbors, None)
        entries = distances if mode == "distance" else np.ones(rows.shape)
        starts = np.arange(0, rows.size + 1, rows.shape[1])
        return csr_matrix((entries.ravel(), rows.ravel(), starts), (len(rows), len(self.ids_)))

    def similar(
        self,
        X: ArrayLike | None = None,
        n: int = 5,
        *,
        label: Any = None,
        one_per_group: bool = False,
        skip_groups: ArrayLike | bool = False,
    ) -> pd.DataFrame:
        """List the stored rows that are most like each of some rows, under their own ids.

        Parameters
        ----------
        X : array or DataFrame, optional
            The queries, or one as a Series or a dict. By default each stored row, among the rest.
        n : int, default=5
            How many to list for each. There are fewer if the model has fewer to choose from.
        label : optional
            Look only among this class's rows, by its own formula.
        one_per_group : bool, default=False
            List only the nearest row of a group, such as one visit of each patient.
        skip_groups : array or bool, default=False
            Each query's own group, whose rows are passed over. True reads it from the column or
            level of the index that has the name of the groups which `fit` was given or found.

        Returns
        -------
        DataFrame
            The `query`, from the index of `X`; the `rank`, from 1; and the stored row's `id`, its
            `group` if there are groups, its `target` and its `distance`.

        Examples
        --------
        >>> import pandas as pd
        >>> from evoknn import KMeanClassifier
        >>> X = pd.DataFrame({"age": [20, 30, 60, 70]}, index=["a", "b", "c", "d"])
        >>> model = KMeanClassifier(1).fit(X, ["well", "well", "ill", "ill"])
        >>> model.similar(pd.DataFrame({"age": [48]}, index=["new"]), n=2)
          query  rank id target  distance
        0   new     1  c    ill      12.0
        1   new     2  b   well      18.0
        """
        check_is_fitted(self)
        check_integer("n", n, 1)
        check_flag("one_per_group", one_per_group)
        data, labels, code = self.model_.data, self.row_labels_, self._class_code(label)
        if one_per_group and data.groups is None:
            raise ValueError("one_per_group needs groups: give fit the groups.")
        if isinstance(X, Mapping) or (isinstance(X, pd.Series) and not holds_arrays(X)):
            X = self._table_of_one(X).set_axis([getattr(X, "name", 0)])
        queries = data.X if X is None else self._encode(X)
        ours, theirs = self._groups_of(X, len(queries), skip_groups)
        exclusions = (np.arange(len(data)),) * 2 if X is None else None
        exclusions = exclusions if ours is None else (ours, theirs)
        units = theirs if one_per_group else np.arange(len(data))
        asking, count, found = np.arange(len(queries)), n, []
        while asking.size:  # where one group fills the ranks, look further
            own = exclusions and (exclusions[0][asking], exclusions[1])
            distances, rows = self._nearest(queries[asking], count, code, own)
            is_listed = _first_of_each(units[rows]) & (distances < np.inf)
            ranks = is_listed.cumsum(axis=1)
            is_done = (ranks[:, -1] >= n) | (distances[:, -1] == np.inf) | (rows.shape[1] < count)
            at = np.nonzero(is_listed & (ranks <= n) & is_done[:, None])
            found.append((asking[at[0]], ranks[at], rows[at], distances[at]))
            asking, count = asking[~is_done], 4 * count
        asked, ranks, rows, distances = map(np.concatenate, zip(*found, strict=True))
        index = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(len(queries))
        table = pd.DataFrame(
            {
                "query": (labels.ids if X is None else index).to_flat_index()[asked],
                "rank": ranks,
                "id": labels.ids.to_flat_index()[rows],
                **({} if labels.groups is None else {"group": labels.groups[rows].tolist()}),
                "target": data.target[rows],
                "distance": distances,
            }
        )
        return table.iloc[np.argsort(asked, kind="stable")].reset_index(drop=True)

    def _groups_of(self, X: Any, count: int, given: Any) -> tuple[Integers | None, Integers]:
        """Numbers for the queries' groups, if those are to be skipped; and for the stored rows'."""
        data, names = self.model_.data, self.row_labels_.groups
        theirs = data.group_ids if names is None else group_codes(names, data.group_ids)
        if given is False or (given is True and X is None and data.groups is not None):
            return theirs if given else None, theirs
        names = group_names(self)
        if (own := column_or_level(X, names.name) if given is True else given) is None:
            where = "" if names.name is None else f", or a frame with {names.name!r}"
            raise ValueError(
                f"The queries' groups are not known: give skip_groups an array{where}."
            )
        own = own if np.ndim(own) else [own] * count
        apart = np.append(data.group_ids, data.group_ids.max() + 1 + np.arange(count))
        codes = group_codes(names.astype(object).append(as_groups(own, count)), apart)
        return codes[len(data) :], codes[: len(data)]

    def _kneighbors(self, X: Any, count: Any, label: Any) -> tuple[Floats, Integers]:
        check_is_fitted(self)
        code, data = self._class_code(label), self.model_.data
        most = (len(data) if code is None else np.count_nonzero(data.y == code)) - (X is None)
        count = max(1, min(getattr(self, "k_", 5), most)) if count is None else count
        check_integer("n_neighbors", count, 1)
        if count > most:
            raise ValueError(f"n_neighbors is {count}, but there are only {most} rows to choose.")
        if X is None:
            return self._nearest(data.X, count, code, (np.arange(len(data)),) * 2)
        return self._nearest(self._encode(X), count, code, None)

    def _nearest(
        self, queries: Floats, count: int, code: int | None, exclusions: Any
    ) -> tuple[Floats, Integers]:
        """Among the stored rows, or those of one class. The exclusions are one id for each row."""
        data = self.model_.data
        pool = np.arange(len(data)) if code is None else np.flatnonzero(data.y == code)
        lines = exclusions and (exclusions[0][None], exclusions[1][None, pool])
        distances, places = self.model_.space(code).nearest(
            queries, data.X[pool], min(count, len(pool)), lines, self.n_jobs
        )
        return distances, pool[places]

    def score_samples(self, X: ArrayLike) -> Floats:
        """Tell how ordinary each row is, as a conformal p-value. Below 0.05, a row is novel.

        It is the share of the stored rows that, held out, were at least as far from the rest. So
        about 5% of rows like the stored ones fall below 0.05. Every column counts, even one that
        the formula ignores.

        Parameters
        ----------
        X : array or DataFrame
            New rows. A stored row finds itself, and so seems more ordinary than it is.

        Returns
        -------
        array
            A number for each row, from 1 / (n + 1) for n stored rows, up to 1.

        Examples
        --------
        >>> from evoknn import KMeanClassifier, read_table
        >>> X, y = read_table("iris")
        >>> model = KMeanClassifier(distance="x3").fit(X.to_numpy(), y)
        >>> (model.score_samples([[5, 3.4, 1.5, 0.2], [50, 3.4, 1.5, 0.2]]) < 0.05).tolist()
        [False, True]
        """
        queries = self._encode(X)
        return self._novelty.p_values(queries, self.n_jobs)

    def strange_columns(self, X: ArrayLike) -> list[list[str]]:
        """Name the columns in which each row is farthest from the stored rows.

        Parameters
        ----------
        X : array or DataFrame
            Rows that `score_samples` finds novel. Any row has some that are farthest.

        Returns
        -------
        list of lists
            For each row, up to three names, the strangest first.
        """
        queries, names = self._encode(X), self.encoding_.names
        found = self._novelty.strange_columns(queries, self.n_jobs)
        return [[names[column] for column in columns] for columns in found]

    @property
    def _novelty(self) -> Novelty:
        if "novelty" not in (memo := self.model_.memo):
            memo["novelty"] = Novelty(self.model_, self.n_jobs)
        novelty: Novelty = memo["novelty"]
        return novelty

    def _explain(self, X: Any) -> Explanation:
        why, p_value = super()._explain(X), float(self.score_samples(X)[0])
        strange = self.strange_columns(X)[0] if p_value < NOVEL else []
        given_at, positions = self.model_.data.given_at, why.neighbours.index
        rows = positions if given_at is None else _first_places(given_at, positions.to_numpy())
        ids = tuple(self.ids_.to_flat_index()[rows])
        return replace(why, novelty=p_value, strange=tuple(strange), ids=ids)

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of the error that swapping its values between rows adds."""
        return _shares(self._error_growth().sum(axis=0))

    @property
    def class_importances_(self) -> pd.DataFrame:
        """By class and feature, the same as `feature_importances_` for that class's probability."""
        classes, shares = self.classes_, list(map(_shares, self._error_growth()))
        return pd.DataFrame(np.array(shares), index=classes, columns=list(self.encoding_.names))

    def _error_growth(self) -> Floats:
        check_is_fitted(self)
        if "error growth" not in (memo := self.model_.memo):
            memo["error growth"] = error_growth(self.model_, self._add_indicators, self.n_jobs)
        return np.asarray(memo["error growth"])

    def _class_code(self, label: Any) -> int | None:
        return None if label is None else class_code("label", label, self.model_.data.labels)

    def __dir__(self) -> list[str]:
        """scikit-learn's own would compute the importances, only to see whether they exist."""
        has_importances = self.__sklearn_is_fitted__()
        costly = {
            "feature_importances_": has_importances,
            "class_importances_": has_importances and is_classifier(self),
        }
        names = object.__dir__(self)
        return [name for name in names if (costly[name] if name in costly else hasattr(self, name))]


def _first_of_each(values: Integers) -> Any:
    """Whether each entry is the first of its value in its line."""
    lines = np.arange(len(values))[:, None] * (values.max() + 1)
    is_first = np.zeros(values.size, bool)
    is_first[np.unique(lines + values, return_index=True)[1]] = True
    return is_first.reshape(values.shape)


def _first_places(values: Integers, wanted: Integers) -> Integers:
    distinct, firsts = np.unique(values, return_index=True)
    return firsts[distinct.searchsorted(wanted)]


def _shares(values: Floats) -> Floats:
    return values / (values.sum() or 1)

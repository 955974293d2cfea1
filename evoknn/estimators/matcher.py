"""Learn a distance from pairs of records that are known to match, or not to."""

import warnings
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from pandas.api.types import is_datetime64_any_dtype
from sklearn.base import clone
from sklearn.utils import _safe_indexing  # public, despite the underscore
from sklearn.utils.validation import check_is_fitted

from .. import settings
from ..common import Floats, Integers, check_integer, check_table, listing, seeded
from ..data.frames import as_frame
from ..data.identifiers import free_text
from ..distance.matcher import MatcherModel
from ..distance.model import DistanceModel
from ..distance.rules import Rule
from ..distance.rules.match import Match
from ..distance.rules.scoring import check_scoring
from ..distance.store import keeping_alive
from ..explanation.pair import PairExplanation, explain_pair
from ..held_out import HeldOut
from ..labels import as_counts, check_weights, encode, unified
from ..training import TrainingSet
from ..values import bare_value
from .base import attach
from .parameters import with_shared_parameters
from .rows import Encoded, GivenRows
from .tree_search import TREE_PARAMETERS, TreeSearch


@with_shared_parameters(TREE_PARAMETERS)
@dataclass(kw_only=True, repr=False, eq=False)
class DistanceTreeMatcher(TreeSearch):
    """Evolve a distance and a threshold that tell whether two records match. It needs no classes.

    Text is equal or not, unless it has a `Difference`. The model keeps none of the records.

    Parameters
    ----------
    scoring : {"accuracy", "balanced_accuracy", "brier", "auch"} or callable
        What evolution maximises on the pairs, by default the likelihood.
    sample_size : int or None
        Of more pairs, the search scores a changing sample of this many. None scores them all.

    Attributes
    ----------
    formulas_ : str
        The distance, as text, in the data's own units.
    threshold_, slope_ : float
        Records match up to this distance, and the log odds are `slope_ * (threshold_ - distance)`.
    gaps_ : dict
        By leaf, the difference where either value is missing, which speaks neither way.
    size_, fitness_, history_
        As in `DistanceTreeClassifier`.

    Examples
    --------
    >>> import numpy as np
    >>> from evoknn import DistanceTreeMatcher
    >>> A, B = np.random.default_rng(0).random((2, 200, 3))
    >>> B[::2, 1] = A[::2, 1]  # a match agrees in one column
    >>> matcher = DistanceTreeMatcher(random_state=0).fit(A, B, np.arange(200) % 2 == 0)
    >>> matcher.size_, matcher.predict([[0, 0.5, 0]], [[1, 0.5, 1]]).tolist()
    (1, [True])
    """

    sample_size: int | None = 3000

    def fit(
        self,
        A: ArrayLike,
        B: ArrayLike,
        same: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        ids: tuple[ArrayLike, ArrayLike] | None = None,
    ) -> Self:
        """Evolve the distance. Ctrl-C keeps the best model so far, and is raised again.

        Parameters
        ----------
        A, B : array or DataFrame
            The two records of each pair, row by row, with the same columns.
        same : array
            Whether each pair is a match. The probabilities assume this share of matches.
        sample_weight : array, optional
            Each pair's weight.
        ids : pair of arrays, optional
            What names each row of `A`, and each of `B`: its record, or its person. Pairs that share
            one are less evidence than separate ones. By default, equal rows are one record.
        """
        try:
            self._evolve(lambda indicators: self._pairs(A, B, same, sample_weight, ids)[0], False)
        finally:
            if hasattr(self, "encoding_"):
                self.encoding_.forget_all_but(np.empty((0, len(self.encoding_.names))))
        return self

    def distances(self, A: ArrayLike, B: ArrayLike) -> Floats:
        """Measure each pair's distance.

        Parameters
        ----------
        A, B : array or DataFrame
            The two records of each pair, row by row.

        Returns
        -------
        array
        """
        first, second = self._encode(A), self._encode(B)
        _check_lengths(len(first), len(second))
        return np.asarray(self.model_.distances(first, second))

    def predict(self, A: ArrayLike, B: ArrayLike) -> NDArray[np.bool_]:  # type: ignore[override]
        """Tell whether each pair is a match: whether its distance is at most `threshold_`.

        Parameters
        ----------
        A, B : array or DataFrame
            The two records of each pair, row by row.

        Returns
        -------
        array of bool
        """
        return np.asarray(self.distances(A, B) <= self.threshold_)

    def predict_proba(self, A: ArrayLike, B: ArrayLike) -> Floats:
        """Predict each pair's probabilities.

        Parameters
        ----------
        A, B : array or DataFrame
            The two records of each pair, row by row.

        Returns
        -------
        array
            A column for no match, and one for a match.
        """
        distances = self.distances(A, B)
        matches = self.model_.rule.proba(distances)
        return np.column_stack([1 - matches, matches])

    def pairwise(self, A: ArrayLike, B: ArrayLike | None = None) -> Floats:
        """Measure the distance from every record of one table to every record of another.

        Parameters
        ----------
        A : array or DataFrame
            The records to measure from.
        B : array or DataFrame, optional
            The records to measure to, by default `A`.

        Returns
        -------
        array
            A row for each of `A`, and a column for each of `B`.
        """
        first = self._encode(A)
        found: Floats = self.model_.all_distances(first, first if B is None else self._encode(B))
        if B is None:  # a record with a missing value is otherwise apart from itself
            np.fill_diagonal(found, 0)
        return found

    def explain(self, a: Any, b: Any) -> PairExplanation:
        """Tell each leaf's part in the distance between two records.

        Parameters
        ----------
        a, b : Series, dict, list or array
            One record each.

        Returns
        -------
        evoknn.explanation.PairExplanation
        """
        tables = self._table_of_one(a), self._table_of_one(b)
        given = [self._frame(table).astype(object).iloc[0].tolist() for table in tables]
        return explain_pair(self.model_, list(map(self._encode, tables)), given)

    def held_out_proba(
        self,
        A: ArrayLike,
        B: ArrayLike,
        same: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        ids: tuple[ArrayLike, ArrayLike] | None = None,
        blocks: int = 5,
    ) -> Floats:
        """Cross-validate: predict each pair by a copy that was fitted without either record.

        Folds of pairs would flatter, since a record is often in several. So the records are dealt
        into blocks, and each two blocks are held out in turn. This matcher stays as it is.

        Parameters
        ----------
        A, B, same, sample_weight, ids
            As in `fit`.
        blocks : int, default=5
            More leave more pairs to learn from. Five take 10 fits.

        Returns
        -------
        array
            Each pair's probability of a match.
        """
        check_integer("blocks", blocks, 3)
        records, labels = clone(self)._pairs(A, B, same, None, ids)[1], np.ravel(same)
        weights, proba = check_weights(sample_weight, len(labels)), np.empty(len(labels))
        order = list(range(records.max() + 1))
        seeded(self.random_state).shuffle(order)
        first, second = np.array(order)[records] % blocks
        second = np.where(first == second, (first + 1) % blocks, second)
        for two in combinations(range(blocks), 2):
            if not (is_tested := np.isin(first, two) & np.isin(second, two)).any():
                continue
            train = np.flatnonzero(~np.isin(records, records[:, is_tested]).any(axis=0))
            if len(set(labels[train].tolist())) < 2:
                raise ValueError(
                    "Too few pairs are left without the held-out records: raise blocks."
                )
            own = None if weights is None else weights[train]
            copy = clone(self).fit(*_take(A, B, train), labels[train], own, ids=records[:, train])
            proba[is_tested] = copy.predict_proba(*_take(A, B, np.flatnonzero(is_tested)))[:, 1]
        return proba

    def _pairs(
        self, A: Any, B: Any, same: Any, sample_weight: Any, ids: Any
    ) -> tuple[TrainingSet, Integers]:
        """Learn the columns, and encode the pairs. It also numbers their records, by side."""
        both, count = _stacked(A, B), len(A)
        if np.shape(same) != (count,) or not set(np.ravel(same).tolist()) <= {0, 1}:
            raise ValueError(f"same must be True or False, or 1 or 0, for each of {count} pairs.")
        y, weights = np.asarray(same, np.intp), as_counts(check_weights(sample_weight, count))
        read = self._read(both, np.tile(y, 2), False, None)
        is_category = np.isin(np.arange(read.X.shape[1]), list(self.encoding_.categories))
        if ids is None:
            records = HeldOut(replace(read, y=0 * read.y), is_category).copies
        elif np.shape(np.array(ids, object)) != (2, count):
            raise ValueError(f"ids must be two lists of {count}: one for A, and one for B.")
        else:
            records = encode("ids", unified(np.array(ids, object).ravel()), 2 * count)[1]
        self.encoding_.forget_categories()
        X, partners = np.split(self._codes(both), 2)
        data = replace(read.take(np.arange(count)), X=X, partners=partners, y=y, weights=weights)
        records, kept = records.reshape(2, count), np.flatnonzero(data.counts)
        if len(np.unique(y[kept])) < 2:
            raise ValueError("The pairs must include some matches, and some that are none.")
        data = replace(data.take(kept), classes=np.array([False, True]))
        return replace(data, independent=_independence(records[:, kept])), records

    def _encoded(self, rows: GivenRows, indicators: bool) -> Encoded:
        """Names and addresses look like identifiers, and are just what records are matched by."""
        kept = self._kept_columns(list(rows.names)) | set(free_text(rows.table))
        return rows.judged(kept).encoded(indicators)

    def _codes(self, X: ArrayLike) -> Floats:
        """A category is a hash of its value. A missing one is NaN, and so is blank text."""
        names, frame = list(getattr(self, "feature_names_in_", ())), as_frame(X)
        is_reordered = frame is not None and set(frame) == set(names)
        table, encoding = self._frame(frame[names] if is_reordered else X), self.encoding_  # type: ignore[index]
        codes = check_table(own := encoding.codes(table), encoding.names, allow_nan=True)
        gaps = {None, *map(bare_value, encoding.marks)}
        for place in encoding.categories:
            codes[[bare_value(cell) in gaps for cell in table.iloc[:, place]], place] = np.nan
        for place in encoding.objects:
            cells = table.iloc[:, place]
            codes[[isinstance(cell, str) and not cell.strip() for cell in cells], place] = np.nan
        return codes if codes is own else keeping_alive(codes, own)

    def _encode(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return self._codes(X)

    def _rule(self, data: TrainingSet) -> Rule:
        check_scoring(self.scoring, True)
        return Match()

    def _attach(self, model: DistanceModel) -> None:
        attach(self, MatcherModel.of(model))
        data = model.data
        assert data.partners is not None
        distances = self.model_.distances(data.X, data.partners)
        if distances[data.y == 1].mean() >= distances[data.y == 0].mean():
            warnings.warn(
                "The matches are no nearer than the other pairs, so nothing was learned. Is same "
                "True for the matches?",
                stacklevel=4,
            )


def _independence(records: Integers) -> Floats:
    """How much of a separate observation each pair is, given the others that share its records."""
    first, second = records
    uses = np.bincount(np.append(first, second[first != second]), minlength=records.max() + 1)
    fellows = uses[first] - 1 + (uses[second] - 1) * (first != second)
    return np.asarray(1 / (1 + settings.SHARED_RECORD * fellows))


def _check_lengths(first: int, second: int) -> None:
    if first != second:
        raise ValueError(
            f"Row i of A and row i of B are a pair, but A has {first} rows and B has {second}."
        )


def _stacked(A: Any, B: Any) -> Any:
    """The records of A and then those of B, as one table."""
    _check_lengths(len(A), len(B))
    if hasattr(A, "columns") != hasattr(B, "columns"):
        raise ValueError("A and B must both be frames, or both be arrays.")
    if not hasattr(A, "columns"):
        if not all(isinstance(table, np.ndarray) and table.ndim == 2 for table in (A, B)):
            return [*A, *B]
        if A.shape != B.shape:
            raise ValueError(f"A has {A.shape[1]} columns, but B has {B.shape[1]}.")
        return np.concatenate([A, B])
    first, second = (
        pd.DataFrame(table) if (own := as_frame(table)) is None else own for table in (A, B)
    )
    if odd := set(first) ^ set(second):
        raise ValueError(f"A and B must have the same columns, but only one has {listing(odd)}.")
    for name in first:
        if len({is_datetime64_any_dtype(t[name]) for t in (first, second) if t[name].count()}) > 1:
            raise ValueError(
                f"Column {name!r} holds dates in only one of A and B: convert the other."
            )
    both = pd.concat([first, second[first.columns]], ignore_index=True)
    categories = [*first.select_dtypes("category"), *second.select_dtypes("category")]
    return both.astype(dict.fromkeys(categories, "category"))


def _take(A: Any, B: Any, rows: Integers) -> tuple[Any, Any]:
    return _safe_indexing(A, rows), _safe_indexing(B, rows)

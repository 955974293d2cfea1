"""Change the rows that a fitted model keeps, and leave its formulas as they are."""

from collections.abc import Callable, Hashable, Mapping
from copy import deepcopy
from dataclasses import replace
from datetime import date, timedelta
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from pandas.api.types import is_list_like
from sklearn.utils.validation import check_is_fitted, column_or_1d

from ..common import Floats, Integers, Mask, check_table, listing
from ..data.row_labels import RowLabels, column_or_level, group_codes
from ..labels import (
    as_counts,
    check_classes,
    check_numbers,
    check_weights,
    class_codes,
    with_class_weights,
)
from ..model import Model
from ..training import TrainingSet
from ..values import finder, identity
from .base import Estimator, attach
from .rows import class_labels


class KeepsRows(Estimator):
    """An estimator whose model holds the training rows, and can take more."""

    def _keep_labels(self, labels: RowLabels) -> None:
        self.row_labels_ = labels

    @property
    def ids_(self) -> "pd.Index[Any]":
        """The id of each stored row: its label in the frame's index, or else its position."""
        check_is_fitted(self)
        return self.row_labels_.ids

    def add_rows(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Take more rows as neighbours, with no search. They may bring categories and classes.

        The rule is fitted and calibrated again. A new class gets the mean of the classes' formulas.
        A composite takes no new class.

        Parameters
        ----------
        X : array or DataFrame
            Rows with the columns that `fit` was given. A frame's index gives their ids; but ids
            that only count from 0 go on from the largest so far, if they would clash.
        y : array
            Their targets.
        sample_weight : array, optional
            Their weights, on the scale of those that `fit` was given.
        groups : array, optional
            Their groups, which may have rows in the model already. By default, the column of
            subjects that `fit` found; or else each row is a group of its own.

        Returns
        -------
        estimator
            A copy of this model, with the old rows and then the new.

        Examples
        --------
        >>> from evoknn import KMeanClassifier
        >>> model = KMeanClassifier(1).fit([[0], [1], [5], [6]], ["low", "low", "mid", "mid"])
        >>> model.add_rows([[10], [11]], ["high", "high"]).predict([[9]]).tolist()
        ['high']
        """
        check_is_fitted(self)
        grown, old, known = deepcopy(self), self.model_.data, self.row_labels_
        table = grown._frame(X)
        if groups is None and known.groups is not None:
            groups = column_or_level(X, known.groups.name)
        more = RowLabels.of(X, len(table), groups, check_weights(sample_weight, len(table)))
        classes, targets = _joined_targets(old, y, len(table))
        labels = known.followed_by(more)
        # As in a fit, a row of no weight is as if it had not been given.
        weights = grown._weights(labels, targets if classes is None else classes[targets])
        is_kept = np.ones(len(labels), bool) if weights is None else weights > 0
        if not (table := table.iloc[is_kept[len(old) :]]).empty:
            grown.encoding_.extend(table)
        codes = check_table(grown.encoding_.codes(table), self.encoding_.names, allow_nan=True)
        rows = np.vstack([old.X, grown._add_indicators(codes)])
        data = _followed_by(old, labels, np.flatnonzero(is_kept))
        data = replace(data, X=rows, y=targets[is_kept], classes=classes)
        grown._refit(data, labels.take(is_kept))
        return grown

    def _weights(self, labels: RowLabels, target: NDArray[Any]) -> Floats | None:
        """The rows' weights times their classes', as counts."""
        if (class_weight := self._setting("class_weight")) is None:
            return as_counts(check_weights(labels.weights, len(labels)))
        if isinstance(class_weight, Mapping):  # it may name a class that has no rows now
            class_weight = _of_classes(class_weight, np.unique(target).tolist())
        return as_counts(with_class_weights(labels.weights, target, class_weight))

    def _refit(self, data: TrainingSet, labels: RowLabels) -> None:
        """Give the model these rows, whose weights and classes are settled here."""
        if data.classes is None:
            check_numbers(data.y, len(data))
        else:
            present, codes = np.unique(data.y, return_inverse=True)
            data = replace(data, y=codes, classes=data.classes[present])
            check_classes(data.labels)
        data = replace(data, weights=self._weights(labels, data.target))
        if data.class_weights is not None:
            data = data.with_class_weights_apart(as_counts(labels.weights))
        if not data.has_neighbours():
            raise ValueError("The rows that are left are all of one group or fold: 2 are needed.")
        self.row_labels_ = labels
        attach(self, self._with_data(data))

    def _with_data(self, data: TrainingSet) -> Model:
        """The same formulas, with other rows as neighbours."""
        pset = self.model_.pset.renamed(self.encoding_.column_names(bool(data.n_indicators)))
        model: Model = self.model_.with_data(data, pset)
        return model


class ForgetsRows(KeepsRows):
    """An estimator that can also drop rows. A composite cannot vouch for what components keep."""

    def remove_rows(self, ids: Any = None, *, groups: Any = None) -> Self:
        """Forget rows: their values, ids and groups, and any category or class that only they had.

        The formula stays, and **it was learned with those rows**, as were `history_` and `front_`.
        If they must have had no influence at all, fit again without them.

        Parameters
        ----------
        ids : label or list, optional
            The rows, as in `ids_`. An id that several rows have removes them all.
        groups : label or list, optional
            Groups to remove whole, such as patients.

        Returns
        -------
        estimator
            A copy of this model without those rows, fitted and calibrated to the others.

        Examples
        --------
        >>> from evoknn import KMeanClassifier
        >>> model = KMeanClassifier(1).fit([[0], [1], [5], [6]], ["low", "low", "high", "high"])
        >>> model.remove_rows([1]).ids_.tolist()
        [0, 2, 3]
        """
        check_is_fitted(self)
        labels, data = self.row_labels_, self.model_.data
        if ids is None and groups is None:
            raise ValueError("remove_rows takes the ids of some rows, or their groups.")
        is_gone = _named("row with the id", labels.ids, ids, _as_saved)
        if groups is not None:
            is_gone = is_gone | _named("group", group_names(self), groups, identity)
        if is_gone.all():
            raise ValueError("That would remove every row.")
        kept, smaller = data.take(np.flatnonzero(~is_gone)), deepcopy(self)
        if data.given_at is not None:  # as if the table had never had them
            removed = np.sort(data.given_at[is_gone])
            kept = replace(kept, given_at=kept.given_at - removed.searchsorted(kept.given_at))
        smaller.encoding_.forget_all_but(kept.features)
        attach(smaller, smaller.model_.without_traces_of_others(kept))
        smaller._refit(kept, labels.take(~is_gone))
        smaller._prune_parameters(self.model_)
        return smaller

    def _prune_parameters(self, before: Any) -> None:
        """A parameter may name a class or a category that is gone."""
        if isinstance(weights := self._setting("class_weight"), Mapping):
            self.class_weight = _of_classes(weights, self.model_.data.labels)


def group_names(estimator: KeepsRows) -> "pd.Index[Any]":
    if (names := estimator.row_labels_.groups) is None:
        raise ValueError("This model knows no groups by name: give fit the groups.")
    return names


def _of_classes(by_label: Mapping[Any, Any], labels: list[Any]) -> dict[Any, Any]:
    find = finder(labels)
    return {label: value for label, value in by_label.items() if find(label) >= 0}


def _as_saved(value: Any) -> Any:
    """An id such as a UUID is its text once the model has been through a file."""
    return value if isinstance(value, Real | tuple | date | timedelta) else str(value)


def _named(what: str, known: "pd.Index[Any]", given: Any, key: Callable[[Any], Hashable]) -> Mask:
    """Which of the `known` labels are given. One that is not known must not pass for removed."""
    is_one = not is_list_like(given) or (isinstance(given, tuple) and known.nlevels > 1)
    listed = [] if given is None else [given] if is_one else list(given)
    if known.dtype != bool and any(isinstance(each, bool | np.bool_) for each in listed):
        raise ValueError("Give ids or groups, and not a mask: for instance model.ids_[mask].")
    present = set(map(key, known))
    if unknown := [each for each in listed if key(each) not in present]:
        raise ValueError(f"The model has no {what} {listing(unknown)}, but {listing(known[:3])}...")
    wanted = set(map(key, listed))
    return np.array([key(each) in wanted for each in known])


def _joined_targets(old: TrainingSet, y: Any, count: int) -> tuple[Any, NDArray[Any]]:
    """The classes, if any, and the `y` of the old rows and then the new."""
    if np.shape(y)[:1] != (count,):
        raise ValueError(f"y must have one value for each of {count} rows, not {np.shape(y)}.")
    if old.classes is None:
        return None, check_numbers(np.append(old.y, column_or_1d(y, warn=True)), len(old) + count)
    labels = class_labels(y, count)
    classes, new = old.classes, labels[class_codes(labels, old.classes) < 0]
    if new.size:
        kind = None if new.dtype.kind == classes.dtype.kind else object
        classes = np.concatenate([classes, new], dtype=kind)
        classes = np.unique(class_labels(classes, len(classes)))
    return classes, np.append(
        class_codes(old.classes, classes)[old.y], class_codes(labels, classes)
    )


def _followed_by(old: TrainingSet, labels: RowLabels, kept: Integers) -> TrainingSet:
    """What is held out together, and the positions, of the `kept` among old and new rows."""
    turns = np.arange(len(labels) - len(old))

    def each_apart(ids: Integers) -> Integers:
        return np.append(ids, ids.max() + 1 + turns)

    groups, clusters, given_at = (
        None if ids is None else each_apart(ids)[kept]
        for ids in (old.groups, old.clusters, old.given_at)
    )
    if labels.groups is not None:
        by_name = group_codes(labels.groups, own := each_apart(old.group_ids))
        # An old row stays in its group, which copies may have joined to others.
        first = np.unique(by_name, return_index=True)[1][by_name]
        groups = np.append(own[: len(old)], own[first][len(old) :])[kept]
    folds = None
    if old.folds is not None:
        folds = np.append(old.folds, turns % (old.folds.max() + 1))[kept]
    if given_at is None and len(kept) < len(labels):
        given_at = kept
    return replace(old, groups=groups, folds=folds, clusters=clusters, given_at=given_at)

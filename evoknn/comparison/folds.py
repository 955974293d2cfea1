"""Divide a data set into folds: of rows, of whole groups, or of shares of each count."""

import warnings
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn import model_selection
from sklearn.utils import _safe_indexing, indexable  # public, despite the underscore

from ..common import Floats, Integers, check_integer
from ..labels import encode_groups
from ..repeats import merge_repeats
from ..training import TrainingSet
from .seeding import set_seed

Fold = tuple[Integers, Integers]  # the training rows and the test rows


class DataSet(NamedTuple):
    X: Any
    y: Any
    groups: Any
    weights: Any
    folds: list[Fold]
    is_dealt: bool  # whether each row is one fold's share of a count


def in_folds(parts: tuple[Any, ...], cv: Any, classification: bool, seed: int) -> DataSet:
    """`(X, y, groups, weights)` with its folds, among which a table's counts are dealt."""
    X, y, groups, weights = indexable(*parts)
    if weights is not None:
        weights = np.asarray(weights, dtype=float)
        if weights.ndim != 1 or not np.isfinite(weights).all() or weights.min() < 0:
            raise ValueError("The weights must be a finite number of at least 0 for each row.")
    groups = None if groups is None else np.asarray(groups)
    divisible = weights is not None and groups is None and isinstance(cv, Integral)
    if is_dealt := divisible and are_counts(X, y, weights, classification):
        check_integer("The number of folds", cv, 2)
        rows, weights, numbers = deal(weights, [1 / cv] * cv, seed)
        X, y = _safe_indexing(X, rows), _safe_indexing(y, rows)
        cv = model_selection.PredefinedSplit(numbers)
    return DataSet(X, y, groups, weights, split(cv, X, y, groups, classification, seed), is_dealt)


def split(cv: Any, X: Any, y: Any, groups: Any, classification: bool, seed: int = 0) -> list[Fold]:
    """The folds that `cv` makes: a number of them, a splitter or a list of folds."""
    group_ids = encode_groups(groups, len(y))
    if not (hasattr(cv, "get_n_splits") or np.iterable(cv)):
        check_integer("The number of folds", cv, 2)
        most = pd.Series(y).value_counts().max() if classification else len(y) // 2
        if group_ids is None:
            what = f"{len(y)} rows"
            kind = model_selection.StratifiedKFold if classification else model_selection.KFold
        else:
            what, most = f"{group_ids.max() + 1} groups", min(most, group_ids.max() + 1)
            kind = model_selection.GroupKFold
            kind = model_selection.StratifiedGroupKFold if classification else kind
        if cv > most:
            raise ValueError(f"These {what} can fill at most {most} folds, not {cv}.")
        cv = kind(cv, shuffle=True)
    splitter = deepcopy(model_selection.check_cv(cv))
    set_seed(splitter, seed)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")  # it is in fewer folds
        warnings.filterwarnings("ignore", "The groups parameter is ignored")  # checked below
        rows = np.arange(len(y))
        folds = [(rows[train], rows[test]) for train, test in splitter.split(X, y, groups)]
    if not folds or not all(len(train) and len(test) for train, test in folds):
        raise ValueError("Every fold needs training rows and test rows: try fewer folds.")
    if group_ids is not None and any(np.isin(group_ids[a], group_ids[b]).any() for a, b in folds):
        raise ValueError(
            "cv puts rows of one group among both the training and the test rows: give a number "
            "of folds, or a splitter such as GroupKFold."
        )
    return folds


def are_counts(X: Any, y: Any, weights: Floats, classification: bool) -> bool:
    """Whether the weights count separate observations, as in a contingency table.

    To hold out a whole row of such a table would leave only the other classes at its values. But
    to divide a row of measurements would make it its own neighbour. The estimators face the same
    choice, so this follows theirs.
    """
    if (weights <= 1).all() or np.ndim(X) != 2 or issparse(X):
        return False
    columns = [pd.factorize(column)[0] + 1.0 for _, column in pd.DataFrame(X).items()]
    make = TrainingSet.of_classes if classification else TrainingSet.of_numbers
    data = replace(make(np.column_stack(columns), y), weights=weights)
    merged = merge_repeats(data, np.zeros(len(columns), dtype=bool))
    if len(merged) < len(data) and (weights % 1).any():  # a survey's weights, on single answers
        return False
    return bool(merged.counts[np.asarray(merged.spare) > 0].sum() > weights.sum() / 2)


def deal(counts: Floats, shares: Sequence[float], seed: int) -> tuple[Integers, Floats, Integers]:
    """Deal each count at random into parts. Returns each piece's row, weight and part."""
    whole = np.ceil(counts).clip(max=2**53).astype(np.int64)
    dealt = np.random.default_rng(seed).multinomial(whole, shares)
    rows, parts = np.nonzero(dealt)
    return rows, dealt[rows, parts] * (counts[rows] / whole[rows]), parts

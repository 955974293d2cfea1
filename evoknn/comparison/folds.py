"""Hold out rows to score on: a share of them for `evoknn fit`, or folds for `compare`."""

import warnings
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
from scipy.sparse import issparse
from sklearn import model_selection
from sklearn.utils import _safe_indexing, indexable  # public, despite the underscore

from ..common import Floats, Integers, Mask, check_integer
from ..data.frames import as_frame
from ..data.identifiers import find_identifiers, find_subjects
from ..data.notation import TIME_TYPES, as_days
from ..held_out import Fold, HeldOut
from ..labels import check_not_continuous, encode_groups, unified
from ..repeats import merge_repeats
from ..training import TrainingSet
from .seeding import set_seed

QUARTER = 0.25  # as `cv`, it asks for one split that holds out this share
FROM_COUNTS = "at random from each count"


@dataclass(frozen=True)
class DataSet:
    """A table with its folds. Where counts were dealt, each row is one fold's share of a count."""

    X: Any
    y: Any
    groups: Any  # as they were given, or found
    weights: Any
    folds: list[Fold]
    how: str  # the test rows were chosen
    sources: Integers  # each row's place in the table that was given
    units: Integers  # rows that share one are not independent


def hold_out(
    X: Any,
    y: Any,
    groups: Any = None,
    weights: Any = None,
    time: Any = None,
    *,
    cv: Any,
    classification: bool,
    seed: int,
    possible_ids: pd.DataFrame | None = None,
) -> DataSet:
    """Divide a table so that no test row has its group, a copy or a later row in training.

    With `groups` None, subjects are sought among the `possible_ids`, or else in `X`; with False,
    every row stands alone. `cv` is `QUARTER`, a number of folds, or a splitter, whose folds are
    taken as they are.
    """
    stands_alone, is_ours = groups is False, not (hasattr(cv, "get_n_splits") or np.iterable(cv))
    X, y, groups, weights, time = indexable(X, y, None if stands_alone else groups, weights, time)
    if classification:
        check_not_continuous(y, "the methods are classifiers", "regressors")
        y = unified(y) if np.asarray(y).dtype.kind in "OU" else y
    if is_ours and cv is not QUARTER:
        check_integer("The number of folds", cv, 2)
    if weights is not None:
        weights = np.asarray(weights, dtype=float)
        if weights.ndim != 1 or not np.isfinite(weights).all() or weights.min() < 0:
            raise ValueError("The weights must be a finite number of at least 0 for each row.")
    frame, given = as_frame(X), encode_groups(groups, len(y))
    if groups is None and frame is not None and not stands_alone:
        groups = find_subjects(frame if possible_ids is None else possible_ids, y=y)
    data, categorical = _encoded(X if frame is None else frame, y, weights, classification)
    rows, ids = np.arange(len(data)), encode_groups(groups, len(data))
    held = HeldOut(replace(data, groups=rows if stands_alone else ids), categorical)
    strata = np.unique(y, return_inverse=True)[1] if classification else 0 * rows

    how = "at random"
    if not is_ours:
        if time is not None:
            raise ValueError("With a time, cv must be a number of folds.")
        how, groups, folds = "by the splitter", given, _by_splitter(cv, X, y, given, seed)
        _check_splitter(held, folds, has_groups=given is not None)
    elif time is not None:
        shares = [1 - QUARTER] if cv is QUARTER else (np.arange(1, cv + 1) / (cv + 1)).tolist()
        how, folds = f"as the latest{_by(time)}", held.in_time(_moments(time), shares, seed)
    elif ids is not None:
        is_found = given is None and cv is not QUARTER  # a user who gave none cannot know how many
        folds = _of_groups(min(cv, ids.max() + 1) if is_found else cv, strata, ids, seed)
    elif _are_counts(data, categorical):
        return _with_counts_dealt(X, y, weights, strata, cv, seed)
    else:
        folds = held.at_random(lambda some: _of_rows(cv, strata[some], classification, seed))
    has_units = is_ours and (held.units != rows).any()
    if groups is not None:
        how += f", in whole groups{_by(groups)}"
    elif has_units:
        how += ", with no copy in training"
    if not folds or not all(len(train) and len(test) for train, test in folds):
        message = f"There are too few rows to hold any out {how}"
        message += "." if cv is QUARTER else ", for every fold: try fewer folds."
        if groups is not None:
            message += " Training needs at least 2 groups, and rows of every class."
        if has_units and given is None:
            message += " If the rows are independent, give --no-groups (False as groups in Python)."
        raise ValueError(message)
    return DataSet(X, y, groups, weights, folds, how, rows, held.units)


def _by(column: Any) -> str:
    return f" by {name!r}" if isinstance(name := getattr(column, "name", None), str) else ""


def _encoded(X: Any, y: Any, weights: Any, classification: bool) -> tuple[TrainingSet, Mask]:
    """The rows as codes that are equal where they are, and which columns hold categories."""
    if isinstance(X, pd.DataFrame):
        table = X.iloc[:, np.delete(np.arange(X.shape[1]), find_identifiers(X))]
    elif issparse(X) or (values := np.asarray(X, getattr(X, "dtype", object))).ndim > 2:
        table = pd.DataFrame(np.arange(len(y)))  # of such rows, no copy is sought
    else:
        table = pd.DataFrame(values).infer_objects()
    categorical = np.array([not is_numeric_dtype(kind) for kind in table.dtypes])
    codes = np.column_stack([_codes(column) for _, column in table.items()])
    targets = _codes(pd.DataFrame(np.asarray(y)).iloc[:, 0])
    classes = np.arange(targets.max() + 1) if classification else None
    return TrainingSet(codes.astype(float), targets, classes, weights=weights), categorical


def _codes(column: "pd.Series[Any]") -> Integers:
    values = column if is_numeric_dtype(column) else unified(column.map(str).to_numpy(object))
    return pd.factorize(values, use_na_sentinel=False)[0]


def _moments(time: Any) -> Floats:
    column = pd.Series(time if isinstance(time, pd.Series | pd.Index) else np.asarray(time))
    is_time = pd.api.types.infer_dtype(column) in TIME_TYPES
    moments = as_days(column) if is_time else pd.to_numeric(column, errors="coerce").to_numpy(float)
    if np.isnan(moments).any() or not np.ptp(moments):
        raise ValueError("The time must be a date or a number in every row, and must vary.")
    return moments


def _by_splitter(cv: Any, X: Any, y: Any, groups: Any, seed: int) -> list[Fold]:
    splitter, rows = deepcopy(model_selection.check_cv(cv)), np.arange(len(y))
    set_seed(splitter, seed)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")  # it is in fewer folds
        warnings.filterwarnings("ignore", "The groups parameter is ignored")  # that is checked
        return [(rows[train], rows[test]) for train, test in splitter.split(X, y, groups)]


def _check_splitter(held: HeldOut, folds: list[Fold], has_groups: bool) -> None:
    if has_groups and any(np.isin(held.units[a], held.units[b]).any() for a, b in folds):
        raise ValueError(
            "cv puts rows of one group among both the training and the test rows: give a number "
            "of folds, or a splitter such as GroupKFold."
        )
    if folds and held.leaks(folds):
        warnings.warn(
            "cv puts copies, or rows of one subject, among both the training and the test rows, "
            "so the scores will be too high: give a number of folds.",
            stacklevel=5,
        )


def _of_rows(cv: Any, strata: Integers, classification: bool, seed: int) -> list[Fold]:
    if cv is QUARTER:  # of each class, though a class of one or two rows stays in training
        order = np.lexsort((np.random.default_rng(seed).random(len(strata)), strata))
        test = np.sort(order[np.bincount(strata)[strata[order]] > 2][1::4])
        return [(np.delete(np.arange(len(strata)), test), test)]
    most = np.bincount(strata).max() if classification else len(strata) // 2
    if cv > most:
        raise ValueError(f"These {len(strata)} rows can fill at most {most} folds, not {cv}.")
    kind = model_selection.StratifiedKFold if classification else model_selection.KFold
    return _by_splitter(kind(cv, shuffle=True), strata, strata, None, seed)


def _of_groups(cv: Any, strata: Integers, groups: Integers, seed: int) -> list[Fold]:
    if cv is QUARTER:
        is_test = _quarter_of_groups(strata, groups, seed)
        return [(np.flatnonzero(~is_test), np.flatnonzero(is_test))]
    count = groups.max() + 1
    most = min(count, np.bincount(strata).max() if strata.any() else len(strata) // 2)
    if cv > most:
        raise ValueError(f"These {count} groups can fill at most {most} folds, not {cv}.")
    kind = model_selection.StratifiedGroupKFold if strata.any() else model_selection.GroupKFold
    return _by_splitter(kind(cv, shuffle=True), strata, strata, groups, seed)


def _quarter_of_groups(strata: Integers, groups: Integers, seed: int) -> Mask:
    """Mark groups, in random order, if they bring the test rows nearer a quarter of each class.

    Training keeps every class, and at least 2 groups.
    """
    tally = pd.crosstab(groups, strata).to_numpy()
    totals = tally.sum(axis=0)

    def misfit(held: Integers) -> float:
        if (held == totals).any():
            return np.inf
        return float(((held - QUARTER * totals) ** 2 / totals).sum())

    chosen: list[int] = []
    held = np.zeros_like(totals)
    for group in np.random.default_rng(seed).permutation(len(tally)):
        if len(chosen) < len(tally) - 2 and misfit(held + tally[group]) < misfit(held):
            chosen.append(group)
            held += tally[group]
    if not chosen and len(tally) > 2:  # every group that may go is too large: take the best
        misfits = np.array([misfit(row) for row in tally])
        chosen = [int(misfits.argmin())] if np.isfinite(misfits.min()) else []
    return np.isin(groups, chosen)


def _are_counts(data: TrainingSet, categorical: Mask) -> bool:
    """Whether the weights count separate observations, as in a contingency table.

    To hold out a whole row of such a table would leave only the other classes at its values. But
    to divide a row of measurements would make it its own neighbour.
    """
    if (data.counts <= 1).all():
        return False
    merged = merge_repeats(data, categorical)
    if len(merged) < len(data) and (data.counts % 1).any():  # a survey's weights, on single answers
        return False
    return bool(merged.counts[np.asarray(merged.spare) > 0].sum() > data.counts.sum() / 2)


def _with_counts_dealt(
    X: Any, y: Any, counts: Floats, strata: Integers, cv: Any, seed: int
) -> DataSet:
    shares = [1 - QUARTER, QUARTER] if cv is QUARTER else [1 / cv] * cv
    whole = np.ceil(counts).clip(max=2**53).astype(np.int64)
    dealt = np.random.default_rng(seed).multinomial(whole, shares)
    rows, parts = np.nonzero(dealt)
    weights = dealt[rows, parts] * (counts[rows] / whole[rows])
    tests = [parts == part for part in np.unique(parts)]
    if cv is QUARTER:  # no class may be lost to training
        tests = [(parts == 1) & np.isin(strata[rows], strata[rows][parts == 0])]
    if not all(0 < test.sum() < len(test) for test in tests):
        raise ValueError("The weights count too few rows to hold any out.")
    folds = [(np.flatnonzero(~test), np.flatnonzero(test)) for test in tests]
    X, y = _safe_indexing(X, rows), _safe_indexing(y, rows)
    return DataSet(X, y, None, weights, folds, FROM_COUNTS, rows, np.arange(len(rows)))

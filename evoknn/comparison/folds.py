"""Hold out rows to score on: a share of them for `evoknn fit`, or folds for `compare`."""

import warnings
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy.sparse import issparse
from sklearn import model_selection
from sklearn.utils import _safe_indexing, indexable  # public, despite the underscore

from ..common import Floats, Integers, Mask, check_integer
from ..data.frames import as_frame, holds_arrays
from ..data.identifiers import find_identifiers, find_people, find_subjects
from ..data.notation import NUMBER_TYPES, TIME_TYPES, as_days, day_order, is_date, to_days
from ..held_out import Fold, HeldOut
from ..labels import check_not_continuous, check_weights, encode_groups, unified
from ..repeats import merge_repeats
from ..training import TrainingSet
from .seeding import set_seed

ONE_SPLIT = object()  # as `cv`, it asks for one split that holds out a quarter
_QUARTER = 0.25


@dataclass(frozen=True)
class DataSet:
    """A table with its folds."""

    X: Any
    y: Any
    groups: Any  # as they were given, or found
    weights: Any
    folds: list[Fold]
    how: str  # the test rows were chosen
    sources: Integers  # each row's place in the table that was given
    units: Integers  # rows that share one are not independent
    is_dealt: bool = False  # whether each row is one fold's share of a count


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
    every row stands alone. `cv` is `ONE_SPLIT`, a number of folds, or a splitter, whose folds are
    taken as they are.
    """
    stands_alone, is_splitter = groups is False, hasattr(cv, "get_n_splits") or np.iterable(cv)
    X, y, groups, weights, time = indexable(X, y, None if stands_alone else groups, weights, time)
    if classification:
        check_not_continuous(y, "the methods are classifiers", "regressors")
        y = unified(y) if np.asarray(y).dtype.kind in "OU" else y
    if not is_splitter and cv is not ONE_SPLIT:
        check_integer("The number of folds", cv, 2)
    check_weights(weights, len(y))
    weights = None if weights is None else np.asarray(weights, float)
    frame, are_given, rows = as_frame(X), groups is not None, np.arange(len(y))
    if not are_given and not stands_alone and frame is not None:
        candidates = frame if possible_ids is None else possible_ids
        groups = find_subjects(candidates, y=y)
        groups = find_people(candidates) if groups is None and weights is not None else groups
    data, categorical = _encoded(X if frame is None else frame, y, weights, classification)
    strata = np.unique(y, return_inverse=True)[1] if classification else 0 * rows
    if groups is None and time is None and not is_splitter and _are_counts(data, categorical):
        return _with_counts_dealt(X, y, data.counts, strata, cv, seed)
    if stands_alone:
        data, categorical = (
            replace(data, X=rows[:, None].astype(float), signals=()),
            np.array([False]),
        )
    held = HeldOut(replace(data, groups=encode_groups(groups, len(y))), categorical)

    if is_splitter:
        if time is not None:
            raise ValueError("With a time, cv must be a number of folds.")
        groups = groups if are_given else None
        how, folds = "by the splitter", _by_splitter(cv, X, y, groups, seed)
        _check_splitter(held, folds, are_given)
    elif time is not None:
        shares = [1 - _QUARTER] if cv is ONE_SPLIT else (np.arange(1, cv + 1) / (cv + 1)).tolist()
        how, folds = f"as the latest{_by(time)}", held.in_time(_moments(time), shares, seed)
    elif groups is None:
        how, folds = "at random", held.at_random(partial(_of_rows, cv, strata, seed))
    else:
        if not are_given and cv is not ONE_SPLIT:  # the user cannot know how many there are
            cv = max(2, min(cv, held.units.max() + 1))
        how, folds = "at random", held.at_random(partial(_of_groups, cv, strata, seed))

    has_copies = not is_splitter and held.copies.max() + 1 < len(rows)
    how += f", in whole groups{_by(groups)}" * (groups is not None)
    how += ", with no copy in training" * bool(has_copies)
    if not folds or not all(len(train) and len(test) for train, test in folds):
        message = f"There are too few rows to hold any out {how}"
        message += "." if cv is ONE_SPLIT else ", for every fold: try fewer folds."
        if groups is not None:
            message += " Training needs at least 2 groups, and rows of every class."
        if (has_copies or groups is not None) and not are_given:
            message += " If the rows are independent, give --no-groups (False as groups in Python)."
        raise ValueError(message)
    if has_copies and groups is not None and not are_given:  # a fit must not part them either
        groups = pd.Series(held.units, name=groups.name)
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
    categorical = np.array([not (_holds_amounts(c) or holds_arrays(c)) for _, c in table.items()])
    codes = np.column_stack([_codes(column) for _, column in table.items()])
    signals = [place for place, (_, column) in enumerate(table.items()) if holds_arrays(column)]
    targets = np.unique(_codes(pd.DataFrame(np.asarray(y)).iloc[:, 0]), return_inverse=True)[1]
    classes = np.arange(targets.max() + 1) if classification else None
    data = TrainingSet(codes.astype(float), targets, classes, weights=weights, signals=signals)
    return data, categorical


def _holds_amounts(column: "pd.Series[Any]") -> bool:
    return infer_dtype(column) in (*NUMBER_TYPES, *TIME_TYPES)


def _codes(column: "pd.Series[Any]") -> Integers:
    if _holds_amounts(column):
        return pd.factorize(column)[0] + 1
    if holds_arrays(column):  # as text, an array is rounded and cut short
        with suppress(TypeError, ValueError):  # unless it holds no numbers
            return pd.factorize(column.map(_digest, na_action="ignore"))[0] + 1
    return pd.factorize(unified(column.map(str, na_action="ignore").to_numpy(object)))[0] + 1


def _digest(array: Any) -> bytes:
    return sha256((np.asarray(array, float) + 0.0).tobytes()).digest()  # -0.0 + 0.0 is 0.0


def _moments(time: Any) -> Floats:
    column = pd.Series(time if isinstance(time, pd.Series | pd.Index) else np.asarray(time))
    if infer_dtype(column) in TIME_TYPES:
        moments = as_days(column)
    elif infer_dtype(column) == "string" and all(map(is_date, column.dropna().unique())):
        moments = np.asarray(to_days(column, day_order(column, None)))
    else:
        moments = pd.to_numeric(column, errors="coerce").to_numpy(float)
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
    groups = held.data.group_ids
    if has_groups and any(np.isin(groups[a], groups[b]).any() for a, b in folds):
        raise ValueError(
            "cv puts rows of one group among both the training and the test rows: give a number "
            "of folds, or a splitter such as GroupKFold."
        )
    if folds and held.leaks(folds):
        warnings.warn(
            "cv puts copies, or rows of one subject, among both the training and the test rows, "
            "so the scores will be too high: give a number of folds.",
            stacklevel=6,
        )


def _of_rows(cv: Any, strata: Integers, seed: int, units: Integers) -> list[Fold]:
    """The first row of each unit is dealt, and its copies follow it."""
    firsts = np.unique(units, return_index=True)[1]
    return [
        (np.flatnonzero(np.isin(units, train)), np.flatnonzero(np.isin(units, test)))
        for train, test in _of_single_rows(cv, strata[firsts], seed)
    ]


def _of_single_rows(cv: Any, strata: Integers, seed: int) -> list[Fold]:
    if cv is ONE_SPLIT:  # of each class, though a class of one or two rows stays in training
        order = np.lexsort((np.random.default_rng(seed).random(len(strata)), strata))
        test = np.sort(order[np.bincount(strata)[strata[order]] > 2][1::4])
        return [(np.delete(np.arange(len(strata)), test), test)]
    if cv > (most := _most_folds(strata)):
        raise ValueError(f"These {len(strata)} rows can fill at most {most} folds, not {cv}.")
    kind = model_selection.StratifiedKFold if strata.any() else model_selection.KFold
    return _by_splitter(kind(cv, shuffle=True), strata, strata, None, seed)


def _of_groups(cv: Any, strata: Integers, seed: int, groups: Integers) -> list[Fold]:
    if cv is ONE_SPLIT:
        is_test = _quarter_of_groups(strata, groups, seed)
        return [(np.flatnonzero(~is_test), np.flatnonzero(is_test))]
    count = groups.max() + 1
    if cv > (most := min(count, _most_folds(strata))):
        raise ValueError(f"These {count} groups can fill at most {most} folds, not {cv}.")
    kind = model_selection.StratifiedGroupKFold if strata.any() else model_selection.GroupKFold
    return _by_splitter(kind(cv, shuffle=True), strata, strata, groups, seed)


def _most_folds(strata: Integers) -> int:
    """Each fold needs a row of the largest class, or two rows of a numeric target."""
    return int(np.bincount(strata).max()) if strata.any() else len(strata) // 2


def _quarter_of_groups(strata: Integers, groups: Integers, seed: int) -> Mask:
    """Mark groups, in random order, if they bring the test rows nearer a quarter of each class.

    Training keeps every class, and at least 2 groups.
    """
    tally = pd.crosstab(groups, strata).to_numpy()
    totals = tally.sum(axis=0)

    def misfit(held: Integers) -> float:
        if (held == totals).any():
            return np.inf
        return float(((held - _QUARTER * totals) ** 2 / totals).sum())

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
    if len(merged) < len(data):  # such a table lists each cell once, so these are a survey's rows
        return False
    return bool(merged.counts[np.asarray(merged.spare) > 0].sum() > data.counts.sum() / 2)


def _with_counts_dealt(
    X: Any, y: Any, counts: Floats, strata: Integers, cv: Any, seed: int
) -> DataSet:
    shares = [1 - _QUARTER, _QUARTER] if cv is ONE_SPLIT else [1 / cv] * cv
    whole = np.ceil(counts).clip(max=2**53).astype(np.int64)
    dealt = np.random.default_rng(seed).multinomial(whole, shares)
    rows, parts = np.nonzero(dealt)
    weights = dealt[rows, parts] * (counts[rows] / whole[rows])
    tests = [parts == part for part in np.unique(parts)]
    if cv is ONE_SPLIT:  # no class may be lost to training
        tests = [(parts == 1) & np.isin(strata[rows], strata[rows][parts == 0])]
    if not all(0 < test.sum() < len(test) for test in tests):
        raise ValueError("The weights count too few rows to hold any out.")
    folds = [(np.flatnonzero(~test), np.flatnonzero(test)) for test in tests]
    X, y, how = _safe_indexing(X, rows), _safe_indexing(y, rows), "at random from each count"
    return DataSet(X, y, None, weights, folds, how, rows, np.arange(len(rows)), is_dealt=True)

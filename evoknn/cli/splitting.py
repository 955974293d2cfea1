"""The rows that the command learns from, and those that it holds out."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..common import Floats, Integers, Mask, listing
from ..comparison.folds import ONE_SPLIT, DataSet, hold_out
from ..data.identifiers import find_subjects
from ..data.tables import Table, is_numeric
from ..values import identity

_MOST_DRAWN = 5000


class Split(NamedTuple):
    train: Table
    test: Table
    others: Table  # the table's rows that are not in training, whether they are scored or not
    independent: int  # the number of test rows, with a group or a row's copies counted once
    summary: str  # a line that says what is held out


def take(table: Table, rows: Integers | Mask) -> Table:
    """Some of the rows. The index of `X` still has their positions in the whole table."""
    parts = {name: getattr(table, name) for name in ("y", "groups", "weights", "time")}
    taken = {n: p.iloc[rows].reset_index(drop=True) for n, p in parts.items() if p is not None}
    return replace(table, X=table.X.iloc[rows], possible_ids=table.possible_ids.iloc[rows], **taken)


def counts_of(table: Table) -> Floats:
    """How many rows each row counts for."""
    return np.ones(len(table.y)) if table.weights is None else np.asarray(table.weights, float)


def spelled_out(table: Table) -> "tuple[pd.DataFrame, pd.Series[Any]]":
    """The rows, repeated in proportion to their weights, since the plots take none."""
    ends = counts_of(table).cumsum()
    size = max(len(ends), min(round(ends[-1]), _MOST_DRAWN))
    rows = np.searchsorted(ends, (np.arange(size) + 0.5) * ends[-1] / size)
    return table.X.iloc[rows], table.y.iloc[rows]


def in_folds(table: Table, arguments: Namespace, cv: Any) -> DataSet:
    """The table in folds, or with a quarter held out. Its own subjects stay together."""
    return hold_out(
        table.X,
        table.y,
        False if arguments.groups is False else table.groups,
        table.weights,
        table.time,
        cv=cv,
        classification=not is_numeric(table.y),
        seed=arguments.seed,
        possible_ids=table.possible_ids,
    )


def how_held_out(data: DataSet, arguments: Namespace) -> str:
    if data.groups is None or arguments.groups is not None:
        return data.how
    flag = f"--keep {data.groups.name!r}" if data.groups.name in data.X else "--no-groups"
    return f"{data.how} ({flag} turns that off)"


def split_off(table: Table, arguments: Namespace) -> Split:
    data = in_folds(table, arguments, ONE_SPLIT)
    ((train, test),), table = data.folds, take(table, data.sources)
    weights = None if data.weights is None else pd.Series(data.weights)
    table = replace(table, groups=data.groups, weights=weights)
    others = np.delete(np.arange(len(table.y)), train)
    count = round(counts_of(table)[test].sum()) if data.is_dealt else len(test)
    summary = f"{count} rows held out {how_held_out(data, arguments)}"
    if neither := len(others) - len(test):
        summary += f"; {neither} more neither learned from nor scored"
    summary += _new_classes(table.y[train], table.y[test])
    independent = count if data.is_dealt else len(np.unique(data.units[test]))
    return Split(take(table, train), take(table, test), take(table, others), independent, summary)


def _new_classes(train: "pd.Series[Any]", test: "pd.Series[Any]") -> str:
    new = set() if is_numeric(train) else set(test) - set(train)
    return f"; training has no row of {listing(sorted(new))}" * bool(new)


def with_subjects(table: Table, arguments: Namespace) -> Table:
    """The table with its own subjects as groups, so that the search holds each out whole."""
    if arguments.groups is not None:
        return table
    if (found := find_subjects(table.possible_ids, y=table.y)) is None:
        return table
    names = table.possible_ids[found.name].reset_index(drop=True)  # to know them in another table
    return replace(table, groups=names if names.notna().all() else found)


def given_split(train: Table, test: Table, arguments: Namespace) -> Split:
    """All of one table is learned from. The other's rows are scored, and never join the model."""
    summary = f"{len(test.y)} rows held out in {Path(arguments.test).name}"
    summary += _new_classes(train.y, test.y)
    independent = len(test.y)
    if train.groups is not None and test.groups is not None:
        ours, theirs = (set(map(identity, groups)) for groups in (train.groups, test.groups))
        independent = len(theirs)
        if shared := len(ours & theirs):
            summary += f"; {shared} of their {len(theirs)} groups by {test.groups.name!r} are in "
            summary += "training too, so the scores may be too high"
    return Split(train, test, take(train, np.arange(0)), independent, summary)

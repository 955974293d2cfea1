"""Choose what is held out: rows, whole groups, or a share of each count."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..common import Floats, Integers, Mask
from ..comparison.folds import are_counts, deal
from ..data.tables import Table, is_numeric

_HELD_OUT = 0.25
_MOST_DRAWN = 5000


class Split(NamedTuple):
    train: Table
    test: Table
    summary: str  # a line that says what is held out


def take(table: Table, rows: Integers | Mask) -> Table:
    """Some of the rows. The index of `X` still has their positions in the whole table."""
    parts = {name: getattr(table, name) for name in ("y", "groups", "weights")}
    taken = {n: p.iloc[rows].reset_index(drop=True) for n, p in parts.items() if p is not None}
    return replace(table, X=table.X.iloc[rows], **taken)


def counts_of(table: Table) -> Floats:
    """How many rows each row counts for."""
    return np.ones(len(table.y)) if table.weights is None else np.asarray(table.weights, float)


def spelled_out(table: Table) -> "tuple[pd.DataFrame, pd.Series[Any]]":
    """The rows, repeated in proportion to their weights, since the plots take none."""
    ends = counts_of(table).cumsum()
    size = max(len(ends), min(round(ends[-1]), _MOST_DRAWN))
    rows = np.searchsorted(ends, (np.arange(size) + 0.5) * ends[-1] / size)
    return table.X.iloc[rows], table.y.iloc[rows]


def hold_out(table: Table, seed: int) -> Split:
    if table.groups is not None:
        test = _hold_out_groups(table.y, table.groups, seed)
        line = f"{test.sum()} rows held out, in {table.groups[test].nunique()} whole groups"
    elif are_counts(table.X, table.y, counts_of(table), not is_numeric(table.y)):
        rows, counts, parts = deal(counts_of(table), [1 - _HELD_OUT, _HELD_OUT], seed)
        table = replace(take(table, rows), weights=pd.Series(counts))
        test = (parts == 1) & np.isin(_strata(table.y), _strata(table.y)[parts == 0])
        line = f"{counts[test].sum():.0f} rows held out, of {counts.sum():.0f} that weights count"
    else:
        test = hold_out_rows(table.y, seed)
        line = f"{test.sum()} rows held out"
    if not test.any():
        raise ValueError(
            "There are too few rows to hold any out."
            if table.groups is None
            else f"No group in column {table.groups.name!r} can be held out: training needs at "
            "least 2 groups, and rows of every class."
        )
    return Split(take(table, ~test), take(table, test), line)


def _strata(y: "pd.Series[Any]") -> Integers:
    return np.unique(np.zeros(len(y)) if is_numeric(y) else y, return_inverse=True)[1]


def hold_out_rows(y: "pd.Series[Any]", seed: int) -> Mask:
    """Mark a random quarter of the rows of each class; a class of one or two stays in training."""
    codes = _strata(y)
    order = np.lexsort((np.random.default_rng(seed).random(len(y)), codes))
    test = np.zeros(len(y), dtype=bool)
    test[order[np.bincount(codes)[codes[order]] > 2][1::4]] = True
    return test


def _hold_out_groups(y: "pd.Series[Any]", groups: "pd.Series[Any]", seed: int) -> Mask:
    """Mark groups, in random order, if they bring the test rows nearer a quarter of each class."""
    group_ids = np.unique(groups, return_inverse=True)[1]
    tally = pd.crosstab(group_ids, _strata(y)).to_numpy()
    totals = tally.sum(axis=0)

    def misfit(held: Integers) -> float:
        if (held == totals).any():  # a class would be lost to training
            return np.inf
        return float(((held - _HELD_OUT * totals) ** 2 / totals).sum())

    chosen: list[int] = []
    held = np.zeros_like(totals)
    for group in np.random.default_rng(seed).permutation(len(tally)):
        if len(chosen) < len(tally) - 2 and misfit(held + tally[group]) < misfit(held):
            chosen.append(group)
            held += tally[group]
    if not chosen and len(tally) > 2:  # every group that may go is too large: take the best
        misfits = np.array([misfit(row) for row in tally])
        chosen = [int(misfits.argmin())] if np.isfinite(misfits.min()) else []
    return np.isin(group_ids, chosen)

"""What each feature is worth to a fitted model."""

from collections.abc import Callable
from random import Random

import numpy as np

from ..common import Floats, Integers
from ..evolution.sampling import stratified

_ROWS = 1000
_ROUNDING = 1e-12
_CELLS = 2**22  # in the tables that are predicted together


def error_growth(
    predict: Callable[[Floats, Integers], Floats], X: Floats, truth: Floats, strata: Integers
) -> Floats:
    """By output and feature, the growth in mean squared error when rows get another's value there.

    `predict(table, rows)` answers for a table that stands for these rows of `X`, without them.
    """
    rng = Random(0)
    rows = np.resize(stratified(strata, _ROWS, rng), _ROWS)  # a small table has several draws
    donors = rng.choices(range(len(X)), k=_ROWS)
    # A sample has extra rows of rare classes, and repeats some rows more often than others.
    weights = (np.bincount(strata) / np.bincount(strata[rows]).clip(1) / len(X))[strata[rows]]

    def swapped(column: int) -> Floats:
        table = X[rows]
        table[:, column] = X[donors, column]
        return table

    def errors(tables: list[Floats]) -> Floats:
        found = predict(np.concatenate(tables), np.tile(rows, len(tables)))
        misses = (found.reshape(len(tables), _ROWS, -1) - truth[rows]) / (np.ptp(truth) or np.inf)
        return np.asarray(weights @ misses**2)

    width = X.shape[1]
    batches = np.array_split(np.arange(width), min(width, 1 + width**2 * _ROWS // _CELLS))
    after = np.concatenate([errors(list(map(swapped, batch))) for batch in batches])
    growth = (after - errors([X[rows]])).T
    return np.where(growth > _ROUNDING, growth, 0)

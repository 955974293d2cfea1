"""What each feature is worth to a fitted model."""

from collections.abc import Callable
from random import Random

import numpy as np

from ..common import Floats
from .space import HasDistance

_DRAWS = 1000
_ROUNDING = 1e-12
_CELLS = 2**22  # in the tables that are predicted together


def error_growth(
    model: HasDistance, add_indicators: Callable[[Floats], Floats], n_jobs: int | None
) -> Floats:
    """By output and feature, how the squared error grows when rows get another's value there."""
    data, rng = model.data, Random(0)
    X, strata, truth = data.features, data.strata, data.outputs
    rows = np.resize(data.sample(_DRAWS, rng), _DRAWS)  # a small table has several draws of each
    donors = rng.choices(
        range(len(X)), None if data.weights is None else data.weights.tolist(), k=_DRAWS
    )
    # A sample has extra rows of rare classes, and repeats some rows more often than others.
    weights = (np.bincount(strata) / np.bincount(strata[rows]).clip(1))[strata[rows]]
    weights *= data.counts[rows] / data.counts.sum()

    def swapped(column: int) -> Floats:
        table = X[rows]
        table[:, column] = X[donors, column]
        return table

    def errors(tables: list[Floats]) -> Floats:
        found = model.predict(add_indicators(np.vstack(tables)), n_jobs, np.tile(rows, len(tables)))
        misses = (found.reshape(len(tables), _DRAWS, -1) - truth[rows]) / (np.ptp(truth) or np.inf)
        return np.asarray(weights @ misses**2)

    width = X.shape[1]
    batches = np.array_split(np.arange(width), min(width, 1 + width**2 * _DRAWS // _CELLS))
    after = np.concatenate([errors(list(map(swapped, batch))) for batch in batches])
    growth = (after - errors([X[rows]])).T
    return np.where(growth > _ROUNDING, growth, 0)

"""What a fitted distance tells besides its predictions: neighbours, and each feature's worth."""

from collections.abc import Callable
from random import Random
from typing import Protocol

import numpy as np

from ..common import Floats, Integers
from ..parallel.process_map import in_blocks
from ..training import TrainingSet

_BLOCK_PAIRS = 2**23
_DRAWS = 1000
_ROUNDING = 1e-12
_CELLS = 2**22  # in the tables that are predicted together


class HasDistance(Protocol):
    """One distance, or a forest of them."""

    @property
    def data(self) -> TrainingSet: ...

    def predict(
        self, X: Floats, n_jobs: int | None, held_out: Integers | None = None
    ) -> Floats: ...

    def distances(self, A: Floats, B: Floats, code: int | None) -> Floats: ...


def nearest_rows(
    model: HasDistance,
    X: Floats | None,
    pool: Integers,
    count: int,
    code: int | None,
    n_jobs: int | None,
) -> tuple[Floats, Integers]:
    """The distances and positions of the `count` nearest of the training rows in `pool`.

    With no `X`, they are each training row's nearest others.
    """
    queries, references = model.data.X if X is None else X, model.data.X[pool]

    def nearest(block: Integers) -> tuple[Floats, Integers]:
        distances = model.distances(queries[block], references, code)
        if X is None:
            distances[block[:, None] == pool] = np.nan  # which sorts last
        order = np.argsort(distances, axis=1, kind="stable")[:, :count]
        return np.take_along_axis(distances, order, axis=1), pool[order]

    found = in_blocks(nearest, len(queries), max(64, _BLOCK_PAIRS // len(pool)), n_jobs)
    distances, positions = map(np.concatenate, zip(*found, strict=True))
    return distances, positions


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

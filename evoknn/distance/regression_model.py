"""Predict numbers by a plane through each row's neighbours."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from ..common import Floats, Integers
from ..expression.trees import Nodes
from ..parallel.process_map import in_blocks
from .engines import matrix
from .pairs import Rows
from .primitive_set import DistanceSet
from .window import FLOOR, SHARPNESSES, Window

_RIDGES = 0.01, 0.1, 1, 1e9  # the last leaves the plane level
_BLOCK_ROWS = 1024


class Smoothing(NamedTuple):
    sharpness: float  # a neighbour's weight is its closeness to this power
    ridge: float  # holds the plane's slopes back, in units of the neighbours' own scatter


SMOOTHINGS = [Smoothing(*pair) for pair in product(SHARPNESSES[:3], _RIDGES)]


@dataclass(frozen=True)
class LocalModel:
    """Fits a plane over `coordinates(X)` to each row's neighbours, and reads it at the row."""

    pset: DistanceSet
    tree: Nodes
    k: int
    engine: str
    X: Floats
    y: Floats  # by row and output
    units: Integers
    order: Integers  # of the rows, which decides between equally near ones
    coordinates: Callable[[Floats], Floats]
    smoothing: Smoothing

    def predict(
        self, X: Floats, n_jobs: int | None = None, stand_for: Integers | None = None
    ) -> Floats:
        return np.asarray(self.predict_each([self.smoothing], X, n_jobs, stand_for)[0])

    def predict_each(
        self, ways: Sequence[Smoothing], X: Floats, n_jobs: int | None, stand_for: Integers | None
    ) -> Floats:
        """By way, row and output. Rows that `stand_for` stored ones do not see their `units`."""
        references = Rows.of(self.X[self.order], self.pset.differences)
        queries = Rows.of(X, self.pset.differences, references.gaps)
        if stand_for is not None:
            queries = replace(queries, labels=self.units[None, stand_for])
            references = replace(references, labels=self.units[None, self.order])
        ours, theirs = self.coordinates(X), self.coordinates(self.X)

        def predict(block: Integers) -> Floats:
            window = Window.of(self.tree, queries.take(block), references, self.k, self.engine)
            places = self.order[window.places.T]
            offsets, values = theirs[places] - ours[block, None], self.y[places]
            planes = {
                s: _Planes(offsets, values, window.weights(s).T) for s in {w[0] for w in ways}
            }
            return np.array([planes[way.sharpness].at_origin(way.ridge) for way in ways])

        return np.concatenate(in_blocks(predict, len(queries), _BLOCK_ROWS, n_jobs), axis=1)

    def distances(self, A: Floats, B: Floats, code: int | None) -> Floats:
        gaps = Rows.of(self.X, self.pset.differences).gaps
        queries, references = (Rows.of(table, self.pset.differences, gaps) for table in (A, B))
        return matrix(self.tree, queries, references, self.engine)


class _Planes:
    """A weighted least-squares problem for each row. Arrays are by row, neighbour and column."""

    def __init__(self, offsets: Floats, values: Floats, weights: Floats) -> None:
        self.centre, self.level = weights[:, None] @ offsets, weights[:, None] @ values
        centred = offsets - self.centre
        weighted = (centred * weights[..., None]).transpose(0, 2, 1)
        self.scatter, self.trend = weighted @ centred, weighted @ (values - self.level)
        self.unit = (weights[:, None] @ offsets**2).mean(axis=2, keepdims=True) + 1e-12
        counted = np.where(
            weights[..., None] > FLOOR * weights.max(axis=1)[:, None, None], values, self.level
        )
        self.low, self.high = counted.min(axis=1), counted.max(axis=1)

    def at_origin(self, ridge: float) -> Floats:
        """A plane may leave its neighbours' range by half of that range, and no more."""
        held = self.scatter + ridge * self.unit * np.eye(self.scatter.shape[1])
        found = (self.level - self.centre @ np.linalg.solve(held, self.trend))[:, 0]
        margin = (self.high - self.low) / 2
        return np.asarray(found.clip(self.low - margin, self.high + margin))

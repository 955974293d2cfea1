"""Predict numbers from neighbours: by their weighted mean, or a plane through them."""

import math
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from .._common import Floats, Integers
from ..evolution.threads import in_blocks
from ..expression.trees import Nodes
from .engines import InvalidDistance, answer, matrix
from .pairs import Rows
from .primitive_set import DistanceSet
from .scan import Scan
from .tuning import Slopes

_SHARPNESSES = 1, 2, 4, 8
_RIDGES = 0.01, 0.1, 1, 1e9  # the last leaves the plane level
_FLOOR = 1e-6  # so that equally distant neighbours count alike
_BLOCK_ROWS = 1024


class Window(NamedTuple):
    """By rank and row, k neighbours, and the next one, whose distance is the radius."""

    distances: Floats
    places: Integers

    @classmethod
    def of(
        cls, tree: Nodes, queries: Rows, references: Rows, k: int, engine: str, single: bool = False
    ) -> Self:
        edges = np.array([0, len(references)])
        scan = Scan(tree, queries, references, edges, min(k, len(references)) + 1, traced=True)
        distances, places = answer(scan, engine, single)
        return cls(distances[0].astype(float), places[0])

    def closeness(self) -> tuple[Floats, Floats]:
        """From 1 at the row to 0 at the radius, where no tie matters; and distance / radius."""
        real = np.isfinite(self.distances)
        known = np.where(real, self.distances, 0)
        radius = known.max(axis=0)
        ratios = np.divide(known, radius, out=np.ones_like(known), where=radius > 0)
        real[0] = True  # a user's distance may be infinite to every row
        return np.where(real, np.maximum(1 - ratios, _FLOOR), 0), ratios

    def weights(self, sharpness: float) -> Floats:
        weights = self.closeness()[0] ** sharpness
        return np.asarray(weights / weights.sum(axis=0))


class LocalFitness:
    """Scores a tree by the weighted mean of each row's neighbours that share none of its labels."""

    def __init__(
        self, rows: Rows, y: Floats, score: Callable[[Floats, Floats], float], k: int, engine: str
    ) -> None:
        self.rows, self.y, self.score, self.k, self.engine = rows, y, score, k, engine

    def __call__(self, trees: Sequence[Nodes]) -> tuple[float]:
        try:
            window = self._window(trees[0])
        except InvalidDistance:
            return (-math.inf,)
        return (float(self.score(self.y, self._best_mean(window)[1])),)

    def _on(self, rows: Integers) -> Self:
        return type(self)(self.rows.take(rows), self.y[rows], self.score, self.k, self.engine)

    def _at(self, k: int) -> Self:
        other = copy(self)
        other.k = k
        return other

    def _scores(self, trees: Sequence[Nodes], ks: Sequence[int]) -> list[float]:
        return [self._at(k)(trees)[0] for k in ks]

    def _slopes(self, trees: Sequence[Nodes], scales: Floats, emphasis: Floats) -> Slopes:
        window = self._window(trees[0])
        sharpness, means = self._best_mean(window)
        (closeness, ratios), unit = window.closeness(), np.abs(self.y).max() or 1
        pulls = window.weights(sharpness) * (self.y[window.places] - means) / unit
        fading = np.divide(ratios, closeness, out=np.zeros_like(ratios), where=closeness > _FLOOR)
        slopes = emphasis * (self.y - means) / unit * pulls * fading
        # A wider radius brings every neighbour closer.
        edge = np.maximum(np.isfinite(window.distances).sum(axis=0) - 1, 0)
        slopes[edge, np.arange(len(edge))] -= slopes.sum(axis=0)
        return Slopes(
            self.rows, window.distances[None], window.places[None], slopes[None], 0 * scales
        )

    def _window(self, tree: Nodes) -> Window:
        return Window.of(tree, self.rows, self.rows, self.k, self.engine, single=True)

    def _best_mean(self, window: Window) -> tuple[int, Floats]:
        values = self.y[window.places]
        means = {s: (window.weights(s) * values).sum(axis=0) for s in _SHARPNESSES}
        return min(means.items(), key=lambda entry: math.hypot(*(entry[1] - self.y).tolist()))


class Smoothing(NamedTuple):
    sharpness: float  # a neighbour's weight is its closeness to this power
    ridge: float  # holds the plane's slopes back, in units of the neighbours' own scatter


SMOOTHINGS = [Smoothing(*pair) for pair in product(_SHARPNESSES[:3], _RIDGES)]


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
            weights[..., None] > _FLOOR * weights.max(axis=1)[:, None, None], values, self.level
        )
        self.low, self.high = counted.min(axis=1), counted.max(axis=1)

    def at_origin(self, ridge: float) -> Floats:
        """A plane may leave its neighbours' range by half of that range, and no more."""
        held = self.scatter + ridge * self.unit * np.eye(self.scatter.shape[1])
        found = (self.level - self.centre @ np.linalg.solve(held, self.trend))[:, 0]
        margin = (self.high - self.low) / 2
        return np.asarray(found.clip(self.low - margin, self.high + margin))

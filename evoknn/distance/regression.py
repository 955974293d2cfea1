"""Predict numbers: fit a plane through a row's neighbours, and read it at the row.

The k nearest rows are weighted by `(1 - distance / radius) ** sharpness`, where the radius is the
distance of the next one. Fitness and tuning use their weighted mean, which is far cheaper.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, Self

import numpy as np

from ..common import Floats
from ..expression.trees import Nodes
from ..training import TrainingSet
from ..views import Standardiser
from .algebra import leaf_weights
from .neighbours import NeighbourIndex, finite
from .operators import deviation
from .pairs import Rows
from .primitive_set import DistanceSet
from .scaling import column_spreads
from .scan import Found
from .task import Slopes, Task

_SHARPNESSES = 1, 2, 4, 8
_RIDGES = 0.01, 0.1, 1, 1e9  # the last leaves the plane level
_FLOOR = 1e-6  # the least closeness, so that equally distant neighbours count alike
_PLANE_COLUMNS = 32
_BLOCK_ROWS = 1024


@dataclass(frozen=True, kw_only=True)
class Regression(Task):
    ks: Sequence[int] = (32,)
    scoring: Any = None
    seed: int = 0  # orders equally near rows; a forest's members then see all of them together
    sharpness: float = 1
    ridge: float = 1  # holds the plane's slopes back, in units of the neighbours' own scatter
    coordinates: Standardiser | None = field(default=None, compare=False)  # of the plane

    def __post_init__(self) -> None:
        numeric_scorer(self.scoring)

    def index(self, data: TrainingSet, pset: DistanceSet) -> NeighbourIndex:
        # A saved model has only the seed, and NumPy never changes what RandomState makes of one.
        order = np.random.RandomState(self.seed).permutation(len(data))
        return NeighbourIndex(data, pset, self.engine, order)

    def find(
        self, index: NeighbourIndex, trees: Any, k: int, queries: Rows | None, traced: bool = False
    ) -> Found:
        return index.find(trees, k + 1, queries, traced=True)

    def score(self, found: Found, k: int, data: TrainingSet) -> float:
        means = _best_means(Found(*(array[:, : k + 1] for array in found)), data.y)[1]
        return float(numeric_scorer(self.scoring)(data.y, means))

    def errors(self, found: Found, data: TrainingSet) -> Floats:
        return np.asarray(((_best_means(found, data.y)[1] - data.y) / (np.ptp(data.y) or 1)) ** 2)

    def slopes(self, found: Found, data: TrainingSet, scales: Floats, emphasis: Floats) -> Slopes:
        y, unit = data.y, np.abs(data.y).max() or 1
        sharpness, means = _best_means(found, y)
        closeness, ratios = _closeness(found)
        pulls = _weights(closeness, sharpness) * (y[found.positions[0]] - means) / unit
        fading = np.divide(ratios, closeness, out=np.zeros_like(ratios), where=closeness > _FLOOR)
        slopes = emphasis * (y - means) / unit * pulls * fading
        # A wider radius brings every neighbour closer.
        outermost = np.maximum(np.isfinite(found.distances[0]).sum(axis=0) - 1, 0)
        slopes[outermost, np.arange(len(y))] -= slopes.sum(axis=0)
        return Slopes(slopes[None], 0 * scales)

    def calibrate(
        self, index: NeighbourIndex, trees: Sequence[Nodes], k: int
    ) -> tuple[Self, Floats]:
        data, rows = index.data, index.spread_evenly(self.calibration_rows)
        spreads, weights = column_spreads(data.X, index.pset, deviation), np.zeros(data.X.shape[1])
        for column, weight in leaf_weights(trees[0]).items():
            weights[column] = weight * spreads[column]
        task = replace(self, coordinates=plane_coordinates(data.X, index.pset, weights))
        queries, settings = (
            index.queries(data.X[rows], rows),
            list(product(_SHARPNESSES[:3], _RIDGES)),
        )
        predicted = task._read_planes(self.find(index, trees, k, queries), queries, data, settings)
        errors = ((predicted - data.y[rows]) / (np.ptp(data.y) or 1)) ** 2
        sharpness, ridge = settings[best := int(errors.sum(axis=1).argmin())]
        return replace(task, sharpness=sharpness, ridge=ridge), errors[best]

    def predict(self, found: Found, queries: Rows, data: TrainingSet) -> Floats:
        return self._read_planes(found, queries, data, [(self.sharpness, self.ridge)]).T

    def _read_planes(
        self,
        found: Found,
        queries: Rows,
        data: TrainingSet,
        settings: Sequence[tuple[float, float]],
    ) -> Floats:
        """The predictions, by setting of sharpness and ridge, and by query."""
        assert self.coordinates is not None
        ours, theirs = self.coordinates(queries.columns.T), self.coordinates(data.X)
        closeness, blocks = _closeness(found)[0], []
        for start in range(0, len(queries), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            positions = found.positions[0, :, block].T
            offsets, values = theirs[positions] - ours[block, None], data.y[positions, None]
            planes = {
                sharpness: _Planes(offsets, values, _weights(closeness[:, block], sharpness).T)
                for sharpness in dict(settings)
            }
            blocks.append([planes[sharpness].at_origin(ridge) for sharpness, ridge in settings])
        return np.concatenate(blocks, axis=1)

    def to_json(self) -> dict[str, Any]:
        assert self.coordinates is not None
        smoothing = {"sharpness": self.sharpness, "ridge": self.ridge}
        return {"smoothing": smoothing, "plane": self.coordinates.to_json(), "seed": self.seed}

    @classmethod
    def from_json(cls, saved: Any, engine: str) -> Self:
        return cls(
            engine=engine,
            seed=saved["seed"],
            sharpness=saved["smoothing"]["sharpness"],
            ridge=saved["smoothing"]["ridge"],
            coordinates=Standardiser.from_json(saved["plane"]),
        )


def numeric_scorer(scoring: object) -> Callable[[Floats, Floats], float]:
    if callable(scoring) and not hasattr(scoring, "get_metadata_routing"):
        return scoring
    if scoring is None or scoring == "r2":
        return _r2
    raise ValueError(f"scoring must be 'r2' or a function of (y, predicted), not {scoring!r}.")


def _r2(y: Floats, predicted: Floats) -> float:
    unit = np.ptp(y) or 1  # so that no square overflows
    return float(1 - np.mean(((predicted - y) / unit) ** 2) / (np.var(y / unit) or 1))


def plane_coordinates(X: Floats, pset: DistanceSet, weights: Floats) -> Standardiser:
    """A plane lies over the heaviest columns. One with a user's own difference has no place."""
    weights = weights * (pset.numeric | pset.categorical)
    return Standardiser.learn(X, pset.categorical, weights, _PLANE_COLUMNS)


def _closeness(found: Found) -> tuple[Floats, Floats]:
    """By rank and row: 1 - distance / radius, or 0 for no neighbour; and distance / radius."""
    distances = finite(found.distances[0])
    radius = distances.max(axis=0)
    ratios = np.divide(distances, radius, out=np.ones_like(distances), where=radius > 0)
    return np.where(found.distances[0] < np.inf, np.maximum(1 - ratios, _FLOOR), 0), ratios


def _weights(closeness: Floats, sharpness: float) -> Floats:
    weights = closeness**sharpness
    return np.asarray(weights / weights.sum(axis=0))


def _best_means(found: Found, y: Floats) -> tuple[int, Floats]:
    """The sharpness at which the neighbours' weighted means fit best, and those means."""
    weights, values, means = _closeness(found)[0], y[found.positions[0]], {}
    for sharpness in _SHARPNESSES:
        means[sharpness] = (weights / weights.sum(axis=0) * values).sum(axis=0)
        weights = weights * weights  # each sharpness is twice the last
    unit = np.ptp(y) or 1  # so that no square overflows
    return min(means.items(), key=lambda entry: np.square((entry[1] - y) / unit).sum())


class _Planes:
    """A weighted least-squares problem for each row. Arrays are by row, neighbour and column."""

    def __init__(self, offsets: Floats, values: Floats, weights: Floats) -> None:
        self.centre, self.level = weights[:, None] @ offsets, weights[:, None] @ values
        centred = offsets - self.centre
        weighted = (centred * weights[..., None]).transpose(0, 2, 1)
        self.scatter, self.trend = weighted @ centred, weighted @ (values - self.level)
        self.unit = (weights[:, None] @ offsets**2).mean(axis=2, keepdims=True) + 1e-12
        counts = weights[..., None] > _FLOOR * weights.max(axis=1)[:, None, None]
        counted = np.where(counts, values, self.level)
        self.low, self.high = counted.min(axis=1), counted.max(axis=1)

    def at_origin(self, ridge: float) -> Floats:
        """A plane may leave its neighbours' range by half of that range, and no more."""
        held = self.scatter + ridge * self.unit * np.eye(self.scatter.shape[1])
        found = (self.level - self.centre @ np.linalg.solve(held, self.trend))[:, 0]
        margin = (self.high - self.low) / 2
        return np.asarray(found.clip(self.low - margin, self.high + margin)[:, 0])

"""Predict numbers: fit a plane through a row's neighbours, and read it at the row.

The k nearest rows are weighted by `(1 - distance / radius) ** sharpness`, where the radius is the
distance of the next one. Fitness and tuning use their weighted mean, which is far cheaper.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any, Self

import numpy as np

from ..common import Floats, Mask
from ..expression.features import compute, is_bracket
from ..expression.trees import Nodes
from ..training import TrainingSet
from ..views import Standardiser
from .algebra import leaf_weights
from .neighbours import TIE, NeighbourIndex, Neighbours
from .operators import deviation
from .pairs import Rows
from .primitive_set import DistanceSet
from .scaling import Spreads
from .task import Slopes, Task

_SHARPNESSES = 1, 2, 4, 8
_RIDGES = 0.01, 0.1, 1, 1e9  # the last leaves the plane level
_FLOOR = 1e-6  # the least closeness, so that equally distant neighbours count alike
_SHELL_CLOSENESS = 0.25
_PLANE_COLUMNS = 32
_BLOCK_ROWS = 1024


@dataclass(frozen=True, kw_only=True)
class Regression(Task):
    ks: Sequence[int] = (32,)
    # Format 1 has a seed. It takes the first of equally near rows, in an order drawn from it.
    seed: int | None = None
    sharpness: float = 1
    ridge: float = 1  # holds the plane's slopes back, in units of the neighbours' own scatter
    coordinates: Standardiser | None = field(default=None, compare=False)  # of the plane
    features: Sequence[Nodes] = ()  # the formula's: to the plane, they follow the table's columns

    def __post_init__(self) -> None:
        # A scikit-learn scorer is callable too, but wants an estimator.
        is_function = callable(self.scoring) and not hasattr(self.scoring, "get_metadata_routing")
        if not (is_function or self.scoring in (None, "r2")):
            raise ValueError(
                f"scoring must be 'r2' or a function of (y, predicted), not {self.scoring!r}."
            )

    @property
    def counts_ties(self) -> bool:
        return self.seed is None

    def index(self, data: TrainingSet, pset: DistanceSet) -> NeighbourIndex:
        if self.seed is None:
            return super().index(data, pset)
        order = np.random.RandomState(self.seed).permutation(len(data))  # NumPy never changes it
        return NeighbourIndex(data, pset, self.engine, order)

    def find(
        self, index: NeighbourIndex, trees: Any, k: int, queries: Rows | None, traced: bool = False
    ) -> Neighbours:
        return index.find(trees, k + 1, queries, traced=True, ties=self.counts_ties)

    def assess(self, found: Neighbours, k: int, data: TrainingSet) -> "HeldOutNumbers":
        return HeldOutNumbers(self, self._window(found, k, data), data)

    def _window(self, found: Neighbours, k: int, data: TrainingSet) -> "_Window":
        return _Window(found, k, data.y, self.counts_ties)

    def calibrate(
        self, index: NeighbourIndex, trees: Sequence[Nodes], k: int
    ) -> tuple[Self, Floats]:
        data, rows = index.data, index.spread_evenly(self.calibration_rows)
        spreads, leaves = Spreads.measure(data, index.pset, deviation), leaf_weights(trees[0])
        weights = np.zeros(data.X.shape[1])
        for leaf, weight in leaves:
            if is_bracket(leaf[0]):
                weights = np.append(weights, weight * spreads.of(leaf))
            else:
                weights[leaf[0].index] = weight * spreads.by_column[leaf[0].index]
        task = self.for_trees(trees)
        coordinates = plane_coordinates(task._with_features(data.X), index.pset, weights)
        task = replace(task, coordinates=coordinates)
        queries, settings = (
            index.queries(data.X[rows], rows),
            list(product(_SHARPNESSES[:3], _RIDGES)),
        )
        predicted = task._read_planes(
            self.find(index, trees, k, queries), k, queries, data, settings
        )
        errors = _squared_errors(predicted, data.y[rows], data)
        sharpness, ridge = settings[best := int((errors @ data.counts[rows]).argmin())]
        return replace(task, sharpness=sharpness, ridge=ridge), errors[best]

    def for_trees(self, trees: Sequence[Nodes]) -> Self:
        leaves = (leaf for leaf, _ in leaf_weights(trees[0]))
        return replace(self, features=[leaf[1:] for leaf in leaves if is_bracket(leaf[0])])

    def _with_features(self, X: Floats) -> Floats:
        return np.column_stack([X, *(compute(feature, X.T) for feature in self.features)])

    def predict(self, found: Neighbours, k: int, queries: Rows, data: TrainingSet) -> Floats:
        return self._read_planes(found, k, queries, data, [(self.sharpness, self.ridge)]).T

    def _read_planes(
        self,
        found: Neighbours,
        k: int,
        queries: Rows,
        data: TrainingSet,
        settings: Sequence[tuple[float, float]],
    ) -> Floats:
        """The predictions, by setting of sharpness and ridge, and by query."""
        assert self.coordinates is not None
        ours, theirs = (
            self.coordinates(self._with_features(X)) for X in (queries.columns.T, data.X)
        )
        blocks = []
        for start in range(0, len(queries), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            window = self._window(part := found.take(block), k, data)
            offsets = theirs[part.positions[0].T] - ours[block, None]
            offsets[window.shell.T] = 0  # tied rows lie all around, and only their mean is known
            planes = {
                sharpness: _Planes(offsets, window.values.T[..., None], window.weights(sharpness).T)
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


class HeldOutNumbers:
    """The `Assessment` of a regression."""

    error_of_guessing = 1.0

    def __init__(self, task: Regression, window: "_Window", data: TrainingSet) -> None:
        self.task, self.window, self.data = task, window, data
        self.sharpness, self.means = window.best_means(data)

    @cached_property
    def score(self) -> float:
        if callable(self.task.scoring):
            return self.task.call_scoring(self.data, self.means)
        return r2(self.data.y, self.means, self.data.weights)

    @cached_property
    def errors(self) -> Floats:
        y, data = self.data.y, self.data
        of_the_mean = _squared_errors(np.average(y, weights=data.weights), y, data)
        variance = np.average(of_the_mean, weights=data.weights)
        return np.asarray(_squared_errors(self.means, y, data) / (variance or 1))

    def slopes(self, emphasis: Floats) -> Slopes:
        window, y, unit = self.window, self.data.y, np.abs(self.data.y).max() or 1
        pulls = window.weights(self.sharpness) * (window.values - self.means) / unit
        inner = (window.closeness > _FLOOR) & ~window.shell
        fading = np.divide(1 - window.closeness, window.closeness, out=0 * pulls, where=inner)
        slopes = emphasis * (y - self.means) / unit * pulls * fading
        # A wider radius brings every neighbour closer.
        slopes[window.outermost, np.arange(len(y))] -= slopes.sum(axis=0)
        return Slopes(slopes[None], np.zeros(1))


def r2(y: Floats, predicted: Floats, weights: Floats | None = None) -> float:
    unit = np.ptp(y) or 1  # so that no square overflows
    variance = np.average(((y - np.average(y, weights=weights)) / unit) ** 2, weights=weights)
    return float(1 - np.average(((predicted - y) / unit) ** 2, weights=weights) / (variance or 1))


def _squared_errors(predicted: Floats, y: Floats, data: TrainingSet) -> Floats:
    """In units of the target's range."""
    return np.asarray(((predicted - y) / (np.ptp(data.y) or 1)) ** 2)


def plane_coordinates(X: Floats, pset: DistanceSet, weights: Floats) -> Standardiser:
    """A plane lies over the heaviest columns. One with a user's own difference has no place."""
    features = X.shape[1] - len(pset.features)
    categorical = np.pad(pset.categorical, (0, features))
    weights = weights * (np.pad(pset.numeric, (0, features), constant_values=True) | categorical)
    return Standardiser.learn(X, categorical, weights, _PLANE_COLUMNS)


class _Window:
    """Some rows' k nearest rows, and how much each counts. The arrays are by rank and row.

    The `shell` is the rows that lie at the radius. Where ties leave fewer than k rows inside it,
    the shell fills the places that are left, with the mean of all its rows.
    """

    def __init__(self, found: Neighbours, k: int, y: Floats, counts_ties: bool) -> None:
        distances, self.masses = found.distances[0].astype(float), found.masses()[0].copy()
        real, rows = distances < np.inf, np.arange(distances.shape[1])
        self.values, self.shell = y[found.positions[0]], np.zeros(real.shape, bool)
        inside = (self.masses.cumsum(axis=0) <= k + TIE).sum(axis=0) if found.weights.size else k
        self.outermost = np.maximum(np.minimum(inside, real.sum(axis=0) - 1), 0)
        radius = distances[self.outermost, rows]
        ratios = np.divide(
            distances, radius, out=np.ones_like(distances), where=real & (radius > 0)
        )
        self.closeness = np.maximum(1 - ratios, _FLOOR)
        if counts_ties:
            inner = distances < radius * (1 - found.tie)
            self._fill(found, k, y, ~inner & (distances <= radius * (1 + found.tie)), inner)

    def _fill(self, found: Neighbours, k: int, y: Floats, shell: Mask, inner: Mask) -> None:
        known, more = self.masses * shell, found.beyond[0] * shell[-1]
        self.shell, self.masses = shell, self.masses * inner
        total, inside = known.sum(axis=0) + more[0], self.masses.sum(axis=0)
        places = np.where(inside > 0, np.minimum(k - inside, total - 1), 1)
        rows = np.flatnonzero(places > TIE)
        known, shell, low, span = known[:, rows], shell[:, rows], y.min(), np.ptp(y) or 1
        sums = (known * (self.values[:, rows] - low) / span).sum(axis=0) + more[1, rows]
        self.values[:, rows] = np.where(
            shell, low + span * sums / total[rows], self.values[:, rows]
        )
        self.masses[:, rows] += known * places[rows] / known.sum(axis=0)
        self.closeness[:, rows] = np.where(shell, _SHELL_CLOSENESS, self.closeness[:, rows])

    def weights(self, sharpness: float) -> Floats:
        weights = self.masses * self.closeness**sharpness
        return np.asarray(weights / weights.sum(axis=0))

    def best_means(self, data: TrainingSet) -> tuple[int, Floats]:
        """The sharpness at which the neighbours' weighted means fit best, and those means."""
        powers, means = self.closeness, {}
        for sharpness in _SHARPNESSES:
            weights = self.masses * powers
            means[sharpness] = np.einsum("ij,ij->j", weights / weights.sum(axis=0), self.values)
            powers = powers * powers  # each sharpness is twice the last
        return min(means.items(), key=lambda m: _squared_errors(m[1], data.y, data) @ data.counts)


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

"""The rule for numbers: fit a plane through a row's neighbours, and read it at the row.

The k nearest rows are weighted by `(1 - distance / radius) ** sharpness`, where the radius is the
distance of the next one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, Self

import numpy as np

from ... import settings
from ...common import Floats, Integers, Mask
from ...expression.features import compute, is_bracket
from ...expression.trees import Nodes, identity
from ...training import TrainingSet
from ...views import Standardiser
from ..algebra import leaf_weights
from ..leaves import MISMATCH, Number, deviation
from ..metric import Gradient, Metric
from ..neighbours import TIE, NeighbourIndex, Neighbours
from ..pairs import Rows
from ..primitive_set import DistanceSet
from ..scaling import Spreads
from .loss import Reading
from .matrix import Scores
from .rule import Rule, Support, nearest_support

_SHARPNESSES = 1, 2, 4
LEVEL = 1e9  # a ridge that leaves the plane level
_RIDGES = 0.01, 0.1, 1, LEVEL
_FLOOR = 1e-6  # the least closeness, so that equally distant neighbours count alike
_SHELL_CLOSENESS = 0.25
_PLANE_COLUMNS = 32
_BLOCK_ROWS = 1024


@dataclass(frozen=True, kw_only=True)
class Plane(Rule):
    """A local linear regression over the formula's heaviest leaves."""

    k: int = settings.PLANE_NEIGHBOURS
    # A search reads with these two, and `fit` chooses them afresh.
    sharpness: float = 2
    ridge: float = settings.SEARCH_RIDGE  # on the slopes, in units of the neighbours' scatter
    coordinates: Standardiser | None = field(default=None, compare=False)  # of the plane
    # Format 1 has a seed. It takes the first of equally near rows, in an order drawn from it.
    seed: int | None = None
    name = "plane"

    @property
    def counts_ties(self) -> bool:
        return self.seed is None

    def index(self, stored: TrainingSet, pset: DistanceSet, engine: str) -> NeighbourIndex:
        if self.seed is None:
            return super().index(stored, pset, engine)
        order = np.random.RandomState(self.seed).permutation(len(stored))  # NumPy never changes it
        return NeighbourIndex(stored, pset, engine, order)

    def read(self, metric: Metric, queries: Rows | None = None) -> Reading:
        if queries is None:
            return _HeldOut(self, metric)
        return Scores(self._read_planes(metric, queries, [(self.sharpness, self.ridge)]))

    def screening(self, data: TrainingSet) -> list[Rule]:
        """A plane follows any linear trend already, so only a level one shows what a term adds."""
        return [replace(self, ridge=LEVEL)]

    def _find(self, metric: Metric, queries: Rows | None) -> Neighbours:
        return metric.nearest(self.k + 1, queries, self.counts_ties, traced=True)

    def _window(self, found: Neighbours, metric: Metric) -> "_Window":
        return _Window(found, self.k, metric.data.y, self.counts_ties)

    def fit(self, metric: Metric, rows: Integers) -> tuple[Self, Reading]:
        """Lay the plane over the formula's leaves, and choose its sharpness and ridge."""
        data, pset = metric.data, metric.index.pset
        spreads, weights = Spreads.measure(data, pset, deviation), np.zeros(data.X.shape[1])
        for leaf, weight in leaf_weights(metric.trees[0]):
            if is_bracket(leaf[0]):
                weights = np.append(weights, weight * spreads.of(leaf))
            elif len(leaf) == 1:
                weights[leaf[0].index] = weight * spreads.by_column[leaf[0].index]
        # The codes of several categories lie on no line. Their indicators do.
        weights[: data.X.shape[1]] *= ~pset.categorical | (data.X.max(axis=0) < 2)
        coordinates = plane_coordinates(_with_features(data.X, metric), pset, weights)
        rule, choices = (
            replace(self, coordinates=coordinates),
            list(product(_SHARPNESSES, _RIDGES)),
        )
        predicted = rule._read_planes(metric, metric.index.queries(data.X[rows], rows), choices)
        # Those near a wild target would otherwise make the choice for all the others.
        misses = data.within_fences(predicted) - data.within_fences(data.y[rows])
        best = int(((misses / data.deviation) ** 2 @ data.counts[rows]).argmin())
        sharpness, ridge = choices[best]
        return replace(rule, sharpness=sharpness, ridge=ridge), Scores(predicted[[best]])

    def _read_planes(
        self, metric: Metric, queries: Rows, choices: Sequence[tuple[float, float]]
    ) -> Floats:
        """The predictions, by choice of sharpness and ridge, and by query."""
        assert self.coordinates is not None
        tables, found = (queries.columns.T, metric.data.X), self._find(metric, queries)
        ours, theirs = (self.coordinates(_with_features(X, metric)) for X in tables)
        blocks = []
        for start in range(0, len(queries), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            window = self._window(part := found.take(block), metric)
            planes = {s: _Planes(window, ours[block], theirs, part, s) for s in dict(choices)}
            blocks.append([planes[sharpness].at_origin(ridge) for sharpness, ridge in choices])
        return np.concatenate(blocks, axis=1)

    def sides(self, metric: Metric, query: Rows, codes: Sequence[int]) -> list[list[Support]]:
        found = self._find(metric, query)
        shares = self._window(found, metric).weights(self.sharpness)[:, 0]
        rows = found.positions[0, :, 0]
        if self.counts_ties:
            return [[Support(nearest_support(metric, query, 0, shares, rows))]]
        return [[Support(np.bincount(rows, shares, len(metric.data)).astype(float))]]

    def to_json(self) -> dict[str, Any]:
        assert self.coordinates is not None
        smoothing = {"sharpness": self.sharpness, "ridge": self.ridge}
        own = {"smoothing": smoothing, "plane": self.coordinates.to_json(), "seed": self.seed}
        return {"rule": self.name, "k": int(self.k), **own}

    @classmethod
    def from_json(cls, saved: Any) -> Self:
        coordinates = Standardiser.from_json(saved["plane"])
        return cls(k=saved["k"], seed=saved["seed"], coordinates=coordinates, **saved["smoothing"])


def _with_features(X: Floats, metric: Metric) -> Floats:
    """To the plane, the formula's features follow the table's columns."""
    leaves = (leaf for leaf, _ in leaf_weights(metric.trees[0]))
    return np.column_stack([X, *(compute(leaf[1:], X.T) for leaf in leaves if is_bracket(leaf[0]))])


class _HeldOut(Reading):
    """Its planes lie over the heaviest leaves: fewer than a fitted plane has, to be quick."""

    def __init__(self, rule: Plane, metric: Metric) -> None:
        self.rule, self.index, self.found = rule, metric.index, rule._find(metric, None)
        self.window, leaves = rule._window(self.found, metric), leaf_weights(metric.trees[0])
        Z = np.array([weight * _coordinate(leaf, metric.index) for leaf, weight in leaves])
        Z /= np.abs(Z).max() or 1  # so that no square overflows
        heaviest = np.argsort(-np.einsum("ij,ij->i", Z, Z), kind="stable")[
            : settings.SEARCH_PLANE_LEAVES
        ]
        self.leaves = [identity(leaves[place][0]) for place in heaviest]
        Z = np.ascontiguousarray(Z[heaviest].T / (Z.std() or 1))
        self.planes = _Planes(self.window, Z, Z, self.found, rule.sharpness)
        # In units of the whole scatter, or else a column of no weight would lighten the ridge.
        self.ridge = rule.ridge * len(heaviest)
        self.scores = self.planes.at_origin(self.ridge)[None]

    def gradient(self, by_score: Floats) -> Gradient:
        window, (by_weight, by_column) = self.window, self.planes.slopes(self.ridge)
        inner = (window.closeness > _FLOOR) & ~window.shell
        fading = np.divide(window.closeness - 1, window.closeness, 0 * by_weight, where=inner)
        slopes = self.rule.sharpness * by_weight * by_score * fading
        # A wider radius brings every neighbour closer.
        slopes[window.outermost, np.arange(slopes.shape[1])] -= slopes.sum(axis=0)
        by_leaf = dict(zip(self.leaves, (by_score[0] @ by_column).tolist(), strict=True))
        found = Gradient.of_neighbours(self.index, self.found, slopes[None]).thinned()
        return replace(found, by_leaf=by_leaf)


def _coordinate(leaf: Nodes, index: NeighbourIndex) -> Floats:
    """A leaf's values less their mean; or 0, unless it is a number or has two categories."""
    if (found := index.memo.get(key := ("coordinate", identity(leaf)))) is None:
        column, found = index.references.column(leaf), np.zeros(len(index.data))
        if isinstance(column.kind, Number) or (column.kind == MISMATCH and column.values.max() < 2):
            values = column.values[index.places]
            known = ~np.isnan(values)
            found[known] = values[known] - (values[known].mean() if known.any() else 0)
        index.memo.put(key, found, found.nbytes)
    return np.asarray(found)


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


class _Planes:
    """A weighted least-squares problem for each row. Arrays are by row, neighbour and column."""

    def __init__(
        self, window: _Window, ours: Floats, theirs: Floats, found: Neighbours, sharpness: float
    ) -> None:
        offsets = theirs[found.positions[0].T] - ours[:, None]
        offsets[window.shell.T] = 0  # tied rows lie all around, and only their mean is known
        values, self.weights = window.values.T[..., None], window.weights(sharpness).T[:, None]
        self.centre, self.level = self.weights @ offsets, self.weights @ values
        offsets -= self.centre
        self.offsets, self.values = offsets, values - self.level
        weighted = offsets.transpose(0, 2, 1) * self.weights
        self.scatter, self.trend = weighted @ offsets, weighted @ self.values
        squares = np.einsum("ijj->i", self.scatter) + (self.centre**2).sum(axis=(1, 2))
        self.unit = squares[:, None, None] / offsets.shape[2] + 1e-12
        counts = self.weights > _FLOOR * self.weights.max(axis=2, keepdims=True)
        counted = np.where(counts[:, 0], values[..., 0], self.level[:, 0])
        self.low, self.high = counted.min(axis=1), counted.max(axis=1)

    def _solved(self, ridge: float, sides: Floats) -> Floats:
        held = self.scatter + ridge * self.unit * np.eye(self.scatter.shape[1])
        return np.asarray(np.linalg.solve(held, sides))

    def at_origin(self, ridge: float) -> Floats:
        """A plane may leave its neighbours' range by half of that range, and no more."""
        found = (self.level - self.centre @ self._solved(ridge, self.trend))[:, 0, 0]
        margin = (self.high - self.low) / 2
        return np.asarray(found.clip(self.low - margin, self.high + margin))

    def slopes(self, ridge: float) -> tuple[Floats, Floats]:
        """How the value at the origin moves with the logarithms of the weights and of the columns.

        The first is by rank and row: a neighbour's residual times its leverage. The second is by
        row and column, since a larger column is held back less. Both also move the ridge's unit.
        """
        sides = np.concatenate([self.trend, self.centre.swapaxes(1, 2)], axis=2)
        solved, weights = self._solved(ridge, sides), self.weights[:, 0]
        fitted, behind = (self.offsets @ solved).transpose(2, 0, 1)
        by_ridge, unit = ridge * solved.prod(axis=2), self.unit[:, 0]
        by_unit = by_ridge.sum(axis=1, keepdims=True)
        squares = (self.offsets + self.centre) ** 2 / self.offsets.shape[2]
        by_weight = (self.values[..., 0] - fitted) * (1 - behind)
        by_weight += by_unit * squares.sum(axis=2)
        by_column = 2 * by_unit * (self.weights @ squares)[:, 0] - 2 * by_ridge * unit
        return (weights * by_weight).T, by_column

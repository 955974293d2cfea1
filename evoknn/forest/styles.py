"""How the members of a forest differ: each has its own view, and its own plain distance on it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random

import numpy as np

from ..common import Floats, Integers
from ..distance.operators import MISMATCH, RMS, Difference
from ..distance.relevance import informative, relevance
from ..evolution.sampling import stratified
from ..expression.operators import Operator
from .axes import between_means, between_neighbours
from .views import Coordinates, Ranks, View

# Each way to find axes, and their weight in a distance beside that of all its columns.
_AXES = (None, 0), (between_neighbours, 2), (between_means, 1)
_AXIS_ROWS, _AXIS_INPUTS = 1000, 100
_SHRINKAGE = 0.003, 0.3

_TRUST = 0, 1  # powers of a column's relevance
_SHARES = 0.5, 1  # of the columns


@dataclass(frozen=True)
class Style:
    view: View
    power: Operator | None
    weights: Floats  # of the view's columns, standardised
    emphasis: Floats  # how much each row counts


class Stylist:
    """Holds what all styles draw on. X has `width` features, and then their flags."""

    def __init__(
        self,
        X: Floats,
        kinds: Mapping[str, Difference],
        width: int,
        strata: Integers,
        powers: Sequence[Operator],
    ) -> None:
        self.X, self.kinds, self.width, self.strata, self.powers = X, kinds, width, strata, powers
        self.ranks, self.useful = Ranks.of(X, kinds), informative(X, kinds.values())
        # Where a column has flags, they stand for it in axes.
        self.linear = np.isin(np.arange(X.shape[1]), self.useful) & [
            kind != MISMATCH or column.max() < 2
            for column, kind in zip(X.T, kinds.values(), strict=True)
        ]
        self.relevance = relevance(X, kinds.values(), strata)

    def draw(self, number: int, rng: Random) -> Style:
        """Members take turns at each kind of axes, values or ranks, and power; the rest is luck."""
        find_axes, axes_weight = _AXES[number % 3]
        ranks = self.ranks if number // 3 % 2 else Ranks({})
        power = self.powers[number // 6 % len(self.powers)] if self.powers else None
        generator = np.random.default_rng(rng.getrandbits(64))
        emphasis = generator.exponential(size=len(self.X))  # a bootstrap that drops no row
        prior = self.relevance ** rng.choice(_TRUST)
        pool = self.useful
        if pool[0] < self.width and rng.random() < 0.5:
            pool = pool[pool < self.width]
        count = max(min(2, len(pool)), math.ceil(rng.choice(_SHARES) * len(pool)))
        odds = prior[pool] / prior[pool].sum()
        columns = np.sort(generator.choice(pool, count, replace=False, p=odds))

        values, weights = ranks(self.X), prior[columns]
        coordinates = Coordinates.of(values, self.kinds, prior * self.linear, _AXIS_INPUTS)
        axes = np.empty((len(coordinates.columns), 0))
        if find_axes is not None and self.strata.any():
            rows = stratified(self.strata, _AXIS_ROWS, rng)
            Z, shrink = coordinates(values[rows]), math.exp(rng.uniform(*np.log(_SHRINKAGE)))
            axes, merits = find_axes(Z, self.strata[rows], emphasis[rows], shrink)
            p = 2 if power == RMS else 1
            axes, along = _weighed(Z, axes, merits, axes_weight * (weights**p).sum(), p)
            weights = np.append(weights, along)
        view = View(ranks, columns, coordinates, axes)
        return Style(view, power, weights / weights.mean(), emphasis)


def _weighed(
    Z: Floats, axes: Floats, merits: Floats, total: float, p: int
) -> tuple[Floats, Floats]:
    """The axes worth keeping, and weights that share out `total` in a distance of power `p`."""
    deviations = (Z @ axes).std(axis=0)
    kept = deviations > 1e-6  # collinear columns give axes along which rows differ by rounding
    shares, deviations = merits[kept] ** p / (merits[kept] ** p).sum(), deviations[kept]
    return axes[:, kept], (shares * total) ** (1 / p) * deviations / np.sqrt(shares @ deviations**2)

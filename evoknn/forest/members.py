"""How the members of a forest differ: each has its own view of the table, and its own rows."""

import math
from dataclasses import dataclass, replace
from random import Random
from typing import Any, Self

import numpy as np

from ..common import Floats, Integers, fresh_name
from ..distance import DistanceSet
from ..distance.operators import ABSOLUTE, RMS
from ..distance.starts import start_powers
from ..expression.operators import Operator
from ..json_values import floats, integers
from ..training import TrainingSet
from ..views import (
    Ranks,
    Standardiser,
    between_means,
    between_neighbours,
    informative,
    relevance,
)

# Each way to find axes, and their weight in a distance beside that of all its columns.
_AXES = (None, 0), (between_neighbours, 2), (between_means, 1)
_AXIS_ROWS, _AXIS_INPUTS = 1000, 100
_SHRINKAGE = 0.003, 0.3
_TRUST = 0, 1  # powers of a column's relevance
_SHARES = 0.5, 1  # of the columns


@dataclass(frozen=True)
class View:
    """What a member sees of the table: some of its columns or their ranks, and then some axes."""

    ranks: Ranks
    columns: Integers
    standardiser: Standardiser
    axes: Floats  # a column of coefficients on the standardised columns for each

    def __call__(self, X: Floats) -> Floats:
        values = self.ranks(X)
        # einsum sums each row alike, however many there are, so equal rows stay equal.
        along = np.einsum("ij,jk->ik", self.standardiser(values), np.ascontiguousarray(self.axes))
        return np.hstack([values[:, self.columns], along])

    def of(self, data: TrainingSet) -> TrainingSet:
        """The training rows as the member sees them."""
        hidden = data.X.shape[1] - len(self.columns)
        return replace(data, X=self(data.X), n_indicators=0, n_hidden=hidden)

    def input_names(self, pset: DistanceSet) -> list[str]:
        """The names of the table's columns, once they are ranked."""
        names = list(pset.features)
        for place in self.ranks.curves:
            names[place] = fresh_name(f"rank of {names[place]}", names)
        return names

    def vocabulary(self, pset: DistanceSet) -> DistanceSet:
        """The set of this view's columns, given that of the table's."""
        names, kinds = self.input_names(pset), list(pset.differences.values())
        axes = (fresh_name(f"axis{number + 1}", names) for number in range(self.axes.shape[1]))
        leaves = {names[c]: kinds[c] for c in self.columns} | dict.fromkeys(axes, ABSOLUTE)
        return DistanceSet(leaves, operators=pset.operators, differences=leaves)

    def to_json(self) -> dict[str, Any]:
        """All members that have ranks share them, so those are saved apart."""
        return {
            "ranked": bool(self.ranks.curves),
            "columns": self.columns.tolist(),
            "coordinates": self.standardiser.to_json(),
            "axes": self.axes.T.tolist(),
        }

    @classmethod
    def from_json(cls, saved: Any, ranks: Ranks) -> Self:
        standardiser = Standardiser.from_json(saved["coordinates"])
        axes = floats(saved["axes"]).reshape(-1, len(standardiser.columns)).T
        ranks = ranks if saved["ranked"] else Ranks({})
        return cls(ranks, integers(saved["columns"]), standardiser, axes)


@dataclass(frozen=True)
class Plan:
    """All that chance decides about a member. A checkpoint keeps the first two."""

    view: View
    rows: Integers  # those that its search scores
    power: Operator | None = None  # of its first distance
    weights: Floats | None = None  # of that distance, on the view's scaled columns
    emphasis: Floats | None = None  # how much each of `rows` counts in tuning

    def to_json(self) -> dict[str, Any]:
        return {"view": self.view.to_json(), "rows": self.rows.tolist()}

    @classmethod
    def from_json(cls, saved: Any, ranks: Ranks) -> Self:
        return cls(View.from_json(saved["view"], ranks), integers(saved["rows"]))


class Planner:
    """Draws members' plans, from what it measures on the table once."""

    def __init__(self, data: TrainingSet, pset: DistanceSet, sample_size: int | None) -> None:
        self.data, self.pset, self.sample_size = data, pset, sample_size
        self.ranks = Ranks.learn(data.X, pset.numeric)
        self.useful = informative(data.X, pset.categorical)
        self.relevance = relevance(data.X, pset.categorical, data.strata, data.weights)
        # A column of several categories is in axes through its indicators.
        linear = pset.numeric | (pset.categorical & (np.nan_to_num(data.X).max(axis=0) < 2))
        self.linear = linear & np.isin(np.arange(len(linear)), self.useful)

    def draw(self, number: int, rng: Random) -> Plan:
        """Members take turns at each kind of axes, values or ranks, and power; the rest is luck."""
        data, powers = self.data, start_powers(self.pset.operators)
        find_axes, axes_weight = _AXES[number % 3]
        ranks = self.ranks if number // 3 % 2 else Ranks({})
        power = powers[number // 6 % len(powers)] if powers else None
        generator = np.random.default_rng(rng.getrandbits(64))
        emphasis = generator.exponential(size=len(data))  # a bootstrap that drops no row
        prior = self.relevance ** rng.choice(_TRUST)
        columns = self._draw_columns(prior, rng, generator)

        values, weights = ranks(data.X), prior[columns]
        standardiser = Standardiser.learn(
            values, self.pset.categorical, prior * self.linear, _AXIS_INPUTS
        )
        axes = np.empty((len(standardiser.columns), 0))
        if find_axes is not None and data.strata.any():
            rows = data.sample(_AXIS_ROWS, rng)
            Z, shrink = standardiser(values[rows]), math.exp(rng.uniform(*np.log(_SHRINKAGE)))
            axes, merits = find_axes(Z, data.strata[rows], (emphasis * data.counts)[rows], shrink)
            p = 2 if power == RMS else 1
            axes, along = _weigh_axes(Z, axes, merits, axes_weight * (weights**p).sum(), p)
            weights = np.append(weights, along)
        view, rows = View(ranks, columns, standardiser, axes), data.sample(self.sample_size, rng)
        return Plan(view, rows, power, weights / weights.mean(), emphasis[rows])

    def _draw_columns(self, prior: Floats, rng: Random, generator: np.random.Generator) -> Integers:
        """All or half of the columns, with the indicators or without."""
        pool, width = self.useful, self.data.features.shape[1]
        if pool[0] < width and rng.random() < 0.5:
            pool = pool[pool < width]
        count = max(min(2, len(pool)), math.ceil(rng.choice(_SHARES) * len(pool)))
        odds = prior[pool] / prior[pool].sum()
        return np.sort(generator.choice(pool, count, replace=False, p=odds))


def _weigh_axes(
    Z: Floats, axes: Floats, merits: Floats, total: float, p: int
) -> tuple[Floats, Floats]:
    """The axes worth keeping, and weights that share out `total` in a distance of power `p`."""
    deviations = (Z @ axes).std(axis=0)
    kept = deviations > 1e-6  # collinear columns give axes along which rows differ by rounding
    shares, deviations = merits[kept] ** p / (merits[kept] ** p).sum(), deviations[kept]
    return axes[:, kept], (shares * total) ** (1 / p) * deviations / np.sqrt(shares @ deviations**2)

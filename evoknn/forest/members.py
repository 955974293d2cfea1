"""How the members of a forest differ: each has its own view of the table, and its own rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Any, NamedTuple, Self

import numpy as np

from ..common import Floats, Integers, fresh_name
from ..distance import DistanceSet
from ..distance.operators import ABSOLUTE, MEAN, RMS
from ..distance.starts import start_powers
from ..expression.operators import Operator
from ..json_values import integers
from ..training import TrainingSet
from ..views import (
    LIKELY,
    Ranks,
    Standardiser,
    View,
    between_neighbours,
    chance_of_use,
    informative,
    principal_axes,
    relevance,
)


class Kind(NamedTuple):
    """What a member sees of the table, and how it learns."""

    power: Operator  # of its first distance
    find_axes: Callable[[Floats, Integers, Floats, float], tuple[Floats, Floats]] | None = None
    is_ranked: bool = False
    evolves_features: bool = False


# Members take turns at these.
KINDS = (
    Kind(RMS, between_neighbours, evolves_features=True),
    Kind(MEAN, between_neighbours, is_ranked=True),
    Kind(MEAN, evolves_features=True),
    Kind(RMS, principal_axes),
)
_AXES_WEIGHT = 2  # of them all, beside that of all the columns
_AXIS_ROWS, _AXIS_INPUTS = 1000, 100
_SHRINKAGE = 0.01, 0.1
_LEAST_CHANCE = 0.02  # a column that says nothing alone may still matter beside others


def kind_of(number: int) -> Kind:
    return KINDS[number % len(KINDS)]


def input_names(view: View, pset: DistanceSet) -> list[str]:
    """The names of the table's columns, once they are ranked."""
    names = list(pset.features)
    for place in view.ranks.curves:
        names[place] = fresh_name(f"rank of {names[place]}", names)
    return names


def vocabulary(view: View, pset: DistanceSet) -> DistanceSet:
    """The set of a view's columns, given that of the table's."""
    names, kinds = input_names(view, pset), list(pset.differences.values())
    axes = (fresh_name(f"axis{number + 1}", names) for number in range(view.axes.shape[1]))
    leaves = {names[c]: kinds[c] for c in view.columns} | dict.fromkeys(axes, ABSOLUTE)
    return DistanceSet(leaves, operators=pset.operators, differences=leaves)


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
        self.chances = chance_of_use(data, pset.categorical)
        self.prior = relevance(data.X, pset.categorical, data.strata, data.weights)
        self.prior *= np.sqrt(self.chances + _LEAST_CHANCE)
        # Axes would follow columns of noise, so they get only the likely ones, if there are any.
        is_likely = self.chances[self.useful] >= LIKELY
        self.likely = self.useful[is_likely] if is_likely.any() else self.useful
        # A column of several categories is in axes through its indicators.
        linear = pset.numeric | (pset.categorical & (np.nan_to_num(data.X).max(axis=0) < 2))
        self.linear = linear & np.isin(np.arange(len(linear)), self.likely)

    def draw(self, number: int, rng: Random) -> Plan:
        """The first of each kind counts the rows alike. Later ones weight them at random."""
        data, kind, powers = self.data, kind_of(number), start_powers(self.pset.operators)
        ranks = self.ranks if kind.is_ranked else Ranks({})
        power = kind.power if kind.power in powers else next(iter(powers), None)
        # Axes take in the indicators. A member with no axes has them as leaves.
        columns = self._without_indicators(self.likely) if kind.find_axes else self.useful
        emphasis = np.ones(len(data))
        if number >= len(KINDS):  # a bootstrap that drops no row
            emphasis = np.random.default_rng(rng.getrandbits(64)).exponential(size=len(data))

        values, weights = ranks(data.X), self.prior[columns]
        standardiser = Standardiser.learn(
            values, self.pset.categorical, self.prior * self.linear, _AXIS_INPUTS
        )
        axes = np.empty((len(standardiser.columns), 0))
        if kind.find_axes and data.strata.any():
            rows = data.sample(_AXIS_ROWS, rng)
            Z, shrink = standardiser(values[rows]), math.exp(rng.uniform(*np.log(_SHRINKAGE)))
            counts = (emphasis * data.counts)[rows]
            axes, merits = kind.find_axes(Z, data.strata[rows], counts, shrink)
            p = 2 if power == RMS else 1
            axes, along = _weigh_axes(Z, axes, merits, _AXES_WEIGHT * (weights**p).sum(), p)
            weights = np.append(weights, along)
        view, rows = View(ranks, columns, standardiser, axes), data.sample(self.sample_size, rng)
        return Plan(view, rows, power, weights / weights.mean(), emphasis[rows])

    def plain_weights(self, view: View) -> Floats:
        """Those of a view's first columns in the plain distance, which its kernel blends in."""
        return self.chances[self._without_indicators(view.columns)]

    def _without_indicators(self, columns: Integers) -> Integers:
        own = columns[columns < self.data.features.shape[1]]
        return own if own.size else columns


def _weigh_axes(
    Z: Floats, axes: Floats, merits: Floats, total: float, p: int
) -> tuple[Floats, Floats]:
    """The axes worth keeping, and weights that share out `total` in a distance of power `p`."""
    deviations = (Z @ axes).std(axis=0)
    kept = deviations > 1e-6  # collinear columns give axes along which rows differ by rounding
    shares, deviations = merits[kept] ** p / (merits[kept] ** p).sum(), deviations[kept]
    return axes[:, kept], (shares * total) ** (1 / p) * deviations / np.sqrt(shares @ deviations**2)

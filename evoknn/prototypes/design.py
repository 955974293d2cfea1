"""A prototype model while it is being learned, and the table that it is learned from."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from ..columns import Cycle
from ..common import Floats, Integers
from ..distance.algebra import mentions, weighted
from ..distance.leaves import BUILT_IN_LEAVES, deviation
from ..distance.neighbours import NeighbourIndex
from ..distance.operators import RMS
from ..distance.primitive_set import DistanceSet
from ..distance.scaling import Spreads
from ..expression.features import columns_of, compute, is_bracket
from ..expression.trees import Nodes, Tree, over
from ..training import TrainingSet
from ..views import informative

if TYPE_CHECKING:  # it loads pandas, which workers do without
    from ..data.encoding import Encoding

_MOST_CATEGORIES = 64  # of one column, that a prototype may choose among; or points on a cycle
_TIE_BREAK = 1e-3


@dataclass(frozen=True, eq=False)
class Design:
    """A formula and its prototypes. The distance is the norm of the weighted, scaled leaves."""

    leaves: Sequence[Nodes]
    weights: Floats
    rows: Floats  # by prototype and column, indicators included; NaN in a column not in use
    codes: Integers  # each prototype's class
    biases: Floats  # the logarithms of the strengths

    @property
    def size(self) -> int:
        return sum(map(mentions, self.leaves))

    @property
    def columns(self) -> list[int]:
        return sorted(set().union(*map(columns_of, self.leaves)))

    @property
    def siblings(self) -> Integers:
        """For each prototype, how many others its class has."""
        return np.asarray(np.bincount(self.codes)[self.codes] - 1)

    @property
    def tree(self) -> Tree:
        """The distance over scaled leaves. The factor undoes the division in `rms`."""
        weights = (self.weights * np.sqrt(len(self.leaves))).tolist()
        return over(RMS, list(map(weighted, weights, self.leaves)))

    def times(self, factor: float) -> Self:
        return replace(self, weights=factor * self.weights, biases=factor * self.biases)

    def with_leaves(self, places: Sequence[int] | Integers) -> Self:
        return replace(self, leaves=[self.leaves[p] for p in places], weights=self.weights[places])

    def without_leaves(self, places: Sequence[int] | Integers) -> Self:
        return self.with_leaves(np.delete(np.arange(len(self.leaves)), places))

    def with_prototypes(self, places: Sequence[int] | Integers) -> Self:
        rows, codes, biases = self.rows[places], self.codes[places], self.biases[places]
        return replace(self, rows=rows, codes=codes, biases=biases)

    def without_prototypes(self, places: Sequence[int] | Integers) -> Self:
        return self.with_prototypes(np.delete(np.arange(len(self.codes)), places))


@dataclass(frozen=True)
class Cases:
    """Training rows with no missing value, whose weights count independent observations."""

    data: TrainingSet
    pset: DistanceSet
    spreads: Spreads
    bounds: Floats  # the least value of each column, and the greatest
    # For a column of categories and for each of its indicators: all these columns, the first
    # being the categories'; and their values for each category that a prototype may have.
    # A cycle is a family of one, whose categories are round points on it.
    families: dict[int, tuple[list[int], Floats]]

    @classmethod
    def of(cls, data: TrainingSet, encoding: "Encoding", pset: DistanceSet) -> Self:
        owners = list(enumerate(encoding.indicators.values(), len(encoding.names)))
        families: dict[int, tuple[list[int], Floats]] = {}
        for place in encoding.categories:
            family = [place, *(column for column, (owner, _) in owners if owner == place)]
            _, firsts, codes = np.unique(data.X[:, place], return_index=True, return_inverse=True)
            # Ties go by the order of the rows, which owes nothing to the categories' names.
            commonest = np.lexsort((firsts, -np.bincount(codes, data.counts)))[:_MOST_CATEGORIES]
            families |= dict.fromkeys(family, (family, data.X[firsts[commonest]][:, family]))
        bounds = np.array([data.X.min(axis=0), data.X.max(axis=0)])
        for name, (kind, _) in encoding.gathering.columns.items():
            place = encoding.names.index(name)
            ends = (0, kind.period) if isinstance(kind, Cycle) else bounds[:, place]
            families[place] = [place], _round_points(*ends)[:, None]
        return cls(data, pset, Spreads.measure(data, pset, deviation), bounds, families)

    def on(self, rows: Integers) -> Self:
        """Some of the rows. A sample favours rare classes, so the weights restore their shares."""
        if len(rows) == len(self.data):
            return self
        part = self.data.take(rows)
        due, held = (np.bincount(data.y, data.counts) for data in (self.data, part))
        factors = due / due.sum() / (held / held.sum())
        return replace(self, data=replace(part, weights=part.counts * factors[part.y]))

    @cached_property
    def useful(self) -> Integers:
        return informative(self.data.X, self.pset.categorical)

    @cached_property
    def index(self) -> NeighbourIndex:
        """The rows as screening takes them."""
        return NeighbourIndex(self.data, self.pset, "numexpr")

    def is_numeric(self, leaf: Nodes) -> bool:
        return is_bracket(leaf[0]) or leaf[0].index not in self.families

    def numeric_columns(self, design: Design) -> list[int]:
        return [column for column in design.columns if column not in self.families]

    def scales(self, columns: Iterable[int]) -> Floats:
        return np.array([self.spreads.by_column[column] or 1 for column in columns], float)

    def differences(self, leaf: Nodes, prototypes: Floats) -> Floats:
        """A scaled leaf, by prototype and row."""
        own, theirs = values_of(leaf, self.data.X), values_of(leaf, prototypes)[:, None]
        steps = abs(own - theirs) if self.is_numeric(leaf) else self.apart(leaf[0].index, theirs)
        return np.asarray(steps / self.spreads.of(leaf))

    def apart(self, column: int, values: Floats) -> Floats:
        """How each row differs from some values in a family's column. Rows are the last axis."""
        kind = self.spreads.kinds[column]
        if kind in BUILT_IN_LEAVES:
            return np.asarray(self.data.X[:, column] != values, float)
        return kind.between(self.data.X[:, column], values)

    def typical(self, leaves: Sequence[Nodes], members: Floats) -> Floats:
        """For each line of weights on the rows, a prototype in the columns of these leaves.

        It has the members' means, and the categories that most set them apart from all rows. On a
        cycle, it is at the point nearest to them.
        """
        X, counts = self.data.X, self.data.counts
        shares = members + 1e-9 * counts / counts.sum()  # a prototype may have lost every member
        shares /= shares.sum(axis=1, keepdims=True)
        rows = np.full((len(members), X.shape[1]), np.nan)
        columns = sorted(set().union(*map(columns_of, leaves)))
        rows[:, columns] = shares @ X[:, columns]
        for column in self.category_columns(columns):
            own = {c: 1.0 for c in columns if c in self.families[column][0]}
            is_cycle = self.spreads.kinds[column] not in BUILT_IN_LEAVES
            wishes = shares if is_cycle else shares - counts / counts.sum()
            rows[:, self.families[column][0]] = self.best_categories(column, own, wishes)
        return rows

    def category_columns(self, columns: Iterable[int]) -> list[int]:
        """Those of the table's columns of categories that these columns are, or indicate."""
        return sorted({self.families[c][0][0] for c in columns if c in self.families})

    def best_categories(self, column: int, weights: dict[int, float], wishes: Floats) -> Floats:
        """For each prototype, the values of a column's family that match the rows it would be near.

        `wishes` is by prototype and row, and `weights` has the family's columns that are leaves.
        """
        family, options = self.families[column]
        gains = np.zeros((len(wishes), len(options)))
        for leaf, weight in ({column: _TIE_BREAK * max(weights.values())} | weights).items():
            matches = 1 - self.apart(leaf, options[:, [family.index(leaf)]]) ** 2
            gains += weight * wishes @ np.ascontiguousarray(matches.T)
        return np.asarray(options[gains.argmax(axis=1)])


def _round_points(low: float, high: float) -> Floats:
    """The multiples of a power of ten from `low` on, as finely as a prototype may choose."""
    power = math.ceil(math.log10((high - low) / _MOST_CATEGORIES or 1))
    first = math.floor(low / 10.0**power)
    counts = range(first, max(math.ceil(high / 10.0**power), first + 1))
    return np.array([float(f"{count}e{power}") for count in counts])


def values_of(leaf: Nodes, rows: Floats) -> Floats:
    return compute(leaf[1:], rows.T) if is_bracket(leaf[0]) else rows[:, leaf[0].index]

"""Scaling, as weights on a tree's leaves, so that a formula reads in the data's own units."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from ..cache import Cache
from ..common import Floats
from ..expression.features import compute, is_bracket, is_leaf
from ..expression.nodes import Constant, Node, rounded
from ..expression.trees import Nodes, Tree, end_of, identity
from ..training import TrainingSet
from .algebra import is_weight, weighted
from .operators import ABSOLUTE, MISMATCH, Difference
from .primitive_set import DistanceSet

Spread: TypeAlias = Callable[[Floats, Floats], float]  # of values, and their rows' weights
_FEATURE_ROWS = 1000  # enough to measure a spread


def extent(column: Floats, weights: Floats) -> float:
    return float(np.ptp(column))


def column_spreads(data: TrainingSet, pset: DistanceSet, statistic: Spread) -> list[float]:
    """What to divide each leaf by: the `statistic` of a column of plain numbers.

    For categories and for a user's own difference it is the counterpart of a deviation.
    """

    def spread(column: Floats, name: str, kind: Difference) -> float:
        known, weights = column[~np.isnan(column)], data.counts[~np.isnan(column)]
        if not known.size:
            return 0.0
        if kind == ABSOLUTE:
            return statistic(known, weights)
        if kind == MISMATCH:
            totals = np.bincount(np.unique(known, return_inverse=True)[1], weights)
            shares = (
                totals / totals.sum()
            )  # by their own sum, so that a lone category's is exactly 1
            return float(np.sqrt((shares * (1 - shares)).sum() / 2))
        differences = kind.among_quantiles(known, weights)
        if not 0 <= differences.min() <= differences.max() < np.inf:
            raise ValueError(f"{kind!r} is negative, NaN or infinite on column {name!r}.")
        return float(np.sqrt(np.mean(differences**2) / 2))

    leaves = pset.differences.items()
    return [spread(column, *leaf) for column, leaf in zip(data.X.T, leaves, strict=True)]


@dataclass(frozen=True)
class Spreads:
    """What a search divides each leaf by, so that it sees differences of about 1."""

    by_column: Sequence[float]
    statistic: Spread
    # Some of the rows, on which to measure a feature.
    columns: Floats
    weights: Floats
    _known: Cache[float] = field(default_factory=Cache)

    @classmethod
    def measure(cls, data: TrainingSet, pset: DistanceSet, statistic: Spread) -> "Spreads":
        step = 1 + len(data) // _FEATURE_ROWS
        columns = np.array(data.X[::step].T, order="C")
        return cls(column_spreads(data, pset, statistic), statistic, columns, data.counts[::step])

    def of(self, leaf: Nodes) -> float:
        if not is_bracket(leaf[0]):
            return self.by_column[leaf[0].index] or 1
        if (spread := self._known.get(key := identity(leaf))) is None:
            known = ~np.isnan(values := compute(leaf[1:], self.columns))
            found = known.any() and self.statistic(values[known], self.weights[known])
            spread = self._known.put(key, found or 1, 8)
        return spread


def in_units(tree: Nodes, spreads: Spreads | None) -> Tree:
    """Divide each leaf by its spread, merge weights that follow one another, and round them."""
    written: list[Node] = []
    start = 0
    while start < len(tree):
        factors = []
        while is_weight(tree[start]) and isinstance(tree[start + 1], Constant):
            factors.append(tree[start + 1].value)
            start += 2
        end = end_of(tree, start) if is_bracket(tree[start]) else start + 1
        piece, start = tree[start:end], end
        if spreads and is_leaf(piece):
            factors.append(1 / spreads.of(piece))
        weight = rounded(math.prod(reversed(factors))) if factors else 1
        written += piece if weight == 1 else weighted(weight, piece)
    return Tree(written)

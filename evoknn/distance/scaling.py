"""Scaling, as weights on a tree's leaves, so that a formula reads in the data's own units."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..cache import Cache
from ..common import Floats
from ..expression.features import is_leaf, is_leaf_root
from ..expression.nodes import Constant, Node, Variable, rounded
from ..expression.trees import Nodes, Tree, end_of, identity
from ..training import TrainingSet
from .algebra import is_weight, weighted
from .leaves import Leaf, Spread, kind_of
from .primitive_set import DistanceSet

_FEATURE_ROWS = 1000  # enough to measure a spread


def extent(column: Floats, weights: Floats) -> float:
    return float(np.ptp(column))


def _spread(kind: Leaf, values: Floats, weights: Floats, statistic: Spread) -> float:
    known = ~np.isnan(values)
    return (
        kind.among(values).spread(values[known], weights[known], statistic) if known.any() else 0.0
    )


def column_spreads(data: TrainingSet, pset: DistanceSet, statistic: Spread) -> list[float]:
    """What to divide each column's leaf by. For plain numbers it is their `statistic`."""
    spreads = []
    for column, (name, kind) in zip(data.X.T, pset.differences.items(), strict=True):
        spreads.append(_spread(kind, column, data.counts, statistic))
        if math.isnan(spreads[-1]):
            raise ValueError(f"{kind!r} is negative, NaN or infinite on column {name!r}.")
    return spreads


@dataclass(frozen=True)
class Spreads:
    """What a search divides each leaf by, so that it sees differences of about 1."""

    by_column: Sequence[float]
    statistic: Spread
    # Some of the rows, on which to measure a leaf that is no column.
    columns: Floats
    weights: Floats
    kinds: Sequence[Leaf] = ()
    _known: Cache[float] = field(default_factory=Cache)

    @classmethod
    def measure(cls, data: TrainingSet, pset: DistanceSet, statistic: Spread) -> "Spreads":
        step = 1 + len(data) // _FEATURE_ROWS
        columns = np.array(data.X[::step].T, order="C")
        spreads, kinds = column_spreads(data, pset, statistic), list(pset.differences.values())
        return cls(spreads, statistic, columns, data.counts[::step], kinds)

    def of(self, leaf: Nodes) -> float:
        if isinstance(leaf[0], Variable):
            return self.by_column[leaf[0].index] or 1
        if (spread := self._known.get(key := identity(leaf))) is None:
            kind = kind_of(leaf, self.kinds)
            found = _spread(kind, kind.values(leaf, self.columns), self.weights, self.statistic)
            # An invalid leaf stays unscaled, so that the scan refuses it by its formula.
            spread = self._known.put(key, found if found > 0 else 1, 8)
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
        end = end_of(tree, start) if is_leaf_root(tree[start]) else start + 1
        piece, start = tree[start:end], end
        if spreads and is_leaf(piece):
            factors.append(1 / spreads.of(piece))
        weight = rounded(math.prod(reversed(factors))) if factors else 1
        written += piece if weight == 1 else weighted(weight, piece)
    return Tree(written)

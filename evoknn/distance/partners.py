"""Labelled pairs of records, laid out for the search that otherwise reads a table of rows."""

from typing import Self

import numpy as np

from ..cache import Cache
from ..common import Floats, Integers, Mask
from ..expression.nodes import rounded
from ..expression.trees import Nodes, identity
from ..training import TrainingSet
from .leaves import Leaf
from .metric import Pairs
from .neighbours import NeighbourIndex
from .pairs import Rows
from .primitive_set import DistanceSet


class PartnerIndex(NeighbourIndex):
    """Each training row is compared only with its partner. Its class says whether they match.

    The references are the rows, and then their partners.
    """

    def __init__(self, data: TrainingSet, pset: DistanceSet, engine: str) -> None:
        assert data.partners is not None
        self.data, self.pset, self.engine = data, pset, engine
        self.references = Rows.of(np.vstack([data.X, data.partners]), pset.differences)
        self.places, self.edges = np.arange(2 * len(data)), np.array([0, 2 * len(data)])
        self.memo = Cache()

    def take(self, rows: Integers) -> Self:
        if len(rows) == len(self.data):
            return self
        return type(self)(self.data.take(rows), self.pset, self.engine)

    def spread_evenly(self, most: int) -> Integers:
        """All the pairs, since each costs just one comparison."""
        return np.arange(len(self.data))

    @property
    def pairs(self) -> Pairs:
        rows, partners = np.split(self.places, 2)
        return Pairs(self, rows, partners)

    def differences(self, leaf: Nodes, ours: Integers, theirs: Integers) -> Floats:
        return self.measured(leaf)[0][ours]

    def measured(self, leaf: Nodes) -> tuple[Floats, float]:
        """A leaf's difference in each pair, and the gap that stands in where a value is missing.

        That is halfway between its means in the matches and the others, so it speaks for neither.
        """
        if (found := self.memo.get(key := identity(leaf))) is None:
            kind, data = self.pset.kind_of(leaf), self.data
            a, b = kind.values(leaf, self.references.columns).reshape(2, -1)
            steps = differences_or(np.nan, kind, a, b)
            is_known = np.isfinite(steps)
            sides = (is_known & (data.y == code) for code in (0, 1))
            means = [np.average(steps[own], weights=data.counts[own]) for own in sides if own.any()]
            gap = rounded(float(np.mean(means))) if means else 1.0
            steps = np.where(np.isnan(a) | np.isnan(b), gap, steps)
            found = self.memo.put(key, (steps, gap), steps.nbytes)
        return found  # type: ignore[no-any-return]

    @property
    def predictors(self) -> tuple[Floats, Mask]:
        """Whether two records match depends on how they differ."""
        steps = np.column_stack([self.measured([leaf])[0] for leaf in self.pset.variables])
        return steps, np.zeros(steps.shape[1], bool)


def differences_or(gap: float, kind: Leaf, a: Floats, b: Floats) -> Floats:
    """Between values that broadcast together, with the `gap` where either is missing."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.where(np.isnan(a) | np.isnan(b), gap, kind.between(a, b))

"""How the held-out error would change with a distance, if every row kept its neighbours.

The neighbours that one scan finds then give the slope in every weight, and in the weight of any new
term, for a few subtractions each. Tuning follows the first, and screening uses the second.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

import numpy as np

from ..common import Floats, Integers
from ..expression.features import is_leaf, map_leaves
from ..expression.nodes import Variable
from ..expression.program import compile_tree, run
from ..expression.trees import Nodes
from .neighbours import NeighbourIndex, Neighbours
from .operators import ABSOLUTE, Distance
from .scaling import Spreads
from .task import Slopes

_NEGLIGIBLE = 1e-3  # of the steepest slope
_MOST_PAIRS = 6000
_RIDGE = 0.1


class Mean(Protocol):
    """A weighted power mean of some terms."""

    @property
    def terms(self) -> Sequence[Nodes]: ...
    @property
    def weights(self) -> Floats: ...
    @property
    def top_weights(self) -> Floats: ...
    @property
    def exponent(self) -> int: ...


class NeighbourPairs:
    """Each training row with each of its neighbours, where the error depends on their distance.

    `ours` and `theirs` are positions among the index's references, and the pairs of one row lie
    together. Arrays of differences are by pair and term.
    """

    def __init__(
        self,
        index: NeighbourIndex,
        spreads: Spreads | None,
        found: Neighbours,
        slopes: Slopes,
        mean: Mean,
        most: int | None = _MOST_PAIRS,
    ) -> None:
        self.index, self.spreads, self.mean = index, spreads, mean
        self.scale_steps, by_neighbour = slopes.scale_steps, slopes.by_neighbour
        ranks = by_neighbour.shape[1]
        sizes = np.abs(by_neighbour) * (found.distances[:, :ranks] > 0)
        sizes = sizes.transpose(2, 0, 1).ravel()
        kept = np.flatnonzero(sizes > _NEGLIGIBLE * sizes.max(initial=0))
        sizes = sizes[kept]
        if most and len(kept) > most:
            kept, sizes = _thinned(kept, sizes, most)
        self.rows, classes, places = np.unravel_index(
            kept, (len(index.data), *by_neighbour.shape[:2])
        )
        self.slopes = sizes * np.sign(by_neighbour[classes, places, self.rows])
        self.ours = index.places[self.rows]
        self.theirs = index.places[found.positions[classes, places, self.rows]]
        self.trees = classes % len(mean.weights)
        self._firsts = np.flatnonzero(np.diff(self.rows, prepend=-1))

    def differences(self, term: Nodes) -> Floats:
        """The value of a tree over scaled features, on each pair."""
        if is_leaf(term):
            column = self.index.references.column(term)
            ours, theirs = column.values[self.ours], column.values[self.theirs]
            if column.kind == ABSOLUTE and column.is_complete:
                found = np.abs(ours - theirs)
            else:
                found = column.kind.with_missing(column.gap).between(ours, theirs)
            return found / self.spreads.of(term) if self.spreads else found
        leaves: list[Floats] = []

        def measure(leaf: Nodes) -> Nodes:
            leaves.append(self.differences(leaf))
            return [Variable(len(leaves) - 1, "", Distance)]

        program = compile_tree(map_leaves(term, measure))
        with np.errstate(all="ignore"):
            return np.nan_to_num(run(program, lambda place, _: leaves[place], self.ours.shape))

    @cached_property
    def _parts(self) -> tuple[Floats, Floats]:
        """By term and pair, the term's part in the distance, to the mean's power; and their sum."""
        weights = self.mean.weights.T
        parts = np.array(list(map(self.differences, self.mean.terms)))
        parts *= weights if weights.shape[1] == 1 else weights[:, self.trees]
        parts /= parts.max(initial=0) or 1  # so that no square overflows
        parts **= self.mean.exponent
        return parts, parts.sum(axis=0)

    @cached_property
    def pulls(self) -> Floats:
        """The slope in the sum of the parts. It is positive where the two rows should be nearer."""
        totals = self._parts[1]
        return np.divide(self.slopes, totals, out=0 * totals, where=totals > 1e-30)

    def gradient(self) -> Floats:
        """The slope in the logarithm of each weight."""
        of_tree = self.trees == np.arange(len(self.mean.weights))[:, None]
        return np.asarray((of_tree * self.pulls) @ self._parts[0].T)

    def gradient_by_row(self) -> Floats:
        """By training row and term, that row's part in the gradient."""
        found = np.zeros((len(self.index.data), len(self.mean.terms)))
        found[self.rows[self._firsts]] = self._own_slopes
        return found

    @cached_property
    def _own_slopes(self) -> Floats:
        return self._by_row(self._parts[0].T * self.pulls[:, None])

    def _by_row(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self._firsts) if len(values) else values

    @cached_property
    def _explained(self) -> tuple[Floats, Floats]:
        """Two matrices whose product projects on the slopes of the present weights."""
        own = self._own_slopes / (np.linalg.norm(self._own_slopes, axis=0) + 1e-300)
        return own, np.linalg.solve(own.T @ own + _RIDGE * np.eye(own.shape[1]), own.T)

    def promise(self, differences: Floats) -> Floats:
        """For each new term, by how many standard errors the error falls as its weight leaves 0.

        This is a score test: what other weights on the present terms could gain does not count.
        """
        pulls = (self.pulls / (np.abs(self.pulls).max(initial=0) or 1)).astype(differences.dtype)
        values = differences * differences if self.mean.exponent == 2 else differences.copy()
        values *= pulls[:, None]
        slopes = self._by_row(values).astype(float)
        own, inverse = self._explained
        noise = 1e-3 * (slopes**2).sum(axis=0)
        slopes -= own @ (inverse @ slopes)
        # A row that stands for several has the slope of them all, and less noise than that.
        variance = self._repeats @ slopes**2 + noise
        return np.asarray(-slopes.sum(axis=0) / np.sqrt(variance + 1e-300))

    @cached_property
    def _repeats(self) -> Floats:
        return 1 / self.index.data.observations[self.rows[self._firsts]]

    def between(self, values: Floats) -> Floats:
        """The signed differences in each column of a table of the references."""
        steps = values.take(self.ours, axis=0)
        steps -= values.take(self.theirs, axis=0)
        return steps


def _thinned(places: Integers, sizes: Floats, most: int) -> tuple[Integers, Floats]:
    """At most so many of the places, by systematic sampling; and sizes that keep every sum."""
    unit = sizes.sum() / most
    chances = np.minimum(sizes / unit, 1)
    chosen = np.diff(np.floor(chances.cumsum() + 0.5), prepend=0) > 0
    return places[chosen], np.maximum(sizes[chosen], unit)

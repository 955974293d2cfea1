"""What a rule measures with, and the form in which it gives a gradient back."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .. import settings
from ..cache import Cache
from ..common import Floats, Integers
from ..expression.features import is_leaf
from ..expression.program import compile_tree, run
from ..expression.trees import Nodes
from ..training import TrainingSet
from .algebra import averaged, factor_out
from .neighbours import NeighbourIndex, Neighbours
from .pairs import Rows, with_numbered_leaves
from .scaling import Spreads
from .scan import all_distances

_NEGLIGIBLE = 1e-3  # of the steepest slope


@dataclass(frozen=True, eq=False)
class Metric:
    """A formula in the data's own units, on some training rows."""

    index: NeighbourIndex
    trees: Sequence[Nodes]  # one for each class, or one for all
    traced: bool = True  # whether neighbours are named, as a gradient needs
    memo: dict[Any, Any] = field(default_factory=dict)  # what rules have worked out for it

    @property
    def data(self) -> TrainingSet:
        return self.index.data

    def nearest(self, k: int, queries: Rows | None, ties: bool, traced: bool = False) -> Neighbours:
        """At least the k nearest rows of each class: to the queries, or to each row held out."""
        traced = traced or self.traced
        if queries is not None:
            return self.index.find(self.trees, k, queries, traced, ties)
        most, found = self.memo.get(key := ("nearest", ties, traced), (0, None))
        if most < k:  # one scan serves every smaller k
            found = self.index.find(self.trees, k, None, traced, ties)
            self.memo[key] = k, found
        assert isinstance(found, Neighbours)
        return found

    @cached_property
    def shared_tree(self) -> Nodes:
        """One tree for all classes: the mean of theirs."""
        return self.trees[0] if len(self.trees) == 1 else averaged(self.trees)

    @cached_property
    def factors(self) -> Floats:
        """By class, the factor on a tree that they all share; or else 1."""
        factors, shapes = factor_out(self.trees)
        return np.array(factors if all(shape is shapes[0] for shape in shapes) else [1.0])

    def tree_of(self, code: int | None) -> Nodes:
        """One class's tree, or the shared tree."""
        return self.shared_tree if code is None else self.index.for_each_class(self.trees)[code]

    def between(self, queries: Rows, references: Rows, code: int | None = None) -> Floats:
        """Every distance, by query and reference."""
        return all_distances(self.tree_of(code), queries, references, self.index.engine)


@dataclass(frozen=True, eq=False)
class Pairs:
    """Some pairs of training rows, listed so that those of one of the `rows` lie together."""

    index: NeighbourIndex
    rows: Integers
    others: Integers
    cache: Cache[Floats] | None = None  # for pairs that are used again and again

    @cached_property
    def _places(self) -> tuple[Integers, Integers]:
        return self.index.places[self.rows], self.index.places[self.others]

    @property
    def classes(self) -> Integers:
        """The class whose tree measures each pair."""
        return np.asarray(self.index.data.strata[self.others])

    def take(self, places: Integers) -> Self:
        return replace(self, rows=self.rows[places], others=self.others[places], cache=None)

    def steps(self, values: Floats) -> Floats:
        """The signed differences in each column of a table that has the index's references."""
        steps = values.take(self._places[0], axis=0)
        steps -= values.take(self._places[1], axis=0)
        return steps

    def leaf_differences(self, leaf: Nodes) -> Floats:
        return self.index.differences(leaf, *self._places)

    def differences(self, tree: Nodes, spreads: Spreads | None) -> Floats:
        """The value on each pair of a tree whose leaves are divided by their `spreads`."""

        def scaled(leaf: Nodes) -> Floats:
            return self.leaf_differences(leaf) / (spreads.of(leaf) if spreads else 1)

        return scaled(tree) if is_leaf(tree) else np.nan_to_num(combined(tree, scaled))


def combined(tree: Nodes, differences: Callable[[Nodes], Floats]) -> Floats:
    """A tree's value on some pairs, given each leaf's."""
    flat, leaves = with_numbered_leaves(tree)
    values = list(map(differences, leaves))
    with np.errstate(all="ignore"):
        return np.array(run(compile_tree(flat), lambda place, _: values[place], values[0].shape))


@dataclass(frozen=True, eq=False)
class Gradient:
    """How a loss changes with the distances of the pairs that it depends on."""

    pairs: Pairs
    distances: Floats
    slopes: Floats  # in the logarithm of each distance
    by_constant: Floats = field(default_factory=lambda: np.empty(0))  # the rule's own
    # In the logarithm of a leaf's weight, for a rule that reads the leaves themselves too.
    by_leaf: Mapping[Hashable, float] = field(default_factory=dict)

    @classmethod
    def of_neighbours(cls, index: NeighbourIndex, found: Neighbours, slopes: Floats) -> Self:
        """From slopes by class, rank and row, if every row kept its neighbours."""
        distances = found.distances[:, : slopes.shape[1]]
        sizes = (np.abs(slopes) * (distances > 0)).transpose(2, 0, 1)
        rows, classes, ranks = np.nonzero(sizes > _NEGLIGIBLE * sizes.max(initial=0))
        place = classes, ranks, rows
        return cls(Pairs(index, rows, found.positions[place]), distances[place], slopes[place])

    def thinned(self) -> Self:
        """A systematic sample of the pairs, with slopes that keep every sum."""
        if len(self.slopes) <= settings.SLOPE_PAIRS:
            return self
        sizes = np.abs(self.slopes, dtype=float)
        unit = sizes.sum() / settings.SLOPE_PAIRS or 1
        chances = np.minimum(sizes / unit, 1)
        kept = np.flatnonzero(np.diff(np.floor(chances.cumsum() + 0.5), prepend=0))
        slopes = np.copysign(np.maximum(sizes[kept], unit), self.slopes[kept])
        return replace(
            self, pairs=self.pairs.take(kept), distances=self.distances[kept], slopes=slopes
        )

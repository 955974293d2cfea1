"""Find the weights of a weighted mean by following the gradient of its held-out error.

Random edits need hundreds of tries for each weight. One pass over the rows gives the slope of all
of them, so a search starts from a good distance, and is left to find its shape.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Self

import numpy as np

from ..common import Floats, Integers
from ..expression.nodes import rounded
from ..expression.operators import Operator
from ..expression.trees import Tree, over
from .algebra import scaled, unweighted, weighted
from .fitness import Fitness
from .operators import MEAN, RMS, WEIGHTS
from .primitive_set import DistanceSet
from .refinement import Candidate
from .scaling import Spreads, in_units

_STEPS = 6
_RATE = 0.3  # the typical step, in the logarithm of a weight
_NEGLIGIBLE = 1e-3  # of the steepest slope


@dataclass(frozen=True)
class WeightedMean:
    """A flat distance: a `power` mean of weighted `columns`, with a scale for each class."""

    power: Operator
    columns: Integers
    weights: Floats  # one row for all classes, or one for each
    scales: Floats
    k: int = 1

    def trees(self, pset: DistanceSet) -> list[Tree]:
        """A tree for each row of weights, without the scales."""
        leaves = [[pset.variables[column]] for column in self.columns.tolist()]
        return [over(self.power, list(map(weighted, row, leaves))) for row in self.weights.tolist()]

    def heaviest(self, count: int) -> Self:
        """Only so many of the leaves, and none that is too light to matter."""
        weights = self.weights.max(axis=0)
        kept = np.sort(np.argsort(-weights, kind="stable")[:count])
        kept = kept[weights[kept] >= min(WEIGHTS.low, weights.max())]
        return replace(self, columns=self.columns[kept], weights=self.weights[:, kept])

    def candidate(self, pset: DistanceSet, edits: int = 0) -> Candidate:
        """The same distance, rounded, in the form that evolves."""
        shapes = [Tree(unweighted(in_units(tree, None))[1]) for tree in self.trees(pset)]
        shapes = [shapes[shapes.index(shape)] for shape in shapes]
        scales = tuple(map(rounded, self.scales.tolist()))
        return Candidate(tuple(shapes * (len(scales) // len(shapes))), scales, self.k, edits)


@dataclass(frozen=True)
class Tuner:
    """Tunes weighted means of features that are divided by their `spreads`."""

    fitness: Fitness
    spreads: Spreads | None
    check_time: Callable[[], None] = lambda: None  # raises when there is no time left
    emphasis: Floats | None = None  # how much each row's error counts, if not all alike

    @property
    def pset(self) -> DistanceSet:
        return self.fitness.index.pset

    def untuned_k(self) -> int:
        """The k at which the Manhattan or Euclidean distance is fittest."""
        if len(ks := self.fitness.task.ks) == 1:
            return ks[0]
        leaves = [[variable] for variable in self.pset.variables]
        trees = (in_units(over(power, leaves), self.spreads) for power in (MEAN, RMS))
        return ks[int(np.max([self.fitness.scores(tree, ks) for tree in trees], axis=0).argmax())]

    def with_best_k(self, mean: WeightedMean, is_first: bool = False) -> WeightedMean:
        """A fit's first distance is finished, however late that is."""
        if len(ks := self.fitness.task.ks) == 1:
            return replace(mean, k=ks[0])
        trees = cycle(self._in_units(mean).trees(self.pset))
        check_time = (lambda: None) if is_first else self.check_time
        scores = self.fitness.scores(list(map(scaled, mean.scales.tolist(), trees)), ks, check_time)
        return replace(mean, k=ks[scores.index(max(scores))])

    def tune(self, mean: WeightedMean) -> WeightedMean:
        """Take a few steps of a set size, from a distance with a sound k. More would overfit."""
        momentum = np.zeros_like(mean.weights)
        for step in range(_STEPS):
            self.check_time()
            by_row, scale_steps = self.gradients(mean)
            gradient = by_row.sum(axis=2)
            # Scaling all of a class's weights is a matter for its scale, which moves more gently.
            shares = mean.weights ** (2 if mean.power == RMS else 1)
            gradient -= shares * (gradient.sum(axis=1) / shares.sum(axis=1))[:, None]
            gradient /= np.sqrt(np.mean(gradient**2)) or 1
            momentum = (momentum + gradient) / 2 if step else gradient
            weights = mean.weights * np.exp(-_RATE * momentum.clip(-2, 2))
            scales = mean.scales * np.exp(scale_steps[: len(mean.scales)])
            weights /= weights.mean(axis=1, keepdims=True)
            mean = replace(mean, weights=weights, scales=scales / scales.max())
        return self.with_best_k(mean)

    def gradients(self, mean: WeightedMean) -> tuple[Floats, Floats]:
        """The error's slope in each weight's logarithm, by tree, leaf and row; and scale steps."""
        mean, index, data = self._in_units(mean), self.fitness.index, self.fitness.data
        k = max(mean.k, 2)  # one neighbour alone gives a noisy slope
        found = self.fitness.neighbours(mean.trees(self.pset), k, traced=True)
        emphasis = data.counts if self.emphasis is None else data.counts * self.emphasis
        slopes, scale_steps = self.fitness.task.slopes(found, k, data, mean.scales, emphasis)
        distances, positions = (array[:, : slopes.shape[1]] for array in found[:2])
        steep = (np.abs(slopes) > _NEGLIGIBLE * np.abs(slopes).max()) & (distances > 0)
        (classes, _, ours), theirs = np.nonzero(steep), positions[steep]
        count, power = len(mean.weights), 2 if mean.power == RMS else 1
        trees, slopes, distances = classes % count, slopes[steep], distances[steep]
        gradients = np.zeros((len(mean.columns), count * len(data)))
        leaves, cells = index.references.leaves(index.references), trees * len(data) + ours
        for place, column in enumerate(mean.columns if len(slopes) else ()):
            values = np.ascontiguousarray(data.X[:, column])
            terms = leaves[column].between(values[ours], values[theirs])
            shares = (terms * mean.weights[trees, place] / distances) ** power
            gradients[place] = np.bincount(cells, slopes * shares, count * len(data))
        return gradients.reshape(-1, count, len(data)).swapaxes(0, 1), scale_steps

    def _in_units(self, mean: WeightedMean) -> WeightedMean:
        spreads = (
            [self.spreads.by_column[column] or 1 for column in mean.columns] if self.spreads else 1
        )
        return replace(mean, weights=mean.weights / spreads)

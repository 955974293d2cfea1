"""Find weights for a plain distance by following the gradient of its out-of-fold error.

Random edits need hundreds of tries for each weight. One pass over the rows gives the slope of all
of them, so the search starts from a good distance, and is left to find its shape.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Self

import numpy as np

from ..common import Floats, Integers
from ..expression.operators import Operator
from ..expression.trees import Tree, over
from .criterion import Fitness
from .operators import MEAN, RMS, WEIGHTS
from .primitive_set import DistanceSet
from .units import in_units
from .weights import scaled, weighted

_STEPS = 6
_RATE = 0.3  # the typical step, in the logarithm of a weight
_NEGLIGIBLE = 1e-3  # of the steepest slope


@dataclass(frozen=True)
class Plain:
    """The `power`, mean or rms, of weighted `columns`, with a scale for each class."""

    power: Operator
    columns: Integers
    weights: Floats  # one row for all classes, or one for each
    scales: Floats
    k: int = 1

    def trees(self, pset: DistanceSet) -> list[Tree]:
        leaves = [[pset.variables[column]] for column in self.columns.tolist()]
        return [over(self.power, list(map(weighted, row, leaves))) for row in self.weights.tolist()]

    def heaviest(self, count: int) -> Self:
        """Only so many of the leaves, and none that is too light to matter."""
        weights = self.weights.max(axis=0)
        kept = np.sort(np.argsort(-weights, kind="stable")[:count])
        kept = kept[weights[kept] >= min(WEIGHTS.low, weights.max())]
        return replace(self, columns=self.columns[kept], weights=self.weights[:, kept])


@dataclass(frozen=True)
class Tuner:
    """Tunes distances over features divided by their `spreads`, with k one of `ks`."""

    fitness: Fitness
    pset: DistanceSet
    spreads: Sequence[float] | None
    ks: Sequence[int]
    emphasis: Floats  # how much each row's error counts

    def plain_k(self) -> int:
        """The k at which the Manhattan or Euclidean distance is fittest."""
        leaves = [[variable] for variable in self.pset.variables]
        trees = (in_units(over(power, leaves), self.spreads) for power in (MEAN, RMS))
        scores = np.max([self.fitness._scores([tree], self.ks) for tree in trees], axis=0)
        return self.ks[int(scores.argmax())]

    def best_k(self, plain: Plain) -> Plain:
        if len(self.ks) == 1:
            return replace(plain, k=self.ks[0])
        trees = cycle(self._in_units(plain).trees(self.pset))
        scores = self.fitness._scores(list(map(scaled, plain.scales.tolist(), trees)), self.ks)
        return replace(plain, k=self.ks[scores.index(max(scores))])

    def tune(self, plain: Plain) -> Plain:
        """A few steps of a set size from a distance with a sound k. More would overfit."""
        momentum = np.zeros_like(plain.weights)
        for step in range(_STEPS):
            by_row, scale_steps = self.gradients(plain)
            gradient = by_row.sum(axis=2)
            # Scaling all of a class's weights is a matter for its scale, which moves more gently.
            shares = plain.weights ** (2 if plain.power == RMS else 1)
            gradient -= shares * (gradient.sum(axis=1) / shares.sum(axis=1))[:, None]
            gradient /= np.sqrt(np.mean(gradient**2)) or 1
            momentum = (momentum + gradient) / 2 if step else gradient
            weights = plain.weights * np.exp(-_RATE * momentum.clip(-2, 2))
            scales = plain.scales * np.exp(scale_steps[: len(plain.scales)])
            weights /= weights.mean(axis=1, keepdims=True)
            plain = replace(plain, weights=weights, scales=scales / scales.max())
        return self.best_k(plain)

    def gradients(self, plain: Plain) -> tuple[Floats, Floats]:
        """By tree, leaf and row, the error's slope in the weight's logarithm; and `scale_steps`."""
        plain = self._in_units(plain)
        fitness = self.fitness._at(max(plain.k, 2))  # one neighbour alone gives a noisy slope
        found = fitness._slopes(plain.trees(self.pset), plain.scales, self.emphasis)
        steep = np.abs(found.slopes) > _NEGLIGIBLE * np.abs(found.slopes).max()
        steep &= found.distances > 0
        (codes, _, ours), theirs = np.nonzero(steep), found.places[steep]
        count, rows, power = len(plain.weights), found.rows, 2 if plain.power == RMS else 1
        trees, slopes, distances = codes % count, found.slopes[steep], found.distances[steep]
        gradients, leaves = np.zeros((len(plain.columns), count * len(rows))), rows.leaves(rows)
        for place, column in enumerate(plain.columns if len(slopes) else ()):
            values = rows.columns[column]
            terms = leaves[column].between(values[ours], values[theirs])
            shares = (terms * plain.weights[trees, place] / distances) ** power
            gradients[place] = np.bincount(
                trees * len(rows) + ours, slopes * shares, count * len(rows)
            )
        return gradients.reshape(-1, count, len(rows)).swapaxes(0, 1), found.scale_steps

    def _in_units(self, plain: Plain) -> Plain:
        spreads = [self.spreads[column] or 1 for column in plain.columns] if self.spreads else 1
        return replace(plain, weights=plain.weights / spreads)

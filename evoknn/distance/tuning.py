"""Find the weights of a weighted mean by following the gradient of its held-out error.

Random edits need hundreds of tries for each weight. One pass over the rows gives the slope of all
of them, so a search starts from a good distance, and is left to find its shape.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ..cache import Cache
from ..common import Floats, Integers
from ..expression.nodes import Call, rounded
from ..expression.operators import Operator
from ..expression.trees import Nodes, Tree, branches, identity, over
from .algebra import scaled, unweighted
from .fitness import Fitness
from .neighbours import Neighbours
from .operators import MEAN, RMS, WEIGHT, WEIGHTS
from .primitive_set import DistanceSet
from .refinement import Candidate
from .scaling import Spreads, in_units
from .scan import InvalidDistance
from .slopes import NeighbourPairs
from .task import Assessment

_STEPS = 6
_TRIAL_BYTES = 24  # about what a trial holds for each neighbour
_RATE = 0.3  # the typical step, in the logarithm of a weight


def tunable_powers(operators: Sequence[Operator]) -> list[Operator]:
    """The means whose weights can be tuned, as far as the user allows them."""
    return [power for power in (MEAN, RMS) if {power, WEIGHT} <= set(operators)]


@dataclass(frozen=True, eq=False)
class WeightedMean:
    """A `power` mean of weighted `terms`, with a scale for each class. A term is any tree."""

    power: Operator
    terms: Sequence[Nodes]
    weights: Floats  # one row for all classes, or one for each; 0 where a class lacks the term
    scales: Floats
    k: int = 1

    @classmethod
    def of_columns(
        cls, power: Operator, pset: DistanceSet, columns: Iterable[int], weights: Floats, count: int
    ) -> Self:
        """One distance for all of `count` classes."""
        terms = [[pset.variables[column]] for column in columns]
        return cls(power, terms, weights[None], np.ones(count))

    @classmethod
    def of(cls, candidate: Candidate, powers: Sequence[Operator]) -> Self:
        """Take a candidate apart. A shape that is no mean of one of the `powers` is one term."""
        shapes = candidate.shapes
        roots = [shape[0].operator if isinstance(shape[0], Call) else None for shape in shapes]
        power = next((root for root in roots if root in powers), None) or powers[0]
        terms: dict[Hashable, tuple[Nodes, Floats]] = {}
        count = 1 if all(shape is shapes[0] for shape in shapes) else len(shapes)
        for row, (shape, root) in enumerate(zip(shapes[:count], roots, strict=False)):
            for weight, term in map(unweighted, branches(shape, 0) if root == power else [shape]):
                terms.setdefault(identity(term), (term, np.zeros(count)))[1][row] += weight
        nodes, weights = zip(*terms.values(), strict=True)
        return cls(power, nodes, np.array(weights).T, np.array(candidate.scales), candidate.k)

    @cached_property
    def candidate(self) -> Candidate:
        """The same distance, rounded, in the form that evolves."""
        shapes: list[Tree] = []
        for row in self.weights.tolist():
            children = [scaled(w, term) for w, term in zip(row, self.terms, strict=True) if w]
            shape = Tree(unweighted(over(self.power, children))[1])
            shapes.append(shapes[shapes.index(shape)] if shape in shapes else shape)
        scales = tuple(map(rounded, self.scales.tolist()))
        return Candidate(tuple(shapes * (len(scales) // len(shapes))), scales, self.k)

    @property
    def exponent(self) -> int:
        return 2 if self.power == RMS else 1

    @property
    def top_weights(self) -> Floats:
        """Each term's largest weight in any class."""
        return np.asarray(self.weights.max(axis=0))

    def only(self, places: Sequence[int] | Integers) -> Self:
        """Only these terms. A class that would be left with none gets the first of them."""
        weights = self.weights[:, places]
        weights[~weights.any(axis=1), 0] = 1
        return replace(self, terms=[self.terms[place] for place in places], weights=weights)

    def without(self, place: int) -> Self:
        return self.only(np.delete(np.arange(len(self.terms)), place))

    def heaviest(self, count: int) -> Self:
        """Only so many of the terms, and none that is too light to matter."""
        weights = self.top_weights
        kept = np.sort(np.argsort(-weights, kind="stable")[:count])
        return self.only(kept[weights[kept] >= min(WEIGHTS.low, weights.max())])

    def with_term(self, term: Nodes, weight: float) -> Self:
        weights = np.column_stack([self.weights, np.full(len(self.weights), weight)])
        return replace(self, terms=[*self.terms, term], weights=weights)


class Trial(NamedTuple):
    """A distance's neighbours for every training row, and how well those predict it."""

    found: Neighbours
    assessment: Assessment


@dataclass(frozen=True)
class Tuner:
    """Tunes weighted means of features that are divided by their `spreads`."""

    fitness: Fitness
    spreads: Spreads | None
    check_time: Callable[[], None] = lambda: None  # raises when there is no time left
    emphasis: Floats | None = None  # how much each row's error counts, if not all alike
    _trials: Cache[Trial] = field(default_factory=Cache)
    _scores: Cache[float] = field(default_factory=Cache)  # these are small, and so last longer

    @property
    def pset(self) -> DistanceSet:
        return self.fitness.index.pset

    def trial(self, candidate: Candidate) -> Trial:
        """Scan with a candidate as it will be printed, unless that was done lately."""
        if trial := self._trials.get(key := candidate.key):
            return trial
        fitness, k = self.fitness, candidate.k
        found = fitness.neighbours(candidate.in_units(self.spreads), k, traced=True)
        trial = Trial(found, fitness.task.assess(found, k, fitness.data))
        return self._trials.put(key, trial, _TRIAL_BYTES * found.distances.size)

    def score(self, candidate: Candidate) -> float:
        """A candidate's held-out score; minus infinity if it is no distance."""
        if (score := self._scores.get(key := candidate.key)) is None:
            try:
                score = self.trial(candidate).assessment.score
            except InvalidDistance:
                score = -math.inf
            score = self._scores.put(key, -math.inf if math.isnan(score) else score, 8)
        return score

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
        check_time = (lambda: None) if is_first else self.check_time
        scores = self.fitness.scores(mean.candidate.in_units(self.spreads), ks, check_time)
        return replace(mean, k=ks[scores.index(max(scores))])

    def tune(self, mean: WeightedMean, steps: int = _STEPS) -> WeightedMean:
        """Take a few steps of a set size, from a distance with a sound k. More would overfit."""
        momentum = np.zeros_like(mean.weights)
        for step in range(steps):
            self.check_time()
            pairs = self.pairs(mean)
            gradient = pairs.gradient()
            # Scaling all of a class's weights is a matter for its scale, which moves more gently.
            shares = mean.weights**mean.exponent
            gradient -= shares * (gradient.sum(axis=1) / shares.sum(axis=1))[:, None]
            gradient /= np.sqrt(np.mean(gradient**2)) or 1
            momentum = (momentum + gradient) / 2 if step else gradient
            weights = mean.weights * np.exp(-_RATE * momentum.clip(-2, 2))
            scales = mean.scales * np.exp(pairs.scale_steps[: len(mean.scales)])
            weights *= (weights > 0).sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)
            mean = replace(mean, weights=weights, scales=scales / scales.max())
        return mean

    def pairs(self, mean: WeightedMean) -> NeighbourPairs:
        """The rows and their neighbours under this distance."""
        k = max(mean.k, 2)  # one neighbour alone gives a noisy slope
        trial = self.trial(replace(mean.candidate, k=k))
        counts = self.fitness.data.counts
        slopes = trial.assessment.slopes(
            counts if self.emphasis is None else counts * self.emphasis
        )
        return NeighbourPairs(self.fitness.index, self.spreads, trial.found, slopes, mean)

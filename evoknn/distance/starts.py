"""Where a search begins: weighted means of the features, tuned and cut to various lengths."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from random import Random
from typing import NamedTuple

import numpy as np

from ..evolution.selection import Score
from ..expression.operators import Operator
from ..views import informative, relevance
from .fitness import GenomeFitness
from .operators import MEAN, RMS, WEIGHT
from .refinement import Candidate, Edits, Refinement
from .tuning import Tuner, WeightedMean

_RANDOM_STARTS = 50
_CUT = 0.75  # of the leaves are kept at each cut
_ROUNDS = 8
# In edits: what tuning a weight again costs, and leaving the Manhattan distance, which is sturdier.
_RETUNING, _OTHER_POWER = 0.25, 2


class _Start(NamedTuple):
    score: Score
    candidate: Candidate
    mean: WeightedMean
    uncut: WeightedMean
    retunings: int


def tuned_starts(
    tuner: Tuner, rng: Random, price: float, per_class: bool | str
) -> Iterator[list[Candidate]]:
    """Yield ever longer lists of starts, the best first, so that a fit can stop at any of them."""
    pset, data, ks = tuner.pset, tuner.fitness.data, tuner.fitness.task.ks
    count = len(data.labels) if per_class and data.labels else 1
    if not start_powers(pset.operators):
        yield random_starts(tuner, count, rng)
        return
    learner = Refinement(pset, ks, per_class)
    learner.n_rows = data.evidence
    objective = GenomeFitness(learner, tuner.fitness, tuner.spreads, ks[0], price)
    starts: list[_Start] = []

    def add(mean: WeightedMean, uncut: WeightedMean, retunings: int) -> list[Candidate]:
        paid = mean.weights[0] if per_class is True else mean.weights
        edits = math.ceil(_RETUNING * retunings * paid.size) + _OTHER_POWER * (mean.power != MEAN)
        candidate = mean.candidate(pset, edits)
        starts.append(_Start(objective(candidate), candidate, mean, uncut, retunings))
        starts.sort(key=lambda start: start.score, reverse=True)
        return [start.candidate for start in starts]

    untuned: list[WeightedMean] = []
    for plain in _untuned(tuner, count):
        mean = tuner.with_best_k(plain, is_first=not untuned)
        untuned.append(mean)
        yield add(mean, mean, 0)
    if WEIGHT not in pset.operators:
        return
    for tuned in map(tuner.tune, untuned):
        yield from (add(cut, tuned, 0) for cut in _cuts(tuned))
    for _ in range(_ROUNDS):  # the leader is tuned again for as long as that pays
        leader = starts[0]
        # A leaf that was cut too early may earn its place once the others are tuned.
        again = [leader.uncut, leader.mean]
        if count > len(weights := leader.mean.weights):
            again.append(replace(leader.mean, weights=weights.repeat(count, axis=0)))
        for tuned in map(tuner.tune, again):
            yield from (add(cut, tuned, leader.retunings + 1) for cut in _cuts(tuned))
        if starts[0] is leader:
            return


def _untuned(tuner: Tuner, count: int) -> Iterator[WeightedMean]:
    """Each power of the features, with indicators and without, weighted evenly and by relevance."""
    pset, data = tuner.pset, tuner.fitness.data
    useful, width = informative(data.X, pset.categorical), data.features.shape[1]
    choices = [useful[useful < width], useful] if useful[0] < width <= useful[-1] else [useful]
    priors = [np.ones(data.X.shape[1])]
    if WEIGHT in pset.operators:
        priors.append(relevance(data.X, pset.categorical, data.strata, data.weights))
    for columns, prior, power in product(choices, priors, start_powers(pset.operators)):
        yield WeightedMean(power, columns, prior[None, columns], np.ones(count))


def _cuts(mean: WeightedMean) -> Iterator[WeightedMean]:
    """Ever fewer of the heaviest leaves: with their weights, and with even ones."""
    count = len(mean.columns)
    while count:
        yield (mean := mean.heaviest(count))
        yield replace(mean, weights=np.ones((1, len(mean.columns))))
        count = math.floor(len(mean.columns) * _CUT)


def start_powers(operators: Sequence[Operator]) -> list[Operator]:
    """The Manhattan and Euclidean means, as far as the user allows; else any other means."""
    means = [operator for operator in operators if operator.variadic]
    return [power for power in means if power in (MEAN, RMS)] or means


def random_starts(tuner: Tuner, count: int, rng: Random) -> list[Candidate]:
    """For operators among which there is no mean. Each has one tree, for all `count` classes."""
    edits, ks = Edits(tuner.pset), tuner.fitness.task.ks
    trees = [edits.grow(rng) for _ in range(_RANDOM_STARTS)]
    return [Candidate((tree,) * count, (1.0,) * count, rng.choice(ks)) for tree in trees]

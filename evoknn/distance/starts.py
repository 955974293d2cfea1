"""Where a search begins: weighted means of the features, tuned and cut to various lengths."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from random import Random

import numpy as np

from ..common import Integers
from ..evolution.selection import Score
from ..expression.operators import Operator
from ..views import relevance
from .evidence import Evidence, favourites_of
from .operators import MEAN, RMS, WEIGHT
from .refinement import Candidate, Edits, Refinement
from .tuning import Tuner, WeightedMean

_RANDOM_STARTS = 50
_TUNED_STARTS = 2
_SHORT, _SHORT_STEPS = 5, 3
_MOST_RETUNINGS = 3
_CUT_ONE_BY_ONE, _CUT_SHARE = 10, 0.25  # a longer mean loses this share of its terms at a time

# Costs, in edits: of each weight that is tuned once more, and of any power but Manhattan's.
_RETUNING_COST, _POWER_COST = 0.25, 2


def tuned_starts(
    tuner: Tuner, rng: Random, price: float, per_class: bool | str, max_size: int | None
) -> Iterator[list[Candidate]]:
    """Yield ever longer lists of starts, the best first, so that a fit can stop at any of them."""
    pset, data = tuner.pset, tuner.fitness.data
    count = len(data.labels) if per_class and data.labels else 1
    if not start_powers(pset.operators):
        yield random_starts(tuner, count, rng)
        return
    learner = Refinement(pset, tuner.fitness.task.ks, per_class)
    learner.n_rows = data.evidence
    objective = Evidence(learner, tuner, price, favourites=favourites_of(tuner.fitness, max_size))
    scored: list[tuple[Score, Candidate]] = []
    for turn, columns in enumerate(_choices_of_columns(objective)):
        for start in _starts(objective, columns, count, max_size, is_first=not turn):
            if max_size is None or objective.size(start.candidate) <= max_size:
                scored.append((objective(start.candidate), start.candidate))
                scored.sort(key=lambda entry: entry[0], reverse=True)
            best_first = [candidate for _, candidate in scored]
            yield best_first or [start.mean.heaviest(max_size or 1).candidate]


@dataclass(frozen=True)
class _Start:
    mean: WeightedMean
    retunings: int = 0

    @cached_property
    def candidate(self) -> Candidate:
        edits = _RETUNING_COST * self.retunings * self.mean.weights.size
        edits += _POWER_COST * (self.mean.power != MEAN)
        return replace(self.mean.candidate, edits=math.ceil(edits))


def _choices_of_columns(objective: Evidence) -> Iterator[Integers]:
    """Any favourites; the features without their indicators; and with them."""
    fitness = objective.tuner.fitness
    useful, width = fitness.informative, fitness.data.features.shape[1]
    if objective.favourites:
        yield np.array(sorted(objective.favourites))
    if useful[0] < width <= useful[-1]:
        yield useful[useful < width]
    yield useful


def _starts(
    objective: Evidence, columns: Integers, count: int, max_size: int | None, is_first: bool
) -> Iterator[_Start]:
    """Plain means; the best of those tuned, for as long as that pays; and then ever shorter."""
    tuner = objective.tuner

    def fitness(start: _Start) -> Score:
        return objective(start.candidate)

    plain: list[_Start] = []
    for mean in _untuned(tuner, columns, count):
        mean = replace(mean, k=plain[0].mean.k) if plain else tuner.with_best_k(mean, is_first)
        plain.append(_Start(mean))
        yield plain[-1]
    if WEIGHT not in tuner.pset.operators:
        return

    tuned: list[_Start] = []
    for start in sorted(plain, key=fitness, reverse=True)[:_TUNED_STARTS]:
        tuned.append(_Start(tuner.tune(start.mean)))
        yield tuned[-1]
    yield (best := _Start(tuner.with_best_k(max(tuned, key=fitness).mean)))
    to_beat = max(map(fitness, [*plain, *tuned, best]))
    for retunings in range(1, _MOST_RETUNINGS + 1):
        yield (again := _Start(tuner.tune(best.mean), retunings))
        if fitness(again) <= to_beat:
            break
        best, to_beat = again, fitness(again)

    mean = best.mean
    while (size := len(mean.terms)) > 1:
        fewer = max(_CUT_ONE_BY_ONE, math.floor(size * (1 - _CUT_SHARE)))
        mean = mean.heaviest(min(fewer, size - 1))
        if max_size and size <= 3 * max_size:  # near the limit, the choice of terms matters most
            mean = tuner.tune(mean, 1)
        if len(mean.terms) == max_size:
            mean = tuner.with_best_k(mean)
        yield _Start(mean, best.retunings)
        yield _Start(replace(mean, weights=np.ones_like(mean.weights)))


def _untuned(tuner: Tuner, columns: Integers, count: int) -> Iterator[WeightedMean]:
    """Each power of the columns, weighted by their relevance and evenly."""
    pset, data = tuner.pset, tuner.fitness.data
    priors = [np.ones(data.X.shape[1])]
    if WEIGHT in pset.operators:
        priors.insert(0, relevance(data.X, pset.categorical, data.strata, data.weights))
    for prior, power in product(priors, start_powers(pset.operators)):
        yield WeightedMean.of_columns(power, pset, columns, prior[columns], count)


def short_means(tuner: Tuner, count: int) -> Iterator[Candidate]:
    """Even and tuned means of a lasso's first few columns, for the short end of the front.

    The heaviest leaves of a long mean were tuned to work with the rest, and often do badly alone.
    """
    if columns := sorted(favourites_of(tuner.fitness, _SHORT) or ()):
        power, even = start_powers(tuner.pset.operators)[0], np.ones(len(columns))
        mean = tuner.with_best_k(WeightedMean.of_columns(power, tuner.pset, columns, even, count))
        yield mean.candidate
        yield tuner.tune(mean, _SHORT_STEPS).candidate


def start_powers(operators: Sequence[Operator]) -> list[Operator]:
    """The Manhattan and Euclidean means, as far as the user allows; else any other means."""
    means = [operator for operator in operators if operator.variadic and not operator.returns]
    return [power for power in means if power in (MEAN, RMS)] or means


def random_starts(tuner: Tuner, count: int, rng: Random) -> list[Candidate]:
    """For operators among which there is no mean. Each has one tree, for all `count` classes."""
    edits, ks = Edits(tuner.pset), tuner.fitness.task.ks
    trees = [edits.grow(rng) for _ in range(_RANDOM_STARTS)]
    return [Candidate((tree,) * count, (1.0,) * count, rng.choice(ks)) for tree in trees]

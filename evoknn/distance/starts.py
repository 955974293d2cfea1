"""Where the default search begins: plain distances, tuned and cut to various lengths."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from random import Random
from typing import NamedTuple

import numpy as np

from ..common import Floats, Integers
from ..evolution.breeding import Score
from ..expression.operators import Operator
from .operators import MEAN, RMS
from .refine import Candidate, Refinement
from .relevance import informative, relevance
from .search import Objective
from .tuning import Plain, Tuner

_RANDOM_STARTS = 50
_CUT = 0.75  # of the leaves are kept at each cut
_ROUNDS = 8
# In edits: what tuning a weight again costs, and leaving the Manhattan distance, which is sturdier.
_RETUNING, _OTHER_POWER = 0.25, 2


def find_starts(
    search: Refinement, tuner: Tuner, X: Floats, y: Integers, width: int, rng: Random
) -> None:
    """Fill the search's `starts`, the best first. X has `width` features, and then flags."""
    count = int(y.max()) + 1 if search.per_class else 1
    if not (powers := plain_powers(search.pset.operators)):
        search.starts = random_starts(search, count, rng)
        return
    columns = informative(X, search.pset.differences.values())
    choices = (
        [columns[columns < width], columns] if columns[0] < width <= columns[-1] else [columns]
    )
    priors = [np.ones(X.shape[1])]
    if search.edits.weighs:
        priors.append(relevance(X, search.pset.differences.values(), y))
    plains = [
        tuner.best_k(Plain(power, columns, prior[None, columns], np.ones(count)))
        for columns, prior, power in product(choices, priors, powers)
    ]
    pool = _Pool(search, tuner)
    for plain in plains:
        pool.add(plain, plain, 0)
    if search.edits.weighs:
        for plain in plains:
            pool.add_cuts(tuner.tune(plain), 0)
        for _ in range(_ROUNDS):  # the leader is tuned again for as long as that pays
            leader = pool.entries[0]
            weights = leader.plain.weights
            apart = replace(leader.plain, weights=weights.repeat(count // len(weights), axis=0))
            # A leaf that was cut too early may earn its place once the others are tuned.
            for plain in leader.uncut, leader.plain, *[apart] * (count > len(weights)):
                pool.add_cuts(tuner.tune(plain), leader.rounds + 1)
            if pool.entries[0] is leader:
                break


class _Entry(NamedTuple):
    score: Score
    candidate: Candidate
    plain: Plain
    uncut: Plain
    rounds: int  # of tuning, after the first


class _Pool:
    """Plain distances, the fittest first."""

    def __init__(self, search: Refinement, tuner: Tuner) -> None:
        self.search, self.objective = search, Objective(search, tuner.fitness, tuner.spreads)
        self.entries: list[_Entry] = []

    def add(self, plain: Plain, uncut: Plain, rounds: int) -> None:
        paid = plain.weights[0] if self.search.per_class is True else plain.weights
        edits = math.ceil(_RETUNING * rounds * paid.size) + _OTHER_POWER * (plain.power != MEAN)
        candidate = Candidate.of(plain, self.search.pset, edits)
        self.entries.append(_Entry(self.objective(candidate), candidate, plain, uncut, rounds))
        self.entries.sort(key=lambda entry: entry.score, reverse=True)
        self.search.starts = [entry.candidate for entry in self.entries]  # Ctrl-C may come next

    def add_cuts(self, uncut: Plain, rounds: int) -> None:
        for cut in _cuts(uncut):
            self.add(cut, uncut, rounds)


def _cuts(plain: Plain) -> Iterator[Plain]:
    """Ever fewer of the heaviest leaves: with their weights, and with even ones."""
    count = len(plain.columns)
    while count:
        yield (plain := plain.heaviest(count))
        yield replace(plain, weights=np.ones((1, len(plain.columns))))
        count = math.floor(len(plain.columns) * _CUT)


def plain_powers(operators: Sequence[Operator]) -> list[Operator]:
    """The Manhattan and Euclidean means, as far as the user allows; else any other means."""
    means = [operator for operator in operators if operator.variadic]
    return [power for power in means if power in (MEAN, RMS)] or means


def random_starts(search: Refinement, count: int, rng: Random) -> list[Candidate]:
    """For operators among which there is no mean to make a plain distance."""
    trees = [search.edits.grow(rng) for _ in range(_RANDOM_STARTS)]
    return [Candidate((tree,) * count, (1.0,) * count, rng.choice(search.ks)) for tree in trees]

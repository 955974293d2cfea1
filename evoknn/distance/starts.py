"""Where the default search begins: plain distances, tuned and cut to various lengths."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from random import Random
from typing import NamedTuple

import numpy as np

from .._common import Floats, Integers
from ..evolution.breeding import Score
from ..expression.operators import Operator
from .operators import MEAN, RMS
from .primitive_set import DistanceSet
from .refine import Candidate, Refinement
from .relevance import relevance
from .search import Objective
from .tuning import Plain, Tuner

_RANDOM_STARTS = 50
_CUT = 0.75  # of the leaves are kept at each cut
_ROUNDS = 8
# In edits: what tuning a weight again costs, and leaving the Manhattan distance, which is sturdier.
_RETUNING, _OTHER_POWER = 0.25, 2


def tree_starts(
    search: Refinement, tuner: Tuner, X: Floats, y: Integers, width: int, count: int, rng: Random
) -> list[Candidate]:
    """Candidates with `count` scales, the best first. X has `width` features, and then flags."""
    if not (powers := plain_powers(search.pset.operators)):
        return random_starts(search, count, rng)
    columns = varying(X)
    choices = [columns[columns < width], columns] if columns[-1] >= width else [columns]
    priors = [np.ones(X.shape[1])]
    if search.edits.weighs:
        priors.append(relevance(X, search.pset.differences.values(), y))
    plains = [
        tuner.best_k(Plain(power, columns, prior[None, columns], np.ones(count)))
        for columns, prior, power in product(choices, priors, powers)
    ]
    pool = _Pool(Objective(search, tuner.fitness, tuner.spreads), search.pset)
    pool.add(plains, 0)
    if search.edits.weighs:
        pool.add((cut for plain in plains for cut in _cuts(tuner.tune(plain))), 0)
        for _ in range(_ROUNDS):  # the leader is tuned again for as long as that pays
            leader = pool.entries[0]
            weights = leader.plain.weights
            apart = np.repeat(weights, count // len(weights), axis=0)
            for tried in [weights] if len(apart) == len(weights) else [weights, apart]:
                tuned = tuner.tune(replace(leader.plain, weights=tried))
                paid = tried[0] if search.split_rate == 1 else tried
                pool.add(_cuts(tuned), leader.edits + math.ceil(_RETUNING * paid.size))
            if pool.entries[0] is leader:
                break
    return [entry.candidate for entry in pool.entries]


class _Entry(NamedTuple):
    score: Score
    candidate: Candidate
    plain: Plain
    edits: int  # for tuning alone


class _Pool:
    """Plain distances, the fittest first."""

    def __init__(self, objective: Objective[Candidate], pset: DistanceSet) -> None:
        self.objective, self.pset = objective, pset
        self.entries: list[_Entry] = []

    def add(self, plains: Iterable[Plain], edits: int) -> None:
        for plain in plains:
            candidate = Candidate.of(plain, self.pset, edits + _OTHER_POWER * (plain.power != MEAN))
            self.entries.append(_Entry(self.objective(candidate), candidate, plain, edits))
        self.entries.sort(key=lambda entry: entry.score, reverse=True)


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


def varying(X: Floats) -> Integers:
    """The columns that have two values, be one of them NaN; or else the first."""
    columns = np.flatnonzero(((X[0] != X) & ~(np.isnan(X) & np.isnan(X[0]))).any(axis=0))
    return columns if columns.size else np.arange(1)


def random_starts(search: Refinement, count: int, rng: Random) -> list[Candidate]:
    """For operators among which there is no mean to make a plain distance."""
    trees = [search.edits.grow(rng) for _ in range(_RANDOM_STARTS)]
    return [Candidate((tree,) * count, (1.0,) * count, rng.choice(search.ks)) for tree in trees]

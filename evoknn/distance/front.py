"""The best formulas of each size: those that a search met, and cuts of its winner."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from ..evolution.budget import Budget
from ..evolution.selection import Score
from ..expression.features import columns_of
from ..expression.trees import Tree, identity
from ..json_values import read_value, write_value
from .algebra import leaf_weights, simplify, size_of, without
from .fitness import Fitness
from .operators import deviation
from .primitive_set import DistanceSet
from .scaling import Spreads

Trees: TypeAlias = list[Tree]

_MOST_TRIED = 16  # features, up to which dropping each is tried
_CUT_SHARE = 0.1  # of the features go at a time, so that wide formulas stay quick


class Entry(NamedTuple):
    size: int
    score: float
    k: int
    trees: Trees

    def to_json(self, pset: DistanceSet) -> dict[str, Any]:
        score, formulas = write_value(self.score), list(map(pset.format, self.trees))
        return {"size": self.size, "score": score, "k": int(self.k), "formulas": formulas}

    @classmethod
    def from_json(cls, saved: Any, pset: DistanceSet) -> Self:
        trees = pset.parse_each(saved["formulas"])
        return cls(saved["size"], read_value(saved["score"]), saved["k"], trees)


def front_of(
    met: Iterable[tuple[Any, Score]], winner: tuple[Any, Score], objective: Any
) -> list[Entry]:
    """The fittest genome of each size that the default search has scored, the winner among them."""
    in_order = [*sorted(met, key=lambda entry: entry[1]), winner]
    best = {objective.size(genome): (genome, score) for genome, score in in_order}
    return [
        Entry(size, score[-1], objective.k(genome), objective.trees(genome))
        for size, (genome, score) in sorted(best.items())
        if score[0] > -math.inf
    ]


def find_front(
    fitness: Fitness, winner: Trees, k: int, others: Iterable[Trees], budget: Budget
) -> list[Entry]:
    """Score the `winner` at its `k`; and as time allows, its cuts and `others` at their best."""

    def score(trees: Trees, ks: Sequence[int]) -> Entry:
        scores = fitness.scores(trees, ks)
        return Entry(size_of(trees), max(scores), ks[scores.index(max(scores))], trees)

    own, best, seen = score(winner, [k]), dict[int, Entry](), set()
    ks = fitness.task.ks if budget.seconds_left else [k]
    budget.allow_overtime()
    with budget.interruptible():
        for trees in budget.steps(
            chain(others, _cuts(winner, k, fitness, budget)), "shortening", "formula"
        ):
            if (key := tuple(map(identity, trees))) not in seen and size_of(trees) != own.size:
                seen.add(key)
                entry = score(trees, ks)
                if entry.score > (best[entry.size].score if entry.size in best else -math.inf):
                    best[entry.size] = entry
    return sorted([own, *best.values()], key=lambda entry: entry.size)


def _cuts(trees: Trees, k: int, fitness: Fitness, budget: Budget) -> Iterator[Trees]:
    """Drop the features that are missed least, until each class has one left."""
    spreads = Spreads.measure(fitness.data, fitness.index.pset, deviation)

    def score_without(column: int) -> float:
        budget.check_time()
        return fitness.scores(_cut(trees, column), [k])[0]

    while columns := _columns(trees):
        if len(columns) > _MOST_TRIED:  # in a wide formula, the lightest leaves simply go
            weights = np.zeros(fitness.data.X.shape[1])
            for leaf, weight in chain.from_iterable(map(leaf_weights, trees)):
                own = list(columns_of(leaf))
                weights[own] = np.maximum(weights[own], weight * spreads.of(leaf))
            order = sorted(columns, key=weights.__getitem__)
        else:
            order = sorted(columns, key=score_without, reverse=True)
        count = max(1, len(columns) // 3)
        step = math.ceil(len(columns) * _CUT_SHARE)
        for first in range(0, count, step):
            trees = _cut(trees, *order[first : min(first + step, count)])
            yield trees
        if _columns(trees) == columns:
            return


def _columns(trees: Trees) -> list[int]:
    """Those that some tree could do without."""
    used = map(columns_of, trees)
    return sorted({column for columns in used if len(columns) > 1 for column in columns})


def _cut(trees: Trees, *columns: int) -> Trees:
    cut = (without(tree, *columns) for tree in trees)
    return [
        Tree(simplify(new, weights=False)) if new else old
        for new, old in zip(cut, trees, strict=True)
    ]

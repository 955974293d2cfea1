"""The best formulas of each size: those that a search met, and cuts of its winner."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ..expression.nodes import Variable
from ..expression.trees import Nodes, Tree, identity
from .criterion import Fitness
from .search import Trees
from .simplify import count_leaves, simplify, without
from .weights import unweighted

_CUT_SHARE = 0.1  # of the features go at a time, so that wide formulas stay quick


class Entry(NamedTuple):
    size: int
    score: float
    k: int
    trees: Trees


def size_of(trees: Sequence[Nodes]) -> int:
    """The number of leaves. Classes whose trees differ only by a factor share theirs."""
    return sum({identity(unweighted(t)[1]): count_leaves(t) for t in trees}.values())


class ScoredFront(NamedTuple):
    """As a model file holds it."""

    entries: list[Entry]


@dataclass
class Front:
    """When first asked, scores the `winner` with its `k`, and the rest with the best of `ks`."""

    fitness: Fitness
    ks: Sequence[int]
    winner: Trees
    k: int
    others: Sequence[Trees]

    @cached_property
    def entries(self) -> list[Entry]:
        best: dict[int, Entry] = {}
        for trees in *self._cuts(self.winner), *self.others:
            scores = self.fitness._scores(trees, self.ks)
            entry = Entry(size_of(trees), max(scores), self.ks[scores.index(max(scores))], trees)
            if entry.score > (best[entry.size].score if entry.size in best else -math.inf):
                best[entry.size] = entry
        own = size_of(self.winner)  # it holds its place, so that the model is one of the rows
        best[own] = Entry(own, self.fitness._scores(self.winner, [self.k])[0], self.k, self.winner)
        return [best[size] for size in sorted(best)]

    def _cuts(self, trees: Trees) -> Iterator[Trees]:
        """Drop the features that are missed least, until each class has one left."""
        for _ in range(len(_columns(trees))):
            if not (columns := _columns(trees)):
                return
            scores = {c: max(self.fitness._scores(_cut(trees, c), self.ks)) for c in columns}
            order = sorted(columns, key=lambda column: -scores[column])
            step = math.ceil(len(columns) * _CUT_SHARE)
            for place, column in enumerate(order[: max(1, len(columns) // 3)], start=1):
                trees = _cut(trees, column)
                if place % step == 0:
                    yield trees


def _columns(trees: Trees) -> list[int]:
    """Those that some tree could do without."""
    used = ({node.index for node in tree if isinstance(node, Variable)} for tree in trees)
    return sorted({column for columns in used if len(columns) > 1 for column in columns})


def _cut(trees: Trees, column: int) -> Trees:
    cut = (without(tree, column) for tree in trees)
    return [
        Tree(simplify(new, weights=False)) if new else old
        for new, old in zip(cut, trees, strict=True)
    ]

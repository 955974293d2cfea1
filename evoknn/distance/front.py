"""The best formulas of each size: those that a search met, and cuts of its winner."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeAlias

from ..expression.nodes import Variable
from ..expression.trees import Tree
from ..json_values import read_value, write_value
from .algebra import simplify, size_of, without
from .fitness import Fitness
from .primitive_set import DistanceSet

Trees: TypeAlias = list[Tree]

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


@dataclass
class Front:
    """When first read, scores the `winner` with its `k`, and the rest with their best."""

    fitness: Fitness
    winner: Trees
    k: int
    others: Sequence[Trees]

    def __iter__(self) -> Iterator[Entry]:
        return iter(self._entries)

    @cached_property
    def _entries(self) -> list[Entry]:
        best: dict[int, Entry] = {}
        for trees in *self._cuts(self.winner), *self.others:
            entry = self._score(trees, self.fitness.task.ks)
            if entry.score > (best[entry.size].score if entry.size in best else -math.inf):
                best[entry.size] = entry
        own = self._score(self.winner, [self.k])
        best[own.size] = own  # it holds its place, so that the model is one of the rows
        return [best[size] for size in sorted(best)]

    def _score(self, trees: Trees, ks: Sequence[int]) -> Entry:
        scores = self.fitness.scores(trees, ks)
        return Entry(size_of(trees), max(scores), ks[scores.index(max(scores))], trees)

    def _cuts(self, trees: Trees) -> Iterator[Trees]:
        """Drop the features that are missed least, until each class has one left."""
        for _ in range(len(_columns(trees))):
            if not (columns := _columns(trees)):
                return
            scores = {c: self._score(_cut(trees, c), self.fitness.task.ks).score for c in columns}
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

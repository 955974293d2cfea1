"""Trees and a rule applied to stored rows: to those rows out of fold, and to new ones."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..common import Floats, Integers, check_choice
from ..expression.trees import Nodes
from ..folds import count_neighbours
from ..parallel.process_map import in_blocks
from .cache import ArrayCache
from .criterion import Slopes
from .engines import answer, matrix
from .neighbours import Neighbourhood
from .pairs import Rows, block_size
from .rules import RULES, Decision, KMean
from .scan import Scan
from .weights import averaged

_BETA_ROWS = 4000  # enough to choose one number
_ODDS_STEP, _FLAT = 0.1, 0.01  # the most that a step moves a class's log odds; a slope worth half


class OutOfFold:
    """Decides stored rows from those that share none of their labels in `apart`.

    It decides every row, or at `most` that many, evenly spaced in each class; `y` is their classes.
    """

    def __init__(
        self,
        neighbourhood: Neighbourhood,
        rule: str,
        apart: list[Integers],
        most: int | None = None,
    ) -> None:
        check_choice("rule", rule, RULES)
        self.neighbourhood, self.rule = neighbourhood, RULES[rule]
        counts, order = count_neighbours(neighbourhood.y, apart), neighbourhood.order
        if not counts.any(axis=0).all():
            raise ValueError("cv and groups leave a row with no neighbours.")
        labels = np.array(apart).take(order, axis=1)
        self.queries = self.references = replace(neighbourhood.rows, labels=labels)
        if most is not None and most < len(order):
            places = np.arange(most) * len(order) // most
            self.queries, order = self.references.take(places), order[places]
        self.restore = np.argsort(order)
        self.y, self.counts = neighbourhood.y[np.sort(order)], counts[:, np.sort(order)]

    def at(self, k: int) -> Self:
        other = copy(self)
        other.neighbourhood = copy(self.neighbourhood)
        other.neighbourhood.k = min(k, len(self.references))
        return other

    def nearest(
        self,
        trees: Nodes | Sequence[Nodes],
        cache: ArrayCache | None = None,
        allow_single: bool = False,
    ) -> list[Floats]:
        rows = self.queries, self.references
        found = self.neighbourhood.nearest(trees, *rows, cache, allow_single)
        return [part.take(self.restore, axis=1) for part in found]

    def decide(
        self,
        trees: Nodes | Sequence[Nodes],
        cache: ArrayCache | None = None,
        allow_single: bool = False,
    ) -> Decision:
        return self.rule(self.nearest(trees, cache, allow_single), self.counts)

    def slopes(self, trees: Sequence[Nodes], scales: Floats, emphasis: Floats) -> Slopes:
        """Those of the k-Mean rule's Brier score, whichever the rule: a vote has none."""
        stored, rows = self.neighbourhood, self.references
        spans = [stored.edges] if len(trees) == 1 else list(map(np.array, pairwise(stored.edges)))
        scans = (
            Scan(t, rows, rows, e, stored.k, traced=True) for t, e in zip(trees, spans, strict=True)
        )
        found = [answer(scan, stored.engine, allow_single=True) for scan in scans]
        distances, places = map(np.concatenate, zip(*found, strict=True))
        distances, y = distances.astype(float), self.y[stored.order]
        decision = KMean(list(scales[:, None, None] * distances), self.counts[:, stored.order])
        beta = decision.fit_beta(y)
        by_class = decision.slopes(y, beta) * (emphasis / emphasis.sum())[stored.order]
        real = np.where(decision.real, distances, 0)
        totals = real.sum(axis=1, keepdims=True)
        shares = np.divide(real, totals, out=np.zeros_like(real), where=totals > 0)
        scale_slopes = by_class.sum(axis=1)
        steps = -_ODDS_STEP / beta * scale_slopes / (np.abs(scale_slopes).max() + _FLAT)
        return Slopes(rows, distances, places, by_class[:, None] * shares, steps)


class NeighbourModel:
    """A fitted classifier. Unless given, `beta` is fitted by leaving out each of the `units`."""

    def __init__(
        self,
        neighbourhood: Neighbourhood,
        trees: Sequence[Nodes],
        rule: str,
        units: Integers,
        beta: float | None = None,
    ) -> None:
        held_out = OutOfFold(neighbourhood, rule, [units], _BETA_ROWS)
        self.neighbourhood, self.rule, self.units = neighbourhood, held_out.rule, units
        self.trees = neighbourhood.for_each_class(trees)
        if beta is None:
            beta = held_out.decide(trees).fit_beta(held_out.y) if rule == "mean" else 1.0
        self.beta = beta

    def predict(
        self, X: ArrayLike, n_jobs: int | None = None, stand_for: Integers | None = None
    ) -> Floats:
        """Probabilities. Rows that `stand_for` stored ones do not see those, nor their groups."""
        stored = self.neighbourhood
        queries, references = Rows.of(X, stored.pset.differences, stored.rows.gaps), stored.rows
        counts = np.broadcast_to(stored.sizes[:, None], (len(stored.sizes), len(queries)))
        if stand_for is not None:
            queries = replace(queries, labels=self.units[None, stand_for])
            references = replace(references, labels=self.units[None, stored.order])
            counts = count_neighbours(stored.y, [self.units])[:, stand_for]

        def predict(block: Integers) -> Floats:
            found = stored.nearest(self.trees, queries.take(block), references)
            return self.rule(found, counts[:, block]).proba(self.beta)

        return np.concatenate(in_blocks(predict, len(queries), block_size(references), n_jobs))

    def distances(self, A: ArrayLike, B: ArrayLike, code: int | None) -> Floats:
        """By the tree of the class with this `code`, or else the mean over the classes."""
        stored = self.neighbourhood
        tree = averaged(self.trees) if code is None else self.trees[code]
        tables = (Rows.of(table, stored.pset.differences, stored.rows.gaps) for table in (A, B))
        return matrix(tree, next(tables), next(tables), stored.engine)

"""Evolve the leaves that compare signals and vectors.

No gradient leads from one such leaf to another, so they are bred. A few dozen rows are often all
told apart by the first that is tried, and then the objective has no more to say. So they are chosen
by a quick score that goes on improving: a kernel's squared error on held-out rows.
"""

import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from itertools import islice
from random import Random

import numpy as np
from scipy.special import expit

from .. import settings
from ..common import Floats, Integers
from ..distance.arrays import ArrayLeaf
from ..distance.leaves import Leaf, column_of
from ..distance.metric import Metric
from ..distance.operators import MEAN
from ..distance.partners import PartnerIndex
from ..distance.rules.kernel import similarity
from ..distance.rules.match import Line
from ..distance.rules.matrix import both_ways
from ..distance.rules.ridge import Ridge
from ..distance.scaling import in_units
from ..distance.scan import InvalidDistance
from ..expression.trees import Nodes, identity, over
from ..json_values import integers
from .leaf_ideas import LeafIdeas
from .objective import Objective

_ROUNDING = 1e-12  # arrays that differ by less than this share of their size differ only by that


def first_leaves(objective: Objective, rng: Random) -> tuple[list[Nodes], Integers]:
    """Leaves for the signals and vectors, and those of the other columns that they plainly need.

    Leaves that were chosen beside a useless column make it look useful. So they are chosen again,
    beside only the needed ones.
    """
    if not (pset := objective.pset).arrays:
        return [], objective.informative
    pool, columns = LeafPool.of(objective, rng), objective.informative
    others: list[Nodes] = [[pset.variables[c]] for c in columns if c not in pset.arrays]
    leaves = pool.chosen_beside(others)
    needed = pool.needed(others, leaves) if leaves else others
    leaves = leaves if needed == others else pool.chosen_beside(needed)
    return leaves, integers(list(map(column_of, needed)))


class LeafPool:
    """The leaves tried so far, with their distances on a sample of the rows.

    Each is in units of its mean. Beside `others`, which are a formula's other terms, the leaves
    together count as much as those do.
    """

    def __init__(self, objective: Objective, rng: Random) -> None:
        index, sample = objective.index, objective.data.sample(settings.BLOCK_ROWS, rng)
        self.objective, self.ideas = objective, LeafIdeas(objective.pset, rng)
        self.data, self.rows = index.data.take(sample), index.references.take(index.places[sample])
        self.leaves: dict[Hashable, Nodes] = {}
        self.distances: dict[Hashable, Floats] = {}  # of those that tell some rows apart
        self._add(
            self.ideas.first([c for c in objective.pset.arrays if c in objective.informative])
        )

    @staticmethod
    def of(objective: Objective, rng: Random) -> "LeafPool":
        return (LeafPool if objective.data.partners is None else _PoolOfPairs)(objective, rng)

    def has_room(self, leaves: Sequence[Nodes]) -> bool:
        """Several signals have more leaves than one has, but fewer for each."""
        read = [column for column in map(column_of, leaves) if column in self.data.signals]
        return len(read) < round(settings.SIGNAL_LEAVES * math.sqrt(len(set(read)) or 1))

    def chosen_beside(self, others: Sequence[Nodes]) -> list[Nodes]:
        """As many leaves as there is room for, each the best beside those before it."""
        leaves: list[Nodes] = []
        while len(leaves) < (self.objective.max_size or math.inf) and self.has_room(leaves):
            if (leaf := self.best_beside(leaves, others)) is None:
                break
            leaves.append(leaf)
        return leaves

    def best_beside(
        self, leaves: Sequence[Nodes], others: Sequence[Nodes], known: Sequence[Nodes] = ()
    ) -> Nodes | None:
        """The best leaf to join these, from the pool or newly bred. It is none of those `known`."""
        taken, uses = set(map(identity, [*leaves, *known])), Counter(map(column_of, leaves))
        if not (candidates := self._candidates(taken, uses)):
            return None
        chosen, rest = self._add(leaves), self._distances_by(others)
        present = chosen or [self.distances[key] for key in candidates]
        slopes, total = self._slopes(np.asarray(sum(present)) / len(present), rest), sum(chosen)
        losses: dict[Hashable, float] = {}

        def score_steepest() -> None:
            keys = self._candidates(taken | losses.keys(), uses)
            keys.sort(key=lambda key: float(np.vdot(self.distances[key], slopes)))
            for is_new in False, True:  # a column that no leaf reads yet must pay for itself
                own = [key for key in keys if (column_of(self.leaves[key]) not in uses) == is_new]
                new = (k for k in own if not any(_are_alike(self.distances[k], c) for c in chosen))
                for key in islice(new, settings.SCORED_LEAVES):
                    loss = self._loss((total + self.distances[key]) / (len(chosen) + 1), rest)
                    losses[key] = loss + settings.LEAF_OPTIMISM * is_new

        score_steepest()
        self._add(self.ideas.children([self.leaves[key] for key in losses], settings.BRED_LEAVES))
        score_steepest()
        best = min(losses, key=losses.__getitem__, default=None)
        return None if best is None else self._shortened(self.leaves[best], taken)

    def needed(self, others: Sequence[Nodes], leaves: Sequence[Nodes]) -> list[Nodes]:
        """Those of the `others` without which the loss rises by more than choosing can flatter."""
        own, rest = np.mean(self._add(leaves), axis=0), self._distances_by(others)
        most = self._loss(own, rest) + settings.LEAF_OPTIMISM

        def is_needed(term: Nodes) -> bool:
            self.objective.check_time()
            left = np.maximum(rest - self._distances_by([term]) / len(others), 0) * (
                len(others) > 1
            )
            return self._loss(own, left) > most

        return list(filter(is_needed, others))

    def _candidates(self, taken: Collection[Hashable], uses: Counter[int]) -> list[Hashable]:
        """A vector is one leaf, and a signal several."""
        signals = self.data.signals
        full = {c for c, n in uses.items() if c not in signals or n >= settings.SIGNAL_LEAVES}
        free = (key for key in self.distances if key not in taken)
        return [key for key in free if column_of(self.leaves[key]) not in full]

    def _shortened(self, leaf: Nodes, taken: Collection[Hashable]) -> Nodes:
        """The leaf without any step that hardly changes its distances."""
        for shorter in self.ideas.shorter(leaf):
            both = [] if identity(shorter) in taken else self._add([leaf, shorter])
            if len(both) == 2 and _are_alike(*both):
                return self._shortened(shorter, taken)
        return leaf

    # Distances

    def _add(self, leaves: Iterable[Nodes]) -> list[Floats]:
        """Put leaves in the pool, and give the distances of those that tell some rows apart."""
        found = {identity(leaf): leaf for leaf in leaves}
        for key, leaf in found.items():
            if key not in self.leaves:
                self.objective.check_time()
                self.leaves[key] = leaf
                if (distances := _in_means(self._measured(leaf))) is not None:
                    self.distances[key] = distances
        return [self.distances[key] for key in found if key in self.distances]

    def _measured(self, leaf: Nodes) -> Floats:
        codes = self.rows.columns[column_of(leaf)]
        kind = self.objective.pset.kind_of(leaf).among(codes)
        assert isinstance(kind, ArrayLeaf)
        seen = kind.seen(np.unique(codes))
        if (np.abs(seen - seen[0]) <= _ROUNDING * np.abs(seen[0]).max()).all():
            return np.zeros(())
        distances = self._compared(leaf, kind, codes)
        # After some steps a measure may be out of its domain, but not on the signal itself.
        if len(kind.steps) == 1 and not distances.min() >= 0:
            raise InvalidDistance.of(leaf)
        return distances

    def _compared(self, leaf: Nodes, kind: Leaf, codes: Floats) -> Floats:
        if np.isnan(codes).any():
            kind = kind.with_missing(kind.missing_gap(codes, self.data.counts))
        return kind.between(codes[:, None], codes)

    def _distances_by(self, terms: Sequence[Nodes]) -> Floats:
        if not terms:
            return np.zeros(())
        return self._by_tree(in_units(over(MEAN, terms), self.objective.spreads))

    def _by_tree(self, tree: Nodes) -> Floats:
        return both_ways(Metric(self.objective.index, [tree]), self.rows, self.rows)

    # The score

    def _fit(self, by_leaves: Floats, by_others: Floats) -> tuple[Ridge, Floats, Floats]:
        """A kernel's fit, its similarities, and its misses of the held-out rows."""
        kernel, data = similarity(_together(by_leaves, by_others), settings.LEAF_WIDTH), self.data
        fit = Ridge(kernel.astype(float), data, settings.LEAF_RIDGE)
        return fit, kernel, (fit.held_out - data.outputs) / data.deviation

    def _loss(self, by_leaves: Floats, by_others: Floats) -> float:
        """In nats, if the misses are normal. Classes' outputs are far from independent."""
        error = self.data.loss_weights @ (self._fit(by_leaves, by_others)[2] ** 2).sum(axis=1)
        outputs = math.sqrt(max(self.data.n_outputs - 1, 1))
        return outputs * self.data.effective_size / 2 * math.log(error + 1e-300)

    def _slopes(self, by_leaves: Floats, by_others: Floats) -> Floats:
        """Those of the squared error in each pair's distance, up to a factor."""
        fit, kernel, misses = self._fit(by_leaves, by_others)
        by_kernel = fit.gradient(self.data.loss_weights[:, None] * misses / self.data.deviation)[0]
        return np.asarray(-by_kernel * kernel, np.float32)


class _PoolOfPairs(LeafPool):
    """Distances are by labelled pair, and the score is a logistic regression's loss."""

    def _compared(self, leaf: Nodes, kind: Leaf, codes: Floats) -> Floats:
        return self._by_tree(leaf)

    def _by_tree(self, tree: Nodes) -> Floats:
        index = self.objective.index
        assert isinstance(index, PartnerIndex)
        return index.pairs.differences(tree, None)

    def _odds(self, by_leaves: Floats, by_others: Floats) -> Floats:
        distances = _together(by_leaves, by_others).astype(float)
        return Line.fit(distances, self.objective.data)(distances)

    def _loss(self, by_leaves: Floats, by_others: Floats) -> float:
        odds, data = self._odds(by_leaves, by_others), self.objective.data
        return float(data.loss_weights @ (np.logaddexp(0, odds) - data.y * odds))

    def _slopes(self, by_leaves: Floats, by_others: Floats) -> Floats:
        data = self.objective.data
        return np.asarray(data.loss_weights * (data.y - expit(self._odds(by_leaves, by_others))))


def _together(by_leaves: Floats, by_others: Floats) -> Floats:
    return by_leaves if (rest := _in_means(by_others)) is None else (by_leaves + rest) / 2


def _are_alike(first: Floats, second: Floats) -> bool:
    return bool(np.abs(first - second).mean() < settings.LEAST_CHANGE)


def _in_means(distances: Floats) -> Floats | None:
    """None for what is no distance, or tells no rows apart."""
    mean = distances.mean()
    if not (0 < mean < np.inf and distances.min() >= 0):
        return None
    return np.asarray(distances / mean, np.float32)

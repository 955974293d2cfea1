"""The default learner: start from a plain distance, and improve it by small edits."""

from random import Random

import numpy as np

from .._common import Floats
from ..evolution.breeding import Score, Tournament
from ..expression.nodes import Constant
from ..expression.trees import Tree, graft, over, subtree
from ..expression.variation import TreeVariation
from .operators import MEAN, RMS, WEIGHT, WEIGHTS, Distance
from .primitive_set import DistanceSet
from .search import Trees, TreeSearch
from .units import is_weight, weighted

_REWEIGHT_RATE = 0.6


class Refinement(TreeSearch):
    """`count` trees that begin as the Manhattan or Euclidean distance over X's varying columns.

    There is no crossover: between trees so alike, it would only exchange one feature for another.
    """

    select = Tournament(8)

    def __init__(self, pset: DistanceSet, count: int, X: Floats) -> None:
        self.pset, self.count = pset, count
        varying = np.flatnonzero(np.ptp(X, axis=0))
        self.leaves = [[pset.variables[index]] for index in varying] or [[pset.variables[0]]]
        width = len(pset.features)
        self.variation = TreeVariation(
            pset, max_operators=2 * width + 8, max_depth=6, max_children=max(4, width)
        )
        self.vary = self._mutate_all

    def start(self, size: int, rng: Random) -> list[Trees]:
        available = [operator for operator in self.pset.operators if operator.variadic]
        powers = [power for power in available if power in (MEAN, RMS)] or available
        if not powers:
            return [[self.variation.grow(rng)] * self.count for _ in range(size)]
        plain = [[over(power, self.leaves)] * self.count for power in powers[:size]]
        return plain + self._mutate_all(rng.choices(plain, k=size - len(plain)), rng)

    def tie_break(self, genome: Trees) -> Score:
        return (-sum(map(len, genome)),)

    def _mutate_all(self, parents: list[Trees], rng: Random) -> list[Trees]:
        children = [list(parent) for parent in parents]
        for trees in children:
            code = rng.randrange(self.count)
            reweight = WEIGHT in self.pset.operators and rng.random() < _REWEIGHT_RATE
            trees[code] = (self._reweight if reweight else self.variation.mutate)(trees[code], rng)
        return children

    def _reweight(self, tree: Tree, rng: Random) -> Tree:
        """Rescale one to three subtrees."""
        for _ in range(rng.randint(1, 3)):
            places = [
                index
                for index, node in enumerate(tree)
                if node.ret is Distance
                and (index > 0 or self.count > 1)  # a shared tree's own scale changes nothing
                and not (index >= 2 and is_weight(tree[index - 2]))
            ]
            if not places:
                break
            index = rng.choice(places)
            if is_weight(tree[index]) and isinstance(tree[index + 1], Constant):
                child = graft(tree, index + 1, [WEIGHTS.nudge(tree[index + 1].value, rng)])
            else:
                weight = WEIGHTS.nudge(1, rng).value
                child = graft(tree, index, weighted(weight, subtree(tree, index)))
            if self.variation.allows(child):
                tree = child
        return tree

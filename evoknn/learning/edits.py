"""Small random edits, to a tree that is good already or to a feature in it."""

import math
from random import Random

from ..distance.algebra import is_weight, simplify, unweighted
from ..distance.operators import POWER_MEANS, WEIGHT, Distance
from ..distance.primitive_set import DistanceSet
from ..expression.arrays import reads_arrays
from ..expression.features import Feature, columns_of, is_leaf, pieces
from ..expression.nodes import Constant
from ..expression.trees import Nodes, Tree, branches, graft, subtree
from ..expression.variation import TreeVariation

_NEAR = 0.15  # the share by which a constant may move to become a round number


class Edits(TreeVariation):
    """Each edit leaves a tree simplified, and with no weight on its root."""

    def __init__(self, pset: DistanceSet) -> None:
        width = len(pset.features)
        super().__init__(pset, max_operators=2 * width + 8, max_depth=6, max_children=width + 4)
        self.has_weights = WEIGHT in pset.operators
        self.own = [
            o
            for o in pset.operators
            if o not in (*POWER_MEANS, WEIGHT) and o.returns is not Feature and not reads_arrays(o)
        ]

    def edit(self, tree: Tree, rng: Random) -> Tree:
        change = rng.choice([self._apply_own, self.mutate]) if self.own else self.mutate
        child = Tree(unweighted(simplify(change(tree, rng), weights=self.has_weights))[1])
        is_sound = self.allows(child) and all(map(columns_of, filter(is_leaf, pieces(child))))
        return child if is_sound else tree

    def _apply_own(self, tree: Tree, rng: Random) -> Tree:
        """Put a user's operator over the whole tree, over a part, or over a new leaf.

        Among all operators and all edits, it would seldom be tried in the right place.
        """
        places = _terms(tree)
        if places and rng.random() < 1 / 3:
            leaf = [self.random_leaf(Distance, rng)]
            term = self.enclose([leaf], rng, self.own) or leaf
            return Tree(self.enclose([tree[:], term], rng) or tree)
        index = rng.choice([0, rng.choice(places or [0])])
        part = subtree(tree, index)
        return graft(tree, index, self.enclose([part], rng, self.own) or part)


def _terms(tree: Tree) -> list[int]:
    """Where each subtree starts, with its weight if it has one; but not the root."""
    return [
        index
        for index, node in enumerate(tree)
        if index > 0 and node.ret is Distance and not (index >= 2 and is_weight(tree[index - 2]))
    ]


def snapped(feature: Nodes) -> Nodes:
    """The feature with each constant that is near a whole or a half number made that number."""

    def snap(node: Constant) -> Constant:
        near = round(2 * node.value) / 2
        return node.span.node(near) if math.isclose(node.value, near, rel_tol=_NEAR) else node

    return [snap(node) if isinstance(node, Constant) else node for node in feature]


def edited_feature(feature: Nodes, rng: Random) -> Tree:
    """The feature with a constant nudged or rounded, or with a branch in its operator's place."""
    constants = [index for index, node in enumerate(feature) if isinstance(node, Constant)]
    if constants and rng.random() < 0.5:
        node = feature[index := rng.choice(constants)]
        nudged = node.value * rng.lognormvariate(0, rng.choice([0.05, 0.15, 0.4]))
        value = float(f"{nudged:.2g}" if rng.random() < 0.6 else f"{node.value:.1g}")
        return graft(feature, index, [node.span.node(value)])
    if not (calls := [index for index, node in enumerate(feature) if node.arity]):
        return Tree(feature)
    parts = branches(feature, index := rng.choice(calls))
    return graft(feature, index, rng.choice([part for part in parts if columns_of(part)] or parts))

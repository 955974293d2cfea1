"""Small edits to a distance tree that is good already."""

from random import Random

from ..expression.nodes import Constant
from ..expression.trees import Tree, graft, subtree
from ..expression.variation import TreeVariation
from .operators import POWER_MEANS, WEIGHT, WEIGHTS, Distance
from .primitive_set import DistanceSet
from .simplify import simplify
from .weights import is_weight, unweighted, weighted

_REWEIGHT_RATE = 0.4
_OWN_RATE = 0.5  # of the other edits, where the user has given operators of their own


class Edits(TreeVariation):
    """Each edit leaves a tree simplified, and with no weight on its root."""

    def __init__(self, pset: DistanceSet) -> None:
        width = len(pset.features)
        super().__init__(pset, max_operators=2 * width + 8, max_depth=6, max_children=width + 4)
        self.weighs = WEIGHT in pset.operators
        self.own = [o for o in pset.operators if o not in (*POWER_MEANS, WEIGHT)]

    def edit(self, tree: Tree, rng: Random) -> Tree:
        if self.weighs and rng.random() < _REWEIGHT_RATE:
            return self._reweight(tree, rng)
        change = self._apply_own if self.own and rng.random() < _OWN_RATE else self.mutate
        child = Tree(unweighted(simplify(change(tree, rng), weights=self.weighs))[1])
        return child if self.allows(child) else tree

    def _reweight(self, tree: Tree, rng: Random) -> Tree:
        """Rescale one to three subtrees."""
        for _ in range(rng.randint(1, 3)):
            if not (places := _terms(tree)):
                break
            index = rng.choice(places)
            if is_weight(tree[index]) and isinstance(tree[index + 1], Constant):
                child = graft(tree, index + 1, [WEIGHTS.nudge(tree[index + 1].value, rng)])
            else:
                weight = WEIGHTS.nudge(1, rng).value
                child = graft(tree, index, weighted(weight, subtree(tree, index)))
            if self.allows(child):
                tree = child
        return tree

    def _apply_own(self, tree: Tree, rng: Random) -> Tree:
        """Put a user's operator over the whole tree, over a part, or over a new leaf.

        Among all operators and all edits, it would seldom be tried in the right place.
        """
        places = _terms(tree)
        if places and rng.random() < 1 / 3:
            leaf = [self._leaf(Distance, rng)]
            term = self._enclose([leaf], rng, self.own) or leaf
            return Tree(self._enclose([tree[:], term], rng) or tree)
        index = rng.choice([0, rng.choice(places or [0])])
        part = subtree(tree, index)
        return graft(tree, index, self._enclose([part], rng, self.own) or part)


def _terms(tree: Tree) -> list[int]:
    """Where each subtree starts, with its weight if it has one; but not the root."""
    return [
        index
        for index, node in enumerate(tree)
        if index > 0 and node.ret is Distance and not (index >= 2 and is_weight(tree[index - 2]))
    ]

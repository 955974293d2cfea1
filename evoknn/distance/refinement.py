"""The genome of the default search, what its parts cost, and the small edits that it can take."""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from random import Random
from typing import Any, Self

from ..evolution.learner import Learner
from ..expression.features import Exponent, Feature, columns_of, is_bracket, is_leaf, pieces
from ..expression.nodes import Constant, rounded
from ..expression.trees import Nodes, Tree, graft, identity, subtree
from ..expression.variation import TreeVariation
from .algebra import is_weight, scaled, simplify, size_of, unweighted, weighted
from .operators import POWER_MEANS, WEIGHT, WEIGHTS, Distance
from .primitive_set import DistanceSet
from .scaling import Spreads, in_units

# The chance of each kind of change.
_K_RATE = _SCALE_RATE = 0.08
_REWEIGHT_RATE = 0.4
_OWN_RATE = 0.5  # of the other edits, where the user has given operators of their own
_ONE_CLASS_RATES: dict[bool | str, float] = {False: 0, "auto": 0.1, True: 1}  # by `per_class`
_SCALE_STEPS = 0.03, 0.1, 0.3

# Costs, in leaves. Few neighbours can follow noise, as many leaves can.
_WEIGHT_COST, _K_COST, _DEAREST_EDIT = 0.5, 20, 8
_BRACKET_COST = 8  # a feature is the best of hundreds, where a column is one of a few
_PART_COST = 0.5  # of an operator or a whole number in brackets; any other number counts twice
_EDIT_ROWS = 3000  # at which an edit costs one leaf: the more rows, the less a false step does harm


@dataclass(frozen=True)
class Candidate:
    """A shape and a scale for each class, or one of each for all, and a number of neighbours."""

    shapes: tuple[Tree, ...]  # trees with no weight on the root; equal ones are one object
    scales: tuple[float, ...]
    k: int
    edits: int = 0  # how many changes lie between it and an untuned distance
    luck: float = 0  # in leaves, what its later changes may have gained by chance

    @cached_property
    def key(self) -> Hashable:
        """Two candidates share it only if they predict alike."""
        return self.k, self.scales, *map(identity, self.distinct_shapes), self._sharing

    @property
    def _sharing(self) -> tuple[int, ...]:
        ids = list(map(id, self.shapes))
        return tuple(map(ids.index, ids))

    @property
    def distinct_shapes(self) -> Iterable[Tree]:
        return {id(shape): shape for shape in self.shapes}.values()

    @property
    def trees(self) -> list[Tree]:
        return list(map(scaled, self.scales, self.shapes))

    def in_units(self, spreads: Spreads | None) -> list[Tree]:
        """The trees in the data's own units. Each shape is converted once, for all who share it."""
        written = {id(shape): in_units(shape, spreads) for shape in self.distinct_shapes}
        if len(written) == len(set(self.scales)) == 1:  # one scale for all would change nothing
            return [Tree(unweighted(*written.values())[1])]
        return list(map(scaled, self.scales, (written[id(shape)] for shape in self.shapes)))

    def __deepcopy__(self, memo: object) -> Self:
        return self  # it is never changed


class Refinement(Learner[Candidate]):
    """Evolves the trees, the classes' scales, and k among `ks`, by random edits alone.

    A forest's members are learned so. The default learner, `Breeding`, adds better moves to it.

    Each edit has a cost, in a small table several times that of a leaf: a change that gains less
    is most likely fitting noise. There is no crossover: between trees so alike, it would only
    exchange one feature for another.
    """

    tournament_size = 8

    def __init__(self, pset: DistanceSet, ks: Sequence[int], per_class: bool | str = False) -> None:
        self.pset, self.ks, self.per_class = pset, ks, per_class
        self.edits = Edits(pset)

    def from_start(self, start: Candidate) -> Candidate:
        return start

    def vary(self, parents: list[Candidate], rng: Random) -> list[Candidate]:
        return [self._mutate(parent, rng) for parent in parents]

    def trees(self, genome: Candidate) -> list[Tree]:
        return genome.trees

    def k(self, genome: Candidate) -> int:
        return genome.k

    def cost(self, genome: Candidate, size: int) -> float:
        # Where every class is to have its own tree, having one costs nothing.
        shapes = genome.shapes if self.per_class is True else list(genome.distinct_shapes)
        cost = sum(map(length, shapes)) / (len(shapes) if self.per_class is True else 1)
        edit_cost = min(_EDIT_ROWS / self.n_rows, _DEAREST_EDIT)
        return cost + edit_cost * genome.edits + genome.luck + _K_COST / genome.k

    def tie_break(self, genome: Candidate) -> tuple[float, ...]:
        return (
            -sum(map(len, genome.shapes if self.per_class is True else genome.distinct_shapes)),
        )

    def to_json(self, genome: Candidate) -> dict[str, Any]:
        formulas = [self.pset.format(shape) for shape in genome.shapes]
        numbers = {"k": genome.k, "edits": genome.edits, "luck": genome.luck}
        return {"trees": formulas, "scales": genome.scales, **numbers}

    def from_json(self, saved: Any) -> Candidate:
        shapes = tuple(self.pset.parse_each(saved["trees"]))
        scales, luck = tuple(saved["scales"]), saved.get("luck", 0)
        return Candidate(shapes, scales, saved["k"], saved["edits"], luck)

    def _mutate(self, parent: Candidate, rng: Random) -> Candidate:
        """Change k, one class's scale, or a shape: for all who share it, or for one class."""
        chosen = rng.randrange(len(parent.shapes))
        if len(self.ks) > 1 and rng.random() < _K_RATE:
            place = self.ks.index(parent.k) + rng.choice([-1, 1])
            return replace(parent, k=self.ks[min(max(place, 0), len(self.ks) - 1)])
        if len(parent.scales) > 1 and self.edits.has_weights and rng.random() < _SCALE_RATE:
            scales, step = list(parent.scales), rng.gauss(0, rng.choice(_SCALE_STEPS))
            scales[chosen] = rounded(scales[chosen] * math.exp(step))
            return replace(parent, scales=tuple(scales), edits=parent.edits + 1)
        old, alone = parent.shapes[chosen], rng.random() < _ONE_CLASS_RATES[self.per_class]
        new = self.edits.edit(old, rng)
        new = next((shape for shape in parent.shapes if shape == new), new)
        shapes = tuple(
            new if (place == chosen if alone else shape is old) else shape
            for place, shape in enumerate(parent.shapes)
        )
        return replace(parent, shapes=shapes, edits=parent.edits + (new is not old))


def length(tree: Tree) -> float:
    """What a tree costs, in leaves."""
    return size_of([tree]) + _WEIGHT_COST * sum(map(is_weight, tree)) + intricacy(tree)


def intricacy(tree: Nodes) -> float:
    """What a tree's brackets cost, in leaves, beyond their mentions of columns."""
    parts = [node for node in tree if node.ret is Feature or node.ret is Exponent]
    operators = sum(node.arity > 0 for node in parts)
    digits = sum(2 - node.value.is_integer() for node in parts if isinstance(node, Constant))
    return _BRACKET_COST * sum(map(is_bracket, tree)) + _PART_COST * (operators + digits)


class Edits(TreeVariation):
    """Small edits to a tree that is good already. Each leaves it simplified and unweighted."""

    def __init__(self, pset: DistanceSet) -> None:
        width = len(pset.features)
        super().__init__(pset, max_operators=2 * width + 8, max_depth=6, max_children=width + 4)
        self.has_weights = WEIGHT in pset.operators
        self.own = [
            o
            for o in pset.operators
            if o not in (*POWER_MEANS, WEIGHT) and o.returns is not Feature
        ]

    def edit(self, tree: Tree, rng: Random) -> Tree:
        if self.has_weights and rng.random() < _REWEIGHT_RATE:
            return self._reweight(tree, rng)
        change = self._apply_own if self.own and rng.random() < _OWN_RATE else self.mutate
        child = Tree(unweighted(simplify(change(tree, rng), weights=self.has_weights))[1])
        is_sound = self.allows(child) and all(map(columns_of, filter(is_leaf, pieces(child))))
        return child if is_sound else tree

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

"""The default learner: start from a tuned plain distance, and improve it by small edits."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Any, Self

from ..evolution.breeding import Score, Tournament
from ..expression.nodes import rounded
from ..expression.trees import Tree
from .edits import Edits
from .primitive_set import DistanceSet
from .search import DistanceSearch, Trees
from .simplify import count_leaves
from .tuning import Plain
from .units import in_units
from .weights import is_weight, scaled, unweighted

_K_RATE = _SCALE_RATE = 0.08
_SCALE_STEPS = 0.03, 0.1, 0.3

_SPLIT_RATES: dict[bool | str, float] = {False: 0, "auto": 0.1, True: 1}  # edits to one class alone
# In leaves. Few neighbours can follow noise, as many leaves can.
_WEIGHT_COST, _K_COST, _DEAREST_EDIT = 0.5, 20, 8
_EDIT_ROWS = 3000  # at which an edit costs one leaf: the more rows, the less a false step does harm


@dataclass(frozen=True)
class Candidate:
    """A tree and a scale for each class, or one of each for all. Equal trees are one object."""

    trees: tuple[Tree, ...]
    scales: tuple[float, ...]
    k: int
    edits: int = 0  # how many changes lie between it and a plain distance

    @classmethod
    def of(cls, plain: Plain, pset: DistanceSet, edits: int = 0) -> Self:
        trees = [Tree(unweighted(in_units(tree, None))[1]) for tree in plain.trees(pset)]
        trees = [trees[trees.index(tree)] for tree in trees]
        scales = tuple(map(rounded, plain.scales.tolist()))
        return cls(tuple(trees * (len(scales) // len(trees))), scales, plain.k, edits)

    @property
    def distinct(self) -> Iterable[Tree]:
        return {id(tree): tree for tree in self.trees}.values()

    def __deepcopy__(self, memo: object) -> Self:
        return self  # it is never changed


class Refinement(DistanceSearch[Candidate]):
    """Evolves trees, the classes' scales, and k among `ks`, from `starts` that the caller sets.

    On so many `rows`, a leaf costs `penalty` rows' worth of the score, and so does each edit, in a
    small table several times over: a change that gains less is most likely fitting noise.
    There is no crossover: between trees so alike, it would only exchange one feature for another.
    """

    select = Tournament(8)

    def __init__(
        self,
        pset: DistanceSet,
        ks: Sequence[int],
        rows: int,
        *,
        penalty: float = 0,
        per_class: bool | str = False,
    ) -> None:
        self.pset, self.ks, self.per_class = pset, ks, per_class
        self.price, self.edit_cost = penalty / rows, min(_EDIT_ROWS / rows, _DEAREST_EDIT)
        self.edits = Edits(pset)
        self.vary = self._mutate_all

    def start(self, size: int, rng: Random) -> list[Candidate]:
        best = list(self.starts[: math.ceil(size / 2)])
        return best + self._mutate_all(rng.choices(best, k=size - len(best)), rng)

    def trees(self, genome: Candidate) -> Trees:
        return list(genome.trees)

    def printed(self, genome: Candidate, spreads: Sequence[float] | None) -> Trees:
        done = {id(tree): in_units(tree, spreads) for tree in genome.distinct}
        if len(done) == 1 and len(set(genome.scales)) == 1:  # its scale would change nothing
            return [Tree(unweighted(*done.values())[1])]
        return [scaled(s, done[id(t)]) for s, t in zip(genome.scales, genome.trees, strict=True)]

    def k(self, genome: Candidate) -> int:
        return genome.k

    def rate(self, genome: Candidate, score: float) -> Score:
        # Where every class is to have its own tree, having one costs nothing.
        trees = genome.trees if self.per_class is True else list(genome.distinct)
        size = sum(count_leaves(t) + _WEIGHT_COST * sum(map(is_weight, t)) for t in trees)
        size /= len(trees) if self.per_class is True else 1
        cost = size + self.edit_cost * genome.edits + _K_COST / genome.k
        return score - self.price * cost, -sum(map(len, trees))

    def write(self, genome: Candidate) -> dict[str, Any]:
        return vars(genome) | {"trees": list(map(self.pset.format, genome.trees))}

    def read(self, data: Any) -> Candidate:
        parsed = {formula: self.pset.parse(formula) for formula in set(data["trees"])}
        trees = tuple(parsed[formula] for formula in data["trees"])
        return Candidate(trees, tuple(data["scales"]), data["k"], data["edits"])

    def _mutate_all(self, parents: list[Candidate], rng: Random) -> list[Candidate]:
        return [self._mutate(parent, rng) for parent in parents]

    def _mutate(self, parent: Candidate, rng: Random) -> Candidate:
        code = rng.randrange(len(parent.trees))
        if len(self.ks) > 1 and rng.random() < _K_RATE:
            place = self.ks.index(parent.k) + rng.choice([-1, 1])
            return replace(parent, k=self.ks[min(max(place, 0), len(self.ks) - 1)])
        if len(parent.scales) > 1 and self.edits.weighs and rng.random() < _SCALE_RATE:
            scales = list(parent.scales)
            scales[code] = rounded(scales[code] * math.exp(rng.gauss(0, rng.choice(_SCALE_STEPS))))
            return replace(parent, scales=tuple(scales), edits=parent.edits + 1)
        old, alone = parent.trees[code], rng.random() < _SPLIT_RATES[self.per_class]
        new = self.edits.edit(old, rng)
        new = next((tree for tree in parent.trees if tree == new), new)
        trees = tuple(
            new if (place == code if alone else tree is old) else tree
            for place, tree in enumerate(parent.trees)
        )
        return replace(parent, trees=trees, edits=parent.edits + (new is not old))

"""The three learners of Fosseng's thesis, with their published rates and limits."""

import math
from collections.abc import Sequence
from random import Random
from typing import Any, TypeAlias

from ..distance.algebra import weighted
from ..distance.operators import RMS
from ..distance.primitive_set import DistanceSet
from ..evolution.learner import Learner
from ..evolution.variation import Genes, IntegerGenes, Variation
from ..expression.trees import Nodes, Tree, over
from ..expression.variation import TreeVariation

Trees: TypeAlias = list[Tree]

# Those of Table 4.3, as the estimators' parameters.
THESIS_SETTINGS: dict[str, Any] = {
    "k": 3,
    "rule": "mean",
    "scale": False,
    "scoring": "accuracy",
    "cv": 10,
    "population_size": 100,
    "generations": 100,
    "patience": None,
    "sample_size": None,
}


class _GeneticAlgorithm(Learner[Genes]):
    def __init__(self, pset: DistanceSet, sizes: Sequence[int]) -> None:
        self.pset = pset
        self.genes = IntegerGenes(sizes, gene_rate=0.08)

    def vary(self, parents: list[Genes], rng: Random) -> list[Genes]:
        return Variation(self.genes.crossover, self.genes.mutate, crossover_rate=0.35)(parents, rng)

    def start(self, starts: Sequence[Any], size: int, rng: Random) -> list[Genes]:
        return [self.genes.create(rng) for _ in range(size)]

    def to_json(self, genome: Genes) -> list[int]:
        return list(genome)

    def from_json(self, saved: Any) -> Genes:
        return tuple(saved)


class GroupingGA(_GeneticAlgorithm):
    """For each of `count` trees, a group for every feature and then a power for every group.

    Group 0 is the root, and the other groups that have features are its children.
    """

    def __init__(self, pset: DistanceSet, count: int, groups: int) -> None:
        for operator in pset.operators:
            if not operator.variadic:
                raise ValueError(
                    f"search='ga' joins groups of any size, so its operators must be power means; "
                    f"use search='gp' to evolve with {operator!r}."
                )
        width = len(pset.features)
        groups = max(1, min(groups, width // 2))
        self.length = width + groups
        super().__init__(pset, ([groups] * width + [len(pset.operators)] * groups) * count)

    def trees(self, genome: Genes) -> list[Tree]:
        starts = range(0, len(genome), self.length)
        return [self._tree(genome[start : start + self.length]) for start in starts]

    def _tree(self, genes: Genes) -> Tree:
        powers = [self.pset.operators[gene] for gene in genes[len(self.pset.features) :]]
        members: list[list[Nodes]] = [[] for _ in powers]
        for variable, group in zip(self.pset.variables, genes, strict=False):
            members[group].append([variable])
        subgroups = [
            over(power, leaves)
            for power, leaves in zip(powers[1:], members[1:], strict=True)
            if leaves
        ]
        return over(powers[0], [*members[0], *subgroups])


class WeightGA(_GeneticAlgorithm):
    """A weight w of 1/20 to 20/20 for each feature, in the distance `sqrt(sum(w * d ** 2))`."""

    LEVELS = 20

    def __init__(self, pset: DistanceSet) -> None:
        super().__init__(pset, [self.LEVELS] * len(pset.features))

    @classmethod
    def weights(cls, genome: Genes) -> list[float]:
        return [(gene + 1) / cls.LEVELS for gene in genome]

    def trees(self, genome: Genes) -> list[Tree]:
        leaves = [
            weighted(math.sqrt(len(genome) * weight), [variable])  # rms divides by the count
            for weight, variable in zip(self.weights(genome), self.pset.variables, strict=True)
        ]
        return [over(RMS, leaves)]


class TreeGP(Learner[Trees]):
    """`count` grown trees, each crossed only with the other parent's tree for the same class."""

    def __init__(self, pset: DistanceSet, count: int) -> None:
        self.pset, self.count = pset, count
        self.variation = TreeVariation(pset, max_operators=5, max_depth=3)

    def vary(self, parents: list[Trees], rng: Random) -> list[Trees]:
        return Variation(self.crossover, self._mutate, crossover_rate=0.9)(parents, rng)

    def start(self, starts: Sequence[Any], size: int, rng: Random) -> list[Trees]:
        return [[self.variation.grow(rng) for _ in range(self.count)] for _ in range(size)]

    def crossover(self, first: Trees, second: Trees, rng: Random) -> tuple[Trees, Trees]:
        first, second = list(first), list(second)
        for code in rng.sample(range(self.count), rng.randint(1, self.count)):
            first[code], second[code] = self.variation.crossover(first[code], second[code], rng)
        return first, second

    def _mutate(self, genome: Trees, rng: Random) -> Trees:
        return [
            self.variation.point_mutation(tree, rng, rate=0.1) if rng.random() < 0.1 else tree
            for tree in genome
        ]

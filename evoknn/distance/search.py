"""From a learner's genomes to trees, and to their fitness."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Self, TypeAlias

from .._common import Integers
from ..evolution.breeding import Genome, Score
from ..evolution.search import Search
from ..expression.trees import Tree
from .fitness import KMeanFitness
from .primitive_set import DistanceSet
from .units import in_units

Trees: TypeAlias = list[Tree]


class DistanceSearch(Search[Genome]):
    """A search whose genomes stand for distance trees."""

    @abstractmethod
    def trees(self, genome: Genome) -> Trees:
        """One shared tree or one for each class, over scaled features."""

    def tie_break(self, genome: Genome) -> Score:
        """What to prefer among genomes of equal fitness."""
        return ()


class TreeSearch(DistanceSearch[Trees]):
    """A search whose genomes are the trees themselves."""

    pset: DistanceSet

    def trees(self, genome: Trees) -> Trees:
        return genome

    def write(self, genome: Trees) -> list[str]:
        return list(map(self.pset.format, genome))

    def read(self, data: Any) -> Trees:
        return list(map(self.pset.parse, data))


@dataclass(frozen=True)
class Objective(Generic[Genome]):
    """The fitness of a genome. It scores the trees exactly as their formulas will be printed."""

    search: DistanceSearch[Genome]
    fitness: KMeanFitness
    spreads: Sequence[float] | None

    def trees(self, genome: Genome) -> Trees:
        return [in_units(tree, self.spreads) for tree in self.search.trees(genome)]

    def on(self, rows: Integers) -> Self:
        return replace(self, fitness=self.fitness._on(rows))

    def __call__(self, genome: Genome) -> Score:
        return self.fitness(self.trees(genome)) + self.search.tie_break(genome)

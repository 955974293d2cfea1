"""From a learner's genomes to trees, and to their fitness."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Generic, Self, TypeAlias

from ..common import Integers
from ..evolution.breeding import Genome, Score
from ..evolution.search import Search
from ..expression.trees import Tree
from .criterion import Fitness
from .units import in_units

Trees: TypeAlias = list[Tree]


class DistanceSearch(Search[Genome]):
    """A search whose genomes stand for distance trees."""

    starts: Sequence[Genome] = ()  # what it found before its first generation

    @abstractmethod
    def trees(self, genome: Genome) -> Trees:
        """One shared tree or one for each class, over scaled features."""

    def printed(self, genome: Genome, spreads: Sequence[float] | None) -> Trees:
        """The same, in the data's own units."""
        return [in_units(tree, spreads) for tree in self.trees(genome)]

    def k(self, genome: Genome) -> int | None:
        """The number of neighbours, if the search evolves it."""
        return None

    def rate(self, genome: Genome, score: float) -> Score:
        """What evolution compares, given a genome's `score`."""
        return (score,)


@dataclass(frozen=True)
class Objective(Generic[Genome]):
    """The fitness of a genome. It scores the trees exactly as their formulas will be printed."""

    search: DistanceSearch[Genome]
    fitness: Fitness
    spreads: Sequence[float] | None

    def trees(self, genome: Genome) -> Trees:
        return self.search.printed(genome, self.spreads)

    def on(self, rows: Integers) -> Self:
        return replace(self, fitness=self.fitness._on(rows))

    def __call__(self, genome: Genome) -> Score:
        k = self.search.k(genome)
        (score,) = (self.fitness if k is None else self.fitness._at(k))(self.trees(genome))
        return self.search.rate(genome, score)

"""What a learner tells the evolution loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Generic, TypeAlias

from ..evolution.breeding import Genome, Score, Tournament
from ..expression.trees import Tree
from .fitness import KMeanFitness
from .units import in_units

Trees: TypeAlias = list[Tree]


class Search(ABC, Generic[Genome]):
    """A kind of genome: where it starts, how it breeds, and the trees that it stands for."""

    select = Tournament(3)
    vary: Callable[[list[Genome], Random], Sequence[Genome]]

    @abstractmethod
    def start(self, size: int, rng: Random) -> list[Genome]:
        """The first population."""

    @abstractmethod
    def trees(self, genome: Genome) -> Trees:
        """One shared tree or one for each class, over scaled features."""

    def tie_break(self, genome: Genome) -> Score:
        """What to prefer among genomes of equal fitness."""
        return ()


@dataclass(frozen=True)
class Objective(Generic[Genome]):
    """The fitness of a genome. It scores the trees exactly as their formulas will be printed."""

    search: Search[Genome]
    fitness: KMeanFitness
    spreads: Sequence[float] | None

    def trees(self, genome: Genome) -> Trees:
        return [in_units(tree, self.spreads) for tree in self.search.trees(genome)]

    def __call__(self, genome: Genome) -> Score:
        return self.fitness(self.trees(genome)) + self.search.tie_break(genome)

"""The thesis's genetic algorithm, which puts a table's columns in groups."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import Any

from ..common import check_integer, check_number
from ..expression.trees import Nodes, Tree, over
from .learner import Learner, SearchSettings
from .variation import Genes, IntegerGenes, Variation


@dataclass(kw_only=True, repr=False)
class GeneticAlgorithm(SearchSettings, Learner[Genes]):
    """A search over tuples of integers, with the thesis's rates. A subclass decodes them."""

    crossover: float = 0.35
    mutation: float = 0.08

    @property
    def sizes(self) -> list[int]:
        """How many values each gene has."""
        raise NotImplementedError

    def check(self) -> None:
        super().check()
        check_number("crossover", self.crossover, 0, 1)
        check_number("mutation", self.mutation, 0, 1)

    @cached_property
    def genes(self) -> IntegerGenes:
        return IntegerGenes(self.sizes, self.mutation)

    def vary(self, parents: list[Genes], rng: Random) -> list[Genes]:
        return Variation(self.genes.crossover, self.genes.mutate, self.crossover)(parents, rng)

    def start(self, starts: Sequence[Any], size: int, rng: Random) -> list[Genes]:
        return [self.genes.create(rng) for _ in range(size)]

    def to_json(self, genome: Genes) -> list[int]:
        return list(genome)

    def from_json(self, saved: Any) -> Genes:
        return tuple(saved)


@dataclass(kw_only=True, repr=False)
class GroupingGA(GeneticAlgorithm):
    """The thesis's grouping GA, as a `search` for a tree estimator. Its first genes are uniform.

    For each tree, a genome has a group for every column, and then a power mean for every group.
    Group 0 is the root, and the other groups that have columns are its children.

    Parameters
    ----------
    crossover : float, default=0.35
        The chance that a pair of parents is crossed, at one point.
    mutation : float, default=0.08
        The chance that each gene is then drawn again.
    groups : int, optional
        By default the estimator's `feature_groups`. It is clipped to half the number of columns.
    elite : int, default=1
        So many of the best survive each generation. The model is the best of all in any case.
    tournament_size : int, default=3
        How many compete for each place, under `selection="tournament"`.

    Examples
    --------
    >>> from evoknn import DistanceTreeClassifier, read_table
    >>> from evoknn.evolution import GroupingGA
    >>> search = GroupingGA(crossover=0.6, groups=2)
    >>> model = DistanceTreeClassifier(search=search, generations=3, random_state=0)
    >>> model.fit(*read_table("iris")).size_
    4
    """

    groups: int | None = None

    @property
    def sizes(self) -> list[int]:
        for operator in self.pset.operators:
            if not operator.variadic:
                raise ValueError(
                    "The grouping GA joins groups of any size, so its operators must be power "
                    f"means; use search='gp' to evolve with {operator!r}."
                )
        check_integer("groups", self.groups, 1)
        width = len(self.pset.variables)
        groups = max(1, min(self.groups or 1, width // 2))
        return ([groups] * width + [len(self.pset.operators)] * groups) * self.n_trees

    def trees(self, genome: Genes) -> list[Tree]:
        length = len(genome) // self.n_trees
        return [self._tree(genome[at : at + length]) for at in range(0, len(genome), length)]

    def _tree(self, genes: Genes) -> Tree:
        powers = [self.pset.operators[gene] for gene in genes[len(self.pset.variables) :]]
        members: list[list[Nodes]] = [[] for _ in powers]
        for variable, group in zip(self.pset.variables, genes, strict=False):
            members[group].append([variable])
        subgroups = [
            over(power, leaves)
            for power, leaves in zip(powers[1:], members[1:], strict=True)
            if leaves
        ]
        return over(powers[0], [*members[0], *subgroups])

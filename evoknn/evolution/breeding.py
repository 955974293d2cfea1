"""Selection and variation for `evolve`. Each draws only from the generator it is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Generic, TypeAlias, TypeVar

from ..common import check_integer, check_number

Genome = TypeVar("Genome")
Score: TypeAlias = tuple[float, ...]
Genes: TypeAlias = tuple[int, ...]


@dataclass(frozen=True)
class Tournament:
    """Choose each parent as the best of `size` individuals drawn at random."""

    size: int = 3

    def __post_init__(self) -> None:
        check_integer("size", self.size, 1)

    def __call__(self, scores: Sequence[Score], count: int, rng: Random) -> list[int]:
        everyone = range(len(scores))
        return [
            max(rng.choices(everyone, k=self.size), key=scores.__getitem__) for _ in range(count)
        ]


@dataclass(frozen=True)
class Variation(Generic[Genome]):
    """Cross successive pairs of parents, then mutate each child, each step at its own rate."""

    crossover: Callable[[Genome, Genome, Random], tuple[Genome, Genome]]
    mutate: Callable[[Genome, Random], Genome]
    crossover_rate: float = 0.9
    mutation_rate: float = 1.0

    def __post_init__(self) -> None:
        check_number("crossover_rate", self.crossover_rate, 0, 1)
        check_number("mutation_rate", self.mutation_rate, 0, 1)

    def __call__(self, parents: Sequence[Genome], rng: Random) -> list[Genome]:
        children = list(parents)
        for i in range(1, len(children), 2):
            if rng.random() < self.crossover_rate:
                children[i - 1], children[i] = self.crossover(children[i - 1], children[i], rng)
        return [
            self.mutate(child, rng) if rng.random() < self.mutation_rate else child
            for child in children
        ]


@dataclass(frozen=True)
class IntegerGenes:
    """Operators on tuples of integers, in which gene `i` is one of `range(sizes[i])`."""

    sizes: Sequence[int]
    gene_rate: float = 0.08

    def __post_init__(self) -> None:
        check_number("gene_rate", self.gene_rate, 0, 1)

    def create(self, rng: Random) -> Genes:
        return tuple(map(rng.randrange, self.sizes))

    def crossover(self, first: Genes, second: Genes, rng: Random) -> tuple[Genes, Genes]:
        """Swap everything after one point."""
        cut = rng.randrange(1, max(2, len(first)))
        return first[:cut] + second[cut:], second[:cut] + first[cut:]

    def mutate(self, genes: Genes, rng: Random) -> Genes:
        """Redraw each gene with probability `gene_rate`."""
        return tuple(
            rng.randrange(size) if rng.random() < self.gene_rate else gene
            for gene, size in zip(genes, self.sizes, strict=True)
        )

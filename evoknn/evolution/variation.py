"""Ways to make children from parents. Each draws only from the generator that it is given."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from random import Random
from typing import Generic, TypeAlias

from ..common import check_number
from .history import Children
from .loop import Evolution, Genome
from .selection import Score

Genes: TypeAlias = tuple[int, ...]

_MEMORY = 0.7  # the share of past credit that survives each generation
_PRIOR = 0.002  # credit that both always have, so that the odds return to even as success fades
_LEAST_RATE = 0.1


@dataclass(frozen=True)
class Variation(Generic[Genome]):
    """Cross successive pairs of parents, then mutate each child, each step at its own rate.

    Give it to `evolve` as `vary`.

    Parameters
    ----------
    crossover : callable
        `crossover(first, second, rng)` gives two children.
    mutate : callable
        `mutate(genome, rng)` gives one.
    crossover_rate : float, default=0.9
        The chance that a pair is crossed.
    mutation_rate : float, default=1.0
        The chance that a child is mutated.

    Examples
    --------
    >>> from random import Random
    >>> from evoknn.evolution import Variation
    >>> vary = Variation(lambda a, b, rng: (b, a), lambda text, rng: text.upper(), 1.0)
    >>> vary(["left", "right"], Random(0))
    ['RIGHT', 'LEFT']
    """

    crossover: Callable[[Genome, Genome, Random], tuple[Genome, Genome]]
    mutate: Callable[[Genome, Random], Genome]
    crossover_rate: float = 0.9
    mutation_rate: float = 1.0

    def __post_init__(self) -> None:
        check_number("crossover_rate", self.crossover_rate, 0, 1)
        check_number("mutation_rate", self.mutation_rate, 0, 1)

    def __call__(self, parents: Sequence[Genome], rng: Random) -> list[Genome]:
        children = Children(parents, ["crossover", "mutation"])
        for i in range(1, len(children), 2):
            if rng.random() < self.crossover_rate:
                first, second = self.crossover(children[i - 1], children[i], rng)
                children.vary(i - 1, first, "crossover")
                children.vary(i, second, "crossover")
        for i, child in enumerate(children):
            if rng.random() < self.mutation_rate:
                children.vary(i, self.mutate(child, rng), "mutation")
        return children


@dataclass(frozen=True)
class IntegerGenes:
    """Operators on genomes that are tuples of integers.

    Parameters
    ----------
    sizes : list of int
        Gene `i` is one of `range(sizes[i])`.
    gene_rate : float, default=0.08
        The chance that `mutate` draws a gene again.

    Methods
    -------
    create, crossover, mutate

    Examples
    --------
    >>> from random import Random
    >>> from evoknn.evolution import IntegerGenes
    >>> IntegerGenes([2, 2]).crossover((0, 0), (1, 1), Random(0))
    ((0, 1), (1, 0))
    """

    sizes: Sequence[int]
    gene_rate: float = 0.08

    def __post_init__(self) -> None:
        check_number("gene_rate", self.gene_rate, 0, 1)

    def create(self, rng: Random) -> Genes:
        """Draw a genome at random."""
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


class AdaptiveVariation(Generic[Genome]):
    """Each child comes from replication, crossover or mutation, and never from two of them.

    The odds of crossover against mutation follow how often each has lately beaten the best score
    so far. Give `evolve` this as `vary`, and its `observe` among the callbacks.

    Parameters
    ----------
    crossover : callable
        `crossover(first, second, rng)` gives two children, of which the first is used.
    mutate : callable
        `mutate(genome, rng)` gives one.
    replication_rate : float, default=0.1
        The chance that a child is a copy of its parent.

    Methods
    -------
    observe

    Examples
    --------
    >>> from evoknn.evolution import AdaptiveVariation, evolve
    >>> vary = AdaptiveVariation(lambda a, b, rng: (a, b), lambda number, rng: number + 1)
    >>> _ = evolve([0] * 30, float, vary, generations=5, callbacks=[vary.observe], random_state=0)
    >>> vary.crossover_rate < 0.2  # only mutation has helped
    True
    """

    def __init__(
        self,
        crossover: Callable[[Genome, Genome, Random], tuple[Genome, Genome]],
        mutate: Callable[[Genome, Random], Genome],
        replication_rate: float = 0.1,
    ) -> None:
        check_number("replication_rate", replication_rate, 0, 1)
        self.crossover, self.mutate, self.replication_rate = crossover, mutate, replication_rate
        self._children = Children[Genome]([], ["crossover", "mutation"])
        self._record: Score = ()
        self.credit = {"crossover": 0.0, "mutation": 0.0}

    @property
    def crossover_rate(self) -> float:
        """The share of crossover among the children that are not replicas."""
        share = (self.credit["crossover"] + _PRIOR) / (sum(self.credit.values()) + 2 * _PRIOR)
        return _LEAST_RATE + (1 - 2 * _LEAST_RATE) * share

    def __call__(self, parents: Sequence[Genome], rng: Random) -> Children[Genome]:
        children = self._children = Children(parents, self.credit)
        for place, parent in enumerate(parents):
            if rng.random() < self.replication_rate:
                continue
            if rng.random() < self.crossover_rate:
                mate = deepcopy(rng.choice(parents))  # crossover may work in place
                origin, children[place] = "crossover", self.crossover(parent, mate, rng)[0]
            else:
                origin, children[place] = "mutation", self.mutate(parent, rng)
            children.made_by[origin].append(place)
        return children

    def observe(self, state: Evolution[Genome]) -> None:
        """Adapt to the scores of the last children, and note the new rate in the logbook."""
        elite = len(state.scores) - len(self._children)
        record, scores = max(state.scores[:elite], default=self._record), state.scores[elite:]
        for name, places in self._children.made_by.items():
            wins = [scores[place] > record for place in places]
            self.credit[name] = _MEMORY * self.credit[name] + sum(wins) / max(1, len(wins))
        self._record = state.best_score
        state.logbook[-1]["crossover_rate"] = self.crossover_rate

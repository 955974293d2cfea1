"""Deal out the making of a generation's children, for learners that make them in the workers."""

from collections.abc import Sequence
from random import Random
from typing import Generic, NamedTuple, TypeVar

from .loop import Evolution, Genome

Move = TypeVar("Move")


class Job(NamedTuple, Generic[Genome, Move]):
    """All that one child is made from. It is drawn beforehand, so workers cannot matter."""

    parent: Genome
    mate: Genome
    moves: list[Move]
    seed: int


def deal_jobs(
    parents: list[Genome], state: Evolution[Genome], moves: Sequence[Move], spares: int, rng: Random
) -> list[Job[Genome, Move]]:
    """A job for each parent: the move whose turn it is, and then so many `spares` at random."""
    jobs = []
    for turn, parent in enumerate(parents, state.generation * len(parents)):
        own = [moves[turn % len(moves)], *rng.choices(moves, k=spares)]
        jobs.append(Job(parent, rng.choice(state.population), own, rng.getrandbits(64)))
    return jobs
